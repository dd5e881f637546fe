"""Whole columns of plain integers or dates, converted in one step when that loses nothing."""

from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.numbers import MOST_DIGITS
from toolscript_guest.tables.read.text import arrow_bytes

DIGITS = np.dtype(f"S{MOST_DIGITS + 1}")


def arrow_dates(column: pd.Series) -> pd.Series:
    """The column as dates, or as text unless all are in the standard spelling with no time zone."""
    import pyarrow

    try:
        dates = column.array.__arrow_array__().cast(pyarrow.timestamp("us"))
    except pyarrow.ArrowInvalid:
        return column
    return pd.Series(_joined(dates), copy=False)


def arrow_integers(column: pd.Series) -> pd.Series:
    """The column as integers, or as text if any has a leading zero, too many digits or another character."""
    import pyarrow

    blanks, pieces = arrow_bytes(column)
    if not all(_are_plain(text, starts, ends - starts) for text, starts, ends in pieces if len(text)):
        return column
    try:
        numbers = column.array.__arrow_array__().cast(pyarrow.int64())
    except pyarrow.ArrowInvalid:
        return column
    values = pd.Int64Dtype().__from_arrow__(numbers) if blanks else _joined(numbers)
    return pd.Series(values, copy=False)


def _joined(array: Any) -> Any:
    """As a numpy array that can be changed, unlike Arrow's own."""
    return np.concatenate(array.chunks or [array.to_numpy()])


def _are_plain(text: Any, starts: Any, lengths: Any) -> bool:
    """Whether each is short enough, and starts with no plus and no needless zero."""
    first = text.take(starts, mode="clip")
    odd = np.flatnonzero(first <= ord("0"))
    odd = odd[lengths[odd] > 1]
    is_negative = (first[odd] == ord("-")) & (text[starts[odd] + 1] > ord("0"))
    return bool(is_negative.all() and lengths.max() <= MOST_DIGITS)


def fixed_width_integers(fields: Any) -> pd.Series | None:
    """Fixed-width bytes as integers. None if any has a leading zero, too many digits or another character."""
    grid = np.ascontiguousarray(fields, DIGITS).view(np.uint8).reshape(len(fields), DIGITS.itemsize)
    first, second = grid[:, 0].copy(), grid[:, 1].copy()
    negative, values = first == ord("-"), np.zeros(len(grid), np.int64)
    if ((first == ord("0")) & (second != 0)).any() or (negative & (second <= ord("0"))).any():
        return None
    for place in range(DIGITS.itemsize):
        letters = np.where(negative, np.uint8(ord("0")), first) if place == 0 else grid[:, place].copy()
        digits, goes_on = letters - np.uint8(ord("0")), letters != 0
        if not goes_on.any():
            return pd.Series(
                pd.arrays.IntegerArray(np.negative(values, out=values, where=negative), first == 0)
            )
        if ((digits > 9) & goes_on).any():
            return None
        values *= goes_on * np.uint8(9) + np.uint8(1)
        values += digits * goes_on
    return None
