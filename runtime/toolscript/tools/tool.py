"""A tool: a function, what the model is told about it, and the options that govern its calls."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Concatenate, Generic, Literal, Protocol, Self, TypedDict, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from toolscript.errors import ToolDefinitionError
from toolscript.tools import options
from toolscript.tools.api_keys import ApiKeys
from toolscript.tools.describe import callables, generators, sdk_tools
from toolscript.tools.describe.callables import read_docstring
from toolscript.tools.describe.from_schema import describe_schema
from toolscript.tools.describe.interface import Interface
from toolscript.tools.describe.names import words

Effect = Literal["read", "write", "destructive"]
Callers = Literal["program", "direct", "both"]

_READING_VERBS = {
    "get",
    "list",
    "read",
    "search",
    "find",
    "fetch",
    "lookup",
    "count",
    "describe",
    "is",
    "has",
}
_CONJUNCTIONS = {"and", "or", "then"}
# These can follow a reading verb with no conjunction, as in `find_replace`, and are seldom nouns.
_SECOND_VERBS = {
    "replace",
    "create",
    "add",
    "append",
    "insert",
    "delete",
    "remove",
    "write",
    "ack",
    "pop",
    "clear",
}
_DEFAULT_CONCURRENCY = 32

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
MethodP = ParamSpec("MethodP")
Instance = TypeVar("Instance")


class ToolOptions(TypedDict, total=False):
    """The keywords of `@tool` and `Tool`."""

    name: str | None
    """By default, the function's."""
    description: str | None
    """By default, from the docstring."""
    input_schema: dict[str, Any] | None
    """A JSON schema in place of the signature. The function gets JSON values as keywords, under the schema's keys."""
    output_schema: dict[str, Any] | None
    """A JSON schema in place of the return annotation."""
    definition: dict[str, Any] | None
    """One of Anthropic's client-run tool types, which the function handles."""
    effect: Effect | None
    """A "write" or "destructive" tool needs permission. With none, a tool runs unasked, and may write."""
    idempotent: bool
    """Says that repeating a write is harmless: it always runs, and is retried as a read is."""
    timeout: float
    """Seconds for one try, from when it leaves the queue. The default is 30."""
    retries: int | None
    """Further tries after a passing fault. By default, 2 for a read or an HTTP 429, and otherwise none."""
    rate: str | None
    """Such as "100/s" or "5/10s". It holds across the whole process."""
    concurrency: int | None
    """Calls at once, across the whole process. The default holds for each sandbox: 1 for a declared write
    or a plain function that may write, and otherwise 32."""
    max_calls: int | None
    """In one task."""
    cache: bool
    """Equal calls in a task run once. Only for a tool that reads."""
    key: Callable[[dict[str, Any]], Any] | None
    """From the dict of arguments to what makes two calls equal."""
    examples: Sequence[dict[str, Any]]
    """Arguments of valid calls, shown to the model."""
    strict: bool
    """In direct calls, the API keeps the model to the schema."""
    callers: Callers | None
    """Who may call it: "program", "direct" or "both". By default, programs, and the model in classic mode."""
    trusted: bool
    """False makes even its reads need permission."""


