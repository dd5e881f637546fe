"""csv, tsv and txt files."""

import re
from itertools import islice

import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.cells import kind_of
from toolscript_guest.tables.read.dialect import Dialect, Records, find_dialect, misquoted_row
from toolscript_guest.tables.read.encoding import to_utf8
from toolscript_guest.tables.read.fields import read_fields
from toolscript_guest.tables.read.grid import crop, head_of, table_of
from toolscript_guest.tables.read.header import Header, find_header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.rows import data_rows
from toolscript_guest.tables.read.text import TEXT
from toolscript_guest.tables.read.wording import rows_named


def read_delimited(data: bytes, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    data = to_utf8(data, overrides.encoding, notes).rstrip(b"\x1a")  # DOS ends a file with Ctrl-Z.
    dialect, data = find_dialect(data, overrides.separator)
    records = Records(data, dialect)
    head = head_of(records, overrides.area)
    header = find_header(head, overrides, notes)
    body = read_fields(records, header, [row for row in head if row.number >= header.start], overrides)
    last_row = header.start + len(body) - 1
    _check_quotes(body, data, dialect, len(header.names))
    body = data_rows(crop(body, overrides.area), header, overrides, notes)
    if overrides.range is None and len(body) and header.rows:
        _check_long_rows(body, header, records, notes)
        if body.index[-1] == last_row:
            _check_ending(records, header, last_row)
    if body.shape[1] == 1 and any(re.search(r"\S  +\S|\S([:^~])\S+\1\S", row.first) for row in head[:2]):
        notes.append("No separator was found, so each line is one cell. Pass separator=, or use pd.read_fwf.")
    return table_of(body, header, overrides, notes, usual_decimal="." if dialect.separator == "," else None)


def _check_quotes(body: pd.DataFrame, data: bytes, dialect: Dialect, width: int) -> None:
    """A stray quote swallows whole rows, up to the next quote, into one cell."""
    if b'"' not in data:
        return
    for _, column in body.items():
        if column.dtype != TEXT or not _has_line_breaks(column):
            continue
        lines = column[column.str.contains("\n", regex=False)].drop_duplicates()
        if (lines.str.count(re.escape(dialect.separator)) >= width - 1).any():
            if row := misquoted_row(data, dialect):
                raise TableError(f"a stray quote in row {row} joins several rows. Close it or remove it.")
            return


def _has_line_breaks(column: pd.Series) -> bool:
    """Searches all the text at once, which is ten times faster than cell by cell."""
    if TEXT.storage == "pyarrow":
        buffers = (chunk.buffers()[2] for chunk in column.array.__arrow_array__().chunks)
        return any(b"\n" in buffer.to_pybytes() for buffer in buffers if buffer)
    return "\n" in "".join(column.dropna().tolist())


def _check_long_rows(body: pd.DataFrame, header: Header, records: Records, notes: list[str]) -> None:
    width = max(records.widths[row.number - 1] for row in header.rows)
    if body.shape[1] > width and len(long := body.loc[:, width:].dropna(how="all")):
        notes.append(
            f"More fields than the header in {rows_named(long.index)}: "
            "an unquoted separator may have shifted the values there. Check them."
        )


def _check_ending(records: Records, header: Header, last_row: int) -> None:
    """A cut download ends in the middle of a line, where every other line is whole."""
    data, width = records.data, records.widths[header.rows[-1].number - 1]
    others = [each for each in records.widths[header.start - 1 : last_row - 1] if each]
    if data.endswith((b"\n", b"\r")) or len(others) < 2 or min(others) < width:
        return
    line = data[max(data.rfind(b"\n", -65536), data.rfind(b"\r", -65536)) + 1 :]
    [fields] = islice(Records(line, records.dialect), 1)
    is_record = len(fields) > 1 or kind_of(fields[0].strip()) != "text"
    if len(fields) < width and is_record and line.count(b'"') % 2 == 0:
        raise TableError(
            f"the file looks truncated: its last row, {last_row}, stops after {len(fields)} of {width} fields. "
            'Get a fresh copy, or pass range="A:ZZ" to read it as it is.'
        )
