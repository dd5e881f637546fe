"""Splits the rows below a text file's header into columns, with pandas' C parser.

Reading every field as text and then converting it takes several times as long as `read_csv`. So a column
whose first values are plain numbers or dates is converted at once, checked for any loss, and is text
if the check fails.
"""

import re
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.casts import DIGITS, fixed_width_integers
from toolscript_guest.tables.read.cells import Row
from toolscript_guest.tables.read.columns import CODE_NAME
from toolscript_guest.tables.read.dialect import Dialect, Records, misquoted_row
from toolscript_guest.tables.read.encoding import undecodable
from toolscript_guest.tables.read.formats import check_cells
from toolscript_guest.tables.read.halves import Stream, read_in_halves
from toolscript_guest.tables.read.header import Header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.parsing import ISO
from toolscript_guest.tables.read.text import HAS_ARROW, TEXT

FAST_FROM = 1 << 16
"""In bytes. A smaller file is all read as text."""
_TAIL_BYTES, _TAIL_LINES = 4096, 12
_CASTS = ("M", "i") if HAS_ARROW else ()
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,13})")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,13})(\.\d+)?([eE]-\d+)?")
_TWO_WAYS = re.compile(r"-?([1-9]\d{0,2}\.\d{3}|\d+)")
_GUARDED_TEXT = r'^="([^"]*)"$'
"""Exports write ="007" to keep a spreadsheet from dropping the zeros."""


def read_fields(
    records: Records, header: Header, head: list[Row], overrides: Overrides, file: Path | None
) -> Body:
    """`file`, if given, holds the records' bytes, after any byte order mark."""
    sample = [row for row in head if row.number >= header.start]
    plans = _plans(header, sample, _last_rows(records), overrides) if len(records.data) >= FAST_FROM else {}
    split = _split(records, header.start, plans, file)
    columns = {at: _checked(column, plans.get(at)) for at, column in split.items()}
    if failed := [at for at, column in columns.items() if column is None]:
        again = _split(records, header.start, {at: plans[at] for at in plans.keys() - failed}, file)
        columns |= {at: _as_text(again[at]) for at in failed}
    guarded = {at for row in sample for at, cell in row.cells.items() if cell.startswith('="')}
    columns |= {at: columns[at].str.replace(_GUARDED_TEXT, r"\1", regex=True) for at in guarded}
    casts = {at: plan for at, plan in plans.items() if plan in _CASTS}
    return Body.of(columns, header.start, overrides.area, casts)


def _last_rows(records: Records) -> list[list[str]]:
    """A total or a footnote in a column of numbers would cost a second reading, if it came unforeseen."""
    lines = bytes(records.data[-_TAIL_BYTES:]).splitlines(keepends=True)[1:]
    return list(Records(b"".join(lines[-_TAIL_LINES:]), records.dialect))


def _plans(header: Header, sample: list[Row], last: list[list[str]], overrides: Overrides) -> dict[int, str]:
    """By column, the numpy kind that its first and last values promise."""
    plans = {}
    as_text = isinstance(overrides.types, Mapping) and not overrides.types.keys() <= {*header.names.values()}
    for at, name in header.names.items():
        texts = [row.cells[at] for row in sample if at in row.cells]
        if as_text or not texts or overrides.type_of(name):
            continue
        texts += [row[at] for row in last if at < len(row) and row[at]]
        may_be_decimal = overrides.decimal != "," and not CODE_NAME.search(name)
        if all(map(_INTEGER.fullmatch, texts)):
            plans[at] = "i"
        elif HAS_ARROW and all(map(ISO.fullmatch, texts)):
            plans[at] = "M"
        elif all(text.lower() in ("true", "false") for text in texts):
            if len(texts) == len(sample) + len(last):  # The parser has no booleans with blanks.
                plans[at] = "b"
        elif (
            may_be_decimal
            and all(map(_DECIMAL.fullmatch, texts))
            and not all(map(_TWO_WAYS.fullmatch, texts))
        ):
            plans[at] = "f"
    return plans


def _split(records: Records, start: int, plans: dict[int, str], file: Path | None) -> pd.DataFrame:
    try:
        return _parse(records, start, plans, max(records.widths), file)
    except UnicodeError:
        raise undecodable("utf-8") from None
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
        return _parse(records, start, plans, max(widths), None)
    except pd.errors.ParserError:
        raise TableError(
            "its rows can't be split into fields. Check the quotes, or pass separator=."
        ) from None


def _parse(
    records: Records, start: int, plans: dict[int, str], width: int, file: Path | None
) -> pd.DataFrame:
    above = bytes(records.data[: records.starts[start - 1]])
    # Given a path, pandas reads on every core, but it can skip only plain lines to get to the data.
    by_path = (
        file is not None
        and above.count(b"\n") == len(above.splitlines()) == start - 1
        and above.count(b'"') % 2 == 0
    )
    types = {at: _text_type() for at in range(width) if plans.get(at) not in ("f", "b")}
    if not HAS_ARROW:
        types |= {at: DIGITS for at, plan in plans.items() if plan == "i"}
    read = partial(
        pd.read_csv,
        compression=None,
        sep=records.dialect.separator,
        skipinitialspace=records.dialect.spaced,
        escapechar=records.dialect.escape,
        quoting=records.dialect.quoting,
        header=None,
        names=range(width),
        dtype=types,
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
    )
    data = memoryview(records.data)[len(above) :]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        if (
            len(data) >= FAST_FROM
            and not records.dialect.escape
            and (not by_path or _has_line_breaks(records))
        ):
            halves = read_in_halves(read, data, partial(_is_record, records.dialect, width))
            if halves is not None:
                return halves
        return read(file, skiprows=start - 1) if by_path else read(Stream(data))


def _is_record(dialect: Dialect, width: int, line: bytes) -> bool:
    """Of a first row that had more fields, pandas would make an index."""
    return list(map(len, Records(line, dialect))) == [width] and not misquoted_row(line, dialect)


def _has_line_breaks(records: Records) -> bool:
    """Whether a cell has one, in the records that were read so far."""
    return bytes(records.data[: records.starts[-1]]).count(b"\n") > len(records.widths)


def _text_type() -> Any:
    """With Arrow's own type the parser makes no Python strings, which halves its time."""
    if not HAS_ARROW:
        return TEXT
    import pyarrow

    return pd.ArrowDtype(pyarrow.large_string())


def _as_text(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column.astype(TEXT)
    texts = pd.arrays.ArrowStringArray(column.array.__arrow_array__(), dtype=TEXT)  # `astype` is slower.
    return pd.Series(texts, column.index, copy=False)


def _checked(column: pd.Series, plan: str | None) -> Any:
    """The column, or None if reading it by its plan may have lost something."""
    if plan is None or plan in _CASTS or not len(column):
        return _as_text(column)
    if plan == "i":
        return fixed_width_integers(column.to_numpy())
    if column.dtype.kind != plan:
        return None
    if plan == "f" and max(np.fmax.reduce(column.to_numpy()), -np.fmin.reduce(column.to_numpy())) >= 1e11:
        return None
    return column
