"""The SDK's two transports, and what each can tell about a server that has gone."""

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from toolscript.mcp.address import Command, Endpoint

logger = logging.getLogger("toolscript.mcp")

_MAX_EVENT_BYTES = 256 * 2**20


class Transport:
    """One use of an address. `exited` is set once a child process has gone."""

    def __init__(self, address: Command | Endpoint) -> None:
        self._address = address
        self.exited = threading.Event()
        self._last_words: deque[str] = deque(maxlen=10)

    def streams(self) -> AbstractAsyncContextManager[Any]:
        address = self._address
        return self._stdio(address) if isinstance(address, Command) else self._http(address)

    def last_words(self) -> str:
        """The end of the child's stderr, or the last HTTP error. For the developer: it may hold secrets."""
        if isinstance(self._address, Command):
            self.exited.wait(1)
        return "\n".join(self._last_words.copy())

    @asynccontextmanager
    async def _stdio(self, command: Command) -> AsyncIterator[Any]:
        words = list(command.words)
        if sys.platform != "win32":  # There, the SDK's job object ends the child with the host.
            tether = str(Path(__file__).with_name("tether.py"))
            words = [sys.executable, "-I", "-S", tether, str(os.getpid()), *words]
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
                self._last_words.append(line.rstrip())
                logger.debug("%s: %s", self._address.label, line.rstrip())
        self.exited.set()

    @asynccontextmanager
    async def _http(self, endpoint: Endpoint) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=endpoint.headers,
                timeout=None,  # Each call has a deadline of its own, and a subscription has none.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=2),
                event_hooks={"response": [self._note_status]},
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
        self._last_words.clear()
        if response.is_error:
            self._last_words.append(f"HTTP {response.status_code} {response.reason_phrase}")
