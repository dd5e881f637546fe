"""What can be told of a callable without reading its types."""

import inspect
from functools import partial
from typing import Any

from toolscript.errors import ToolDefinitionError


def without_partials(function: Any) -> Any:
    return without_partials(function.func) if isinstance(function, partial) else function


def fixed_keywords(function: Any) -> set[str]:
    """The keywords that a partial has fixed. They may be secrets, so the model neither sees nor sets them."""
    return {*function.keywords, *fixed_keywords(function.func)} if isinstance(function, partial) else set()


def required_keywords(function: Any) -> set[str]:
    """The parameters that a function names and has no default for."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (ValueError, TypeError, NameError):
        return set()
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {each.name for each in parameters if each.kind in named and each.default is each.empty}


def body_of(function: Any) -> Any:
    """The function whose code runs."""
    function = without_partials(function)
    return function if inspect.isroutine(function) else type(function).__call__


def name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", None) or getattr(
        inner := without_partials(function), "__name__", type(inner).__name__
    )
    if name == "<lambda>":
        raise ToolDefinitionError('A lambda has no name. Give it one: tool(lambda ...: ..., name="...").')
    return name


def docstring_of(function: Any) -> str:
    own = vars(function).get("__doc__") if isinstance(function, partial) else None
    function = without_partials(function)
    method = None if inspect.isroutine(function) else body_of(function).__doc__
    return inspect.cleandoc(own or method or inspect.getdoc(function) or "")


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(body_of(function))


def is_unbound_method(function: Any) -> bool:
    if not inspect.isfunction(function):
        return False
    owner = function.__qualname__.rpartition(".")[0]
    if not owner or owner.endswith("<locals>"):
        return False
    return next(iter(inspect.signature(function).parameters), None) == "self"


def needs_binding(function: Any, instance: object) -> bool:
    if isinstance(function, classmethod | staticmethod):
        return True
    return instance is not None and is_unbound_method(function)


def check(function: Any) -> None:
    """Refuse a callable that can't serve as a tool."""
    if inspect.isclass(without_partials(function)):
        raise ToolDefinitionError("it is a class. Pass a function, or the methods of an instance.")
    if is_unbound_method(function):
        raise ToolDefinitionError("it is a method with no instance. Pass it from an instance of its class.")
    body = body_of(function)
    if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        raise ToolDefinitionError("it is a generator. Return a list instead.")
