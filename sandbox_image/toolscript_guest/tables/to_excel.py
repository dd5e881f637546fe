"""Changes to pandas' two xlsx writers: text stays text, nothing is cut, and `Formula` works.

This loads while pandas is being imported, maybe by one of its own neighbours, so it imports them late.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pandas.io.excel import ExcelWriter
from pandas.io.excel._openpyxl import OpenpyxlWriter
from pandas.io.excel._xlsxwriter import XlsxWriter

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, MAX_ROWS
from toolscript_guest.tables.formula import Formula


class _Text(str):
    """Text that XlsxWriter must take for neither a formula nor a link."""


@dataclass(frozen=True, slots=True)
class _Live:
    """A formula as the file holds it."""

    text: str
    is_array: bool


@cache
def guard_excel_writers() -> None:
    for engine in (XlsxWriter, OpenpyxlWriter):
        _guard_values(engine)
        _guard_cells(engine)
        _calculate_on_close(engine)


def _guard_values(engine: Any) -> None:
    def value_with_format(writer: Any, value: Any) -> tuple[Any, str | None]:
        if isinstance(value, _Live):
            return value if engine is XlsxWriter else f"={value.text}", None
        value, number_format = ExcelWriter._value_with_fmt(writer, value)
        if isinstance(value, date) and not 1900 < value.year < 9999:
            # The engines get the ends of Excel's calendar wrong, and databases use those for "no date".
            value, _ = _values().to_scalar(value)
        if isinstance(value, str) and value:
            return _Text(value) if engine is XlsxWriter else _openpyxl_text(value), number_format
        return value, number_format

    engine._value_with_fmt = value_with_format


def _openpyxl_text(text: str) -> Any:
    text = _values().escape_controls(text)
    if text[0] not in "=#":
        return text
    from openpyxl.cell.rich_text import CellRichText

    # The only kind of text that openpyxl takes for neither a formula nor an error code.
    return CellRichText(text)


def _guard_cells(engine: Any) -> None:
    write_cells = engine._write_cells

    @wraps(write_cells)
    def guarded(
        writer: Any, cells: Any, sheet_name: Any = None, startrow: int = 0, startcol: int = 0, **options: Any
    ) -> None:
        if engine is XlsxWriter:
            name = writer._get_sheet_name(sheet_name)
            sheet = writer.book.get_worksheet_by_name(name) or writer.book.add_worksheet(name)
            sheet.add_write_handler(_Text, type(sheet).write_string)
            sheet.add_write_handler(_Live, _write_formula)
        write_cells(
            writer, _within_limits(cells, startrow, startcol), sheet_name, startrow, startcol, **options
        )

    engine._write_cells = guarded


def _within_limits(cells: Iterable[Any], top: int, left: int) -> Iterator[Any]:
    import numpy as np

    from toolscript_guest.tables.excel.spelling import FillDown

    values, formulas = _values(), FillDown()
    for cell in cells:
        if top + cell.row >= MAX_ROWS or left + cell.col >= MAX_COLUMNS:
            raise TableError(f"Excel holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Write a .csv file.")
        value = values.plain(cell.val) if isinstance(cell.val, np.integer | np.float32) else cell.val
        if isinstance(value, Formula):
            stored = formulas.at(cell.row, cell.col, value)
            value = _Live(stored.text, stored.is_array)
        elif isinstance(value, str) or (isinstance(value, int | Decimal) and not values.fits_number(value)):
            value, _ = values.to_scalar(value)
        cell.val = value
        yield cell


@cache
def _values() -> ModuleType:
    return import_module("toolscript_guest.tables.excel.values")


def _write_formula(sheet: Any, row: int, column: int, stored: _Live, style: Any = None) -> Any:
    if stored.is_array:
        return sheet.write_dynamic_array_formula(row, column, row, column, stored.text, style, "")
    return sheet.write_formula(row, column, stored.text, style, "")


def _calculate_on_close(engine: Any) -> None:
    """Left alone, XlsxWriter saves 0 as each formula's result, and openpyxl saves none."""

    def close(writer: Any) -> None:
        name = getattr(writer._handles.handle, "name", None)
        is_ours = bool(writer._handles.created_handles)
        has_formulas = (
            _blank_formula_results(writer.book) if engine is XlsxWriter else _has_formulas(writer.book)
        )
        ExcelWriter.close(writer)
        if has_formulas and is_ours and isinstance(name, str | os.PathLike):
            from toolscript_guest.tables.write.calculating import save_formula_values

            save_formula_values(Path(name))

    engine.close = close


def _blank_formula_results(book: Any) -> bool:
    found = False
    for sheet in book.worksheets():
        for row in sheet.table.values():
            for column, cell in row.items():
                if hasattr(cell, "formula"):
                    found = True
                    row[column] = cell._replace(value=cell.value or "")
    return found


def _has_formulas(book: Any) -> bool:
    cells = (cell for sheet in book.worksheets for cell in getattr(sheet, "_cells", {}).values())
    return any(cell.data_type == "f" for cell in cells)
