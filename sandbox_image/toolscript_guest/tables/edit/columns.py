"""Adding a column to the table on a sheet."""

from collections.abc import Sized
from dataclasses import replace
from typing import Any

import pandas as pd

from toolscript_guest.tables.edit.records import Records
from toolscript_guest.tables.edit.writing import (
    Content,
    column_name_attribute,
    declare_formula_columns,
    prepare,
    style_at,
    write,
)
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, Position, cell_name
from toolscript_guest.tables.excel.number_formats import check_number_format
from toolscript_guest.tables.excel.references import TOKEN, replace_group, sheet_of
from toolscript_guest.tables.excel.values import plain
from toolscript_guest.tables.write.columns import look_of
from toolscript_guest.tables.write.frames import column_values
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.package import Element, add_child
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.styles import Look
from toolscript_guest.tables.xlsx.workbook import Workbook


def add_column(
    book: Workbook, sheet: Sheet, records: Records, name: str, values: Any, number_format: str | None
) -> Records:
    """Add a column after the table's last, and return the table with it."""
    if (header_row := records.header_row) is None:
        raise TableError(
            f"No header was found on {sheet.name!r}. Pass header_row=, as for read_table, or use set."
        )
    column = records.area.right + 1
    table = records.table if records.table and records.table.area.right == column - 1 else None
    if pd.api.types.is_list_like(values) and not isinstance(values, Sized):
        values = list(values)
    widened = replace(records, columns=records.columns | {name: column})
    if pd.api.types.is_list_like(values) and len(values) != len(records.rows):
        records = replace(records, rows=records.rows + records.rows_below)
    values = _one_for_each_row(values, records)
    _check_room(sheet, records, header_row, name, column)
    if number_format is not None:
        check_number_format(number_format)
    look = look_of(name, values, number_format)
    cells = [((row, column), value) for row, value in zip(records.rows, look.fitted(values), strict=True)]
    contents = prepare(book, sheet, [((header_row, column), name), *cells], table)
    write(book, sheet, contents, _neighbours_styles(book, sheet, contents, look.number_format))
    sheet.set_width(column, look.width)
    if table:
        _widen_table(table.root, name)
        declare_formula_columns(table, contents)
    _widen_filter(sheet, header_row, column)
    _widen_names(book, sheet, header_row, column)
    return widened


def _one_for_each_row(values: Any, records: Records) -> list[Any]:
    count = len(records.rows)
    if isinstance(values, dict | set | pd.DataFrame):
        raise TableError("Give a column's values as a list or a Series, in the order of the rows.")
    if isinstance(values, pd.Series):
        # The index of a frame that was sorted after reading still says which row each value belongs to.
        is_reordered = values.index.dtype.kind == "i" and sorted(values.index) == list(range(count))
        values = column_values(values.sort_index() if is_reordered else values)
    values = [plain(v) for v in values] if pd.api.types.is_list_like(values) else [plain(values)] * count
    if len(values) != count:
        raise TableError(
            f"There are {len(values):,} values for {count:,} rows of data under the header in row "
            f"{records.header_row}. Give one for each row that read_table returns, with the same "
            "header_row= or range=."
        )
    return list(values)


def _check_room(sheet: Sheet, records: Records, header_row: int, name: str, column: int) -> None:
    if not name.strip():
        raise TableError("A column needs a name.")
    for other, at in records.columns.items():
        if other.lower() == name.lower():
            first = cell_name(records.area.top, at)
            raise TableError(f"There is a column {other!r} already. To overwrite it, use set from {first}.")
    for row in (header_row, *records.rows):
        if (cell := sheet.grid.get(row, column)) and not cell.is_blank:
            raise TableError(f"The new column would overwrite {sheet.name}!{cell_name(row, column)}.")


def _neighbours_styles(
    book: Workbook, sheet: Sheet, contents: dict[Position, Content], code: str | None
) -> dict[Position, int]:
    """Give each new cell the font, fill and borders of the one to its left, but its own number format."""
    styles, found = book.styles, dict[Position, int]()
    for row, column in contents:
        style = (sheet.grid.get(row, column - 1) or Cell()).style
        if found:  # The header comes first.
            wanted = code or styles.number_format(style_at(sheet, row, column))
            if wanted != styles.number_format(style):
                style = styles.changed(style, Look(number_format=wanted, align="general"))
        found[row, column] = style
    return found


def _widen_table(table: Element, name: str) -> None:
    columns = table.find("{*}tableColumns")
    number = max(int(column.get("id")) for column in columns) + 1
    add_child(columns, "tableColumn", id=number, name=column_name_attribute(name))
    columns.set("count", str(len(columns)))
    for element in (table, *table.iterfind("{*}autoFilter")):
        element.set("ref", str(_wider(Area.of(element.get("ref")))))


def _widen_filter(sheet: Sheet, header_row: int, column: int) -> None:
    """Sorting through a filter that left the new column out would part its values from their rows."""
    for element in sheet.grid.root.iterfind("{*}autoFilter[@ref]"):
        area = Area.of(element.get("ref"))
        if (area.top, area.right) == (header_row, column - 1):
            element.set("ref", str(_wider(area)))


def _widen_names(book: Workbook, sheet: Sheet, header_row: int, column: int) -> None:
    """Excel keeps the filter's range and the print area as names."""
    for name in book.defined_names():
        token = TOKEN.fullmatch(name.text or "")
        is_ours = name.get("name") in ("_xlnm._FilterDatabase", "_xlnm.Print_Area")
        if is_ours and token and token["area"] and sheet_of(token) == sheet.name:
            area = Area.of(token["area"])
            if area.right == column - 1 and header_row in area.rows:
                name.text = replace_group(token, "area", _wider(area).absolute())


def _wider(area: Area) -> Area:
    return area._replace(right=area.right + 1)
