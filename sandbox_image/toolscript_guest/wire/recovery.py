"""Reading a frame in which one value can't be read, so that one call fails and not the whole link."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgpack import OutOfData, Unpacker

from toolscript_guest.wire import frames
from toolscript_guest.wire.extensions import WireValueError

HEAD = 2048
"""The bytes at the start of a message that say which request it is."""


def decode_each(body: bytearray, decode: Callable[[bytearray], Any]) -> list[Any]:
    """The frame's messages, each unreadable one replaced by `unreadable_message`. Raises `WireValueError`."""
    messages = []
    for data in _split_messages(body):
        try:
            messages.append(decode(data))
        except WireValueError as error:
            messages.append(unreadable_message(data[:HEAD], str(error)))
    return messages


def _split_messages(body: bytearray) -> Iterator[bytearray]:
    reader = _reader(body)
    count = reader.read_array_header()
    if count > frames.SHARED_FRAME:
        raise WireValueError("A frame has too many messages.")
    for _ in range(count):
        start = reader.tell()
        reader.skip()
        yield body[start : reader.tell()]


def unreadable_message(head: bytes | bytearray, problem: str) -> list[Any]:
    """A message that makes the request which starts with `head` fail with `problem`.

    Raises `WireValueError` if `head` is not the start of a request that can fail.
    """
    reader = _reader(head, max_array_len=0, max_map_len=0, max_ext_len=0, max_bin_len=0, max_str_len=1000)
    with suppress(ValueError, OutOfData):
        reader.read_array_header()
        kind, number = reader.unpack(), reader.unpack()
        if kind == frames.CALL:
            return [kind, number, reader.unpack(), [], problem, False]
        if kind == frames.MORE and (rows := reader.read_array_header()) <= frames.MOST_ROWS:
            reason = f"In this row or one near it: {problem}"
            return [kind, number, [None] * rows, dict.fromkeys(range(rows), reason)]
        if kind in (frames.FINISH, frames.RESULT, frames.ROWS):
            return [frames.FAILED, number, problem]
    raise WireValueError(problem)


def _reader(data: bytes | bytearray, **limits: int) -> Any:
    reader = Unpacker(max_buffer_size=len(data) + 1, **limits)
    reader.feed(data)
    return reader
