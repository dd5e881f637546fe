"""Splits the rows below a text file's header into columns, with pandas' C parser.

Reading every field as text and then converting it takes several times as long as `read_csv`. So a column
whose first values are plain numbers is read as numbers, checked for any loss, and read again as text
if the check fails.
"""

import io
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.cells import Row
from toolscript_guest.tables.read.columns import CODE_NAME
from toolscript_guest.tables.read.dialect import Records, misquoted_row
from toolscript_guest.tables.read.formats import check_cells
from toolscript_guest.tables.read.header import Header
from toolscript_guest.tables.read.numbers import MOST_DIGITS
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.text import TEXT, blanked

FAST_FROM = 1 << 16
"""In bytes. A smaller file is all read as text."""
_DIGITS = np.dtype(f"S{MOST_DIGITS + 1}")
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,13})")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,13})(\.\d+)?([eE]-\d+)?")
_MAYBE_THOUSANDS = re.compile(r"-?([1-9]\d{0,2}\.\d{3}|\d+)")
_FORMULA_TEXT = r'^="([^"]*)"$'


def read_fields(records: Records, header: Header, sample: list[Row], overrides: Overrides) -> pd.DataFrame:
    """Columns by position and rows by number, with blank fields missing."""
    plans = _plans(records, header, sample, overrides) if len(records.data) >= FAST_FROM else {}
    body = _split(records, header.start, plans)
    columns = {
        at: _checked(column, plans[at]) if at in plans else _text(column) for at, column in body.items()
    }
    if failed := [at for at, column in columns.items() if column is None]:
        again = _split(records, header.start, {at: plans[at] for at in plans.keys() - failed})
        columns |= {at: _text(again[at]) for at in failed}
    for at in {
        at for row in sample for at, cell in row.cells.items() if cell.startswith('="')
    } - plans.keys():
        columns[at] = columns[at].str.replace(_FORMULA_TEXT, r"\1", regex=True)  # Exports guard zeros so.
    frame = pd.DataFrame(columns, copy=False)
    frame.index = pd.RangeIndex(header.start, header.start + len(frame))
    return frame


def _plans(records: Records, header: Header, sample: list[Row], overrides: Overrides) -> dict[int, str]:
    """By column, the numpy kind that its first values promise."""
    plans = {}
    for at, name in header.names.items():
        texts = [row.cells[at] for row in sample if at in row.cells]
        if not texts or overrides.types:
            continue
        if all(map(_INTEGER.fullmatch, texts)):
            plans[at] = "i"
        elif all(text in ("True", "TRUE", "true", "False", "FALSE", "false") for text in texts):
            plans[at] = "b"
        elif all(map(_DECIMAL.fullmatch, texts)) and overrides.decimal != "," and not CODE_NAME.search(name):
            if not all(map(_MAYBE_THOUSANDS.fullmatch, texts)):
                plans[at] = "f"
    return plans


def _split(records: Records, start: int, plans: dict[int, str]) -> pd.DataFrame:
    try:
        return _parse(records, start, plans, max(records.widths))
    except pd.errors.ParserError as error:
        if "EOF inside string" in str(error):
            row = misquoted_row(records.data, records.dialect)
            raise TableError(
                f"a quote in row {row} never closes: the file is truncated or misquoted."
            ) from None
    widths = [len(record) for record in Records(records.data, records.dialect)]
    if len(widths) * max(widths) > 4 * len(records.data):
        check_cells(len(widths), max(widths))
    try:
        return _parse(records, start, plans, max(widths))
    except pd.errors.ParserError:
        raise TableError(
            "its rows can't be split into fields. Check the quotes, or pass separator=."
        ) from None


def _parse(records: Records, start: int, plans: dict[int, str], width: int) -> pd.DataFrame:
    stream = io.BytesIO(records.data)
    stream.seek(records.starts[start - 1])
    types = dict.fromkeys(range(width) - plans.keys(), _text_type())
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            stream,
            sep=records.dialect.separator,
            skipinitialspace=records.dialect.spaced,
            escapechar=records.dialect.escape,
            header=None,
            names=range(width),
            dtype=types | {at: _DIGITS for at, plan in plans.items() if plan == "i"},
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
        )


def _text_type() -> Any:
    """With Arrow's own type the parser makes no Python strings, which halves its time."""
    if TEXT.storage != "pyarrow":
        return TEXT
    import pyarrow

    return pd.ArrowDtype(pyarrow.string())


def _text(column: pd.Series) -> pd.Series:
    return blanked(column.astype(TEXT))


def _checked(column: pd.Series, plan: str) -> pd.Series | None:
    if plan == "i":
        return _integers(column.to_numpy())
    if column.dtype.kind != plan:
        return None
    return None if plan == "f" and (np.abs(column.to_numpy()) >= 1e11).any() else column


def _integers(fields: Any) -> pd.Series | None:
    """Fixed-width bytes as integers. None if any has a leading zero, too many digits or another character."""
    grid = np.ascontiguousarray(fields, _DIGITS).view(np.uint8).reshape(len(fields), _DIGITS.itemsize)
    first, second = grid[:, 0].copy(), grid[:, 1].copy()
    negative, values = first == ord("-"), np.zeros(len(grid), np.int64)
    if ((first == ord("0")) & (second != 0)).any() or (negative & (second <= ord("0"))).any():
        return None
    for place in range(_DIGITS.itemsize):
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
