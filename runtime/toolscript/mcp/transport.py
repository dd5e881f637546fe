"""The streams to an MCP server: a child process's stdio, or HTTP."""

import json
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import httpx2
import mcp_types as types
from mcp import MCPError
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from toolscript.mcp.address import Command, Endpoint

logger = logging.getLogger("toolscript.mcp")

_MAX_EVENT_BYTES = 256 * 2**20
_HTTP_STATUS = "toolscript/http-status"
_unrefused: ContextVar[list[httpx2.Request]] = ContextVar("unrefused")
"""The requests sent for one message that got no 4xx. With `auth` there may be several, some for a token."""


class _HttpClient(httpx2.AsyncClient):
    """Puts the HTTP status of a failed call or listing in its JSON-RPC error, since the SDK would drop it."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        unrefused: list[httpx2.Request] = []
        _unrefused.set(unrefused)
        try:
            response = await super().send(request, **options)
        except httpx2.HTTPError:
            raise
        except Exception as error:
            # In the SDK, an exception from `auth` would end the session, and leave every open write in doubt.
            may_have_run = any(each.url == request.url for each in unrefused)
            if self.auth is None or may_have_run or not _is_about_tools(request):
                raise
            logger.warning("Signing in to the MCP server at %s failed: %r", request.url.host, error)
            return _error_response(request, 401, f"HTTP 401: signing in failed ({type(error).__name__})")
        # The SDK needs a 404 as it is, to tell that its session has expired.
        if not response.is_error or response.status_code == 404 or not _is_about_tools(request):
            return response
        message = f"HTTP {response.status_code} {response.reason_phrase}"
        with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
            message += f": {json.loads(await response.aread())['error']['message']}"
        await response.aclose()
        return _error_response(request, response.status_code, message, response.headers.get("retry-after"))


async def _note_sent(request: httpx2.Request) -> None:
    _unrefused.get([]).append(request)


async def _note_refused(response: httpx2.Response) -> None:
    if response.is_client_error:
        del _unrefused.get([])[-1:]


def _is_about_tools(request: httpx2.Request) -> bool:
    return request.method == "POST" and json.loads(request.content).get("method") in (
        "tools/call",
        "tools/list",
    )


def _error_response(
    request: httpx2.Request, status: int, message: str, retry_after: str | None = None
) -> httpx2.Response:
    error = {"code": types.INTERNAL_ERROR, "message": message, "data": {_HTTP_STATUS: [status, retry_after]}}
    return httpx2.Response(status, json={"jsonrpc": "2.0", "id": None, "error": error}, request=request)


def http_status(error: MCPError) -> list[Any]:
    """The status and the Retry-After header of the HTTP response behind an error. Empty if there was none."""
    return list(error.data.get(_HTTP_STATUS, ())) if isinstance(error.data, dict) else []


class Transport:
    """The streams of one session: a child's stdio, or HTTP. `exited` is set once a child has gone."""

    def __init__(self, address: Command | Endpoint) -> None:
        self._address = address
        self.exited = threading.Event()
        self._recent_errors: deque[str] = deque(maxlen=10)

    def streams(self) -> AbstractAsyncContextManager[Any]:
        address = self._address
        return self._stdio(address) if isinstance(address, Command) else self._http(address)

    def recent_errors(self) -> str:
        """The end of the child's stderr, or the last HTTP error. For the developer: it may hold secrets."""
        if isinstance(self._address, Command):
            self.exited.wait(1)
        return "\n".join(self._recent_errors.copy())

    @asynccontextmanager
    async def _stdio(self, command: Command) -> AsyncIterator[Any]:
        words = list(command.words)
        if sys.platform != "win32":  # There, the SDK's job object ends the child with the host.
            watchdog = str(Path(__file__).with_name("watchdog.py"))
            words = [sys.executable, "-I", "-S", watchdog, str(os.getpid()), *words]
        parameters = StdioServerParameters(
            command=words[0], args=words[1:], env=dict(command.env), cwd=command.cwd
        )
        reading, writing = os.pipe()
        threading.Thread(target=self._read_stderr, args=[reading], daemon=True, name="toolscript-mcp").start()
        with open(writing, "w") as stderr:
            async with stdio_client(parameters, stderr) as streams:
                stderr.close()
                yield streams

    def _read_stderr(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as stderr:
            while line := stderr.readline(1000):
                self._recent_errors.append(line.rstrip())
                logger.debug("%s: %s", self._address.label, line.rstrip())
        self.exited.set()

    @asynccontextmanager
    async def _http(self, endpoint: Endpoint) -> AsyncIterator[Any]:
        async with (
            _HttpClient(
                headers=endpoint.headers,
                auth=endpoint.auth,
                timeout=None,  # Each call has a deadline of its own, and a subscription has none.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=2),
                event_hooks={"request": [_note_sent], "response": [_note_refused, self._note_status]},
            ) as client,
            streamable_http_client(
                endpoint.url,
                http_client=client,
                max_sse_event_size=_MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's error leaves the status out, although a 401 is what the developer needs to see."""
        self._recent_errors.clear()
        if response.is_error:
            self._recent_errors.append(f"HTTP {response.status_code} {response.reason_phrase}")
