"""Putting a program's values and formulas in cells."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from toolscript_guest.tables.edit.rewriting import rewrite_formulas
from toolscript_guest.tables.edit.spills import spill_marker
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, MAX_ROWS, Area, Position, cell_name
from toolscript_guest.tables.excel.references import TOKEN, Token, escape_column, replace_group
from toolscript_guest.tables.excel.spelling import FillDown, StoredFormula
from toolscript_guest.tables.excel.values import Scalar, escape_controls, plain, to_scalar
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.package import add_child, remove
from toolscript_guest.tables.xlsx.sheet import ExcelTable, Sheet
from toolscript_guest.tables.xlsx.styles import Look
from toolscript_guest.tables.xlsx.workbook import TRUE, Workbook

Content = StoredFormula | Cell | tuple[Scalar | None, str | None]
"""A formula, a cell that is copied as it is, or a value with the number format that it needs."""


def prepare(
    book: Workbook, sheet: Sheet, values: Iterable[tuple[Position, Any]], table: ExcelTable | None = None
) -> dict[Position, Content]:
    """Check and convert values. It changes nothing, so that a refused edit is not half made.

    `table` is the Excel table that is about to grow over the cells.
    """
    contents: dict[Position, Content] = {}
    formulas = FillDown({each.name: each.column_names for other in book.sheets for each in other.tables})
    tables = [(each.area, each.name) for each in sheet.tables]
    growing = table.name if table else ""
    for (row, column), given in values:
        if row > MAX_ROWS or column > MAX_COLUMNS:
            raise TableError(f"The values run past Excel's {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns.")
        try:
            if isinstance(given, Formula):
                around = growing or next((name for area, name in tables if area.holds(row, column)), "")
                contents[row, column] = stored = formulas.at(row, column, given, around)
                if around and stored.may_spill:
                    raise TableError(
                        f"the formula gives several values, and the table {around} can't hold a spill. "
                        "Name one row's cells, as in [@Price], or put the formula outside the table."
                    )
            else:
                value = plain(given)
                contents[row, column] = (None, None) if value is None else to_scalar(value, book.date1904)
        except TableError as error:
            raise TableError(f"{sheet.name}!{cell_name(row, column)}: {error}") from None
    return contents


def write(
    book: Workbook,
    sheet: Sheet,
    contents: dict[Position, Content],
    styles: Mapping[Position, int] | None = None,
) -> int:
    """Put prepared values in their cells, which keep their styles, and return how many formulas they replace.

    With `styles`, the cells get those instead.
    """
    _check_merges(sheet, contents)
    replaced_arrays = _arrays_replaced(sheet, contents)
    for table, column, name in _renamed_columns(sheet, contents):
        _rename_column(book, table, column, name)
        contents[table.area.top, table.area.left + column] = name, None
    for area in replaced_arrays:
        sheet.clear_results(area)
    has_arrays = any(isinstance(content, StoredFormula) and content.is_array for content in contents.values())
    marker = spill_marker(book) if has_arrays else ""
    formulas = 0
    for position, content in contents.items():
        old = sheet.grid.get(*position)
        if old and old.formula is not None:
            formulas += 1
            if old.formula and old.formula_attributes.get("t") == "shared":
                sheet.grid.unshare_formulas()
        style = styles[position] if styles else style_at(sheet, *position)
        if isinstance(content, StoredFormula):
            sheet.grid.put(*position, _formula_cell(position, content, style, marker))
        elif isinstance(content, Cell):
            sheet.grid.put(*position, content)
        else:
            sheet.grid.put(*position, _value_cell(book, *content, style))
    sheet.mark_edited(contents)
    for table in sheet.tables:
        declare_formula_columns(table, contents)
    if formulas:
        book.forget_calculation_order()
    return formulas


def check_writable(sheet: Sheet, contents: dict[Position, Content]) -> None:
    """Raise `TableError` if `write` would, for any cause but merged cells."""
    _arrays_replaced(sheet, contents)
    _renamed_columns(sheet, contents)


def declare_formula_columns(table: ExcelTable, contents: dict[Position, Content]) -> None:
    """Record the formula of each table column that was written whole, so that Excel fills it into new rows."""
    body = table.body
    for column, element in zip(body.columns, table.columns, strict=False):
        if all((row, column) in contents for row in body.rows):
            for old in element.findall("{*}calculatedColumnFormula"):
                remove(old)
            first = contents[body.top, column]
            if isinstance(first, StoredFormula) and all(
                contents[row, column] == first.moved_down(row - body.top) for row in body.rows
            ):
                order = ("calculatedColumnFormula", "totalsRowFormula", "xmlColumnPr", "extLst")
                add_child(
                    element, order[0], order, **({"array": 1} if first.is_array else {})
                ).text = first.text


def style_at(sheet: Sheet, row: int, column: int) -> int:
    """Return a cell's style. One that the file lacks has that of its row or its column."""
    if cell := sheet.grid.get(row, column):
        return cell.style
    attributes = sheet.grid.row_attributes(row)
    if attributes.get("customFormat") in TRUE:
        return int(attributes.get("s", 0))
    return next((style for columns, style in sheet.column_styles if column in columns), 0)


