"""From a sheet to the table on it, and from that to a DataFrame."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.notes import SeriousNote
from toolscript_guest.tables.excel.addresses import Position, column_letters
from toolscript_guest.tables.read.columns import typed_frame
from toolscript_guest.tables.read.grid import Column, Grid, Stored, kind_of
from toolscript_guest.tables.read.header import Header, column_names, find_header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.rows import data_rows
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.wording import cells_named, some
from toolscript_guest.tables.text.numbers import MONEY
from toolscript_guest.tables.text.vocabulary import any_word

_SCALES = {"thousands": "[kK]", "ten thousands": "万", "millions": "[mM][mMn]?", "billions": "[bB]n?"}
_SCALES |= {"lakhs": "L", "crores": "[cC]r"}
"""Apart from its words, each scale has letters that stand beside a currency."""
_THOUSANDS = r"(?<![\d.,])(?<!\d[ '’])000(?:['’]?s)?(?![\w,.-])|\b(?:x ?|[iI]n )1[,.]?000s?\b(?![,.]\d)|T€"
_CAPTION_LENGTH = 120
"""A longer text is prose, in which "millions" says nothing of a table's figures."""


@dataclass(frozen=True)
class Table:
    """A sheet's header and data rows, not yet typed."""

    sheet: Sheet
    header: Header
    body: Grid
    columns: dict[str, int]
    """The number of each column that has a name or a value, by its name in the frame."""

    @property
    def header_row(self) -> int | None:
        """The number of the header's last row."""
        return self.header.rows[-1].number if self.header.rows else None

    @property
    def rows(self) -> list[int]:
        """The numbers of the rows of data, without blank rows and totals."""
        return list(self.body.numbers.tolist())

    def to_frame(self, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
        """Give each column its type. Raises `TableError` if a column can't have the type that is asked for."""
        body = _with_merges_filled(self.body, self.sheet, notes)
        notes += map(SeriousNote, self._gaps_in_figures(body))
        if not len(body):
            notes.append("There is a header but no data rows.")
        elif _labels_groups(body.columns[first := min(body.columns)]):
            notes.append(f"Column {column_letters(first)} may label only a group's first row: .ffill() it.")
        columns = {name: body.columns[at] for name, at in self.columns.items()}
        return typed_frame(columns, body.numbers, self.sheet, overrides, notes)

    def _gaps_in_figures(self, body: Grid) -> Iterator[str]:
        if errors := _cells_stored_as(Stored.ERROR, body):
            yield f"Error cells such as #N/A became blanks, so sums miss them: {cells_named(errors, 20)}."
        if formulas := cells_named(_cells_stored_as(Stored.FORMULA, body)):
            yield f"Formulas that have no saved value and can't be calculated are left as text: {formulas}."
        if mixed := [at for at in self.columns.values() if len(self.sheet.units.get(at, ())) > 1]:
            yield (
                f"Do NOT sum column {some(mixed, column_letters)} as it is: its cells' formats show different "
                "currencies, or Dr and Cr, which the numbers lack. openpyxl gives each cell's number_format."
            )


def find_table(sheet: Sheet, overrides: Overrides, notes: list[str]) -> Table:
    """Find the first table on a sheet. Raises `TableError` if there is none, or it looks truncated."""
    grid = sheet.grid.within(overrides.area)
    header = find_header(grid, overrides, notes)
    below = grid.within(overrides.area._replace(top=header.start))
    body, footer = data_rows(below, header, sheet, overrides, notes)
    around = {f"Row {row.number}": [*row.texts.values()] for row in (*header.titles, *footer)}
    around["Text beside the table"] = [text for text in sheet.captions if len(text) <= _CAPTION_LENGTH]
    notes += [
        SeriousNote(f"{place} suggests that figures are in {scale}. They were NOT multiplied.")
        for place, texts in around.items()
        for scale in _scales_named(texts)
    ]
    used = [at for at, column in body.columns.items() if at in header.names or column.filled.any()]
    gaps = [left + 1 for left, right in pairwise(used) if right > left + 1]
    if gaps and overrides.range is None:
        cause = f"Blank column {some(gaps, column_letters)} splits the data"
        risk = "there may be more than one table, side by side"
        notes.append(SeriousNote(f"{cause}, so {risk}. All were read as one: pass range= to read each."))
    return Table(sheet, header, body, dict(zip(column_names(header, used, notes), used, strict=True)))


def _scales_named(texts: Iterable[str]) -> Iterator[str]:
    """A title or footnote such as "EUR '000" changes what every figure means."""
    for scale, letters in _SCALES.items() if (text := "\n".join(texts)) else ():
        patterns = [rf"(?i)(?<!\d )(?<![\da-zа-я百]){any_word(scale)}(?![a-zа-я])"]
        patterns += [rf"(?:{MONEY}) ?{letters}\b|(?<![\w.]){letters} ?(?:{MONEY})"]
        if any(re.search(each, text) for each in patterns + [_THOUSANDS] * (scale == "thousands")):
            yield scale


def _with_merges_filled(body: Grid, sheet: Sheet, notes: list[str]) -> Grid:
    """A label merged down several rows belongs to each. An amount doesn't, or it would count twice."""
    sources: dict[int, Any] = defaultdict(lambda: np.arange(len(body)))
    filled, left_alone = list[Position](), list[Position]()
    for top, at, bottom, _ in sheet.merges:
        start, end = body.numbers.searchsorted([top, bottom + 1])
        if end - start < 2 or body.numbers[start] != top or at not in body.columns:
            continue
        [value] = body.columns[at].values(slice(start, start + 1))
        if isinstance(value, float) or (kind_of(value) == "number" and not sheet.has_types):
            left_alone.append((top, at))
        elif value != "":
            sources[at][start:end] = start
            filled.append((top, at))
    if filled:
        notes.append(f"Merged labels at {cells_named(filled)} were repeated in each row that they span.")
    if left_alone:
        notes.append(f"Merged numbers at {cells_named(left_alone)} are in their first row only.")
    return replace(body, columns=body.columns | {at: body.columns[at][rows] for at, rows in sources.items()})


def _cells_stored_as(stored: Stored, body: Grid) -> list[Position]:
    typed = ((at, column) for at, column in body.columns.items() if column.numbers is not None)
    return [(row, at) for at, column in typed for row in body.numbers[column.stored == stored].tolist()]


def _labels_groups(column: Column) -> bool:
    """Reports print a group's label once, and a grouping by that column would drop the rows below it."""
    if not (column.filled[0] and 1 < np.count_nonzero(column.filled) <= len(column) * 0.6):
        return False
    labels = column.values(np.flatnonzero(column.filled))
    return len(set(labels)) == len(labels)
