"""Questions about the cells of an open workbook. None of them changes it."""

import io
import re
import tempfile
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, MAX_ROWS, Area, Position, cell_name
from toolscript_guest.tables.excel.number_formats import shown_as
from toolscript_guest.tables.excel.references import TOKEN
from toolscript_guest.tables.excel.spelling import stored_formula
from toolscript_guest.tables.excel.values import from_serial
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.chart_caches import refresh_chart_caches
from toolscript_guest.tables.xlsx.package import child_of, tag_of
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_PREFIX = re.compile(r"_xl(?:fn|ws|pm)\.", re.IGNORECASE)
_LAST_DAY = 2_900_000
_MOST_PIXELS, _MOST_DRAWN_ROWS, _MOST_DRAWN_COLUMNS = 2000, 70, 30
_ROW_HEIGHT, _COLUMN_WIDTH = 190_500, 609_600
"""The usual sizes, in the unit of drawings."""


def cell_value(book: Workbook, cell: Cell | None) -> Any:
    """Return a cell's value, as a date, time or duration if its format shows one."""
    value = book.value(cell)
    if not (cell and isinstance(value, int | float) and book.styles.shows_date(cell.style)):
        return value
    if isinstance(value, bool) or abs(value) >= _LAST_DAY:
        return value
    if shown_as(book.styles.number_format(cell.style)) == "duration":
        return timedelta(days=value)
    if value < 0:
        return value
    moment = from_serial(value, book.date1904)
    return moment.time() if value < 1 else moment


def value_text(value: Any) -> str:
    """Return a value as plain text, with a number's 15 digits and no needless midnight."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)


def as_typed(stored: str) -> str:
    """Return a formula as one types it: with "=", and without the prefixes that only files have."""
    return "=" + TOKEN.sub(lambda token: token[0] if token["text"] else _PREFIX.sub("", token[0]), stored)


def formula_at(sheet: Sheet, position: Position, cell: Cell | None) -> str | None:
    """Return a cell's formula as one types it, or None."""
    return None if cell is None or cell.formula is None else as_typed(sheet.grid.formula_of(position, cell))


def filled_cells(sheet: Sheet) -> Iterator[tuple[Position, Cell]]:
    """Yield the cells that hold a value or a formula, row by row."""
    for row in sorted(sheet.grid.rows):
        yield from (((row, column), cell) for column, cell in sheet.grid.cells_of(row) if not cell.is_blank)


def formula(book: Workbook, sheet: str | int, cell: str) -> str | None:
    """Return a cell's formula, such as "=A1+1", or None if it has none."""
    target, area = book.sheet(sheet), Area.checked(cell)
    if not area.is_cell:
        raise TableError(f'formula takes one cell, such as "B2", not {cell!r}. view shows those of a range.')
    return formula_at(target, (area.top, area.left), target.grid.get(area.top, area.left))


def find(book: Workbook, text: str, sheet: str | int | None = None) -> list[str]:
    """Return the cells, as in "Sheet!B2", whose value or formula holds a text, in any case."""
    wanted = value_text(text).casefold()
    return [
        f"{each.name}!{cell_name(*position)}"
        for each in (book.sheets if sheet is None else [book.sheet(sheet)])
        for position, cell in filled_cells(each)
        if wanted in value_text(cell_value(book, cell)).casefold()
        or wanted in (formula_at(each, position, cell) or "").casefold()
    ]


def evaluate(book: Workbook, sheet: str | int, formula: str | Formula) -> Any:
    """Return what a formula gives on a sheet: a value, a `CellError`, or a list of rows.

    Raises:
        TableError: The formula is not valid, or can't be calculated here.
    """
    from toolscript_guest.tables.calculation import Calculator  # It loads the engines.

    tables = {table.name: table.column_names for each in book.sheets for table in each.tables}
    stored = stored_formula(Formula(str(formula)), tables=tables)
    copy = _copy_of(book)
    target = copy.sheet(sheet)
    position = _free_cell(target, stored.text)
    trial = Cell({}, "", stored.text)
    if stored.is_array:
        trial = Cell({"cm": "1"}, "", stored.text, {"t": "array", "ref": cell_name(*position)})
    target.grid.put(*position, trial)
    calculator = Calculator(copy)
    calculator.run()
    name, outcome = f"{target.name}!{cell_name(*position)}", calculator.outcome
    if name in outcome.errors and name in outcome.uncalculated:
        return outcome.errors[name]
    if name in outcome.uncalculated:
        cause = outcome.uncalculated[name] or "a formula that it reads"
        raise TableError(f"The formula can't be calculated here, because of {cause}. Work it out in Python.")
    area = (target.grid.get(*position) or trial).area(position)
    rows = [[copy.value(target.grid.get(row, column)) for column in area.columns] for row in area.rows]
    return rows[0][0] if area.is_cell else rows


