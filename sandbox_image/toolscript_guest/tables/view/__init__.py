"""Looking at a workbook without changing it: as text, as a picture, cell by cell, or beside another."""

from toolscript_guest.tables.view.cells import evaluate, find, formula, picture
from toolscript_guest.tables.view.files import compare_workbooks, view_workbook
from toolscript_guest.tables.view.text import describe

__all__ = ["compare_workbooks", "describe", "evaluate", "find", "formula", "picture", "view_workbook"]
