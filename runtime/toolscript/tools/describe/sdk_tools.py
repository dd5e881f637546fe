"""Tools made for the anthropic SDK, and Anthropic's client-run tool types."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolscript.errors import ToolDefinitionError

CLIENT_RUN = ("memory_", "text_editor_", "bash_", "computer_", "browser_")


@dataclass(frozen=True)
class Unwrapped:
    """The function inside what the user passed as a tool, and whatever else that object said of it."""

    function: Any
    name: str | None = None
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    definition: dict[str, Any] | None = None
    examples: Sequence[dict[str, Any]] = ()
    strict: bool = False


def unwrap(function: Any, definition: dict[str, Any] | None) -> Unwrapped:
    """Raises `ToolDefinitionError` if `function` is neither callable nor one of the SDK's tools."""
    if hasattr(function, "to_dict") and hasattr(function, "call") and not inspect.isclass(function):
        return from_sdk(function)
    if not callable(function) and not isinstance(function, classmethod):
        raise ToolDefinitionError(
            f"A {type(function).__name__} is not a tool: {function!r:.60}. Pass a function (without calling "
            "it), a Tool, a @beta_tool, an MCPServer or a server tool's dict."
        )
    return Unwrapped(function) if definition is None else client_run(function, definition)


def client_run(handler: Any, definition: dict[str, Any]) -> Unwrapped:
    if not isinstance(definition, dict) or not isinstance(definition.get("type"), str):
        raise ToolDefinitionError(
            "A definition is the dict of one of Anthropic's tool types, such as "
            '{"type": "memory_20250818", "name": "memory"}.'
        )
    return Unwrapped(handler, name_in(definition), definition=definition)


def name_in(definition: dict[str, Any]) -> str:
    """The name in calls of this type of tool. A toolset's definition has none, and calls name its family."""
    return definition.get("name") or re.sub(r"(_toolset)?_\d+$", "", definition["type"])


def from_sdk(made: Any) -> Unwrapped:
    definition = dict(made.to_dict())
    if definition.get("type") not in (None, "custom"):
        return client_run(handler_of(made, call_tool if "name" in definition else call_member), definition)
    schema = definition.get("input_schema")
    # Where the schema is the signature's own, the signature says more: Python types, and what is returned.
    typed = hasattr(made, "func") and schema == signature_schema(made)
    return Unwrapped(
        made.func if typed else handler_of(made, call_tool),
        definition["name"],
        None if typed and has_own_description(made) else definition.get("description", ""),
        None if typed else schema,
        examples=list(definition.get("input_examples", ())),
        strict=definition.get("strict", False),
    )


def signature_schema(made: Any) -> Any:
    try:
        return type(made)(made.func, name=made.name).input_schema
    except Exception:
        return None


def has_own_description(made: Any) -> bool:
    """Whether the description is the docstring's, of which the SDK keeps only the first part."""
    return bool(made.description == type(made)(made.func, name=made.name).description)


def call_tool(made: Any, /, **arguments: Any) -> Any:
    return made.call(arguments)


def call_member(toolset: Any, /, action: str, **arguments: Any) -> Any:
    from anthropic.tools.computer import BetaToolsetCallContext

    return toolset.call(BetaToolsetCallContext(), action, arguments)


async def awaiting(call: Callable[..., Any], /, **arguments: Any) -> Any:
    return await call(**arguments)


def handler_of(made: Any, call: Callable[..., Any]) -> Callable[..., Any]:
    handler = partial(call, made)
    if inspect.iscoroutinefunction(made.call):
        handler = partial(awaiting, handler)
    if hasattr(made, "func"):
        vars(handler)["__wrapped__"] = made.func  # Its signature says which defaults it must be sent.
    return handler


def check_server_tool(definition: dict[str, Any]) -> None:
    """Refuse a dict that the API wouldn't run by itself."""
    kind = definition.get("type")
    if not isinstance(kind, str) or kind in ("custom", "function"):
        raise ToolDefinitionError(
            f"The dict {definition!r:.60} has no function to run. "
            "Use Tool(name=..., description=..., input_schema=..., function=...)."
        )
    if kind.startswith(CLIENT_RUN):
        raise ToolDefinitionError(
            f"Tools of type {kind!r} run on your side. Use Tool(definition=..., function=your_handler)."
        )
