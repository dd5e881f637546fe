"""The client's connection to one MCP server: a session, and a new one when it is lost.

A call that may have arrived is never sent again.
"""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from toolscript.errors import ServerError, ToolError
from toolscript.mcp.address import Command, Endpoint
from toolscript.mcp.repairs import Repairs
from toolscript.mcp.transport import Transport, http_status

logger = logging.getLogger("toolscript.mcp")

_NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout)
T = TypeVar("T")
CHECK_AFTER_IDLE = 30.0
CHECK_TIMEOUT = 5.0
# JSON-RPC errors that don't say whether the tool ran.
_OUTCOME_UNKNOWN = (types.INTERNAL_ERROR, types.PARSE_ERROR, types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)


class _HttpStatusError(Exception):
    """An HTTP error in answer to a call. By its status, the dispatcher tells whether the tool may have run."""

    def __init__(self, message: str, status_code: int, retry_after: str | None) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.retry_after = retry_after


class Session:
    """One MCP session, from its handshake to its end. `on_tools` gets each list of tools.

    With `legacy`, it opens with `initialize`, and doesn't first ask whether the server has the newer protocol.
    A task of its own holds the SDK's client, which must be entered and left in one task.
    """

    client: Client

    def __init__(
        self,
        transport: Transport,
        on_tools: Callable[[list[types.Tool]], None],
        timeout: float,
        repairs: Repairs,
        *,
        legacy: bool,
    ) -> None:
        self.transport = transport
        self._repairs = repairs
        self._legacy = legacy
        self._on_tools = on_tools
        self._timeout = timeout
        self._scope = anyio.CancelScope()
        self._started = asyncio.Event()
        self._failure: BaseException | None = None
        self._stale = asyncio.Event()
        self._current = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    @property
    def ended(self) -> bool:
        return self._scope.cancel_called or self._task.done() or self.transport.exited.is_set()

    @property
    def hung_up(self) -> bool:
        """Whether it failed because the server closed the connection."""
        return self._failure is not None and isinstance(_first_error(self._failure), ConnectionClosedError)

    async def start(self) -> None:
        """Wait for the handshake and the first tool list. Raises `ConnectionError` with the cause."""
        try:
            await asyncio.wait_for(self._started.wait(), self._timeout)
        except TimeoutError:
            self.end()
            raise ConnectionError(f"it gave no answer in {self._timeout:g} s") from None
        if self._failure is not None:
            raise ConnectionError(_first_cause(self._failure))

    def end(self) -> None:
        self._scope.cancel()

    async def close(self) -> None:
        self.end()
        await asyncio.wait([self._task])

    async def is_responsive(self, within: float) -> bool:
        """The health check. It asks for tools, as the newer protocol has no ping."""
        try:
            await asyncio.wait_for(self.client.list_tools(), within)
        except (TimeoutError, RequestTimeoutError, ConnectionClosedError, SessionNotFoundError):
            return False
        except MCPError as error:
            # For a session that they have lost, many servers answer 400 where the protocol says 404.
            return http_status(error)[:1] != [400]
        return True

    async def wait_for_tool_list(self, within: float) -> None:
        """If the server has said that its tools changed, wait for the new list."""
        if not self._current.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._current.wait(), within)

    async def _run(self) -> None:
        # A result that misses its schema is still the result of a write that has run.
        client = Client(
            self.transport.streams(),
            mode="legacy" if self._legacy else "auto",
            middleware=[self._repairs],
            message_handler=self._on_message,
            cache=None,
            validate_tool_results=False,
        )
        try:
            with self._scope:
                async with client as self.client, anyio.create_task_group() as tasks:
                    await tasks.start(self._subscribe)
                    await self._list()
                    self._started.set()
                    await self._follow_changes()
        except Exception as error:
            logger.debug("The connection to an MCP server failed.", exc_info=True)
            self._failure = error
        finally:
            self._started.set()

    async def _list(self) -> None:
        self._stale.clear()
        self._on_tools(await self._all_pages())
        if not self._stale.is_set():
            self._current.set()

    async def _all_pages(self) -> list[types.Tool]:
        """Follow the cursors until there is none, or until one leads to nothing new."""
        tools: dict[str, types.Tool] = {}
        cursor: str | None = None
        followed: set[str | None] = set()
        while True:
            try:
                page = await self.client.list_tools(cursor=cursor)
            except MCPError:
                # These two were only worth a try: an empty cursor, and a server that declares no tools.
                if cursor == "" or (not followed and self.client.server_capabilities.tools is None):
                    break
                raise
            new = {tool.name: tool for tool in page.tools if tool.name not in tools}
            tools |= new
            if page.next_cursor is None or (not new and (page.tools or cursor in followed)):
                break
            followed.add(cursor)
            cursor = page.next_cursor
        return list(tools.values())

    async def _follow_changes(self) -> None:
        while await self._stale.wait():
            try:
                await asyncio.wait_for(self._list(), self._timeout)
            except (MCPError, OSError, ValueError) as error:
                logger.warning(
                    "An MCP server's new list of tools can't be had, so the old one stays: %r", error
                )
                self._current.set()

    async def _subscribe(self, task_status: anyio.abc.TaskStatus[None]) -> None:
        """The newer protocol tells of changes only on request. Subscribing before the first list misses none."""
        tools = self.client.server_capabilities.tools
        if self.client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with self.client.listen(tools_list_changed=True) as changes:
                    task_status.started()
                    task_status = anyio.TASK_STATUS_IGNORED
                    async for _ in changes:
                        self._changed()
        task_status.started()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()

    def _changed(self) -> None:
        self._current.clear()
        self._stale.set()


