"""Rectangles of cells as a program sees them: values in, values out, and their look."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from toolscript_guest.tables.edit.writing import Content, style_at
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, MAX_ROWS, Area, Position, cell_name
from toolscript_guest.tables.excel.references import copied
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.write.frames import column_values, columns_of, is_frame, to_frame
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.styles import Look
from toolscript_guest.tables.xlsx.workbook import Workbook

_MOST_CELLS = 5_000_000
_WIDEST, _TALLEST = 255, 409
_AMOUNT_SIGNS = frozenset(",.%")


def used_part(sheet: Sheet, area: Area) -> Area:
    """Return an area with whole rows and columns, as in "B:B", cut down to the sheet's cells."""
    if area.bottom == MAX_ROWS != area.top:
        area = area._replace(bottom=max(area.top, sheet.grid.extent().bottom))
    if area.right == MAX_COLUMNS != area.left:
        area = area._replace(right=max(area.left, sheet.grid.extent().right))
    check_cell_count(area)
    return area


def check_cell_count(area: Area) -> None:
    if len(area.rows) * len(area.columns) > _MOST_CELLS:
        raise TableError(
            f"{area} is past the limit of {_MOST_CELLS:,} cells in one step. Give a smaller range."
        )


def block_at(sheet: Sheet, area: Area, value: Any) -> list[tuple[Position, Any]]:
    """Return the value for each cell. One value fills the area, and a formula adjusts as if copied."""
    if not pd.api.types.is_list_like(value):
        area = used_part(sheet, area)
        by_column = dict.fromkeys(area.columns, value)
        if isinstance(value, Formula):
            by_column |= {at: Formula(copied(value.text, 0, at - area.left)) for at in area.columns[1:]}
        return [(position, by_column[position[1]]) for position in area.positions()]
    rows = _rows(value, across=area.top == area.bottom and not area.is_cell)
    height, width = len(rows), max(map(len, rows), default=0)
    if not area.is_cell and (height, width) != (len(area.rows), len(area.columns)):
        raise TableError(f"{height} row(s) of {width} value(s) don't fill {area}. Give only its first cell.")
    return [
        ((row, column), item)
        for row, items in enumerate(rows, area.top)
        for column, item in enumerate(items, area.left)
    ]


def _rows(value: Any, across: bool) -> list[list[Any]]:
    """A frame comes with its header. A flat list runs down, unless the range runs across."""
    if isinstance(value, dict | set):
        raise TableError(f"A {type(value).__name__} has no layout. Give a list of rows, or a DataFrame.")
    if not (is_frame(value) and len(value.shape) == 2):
        value = column_values(value) if isinstance(value, pd.Series) else list(value)
        if not any(isinstance(item, dict) for item in value):
            if all(map(pd.api.types.is_list_like, value)):
                return [list(row) for row in value]
            return [value] if across else [[item] for item in value]
    frame = to_frame(value)
    return [list(frame.columns), *map(list, zip(*columns_of(frame), strict=True))]


def continue_number_formats(book: Workbook, sheet: Sheet, contents: dict[Position, Content]) -> None:
    """Give numbers that go right under others, such as totals, the same format, as Excel does."""
    top = min(contents)[0]
    codes = {}
    for column in {column for _, column in contents}:
        above = sheet.grid.get(top - 1, column)
        if above and not above.is_blank and not book.styles.shows_date(above.style):
            codes[column] = book.styles.number_format(above.style)
    for (row, column), content in contents.items():
        is_number = not isinstance(content, tuple) or (type(content[0]) in (int, float) and not content[1])
        # Not "0" or "00000", which are for counts and ids.
        if is_number and not _AMOUNT_SIGNS.isdisjoint(codes.get(column, "")):
            cell = sheet.grid.get(row, column) or Cell.holding(None, style_at(sheet, row, column))
            if cell.is_blank and book.styles.number_format(cell.style) == "General":
                style = book.styles.changed(cell.style, Look(number_format=codes[column]))
                sheet.grid.put(row, column, cell.with_style(style))


def is_calculated(sheet: Sheet, area: Area) -> bool:
    """Whether a formula is in the area, or may spill into it."""
    if any(top <= area.bottom and left <= area.right for (top, left), _, _ in sheet.grid.arrays()):
        return True
    return any((cell := sheet.grid.get(*at)) and cell.formula is not None for at in area.positions())


def formulas_without_values(sheet: Sheet, area: Area) -> Iterator[tuple[Position, str]]:
    """Yield the cells that a formula should fill and doesn't, each with the name of that formula's cell."""
    arrays = [(anchor, filled) for anchor, filled, cell in sheet.grid.arrays() if not cell.has_value]
    for position in area.positions():
        cell = sheet.grid.get(*position)
        anchor = next((anchor for anchor, filled in arrays if filled.holds(*position)), None)
        if anchor or (cell and cell.formula is not None and not cell.has_value):
            yield position, f"{sheet.name}!{cell_name(*(anchor or position))}"


def restyle(
    book: Workbook, sheet: Sheet, area: Area, look: Look, width: float | None, height: float | None
) -> None:
    if width is not None and not (isinstance(width, int | float) and 0 <= width <= _WIDEST):
        raise TableError(f"width is a number of characters, from 0 to {_WIDEST}.")
    if height is not None and not (isinstance(height, int | float) and 0 <= height <= _TALLEST):
        raise TableError(f"height is a number of points, from 0 to {_TALLEST}.")
    for position in area.positions() if look != Look() else ():
        cell = sheet.grid.get(*position) or Cell.holding(None, style_at(sheet, *position))
        sheet.grid.put(*position, cell.with_style(book.styles.changed(cell.style, look)))
    for column in area.columns if width is not None else ():
        sheet.set_width(column, width or 0)
    for row in area.rows if height is not None else ():
        sheet.set_height(row, height or 0)
