"""From a sandbox's bytes to messages, within a bound on the host's memory.

A large frame is weighed as it arrives, and the rest of it is dropped once it is refused.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from toolscript.limits import MB
from toolscript_guest.wire import frames
from toolscript_guest.wire.budget import DENSEST, Budget, MessageScanner
from toolscript_guest.wire.recovery import HEAD, decode_each, unreadable_message
from toolscript_guest.wire.values import WireValueError, decode_untrusted

_OWN_MESSAGE = 16 * MB
"""The limit for the worker's own messages. Its report has the ends of the output, and the list of files."""
_UNPACKS = 32
"""How many times its size a large message may become. Usual rows come to under 10, and empty lists to 80."""
_ONE_MESSAGE = frames.array([b""])
_USERS_DATA = (frames.CALL, frames.MORE, frames.FINISH)
_CALL_BYTES = 400
"""The host's own record of one call."""


class FrameMemory(Budget):
    """The memory of one frame's values. It counts until the frame's last call has ended, as any may have it all.

    Weighing a small frame takes as long as reading it. So with `body`, the weight is the worst that it could be
    until `weigh` is called.
    """

    __slots__ = ("_body", "calls", "is_large", "weight")

    def __init__(self, limit: int, body: bytearray | None = None) -> None:
        self.limit = limit
        self.spent = self.calls = self.weight = 0
        self.is_large = body is None
        self._body = body

    def add_calls(self, count: int) -> None:
        self.calls += count
        self.spent += _CALL_BYTES * count

    def end_calls(self, count: int) -> None:
        self.calls -= count
        if not self.calls:
            self._body = None

    def estimate(self) -> bool:
        """Set `weight`, once the frame's calls have been started. Returns whether it is only an upper bound."""
        self.weight = self.spent + DENSEST * len(self._body or b"")
        return bool(self._body)

    def weigh(self) -> int:
        """Replace the upper bound with the real weight, and return the difference."""
        body, self._body = self._body or bytearray(), None
        budget = Budget(2 * DENSEST * len(body))
        try:
            MessageScanner(len(body), budget).scan(memoryview(body))
        except WireValueError:  # A frame that was read only in part keeps its first weight.
            return 0
        saved = DENSEST * len(body) - budget.spent
        self.weight -= saved
        return saved


class Backlog:
    """The host's memory that a program's waiting calls hold."""

    def __init__(self) -> None:
        self.bytes = self.large_bytes = 0
        self._estimated: set[FrameMemory] = set()

    @property
    def has_estimates(self) -> bool:
        return bool(self._estimated)

    def add(self, memory: FrameMemory) -> None:
        """Count a frame whose calls have been started, unless they have all ended already."""
        if memory.calls:
            if memory.estimate():
                self._estimated.add(memory)
            self.bytes += memory.weight
            self.large_bytes += memory.weight * memory.is_large

    def release(self, memory: FrameMemory, calls: int) -> None:
        """Some of a frame's calls have ended."""
        memory.end_calls(calls)
        if not memory.calls and memory.weight:
            self.bytes -= memory.weight
            self.large_bytes -= memory.weight * memory.is_large
            self._estimated.discard(memory)

    def weigh(self) -> None:
        while self._estimated:
            self.bytes -= self._estimated.pop().weigh()


Opened = tuple[Any, FrameMemory]


class Intake:
    """Decodes frames. `message_limit` is in bytes as sent. `is_wanted` gets a large request without its values."""

    def __init__(self, message_limit: int, is_wanted: Callable[[list[Any]], bool]) -> None:
        limit = max(message_limit + frames.SHARED_FRAME, _OWN_MESSAGE)
        self._memory_limit = 2 * limit
        self._is_wanted = is_wanted
        self._frames = frames.FrameReader(limit)
        self._large: tuple[FrameMemory, MessageScanner] | None = None

    def feed(self, data: memoryview) -> Iterator[Opened]:
        """What each finished frame holds. Raises for bytes that no honest worker sends."""
        bodies = self._frames.feed(data)
        while bodies:  # popped, so that a body is gone by the time that its messages are used
            yield (self._open_large if len(bodies[0]) > frames.SHARED_FRAME else self._open)(bodies.pop(0))
        size = self._frames.arriving()
        if size > frames.SHARED_FRAME and (refusal := self._follow(size)):
            yield refusal

    def _open(self, body: bytearray) -> Opened:
        memory = FrameMemory(self._memory_limit, body=body)
        try:
            return decode_untrusted(body, memory), memory
        except WireValueError:
            memory.spent = 0
        return decode_each(body, partial(decode_untrusted, budget=memory)), memory

    def _follow(self, size: int) -> Opened | None:
        with self._frames.so_far() as part:
            try:
                if len(part) >= HEAD:
                    self._large = self._large or self._begin(bytes(part[:HEAD]), size)
                    self._large[1].scan(part)
            except WireValueError as error:
                self._large = None
                self._frames.drop()
                return _refusal(bytes(part[:HEAD]), error)
        return None

    def _open_large(self, body: bytearray) -> Opened:
        head, begun, self._large = bytes(body[:HEAD]), self._large, None
        try:
            memory, outline = begun or self._begin(head, len(body))
            outline.scan(memoryview(body))
            if head[len(_ONE_MESSAGE) + 1] in _USERS_DATA:
                memory.limit = self._memory_limit  # A DataFrame, and its rows, may well be denser.
            return decode_untrusted(body, memory, is_weighed=True), memory
        except WireValueError as error:
            return _refusal(head, error)

    def _begin(self, head: bytes, size: int) -> tuple[FrameMemory, MessageScanner]:
        if not head.startswith(_ONE_MESSAGE):
            raise ValueError("a large frame that is not one message")
        if head[len(_ONE_MESSAGE) + 1] not in _USERS_DATA:
            memory = FrameMemory(2 * _OWN_MESSAGE)
        elif self._is_wanted(unreadable_message(head[len(_ONE_MESSAGE) :], "A message is malformed.")):
            memory = FrameMemory(min(self._memory_limit, self._memory_limit // 8 + _UNPACKS * size))
        else:
            raise WireValueError("Nobody waits for this message.")
        return memory, MessageScanner(size, memory)


def _refusal(head: bytes, error: WireValueError) -> Opened:
    return [unreadable_message(head[len(_ONE_MESSAGE) :], str(error))], FrameMemory(0, body=bytearray())
