"""Calls to one MCP server, over as many sessions as it takes. A call that may have arrived is never re-sent."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import httpx2
import mcp_types as types
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from toolscript.errors import ServerError, ToolError
from toolscript.mcp.address import Command, Endpoint
from toolscript.mcp.session import Session
from toolscript.mcp.transport import Transport

logger = logging.getLogger("toolscript.mcp")

T = TypeVar("T")

CHECK_AFTER_IDLE = 30.0
CHECK_TIMEOUT = 5.0

# What the SDK makes of a gateway's 5xx or a garbled answer. Neither says whether the tool ran.
_NO_VERDICT = (types.INTERNAL_ERROR, types.PARSE_ERROR, types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)


class Connection:
    """Lives on a thread and loop of its own, so that `call` may be awaited on any loop."""

    def __init__(
        self,
        address: Command | Endpoint,
        name: str | None,
        listed: Callable[[list[types.Tool]], None],
        *,
        timeout: float,
        start_timeout: float,
    ) -> None:
        self._address = address
        self._given_name = name
        self.name = name or address.label
        self._listed = listed
        self._timeout = timeout
        self._start_timeout = start_timeout
        self._session: Session | None = None
        self._recovery: asyncio.Task[Session] | None = None
        self._healthy_until = 0.0
        self._in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True, name="toolscript-mcp")

    def open(self) -> None:
        """Connect. A server that was given no name goes by its own. Raises `ServerError`."""
        self._thread.start()
        try:
            info = self._submit(self._connect()).result().client.server_info
        except BaseException as error:
            self.close()
            if not isinstance(error, ConnectionError):
                raise
            said = self._session.transport.last_words() if self._session else ""
            check = "command" if isinstance(self._address, Command) else "URL and headers"
            raise ServerError(
                f"The MCP server {self.name!r} can't be reached: {error}. Check its {check}, or raise "
                f"start_timeout if it is only slow.\n{said}".strip()
            ) from None
        self.name = self._given_name or (info.name if info else self.name)

    def close(self) -> None:
        self._submit(self._shut_down()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Raises `TimeoutError` or `ConnectionAbortedError` if the tool may have run, `ConnectionError` if not."""
        return await asyncio.wrap_future(self._submit(self._call(tool, arguments)))

    def _submit(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            return await self._send(await self._healthy_session(), tool, arguments)
        except ConnectionRefusedError:
            # The server turned the call away unread, as one does after a restart.
            return await self._send(await self._healthy_session(), tool, arguments)

    async def _send(self, session: Session, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        self._in_flight += 1
        try:
            result = await session.client.call_tool(tool, arguments, read_timeout_seconds=self._timeout)
        except (MCPError, ValidationError) as error:
            fault = self._fault(error)
            if not isinstance(fault, ToolError):
                self._healthy_until = 0.0
            raise fault from None
        finally:
            self._in_flight -= 1
        self._healthy_until = time.monotonic() + CHECK_AFTER_IDLE
        await session.catch_up(CHECK_TIMEOUT)
        return result

    def _fault(self, error: MCPError | ValidationError) -> Exception:
        server = f"The MCP server {self.name!r}"
        if isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, httpx2.ConnectError):
            return ConnectionRefusedError(f"{server} can't be reached. The call was not sent.")
        if isinstance(error, RequestTimeoutError):
            return TimeoutError(f"{server} gave no answer in {self._timeout:g} s.")
        if isinstance(error, ConnectionClosedError):
            return ConnectionAbortedError(f"{server} died or hung up before it answered.")
        if isinstance(error, ValidationError):
            return ConnectionAbortedError(f"{server} gave an answer that is not valid MCP.")
        kind = ConnectionAbortedError if error.code in _NO_VERDICT else ToolError
        return kind(f"{server} says: {error.message}")

    async def _healthy_session(self) -> Session:
        """Calls that come during a recovery share it, so a dead server is started once, not once for each."""
        session = self._session
        assert session is not None
        if self._recovery is None or self._recovery.done():
            if not session.ended and time.monotonic() < self._healthy_until:
                return session
            self._recovery = asyncio.create_task(self._recover(session))
        try:
            return await asyncio.shield(self._recovery)
        except ConnectionError as error:
            raise ConnectionError(
                f"The MCP server {self.name!r} can't be reached: {error}. The call was not sent."
            ) from None

    async def _recover(self, session: Session) -> Session:
        if not session.ended and await session.answers(min(self._timeout, CHECK_TIMEOUT)):
            self._healthy_until = time.monotonic() + CHECK_AFTER_IDLE
            return session
        if self._in_flight and not session.ended:
            raise ConnectionError("it is still busy with other calls")
        logger.warning("The MCP server %r has stopped answering. Connecting again.", self.name)
        await session.close()
        return await self._connect()

    async def _connect(self) -> Session:
        self._session = Session(Transport(self._address), self._listed, self._start_timeout)
        await self._session.start()
        self._healthy_until = time.monotonic() + CHECK_AFTER_IDLE
        return self._session

    async def _shut_down(self) -> None:
        if self._recovery is not None:
            self._recovery.cancel()
        if self._session is not None:
            await self._session.close()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)
        await self._loop.shutdown_asyncgens()
