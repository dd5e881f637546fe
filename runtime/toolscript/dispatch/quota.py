"""A tool's concurrency, rate and `max_calls`, for any number of loops and threads."""

import asyncio
import itertools
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, Protocol

from toolscript.errors import ToolError
from toolscript.tools.tool import Tool

# A call is taken to have reached its service when it returns, or this long after it was let in.
_START_UP = 0.15
LEAST_PATIENCE = 5.0


class Permits(Protocol):
    """What a gate needs of a quota, which may be on another machine."""

    async def count(self) -> None:
        """Use up one of `max_calls`. Raises `ToolError` if none is left."""

    async def acquire(self) -> Any:
        """Wait until a call may begin, and return its permit. Raises `ToolError` if it never may."""

    def release(self, permit: Any) -> None:
        """The call has returned. Any thread may say so."""


class SharedPermits(Permits, Protocol):
    async def acquire_several(self, most: int) -> list[Any]:
        """Wait for one permit, and take with it up to `most` in all, of those that nobody waits for."""


class Shared(Protocol):
    """What a task's dispatcher needs of the batch that it is a part of."""

    def permits(self, tool: Tool) -> SharedPermits:
        """The tool's one quota, which also holds the counts of earlier runs."""

    def secure_journal(self) -> None:
        """Block until the task's journal is where a resume will look for it. Raises `ToolError`."""


def patience(timeout: float) -> float:
    """How long after a call began the calls behind it give up on its slot."""
    return timeout + max(timeout, LEAST_PATIENCE)


def all_slots_stuck() -> ToolError:
    return ToolError("Not run: earlier calls of this tool timed out and have still not returned.")


class Quota:
    """Hands out permits in the order of asking."""

    def __init__(self, tool: Tool) -> None:
        self.used = 0
        self._concurrency = tool.most_at_once
        self._rate = tool.rate_window
        self._max_calls = tool.max_calls
        self._patience = patience(tool.timeout)
        self._numbers = itertools.count()
        self._held: dict[int, list[float]] = {}
        self._window: deque[list[float]] = deque(maxlen=self._rate[0] if self._rate else 0)
        self._line: deque[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = deque()
        self._lock = threading.Lock()

    async def count(self) -> None:
        with self._lock:
            if self._max_calls is not None and self.used >= self._max_calls:
                raise ToolError(f"Not run: this tool has reached its max_calls of {self._max_calls}.")
            self.used += 1

    async def acquire(self) -> int:
        loop, turn = place = asyncio.get_running_loop(), asyncio.Event()
        with self._lock:
            self._line.append(place)
        try:
            while True:
                with self._lock:
                    turn.clear()
                    wait = self._wait() if self._line[0] is place else self._patience
                    if wait <= 0:
                        return self._take()
                timer = loop.call_later(wait, turn.set)
                await turn.wait()
                timer.cancel()
        finally:
            with self._lock:
                self._line.remove(place)
                self._wake_first()

    async def acquire_several(self, most: int) -> list[int]:
        permits = [await self.acquire()]
        with self._lock:
            free = 0 if self._line or self._rate else self._concurrency - len(self._held)
            return permits + [self._take() for _ in range(min(free, most - 1))]

    def release(self, permit: int) -> None:
        with self._lock:
            if (began := self._held.pop(permit, None)) is not None:
                began[0] = min(began[0], time.monotonic())
            self._wake_first()

    def _wait(self) -> float:
        now = time.monotonic()
        if len(self._held) >= self._concurrency:
            left = max(began[0] for began in self._held.values()) + self._patience - now
            if left <= 0:
                raise all_slots_stuck()
            return left
        if self._rate and len(self._window) == self._rate[0]:
            return self._window[0][0] + self._rate[1] - now
        return 0

    def _take(self) -> int:
        permit = next(self._numbers)
        self._held[permit] = [time.monotonic() + _START_UP]
        self._window.append(self._held[permit])
        return permit

    def _wake_first(self) -> None:
        if self._line:
            loop, turn = self._line[0]
            if loop is asyncio._get_running_loop():
                turn.set()
            else:
                with suppress(RuntimeError):  # its loop was closed under it
                    loop.call_soon_threadsafe(turn.set)
