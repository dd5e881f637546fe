"""Sorting the rows of a range, so that each keeps its formats, its notes and its formulas' results."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from toolscript_guest.tables.edit.attachments import reorder_attachments
from toolscript_guest.tables.edit.pivots import check_outside_pivots
from toolscript_guest.tables.edit.records import Records
from toolscript_guest.tables.edit.writing import style_at
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import (
    CORNER,
    Area,
    Position,
    cell_name,
    column_letters,
    column_number,
)
from toolscript_guest.tables.excel.references import TOKEN, Token, copied, rewrite_areas, sheet_of
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.xlsx.cell import Cell, Value
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook


def data_area(sheet: Sheet, records: Records) -> Area:
    """Return the data of a sheet's table, with any columns that touch it, as they belong to its rows."""
    area = records.area
    filled = {column for row in records.rows for column in sheet.grid.filled_columns(row)}
    while area.left - 1 in filled and not records.table:
        area = area._replace(left=area.left - 1)
    while area.right + 1 in filled and not records.table:
        area = area._replace(right=area.right + 1)
    gaps = set(area.columns) - filled - set(sheet.grid.filled_columns(area.top - 1))
    if gaps and not records.table:
        raise TableError(
            f"The blank column {column_letters(min(gaps))} may part two tables in {sheet.name}!{area}. "
            "Say which cells to sort, as in cells='A2:D9'."
        )
    if len(records.rows) != len(area.rows):
        raise TableError(
            f"The data in {sheet.name}!{area} has blank rows or subtotals in it. Say which rows to sort, "
            "as in cells='A2:D9'."
        )
    return area


def key_columns(
    book: Workbook, sheet: Sheet, area: Area, keys: list[Any], records: Records | None
) -> tuple[Area, list[int]]:
    """Return the columns that headings or letters mean, and the area without any header or totals in it."""

    def headings(row: int) -> dict[str, int]:
        values = ((book.value(sheet.grid.get(row, column)), column) for column in reversed(area.columns))
        return {str(value).strip().casefold(): column for value, column in values if value is not None}

    first = {} if records else headings(area.top)
    above = headings(area.top - 1)
    tables = [table for table in sheet.tables if table.area.overlaps(area)]
    has_room_for_header = len(first) > len(above)
    for table in (table for table in tables if table.has_header):
        above |= headings(table.area.top)
    named = {name.strip().casefold(): column for name, column in records.columns.items()} if records else {}
    columns, has_header = [], False
    for key in keys:
        text = str(key).strip().casefold()
        letter = column_number(text) if re.fullmatch("[a-z]{1,3}", text) else 0
        column = named.get(text) or (letter if letter in area.columns else above.get(text))
        has_header |= not column
        if not (column := column or first.get(text)):
            raise TableError(
                f"{key!r} is neither a heading nor a column's letter in {sheet.name}!{area}. Give one of those."
            )
        columns.append(column)
    if has_header or (has_room_for_header and _starts_with_header(book, sheet, area)):
        area = area._replace(top=area.top + 1)
    for table in tables:
        if table.has_header and table.area.top == area.top:
            area = area._replace(top=area.top + 1)
        if table.has_totals and table.area.bottom == area.bottom:
            area = area._replace(bottom=area.bottom - 1)
    return area, columns


def _starts_with_header(book: Workbook, sheet: Sheet, area: Area) -> bool:
    """Whether the first row is all text, above a column that is all numbers."""

    def kinds(cells: Area) -> set[type]:
        return {type(value) for value in book.values(sheet, cells) if value not in (None, "")}

    if kinds(area._replace(bottom=area.top)) != {str}:
        return False
    headed = (column for column in area.columns if kinds(Area(area.top, column, area.top, column)))
    below = (kinds(Area(area.top + 1, column, area.bottom, column)) for column in headed)
    return any(found and found <= {int, float} for found in below)


def sort_rows(
    sheet: Sheet, area: Area, keys: list[tuple[int, bool]], read: Callable[[Area], list[list[Value]]]
) -> None:
    """Sort by some columns, each with whether it descends. `read` gives an area's current values."""
    if len(area.rows) < 2:
        return
    _check(sheet, area)
    order = list(area.rows)
    for column, descending in reversed(keys):
        values = read(area._replace(left=column, right=column))
        ranks = {
            row: _rank(value) for row, [value] in zip(area.rows, values, strict=True) if value is not None
        }
        blanks = [row for row in order if row not in ranks]
        order = sorted(filter(ranks.__contains__, order), key=ranks.__getitem__, reverse=descending) + blanks
    staying = _columns_that_stay(sheet, area)
    if unmoved := staying.intersection(column for column, _ in keys):
        raise TableError(
            f"Column {column_letters(min(unmoved))} is calculated from the order of the rows, so they can't be "
            "sorted by it. Put its values in its place first, with copy(values=True)."
        )
    new_rows = {old: new for new, old in zip(area.rows, order, strict=True) if new != old}
    _move(sheet, area, new_rows, staying)
    reorder_attachments(sheet, new_rows, area.columns)


