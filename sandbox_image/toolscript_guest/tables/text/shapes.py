"""A column of text, grouped by shape.

Values that differ only in their digits, such as $12.50 and $98.75, share the shape $11.11. A column of numbers,
dates or codes has few shapes however long it is. So every value can be checked, with no sampling: Python looks
at each shape, and Arrow does the rest for the whole column.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

STRING = pa.large_string()
UNSEEN = "\u200b\u200e\u200f\ufeff"
"""Marks of no width, which come along with text copied from a page."""

_ZERO, _ONE = np.uint8(ord("0")), np.uint8(ord("1"))
_BLOCK = 1 << 17


class Texts:
    """An Arrow array of strings, with their shapes. A blank is an empty string, never a null.

    In a shape each digit is 1, except that a 0 which starts a run of digits stays 0.
    """

    def __init__(self, values: Any, encoded: tuple[Any, Any] | None = None) -> None:
        self.values = values
        self._known = encoded

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        """Make a column of Python strings."""
        return cls(pa.array(texts, STRING))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by a slice or an array of positions."""
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows)
        if self._known is None:
            return type(self)(values)
        shapes, codes = self._known[0], self._known[1][rows]
        is_used = np.bincount(codes, minlength=len(shapes)) > 0
        return type(self)(values, (shapes.filter(is_used), (is_used.cumsum() - 1).take(codes)))

    @property
    def shape_array(self) -> Any:
        """The distinct shapes, as an Arrow array."""
        return self._encoded()[0]

    @cached_property
    def shapes(self) -> list[str]:
        """The distinct shapes."""
        return list(self.shape_array.to_pylist())

    @cached_property
    def counts(self) -> Any:
        """How many values have each shape."""
        return np.bincount(self._encoded()[1], minlength=len(self.shape_array))

    @cached_property
    def filled(self) -> Any:
        """For each value, whether it is more than white space."""
        return self.by_value(pc.not_equal(pc.utf8_trim_whitespace(self.shape_array), ""))

    def by_value(self, flags: Any) -> Any:
        """Turn a flag for each shape into a flag for each value."""
        flags = np.asarray(flags, bool)
        if flags.all() or not flags.any():
            return np.full(len(self), flags.any())
        return flags.take(self._encoded()[1])

    def matching(self, pattern: str) -> Any:
        """For each value, whether a regular expression is found in its shape."""
        return self.by_value(pc.match_substring_regex(self.shape_array, pattern))

    def stripped(self) -> Self:
        """Return the column without white space around its values."""
        if pc.utf8_trim_whitespace(self.shape_array).equals(self.shape_array):
            return self
        return type(self)(pc.utf8_trim_whitespace(self.values))

    def groups(self) -> Iterator["Group"]:
        """Yield the values of each shape."""
        data, bounds = buffers_of(self.values)
        codes = self._encoded()[1].astype(np.min_scalar_type(len(self.shapes)))
        positions = np.split(np.argsort(codes, kind="stable"), self.counts.cumsum()[:-1])
        for shape, at in zip(self.shapes, positions, strict=False):
            yield Group(shape, at, data, bounds.take(at))

    def _encoded(self) -> tuple[Any, Any]:
        if self._known is None:
            data, bounds = buffers_of(self.values)
            encoded = from_buffers(_masked(data, bounds), bounds).dictionary_encode()
            self._known = encoded.dictionary, encoded.indices.to_numpy()
        return self._known


@dataclass(frozen=True)
class Group:
    """The values of one shape: their positions in the column, and where each starts in its bytes."""

    shape: str
    positions: Any
    data: Any
    starts: Any

    def number(self, start: int, end: int) -> Any:
        """For each value, return the whole number that its digits spell between two places of the shape."""
        number = np.zeros(len(self.positions), np.int64)
        for at, byte in enumerate(self.shape[start:end].encode(), len(self.shape[:start].encode())):
            if byte in b"01":
                number *= 10
                number += self.data[at:].take(self.starts) - _ZERO
        return number


def buffers_of(strings: Any) -> tuple[Any, Any]:
    """Return the bytes of an Arrow array of strings, and the offsets between which each string lies."""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, strings.offset * 8)
    used = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return used, bounds - bounds[0] if bounds[0] else bounds


def from_buffers(data: Any, bounds: Any) -> Any:
    """Return the strings between offsets into some bytes, without copying them."""
    return pa.Array.from_buffers(STRING, len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])


def null_unless(strings: Any, flags: Any) -> Any:
    """Return an Arrow array of strings with a null wherever its flag is false, without copying it."""
    if flags.all():
        return strings
    data, bounds = buffers_of(strings)
    buffers = [np.packbits(flags, bitorder="little"), bounds, data]
    return pa.Array.from_buffers(STRING, len(strings), list(map(pa.py_buffer, buffers)))


def _masked(data: Any, bounds: Any) -> Any:
    """The bytes of the shapes. Working in blocks keeps numpy's temporary arrays in the processor's cache."""
    masked = np.frombuffer(pa.allocate_buffer(len(data)), np.uint8)
    for start in range(0, len(data), _BLOCK):
        before = max(start - 1, 0)
        block = data[before : start + _BLOCK]
        is_digit, is_zero = block - _ZERO < 10, block == _ZERO
        if is_zero.any():
            starts_run = np.concatenate([[True], ~is_digit[:-1]])
            first, end = bounds.searchsorted([before, before + len(block)])
            starts_run[bounds[first:end] - before] = True
            is_digit &= ~(is_zero & starts_run)
        masked[start : start + _BLOCK] = (block + is_digit.view(np.uint8) * (_ONE - block))[start - before :]
    return masked
