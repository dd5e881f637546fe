"""Inserting and deleting rows, with every reference following its cells."""

import re

from toolscript_guest.tables.edit.attachments import move_attachments, rebase_rules
from toolscript_guest.tables.edit.pivots import move_pivot_sources
from toolscript_guest.tables.edit.rewriting import rewrite_formulas
from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import AREA_PATTERN, MAX_ROWS, Area, Position
from toolscript_guest.tables.excel.references import Token, rewrite_areas, sheet_of
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_ASKS_FOR_PLACES = re.compile(r"\b(?:ROW|CELL)\(", re.IGNORECASE)
_TOTAL = re.compile(
    rf"\+?(?:ROUND\()?(?:(?:SUM|AVERAGE|COUNTA?|MAX|MIN)\(|SUBTOTAL\(\d+, ?)({AREA_PATTERN})\)(?:, ?\d\))?",
    re.IGNORECASE,
)
_ENDS_ANCHORED = re.compile(r"\$\d+$")


def insert_rows(book: Workbook, sheet: Sheet, row: int, count: int) -> bool:
    """Insert blank rows. Between data and its total they join the data, and this returns True."""
    total_row = min((at for at in sheet.grid.rows if at >= row and sheet.grid.filled_columns(at)), default=0)
    data = totalled_rows(sheet, total_row)
    is_joined = (
        bool(data) and data[-1] < row and not any(map(sheet.grid.filled_columns, range(data.stop, row)))
    )
    if is_joined and (columns := sheet.grid.filled_columns(data[-1]) + sheet.grid.filled_columns(total_row)):
        records = Area(data[0], min(columns), data[-1], max(columns))
        shift_rows(book, sheet, Shift(row, count, records, appended=row + count - data.stop))
    else:
        shift_rows(book, sheet, Shift(row, count))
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


def shift_rows(book: Workbook, sheet: Sheet, shift: Shift) -> None:
    """Move a sheet's rows, and all that refers to them.

    Raises:
        TableError: It would cut through an array formula or a pivot table, or empty an Excel table.
    """
    _check(sheet, shift)
    for position, area, cell in sheet.grid.arrays():
        if _cuts(shift, area):
            sheet.clear_results(area)
            sheet.grid.put(*position, cell.with_result(None).with_array(Area(*position, *position)))
    rebase_rules(sheet, shift)
    rewrite_formulas(book, lambda formula, home, position: _follow(formula, home, position, sheet, shift))
    move_attachments(sheet, shift)
    move_pivot_sources(book, sheet, shift)
    if shift.by:
        _move_rows(sheet, shift)
        book.forget_calculation_order()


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


def _check(sheet: Sheet, shift: Shift) -> None:
    last = max(sheet.grid.extent().bottom, shift.at - 1)
    if max(last + shift.by, shift.at - 1 + shift.appended) > MAX_ROWS:
        raise TableError(f"That would push rows past Excel's limit of {MAX_ROWS:,}.")
    for table in sheet.tables:
        if shift.area(table.body) is None or (table.has_header and shift.row(table.area.top) is None):
            raise TableError(
                f"The table {table.name} ({table.area}) must keep its header and a row of data. "
                "To put new data in it, use replace_rows."
            )
    for _, area, cell in sheet.grid.arrays():
        if _cuts(shift, area) and not cell.spills:
            raise TableError(f"That would cut through the array formula in {sheet.name}!{area}.")
    for part in sheet.package.related(sheet.part, "pivotTable"):
        area = Area.of(sheet.package.tree(part).find("{*}location").get("ref"))
        if _cuts(shift, area) or shift.area(area) is None:
            raise TableError(f"That would cut through the pivot table in {sheet.name}!{area}.")


def _cuts(shift: Shift, area: Area) -> bool:
    moved = shift.area(area)
    return moved is not None and len(moved.rows) != len(area.rows)


def _follow(formula: str, home: Sheet | None, position: Position | None, sheet: Sheet, shift: Shift) -> str:
    is_beside = home is sheet and (position is None or _is_in_records(position, shift))

    def moved(token: Token) -> str:
        is_here = sheet_of(token).lower() == sheet.name.lower() if token["sheet"] else home is sheet
        if not is_here:
            return token["area"]
        # A record's own running total, as in SUM(D$2:D9), must not take in the rows after it.
        return shift.reference(token["area"], not is_beside or bool(_ENDS_ANCHORED.search(token["area"])))

    rewritten = rewrite_areas(formula, moved)
    if home and position and _ASKS_FOR_PLACES.search(formula) and (home is sheet or rewritten != formula):
        home.mark_edited([position])
    return rewritten


def _is_in_records(position: Position, shift: Shift) -> bool:
    return shift.records is not None and position[0] in shift.records.rows


def _move_rows(sheet: Sheet, shift: Shift) -> None:
    grid = sheet.grid
    grid.unshare_formulas()
    for position, _, cell in sheet.grid.arrays():
        places = {key: text for key, text in cell.formula_attributes.items() if key in ("ref", "r1", "r2")}
        moved = {key: shift.reference(text, may_grow=False) for key, text in places.items()}
        grid.put(*position, cell._replace(formula_attributes=cell.formula_attributes | moved))
    sheet.move_rows(shift.row)
    # A range that changed size holds one of the rows on either side of the cut.
    sheet.mark_edited([(max(shift.at - 1, 1), 0), (shift.at, 0)])
