"""The `Interface` of a tool that its own signature describes. Pydantic makes the schemas and validates calls."""

import inspect
import sys
import typing
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import Parameter as Declared
from types import GenericAlias, SimpleNamespace
from typing import Annotated, Any, NotRequired

from pydantic import Field, PydanticUndefinedAnnotation, PydanticUserError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, SchemaError, ValidationError
from typing_extensions import TypedDict

from toolscript.errors import ToolDefinitionError
from toolscript.tools.describe import callables
from toolscript.tools.describe.annotations import adapter_for, json_schema_of
from toolscript.tools.describe.callables import read_docstring
from toolscript.tools.describe.coercion import BRANCH, TooMuchWork, guarded_validator
from toolscript.tools.describe.error_text import bad_arguments, brief, path_text, unknown
from toolscript.tools.describe.given_values import SameObject, given_fingerprinter
from toolscript.tools.describe.identity import DerivedArguments
from toolscript.tools.describe.interface import Interface, Keywords, Parameter
from toolscript.tools.describe.json_values import NotJSON, to_json
from toolscript.tools.describe.memory_budget import TooLarge
from toolscript.tools.describe.names import Aliases, identifier
from toolscript.tools.describe.schemas import Schema

UNDESCRIBABLE = (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError, ValueError)
# Listing errors costs far more than finding them.
MOST_LISTED = 10_000


@dataclass(frozen=True)
class Signature:
    """The parameters that the model may set, with their annotations evaluated."""

    named: list[Declared]
    others: Declared | None
    returns: Any


def describe_function(function: Callable[..., Any], returns: Schema | None) -> Interface:
    """`returns` overrides the return annotation. Raises `ToolDefinitionError` for a type that a model can't send."""
    signature = read_signature(function)
    try:
        adapter = adapter_for(arguments_type(signature.named, signature.others))
        takes = json_schema_of(adapter, "validation")
    except UNDESCRIBABLE as error:
        raise parameter_error(signature, error) from error
    parameters = parameters_of(signature, takes, read_docstring(callables.docstring_of(function)).parameters)
    takes["additionalProperties"] = signature.others is not None and takes.get("additionalProperties", True)
    takes.pop("title", None)
    validate = make_validate(adapter.core_schema, parameters, callables.fixed_keywords(function))
    call = by_keyword(function, signature)
    annotation = list_of_yielded(signature.returns) if callables.is_generator(function) else signature.returns
    returns = returns or return_schema(annotation)
    return Interface(call, validate, parameters, signature.others is not None, takes, returns, is_typed=True)


def read_signature(function: Callable[..., Any]) -> Signature:
    try:
        signature = inspect.signature(function)
    except (ValueError, TypeError, NameError) as error:
        raise ToolDefinitionError(
            f"its signature can't be read ({error}). Wrap it in a function with type hints."
        ) from None
    fixed = callables.fixed_keywords(function)
    visible = [resolved(each, function) for name, each in signature.parameters.items() if name not in fixed]
    for each in visible:
        if each.kind is Declared.VAR_POSITIONAL:
            raise ToolDefinitionError(
                f"*{each.name} has no name to call it by. Take a list instead, or, if the function comes "
                "from a decorator, use functools.wraps there."
            )
    others = next((each for each in visible if each.kind is Declared.VAR_KEYWORD), None)
    try:
        returns = evaluate(signature.return_annotation, function)
    except Exception:
        # Often imported for type checkers only. Calls need no return type: its shape is learned instead.
        returns = Any
    named = [each for each in visible if each is not others]
    if others and typing.get_origin(others.annotation) is typing.Unpack:
        return Signature(named + unpacked(*typing.get_args(others.annotation)), None, returns)
    return Signature(named, others, returns)


