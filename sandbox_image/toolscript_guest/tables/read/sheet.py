"""The table in one sheet's cells."""

from dataclasses import dataclass
from datetime import date
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CellError

from toolscript_guest.notes import Grave
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.cells import ErrorCell, Uncalculated
from toolscript_guest.tables.read.details import Details, padded, summing_rows
from toolscript_guest.tables.read.formats import check_cells
from toolscript_guest.tables.read.grid import head_of, table_of
from toolscript_guest.tables.read.header import Header, find_header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.parsing import Habits
from toolscript_guest.tables.read.rows import data_rows
from toolscript_guest.tables.read.text import TEXT
from toolscript_guest.tables.read.wording import cells_named, column_letters, some


@dataclass(frozen=True)
class Sheet:
    name: str
    cells: Any
    """A two-dimensional array of objects, None where blank. `top` and `left` place its first cell."""
    top: int
    left: int
    details: Details


def find_table(sheet: Sheet, overrides: Overrides, notes: list[str]) -> tuple[Header, Body]:
    """The header and the data rows, not yet typed."""
    header = find_header(head_of(sheet.cells, overrides.area, sheet.top, sheet.left), overrides, notes)
    below = sheet.cells[header.start - sheet.top :]
    body = Body.of(dict(enumerate(map(_column, below.T), sheet.left)), header.start, overrides.area)
    return header, data_rows(body, header, overrides, notes, summing_rows(sheet.details))


def read_sheet(sheet: Sheet, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    header, body = find_table(sheet, overrides, notes)
    body = _without_errors(_with_merges_filled(body, sheet.details, notes), notes)
    if mixed := [
        at for at, units in sorted(sheet.details.units.items()) if len(units) > 1 and at in body.cells
    ]:
        notes.append(
            Grave(
                f"Do NOT sum column {some(mixed, column_letters)} as it is: its cells' formats show different "
                "currencies, or Dr and Cr, which the numbers lack. openpyxl gives each cell's number_format."
            )
        )
    if sheet.details.hides_cells:
        notes.append("The sheet has hidden or filtered rows or columns. They were read too.")
    if sheet.details.may_be_stale:
        notes.append("The workbook calculates only on request, so its formulas' saved values may be stale.")
    return table_of(body, header, overrides, notes, Habits(has_types=True))


def as_shown(sheet: Sheet) -> Sheet:
    """With the zeros that formats add, and with formulas in place of results that were never saved."""
    cells, top, left = sheet.cells, sheet.top, sheet.left
    if formulas := sheet.details.uncalculated:
        rows, columns = zip(*formulas, *([(top, left)] if cells.size else []), strict=True)
        top, left = min(rows), min(columns)
        height = max(max(rows) + 1, sheet.top + cells.shape[0]) - top
        width = max(max(columns) + 1, sheet.left + cells.shape[1]) - left
        check_cells(height, width)
        cells = np.empty((height, width), object)
        if sheet.cells.size:
            cells[sheet.top - top :, sheet.left - left :][: len(sheet.cells), : sheet.cells.shape[1]] = (
                sheet.cells
            )
        for (row, column), formula in formulas.items():
            cells[row - top, column - left] = Uncalculated(formula)
    for row, column, pattern in sheet.details.patterns:
        if 0 <= row - top < cells.shape[0] and 0 <= column - left < cells.shape[1]:
            cells[row - top, column - left] = padded(cells[row - top, column - left], pattern)
    return Sheet(sheet.name, cells, top, left, sheet.details)


def _column(cells: Any) -> pd.Series:
    """Text alone and numbers alone get their own types at once, which makes every later step fast."""
    cells = cells.copy()
    types = set(map(type, cells)) - {NoneType}
    if types == {float}:
        return pd.Series(cells.astype(float), copy=False)
    if types == {str}:
        cells[cells == ""] = None
        return pd.Series(cells, dtype=TEXT, copy=False)
    if str in types:
        cells[[type(cell) is str and not cell.strip() for cell in cells]] = None
    if CellError in types:
        cells[:] = [ErrorCell(cell.value) if type(cell) is CellError else cell for cell in cells]
    return pd.Series(cells, dtype=object, copy=False)


def _with_merges_filled(body: Body, details: Details, notes: list[str]) -> Body:
    """A label merged down several rows belongs to each. An amount doesn't, or it would count twice."""
    tall = [(top, at, bottom) for top, at, bottom, _ in details.merges if bottom > top]
    tall = [(top, at, bottom) for top, at, bottom in tall if at in body.cells and top in body.rows]
    columns = {at: body.cells[at].to_numpy(copy=True) for at in {at for _, at, _ in tall}}
    filled, left_alone = [], []
    for top, at, bottom in tall:
        start, end = body.rows.searchsorted([top, bottom + 1])
        if isinstance(value := columns[at][start], str | date):
            columns[at][start:end] = value
            filled.append((top, at))
        elif pd.notna(value):
            left_alone.append((top, at))
    if filled:
        notes.append(f"Merged labels at {cells_named(filled)} were repeated in each row that they span.")
    if left_alone:
        notes.append(f"Merged numbers at {cells_named(left_alone)} are in their first row only.")
    return body.replacing(columns)


def _without_errors(body: Body, notes: list[str]) -> Body:
    errors, formulas, columns = list[tuple[int, int]](), list[tuple[int, int]](), {}
    for at, column in body.cells.items():
        if column.dtype == object and {ErrorCell, Uncalculated} & set(map(type, column.to_numpy())):
            types = column.map(type)
            errors += [(row, at) for row in body.rows[types.eq(ErrorCell)]]
            formulas += [(row, at) for row in body.rows[types.eq(Uncalculated)]]
            columns[at] = np.where(types.eq(ErrorCell), None, column.to_numpy())
    if errors:
        notes.append(
            Grave(f"Error cells such as #N/A became blanks, so sums miss them: {cells_named(errors, 20)}.")
        )
    if formulas:
        notes.append(
            Grave(
                f"Formulas with no saved value are given as their text: {cells_named(formulas)}. "
                "Work the values out, or recalculate the workbook and save it."
            )
        )
    return body.replacing(columns)
