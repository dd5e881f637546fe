"""From a sandbox's bytes to messages. A large frame is weighed as it arrives, and dropped once it is refused."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from toolscript.limits import MB
from toolscript.sandbox.backlog import Parcel
from toolscript_guest.wire import frames
from toolscript_guest.wire.budget import MessageScanner
from toolscript_guest.wire.recovery import HEAD, decode_each, unreadable_message
from toolscript_guest.wire.values import WireValueError, decode_untrusted

_OWN_MESSAGE = 16 * MB
"""The limit for the worker's own messages. Its report has the ends of the output, and the list of files."""
_UNPACKS = 32
"""How many times its size a large message may become. Usual rows come to under 10, and empty lists to 80."""
_ONE_MESSAGE = frames.array([b""])
_USERS_DATA = (frames.CALL, frames.MORE, frames.FINISH)

Opened = tuple[Any, Parcel]


class Intake:
    """`message_limit` is in bytes as sent. `is_wanted` gets a large request without its values."""

    def __init__(self, message_limit: int, is_wanted: Callable[[list[Any]], bool]) -> None:
        limit = max(message_limit + frames.SHARED_FRAME, _OWN_MESSAGE)
        self._memory_limit = 2 * limit
        self._is_wanted = is_wanted
        self._frames = frames.FrameReader(limit)
        self._large: tuple[Parcel, MessageScanner] | None = None

    def feed(self, data: memoryview) -> Iterator[Opened]:
        """What each finished frame holds. Raises for bytes that no honest worker sends."""
        bodies = self._frames.feed(data)
        while bodies:  # popped, so that a body is gone by the time that its messages are used
            yield (self._open_large if len(bodies[0]) > frames.SHARED_FRAME else self._open)(bodies.pop(0))
        size = self._frames.arriving()
        if size > frames.SHARED_FRAME and (refusal := self._follow(size)):
            yield refusal

    def _open(self, body: bytearray) -> Opened:
        parcel = Parcel(self._memory_limit, unweighed=body)
        try:
            return decode_untrusted(body, parcel), parcel
        except WireValueError:
            parcel.spent = 0
        return decode_each(body, partial(decode_untrusted, budget=parcel)), parcel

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
            parcel, outline = begun or self._begin(head, len(body))
            outline.scan(memoryview(body))
            if head[len(_ONE_MESSAGE) + 1] in _USERS_DATA:
                parcel.limit = self._memory_limit  # A DataFrame, and its rows, may well be denser.
            return decode_untrusted(body, parcel, is_weighed=True), parcel
        except WireValueError as error:
            return _refusal(head, error)

    def _begin(self, head: bytes, size: int) -> tuple[Parcel, MessageScanner]:
        if not head.startswith(_ONE_MESSAGE):
            raise ValueError("a large frame that is not one message")
        if head[len(_ONE_MESSAGE) + 1] not in _USERS_DATA:
            parcel = Parcel(2 * _OWN_MESSAGE)
        elif self._is_wanted(unreadable_message(head[len(_ONE_MESSAGE) :], "A message is malformed.")):
            parcel = Parcel(min(self._memory_limit, self._memory_limit // 8 + _UNPACKS * size))
        else:
            raise WireValueError("Nobody waits for this message.")
        return parcel, MessageScanner(size, parcel)


def _refusal(head: bytes, error: WireValueError) -> Opened:
    return [unreadable_message(head[len(_ONE_MESSAGE) :], str(error))], Parcel(0, unweighed=bytearray())