def _copy_of(book: Workbook) -> Workbook:
    with tempfile.TemporaryDirectory() as folder:
        book.save(path := Path(folder, "copy.xlsx"), compress=False)
        return Workbook(path)


def _free_cell(sheet: Sheet, formula: str) -> Position:
    """Below and to the right of the sheet's cells and of those that the formula names."""
    areas = [
        sheet.grid.extent(),
        *(Area.of(each["area"]) for each in TOKEN.finditer(formula) if each["area"]),
    ]
    bottom = max((area.bottom for area in areas if area.bottom < MAX_ROWS - 1), default=0)
    right = max((area.right for area in areas if area.right < MAX_COLUMNS - 1), default=0)
    return bottom + 2, right + 2


def picture(book: Workbook, sheet: str | int, cells: str | None = None) -> bytes:
    """Return a PNG of a range as it looks, charts included. Without `cells`, it shows the top of the sheet.

    Raises:
        TableError: The range can't be drawn.
    """
    import betteroffice_xlsx

    target = book.sheet(sheet)
    area = Area(1, 1, MAX_ROWS, MAX_COLUMNS) if cells is None else Area.checked(cells)
    bottom, right = map(max, zip(*_far_corners(target), strict=True))
    if area.bottom == MAX_ROWS:
        area = area._replace(bottom=min(max(area.top, bottom), area.top + _MOST_DRAWN_ROWS))
    if area.right == MAX_COLUMNS:
        area = area._replace(right=min(max(area.left, right), area.left + _MOST_DRAWN_COLUMNS))
    copy = _copy_of(book)
    _fill_charts(copy, copy.sheet(sheet))
    copy.save(file := io.BytesIO(), compress=False)
    try:
        drawn = betteroffice_xlsx.Workbook.open(file.getvalue()).render_png(
            target.name, range=str(area), max_width=_MOST_PIXELS, max_height=_MOST_PIXELS
        )
    except Exception as error:  # The library's errors have no common base.
        raise TableError(f"{target.name} can't be drawn: {error}. Give fewer cells, or use view.") from None
    return drawn.bytes


def _fill_charts(book: Workbook, sheet: Sheet) -> None:
    """A chart is drawn from its own copy of the values, which may be old, or missing as openpyxl leaves it."""
    for drawing in book.package.related(sheet.part, "drawing"):
        for chart in book.package.related(drawing, "chart"):
            sheet.mark_chart_new(chart)
            for source in book.package.tree(chart).iter("{*}numRef", "{*}strRef"):
                child_of(source, tag_of(source).replace("Ref", "Cache"))
    for each in book.sheets if sheet.new_charts else ():
        each.grid.extent()  # Only sheets that are loaded are copied from.
    refresh_chart_caches(book)


def _far_corners(sheet: Sheet) -> Iterator[Position]:
    """The last cell that is used, and the last that each chart or picture covers."""
    used = sheet.grid.extent()
    yield used.bottom, used.right
    for part in sheet.package.related(sheet.part, "drawing"):
        for corner in sheet.package.tree(part).iter("{*}from", "{*}to"):
            size = corner.getparent().find("{*}ext")
            height, width = (0, 0) if size is None else (int(size.get("cy", 0)), int(size.get("cx", 0)))
            row, column = int(corner.findtext("{*}row", "0")), int(corner.findtext("{*}col", "0"))
            yield row + height // _ROW_HEIGHT + 2, column + width // _COLUMN_WIDTH + 2
