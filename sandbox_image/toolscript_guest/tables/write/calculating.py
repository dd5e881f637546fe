"""Giving saved values to the formulas of a workbook that was just written."""

from importlib.util import find_spec
from pathlib import Path

from toolscript_guest.notes import note


def can_edit_workbooks() -> bool:
    return all(find_spec(library) for library in ("formualizer", "lxml"))


def save_formula_values(path: Path) -> None:
    if not can_edit_workbooks():
        note(
            f"The formulas in {path.name} have no saved values until a spreadsheet opens the file. "
            "Calculating them here needs 'toolscript[data]'."
        )
        return
    from toolscript_guest.tables.edit.book import calculate_file

    calculate_file(path)
