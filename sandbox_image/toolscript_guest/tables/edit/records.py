"""The table on a sheet, found just as `read_table` finds it, so that both mean the same rows."""

import io
import re
from bisect import bisect_right
from dataclasses import dataclass

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import AREA_PATTERN, Area
from toolscript_guest.tables.read import Overrides, find_layout
from toolscript_guest.tables.xlsx.sheet import ExcelTable, Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_SUM = re.compile(rf"(?:SUM\(|SUBTOTAL\(\d+,)({AREA_PATTERN})\)")


@dataclass(frozen=True, slots=True)
class Records:
    header_row: int
    columns: dict[str, int]
    rows: list[int]
    """The rows of data, without blank rows and totals."""
    table: ExcelTable | None
    rows_below: list[int]
    """What `read_table` returns as further rows, although the sheet shows that the table has ended."""

    @property
    def area(self) -> Area:
        """With no rows, its bottom is the header."""
        top, bottom = (self.rows[0], self.rows[-1]) if self.rows else (self.header_row + 1, self.header_row)
        return Area(top, min(self.columns.values()), bottom, max(self.columns.values()))


def find_records(book: Workbook, sheet: Sheet, overrides: Overrides) -> Records:
    file = io.BytesIO()
    book.save(file, compress=False)
    try:
        layout = find_layout(file, sheet.name, overrides)
    except TableError as error:
        raise TableError(f"Sheet {sheet.name!r}: {error}") from None
    if layout.header_row is None:
        raise TableError(f"No header was found on {sheet.name!r}. Pass header_row=, as for read_table.")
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
    """The data ends at a formula that sums its own column, if only lone remarks follow."""
    for at in range(len(rows) - 1, 0, -1):
        cells = [(column, cell) for column, cell in sheet.grid.cells_of(rows[at]) if not cell.is_blank]
        for column, cell in cells:
            if match := _SUM.fullmatch(sheet.grid.formula_of((rows[at], column), cell)):
                area = Area.of(match[1])
                if area.left == area.right == column and area.top <= rows[0] and area.bottom < rows[at]:
                    return at
        if len(cells) > 1:
            break
    return len(rows)
