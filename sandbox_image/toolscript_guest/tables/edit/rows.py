"""Inserting rows that look like their neighbours, and join the data that a total covers."""

import re

from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.edit.shifting import shift_cells
from toolscript_guest.tables.excel.addresses import AREA_PATTERN, Area
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_TOTAL = re.compile(
    rf"\+?(?:ROUND\()?(?:(?:SUM|AVERAGE|COUNTA?|MAX|MIN)\(|SUBTOTAL\(\d+, ?)({AREA_PATTERN})\)(?:, ?\d\))?",
    re.IGNORECASE,
)


def insert_rows(book: Workbook, sheet: Sheet, row: int, count: int) -> bool:
    """Insert blank rows. Between data and its total they join the data, and this returns True."""
    total_row = min((at for at in sheet.grid.rows if at >= row and sheet.grid.filled_columns(at)), default=0)
    data = totalled_rows(sheet, total_row)
    is_joined = (
        bool(data) and data[-1] < row and not any(map(sheet.grid.filled_columns, range(data.stop, row)))
    )
    if is_joined and (columns := sheet.grid.filled_columns(data[-1]) + sheet.grid.filled_columns(total_row)):
        records = Area(data[0], min(columns), data[-1], max(columns))
        shift_cells(book, sheet, Shift(row, count, records, appended=row + count - data.stop))
    else:
        shift_cells(book, sheet, Shift(row, count))
    is_under_header = row == 2 or any(table.body.top == row for table in sheet.tables)
    copy_look(sheet, row + count if is_under_header else row - 1, range(row, row + count))
    return is_joined


def totalled_rows(sheet: Sheet, row: int) -> range:
    """Return the rows above that a formula in this row totals in its own column, or none."""
    for column, cell in sheet.grid.cells_of(row):
        if match := _TOTAL.fullmatch(sheet.grid.formula_of((row, column), cell)):
            area = Area.of(match[1])
            if area.left == area.right == column and area.bottom < row:
                return area.rows
    return range(0)


def copy_look(sheet: Sheet, source: int, rows: range, columns: range | None = None) -> None:
    """Give new rows the height and cell styles of another."""
    grid = sheet.grid
    styles = [(at, cell.style) for at, cell in grid.cells_of(source) if columns is None or at in columns]
    blanks = [(at, Cell.holding(None, style)) for at, style in styles if style]
    left_out = ("hidden", "collapsed", "spans")
    attributes = {key: value for key, value in grid.row_attributes(source).items() if key not in left_out}
    for row in rows:
        grid.add_row(row, attributes)
        for column, blank in blanks:
            grid.put(row, column, blank)
