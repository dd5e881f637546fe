"""Moving a sheet's rows or columns, with every reference following its cells."""

import re

from toolscript_guest.tables.edit.attachments import move_attachments, rebase_rules
from toolscript_guest.tables.edit.pivots import move_pivot_sources, pivot_areas, pivot_sources
from toolscript_guest.tables.edit.rewriting import rewrite_formulas
from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, Position
from toolscript_guest.tables.excel.references import TOKEN, Token, copied, rewrite_areas, sheet_of
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_ASKS_FOR_PLACES = re.compile(r"\b(?:ROW|COLUMN|CELL)\(", re.IGNORECASE)
_ENDS_ANCHORED = re.compile(r"\$\d+$")


def shift_cells(book: Workbook, sheet: Sheet, shift: Shift) -> None:
    """Move a sheet's rows or columns, and all that refers to them. Raises as `check_shift` does."""
    check_shift(book, sheet, shift)
    for position, area, cell in sheet.grid.arrays():
        if _cuts(shift, area) or (cell.spills and shift.position(position) is None):
            sheet.clear_results(area)
            sheet.grid.put(*position, cell.with_result(None).with_array(Area(*position, *position)))
    rebase_rules(sheet, shift)
    follower = _Follower(sheet, shift)
    for name in book.defined_names():
        text = name.text or ""
        if follower.may_change(text, sheet) or copied(text, 1, 1) != text:
            book.mark_name_changed(name.get("name"))
    rewrite_formulas(book, follower.rewritten)
    move_attachments(sheet, shift)
    move_pivot_sources(book, sheet, shift)
    if shift.inserted or shift.deleted:
        _move_cells(sheet, shift)
        book.mark_addresses_changed()
        book.forget_calculation_order()


def check_shift(book: Workbook, sheet: Sheet, shift: Shift) -> None:
    """Raise `TableError` if a shift would cut through an array formula or a pivot table, or empty a table."""
    if shift.at - 1 + max(shift.inserted, shift.appended) > shift.limit or _overflows(sheet, shift):
        kind = "columns" if shift.of_columns else "rows"
        raise TableError(f"That would push {kind} past Excel's limit of {shift.limit:,}.")
    for table in sheet.tables:
        loses_header = table.has_header and not shift.of_columns and shift.number(table.area.top) is None
        if shift.area(table.body) is None or loses_header:
            kept = "a column" if shift.of_columns else "its header and a row of data"
            raise TableError(
                f"The table {table.name} ({table.area}) must keep {kept}. "
                "To put new data in it, use replace_rows."
            )
    for _, area, cell in sheet.grid.arrays():
        if _cuts(shift, area) and not cell.spills:
            raise TableError(f"That would cut through the array formula in {sheet.name}!{area}.")
    for area in pivot_areas(sheet):
        if shift.resizes(area):
            raise TableError(f"That would cut through the pivot table in {sheet.name}!{area}.")
    for source in pivot_sources(book, sheet):
        if source.get("ref") and shift.area(Area.of(source.get("ref"))) is None:
            raise TableError(
                f"That would delete all of {sheet.name}!{source.get('ref')}, a pivot table's data."
            )


def _overflows(sheet: Sheet, shift: Shift) -> bool:
    """Whether a cell that holds something would be pushed off the sheet."""
    grid, last = sheet.grid, shift.limit - shift.inserted
    if not shift.inserted or shift.span(grid.extent())[-1] <= last:
        return False
    return any((row, at)[shift.of_columns] > last for row in grid.rows for at in grid.filled_columns(row))


def _cuts(shift: Shift, area: Area) -> bool:
    return shift.resizes(area) and shift.area(area) is not None


class _Follower:
    """Rewrites formulas for one shift, and marks those whose values it may change."""

    def __init__(self, sheet: Sheet, shift: Shift) -> None:
        self._sheet, self._shift = sheet, shift
        self._tables = {table.name.lower(): table for table in sheet.tables if shift.resizes(table.area)}

    def rewritten(self, formula: str, home: Sheet | None, position: Position | None) -> str:
        records = self._shift.records
        is_beside = home is self._sheet and (
            position is None or bool(records and position[0] in records.rows)
        )

        def moved(token: Token) -> str:
            if not self._is_here(token, home):
                return token["area"]
            # A record's own running total, as in SUM(D$2:D9), must not take in the rows after it.
            may_grow = not is_beside or bool(_ENDS_ANCHORED.search(token["area"]))
            return self._shift.reference(token["area"], may_grow)

        new = rewrite_areas(formula, moved)
        has_grown = records is not None and new != formula
        if home and position and (has_grown or self.may_change(formula, home)):
            home.mark_edited([position])
        return new

    def may_change(self, formula: str, home: Sheet) -> bool:
        """Whether a formula may give another value afterwards. Most only move with their cells."""
        asks_for_places = bool(_ASKS_FOR_PLACES.search(formula))
        if asks_for_places and home is self._sheet:
            return True
        for token in TOKEN.finditer(formula):
            if token["area"]:
                if ":" in sheet_of(token):  # A span of sheets keeps its addresses.
                    return True
                if self._is_here(token, home) and (asks_for_places or self._alters(Area.of(token["area"]))):
                    return True
            elif (token["columns"] or token["name"]) and (asks_for_places or self._alters_table_part(token)):
                return True
        return False

    def _alters(self, area: Area) -> bool:
        return self._shift.resizes(area) or len(self._shift.span(area)) == self._shift.limit

    def _alters_table_part(self, token: Token) -> bool:
        name = (token["table"] or token["name"] or "").lower()
        tables = [table for key, table in self._tables.items() if name in (key, "")]
        parts = (table.part(token["columns"] or "", table.body.top) for table in tables)
        return any(part is None or self._shift.resizes(part) for part in parts)

    def _is_here(self, token: Token, home: Sheet | None) -> bool:
        return sheet_of(token).lower() == self._sheet.name.lower() if token["sheet"] else home is self._sheet


def _move_cells(sheet: Sheet, shift: Shift) -> None:
    grid = sheet.grid
    grid.unshare_formulas()
    for position, _, cell in grid.arrays():
        places = {key: text for key, text in cell.formula_attributes.items() if key in ("ref", "r1", "r2")}
        moved = {key: shift.reference(text, may_grow=False) for key, text in places.items()}
        grid.put(*position, cell._replace(formula_attributes=cell.formula_attributes | moved))
    if shift.of_columns:
        sheet.move_columns(shift.number)
    else:
        sheet.move_rows(shift.number)
