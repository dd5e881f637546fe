"""Giving formulas their values. A value is the one that Excel would give, or it is left out."""

from pathlib import Path

from toolscript_guest.tables.calculation.recalculation import Calculator
from toolscript_guest.tables.excel.addresses import Position
from toolscript_guest.tables.excel.values import Scalar
from toolscript_guest.tables.xlsx.cell import ErrorValue
from toolscript_guest.tables.xlsx.workbook import Workbook


def formula_values(path: Path) -> dict[str, dict[Position, Scalar | None]]:
    """Return the value of each cell that a formula fills, by sheet name, then row and column from 1.

    A formula that can't be calculated has None. Dates are serial numbers. The file is not changed.

    Raises:
        TableError: The file is damaged.
    """
    book = Workbook(path)
    Calculator(book).run()
    values: dict[str, dict[Position, Scalar | None]] = {}
    for sheet in book.sheets:
        values[sheet.name] = {}
        for anchor, cell in sheet.grid.formulas() if sheet.may_have_formulas else ():
            for position in cell.array.positions() if cell.array else (anchor,):
                value = book.value(sheet.grid.get(*position))
                values[sheet.name][position] = None if isinstance(value, ErrorValue) else value
    return values
