"""MCP's tools and results, in toolscript's terms."""

import base64
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import mcp_types as types
from pydantic_core import from_json, to_json

from toolscript.errors import ToolError
from toolscript.tools.describe.schemas import as_list
from toolscript.tools.image import Image
from toolscript.tools.tool import Effect, Tool

TEXT_KEY = "_text"

Send = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]


def to_tool(listed: types.Tool, send: Send, *, prefix: str, trusted: bool, timeout: float) -> Tool:
    """The `Tool` for an entry in a server's list. Its calls go through `send`."""
    inner = _wrapped_schema(listed.output_schema or {})

    async def call(**arguments: Any) -> Any:
        return to_value(await send(listed.name, _as_json(arguments)), listed.output_schema or {})

    return Tool(
        name=prefix + listed.name,
        description=listed.description or listed.title or "",
        input_schema=listed.input_schema,
        output_schema=listed.output_schema if inner is None else inner,
        function=call,
        effect=_effect(listed.annotations),
        idempotent=trusted and bool(listed.annotations and listed.annotations.idempotent_hint),
        trusted=trusted,
        timeout=timeout,
    )


def to_value(result: types.CallToolResult, schema: dict[str, Any]) -> Any:
    """The plain value in a result, whose output schema is `schema`: one block is itself, and several are a list."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.is_error:
        raise ToolError("\n".join(texts) or str(result.structured_content or "The tool reported an error."))
    if (structured := result.structured_content) is None:
        values = [_block_value(block) for block in result.content]
    else:
        others = [_block_value(block) for block in result.content if not isinstance(block, types.TextContent)]
        values = [*_structured_values(structured, texts, schema), *others]
    return values[0] if len(values) == 1 else values or None


def _structured_values(structured: Any, texts: list[str], schema: dict[str, Any]) -> list[Any]:
    """Structured content, with any text that says more. A declared scalar, list or map keeps its type instead."""
    if (
        _wrapped_schema(schema) is not None
        and isinstance(structured, dict)
        and structured.keys() == {"result"}
    ):
        return [structured["result"]]
    is_map = "properties" not in schema and isinstance(schema.get("additionalProperties"), dict)
    # A second key would hide the failure that a lone "error" reports.
    is_error = isinstance(structured, dict) and structured.keys() == {"error"}
    if is_map or is_error or (schema and not isinstance(structured, dict)):
        return [structured]
    prose = [text for text in texts if text.strip() and not _repeats(text, structured)]
    if prose and isinstance(structured, dict) and TEXT_KEY not in structured:
        return [structured | {TEXT_KEY: "\n".join(prose)}]
    return [structured, *prose]


def _repeats(text: str, structured: Any) -> bool:
    """Whether the text is the structured content, or one of its members, as it is or as JSON."""
    members = list(structured.values()) if isinstance(structured, dict) else as_list(structured)
    whole_or_member = [structured, *members]
    with suppress(ValueError, RecursionError):
        if json.loads(text) in whole_or_member:
            return True
    return text in whole_or_member


def _effect(hints: types.ToolAnnotations | None) -> Effect:
    if hints and hints.read_only_hint:
        return "read"
    return "write" if hints and hints.destructive_hint is False else "destructive"


def _wrapped_schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema of the value itself, where the server sends a scalar or a list as {"result": value}."""
    match schema:
        case {"properties": {"result": dict(inner), **others}, "required": ["result"]} if not others:
            return {**inner, **{key: schema[key] for key in ("$defs", "definitions") if key in schema}}
    return None


def _as_json(arguments: dict[str, Any]) -> Any:
    """A value that JSON can't carry must fail here: inside the SDK it would end the whole connection."""
    try:
        return from_json(to_json(arguments), allow_inf_nan=False)
    except ValueError as error:
        raise ToolError(f"An MCP tool takes only JSON values, so no NaN or raw bytes: {error}") from None


def _block_value(block: types.ContentBlock) -> Any:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return _parsed(text) if block.type == "text" else text
        case types.ImageContent(mime_type="image/png" | "image/jpeg" | "image/gif" | "image/webp"):
            return Image(base64.b64decode(block.data), block.mime_type)
        case types.ImageContent() | types.AudioContent():
            return base64.b64decode(block.data)
        case types.EmbeddedResource(resource=types.BlobResourceContents(blob=blob)):
            return base64.b64decode(blob)
    return block.model_dump(mode="json", exclude_none=True)


def _parsed(text: str) -> Any:
    """Only objects and arrays are parsed: "1e5" or "null" may well be an id or a name."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
