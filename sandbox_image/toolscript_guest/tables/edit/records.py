"""The table on a sheet, found just as `read_table` finds it, so that both mean the same rows."""

import io
from dataclasses import dataclass

from toolscript_guest.tables.edit.sheet import ExcelTable, Sheet
from toolscript_guest.tables.edit.workbook import Workbook
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.read import sheet as found
from toolscript_guest.tables.read import workbook as reading
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.grid import head_of
from toolscript_guest.tables.read.header import Header, column_names, find_header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.rows import data_rows


@dataclass(frozen=True, slots=True)
class Records:
    header_row: int
    columns: dict[str, int]
    rows: list[int]
    """The rows of data, without blank rows and totals."""
    table: ExcelTable | None

    @property
    def area(self) -> Area:
        """With no rows, its bottom is the header."""
        top, bottom = (self.rows[0], self.rows[-1]) if self.rows else (self.header_row + 1, self.header_row)
        return Area(top, min(self.columns.values()), bottom, max(self.columns.values()))


def find_records(book: Workbook, sheet: Sheet, overrides: Overrides) -> Records:
    file = io.BytesIO()
    book.save(file, compress=False)
    try:
        header, body = _find_table(reading.Workbook(file, "xlsx").load(sheet.name), overrides)
    except TableError as error:
        raise TableError(f"Sheet {sheet.name!r}: {error}") from None
    if not header.rows:
        raise TableError(f"No header was found on {sheet.name!r}. Pass header_row=, as for read_table.")
    places = [at for at, has in zip(body.cells, body.present, strict=True) if at in header.names or has.any()]
    columns = dict(zip(column_names(header, places, []), (at + 1 for at in places), strict=True))
    row = header.rows[-1].number
    tables = (t for t in sheet.tables if t.area.top == row and t.area.left in columns.values())
    return Records(row, columns, body.rows.tolist(), next(tables, None))


def _find_table(sheet: found.Sheet, overrides: Overrides) -> tuple[Header, Body]:
    header = find_header(head_of(sheet.cells, overrides.area, sheet.top, sheet.left), overrides, [])
    below = sheet.cells[header.start - sheet.top :]
    body = Body.of(dict(enumerate(map(found._column, below.T), sheet.left)), header.start, overrides.area)
    return header, data_rows(body, header, overrides, [])
