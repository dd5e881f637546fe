"""csv, tsv and txt files."""

import mmap
import re
from codecs import BOM_UTF8
from itertools import islice
from pathlib import Path

import pandas as pd

from toolscript_guest.notes import Grave
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.cells import kind_of
from toolscript_guest.tables.read.dialect import NO_SEPARATOR, Records, find_dialect, misquoted_row
from toolscript_guest.tables.read.encoding import to_utf8
from toolscript_guest.tables.read.fields import read_fields
from toolscript_guest.tables.read.grid import head_of, table_of
from toolscript_guest.tables.read.header import Header, find_header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.parsing import Habits
from toolscript_guest.tables.read.rows import data_rows
from toolscript_guest.tables.read.text import distinct_values
from toolscript_guest.tables.read.wording import rows_named

_MAYBE_FIELDS = re.compile(r"\S[\s:^~;|]+\S")
_CTRL_Z = 0x1A
"""With which DOS ends a file."""


def read_delimited(source: Path | bytes, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    raw = _mapped(source) if isinstance(source, Path) else memoryview(source)
    data = to_utf8(raw[:-1] if raw[-1] == _CTRL_Z else raw, overrides.encoding, notes)
    dialect, data = find_dialect(data, overrides.separator)
    if dialect.spaced:
        notes.append("Spaces follow the separators. They were dropped.")
    records = Records(data, dialect)
    head = head_of(records, overrides.area)
    header = find_header(head, overrides, notes)
    is_as_saved = data.obj is raw.obj and len(raw) - len(data) in (0, len(BOM_UTF8))
    file = source if isinstance(source, Path) and is_as_saved else None
    body = read_fields(records, header, head, overrides, file)
    last_row = header.start + len(body) - 1
    _check_quotes(body, records, len(header.names))
    body = data_rows(body, header, overrides, notes)
    if overrides.range is None and len(body) and header.rows:
        _check_long_rows(body.cells, header, records, notes)
        if body.rows[-1] == last_row:
            _check_ending(records, header, last_row)
    looks_split = all(_MAYBE_FIELDS.search(row.first) for row in head[:3])
    if body.cells.shape[1] == 1 and (looks_split or dialect.separator == NO_SEPARATOR):
        notes.append("No separator was found, so each line is one cell. Pass separator=, or use pd.read_fwf.")
    habits = Habits(likely_decimal="." if dialect.separator == "," else None)
    return table_of(body, header, overrides, notes, habits)


def _mapped(file: Path) -> memoryview:
    """The file's bytes without a copy, which would add a tenth to the time."""
    with file.open("rb") as stream:
        return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))


def _check_quotes(body: Body, records: Records, width: int) -> None:
    """A stray quote swallows whole rows, up to the next quote, into one cell."""
    for column in (body.cells[at] for at, survey in body.surveys.items() if survey.line_breaks):
        _, texts = distinct_values(column)
        lines = texts[texts.str.contains("\n", regex=False)]
        if (lines.str.count(re.escape(records.dialect.separator)) >= width - 1).any():
            if row := misquoted_row(records.data, records.dialect):
                raise TableError(f"a stray quote in row {row} joins several rows. Close it or remove it.")
            return


def _check_long_rows(body: pd.DataFrame, header: Header, records: Records, notes: list[str]) -> None:
    width = max(records.widths[row.number - 1] for row in header.rows)
    if body.shape[1] > width and len(long := body.loc[:, width:].dropna(how="all")):
        notes.append(
            Grave(
                f"More fields than the header in {rows_named(long.index)}: "
                "an unquoted separator may have shifted the values there. Check them."
            )
        )


def _check_ending(records: Records, header: Header, last_row: int) -> None:
    """A cut download ends in the middle of a line, where every other line is whole."""
    data, width = bytes(records.data[-65536:]), records.widths[header.rows[-1].number - 1]
    others = [each for each in records.widths[header.start - 1 : last_row - 1] if each]
    if data.endswith((b"\n", b"\r")) or len(others) < 2 or min(others) < width:
        return
    line = data[max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 :]
    [fields] = islice(Records(line, records.dialect), 1)
    is_record = len(fields) > 1 or kind_of(fields[0].strip()) != "text"
    if len(fields) < width and is_record and line.count(b'"') % 2 == 0:
        raise TableError(
            f"the file looks truncated: its last row, {last_row}, has {len(fields)} of {width} fields. "
            'Get a fresh copy, or pass range="A:ZZ" to read it as it is.'
        )