def _first_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _first_cause(error: BaseException) -> str:
    error = _first_error(error)
    return str(error.__cause__ or error) or type(error).__name__


class Connection:
    """Calls to one server, over as many sessions as it takes.

    It has a thread and an event loop of its own, so that `call` may be awaited on any loop.
    """

    def __init__(
        self,
        address: Command | Endpoint,
        name: str | None,
        on_tools: Callable[[list[types.Tool]], None],
        *,
        timeout: float,
        start_timeout: float,
    ) -> None:
        self._address = address
        self._given_name = name
        self.name = name or address.label
        self.instructions = ""
        self._repairs = Repairs(self.name)
        self._legacy = False
        self._on_tools = on_tools
        self._timeout = timeout
        self._start_timeout = start_timeout
        self._session: Session | None = None
        self._recovery: asyncio.Task[Session] | None = None
        self._healthy_until = 0.0
        self._in_flight = 0
        self.pid = os.getpid()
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
            said = self._session.transport.recent_errors() if self._session else ""
            check = "command" if isinstance(self._address, Command) else "URL, headers and auth"
            raise ServerError(
                f"The MCP server {self.name!r} can't be reached: {error}. Check its {check}, or raise "
                f"start_timeout if it is only slow.\n{said}".strip()
            ) from None
        self.name = self._given_name or (info and info.name) or self.name

    def close(self) -> None:
        self._submit(self._shut_down()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Call a tool. The type of an exception says whether the tool may have run.

        It has not after `ConnectionRefusedError`, or `ToolError` for a request that the server rejected. It may
        have after `TimeoutError` or `ConnectionAbortedError`. An HTTP error has a `status_code`.
        """
        return await asyncio.wrap_future(self._submit(self._call(tool, arguments)))

    def _submit(self, work: Coroutine[Any, Any, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    # The next three raise outside their `except` blocks: the dispatcher also judges an error by its context.

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        session = await self._healthy_session()
        try:
            return await self._send(session, tool, arguments)
        except ConnectionRefusedError:  # It was turned away unread, as after the server's restart.
            refusal = None
        except _HttpStatusError as error:
            if error.status_code != 400:
                raise
            refusal = error
        checked = await self._healthy_session()
        if refusal and checked is session:  # The session is good, so it was the call that the server refused.
            raise refusal
        return await self._send(checked, tool, arguments)

    async def _send(self, session: Session, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        self._in_flight += 1
        try:
            result = await session.client.call_tool(tool, arguments, read_timeout_seconds=self._timeout)
        except (MCPError, ValidationError) as error:
            failure = self._error_for(error)
        else:
            self._healthy_until = time.monotonic() + CHECK_AFTER_IDLE
            await session.wait_for_tool_list(CHECK_TIMEOUT)
            return result
        finally:
            self._in_flight -= 1
        if not isinstance(failure, ToolError):
            self._healthy_until = 0.0
        raise failure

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
            reason = str(error)
        raise ConnectionRefusedError(
            f"The MCP server {self.name!r} can't be reached: {reason}. The call was not sent."
        )

    def _error_for(self, error: MCPError | ValidationError) -> Exception:
        server = f"The MCP server {self.name!r}"
        if isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, _NOT_CONNECTED):
            return ConnectionRefusedError(f"{server} can't be reached. The call was not sent.")
        if isinstance(error, RequestTimeoutError):
            return TimeoutError(f"{server} gave no answer in {self._timeout:g} s.")
        if isinstance(error, ConnectionClosedError):
            return ConnectionAbortedError(f"{server} died or hung up before it answered.")
        if isinstance(error, ValidationError):
            return ConnectionAbortedError(f"{server} gave an answer that is not valid MCP.")
        if status := http_status(error):
            return _HttpStatusError(f"{server} says: {error.message}", *status)
        kind = ConnectionAbortedError if error.code in _OUTCOME_UNKNOWN else ToolError
        return kind(f"{server} says: {error.message}")

    async def _recover(self, session: Session) -> Session:
        if not session.ended and await session.is_responsive(min(self._timeout, CHECK_TIMEOUT)):
            self._healthy_until = time.monotonic() + CHECK_AFTER_IDLE
            return session
        if self._in_flight and not session.ended:
            raise ConnectionError("it is still busy with other calls")
        logger.warning("The MCP server %r has stopped answering. Connecting again.", self.name)
        await session.close()
        return await self._connect()

    async def _connect(self) -> Session:
        try:
            return await self._start_session(legacy=self._legacy)
        except ConnectionError:
            # Some servers exit or hang up unless their first request is `initialize`.
            if self._legacy or self._session is None or not self._session.hung_up:
                raise
        session = await self._start_session(legacy=True)
        self._legacy = True
        return session

    async def _start_session(self, *, legacy: bool) -> Session:
        self._session = session = Session(
            Transport(self._address), self._on_tools, self._start_timeout, self._repairs, legacy=legacy
        )
        await session.start()
        self.instructions = (session.client.instructions or "").strip()
        self._healthy_until = time.monotonic() + CHECK_AFTER_IDLE
        return session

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
