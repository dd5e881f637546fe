"""The table on a sheet, found just as `read_table` finds it, so that both mean the same rows."""

import io
from bisect import bisect_right
from dataclasses import dataclass

from toolscript_guest.tables.edit.rows import totalled_rows
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.read import Overrides, find_layout
from toolscript_guest.tables.xlsx.sheet import ExcelTable, Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook


@dataclass(frozen=True, slots=True)
class Records:
    """The rows and columns of the table on a sheet."""

    header_row: int | None
    columns: dict[str, int]
    rows: list[int]
    """The rows of data, without blank rows and totals."""
    table: ExcelTable | None
    rows_below: list[int]
    """What `read_table` returns as further rows, although the sheet shows that the table has ended."""

    @property
    def area(self) -> Area:
        """With no rows, its bottom is the header."""
        header = self.header_row or 0
        top, bottom = (self.rows[0], self.rows[-1]) if self.rows else (header + 1, header)
        return Area(top, min(self.columns.values()), bottom, max(self.columns.values()))


def find_records(book: Workbook, sheet: Sheet, overrides: Overrides) -> Records:
    file = io.BytesIO()
    book.save(file, compress=False)
    try:
        layout = find_layout(file, sheet.name, overrides)
    except TableError as error:
        raise TableError(f"Sheet {sheet.name!r}: {error}") from None
    row, columns = layout.header_row, layout.columns
    tables = (t for t in sheet.tables if t.area.top == row and t.area.left in columns.values())
    table, rows = next(tables, None), layout.rows
    count = _count_within(table, rows) if table else _count_above_sum(sheet, rows)
    return Records(row, columns, rows[:count], table, rows[count:])


def _count_within(table: ExcelTable, rows: list[int]) -> int:
    """Rows typed right under an Excel table belong with it."""
    count = bisect_right(rows, table.body.bottom)
    end = table.area.bottom
    while not table.has_totals and count < len(rows) and rows[count] == end + 1:
        count, end = count + 1, end + 1
    return count


def _count_above_sum(sheet: Sheet, rows: list[int]) -> int:
    """The data ends at a formula that totals its own column, if only lone remarks follow."""
    for at in range(len(rows) - 1, 0, -1):
        totalled = totalled_rows(sheet, rows[at])
        if totalled and totalled[0] <= rows[0]:
            return at
        if len(sheet.grid.filled_columns(rows[at])) > 1:
            break
    return len(rows)
