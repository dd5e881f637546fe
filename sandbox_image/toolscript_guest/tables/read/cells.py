"""Single cells and rows, for the few places that are looked at one by one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache
from typing import Any, Literal

import pandas as pd
from python_calamine import CellError

from toolscript_guest.tables.read.dates import parts_of
from toolscript_guest.tables.read.numbers import spelling_of
from toolscript_guest.tables.read.text import TEXT

Kind = Literal["text", "number", "date", "other", "missing"]

ERRORS = frozenset({"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"})
PLACEHOLDERS = frozenset(
    {"na", "n/a", "n.a.", "nan", "null", "none", "nil", "-", "--", "–", "—", "?", ".", "\\n"}
)
_STAND_INS = frozenset({"pending", "unknown", "missing", "tbd", "TBD", "tbc", "TBC"})
_ONES = str.maketrans("23456789", "11111111")
"""Texts that differ only in these digits are of one kind, so a column has few to look at."""
_NEVER_A_NAME = re.compile(r"(?i)true|false|\d\d?:\d\d(:\d\d)?|[^@\s]+@[^@\s]+\.\w+|https?://\S+")


class ErrorCell(str):
    """A cell such as #N/A. Unlike calamine's own class, it can be hashed."""


class Uncalculated(str):
    """The text of a formula whose result the file doesn't hold."""


def kind_of(value: Any) -> Kind:
    if isinstance(value, CellError | ErrorCell | Uncalculated):
        return "missing"
    if isinstance(value, str):
        if value in ERRORS or value in _STAND_INS or value.lower() in PLACEHOLDERS:
            return "missing"
        return _kind_of_shape(value.translate(_ONES)) if len(value) < 256 else "text"
    if isinstance(value, bool | time | timedelta):
        return "other"
    return "date" if isinstance(value, date) else "number"


@lru_cache(maxsize=4096)
def _kind_of_shape(text: str) -> Kind:
    if spelling_of(text):
        return "number"
    if parts_of(text):
        return "date"
    return "other" if _NEVER_A_NAME.fullmatch(text) else "text"


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return f"{value:.0f}"
    if isinstance(value, datetime) and value.time() == time() and not value.tzinfo:
        return str(value.date())
    return value.value if isinstance(value, CellError) else str(value)


def as_texts(cells: pd.Series) -> pd.Series:
    return cells.astype(object).map(as_text, na_action="ignore").astype(TEXT)


@dataclass(frozen=True)
class Row:
    number: int
    """As a spreadsheet shows it."""
    cells: dict[int, Any]
    """The cells that aren't blank, by column."""

    @classmethod
    def of(cls, number: int, cells: Iterable[tuple[int, Any]]) -> "Row":
        filled = {}
        for at, cell in cells:
            if type(cell) is str:
                if text := cell.strip():
                    filled[at] = text
            elif not pd.isna(cell):
                filled[at] = cell
        return cls(number, filled)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def kinds(self) -> dict[int, Kind]:
        return {at: kind_of(cell) for at, cell in self.cells.items()}

    @cached_property
    def texts(self) -> dict[int, str]:
        return {at: " ".join(as_text(cell).split()) for at, cell in self.cells.items()}

    @cached_property
    def is_words(self) -> bool:
        return all(kind_of(cell) == "text" for cell in self.cells.values())

    @property
    def first(self) -> str:
        return next(iter(self.texts.values()))


def rows_of(body: pd.DataFrame) -> list[Row]:
    grid = body.to_numpy(dtype=object).tolist()
    columns = body.columns.tolist()
    return [Row.of(n, zip(columns, cells, strict=True)) for n, cells in zip(body.index, grid, strict=True)]


def typed_columns(rows: list[Row]) -> dict[int, Kind]:
    """The columns in which most of these rows hold one kind of thing, other than words."""
    seen: dict[int, list[Kind]] = {}
    for row in rows:
        for at, kind in row.kinds.items():
            if kind != "missing":
                seen.setdefault(at, []).append(kind)
    usual = {at: max(sorted(set(kinds)), key=kinds.count) for at, kinds in seen.items()}
    return {
        at: kind for at, kind in usual.items() if kind != "text" and seen[at].count(kind) > len(seen[at]) / 2
    }
