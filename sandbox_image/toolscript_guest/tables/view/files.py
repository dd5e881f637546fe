"""`view_workbook` and `compare_workbooks`, which take paths."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Position, cell_name
from toolscript_guest.tables.read import identify
from toolscript_guest.tables.view.cells import cell_value, filled_cells, formula_at
from toolscript_guest.tables.view.text import NO_VALUE, describe
from toolscript_guest.tables.xlsx.workbook import Workbook


def view_workbook(
    path: str | os.PathLike[str], sheet: str | int | None = None, cells: str | None = None
) -> str:
    """Return an xlsx or xlsm workbook as text that is short enough to print.

    Each sheet is a grid with row numbers and column letters, followed by its formulas, formats, merges, rules
    and so on. A long sheet shows its first rows, its last, and those that are unlike the rest.

    Args:
        path: The file, which is not changed.
        sheet: A sheet's name, or its position from 0. By default, all are shown.
        cells: A range such as "A1:F40", of `sheet` or else of the first sheet.

    Raises:
        TableError: The file can't be opened, or has no such sheet or cells.
    """
    book = _open(Path(path))
    if not book.asks_for_calculation and NO_VALUE not in (text := describe(book, sheet, cells)):
        return text
    return describe(_calculated(book), sheet, cells)


def compare_workbooks(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> pd.DataFrame:
    """Return the cells that differ between two workbooks, as a frame of `sheet`, `cell`, `old` and `new`.

    Where the formula changed, `old` and `new` hold the formula of a cell that has one. Otherwise they hold the
    values, with None for a blank. Sheets are matched by name. Formats are not compared.

    Raises:
        TableError: A file can't be opened.
    """
    books = _calculated(_open(Path(old))), _calculated(_open(Path(new)))
    names = dict.fromkeys(sheet.name for book in books for sheet in book.sheets)
    rows = [(name, *change) for name in names for change in _changes(*books, name)]
    return pd.DataFrame(rows, columns=["sheet", "cell", "old", "new"], dtype=object)


def _open(path: Path) -> Workbook:
    try:
        if (kind := identify(path)) != "xlsx":
            raise TableError(f"only xlsx and xlsm can be viewed or compared, not {kind}. Use read_table.")
        return Workbook(path)
    except TableError as error:
        raise TableError(f"{path.name}: {error}") from None
    except OSError as error:
        raise TableError(f"{path}: can't be opened: {error.strerror}. Check the path.") from None


def _calculated(book: Workbook) -> Workbook:
    """Give values to the formulas that lack them, or to all if the workbook asks for it."""
    from toolscript_guest.tables.calculation import Calculator  # It loads the engines.

    Calculator(book).run()
    return book


def _changes(old: Workbook, new: Workbook, name: str) -> Iterator[tuple[str, Any, Any]]:
    before, after = _contents(old, name), _contents(new, name)
    for position in sorted(before.keys() | after.keys()):
        (old_formula, old_value), (new_formula, new_value) = (
            side.get(position, (None, None)) for side in (before, after)
        )
        if old_formula != new_formula:
            yield cell_name(*position), old_formula or old_value, new_formula or new_value
        elif not _is_same(old_value, new_value):
            yield cell_name(*position), old_value, new_value


def _contents(book: Workbook, name: str) -> dict[Position, tuple[str | None, Any]]:
    return {
        position: (formula_at(sheet, position, cell), cell_value(book, cell))
        for sheet in book.sheets
        if sheet.name == name
        for position, cell in filled_cells(sheet)
    }


def _is_same(old: Any, new: Any) -> bool:
    if {type(old), type(new)} <= {int, float}:
        return math.isclose(old, new, rel_tol=9e-16)  # Writers differ in the 17th digit.
    return type(old) is type(new) and bool(old == new)
