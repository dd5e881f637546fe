"""Whole columns of plain numbers or dates where Arrow isn't installed.

The parser gives them as bytes of a fixed width, which spares it a Python string for each cell.
"""

from datetime import MAXYEAR
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.dates import Dates, parts_of
from toolscript_guest.tables.read.numbers import MOST_DIGITS
from toolscript_guest.tables.read.shapes import Shape

_STANDARD = "1111-11-11 11:11:11.111111"
_LOWEST, _HIGHEST = (np.frombuffer(f"{_STANDARD}\0".replace("1", end).encode(), np.uint8) for end in "09")
_BEFORE_TIME = _STANDARD.index(" ")
DIGITS, _MOMENT = np.dtype(f"S{MOST_DIGITS + 1}"), np.dtype(f"S{len(_LOWEST)}")
WIDTHS = {"i": DIGITS, "c": DIGITS, "D": _MOMENT, "M": _MOMENT}
"""By plan. Each has a byte to spare, which shows that a cell was cut."""
_TENS = np.array([float(10**power) for power in range(DIGITS.itemsize)])


def fixed_width_dates(fields: Any) -> pd.Series | None:
    """None if any has a time zone, or isn't a real date in the standard spelling.

    numpy's own conversion would crash the process on a wrong date in a long column.
    """
    fields = np.ascontiguousarray(fields, _MOMENT)
    lengths, data = np.strings.str_len(fields), fields.view(np.uint8)
    grid = data.reshape(len(fields), _MOMENT.itemsize)
    fits = (grid - _LOWEST <= _HIGHEST - _LOWEST) & (grid > 0)
    fits[:, _BEFORE_TIME] |= grid[:, _BEFORE_TIME] == ord("T")
    if np.count_nonzero(fits) < lengths.sum():
        return None
    found = []
    for length in filter(None, np.flatnonzero(np.bincount(lengths))):
        if length < _BEFORE_TIME or not (match := parts_of(_STANDARD[:length])):
            return None
        positions = np.flatnonzero(lengths == length)
        found.append((Shape(match.string, positions, data, positions * _MOMENT.itemsize), match))
    dates = Dates.of(found, len(fields))
    [days] = dates.readings(None, last_year=MAXYEAR).values()
    values = dates.moments(days)
    return None if (np.isnat(values) & (lengths > 0)).any() else pd.Series(values, copy=False)


def fixed_width_numbers(fields: Any, with_points: bool) -> pd.Series | None:
    """Fixed-width bytes as numbers. None if any has a leading zero, too many digits or another character."""
    grid = np.ascontiguousarray(fields, DIGITS).view(np.uint8).reshape(len(fields), DIGITS.itemsize)
    first = grid[:, 0].copy()
    negative, values = first == ord("-"), np.zeros(len(grid), np.int64)
    leading, following = np.where(negative, grid[:, 1], first), np.where(negative, grid[:, 2], grid[:, 1])
    if (((leading == ord("0")) & (following >= ord("0"))) | ((leading < ord("0")) & (first != 0))).any():
        return None
    points, decimals = np.zeros(len(grid), np.uint8), np.zeros(len(grid), np.uint8)
    for place in range(DIGITS.itemsize):
        letters = np.where(negative, np.uint8(ord("0")), first) if place == 0 else grid[:, place].copy()
        digits, goes_on = letters - np.uint8(ord("0")), letters != 0
        if not goes_on.any():
            break
        if with_points:
            is_point = letters == ord(".")
            goes_on &= ~is_point
            decimals += points * goes_on
            points += is_point
        if ((digits > 9) & goes_on).any():
            return None
        values *= goes_on * np.uint8(9) + np.uint8(1)
        values += digits * goes_on
    else:
        return None
    np.negative(values, out=values, where=negative)
    if not with_points:
        return pd.Series(pd.arrays.IntegerArray(values, first == 0))
    # A float holds both sides of this division exactly, so it rounds only once.
    return pd.Series(np.where(first == 0, np.nan, values / _TENS[decimals])) if points.max() == 1 else None
