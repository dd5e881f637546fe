"""The memory that a message's values take once they are built, and how much of it they may have."""

import sys
from collections import Counter
from functools import cache

from .tags import Container, Scalar, WireValueError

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


def weight_of(tokens: list[bytes]) -> int:
    """The memory for these short tokens of msgpack. A number of more than a byte is given as no bytes."""
    counts = Counter(tokens)
    weight = counts.pop(b"", 0) * (SLOT + NUMBER)
    keys = repeated_texts = 0
    for token, count in counts.items():
        if token[0] in _TEXTS:
            repeated_texts += count - 1
            text = token[1 + (token[0] == 0xD9) :]
            weight += count * (
                SLOT + TEXT + len(text) if text.isascii() else OBJECT + len(text) * width_of(text)
            )
        elif token[0] in _MAPS:
            size = int.from_bytes(token[1:]) if len(token) > 1 else token[0] - 0x80
            keys += count * size if size <= WIDEST_ROW else 0
            weight += count * (_row(size) if size <= WIDEST_ROW else size * ENTRY)
        else:
            weight += count * _other(token)
    # msgpack makes each key once, however many rows have it, and a dict's own size has its slots.
    return weight - min(keys, repeated_texts) * (TEXT + 2 * SLOT)


def width_of(text: bytes) -> int:
    """The bytes for each character of a str that has this UTF-8 in it: its widest character sets them."""
    if text.isascii() or not (wide := text.translate(None, _ONE_BYTE)):
        return 1
    return 4 if wide.translate(None, _TWO_BYTES) else 2


@cache
def _row(size: int) -> int:
    return SLOT + sys.getsizeof(dict.fromkeys(map(str, range(size))))


def _other(token: bytes) -> int:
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
