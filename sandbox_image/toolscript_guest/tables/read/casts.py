"""Whole columns of plain numbers or dates, converted by Arrow in one step when that loses nothing."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.numbers import MOST_DIGITS
from toolscript_guest.tables.read.text import HAS_ARROW, arrow_bytes

CASTS = {"M": "timestamp[us]", "c": "float64", "D": "date32", "i": "int64"} if HAS_ARROW else {}
"""Arrow's type for each plan, with the slowest first."""
_FIRST_DAY = np.datetime64("0001-01-01", "us")
_TO_THE_HOUR = len("2024-01-31 10")


@contextmanager
def casting(columns: Mapping[int, pd.Series], plans: Mapping[int, str]) -> Iterator[dict[int, Any]]:
    """Converts columns of text on another core while the block runs. Their values are there when it ends.

    A column is left out if a number has a leading zero, too many digits or another character, or if a date has
    a time zone or isn't in the standard spelling.
    """
    order = sorted(plans, key=lambda at: list(CASTS).index(plans[at]))
    jobs = {at: partial(_cast, columns[at].array.__arrow_array__(), plans[at]) for at in order}
    converted: dict[int, Any] = {}
    with ThreadPoolExecutor(1) as other_core:
        queued = {at: other_core.submit(job) for at, job in jobs.items()}
        yield converted
        for at in [at for at in order if not _is_plain(columns[at], plans[at])]:
            queued.pop(at).cancel()
        for at in reversed(queued):
            if (values := jobs[at]() if queued[at].cancel() else queued[at].result()) is not None:
                converted[at] = values


def _cast(texts: Any, plan: str) -> Any:
    import pyarrow

    try:
        cast = texts.cast(CASTS[plan])
    except pyarrow.ArrowInvalid:
        return None
    return _values(cast.cast(CASTS["M"], safe=False) if plan == "D" else cast, plan)


def _values(cast: Any, plan: str) -> Any:
    """As an array that can be changed, unlike Arrow's own. It takes memory that Arrow has just freed."""
    import pyarrow

    whole = cast.fill_null(0) if plan == "i" and cast.null_count else cast
    pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in whole.chunks] or [whole.to_numpy()]
    room = pyarrow.allocate_buffer(len(cast) * pieces[0].itemsize)
    values = np.concatenate(pieces, out=np.frombuffer(room, pieces[0].dtype))
    if plan in "DM":
        # Arrow takes the year 0, with which some systems mean "none". A blank is the lowest number of all.
        early = np.count_nonzero(values.view(np.int64) < _FIRST_DAY.view(np.int64))
        return None if early > cast.null_count else values
    if may_be_ids(values):
        return None
    return values if whole is cast else pd.arrays.IntegerArray(values, cast.is_null().to_numpy())


def may_be_ids(values: Any) -> bool:
    """Whether a number is so large that its text must decide."""
    largest = max(float(np.fmax.reduce(values, initial=0)), -float(np.fmin.reduce(values, initial=0)))
    return largest >= (1e11 if values.dtype.kind == "f" else 10**MOST_DIGITS)


def _is_plain(column: pd.Series, plan: str) -> bool:
    """Whether the column is free of the spellings that Arrow converts and a small file keeps as text."""
    if plan == "D":
        return True
    _, pieces = arrow_bytes(column)
    if plan == "M":
        return not any(_TO_THE_HOUR in ends - starts for _, starts, ends in pieces)
    return all(_are_plain(*piece) for piece in pieces if len(piece[0]))


def _are_plain(text: Any, starts: Any, ends: Any) -> bool:
    """Whether each has no letter, and starts with no plus and no needless zero."""
    if text.max() > ord("9"):
        return False
    first = text.take(starts, mode="clip")
    if first.min() > ord("0"):
        return True
    lengths = ends - starts
    if (is_negative := first == ord("-")).any():
        starts, lengths = starts + is_negative, lengths - is_negative
        first = text.take(starts, mode="clip")
    if ((first < ord("0")) & (lengths > 0)).any():
        return False
    has_zero = (first == ord("0")) & (lengths > 1)
    return not (has_zero.any() and (has_zero & (text[1:].take(starts, mode="clip") != ord("."))).any())
