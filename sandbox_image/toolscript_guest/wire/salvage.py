"""Reading a frame of which one value can't be read, so that one call fails and not the whole link."""

from collections.abc import Callable, Iterator
from typing import Any

from msgpack import Unpacker

from . import frames
from .tags import WireValueError

_MOST_ROWS = 10_000


def salvage(body: bytearray, decode: Callable[[bytearray], Any]) -> list[Any]:
    """The frame's messages, each unreadable one replaced by word of that. Raises if even that can't be told."""
    messages = []
    for data in _cut(body):
        try:
            messages.append(decode(data))
        except WireValueError as error:
            messages.append(_stand_in(data, str(error)))
    return messages


def _cut(body: bytearray) -> Iterator[bytearray]:
    reader = _reader(body)
    count = reader.read_array_header()
    if count > frames.SHARED_FRAME:
        raise WireValueError("A frame has too many messages.")
    for _ in range(count):
        start = reader.tell()
        reader.skip()
        yield body[start : reader.tell()]


def _stand_in(data: bytearray, problem: str) -> list[Any]:
    reader = _reader(data, max_array_len=0, max_map_len=0, max_ext_len=0, max_bin_len=0, max_str_len=1000)
    reader.read_array_header()
    kind, number = reader.unpack(), reader.unpack()
    if kind == frames.CALL:
        return [kind, number, reader.unpack(), [], problem, False]
    if kind == frames.MORE and (rows := reader.read_array_header()) <= _MOST_ROWS:
        return [
            kind,
            number,
            [None] * rows,
            dict.fromkeys(range(rows), f"In this row or one near it: {problem}"),
        ]
    if kind in (frames.FINISH, frames.RESULT, frames.ROWS):
        return [frames.FAILED, number, problem]
    raise WireValueError(problem)


def _reader(data: bytearray, **limits: int) -> Any:
    reader = Unpacker(max_buffer_size=len(data) + 1, **limits)
    reader.feed(data)
    return reader
