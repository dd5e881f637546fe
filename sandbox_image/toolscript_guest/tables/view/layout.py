"""Where things are on a sheet, for the profile of an input. Nothing here gives a cell's value."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.read.grid import Grid
from toolscript_guest.tables.view.features import look_of, rectangles
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_MOST_BLOCKS, _MOST_FORMULAS, _DEEPEST = 200, 20_000, 6


def blocks(grid: Grid) -> list[Area]:
    """Return the first of the rectangles of cells that blank rows and columns set apart."""
    if not len(grid):
        return []
    return list(islice(_blocks(grid.filled.T, int(grid.numbers[0]), min(grid.columns), 0), _MOST_BLOCKS))


def _blocks(filled: Any, top: int, left: int, depth: int) -> Iterator[Area]:
    rows, columns = _runs(filled.any(axis=1)), _runs(filled.any(axis=0))
    if len(rows) == len(columns) == 1 or depth == _DEEPEST:
        yield Area(top + rows[0][0], left + columns[0][0], top + rows[-1][1] - 1, left + columns[-1][1] - 1)
    elif len(columns) > 1:
        for start, end in columns:
            yield from _blocks(filled[:, start:end], top, left + start, depth + 1)
    else:
        for start, end in rows:
            yield from _blocks(filled[start:end], top + start, left, depth + 1)


def _runs(flags: Any) -> list[list[int]]:
    """The start and the end of each run of true flags."""
    return list(np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist())


def formula_areas(sheet: Sheet) -> list[str]:
    """Return the ranges that hold formulas. Of very many formulas, only the first are placed."""
    formulas = sheet.grid.formulas() if sheet.may_have_formulas else iter(())
    cells = {position: True for position, _ in islice(formulas, _MOST_FORMULAS)}
    return [str(area) for area, _ in rectangles(cells)] + ["further down"] * bool(next(formulas, None))


def is_marked_as_header(book: Workbook, sheet: Sheet, row: Area) -> bool:
    """Whether some cells head an Excel table or a filter, or are bold and the next few rows are not."""
    ranges = [table.area for table in sheet.tables if table.has_header]
    ranges += [Area.of(each.get("ref")) for each in sheet.grid.root.iterfind("{*}autoFilter[@ref]")]
    if any(each.top == row.top and each.left <= row.left and row.right <= each.right for each in ranges):
        return True

    def bold(number: int) -> list[bool]:
        cells = (cell for at, cell in sheet.grid.cells_of(number) if at in row.columns and not cell.is_blank)
        return ["bold" in look_of(book, cell.style).split() for cell in cells]

    return all(bold(row.top)) and not any(any(bold(row.top + down)) for down in (1, 2, 3))
