"""Giving saved values to the formulas of a workbook that was just written."""

from pathlib import Path


def save_formula_values(path: Path) -> None:
    # Imported late, as the engine is heavy and most tables have no formulas.
    from toolscript_guest.tables.edit.book import calculate_file

    calculate_file(path)
