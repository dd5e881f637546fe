"""Columns of text, changed only where two spellings that look alike would split one key in two."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

TEXT = pd.StringDtype(na_value=np.nan)
HAS_ARROW = TEXT.storage == "pyarrow"

UNSEEN = "\u200b\u200e\u200f\ufeff"
"""Marks of no width, which come along with text copied from a page."""

# The UTF-8 bytes with which white space or an unseen mark can start, and end.
_MAY_START = np.isin(np.arange(256), [*range(1, 33), 0xC2, 0xE2, 0xE3, 0xEF])
_MAY_END = np.isin(np.arange(256), [*range(1, 33), *range(0x80, 0x90), 0xA0, 0xAF, 0xBF])
_FIRST_ACCENT = 0xCC
_PROBE = 500


@dataclass(frozen=True)
class Survey:
    """What a column may hold. The defaults assume the worst."""

    blanks: bool = True
    padding: bool = True
    accents: bool = True
    line_breaks: bool = True


def survey(column: pd.Series) -> Survey:
    """Looks at all of a column's bytes at once, ten times faster than cell by cell."""
    blanks, pieces = arrow_bytes(column) if HAS_ARROW else _python_bytes(column)
    ranges = [(piece, piece[0].min(), piece[0].max()) for piece in pieces if len(piece[0])]
    return Survey(
        blanks,
        padding=any(
            (low <= ord(" ") or high >= 0x80) and _may_be_padded(*piece) for piece, low, high in ranges
        ),
        accents=any(high >= _FIRST_ACCENT for _, _, high in ranges),
        line_breaks=any(low <= ord("\n") and ord("\n") in piece[0] for piece, low, _ in ranges),
    )


def _may_be_padded(text: Any, starts: Any, ends: Any) -> bool:
    edges = (text.take(starts, mode="clip"), _MAY_START), (text.take(ends - 1), _MAY_END)
    return any(
        (edge.min() <= ord(" ") or edge.max() >= 0x80) and suspects.take(edge).any()
        for edge, suspects in edges
    )


def spread(column: pd.Series, count: int) -> list[Any]:
    """About `count` cells, in four runs. To pick single cells, Arrow would first copy the column."""
    run = count // 4
    starts = range(0, len(column), max(len(column) // 4, run))
    return [cell for at in starts for cell in cells_at(column, at, run)]


def cells_at(column: pd.Series, start: int, count: int) -> list[Any]:
    """A few cells as Python values, without the array that pandas would make for them."""
    array = column.array
    if isinstance(array, pd.arrays.ArrowStringArray):
        return list(array.__arrow_array__().slice(start, count).to_pylist())
    return list(np.asarray(array[start : start + count], object).tolist())


def filled(column: pd.Series) -> Any:
    """For each cell, whether it has a value. Arrow's own bits unpack five times faster than `isna`."""
    if not (HAS_ARROW and column.dtype == TEXT and len(column)):
        return ~column.array.isna()
    parts = []
    for chunk in column.array.__arrow_array__().is_valid().chunks:
        bits = np.unpackbits(np.frombuffer(chunk.buffers()[1], np.uint8), bitorder="little")
        parts.append(bits[chunk.offset : chunk.offset + len(chunk)])
    return np.concatenate(parts).view(bool)


def distinct_values(column: pd.Series) -> tuple[Any, pd.Series]:
    """For each cell the position of its value, or -1 if blank, and the values. Few repeats may be left in."""
    if len(column) <= _PROBE or len(set(spread(column, _PROBE))) < 0.95 * _PROBE:
        codes, values = column.array.factorize()
        return codes, pd.Series(values, copy=False)
    is_filled = filled(column)
    if is_filled.all():
        return np.arange(len(column)), column
    return np.where(is_filled, is_filled.cumsum() - 1, -1), column[is_filled]


def is_among(column: pd.Series, texts: Collection[str]) -> Any:
    """As `isin`, which hands the texts to Arrow one by one, and hashes cells that start like none of them."""
    if not (HAS_ARROW and column.dtype == TEXT):
        return column.isin(texts).to_numpy()
    import pyarrow
    from pyarrow import compute

    wanted = [text.encode(errors="replace") for text in texts]
    is_first = np.isin(np.arange(256), [text[0] for text in wanted if text])
    _, pieces = arrow_bytes(column)
    firsts = (text.take(starts, mode="clip") for text, starts, _ in pieces if len(text))
    if all(wanted) and not any(is_first.take(each).any() for each in firsts):
        return np.zeros(len(column), bool)
    found = compute.is_in(column.array.__arrow_array__(), pyarrow.array(wanted, pyarrow.large_string()))
    return found.to_numpy()


def is_one_length(column: pd.Series) -> bool:
    """Whether the cells that aren't blank all have as many bytes."""
    _, pieces = arrow_bytes(column) if HAS_ARROW else _python_bytes(column)
    lengths = [ends - starts for _, starts, ends in pieces]
    longest = max((each.max() for each in lengths), default=0)
    return all(((each == longest) | (each == 0)).all() for each in lengths)


def arrow_bytes(column: pd.Series) -> tuple[bool, list[tuple[Any, Any, Any]]]:
    array, pieces = column.array.__arrow_array__(), []
    for chunk in filter(len, array.chunks):
        _, offsets, text = chunk.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(chunk) + 1, chunk.offset * 8)
        pieces.append((np.frombuffer(text or b"", np.uint8), bounds[:-1], bounds[1:]))
    return array.null_count > 0, pieces


def _python_bytes(column: pd.Series) -> tuple[bool, list[tuple[Any, Any, Any]]]:
    values = np.asarray(column.array).tolist()
    if len(set(values[:2000])) < 1000:  # Repeated values are looked at once.
        values = list(set(values))
    try:
        blanks, joined = False, "\0".join(values)
    except TypeError:
        blanks, joined = True, "\0".join([value for value in values if type(value) is str])
    text = np.frombuffer(f"\0{joined}\0".encode(errors="replace"), np.uint8)
    bounds = np.flatnonzero(text == 0)
    return blanks, [(text, bounds[:-1] + 1, bounds[1:])]


def blanked(column: pd.Series) -> tuple[pd.Series, Survey]:
    """The column with its cells of only white space missing, and what it then holds."""
    found = survey(column)
    if found.padding and (spaces := column.str.isspace()).any():
        return column.mask(spaces), Survey()
    return column, found


def tidy(column: pd.Series, found: Survey, remarks: list[str]) -> pd.Series:
    if found.accents and not unicodedata.is_normalized("NFC", "\n".join(_values(column.drop_duplicates()))):
        column = column.str.normalize("NFC")
        remarks.append("separate accents were joined to their letters (Unicode NFC)")
    if not found.padding:
        return column
    trimmed = column.str.strip().str.strip(UNSEEN)
    padded = (trimmed != column) & column.notna()
    if not padded.any():
        return column
    has_twin = padded & trimmed.isin(_values(column[~padded].drop_duplicates()))
    if has_twin.any():
        remarks.append("spaces were trimmed from values that also occur without them")
    if (padded & ~has_twin).any():
        remarks.append("some values have spaces around them, so use .str.strip() before matching")
    return column.mask(has_twin, trimmed)


def _values(column: pd.Series) -> list[str]:
    values: list[str] = np.asarray(column.array.dropna(), dtype=object).tolist()
    return values
