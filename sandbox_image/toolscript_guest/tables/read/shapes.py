"""Values that differ only in their digits, such as $12.50 and $98.75, share a shape.

A column has few shapes, however long it is. So patterns are matched against the shapes, and the digits of
all the values of one shape are read at once, ten times faster than value by value.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.text import HAS_ARROW, TEXT

_ZERO = np.uint8(ord("0"))


@dataclass(frozen=True)
class Shape:
    text: str
    """With 1 in place of each digit."""
    positions: Any
    """Of the values that have this shape."""
    _bytes: Any
    _starts: Any

    def digits(self, start: int = 0, end: int | None = None) -> list[Any]:
        """For each digit between these places, its byte in each value."""
        before, span = len(self.text[:start].encode()), self.text[start:end].encode()
        return [self._bytes[at:].take(self._starts) for at, byte in enumerate(span, before) if byte in b"01"]

    def number(self, start: int = 0, end: int | None = None) -> Any:
        """For each value, the whole number that its digits between these places spell."""
        number = np.zeros(len(self.positions), np.int64)
        for digit in self.digits(start, end):
            number *= 10
            number += digit - _ZERO
        return number


def shapes_of(texts: pd.Series, leading_zeros: bool = False) -> list[Shape]:
    """`texts` has no blanks. With `leading_zeros`, a 0 that starts a run of digits stays 0 in the shape."""
    if not len(texts):
        return []
    data, bounds = _joined(texts)
    is_digit = data - _ZERO < 10
    if leading_zeros:
        follows_digit = np.concatenate([[False], is_digit])
        follows_digit[bounds] = False
        is_digit &= (data != _ZERO) | follows_digit[:-1]
    codes, distinct = _split(data + is_digit * (_ZERO + 1 - data), bounds).factorize()
    order = np.argsort(codes.astype(np.min_scalar_type(len(distinct))), kind="stable")
    groups = np.split(order, np.bincount(codes).cumsum()[:-1])
    return [Shape(text, at, data, bounds.take(at)) for text, at in zip(distinct, groups, strict=True)]


def _joined(texts: pd.Series) -> tuple[Any, Any]:
    """All the values' bytes, and the offsets between which each lies."""
    if HAS_ARROW:
        array = texts.array.__arrow_array__().combine_chunks()
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
        return np.frombuffer(data or b"", np.uint8), bounds
    values = [text.encode(errors="replace") for text in np.asarray(texts.array).tolist()]
    return np.frombuffer(b"".join(values), np.uint8), np.cumsum([0, *map(len, values)])


def _split(data: Any, bounds: Any) -> Any:
    if HAS_ARROW:
        import pyarrow

        buffers = pyarrow.py_buffer(bounds), pyarrow.py_buffer(data)
        return pd.array(pyarrow.LargeStringArray.from_buffers(len(bounds) - 1, *buffers), dtype=TEXT)
    # No UTF-8 text holds the byte 0xFF.
    joined = np.insert(data, bounds[1:-1], 0xFF).tobytes().decode(errors="surrogateescape")
    return pd.array(joined.split("\udcff"), dtype=TEXT)
