"""Messages on a byte stream. A frame is a length and one msgpack array of messages.

A message is an array whose first item is one of the kinds below.
"""

import struct
from collections.abc import Sequence

# From the guest, while a program runs. Each request is closed by one RESULT or FAILED with its id. Ids count up, and
# one is skipped whenever an answer was read, so the host can tell which requests were made together.
CALL = 0  # id, tool, positional, keywords (or why they can't be sent), again
MAP = 1  # id, tool, number of rows, return_exceptions, again
MORE = 2  # id of the map, its next rows, {place among them: why that row can't be sent}
CANCEL = 3  # id
SEARCH = 4  # id, query, limit
FINISH = 5  # id, value
SHOW = 6  # id, PNG
PRINTED = 7  # text
PONG = 8
FILES = 16  # {name: [size, time of change]} of the files in the working folder that the next message names
# From the guest, once for each order.
ANSWER = 9  # value, or None and what went wrong

# From the host, while a program runs.
RESULT = 10  # id, value
FAILED = 11  # id, message, and for `AlreadyDone` the saved result
ROWS = 12  # id of the map, row numbers, their values, {row number: message}. A row with both is `AlreadyDone`
PING = 13
# From the host, between programs.
ORDER = 14  # name of a worker's method, arguments
PRELOAD = 15

SHARED_FRAME = 256 * 1024
"""A larger frame from the guest holds one message, which the host measures before it builds any of it."""
MOST_ROWS = 1000
"""In one MORE."""

_HEADER = struct.Struct(">IBI")
_LENGTH = struct.Struct(">I")
_ARRAY32 = 0xDD


class FrameTooLarge(ValueError):
    """A frame claims more bytes than the reader accepts."""


def frame(messages: Sequence[bytes]) -> bytes:
    """One frame of messages that are already encoded."""
    return b"".join([_HEADER.pack(sum(map(len, messages)) + 5, _ARRAY32, len(messages)), *messages])


def array(items: Sequence[bytes]) -> bytes:
    """The encoding of a list whose items are already encoded."""
    return b"".join([struct.pack(">BI", _ARRAY32, len(items)), *items])


class FrameReader:
    """Cuts a byte stream into the bodies of its frames."""

    def __init__(self, limit: int = 2**32) -> None:
        self._limit = limit
        self._buffer = bytearray()
        self._unwanted = 0

    def feed(self, data: memoryview) -> list[bytearray]:
        """Take more of the stream, and return the bodies that are now complete. Raises `FrameTooLarge`."""
        if self._unwanted:
            data, self._unwanted = data[self._unwanted :], max(self._unwanted - len(data), 0)
        buffer = self._buffer
        buffer += data
        bodies: list[bytearray] = []
        while len(buffer) >= 4:
            end = _LENGTH.unpack_from(buffer)[0] + 4
            if end > self._limit:
                raise FrameTooLarge(f"a message of {end:,} bytes, over the limit of {self._limit:,}")
            if len(buffer) < end:
                break
            if len(buffer) > 2 * end:
                bodies.append(buffer[4:end])
                del buffer[:end]
            else:  # The smaller part is the one that is copied.
                self._buffer = buffer[end:]
                del buffer[end:], buffer[:4]
                bodies.append(buffer)
                buffer = self._buffer
        return bodies

    def arriving(self) -> int:
        """The full size of the frame body that is still incomplete, or 0."""
        return _LENGTH.unpack_from(self._buffer)[0] if len(self._buffer) >= 4 else 0

    def so_far(self) -> memoryview:
        """What has arrived of the incomplete body. Release it before the next `feed`."""
        return memoryview(self._buffer)[4:]

    def drop(self) -> None:
        """Discard the incomplete body, and skip the rest of it when it comes."""
        self._unwanted = self.arriving() + 4 - len(self._buffer)
        self._buffer = bytearray()
