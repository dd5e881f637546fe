"""Measuring a message before any of it is built, in flat memory."""

import re
from functools import cache

from msgpack import OutOfData, StackError, Unpacker

from .decoding import Bytes
from .tags import WireValueError
from .weight import OBJECT, Budget, weight_of, width_of

MAX_DEPTH = 256

MSGPACK_DEPTH = 1024
WINDOW = 128 * 1024
# Text, bytes and extensions of 256 bytes or more: the width of the length, and the bytes after it.
LONG = {0xDA: (2, 0), 0xDB: (4, 0), 0xC5: (2, 0), 0xC6: (4, 0), 0xC8: (2, 1), 0xC9: (4, 1)}
LONG_TEXT = (0xDA, 0xDB)
NIL = b"\xc0"


class Nesting:
    """Follows a message's lists and dicts to its end, without building them."""

    def __init__(self) -> None:
        self._ended = False
        self._fed = MSGPACK_DEPTH - MAX_DEPTH
        self._skipper = Unpacker(read_size=4096, max_buffer_size=0)
        # msgpack's depth limit is fixed, so the levels that aren't allowed are used up first.
        self._skipper.feed(b"\x91" * self._fed)

    def follow(self, data: Bytes) -> None:
        self._fed += len(data)
        try:
            if not self._ended:
                self._skipper.feed(data)
                self._skipper.skip()
        except OutOfData:
            return
        except StackError:
            raise WireValueError(f"A value is nested more than {MAX_DEPTH} deep.") from None
        except ValueError:
            raise WireValueError("A message is malformed.") from None
        self._ended = True
        if self._skipper.tell() < self._fed:
            raise WireValueError("A message goes on past its end.")

    def end(self) -> None:
        if not self._ended:
            raise WireValueError("A message is shorter than it claims.")


class Outline:
    """Checks a message of `size` bytes while it arrives, and spends what it will take from the budget."""

    def __init__(self, size: int, budget: Budget) -> None:
        self._size = size
        self._budget = budget
        self._nesting = Nesting()
        self._position = 0
        self._text = range(0)
        """Where the latest huge text lies. It is as wide as its widest character so far."""
        self._width = 1

    def scan(self, data: memoryview) -> None:
        """`data` is all that has come so far. Raises once it is too heavy, too deep or malformed."""
        while self._position < len(data):
            if self._position in self._text:
                self._weigh_text(data[self._position : min(self._text.stop, self._position + WINDOW)])
            elif not (self._weigh_window(data) or self._step_over_huge(data)):
                break
        if len(data) == self._size:
            self._nesting.end()
            if self._position < self._size:
                raise WireValueError("A message goes on past its end.")

    def _weigh_window(self, data: memoryview) -> bool:
        """Take the whole tokens among the next bytes. False if there is none."""
        run, token = _patterns()
        start = position = self._position
        end = min(len(data), start + WINDOW)
        tokens: list[bytes] = []
        weight = 0
        while position < end:
            if data[position] in LONG:
                first, stop = _bytes_of_long(data, position)
                if stop > end:
                    break
                width = width_of(bytes(data[first:stop])) if data[position] in LONG_TEXT else 1
                weight += OBJECT + width * (stop - first)
            elif short := run.match(data, position, end):
                stop = short.end()
                tokens += token.findall(data, position, stop)
            elif data[position] == 0xC1:
                raise WireValueError("A message is malformed.")
            else:
                break
            position = stop
        if position > start:
            self._position = position
            self._nesting.follow(data[start:position])
            self._budget.spend(weight + weight_of(tokens))
        return position > start

    def _step_over_huge(self, data: memoryview) -> bool:
        """Take a token that no window holds, without a copy of it."""
        kind = data[self._position]
        if kind not in LONG or self._position + 5 > len(data):
            return False
        first, stop = _bytes_of_long(data, self._position)
        if stop - self._position <= WINDOW:
            return False
        if stop > self._size:
            raise WireValueError("A message is shorter than it claims.")
        self._nesting.follow(NIL)
        self._budget.spend(OBJECT + stop - first)
        self._position = stop
        if kind in LONG_TEXT:
            self._position, self._text, self._width = first, range(first, stop), 1
        return True

    def _weigh_text(self, part: memoryview) -> None:
        self._position += len(part)
        if (width := width_of(bytes(part))) > self._width:
            self._budget.spend((width - self._width) * len(self._text))
            self._width = width


def _bytes_of_long(data: memoryview, position: int) -> tuple[int, int]:
    width, extra = LONG[data[position]]
    first = position + 1 + width + extra
    return first, first + int.from_bytes(data[position + 1 : position + 1 + width])


@cache
def _patterns() -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """A run of short tokens, and one of them. msgpack can't count, and a loop is many times slower."""
    sized = "|".join(rf"\x{size:02x}.{{{size}}}" for size in range(256))
    text = "|".join(rf"\x{0xA0 + size:02x}.{{{size}}}" for size in range(32))
    number = r"[\xcb\xcf\xd3].{8}|[\xcd\xd1]..|[\xca\xce\xd2].{4}|\xd0."
    other = (
        rf"[\x00-\x9f\xe0-\xff\xc0\xc2\xc3]|{text}|[\xd9\xc4](?:{sized})|\xcc.|[\xdc\xde]..|[\xdd\xdf].{{4}}"
        rf"|\xc7(?:{sized}).|\xd4..|\xd5...|\xd6.{{5}}|\xd7.{{9}}|\xd8.{{17}}"
    )
    run, token = f"(?:{number}|{other})++", f"{number}|({other})"
    return re.compile(run.encode(), re.DOTALL), re.compile(token.encode(), re.DOTALL)