def _rank(value: Value) -> tuple[int, Any]:
    """Excel's order: numbers, text in any case, FALSE and TRUE, then errors."""
    if isinstance(value, CellError):
        return 3, 0
    if isinstance(value, str):
        letters = unicodedata.normalize("NFKD", value.casefold())
        return 1, ("".join(each for each in letters if not unicodedata.combining(each)), letters)
    return 2 if isinstance(value, bool) else 0, value


def _check(sheet: Sheet, area: Area) -> None:
    check_outside_pivots(sheet, area)
    for merge in sheet.merges():
        if merge.overlaps(area) and (len(merge.rows) > 1 or not area.covers(merge)):
            raise TableError(
                f"Sorting would break up the merged cells {sheet.name}!{merge}. Unmerge them first."
            )
    for _, filled, _ in sheet.grid.arrays():
        if filled.overlaps(area) and (len(filled.rows) > 1 or not area.covers(filled)):
            raise TableError(
                f"Sorting would break up the array formula in {sheet.name}!{filled}. Leave it out of `cells`."
            )
    for table in sheet.tables:
        if table.area.overlaps(area) and not (
            table.body.top <= area.top and area.bottom <= table.body.bottom
        ):
            raise TableError(f"Sorting would move rows into or out of the table {table.name} ({table.area}).")


def _cells_meant(token: Token, sheet: Sheet) -> Area | None:
    is_here = token["area"] and sheet_of(token).lower() in ("", sheet.name.lower())
    return Area.of(token["area"]) if is_here else None


def _relative_part(token: Token, sheet: Sheet, area: Area) -> Area | None:
    """Return the cells that a reference means, if they are among the sorted ones and its rows are relative."""
    if not (cells := _cells_meant(token, sheet)):
        return None
    is_relative = any(digits and not mark for *_, mark, digits in CORNER.findall(token["area"]))
    return cells if is_relative and cells.overlaps(area) else None


def _columns_that_stay(sheet: Sheet, area: Area) -> set[int]:
    """Return the columns of formulas that go from row to row, as a running total does.

    Raises:
        TableError: Such a formula is not filled down its column, so no order would keep its meaning.
    """
    grid = sheet.grid
    formulas = {at: grid.formula_of(at, cell) for at, cell in grid.formulas() if area.holds(*at)}
    staying, chained = set(), []
    for (row, column), formula in formulas.items():
        parts = () if column in staying else (_relative_part(t, sheet, area) for t in TOKEN.finditer(formula))
        if spans := [part.rows for part in parts if part and part.rows != range(row, row + 1)]:
            # The first row may differ, as it has no row above to carry on from.
            if all(formulas.get((at, column)) == copied(formula, at - row) for at in area.rows[1:]):
                staying.add(column)
            elif not all(area.top in span and area.bottom in span for span in spans):
                chained.append((row, column))
    for position in chained:
        if position[1] not in staying:
            raise TableError(
                f"{sheet.name}!{cell_name(*position)} reads other rows among those to sort, so sorting would "
                "change its meaning. Leave it out of `cells`, or put its value in its place first."
            )
    return staying


def _move(sheet: Sheet, area: Area, new_rows: dict[int, int], staying: set[int]) -> None:
    grid = sheet.grid
    grid.unshare_formulas()
    cells = {row: dict(grid.cells_of(row)) for row in new_rows}
    attributes = {row: grid.row_attributes(row) for row in new_rows}
    is_alone = all(at in area.columns or cell.is_blank for row in cells.values() for at, cell in row.items())
    moved: dict[Position, Cell] = {}
    for old, new in new_rows.items():
        for column in sorted(cells[old].keys() | cells[new].keys()):
            if column in area.columns:
                cell = cells[old].get(column) or Cell.holding(None, style_at(sheet, old, column))
                if column in staying:
                    moved[new, column] = cells[new].get(column, Cell()).with_style(cell.style)
                else:
                    moved[new, column] = _in_row(cell, sheet, area, (old, column), new)
    for position, cell in moved.items():
        grid.put(*position, cell)
    for old, new in new_rows.items() if is_alone else ():
        grid.set_row_attributes(new, attributes[old])
    sheet.mark_edited(moved)


def _in_row(cell: Cell, sheet: Sheet, area: Area, position: Position, new: int) -> Cell:
    """Return a cell for another row. References to its own row follow, and all others keep their cells."""
    if not cell.formula:
        return cell
    old, column = position

    def moved(token: Token) -> str:
        read = _cells_meant(token, sheet)
        if read and read.holds(new, column) and not read.holds(*position):
            raise TableError(
                f"Sorting would move {sheet.name}!{cell_name(*position)} among the cells that it reads. "
                "Leave totals out of `cells`."
            )
        part = _relative_part(token, sheet, area)
        return copied(token["area"], new - old) if part and part.top == part.bottom == old else token["area"]

    cell = cell._replace(formula=rewrite_areas(cell.formula, moved))
    return cell.with_array(cell.array._replace(top=new, bottom=new)) if cell.array else cell
