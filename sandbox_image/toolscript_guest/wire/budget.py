"""The memory that a message from the sandbox may take on the host, measured before any of it is built.

A few bytes of msgpack can become a hundred times as many in Python objects, so its size alone says little.
"""

import re
import sys
from collections import Counter
from functools import cache

from msgpack import OutOfData, StackError, Unpacker

from toolscript_guest.wire.extensions import Bytes, Container, Scalar, WireValueError

DENSEST = 96
"""The most bytes of memory that one byte of msgpack can become: a dict in a dict, with an empty key."""
WIDEST_ROW = 255
"""A dict of up to this many keys is taken for a row, whose keys other rows share."""

# Bytes in 64-bit CPython, without the characters of a text.
SLOT, NUMBER, TEXT, LIST, OBJECT, SET = 8, 32, 56, 72, 112, 224
ENTRY = 104
"""One key's place in a large set or dict, while the table grows."""

_TEXTS = frozenset({*range(0xA0, 0xC0), 0xD9})
_MAPS = frozenset({*range(0x80, 0x90), 0xDE, 0xDF})
_ONE_BYTE, _TWO_BYTES = bytes(range(0xC4)), bytes(range(0xF0))
_DATE = bytes([0xC7, 10, Scalar.DATE])
_TUPLE, *_SETS = (bytes([0xC7, 0, tag]) for tag in (Container.TUPLE, Container.SET, Container.FROZENSET))
MAX_DEPTH = 256
MSGPACK_DEPTH = 1024
WINDOW = 128 * 1024
# Text, bytes and extensions of 256 bytes or more: the width of the length, and the bytes after it.
LONG = {0xDA: (2, 0), 0xDB: (4, 0), 0xC5: (2, 0), 0xC6: (4, 0), 0xC8: (2, 1), 0xC9: (4, 1)}
LONG_TEXT = (0xDA, 0xDB)
NIL = b"\xc0"


class Budget:
    """The bytes of memory that the host gives to one frame."""

    __slots__ = ("limit", "spent")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.spent = 0

    def spend(self, kept: int, passing: int = 0) -> None:
        """Call this before building. `passing` bytes are needed only while it is built."""
        if self.spent + kept + passing > self.limit:
            raise WireValueError(
                f"A value would take over {self.limit >> 20:,} MB of the host's memory (message_mb). "
                "Send it in parts, or write it to a file."
            )
        self.spent += kept


def memory_for(tokens: list[bytes]) -> int:
    """The memory for these short tokens of msgpack. A number of more than a byte is given as no bytes."""
    counts = Counter(tokens)
    size_in_memory = counts.pop(b"", 0) * (SLOT + NUMBER)
    keys = repeated_texts = 0
    for token, count in counts.items():
        if token[0] in _TEXTS:
            repeated_texts += count - 1
            text = token[1 + (token[0] == 0xD9) :]
            size_in_memory += count * (
                SLOT + TEXT + len(text) if text.isascii() else OBJECT + len(text) * width_of(text)
            )
        elif token[0] in _MAPS:
            size = int.from_bytes(token[1:]) if len(token) > 1 else token[0] - 0x80
            keys += count * size if size <= WIDEST_ROW else 0
            size_in_memory += count * (_dict_size(size) if size <= WIDEST_ROW else size * ENTRY)
        else:
            size_in_memory += count * _token_size(token)
    # msgpack makes each key once, however many rows have it, and a dict's own size has its slots.
    return size_in_memory - min(keys, repeated_texts) * (TEXT + 2 * SLOT)


def width_of(text: bytes) -> int:
    """The bytes for each character of a str that has this UTF-8 in it: its widest character sets them."""
    if text.isascii() or not (wide := text.translate(None, _ONE_BYTE)):
        return 1
    return 4 if wide.translate(None, _TWO_BYTES) else 2


@cache
def _dict_size(size: int) -> int:
    return SLOT + sys.getsizeof(dict.fromkeys(map(str, range(size))))


def _token_size(token: bytes) -> int:
    kind = token[0]
    if kind < 0x80 or kind >= 0xFB or kind in (0xC0, 0xC2, 0xC3, 0xCC):
        return SLOT  # Python has these already.
    if kind < 0xA0 or kind in (0xDC, 0xDD):
        return SLOT + LIST
    if kind == 0xC4:
        return SLOT + TEXT + len(token)
    if kind >= 0xE0 or token.startswith(_DATE):
        return SLOT + NUMBER
    return 0 if token == _TUPLE else SET - LIST if token in _SETS else OBJECT + len(token) // 2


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


class MessageScanner:
    """Checks a message of `size` bytes while it arrives, and charges `budget` for the memory that it will take."""

    def __init__(self, size: int, budget: Budget) -> None:
        self._size = size
        self._budget = budget
        self._nesting = Nesting()
        self._position = 0
        self._text = range(0)
        """Where the latest huge text lies. It is as wide as its widest character so far."""
        self._width = 1

    def scan(self, data: memoryview) -> None:
        """`data` is all that has come so far. Raises `WireValueError` if it is too large, too deep or malformed."""
        while self._position < len(data):
            if self._position in self._text:
                self._measure_text(data[self._position : min(self._text.stop, self._position + WINDOW)])
            elif not (self._measure_window(data) or self._step_over_huge(data)):
                break
        if len(data) == self._size:
            self._nesting.end()
            if self._position < self._size:
                raise WireValueError("A message goes on past its end.")

    def _measure_window(self, data: memoryview) -> bool:
        """Take the whole tokens among the next bytes. False if there is none."""
        run, token = _patterns()
        start = position = self._position
        end = min(len(data), start + WINDOW)
        tokens: list[bytes] = []
        size_in_memory = 0
        while position < end:
            if data[position] in LONG:
                first, stop = _bytes_of_long(data, position)
                if stop > end:
                    break
                width = width_of(bytes(data[first:stop])) if data[position] in LONG_TEXT else 1
                size_in_memory += OBJECT + width * (stop - first)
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
            self._budget.spend(size_in_memory + memory_for(tokens))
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

    def _measure_text(self, part: memoryview) -> None:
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