def unpacked(keywords: Any) -> list[Declared]:
    """The parameters that `**keywords: Unpack[SomeTypedDict]` stands for."""
    hints = typing.get_type_hints(keywords, include_extras=True)
    for name, hint in hints.items():
        if (
            typing.get_origin(hint) not in (typing.Required, NotRequired)
            and name in keywords.__optional_keys__
        ):
            hints[name] = NotRequired[hint]
    return [Declared(name, Declared.KEYWORD_ONLY, annotation=hint) for name, hint in hints.items()]


def resolved(parameter: Declared, function: Callable[..., Any]) -> Declared:
    try:
        return parameter.replace(annotation=evaluate(parameter.annotation, function))
    except Exception as error:
        raise ToolDefinitionError(
            f"the type of parameter {parameter.name!r} can't be found ({error}). "
            "Define or import it at the top level of the function's module."
        ) from None


def evaluate(annotation: Any, function: Callable[..., Any]) -> Any:
    """The type that an annotation names, also where all or part of it is a string."""
    if annotation is Declared.empty:
        return Any
    body = inspect.unwrap(callables.body_of(function))
    module = sys.modules.get(getattr(body, "__module__", ""))
    outer = getattr(body, "__globals__", vars(module) if module else {})
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, outer, local_types(body), include_extras=True)["it"]


def local_types(body: Any) -> dict[str, Any]:
    """The types in a function's class and closure, which a string annotation may name."""
    names = {each.__name__: each for each in getattr(body, "__type_params__", ())}
    if inspect.ismethod(body):
        names.update(inspect.getmembers_static(body.__self__, inspect.isclass))
    if inspect.isfunction(body):
        names.update(inspect.getclosurevars(body).nonlocals)
    return names


def arguments_type(named: list[Declared], others: Declared | None) -> Any:
    """A TypedDict with a key for each parameter."""
    fields = {each.name: field_type(each) for each in named}
    rest = {"extra_items": others.annotation} if others else {"closed": True}
    return typing.cast(Any, TypedDict)("Arguments", fields, **rest)


def field_type(parameter: Declared) -> Any:
    kind, default = parameter.annotation, parameter.default
    if default is Declared.empty:
        return kind
    if isinstance(default, FieldInfo):
        return Annotated[kind, default]
    return Annotated[
        kind | None if default is None and kind is not Any else kind,
        Field(default_factory=SameObject(default)),
    ]


def parameters_of(signature: Signature, takes: Schema, described: dict[str, str]) -> list[Parameter]:
    """Pair each parameter with its property, and add to that what only the function says."""
    properties = takes.setdefault("properties", {})
    if len(properties) != len(signature.named):
        raise ToolDefinitionError(
            "a parameter is left out of its JSON schema. Fix it with functools.partial."
        )
    aliases = Aliases(identifier)
    aliases.add(properties)
    parameters = []
    for declared, (key, schema) in zip(signature.named, properties.items(), strict=True):
        notes = [each for each in getattr(declared.annotation, "__metadata__", ()) if isinstance(each, str)]
        if description := described.get(declared.name) or " ".join(notes):
            schema.setdefault("description", description)
        schema.update(default_of(declared))
        required = key in takes.get("required", ())
        parameters.append(
            Parameter(key, aliases.of[key], schema, required, declared.kind is Declared.KEYWORD_ONLY)
        )
    return parameters


def default_of(parameter: Declared) -> Schema:
    try:
        default = to_json(parameter.default)
    except NotJSON:
        return {}
    # A long default is the tool's own data, such as a table to look things up in.
    return {"default": default} if len(repr(default)) <= 100 else {}


def parameter_error(signature: Signature, error: Exception) -> ToolDefinitionError:
    """Pydantic's error, as one that names the parameter at fault."""
    for each in [*signature.named, *filter(None, [signature.others])]:
        try:
            json_schema_of(adapter_for(arguments_type([each], None)), "validation")
        except UNDESCRIBABLE as own:
            return ToolDefinitionError(
                f"parameter {each.name!r} has the type {inspect.formatannotation(each.annotation)}, which a "
                f"model can't send ({str(own).splitlines()[0].rstrip('.')}). Use plain data, a dataclass or a "
                "pydantic model, or fix the argument with functools.partial."
            )
    return ToolDefinitionError(str(error))


