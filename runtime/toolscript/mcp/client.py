"""`MCPServer`: another program's MCP server, as a source of tools."""

import logging
import os
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from toolscript.errors import ToolDefinitionError, UsageError, import_extra
from toolscript.mcp.address import Command, Endpoint

if TYPE_CHECKING:
    import httpx2
    import mcp_types as types

    from toolscript.mcp.connection import Connection
    from toolscript.tools.tool import Tool

logger = logging.getLogger("toolscript.mcp")

# Time for a health check and for stopping a hung server, which come before a call is sent.
_RECOVERY_SECONDS = 20


class MCPServer:
    """The tools of an MCP server. Put it in a list of tools.

    It connects when first needed, and several agents may share it. `with server:` keeps it connected between
    them. Give either `command` or `url`.

    Args:
        command: The program to start and its arguments, such as `["uvx", "mcp-server-time"]`.
        env: Variables for that program, which otherwise gets only the basics, such as `PATH` and `HOME`.
        cwd: The folder to start it in.
        url: The address of a running server that speaks streamable HTTP.
        headers: HTTP headers to send to it, such as `Authorization`.
        auth: Signs each request to it, as the MCP SDK's OAuth provider does. It runs on the connection's own
            thread and event loop.
        name: Its name in messages. By default, the one that the server gives.
        prefix: Text to put before each tool's name.
        trusted: Believe the server's hints: a tool that only reads runs unasked, and one that is idempotent
            may be repeated.
        timeout: Seconds to wait for the answer to a call.
        start_timeout: Seconds to wait for the server to start and list its tools.
        optional: If it can't be reached at first and another server can, go on without it, with a warning.

    Raises:
        UsageError: The options don't fit together.
    """

    def __init__(
        self,
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        auth: "httpx2.Auth | None" = None,
        name: str | None = None,
        prefix: str = "",
        trusted: bool = False,
        timeout: float = 30,
        start_timeout: float = 30,
        optional: bool = False,
    ) -> None:
        self._address: Command | Endpoint
        if command is not None and not (url or headers or auth):
            self._address = Command.checked(command, env or {}, cwd)
        elif url is not None and not (command or env or cwd):
            self._address = Endpoint.checked(url, headers or {}, auth)
        else:
            raise UsageError(
                "An MCP server has either a command (with env and cwd) or a url (with headers and auth)."
            )
        if not (timeout > 0 and start_timeout > 0):
            raise UsageError("An MCP server's timeout and start_timeout are seconds, above zero.")
        self._given_name = name
        self.name = name or self._address.label
        self.prefix = prefix
        self.trusted = trusted
        self.timeout = timeout
        self.start_timeout = start_timeout
        self.optional = optional
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._connection: Connection | None = None
        self._tool_list: list[types.Tool] = []
        self._tools: list[Tool] = []

    @classmethod
    def from_config(cls, config: str | os.PathLike[str] | Mapping[str, Any]) -> list[Self]:
        """Return the servers in the usual `mcpServers` JSON, given as a path or a dict. They are `optional`.

        A bad entry is left out, with a warning.

        Raises:
            UsageError: The config can't be read, or every entry in it is bad.
        """
        from toolscript.mcp.config import read_config

        servers, faults = [], []
        for name, entry in read_config(config).items():
            try:
                servers.append(cls._from_entry(name, entry))
            except UsageError as error:
                faults.append(str(error))
        if faults and not servers:
            raise UsageError(" ".join(faults))
        for fault in faults:
            logger.warning("%s That server is left out.", fault)
        return servers

    @classmethod
    def _from_entry(cls, name: str, entry: object) -> Self:
        from toolscript.mcp.config import options_of

        options = options_of(name, entry)
        try:
            return cls(name=name, optional=True, **options)
        except UsageError as error:
            raise UsageError(f"The MCP config is wrong at {name}: {error}") from None

    def open(self) -> None:
        """Connect, unless another user has. Each `open` needs its `close`. Raises `ServerError`."""
        import_extra("mcp", "mcp")
        from toolscript.mcp.connection import Connection

        self._forget_if_inherited()
        with self._lock:
            if self._connection is None:
                connection = Connection(
                    self._address,
                    self._given_name,
                    self._update_tools,
                    timeout=self.timeout,
                    start_timeout=self.start_timeout,
                )
                connection.open()
                self._connection, self.name = connection, connection.name
            self._users += 1

    @property
    def instructions(self) -> str:
        """What the server wants a model to know about its tools. Empty until it is connected."""
        return self._connection.instructions if self._connection else ""

    def tools(self) -> "list[Tool]":
        """Return the server's tools: the same list object until the server changes them."""
        return self._tools

    def close(self) -> None:
        """Disconnect, once every `open` has had its `close`."""
        self._forget_if_inherited()
        with self._lock:
            self._users = max(0, self._users - 1)
            if self._connection is not None and not self._users:
                connection, self._connection = self._connection, None
                connection.close()

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<MCPServer {self.name!r}>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the options, and makes a connection of its own."""
        live = ("_lock", "_users", "_connection", "_tool_list", "_tools")
        return {name: value for name, value in vars(self).items() if name not in live}

    def __setstate__(self, options: dict[str, Any]) -> None:
        vars(self).update(options)
        self._reset()

    def _forget_if_inherited(self) -> None:
        """A forked child has no thread to serve its parent's connection, and must not end it."""
        if self._connection is not None and self._connection.pid != os.getpid():
            self._reset()

    def _update_tools(self, listed: "list[types.Tool]") -> None:
        from toolscript.mcp.translation import to_tool

        if listed == self._tool_list:
            return
        # The connection times the call itself, from when it is sent. The tool's timeout is the backstop.
        backstop = self.timeout + self.start_timeout + _RECOVERY_SECONDS
        tools = {}
        for entry in listed:
            try:
                tools[entry.name] = to_tool(
                    entry, self._send, prefix=self.prefix, trusted=self.trusted, timeout=backstop
                )
            except ToolDefinitionError as error:
                logger.warning(
                    "The tool %r of the MCP server %r is left out: %s", entry.name, self.name, error
                )
        self._tool_list, self._tools = listed, list(tools.values())

    async def _send(self, tool: str, arguments: dict[str, Any]) -> "types.CallToolResult":
        self._forget_if_inherited()
        if self._connection is None:
            raise ConnectionRefusedError(f"The MCP server {self.name!r} is closed. The call was not sent.")
        return await self._connection.call(tool, arguments)
