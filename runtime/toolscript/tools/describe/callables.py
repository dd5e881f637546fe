"""What can be read from a callable without evaluating its types: its name, its kind and its docstring."""

import inspect
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolscript.errors import ToolDefinitionError

HEADING = re.compile(r"(Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments):?")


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


def is_coroutine(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(body_of(function))


def is_async(function: Any) -> bool:
    """Whether it runs on the event loop: a coroutine function, or an async generator function."""
    return is_coroutine(function) or inspect.isasyncgenfunction(_generator_in(function))


def is_generator(function: Any) -> bool:
    """Whether it is a generator function, sync or async, perhaps under decorators that pass its result on."""
    return not is_coroutine(function) and _yields(_generator_in(function))


def _generator_in(function: Any) -> Any:
    return inspect.unwrap(body_of(function), stop=_yields)


def _yields(function: Any) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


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


@dataclass(frozen=True)
class Docstring:
    description: str
    parameters: dict[str, str]


def read_docstring(text: str) -> Docstring:
    """Read Google, NumPy, Sphinx or Epydoc style. All that isn't about a parameter stays, as written."""
    if ":" not in text and "---" not in text:
        return Docstring(text.strip(), {})
    import docstring_parser

    # The parser cleans the text again, and would take the first line's missing indent for the margin.
    found = docstring_parser.parse("\n" + text).params
    parameters = {
        each.arg_name: each.description
        for each in found
        if each.description and each.arg_name.isidentifier() and each.args[0] != "attribute"
    }
    return Docstring(without_parameters(parameters, text) if parameters else text.strip(), parameters)


def without_parameters(parameters: dict[str, str], text: str) -> str:
    """The text less the parameters' entries. The parser's own description drops sections it doesn't know."""
    names = "|".join(parameters)
    entry = re.compile(rf"[:@](param|type|arg|keyword) [^:]*\b({names}):.*")
    listed = re.compile(rf"({names})\s*(\(.*\))?\s*(:.*)?")
    kept = []
    in_section = False
    entry_indent = None
    for line in text.splitlines():
        words, indent = line.strip(), len(line) - len(line.lstrip())
        if entry_indent is not None and (indent > entry_indent or not words):
            continue
        if HEADING.fullmatch(words):
            in_section, entry_indent = True, None
        elif entry.fullmatch(words) or (in_section and listed.fullmatch(words)):
            entry_indent = indent
        elif not (in_section and set(words) == {"-"}):
            kept.append(line)
            in_section, entry_indent = in_section and indent > 0, None
    return "\n".join(kept).strip()