def list_of_yielded(annotation: Any) -> Any:
    """`list[T]` for a generator function's `Iterator[T]`, `AsyncGenerator[T, None]` or the like."""
    return GenericAlias(list, typing.get_args(annotation)[:1] or Any)


def return_schema(annotation: Any) -> Schema | None:
    if typing.get_origin(annotation) in (Awaitable, Coroutine):
        annotation = typing.get_args(annotation)[-1]
    try:
        return json_schema_of(adapter_for(annotation), "serialization") or None
    except UNDESCRIBABLE:
        return None


def by_keyword(function: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    """The function, made to take its positional-only parameters by keyword."""
    names = [each.name for each in signature.named if each.kind is Declared.POSITIONAL_ONLY]
    if not names:
        return function
    return partial(await_in_order if callables.is_coroutine(function) else call_in_order, function, names)


def call_in_order(function: Callable[..., Any], names: list[str], /, **keywords: Keywords) -> Any:
    return function(*[keywords.pop(name) for name in names], **keywords)


async def await_in_order(function: Callable[..., Any], names: list[str], /, **keywords: Keywords) -> Any:
    return await call_in_order(function, names, **keywords)


def make_validate(
    schema: Any, parameters: Sequence[Parameter], fixed: set[str]
) -> Callable[[Keywords], Keywords]:
    """The `validate` of an `Interface`. `fixed` are the keywords of a partial, which a call may not set."""
    check = guarded_validator(schema).validate_python
    fingerprint_given = given_fingerprinter(schema)
    renamed = {each.alias: each.key for each in parameters if each.alias != each.key}
    known = [each.alias for each in parameters]

    def validate(keywords: Keywords) -> Keywords:
        if fixed and not fixed.isdisjoint(keywords):
            raise bad_arguments([unknown(min(fixed.intersection(keywords)), known)])
        if renamed:
            keywords = with_own_keys(keywords)
        try:
            # First, because a validator may change its input in path_text.
            given = fingerprint_given(keywords) if fingerprint_given else None
            # Results are keyed by field name, and a program may well pass one back.
            validated: Keywords = check(keywords, by_name=True)
        except ValidationError as error:
            raise bad_arguments(problems(error, known)) from None
        except TooMuchWork:
            raise bad_arguments(["they are nested too deeply to check"]) from None
        except TooLarge:
            raise
        except Exception as error:
            raise bad_arguments([f"checking them raised {type(error).__name__}"]) from error
        if given is not None:
            validated = DerivedArguments(validated)
            validated.given = given
        return validated

    def with_own_keys(keywords: Keywords) -> Keywords:
        return {
            key if renamed.get(key) in keywords else renamed.get(key, key): v for key, v in keywords.items()
        }

    return validate


def problems(error: ValidationError, known: Sequence[str]) -> list[str]:
    if error.error_count() > MOST_LISTED:
        return [f"{error.error_count():,} values don't fit the tool's signature"]
    return [
        error_message(each, known) for each in error.errors(include_url=False, include_context=False)[:20]
    ]


def error_message(error: ErrorDetails, known: Sequence[str]) -> str:
    path = [step for step in error["loc"] if step != BRANCH]
    if error["type"].startswith("missing"):
        return f"{path_text(path)} is missing"
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return (
            unknown(path[0], known)
            if len(path) == 1
            else f"{path_text(path[:-1])} has the unknown key {brief(path[-1])}"
        )
    if error["type"] in ("model_type", "dataclass_type"):
        return f"{path_text(path)} should be a dict (got {brief(error['input'])})"
    message = error["msg"][:300].removeprefix("Value error, ")
    wording = f" {message.removeprefix('Input ')}" if message.startswith("Input ") else f": {message}"
    return f"{path_text(path)}{wording} (got {brief(error['input'])})"
