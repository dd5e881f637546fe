"""One connection to an MCP server, from its handshake to its end."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

import anyio
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolscript.mcp.transport import Transport

logger = logging.getLogger("toolscript.mcp")


class Session:
    """A task owns the SDK's client, which must be entered and left in one task. `listed` gets each tool list."""

    client: Client

    def __init__(
        self, transport: Transport, listed: Callable[[list[types.Tool]], None], timeout: float
    ) -> None:
        self.transport = transport
        self._listed = listed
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

    async def answers(self, within: float) -> bool:
        """The health check. It asks for tools, as the newer protocol has no ping."""
        try:
            await asyncio.wait_for(self.client.list_tools(), within)
        except (TimeoutError, RequestTimeoutError, ConnectionClosedError, SessionNotFoundError):
            return False
        except MCPError:
            pass
        return True

    async def catch_up(self, within: float) -> None:
        """If the server has said that its tools changed, wait for the new list."""
        if not self._current.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._current.wait(), within)

    async def _run(self) -> None:
        # A result that misses its schema is still the result of a write that has run.
        client = Client(
            self.transport.streams(),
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
        tools: list[types.Tool] = []
        cursors: list[str | None] = [None]
        while self.client.server_capabilities.tools is not None:
            page = await self.client.list_tools(cursor=cursors[-1])
            tools += page.tools
            if not page.next_cursor:
                break
            if page.next_cursor in cursors:
                raise ConnectionError("its list of tools goes round in a circle")
            cursors.append(page.next_cursor)
        self._listed(tools)
        if not self._stale.is_set():
            self._current.set()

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


def _first_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error.__cause__ or error) or type(error).__name__
