"""A tool's concurrency, rate and `max_calls`, for any number of threads and event loops.

Limiters nest: a sandbox's is inside its batch's, which is inside the one that the whole process shares.
"""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Protocol

from toolscript.errors import ToolError
from toolscript.tools.tool import Tool

Wake = Callable[[], None]

START_UP = 0.15
"""A call is taken to have reached its service when it returns, or this many seconds after it was admitted."""
_LONGEST_POLL = 0.1


class AnyLimiter(Protocol):
    """What a worker needs of a limiter, which may be on another machine. No method waits for other calls."""

    @property
    def is_metered(self) -> bool:
        """Whether there is a rate or `max_calls`, so that each call must be admitted."""

    def acquire(self, wake: Wake) -> bool:
        """Take a slot, or else join the line: `wake` is called, on any thread, when it is worth asking again."""

    def leave(self, wake: Wake) -> None:
        """Leave the line."""

    def release(self) -> None:
        """Give back a slot."""

    def admit(self, is_retry: bool) -> float:
        """Count a call and return 0, or return the seconds to wait. Raises `ToolError` past `max_calls`."""

    def note_return(self) -> None:
        """An admitted call has returned within `START_UP`."""

    def note_stall(self, patience: float) -> None:
        """A call was given up, and still holds its slot. Others should wait for it for `patience` more seconds."""

    def note_recovery(self) -> None:
        """A stalled call has returned."""

    def is_stuck(self) -> bool:
        """Whether stalled calls hold every slot, and nobody should wait any longer."""


class Limiter:
    """The limits of those who share this object, within those of `outer`. Slots go in the order of asking.

    `rate` is a number of calls and a length in seconds.
    """

    def __init__(
        self,
        *,
        concurrency: int | None = None,
        rate: tuple[int, float] | None = None,
        max_calls: int | None = None,
        outer: AnyLimiter | None = None,
    ) -> None:
        self.is_metered = rate is not None or max_calls is not None or bool(outer and outer.is_metered)
        self._concurrency = concurrency or float("inf")
        self._rate = rate
        self._max_calls = max_calls
        self._outer = outer
        self._calls = self._held = self._stalled = 0
        self._stuck_at = 0.0
        self._line: dict[Wake, None] = {}
        self._arrived: deque[float] = deque()
        """When the calls in the rate's window reached their service."""
        self._on_their_way: deque[float] = deque()
        """When the other admitted calls will have reached it, at the latest."""
        self._lock = threading.RLock()

    def restore(self, calls: int, arrivals: Iterable[float] = ()) -> None:
        """Start from the calls of an earlier run, with the `time.monotonic()` of the latest."""
        with self._lock:
            self._calls = calls
            self._arrived.extend(arrivals)

    def acquire(self, wake: Wake) -> bool:
        with self._lock:
            is_first = next(iter(self._line), wake) == wake
            if not (
                is_first and self._held < self._concurrency and (not self._outer or self._outer.acquire(wake))
            ):
                self._line[wake] = None
                return False
            self._held += 1
            if self._line:
                del self._line[wake]
                self._wake_first()
            return True

    def leave(self, wake: Wake) -> None:
        with self._lock:
            if wake in self._line:
                del self._line[wake]
                if self._outer:
                    self._outer.leave(wake)
                self._wake_first()

    def release(self) -> None:
        with self._lock:
            self._held -= 1
            if self._outer:
                self._outer.release()
            self._wake_first()

    def admit(self, is_retry: bool) -> float:
        with self._lock:
            if not is_retry and self._max_calls is not None and self._calls >= self._max_calls:
                raise ToolError(f"Not run: this tool has reached its max_calls of {self._max_calls}.")
            now = time.monotonic()
            if wait := self._wait_for_rate(now):
                return wait
            if self._outer and self._outer.is_metered and (wait := self._outer.admit(is_retry)):
                return wait
            self._calls += not is_retry
            if self._rate:
                self._on_their_way.append(time.monotonic() + START_UP)
                _recently_used[self] = now + START_UP + self._rate[1]
            return 0

    def note_return(self) -> None:
        with self._lock:
            if self._on_their_way:
                self._arrived.append(min(self._on_their_way.popleft(), time.monotonic()))
            if self._outer and self._outer.is_metered:
                self._outer.note_return()

    def note_stall(self, patience: float) -> None:
        with self._lock:
            self._stalled += 1
            self._stuck_at = max(self._stuck_at, time.monotonic() + patience)
            if self._outer:
                self._outer.note_stall(patience)

    def note_recovery(self) -> None:
        with self._lock:
            self._stalled -= 1
            if self._outer:
                self._outer.note_recovery()

    def is_stuck(self) -> bool:
        is_stuck = self._stalled >= self._concurrency and time.monotonic() > self._stuck_at
        return is_stuck or bool(self._outer and self._outer.is_stuck())

    def _wait_for_rate(self, now: float) -> float:
        if self._rate is None:
            return 0
        most, length = self._rate
        while self._on_their_way and self._on_their_way[0] <= now:
            self._arrived.append(self._on_their_way.popleft())
        while self._arrived and self._arrived[0] + length <= now:
            self._arrived.popleft()
        if len(self._arrived) + len(self._on_their_way) < most:
            return 0
        return min(self._arrived[0] + length - now if self._arrived else length, _LONGEST_POLL)

    def _wake_first(self) -> None:
        if self._line and self._held < self._concurrency:
            next(iter(self._line))()


class _ProcessLimiter(Limiter):
    def __init__(self, tool: Tool) -> None:
        super().__init__(concurrency=tool.concurrency, rate=tool.rate_window)
        self._tool = tool  # Its `identity` holds only while it lives.


_of_the_process: weakref.WeakValueDictionary[Hashable, Limiter] = weakref.WeakValueDictionary()
_recently_used: dict[Limiter, float] = {}
"""Keeps a limiter alive until its rate's window has passed, though no sandbox has the tool just now."""
_registry_lock = threading.Lock()


def process_limiter(tool: Tool) -> Limiter | None:
    """The one limiter of this process for a tool on which the user set a `rate` or `concurrency`."""
    if tool.concurrency is None and tool.rate_window is None:
        return None
    with _registry_lock:
        for limiter, until in _recently_used.copy().items():
            if until < time.monotonic():
                del _recently_used[limiter]
        key = tool.identity, tool.concurrency, tool.rate_window
        return _of_the_process.setdefault(key, _ProcessLimiter(tool))


if hasattr(os, "register_at_fork"):  # The calls that hold slots don't exist in a child.
    os.register_at_fork(after_in_child=_of_the_process.clear)
