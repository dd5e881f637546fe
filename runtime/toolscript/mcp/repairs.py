"""Mends answers that bend the protocol, before the SDK checks them. It would refuse a whole list for one flaw."""

import json
import logging
from typing import Any

from mcp.client import ClientSession, MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from toolscript.tools.describe.schemas import HOLD_NAMED, Schema, as_list, as_schema, rewrite

logger = logging.getLogger("toolscript.mcp")

Json = dict[str, Any]

_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")
_MAY_BE_NULL = ("const", "default")
_HOLD_ONE = ("items", "additionalProperties")


class Repairs:
    """Middleware for the SDK's client. `server` names the server in warnings, each of which is given once."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._warned: set[str] = set()

    async def __call__(self, message: MCPMessage[ClientSession], call_next: SendNext) -> Json:
        result = await call_next(message)
        if message.method == "initialize":
            return _mended_handshake(result)
        if message.method == "tools/call":
            return _mended_result(result)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            page, version = _without_nulls(result), message.context.protocol_version or ""
            tools = [self._usable(_mended_tool(as_schema(each)), page, version) for each in page["tools"]]
            return page | {"tools": list(filter(None, tools))}
        return result

    def _usable(self, tool: Json, page: Json, version: str) -> Json | None:
        """The tool less any optional field that isn't valid, or None if its name or input schema isn't."""
        try:
            validate_server_result("tools/list", version, page | {"tools": [tool]})
        except ValidationError as error:
            faults = {str(e["loc"][2]): e["msg"] for e in error.errors() if e["loc"][:2] == ("tools", 0)}
        else:
            return tool
        is_lost = bool(faults.keys() & {"name", "inputSchema"})
        for field, fault in faults.items():
            outcome = "The tool is left out" if is_lost else "That field is ignored"
            self._warn(f"lists {tool.get('name')!r:.80} with a bad {field}: {fault}. {outcome}.")
        return None if is_lost else {field: value for field, value in tool.items() if field not in faults}

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            logger.warning("The MCP server %r %s", self._server, text)


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _mended_handshake(given: Json) -> Json:
    """Of the capabilities, only that of tools is used, so a flaw in another one doesn't matter."""
    result, capabilities = _without_nulls(given), as_schema(given.get("capabilities"))
    tools = {"tools": _without_nulls(as_schema(capabilities["tools"]))} if "tools" in capabilities else {}
    info = as_schema(given.get("serverInfo"))
    names = {key: str(info.get(key) or "") for key in ("name", "version")}
    return result | {"capabilities": tools, "serverInfo": names}


def _mended_tool(listed: Json) -> Json:
    tool = _without_nulls(listed)
    takes = rewrite(tool.get("inputSchema") or {}, _mended_schema)
    tool["inputSchema"] = {"type": "object"} | takes if isinstance(takes, dict) else takes
    if "outputSchema" in tool:
        tool["outputSchema"] = rewrite(tool["outputSchema"], _mended_schema)
    return tool


def _mended_schema(schema: Schema) -> Schema:
    """One level of a schema, less the slips whose meaning is plain."""
    schema = {key: value for key, value in schema.items() if value is not None or key in _MAY_BE_NULL}
    # PHP and Lua can't tell an empty object from an empty list.
    schema |= {key: {} for key in (*HOLD_NAMED, *_HOLD_ONE) if schema.get(key) == []}
    if schema.get("required") == {}:
        del schema["required"]
    properties: Json = {
        key: {} if each == [] else each for key, each in as_schema(schema.get("properties")).items()
    }
    # Draft 3 and Swagger say `required: true` on the property itself.
    for key, each in properties.items():
        if isinstance(as_schema(each).get("required"), bool) and each.pop("required"):
            schema["required"] = list(dict.fromkeys([*map(str, as_list(schema.get("required"))), key]))
    return schema | {"properties": properties} if properties else schema


def _mended_result(given: Json) -> Json:
    """The tool has run, so its answer is worth having even where its form is off."""
    result: Json = {"content": []} | _without_nulls(given)
    if result.get("structuredContent") == [] and result["content"]:
        del result["structuredContent"]
    if isinstance(result["content"], list):
        result["content"] = list(map(_mended_block, result["content"]))
    return result


def _mended_block(block: Any) -> Json:
    """A block of a kind that MCP lacks reaches the program as the data that it is."""
    if as_schema(block).get("type") in _BLOCK_TYPES:
        return _without_nulls(block)
    return {"type": "text", "text": block if isinstance(block, str) else json.dumps(block)}
