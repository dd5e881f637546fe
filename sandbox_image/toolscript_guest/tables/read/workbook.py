"""Workbooks: which sheet, and its cells as the person who saved it sees them."""

import gc
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.cells import ErrorCell, Uncalculated
from toolscript_guest.tables.read.details import Details, padded
from toolscript_guest.tables.read.formats import check_cells, damaged, encrypted
from toolscript_guest.tables.read.grid import crop, head_of, table_of
from toolscript_guest.tables.read.header import find_header
from toolscript_guest.tables.read.ods import ods_details
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.rows import data_rows
from toolscript_guest.tables.read.wording import cells_named, quoted, some
from toolscript_guest.tables.read.xls import xls_details
from toolscript_guest.tables.read.xlsx import xlsx_details

_DETAILS = {"xlsx": xlsx_details, "xls": xls_details, "ods": ods_details}
_COVER_NAME = re.compile(r"(?i)notes?|read ?me|cover( page| sheet)?|about|info|instructions|contents")


@dataclass(frozen=True)
class Sheet:
    name: str
    cells: Any
    """A two-dimensional array of objects, None where blank. `top` and `left` place its first cell."""
    top: int
    left: int
    details: Details


class Workbook:
    def __init__(self, source: Path | IO[bytes], kind: str) -> None:
        self.source, self.kind = source, kind
        with _explained():
            if isinstance(source, Path):
                with source.open("rb") as stream:  # Given a path, calamine would trust its extension.
                    self.book = CalamineWorkbook.from_filelike(stream)
            else:
                self.book = CalamineWorkbook.from_filelike(source)
        sheets = [sheet for sheet in self.book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.hidden = {sheet.name for sheet in sheets if sheet.visible != SheetVisibleEnum.Visible}

    def label(self, name: str) -> str:
        return quoted(name) + " (hidden)" * (name in self.hidden)

    def load(self, name: str) -> Sheet:
        with _explained(), _collector_paused():
            details = _DETAILS[self.kind](self.source, name) if self.kind in _DETAILS else Details()
            has_merges = self.kind in ("xls", "xlsb")
            sheet = self.book.get_sheet_by_name(name, load_merged_cells=has_merges)
            check_cells(sheet.height, sheet.width)
            rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
            cells = np.empty((len(rows), len(rows[0]) if rows else 0), object)
            if rows:
                cells[:] = rows
            del rows
        if has_merges:
            details.merges.extend((a + 1, b, c + 1, d) for (a, b), (c, d) in sheet.merged_cell_ranges)
        top, left = sheet.start or (0, 0)
        return _as_shown(Sheet(name, cells, top + 1, left, details))

    def choose(self, wanted: str | int | None) -> Sheet:
        """The sheet asked for, or the first visible one that is more than a cover page."""
        if wanted is not None:
            return self.load(self._named(wanted))
        fallback = None
        for name in sorted(self.names, key=lambda name: name in self.hidden):
            if fallback and name in self.hidden:
                break
            sheet = self.load(name)
            if sheet.cells.size and not _is_cover(sheet):
                return sheet
            fallback = fallback or (sheet if sheet.cells.size else None)
        if fallback is None:
            raise TableError("there is no data: every sheet is empty.")
        return fallback

    def _named(self, wanted: str | int) -> str:
        if isinstance(wanted, int) and -len(self.names) <= wanted < len(self.names):
            return self.names[wanted]
        alike = [name for name in self.names if name.strip().casefold() == str(wanted).strip().casefold()]
        if not alike:
            raise TableError(
                f"no sheet of cells is {wanted!r}. There are {some(self.names, self.label, 30)}."
            )
        return str(wanted) if wanted in alike else alike[0]


def read_workbook(
    file: Path, kind: str, wanted: str | int | None, overrides: Overrides, notes: list[str]
) -> pd.DataFrame:
    book = Workbook(file, kind)
    sheet = book.choose(wanted)
    others = [name for name in book.names if name != sheet.name]
    if others and not isinstance(wanted, str):
        notes.append(
            f"Read sheet {book.label(sheet.name)}. Other sheets (pass sheet=): {some(others, book.label)}."
        )
    return read_sheet(sheet, overrides, notes)


def read_sheet(sheet: Sheet, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    header = find_header(head_of(sheet.cells, overrides.area, sheet.top, sheet.left), overrides, notes)
    below = sheet.cells[header.start - sheet.top :]
    index = pd.RangeIndex(header.start, header.start + len(below))
    columns = {at: _column(cells, index) for at, cells in enumerate(below.T, sheet.left)}
    body = data_rows(crop(pd.DataFrame(columns, copy=False), overrides.area), header, overrides, notes)
    body = _with_merges_filled(body, sheet.details, notes)
    body = _without_errors(body, notes)
    if sheet.details.hides_cells:
        notes.append("The sheet has hidden or filtered rows or columns. They were read too.")
    return table_of(body, header, overrides, notes)


def _column(cells: Any, index: pd.Index) -> pd.Series:
    """With the cells that hold only white space blank."""
    cells = cells.copy()
    types = set(map(type, cells))
    if str in types:
        cells[[type(cell) is str and not cell.strip() for cell in cells]] = None
    if CellError in types:
        cells[:] = [ErrorCell(cell.value) if type(cell) is CellError else cell for cell in cells]
    return pd.Series(cells, index, dtype=object, copy=False)


def _as_shown(sheet: Sheet) -> Sheet:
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


def _is_cover(sheet: Sheet) -> bool:
    height, width = sheet.cells.shape
    if height > 30 or width > 2:
        return False
    prose = sum(isinstance(cell, str) and len(cell.split()) > 4 for cell in sheet.cells.flat)
    return bool(_COVER_NAME.fullmatch(sheet.name)) or (width == 1 and (height == 1 or prose >= height / 2))


def _with_merges_filled(body: pd.DataFrame, details: Details, notes: list[str]) -> pd.DataFrame:
    """A label merged down several rows belongs to each. An amount doesn't, or it would count twice."""
    tall = [merge for merge in details.merges if merge[2] > merge[0] and merge[1] in body]
    tall = [merge for merge in tall if merge[0] in body.index]
    filled, left_alone = [], []
    columns = {at: body[at].to_numpy(copy=True) for at in {merge[1] for merge in tall}}
    for top, at, bottom, _ in tall:
        start, end = body.index.searchsorted([top, bottom + 1])
        if isinstance(value := columns[at][start], str | date):
            columns[at][start:end] = value
            filled.append((top, at))
        elif value is not None:
            left_alone.append((top, at))
    if filled:
        notes.append(f"Merged labels at {cells_named(filled)} were repeated in each row that they span.")
    if left_alone:
        notes.append(
            f"Merged numbers at {cells_named(left_alone)} are only in their first row; ffill() if ids."
        )
    return _replaced(body, columns)


def _without_errors(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    errors, formulas, columns = list[tuple[int, int]](), list[tuple[int, int]](), {}
    for at, column in body.items():
        if column.dtype != object or not {ErrorCell, Uncalculated} & set(map(type, column.to_numpy())):
            continue
        types = column.map(type)
        errors += [(row, at) for row in body.index[types.eq(ErrorCell)]]
        formulas += [(row, at) for row in body.index[types.eq(Uncalculated)]]
        columns[at] = np.where(types.eq(ErrorCell), None, column.to_numpy())
    if errors:
        notes.append(
            f"Error cells (such as #N/A) became blanks, so sums leave them out: {cells_named(errors)}."
        )
    if formulas:
        notes.append(
            f"Formulas with no saved value are given as their text: {cells_named(formulas)}. "
            "Work the values out, or recalculate the workbook and save it."
        )
    return _replaced(body, columns)


def _replaced(body: pd.DataFrame, columns: dict[int, Any]) -> pd.DataFrame:
    body = body.copy(deep=False)
    for at, cells in columns.items():
        body[at] = pd.Series(cells, body.index, dtype=object)
    return body


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise encrypted() from None
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError, EOFError, KeyError) as error:
        if "limit" in str(error):
            raise TableError(f"it is too large ({error}). Delete stray cells far from the table.") from None
        raise damaged(error) from None
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # Rust's, which can't be imported and is no Exception.
            raise damaged("its structure is broken") from None
        raise


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The collector would walk the rows again and again as they are made, and they hold no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
