"""Giving saved values to the formulas of a workbook file."""

import hashlib
from pathlib import Path

from toolscript_guest.tables.calculation import MOST_SECONDS, Calculator
from toolscript_guest.tables.write.replacing import replacing
from toolscript_guest.tables.xlsx.chart_caches import refresh_chart_caches
from toolscript_guest.tables.xlsx.workbook import Workbook

__all__ = ["MOST_SECONDS", "remove_placeholders", "save_calculated", "save_formula_values", "was_calculated"]

_calculated: set[bytes] = set()
"""The digests of the files that this process has calculated."""


def save_formula_values(path: Path, seconds: float = MOST_SECONDS) -> None:
    """Calculate the formulas that have no value, or all if the file asks for it, and note those that can't be.

    A file that needs nothing is left untouched.
    """
    book = Workbook(path)
    calculator = Calculator(book, seconds)
    calculator.run()
    if calculator.has_calculated:
        save_calculated(book, path)
        calculator.outcome.report(path.name)


def remove_placeholders(path: Path) -> None:
    """Take the formulas' values out of a file that asks to be calculated, and mark one that lacks some as asking."""
    book = Workbook(path)
    cells = [
        (sheet, *each) for sheet in book.sheets if sheet.may_have_formulas for each in sheet.grid.formulas()
    ]
    if book.asks_for_calculation:
        for sheet, position, cell in cells:
            sheet.clear_results(cell.area(position))
    elif all(cell.has_value for _, _, cell in cells):
        return
    book.mark_calculated(is_complete=False)
    _save(book, path)


def save_calculated(book: Workbook, path: Path) -> None:
    """Save a workbook whose formulas are up to date. If that fails, a file that was there stays as it was."""
    _save(book, path)
    _calculated.add(_digest(path))


def was_calculated(path: Path) -> bool:
    """Whether a file is just as `save_calculated` left it."""
    return _digest(path) in _calculated


def _save(book: Workbook, path: Path) -> None:
    refresh_chart_caches(book)
    with replacing(path) as draft:
        book.save(draft)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
