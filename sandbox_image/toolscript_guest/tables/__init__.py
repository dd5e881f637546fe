"""Spreadsheet functions that every program has. Each loads on first use, since pandas is slow to import."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolscript_guest.tables.edit import edit_workbook
    from toolscript_guest.tables.edit.book import Book
    from toolscript_guest.tables.errors import TableError
    from toolscript_guest.tables.excel.values import CellError
    from toolscript_guest.tables.formula import Formula
    from toolscript_guest.tables.read import read_table
    from toolscript_guest.tables.view import compare_workbooks, view_workbook
    from toolscript_guest.tables.write import write_table

__all__ = [
    "Book",
    "CellError",
    "Formula",
    "TableError",
    "compare_workbooks",
    "edit_workbook",
    "read_table",
    "view_workbook",
    "write_table",
]

_MODULES = {
    "Book": "edit.book",
    "CellError": "excel.values",
    "Formula": "formula",
    "TableError": "errors",
    "compare_workbooks": "view",
    "edit_workbook": "edit",
    "read_table": "read",
    "view_workbook": "view",
    "write_table": "write",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
