"""Inserting and deleting whole columns, also through Excel tables."""

import re
from collections.abc import Sequence
from itertools import count as count_from

from toolscript_guest.tables.edit.rewriting import rewrite_formulas
from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.edit.shifting import check_shift, shift_cells
from toolscript_guest.tables.edit.writing import style_at
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Position
from toolscript_guest.tables.excel.references import (
    BROKEN,
    TOKEN,
    Token,
    escape_column,
    replace_group,
    table_specifiers,
)
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.package import add_child, remove
from toolscript_guest.tables.xlsx.sheet import ExcelTable, Sheet
from toolscript_guest.tables.xlsx.styles import Look
from toolscript_guest.tables.xlsx.workbook import Workbook


def insert_columns(book: Workbook, sheet: Sheet, column: int, count: int) -> None:
    """Insert blank columns that look like the one to their left, but for its number formats."""
    shift = Shift(column, count, of_columns=True)
    tables = _tables_cut(book, sheet, shift)
    shift_cells(book, sheet, shift)
    new = range(column, column + count)
    if column > 1:
        _copy_look(book, sheet, column - 1, new)
    for table in tables:
        _add_table_columns(sheet, table, new)


def delete_columns(book: Workbook, sheet: Sheet, columns: Sequence[int]) -> None:
    """Delete columns, given in rising order."""
    shift = Shift(deleted=columns, of_columns=True)
    tables = [(table, table.area.columns) for table in _tables_cut(book, sheet, shift)]
    shift_cells(book, sheet, shift)
    for table, old in tables:
        _drop_table_columns(book, table, [shift.number(column) is not None for column in old])


def _tables_cut(book: Workbook, sheet: Sheet, shift: Shift) -> list[ExcelTable]:
    """Return the tables that gain or lose columns. Raises `TableError` if one can't."""
    check_shift(book, sheet, shift)
    tables = [table for table in sheet.tables if shift.resizes(table.area)]
    sliced = {
        (cache.get("tableId"), cache.get("column"))
        for part in book.package.all_of("slicerCache")
        for cache in book.package.tree(part).iter("{*}tableSlicerCache")
    }
    for table in tables:
        if table.root.get("tableType", "worksheet") != "worksheet":
            raise TableError(
                f"The table {table.name} is filled by a query, so only Excel can change its columns."
            )
        for column, element in zip(table.area.columns, table.columns, strict=False):
            if shift.number(column) is None and (table.root.get("id"), element.get("id")) in sliced:
                raise TableError(
                    f"A slicer uses {table.name}[{element.get('name')}], so it can't be deleted."
                )
    return tables


def _copy_look(book: Workbook, sheet: Sheet, source: int, columns: range) -> None:
    # A new column beside dates would otherwise show its numbers as dates.
    def general(style: int) -> int:
        is_general = book.styles.number_format(style) == "General"
        return style if is_general else book.styles.changed(style, Look(number_format="General"))

    if (settings := sheet.column_settings(source)) is not None and (width := float(settings.get("width", 0))):
        style = general(int(settings.get("style", 0)))
        for column in columns:
            sheet.set_width(column, width, style)
    for row in list(sheet.grid.rows):
        if (cell := sheet.grid.get(row, source)) and cell.style:
            blank = Cell.holding(None, general(cell.style))
            for column in columns:
                sheet.grid.put(row, column, blank)


def _add_table_columns(sheet: Sheet, table: ExcelTable, columns: range) -> None:
    """Name the new columns "Column1" and so on, as Excel does: a table's heading can't be blank."""
    listing, taken = table.root.find("{*}tableColumns"), {name.lower() for name in table.column_names}
    names = (f"Column{number}" for number in count_from(1) if f"column{number}" not in taken)
    ids = count_from(max(int(element.get("id")) for element in table.columns) + 1)
    for column, name, number in zip(columns, names, ids, strict=False):
        listing.insert(column - table.area.left, add_child(listing, "tableColumn", id=number, name=name))
        if table.has_header:
            heading = table.area.top, column
            sheet.grid.put(*heading, Cell.holding(name, style_at(sheet, *heading)))
            sheet.mark_edited([heading])
    listing.set("count", str(len(listing)))


def _drop_table_columns(book: Workbook, table: ExcelTable, is_kept: list[bool]) -> None:
    names = table.column_names
    lower = [name.lower() for name in names]

    def without(token: Token, home: Sheet | None, position: Position | None) -> str:
        is_inside = bool(home and position and table in home.tables and table.area.holds(*position))
        if not token["columns"] or (token["table"] or table.name * is_inside).lower() != table.name.lower():
            return token[0]
        ends = [lower.index(item) for item in table_specifiers(token["columns"]) if item in lower]
        if all(is_kept[end] for end in ends):
            return token[0]
        if not (kept := [at for at in range(min(ends), max(ends) + 1) if is_kept[at]]):
            return BROKEN
        old = r"\]:\[".join(re.escape(escape_column(names[end])) for end in ends)
        new = "]:[".join(escape_column(names[end]) for end in (kept[0], kept[-1]))
        columns = re.sub(rf"\[{old}\]", lambda _: f"[{new}]", token["columns"], flags=re.IGNORECASE)
        return replace_group(token, "columns", columns)

    rewrite_formulas(book, lambda formula, home, at: TOKEN.sub(lambda t: without(t, home, at), formula))
    for element, stays in zip(table.columns, is_kept, strict=False):
        if not stays:
            remove(element)
    table.root.find("{*}tableColumns").set("count", str(len(table.columns)))
