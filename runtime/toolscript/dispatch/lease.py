"""A task's share of a tool's slots in a batch. Keeping a slot for many calls spares each a trip to the quota."""

import asyncio
import threading
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import Any

from toolscript.dispatch.quota import SharedPermits

# A slot in constant use goes back to the batch after a turn, and an unused one after a sweep.
_TURN = 0.25
_SWEEP = 0.01
_AT_ONCE = 32

# The batch's permit, and when its turn ends.
Slot = tuple[Any, float]


class Lease:
    """`Permits` for the one gate that a task has open at a time. Not for a tool with a rate."""

    def __init__(self, shared: SharedPermits) -> None:
        self.count = shared.count
        self._shared = shared
        self._idle: deque[Slot] = deque()
        self._unused = 0
        """How many slots have been idle since the last sweep. They are the first."""
        self._waiter: asyncio.Future[None] | None = None
        self._asking: asyncio.Task[None] | None = None
        self._sweeper: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._closed = False

    async def acquire(self) -> Slot:
        while not self._idle:
            self._waiter = self._loop.create_future()
            self._asking = self._asking or self._loop.create_task(self._ask())
            try:
                await self._waiter
            finally:
                self._waiter = None
        if self._unused == len(self._idle):
            self._unused -= 1
        return self._idle.pop()

    def release(self, permit: Slot) -> None:
        if self._closed or monotonic() > permit[1] or threading.get_ident() != self._thread:
            self._shared.release(permit[0])
            return
        self._idle.append(permit)
        self._sweeper = self._sweeper or self._loop.call_later(_SWEEP, self._sweep)
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def close(self) -> None:
        """Give all back, and stop asking for more. Any thread may call it."""
        self._closed = True
        self._give_back(len(self._idle))
        if (asking := self._asking) is not None:
            with suppress(RuntimeError):  # its loop has closed
                self._loop.call_soon_threadsafe(asking.cancel)

    async def _ask(self) -> None:
        try:
            for permit in await self._shared.acquire_several(_AT_ONCE):
                self.release((permit, monotonic() + _TURN))
        except Exception as error:
            if self._waiter is not None and not self._waiter.done():
                self._waiter.set_exception(error)
        finally:
            self._asking = None

    def _sweep(self) -> None:
        self._give_back(self._unused)
        self._unused = len(self._idle)
        self._sweeper = self._loop.call_later(_SWEEP, self._sweep) if self._idle else None

    def _give_back(self, count: int) -> None:
        with suppress(IndexError):
            for _ in range(count):
                self._shared.release(self._idle.popleft()[0])
