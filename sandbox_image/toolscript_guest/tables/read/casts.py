"""Whole columns of plain numbers or dates, converted in one step when that loses nothing."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.numbers import MOST_DIGITS
from toolscript_guest.tables.read.text import arrow_bytes

DIGITS = np.dtype(f"S{MOST_DIGITS + 1}")
_TENS = np.array([float(10**power) for power in range(DIGITS.itemsize)])
_FIRST_DAY = np.datetime64("0001-01-01", "us")


@contextmanager
def casting(columns: dict[int, pd.Series], plans: Mapping[int, str]) -> Iterator[None]:
    """Converts columns of text in place, on another core while the block runs.

    A column stays text if a number has a leading zero, too many digits or another character, or if a date has
    a time zone or isn't in the standard spelling. The other thread makes few calls, as each needs the interpreter.
    """
    slowest_first = sorted(plans, key=plans.__getitem__)
    jobs = {at: partial(_cast, columns[at].array.__arrow_array__(), plans[at]) for at in slowest_first}
    with ThreadPoolExecutor(1) as other_core:
        queued = {at: other_core.submit(job) for at, job in jobs.items()}
        yield
        for at in [at for at, plan in plans.items() if plan != "M" and not _is_plain(columns[at])]:
            queued.pop(at).cancel()
        for at in reversed(queued):
            if (cast := jobs[at]() if queued[at].cancel() else queued[at].result()) is not None:
                has_gaps = plans[at] == "i" and cast.null_count
                values = pd.Int64Dtype().__from_arrow__(cast) if has_gaps else joined(cast)
                if plans[at] != "M" or are_real_dates(values):
                    columns[at] = pd.Series(values, columns[at].index, copy=False)


def are_real_dates(values: Any) -> bool:
    """Arrow takes the year 0, with which some systems mean "none"."""
    return not (values < _FIRST_DAY).any()


def _cast(texts: Any, plan: str) -> Any:
    import pyarrow

    try:
        return texts.cast({"i": pyarrow.int64(), "c": pyarrow.float64(), "M": pyarrow.timestamp("us")}[plan])
    except pyarrow.ArrowInvalid:
        return None


def _is_plain(column: pd.Series) -> bool:
    _, pieces = arrow_bytes(column)
    return all(_are_plain(*piece) for piece in pieces if len(piece[0]))


def joined(array: Any) -> Any:
    """As a numpy array that can be changed, unlike Arrow's own. It takes memory that Arrow has just freed."""
    import pyarrow

    pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in array.chunks] or [array.to_numpy()]
    room = pyarrow.allocate_buffer(len(array) * pieces[0].itemsize)
    return np.concatenate(pieces, out=np.frombuffer(room, pieces[0].dtype))


def _are_plain(text: Any, starts: Any, ends: Any) -> bool:
    """Whether each is short enough, has no letter, and starts with no plus and no needless zero."""
    if (ends - starts).max() > MOST_DIGITS or text.max() > ord("9"):
        return False
    odd = np.flatnonzero(text.take(starts, mode="clip") <= ord("0"))
    first, ends = starts[odd], ends[odd]
    first = first + (text.take(first, mode="clip") == ord("-"))
    letters, following = text.take(first, mode="clip"), text.take(first + 1, mode="clip")
    is_zero = (letters == ord("0")) & ((first + 1 == ends) | (following == ord(".")))
    return bool(((letters > ord("0")) | is_zero | (first >= ends)).all())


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
