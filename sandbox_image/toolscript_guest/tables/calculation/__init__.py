"""Giving formulas their values. A value is the one that Excel would give, or it is left out.

`calculator` chooses what to calculate, with the help of `formulas` and `dependents`. `translation` rewrites each
formula for the `engines`, and `agreement` runs them and compares their results.
"""

from pathlib import Path

from toolscript_guest.tables.calculation.calculator import MOST_SECONDS, Calculator
from toolscript_guest.tables.excel.addresses import Position
from toolscript_guest.tables.xlsx.cell import Value
from toolscript_guest.tables.xlsx.workbook import Workbook

__all__ = ["MOST_SECONDS", "Calculator", "formula_values"]


def formula_values(path: Path) -> dict[str, dict[Position, Value]]:
    """Return the value of each cell that a formula fills, by sheet name, then row and column from 1.

    A formula that can't be calculated has None. Dates are serial numbers. The file is not changed.

    Raises:
        TableError: The file is damaged.
    """
    book = Workbook(path)
    Calculator(book).run()
    return {
        sheet.name: {
            position: book.value(sheet.grid.get(*position))
            for anchor, cell in (sheet.grid.formulas() if sheet.may_have_formulas else ())
            for position in (cell.array.positions() if cell.array else [anchor])
        }
        for sheet in book.sheets
    }
