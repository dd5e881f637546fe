"""Adding rows of data to the table on a sheet, or putting new ones in place of the old."""

from dataclasses import replace
from typing import Any

import pandas as pd

from toolscript_guest.tables.edit.records import Records
from toolscript_guest.tables.edit.rows import copy_look
from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.edit.shifting import shift_cells
from toolscript_guest.tables.edit.writing import Content, prepare, write
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Position
from toolscript_guest.tables.excel.spelling import StoredFormula
from toolscript_guest.tables.write.frames import columns_of, require_distinct_names, to_frame
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook


def to_rows(data: Any, records: Records) -> pd.DataFrame:
    """Return the rows as a frame whose column labels are the sheet's column numbers."""
    if isinstance(data, list | tuple) and data and all(isinstance(row, list | tuple) for row in data):
        if max(map(len, data)) > len(records.columns):
            raise TableError(f"A row has more values than the table's {len(records.columns)} columns.")
        data = [dict(zip(records.columns, row, strict=False)) for row in data]
    frame = to_frame(data)
    require_distinct_names(frame)
    if unknown := [name for name in frame.columns if name not in records.columns]:
        raise TableError(
            f"The table has no column {unknown[0]!r}. Its columns are {list(records.columns)[:30]}; "
            "rename yours, or use add_column first."
        )
    return frame.rename(columns=records.columns)


class Appender:
    """Gathers rows to append, so that a loop of calls goes over the workbook's formulas once, not each time."""

    def __init__(self, book: Workbook, sheet: Sheet, records: Records) -> None:
        self._book, self.sheet, self.records = book, sheet, records
        self.count = 0
        self._contents: dict[Position, Content] = {}

    def add(self, rows: Any) -> bool:
        """Check and keep rows. Return whether they have formulas, which further rows would have to move."""
        frame = to_rows(rows, self.records)
        first_row = self.records.area.bottom + 1 + self.count
        contents = _prepared(self._book, self.sheet, self.records, frame, first_row)
        self._contents |= contents
        self.count += len(frame)
        return any(isinstance(content, StoredFormula) for content in contents.values())

    def write(self) -> None:
        contents, count, self._contents, self.count = self._contents, self.count, {}, 0
        self.records = _grow(self._book, self.sheet, self.records, contents, count)
        write(self._book, self.sheet, contents)


def replace_rows(book: Workbook, sheet: Sheet, records: Records, frame: pd.DataFrame) -> int:
    """Return how many formulas were overwritten."""
    area = records.area
    if len(records.rows) != len(area.rows):
        raise TableError(
            f"The data in {sheet.name}!{area} has blank rows or subtotals in it. Use set instead."
        )
    kept = records.rows[: max(len(frame), 1)]
    contents = _prepared(book, sheet, records, frame, area.top)
    for position in ((row, column) for row in kept for column in records.columns.values()):
        if position not in contents and (cell := sheet.grid.get(*position)) and cell.formula is None:
            contents[position] = None, None
    if surplus := records.rows[len(kept) :]:
        _check_nothing_beside(sheet, records, surplus)
        shift_cells(book, sheet, Shift(deleted=surplus))
    elif len(frame) > len(kept):
        _grow(book, sheet, records, contents, len(frame) - len(kept))
    return write(book, sheet, contents)


def _grow(
    book: Workbook, sheet: Sheet, records: Records, contents: dict[Position, Content], count: int
) -> Records:
    """Make room for `count` more rows. In `contents`, a new cell that has none gets the formula above it."""
    area = records.area
    rows = range(area.bottom + 1, area.bottom + 1 + count)
    empty_rows = range(rows[0], records.table.body.bottom + 1) if records.table else range(0)
    needed = count - len(empty_rows)
    pushed = _make_room(book, sheet, records, len(empty_rows), needed) if needed > 0 else 0
    if records.rows:
        copy_look(sheet, area.bottom, rows, area.columns)
    for column, formula in _formulas_to_fill(sheet, records).items():
        for row in rows:
            if (row, column) not in contents:
                contents[row, column] = formula.moved_down(row - area.bottom)
    below = [row + pushed for row in records.rows_below]
    return replace(records, rows=[*records.rows, *rows], rows_below=below)


def _prepared(
    book: Workbook, sheet: Sheet, records: Records, frame: pd.DataFrame, first_row: int
) -> dict[Position, Content]:
    columns = zip(frame.columns, columns_of(frame), strict=True)
    cells = (
        ((row, column), value) for column, values in columns for row, value in enumerate(values, first_row)
    )
    return prepare(book, sheet, cells, records.table)


def _make_room(book: Workbook, sheet: Sheet, records: Records, spare: int, count: int) -> int:
    """Push down whatever is under the data, such as totals, and stretch the ranges that cover the data.

    Returns how far it was pushed.
    """
    area = records.area._replace(bottom=records.area.bottom + spare)
    below = (
        cell
        for row in sheet.grid.rows
        if row > area.bottom
        for at, cell in sheet.grid.cells_of(row)
        if at in area.columns
    )
    is_taken = any(not cell.is_blank for cell in below) or bool(records.table and records.table.has_totals)
    shift_cells(book, sheet, Shift(area.bottom + 1, count * is_taken, area, count))
    return count * is_taken


def _formulas_to_fill(sheet: Sheet, records: Records) -> dict[int, StoredFormula]:
    if not records.rows:
        return {}
    last = records.rows[-1]
    return {
        column: StoredFormula(sheet.grid.formula_of((last, column), cell), cell.array is not None)
        for column, cell in sheet.grid.cells_of(last)
        if cell.formula is not None and column in records.area.columns
    }


def _check_nothing_beside(sheet: Sheet, records: Records, rows: list[int]) -> None:
    columns = records.area.columns
    for row in rows:
        if any(column not in columns and not cell.is_blank for column, cell in sheet.grid.cells_of(row)):
            raise TableError(f"Row {row} would be deleted, but it has other cells beside the table. Use set.")
