"""Whole columns of plain integers or dates, converted in one step when that loses nothing."""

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


@contextmanager
def casting(columns: dict[int, pd.Series], kinds: Mapping[int, str]) -> Iterator[None]:
    """Converts columns of text in place, to integers ("i") or dates ("M"), on another core while the block runs.

    A column stays text if a number has a leading zero, too many digits or another character, or if a date has
    a time zone or isn't in the standard spelling. The other thread makes few calls, as each needs the interpreter.
    """
    slowest_first = sorted(kinds, key=kinds.__getitem__)
    jobs = {at: partial(_cast, columns[at].array.__arrow_array__(), kinds[at]) for at in slowest_first}
    with ThreadPoolExecutor(1) as other_core:
        queued = {at: other_core.submit(job) for at, job in jobs.items()}
        yield
        for at in [at for at, kind in kinds.items() if kind == "i" and not _is_plain(columns[at])]:
            queued.pop(at).cancel()
        for at in reversed(queued):
            if (cast := jobs[at]() if queued[at].cancel() else queued[at].result()) is not None:
                has_gaps = kinds[at] == "i" and cast.null_count
                values = pd.Int64Dtype().__from_arrow__(cast) if has_gaps else joined(cast)
                columns[at] = pd.Series(values, columns[at].index, copy=False)


def _cast(texts: Any, kind: str) -> Any:
    import pyarrow

    try:
        return texts.cast(pyarrow.int64() if kind == "i" else pyarrow.timestamp("us"))
    except pyarrow.ArrowInvalid:
        return None


def _is_plain(column: pd.Series) -> bool:
    _, pieces = arrow_bytes(column)
    return all(_are_plain(text, starts, ends - starts) for text, starts, ends in pieces if len(text))


def joined(array: Any) -> Any:
    """As a numpy array that can be changed, unlike Arrow's own. It takes memory that Arrow has just freed."""
    import pyarrow

    pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in array.chunks] or [array.to_numpy()]
    room = pyarrow.allocate_buffer(len(array) * pieces[0].itemsize)
    return np.concatenate(pieces, out=np.frombuffer(room, pieces[0].dtype))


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
