"""Columns of text, changed only where two spellings that look alike would split one key in two."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

TEXT = pd.StringDtype(na_value=np.nan)

# The UTF-8 bytes with which a white-space character can start, and end.
_MAY_START = np.isin(np.arange(256), [*range(1, 33), 0xC2, 0xE2, 0xE3])
_MAY_END = np.isin(np.arange(256), [*range(1, 33), *range(0x80, 0x8B), 0xA0, 0xAF])
_FIRST_ACCENT = 0xCC


@dataclass(frozen=True)
class Survey:
    """What a column may hold. The defaults assume the worst."""

    blanks: bool = True
    padding: bool = True
    accents: bool = True
    line_breaks: bool = True


def survey(column: pd.Series) -> Survey:
    """Looks at all of a column's bytes at once, ten times faster than cell by cell."""
    blanks, pieces = _arrow_bytes(column) if TEXT.storage == "pyarrow" else _python_bytes(column)
    pieces = [piece for piece in pieces if len(piece[0])]
    return Survey(
        blanks,
        padding=any(
            _MAY_START.take(text.take(starts, mode="clip")).any() or _MAY_END.take(text.take(ends - 1)).any()
            for text, starts, ends in pieces
        ),
        accents=any(text.max() >= _FIRST_ACCENT for text, _, _ in pieces),
        line_breaks=any((text == ord("\n")).any() for text, _, _ in pieces),
    )


def _arrow_bytes(column: pd.Series) -> tuple[bool, list[tuple[Any, Any, Any]]]:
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
    trimmed = column.str.strip()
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