def _value_cell(book: Workbook, value: Scalar | None, number_format: str | None, style: int) -> Cell:
    if number_format and not book.styles.shows_date(style):
        style = book.styles.changed(style, Look(number_format=number_format))
    return Cell.holding(value, style)


def _formula_cell(position: Position, formula: StoredFormula, style: int, marker: str) -> Cell:
    attributes = Cell.holding(None, style).attributes
    if not formula.is_array:
        return Cell(attributes, "", formula.text)
    return Cell(attributes | {"cm": marker}, "", formula.text, {"t": "array", "ref": cell_name(*position)})


def _check_merges(sheet: Sheet, contents: dict[Position, Content]) -> None:
    for area in sheet.merges():
        for position in _within(area, contents):
            if position != (area.top, area.left) and contents[position] != (None, None):
                raise TableError(
                    f"{sheet.name}!{cell_name(*position)} is hidden inside the merged cells {area}. "
                    f"Set {cell_name(area.top, area.left)} instead."
                )


def _arrays_replaced(sheet: Sheet, contents: dict[Position, Content]) -> list[Area]:
    replaced = []
    for anchor, area, _ in sheet.grid.arrays():
        if anchor in contents:
            replaced.append(area)
        elif inside := _within(area, contents):
            raise TableError(
                f"{sheet.name}!{cell_name(*inside[0])} is filled by the array formula in {cell_name(*anchor)}. "
                "Change that cell instead."
            )
    return replaced


def _within(area: Area, contents: dict[Position, Content]) -> list[Position]:
    if len(contents) < len(area.rows) * len(area.columns):
        return [position for position in contents if area.holds(*position)]
    return [position for position in area.positions() if position in contents]


def _renamed_columns(sheet: Sheet, contents: dict[Position, Content]) -> list[tuple[ExcelTable, int, str]]:
    """A table's header cells must be distinct texts that match its own list, or Excel repairs the file."""
    renamed = []
    for table in sheet.tables:
        header = _within(table.area._replace(bottom=table.area.top), contents) if table.has_header else []
        names = table.column_names if header else []
        for position in header:
            content, column = contents[position], position[1] - table.area.left
            name = "" if isinstance(content, StoredFormula | Cell) or content[0] is None else str(content[0])
            if not name or name.lower() in (old.lower() for at, old in enumerate(names) if at != column):
                raise TableError(
                    f"{sheet.name}!{cell_name(*position)} names a column of the table {table.name}, "
                    "so it needs a text that no other column has."
                )
            names[column] = name
            renamed.append((table, column, name))
    return renamed


def column_name_attribute(name: str) -> str:
    return escape_controls(name).replace("\n", "_x000a_")


def _rename_column(book: Workbook, table: ExcelTable, column: int, name: str) -> None:
    old = table.column_names[column]
    table.columns[column].set("name", column_name_attribute(name))

    def renamed(token: Token) -> str:
        if (token["table"] or "").lower() != table.name.lower():
            return token[0]
        pattern = re.escape(f"[{escape_column(old)}]")
        columns = re.sub(pattern, lambda _: f"[{escape_column(name)}]", token["columns"], flags=re.IGNORECASE)
        return replace_group(token, "columns", columns)

    if name != old:
        rewrite_formulas(book, lambda formula, *_: TOKEN.sub(renamed, formula))
