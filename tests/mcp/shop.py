"""A real MCP server. It serves stdio or, given a listening socket's descriptor, streamable HTTP."""

import os
import signal
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel
from starlette.responses import Response

server = MCPServer("shop", log_level="ERROR")
reads = server.tool(annotations=ToolAnnotations(read_only_hint=True))
writes = server.tool(annotations=ToolAnnotations(destructive_hint=False))


class Item(BaseModel):
    name: str
    price: float


@reads
def pid() -> int:
    return os.getpid()


@reads
def items(count: int) -> list[Item]:
    return [Item(name=f"item {number}", price=1.5) for number in range(count)]


@reads
def sample(kind: str):
    samples = {"dict": {"a": [1]}, "id": "1e5", "nothing": None, "picture": Image(data=b"png", format="png")}
    return samples.get(kind, "x" * 2_000_000)


@reads
def setting(name: str, context: Context) -> str | None:
    request = context.request_context.request
    return request.headers.get(name) if request else os.environ.get(name)


@reads
def sold_out() -> str:
    raise ToolError("Sold out.")


@reads
def die_once(marker: str) -> str:
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return "alive"


@writes
def order(ledger: str, then: str = "answer") -> str:
    with open(ledger, "a") as file:
        file.write("x")
    if then != "answer":
        os.kill(os.getpid(), {"die": signal.SIGKILL, "hang": signal.SIGSTOP}[then])
    return "ordered"


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
def set_sign(text: str) -> None: ...


@server.tool()
async def open_counter(context: Context) -> None:
    server.add_tool(lambda: "next, please", name="counter")
    await context.notify_tools_changed()


def behind_a_gateway(app):
    """Answers each call with the status in the header `refuse-calls`, if there is one."""

    async def gateway(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if b"refuse-calls" in headers and headers.get(b"mcp-method") == b"tools/call":
            refusal = Response(status_code=int(headers[b"refuse-calls"]), headers={"retry-after": "0"})
            return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return gateway


if len(sys.argv) > 1:
    config = uvicorn.Config(behind_a_gateway(server.streamable_http_app()), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