class Tool(Generic[P, R]):
    """A function that the model may call. The `tool` decorator makes one too.

    See `ToolOptions` for the keywords. Types and schemas are read when the tool is first used.

    Raises:
        ToolDefinitionError: An option is wrong.
    """

    def __init__(
        self,
        *,
        function: Any,
        name: str | None = None,
        description: str | None = None,
        input_schema: dict[str, Any] | None = None,
        output_schema: dict[str, Any] | None = None,
        definition: dict[str, Any] | None = None,
        effect: Effect | None = None,
        idempotent: bool = False,
        timeout: float = 30.0,
        retries: int | None = None,
        rate: str | None = None,
        concurrency: int | None = None,
        max_calls: int | None = None,
        cache: bool = False,
        key: Callable[..., Any] | None = None,
        examples: Sequence[dict[str, Any]] = (),
        strict: bool = False,
        callers: Callers | None = None,
        trusted: bool = True,
    ) -> None:
        if isinstance(function, Tool):
            raise ToolDefinitionError(f"{function.name!r} is a tool already. Give all its options at once.")
        given = sdk_tools.unwrap(function, definition)
        self._declared = given.function
        self._input_schema = given.input_schema if input_schema is None else input_schema
        self._output_schema = output_schema
        self._description = given.description if description is None else description
        self.definition = given.definition
        self.name: str = (given.name or callables.name_of(given.function)) if name is None else name
        self.effect = effect
        self.idempotent = idempotent
        self.timeout = timeout
        self.retries = retries
        self.rate = rate
        self.concurrency = concurrency
        self.max_calls = max_calls
        self.cache = cache
        self.key = key
        self.examples = examples or given.examples
        self.strict = strict or given.strict
        self.callers = callers or ("direct" if self.definition else "both")
        # Only a stated wish puts a tool beside `run_python`: a direct call's result enters the context.
        self.offered_directly = self.callers == "direct" or callers == "both"
        self.trusted = trusted
        options.check(self)
        self.rate_window = options.rate_window(self)

    @property
    def writes(self) -> bool:
        """Whether the tool is declared to write."""
        return self.effect in ("write", "destructive")

    @property
    def may_write(self) -> bool:
        """Whether calls are logged as writes: it is declared to write, or nothing says that it only reads."""
        if self.effect is not None:
            return self.writes
        return not (self.cache or _is_named_as_a_read(self.name))

    @property
    def most_at_once(self) -> int:
        """How many calls run at once in one sandbox: `concurrency`, or its default for this kind of tool."""
        one_at_a_time = self.writes or (self.may_write and not self.is_async)
        return self.concurrency or (1 if one_at_a_time else _DEFAULT_CONCURRENCY)

    @cached_property
    def returns_nothing(self) -> bool | None:
        """Whether the tool is annotated to return only None. None if it has no annotation or output schema."""
        if self._output_schema is not None:
            return self._output_schema.get("type") == "null"
        try:
            annotation = inspect.signature(self._declared).return_annotation
        except (TypeError, ValueError):  # a built-in with no signature
            return None
        return None if annotation is inspect.Signature.empty else annotation in (None, type(None), "None")

    @cached_property
    def first_parameter(self) -> str:
        """The name of the first parameter, which usually says what a write is about. Empty if there is none."""
        return next((parameter.key for parameter in self.interface.parameters), "")

    @property
    def identity(self) -> tuple[str, int, int]:
        """Equal for all `Tool`s with one name around one function, or around one method of one instance."""
        function = self._declared
        if inspect.ismethod(function):
            return self.name, id(function.__func__), id(function.__self__)
        return self.name, id(function), 0

    @cached_property
    def description(self) -> str:
        if self._description is not None:
            return self._description
        return read_docstring(callables.docstring_of(self._declared)).description

    @cached_property
    def interface(self) -> Interface:
        """What the tool takes and returns. Raises `ToolDefinitionError` if that can't be told."""
        try:
            interface = self._describe()
            interface.check_examples(self.examples)
        except ToolDefinitionError as error:
            raise ToolDefinitionError(f"Tool {self.name!r} can't be described: {error}") from error.__cause__
        if callables.is_generator(self._declared):
            function = generators.collecting(interface.function, self._declared, self.timeout)
            return replace(interface, function=function)
        return interface

    def _describe(self) -> Interface:
        callables.check(self._declared)
        schema = {} if self.definition and self._input_schema is None else self._input_schema
        if schema is not None:
            return describe_schema(self._declared, schema, self._output_schema)
        # Only tools with signatures pay for importing pydantic.
        from toolscript.tools.describe.from_signature import describe_function

        return describe_function(self._declared, self._output_schema)

    @property
    def input_schema(self) -> dict[str, Any]:
        return self.interface.input_schema if self._input_schema is None else self._input_schema

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return self._output_schema or self.interface.output_schema

    @cached_property
    def api_keys(self) -> ApiKeys:
        """The keys of the input schema as the Messages API takes them, for direct calls."""
        return ApiKeys(self.interface.input_schema)

    @cached_property
    def declares_shape(self) -> bool:
        """False where the stub leaves the model guessing, so that the summary shows a learned shape."""
        return self.interface.declares_shape

    @cached_property
    def function(self) -> Callable[..., Any]:
        """What to call with the keywords that `validate` returns."""
        return self.interface.function

    @cached_property
    def is_async(self) -> bool:
        return callables.is_async(self._declared)

    @cached_property
    def validate(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """Turns keywords as the model gave them into keywords for `function`, or raises `ToolError`."""
        return self.interface.validate

    def bind(self, positional: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """Like `validate`, for a call that has positional arguments too."""
        return self.interface.bind(positional, keywords)

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        """Call the function itself, with none of the tool's checks."""
        result: R = self._declared(*arguments, **keywords)
        return result

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Instance, MethodP], R]", instance: Instance, owner: type | None = None
    ) -> "Tool[MethodP, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        """Bind a decorated method to its instance."""
        if not callables.needs_binding(self._declared, instance):
            return self
        bound = copy.copy(self)
        bound._declared = self._declared.__get__(instance, owner)
        return bound

    def __getstate__(self) -> dict[str, Any]:
        # Compiled validators can't be pickled, and a bound copy needs its own.
        derived = ("interface", "function", "validate", "api_keys")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __repr__(self) -> str:
        return f"<Tool {self.name!r}>"


def _is_named_as_a_read(name: str) -> bool:
    """True for `get_order`, `listOrders` and `crm.search`. False for `get_or_create` and `countersign`."""
    first, *rest = words(name.rpartition(".")[2]) or [""]
    return first in _READING_VERBS and _CONJUNCTIONS.isdisjoint(rest) and _SECOND_VERBS.isdisjoint(rest[:1])


class SdkTool(Protocol):
    """A tool object of the `anthropic` SDK, such as `@beta_tool` makes."""

    def to_dict(self) -> Any: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(function: SdkTool, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function a `Tool`, with any of the `ToolOptions`. It stays callable, with its signature."""
    if function is None:
        return partial(tool, **options)
    made: Tool = Tool(function=function, **options)
    if inspect.isroutine(function):
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(made, name, getattr(function, name, None))
    return made
