"""Splits the rows below a text file's header into columns.

Reading every field as text and then converting it takes several times as long as `read_csv`. So a column
whose first values are plain numbers or dates is converted at once, checked for any loss, and is text
if the check fails.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.casts import CASTS, may_be_ids
from toolscript_guest.tables.read.cells import Row
from toolscript_guest.tables.read.dialect import Dialect, Records, misquoted_row
from toolscript_guest.tables.read.encoding import undecodable
from toolscript_guest.tables.read.fixed_width import WIDTHS, fixed_width_dates, fixed_width_numbers
from toolscript_guest.tables.read.formats import check_cells
from toolscript_guest.tables.read.halves import Stream, read_in_halves
from toolscript_guest.tables.read.header import Header
from toolscript_guest.tables.read.overrides import Area, Overrides
from toolscript_guest.tables.read.plans import plans_for
from toolscript_guest.tables.read.text import HAS_ARROW, TEXT

FAST_FROM = 1 << 16
"""In bytes. A smaller file is all read as text."""
_BETTER_HALVED = range(1 << 20, 5 << 20)
"""In bytes. pandas reads a file of this size on one core, though two are faster."""
_TAIL_BYTES, _TAIL_LINES = 4096, 12
_GUARDED_TEXT = r'^="([^"]*)"$'
"""Exports write ="007" to keep a spreadsheet from dropping the zeros."""


def read_fields(
    records: Records, header: Header, head: list[Row], overrides: Overrides, file: Path | None
) -> Body:
    """`file`, if given, holds the records' bytes, after any byte order mark."""
    sample = [row for row in head if row.number >= header.start]
    is_large = len(records.data) >= FAST_FROM
    plans = plans_for(header, sample, _last_rows(records, overrides.area), overrides) if is_large else {}
    split = _split(records, header.start, plans, file)
    columns = {at: _checked(column, plans.get(at)) for at, column in split.items()}
    if failed := [at for at, column in columns.items() if column is None]:
        again = _split(records, header.start, {at: plans[at] for at in plans.keys() - failed}, file)
        columns |= {at: _as_text(again[at]) for at in failed}
    guarded = {at for row in sample for at, cell in row.cells.items() if cell.startswith('="')}
    columns |= {at: columns[at].str.replace(_GUARDED_TEXT, r"\1", regex=True) for at in guarded}
    casts = {at: plan for at, plan in plans.items() if plan in CASTS}
    return Body.of(columns, header.start, overrides.area, casts)


def _last_rows(records: Records, area: Area) -> list[list[str]]:
    """A total or a footnote in a column of numbers would cost a second reading, if it came unforeseen."""
    if area.bottom != Area().bottom:
        return []
    lines = bytes(records.data[-_TAIL_BYTES:]).splitlines(keepends=True)[1:]
    return list(Records(b"".join(lines[-_TAIL_LINES:]), records.dialect))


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
    types |= {at: WIDTHS[plan] for at, plan in plans.items() if plan in WIDTHS.keys() - CASTS}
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
            and (not by_path or len(data) in _BETTER_HALVED or _has_line_breaks(records))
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
    """Arrow's strings become pandas' own in less time than `astype` takes."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column.astype(TEXT)
    texts = pd.arrays.ArrowStringArray(column.array.__arrow_array__(), dtype=TEXT)
    return pd.Series(texts, column.index, copy=False)


def _checked(column: pd.Series, plan: str | None) -> Any:
    """The column, or None if reading it by its plan may have lost something."""
    if plan is None or plan in CASTS or not len(column):
        return _as_text(column)
    if plan in ("c", "i"):
        return fixed_width_numbers(column.to_numpy(), with_points=plan == "c")
    if plan in ("D", "M"):
        return fixed_width_dates(column.to_numpy())
    if column.dtype.kind != plan:
        return None
    return None if plan == "f" and may_be_ids(column.to_numpy()) else column
