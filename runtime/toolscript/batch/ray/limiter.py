"""A batch's limiter for one tool, as a worker sees it and as the driver serves it."""

import asyncio
import threading
from collections import deque
from time import monotonic

from toolscript.batch.ray.channel import Channel
from toolscript.dispatch.limiter import AnyLimiter, Wake
from toolscript.tools.tool import Tool

# A slot in constant use goes back to the driver after a lease, and an unused one much sooner.
_LEASE = 0.25
_IDLE = 0.01


class RemoteLimiter:
    """Stands for the limiter on the driver. Slots are kept for a moment, since each trip takes milliseconds."""

    def __init__(self, channel: Channel, tool: Tool) -> None:
        self.is_metered = tool.rate_window is not None or tool.max_calls is not None
        self._channel = channel
        self._tool = tool
        self._loop = asyncio.get_running_loop()
        self._spare = 0
        self._lease_ends = self._used_at = 0.0
        self._waiting: deque[Wake] = deque(maxlen=1)  # A task has one queue for the tool at a time.
        self._is_asking = self._is_watching = False
        self._lock = threading.Lock()

    def acquire(self, wake: Wake) -> bool:
        with self._lock:
            self._used_at = monotonic()
            if self._spare:
                self._spare -= 1
                return True
            self._waiting.append(wake)
            if not self._is_asking:
                self._is_asking = True
                asyncio.run_coroutine_threadsafe(self._ask_for_slots(), self._loop)
            return False

    def leave(self, wake: Wake) -> None:
        self._waiting.clear()

    def release(self) -> None:
        if monotonic() > self._lease_ends or self._loop.is_closed():
            self._channel.tell("release", self._tool.name, 1)
        else:
            self._keep(1)

    def admit(self, is_retry: bool) -> float:
        return float(self._channel.ask("admit", self._tool.name, is_retry))

    def note_return(self) -> None:
        self._channel.tell("note_return", self._tool.name)

    def note_stall(self, patience: float) -> None:
        """The driver frees a task's slots when the task ends, so no other task waits for ever."""

    def note_recovery(self) -> None:
        """See `note_stall`."""

    def is_stuck(self) -> bool:
        return False

    async def _ask_for_slots(self) -> None:
        try:
            granted = await self._channel.aask("acquire", self._tool.name, self._tool.most_at_once)
        finally:
            self._is_asking = False
        self._lease_ends = monotonic() + _LEASE
        self._keep(granted)

    def _keep(self, slots: int) -> None:
        with self._lock:
            self._spare += slots
            self._used_at = monotonic()
            waiting, was_watching, self._is_watching = list(self._waiting), self._is_watching, True
            self._waiting.clear()
        if not was_watching:
            self._loop.call_soon_threadsafe(self._give_back_unused)
        for wake in waiting:
            wake()

    def _give_back_unused(self) -> None:
        with self._lock:
            now = monotonic()
            if now - self._used_at < _IDLE and now < self._lease_ends + _IDLE:
                self._loop.call_later(_IDLE, self._give_back_unused)
                return
            spare, self._spare, self._is_watching = self._spare, 0, False
        if spare:
            self._channel.tell("release", self._tool.name, spare)


async def acquire_slots(limiter: AnyLimiter, most: int) -> int:
    """On the driver: wait for one slot, and take with it up to `most` in all, of those that nobody waits for."""
    loop, is_worth_asking = asyncio.get_running_loop(), asyncio.Event()

    def wake() -> None:
        loop.call_soon_threadsafe(is_worth_asking.set)

    try:
        while not limiter.acquire(wake):
            await is_worth_asking.wait()
            is_worth_asking.clear()
        granted = 1
        while granted < most and limiter.acquire(wake):
            granted += 1
        return granted
    finally:
        limiter.leave(wake)
