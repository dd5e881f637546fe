"""Workbooks: which sheet, and its cells as the person who saved it sees them."""

import gc
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.details import Details
from toolscript_guest.tables.read.formats import check_cells, damaged, encrypted
from toolscript_guest.tables.read.ods import ods_details
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet, as_shown, read_sheet
from toolscript_guest.tables.read.wording import quoted, some
from toolscript_guest.tables.read.xls import xls_details
from toolscript_guest.tables.read.xlsx import xlsx_details

_DETAILS = {"xlsx": xlsx_details, "xls": xls_details, "ods": ods_details}
_COVER_NAME = re.compile(r"(?i)notes?|read ?me|cover( page| sheet)?|about|info|instructions|contents")


class Workbook:
    def __init__(self, source: Path | IO[bytes], kind: str) -> None:
        self.source, self.kind = source, kind
        with _explained():
            if isinstance(source, Path):
                with source.open("rb") as stream:  # Given a path, calamine would trust its extension.
                    self.book = CalamineWorkbook.from_filelike(stream)
            else:
                source.seek(0)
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
        return as_shown(Sheet(name, cells, top + 1, left, details))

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


def _is_cover(sheet: Sheet) -> bool:
    height, width = sheet.cells.shape
    if height > 30 or width > 2:
        return False
    prose = sum(isinstance(cell, str) and len(cell.split()) > 4 for cell in sheet.cells.flat)
    return bool(_COVER_NAME.fullmatch(sheet.name)) or (width == 1 and (height == 1 or prose >= height / 2))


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
