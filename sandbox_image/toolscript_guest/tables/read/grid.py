"""The cells of a sheet, held by column, and single rows for the few places that are looked at one by one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from enum import IntEnum
from functools import cached_property, lru_cache
from types import NoneType
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, Position
from toolscript_guest.tables.excel.values import ERROR_CODES, CellError
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.text.dates import is_date
from toolscript_guest.tables.text.numbers import spelling_of, to_numbers
from toolscript_guest.tables.text.shapes import Texts, buffers_of
from toolscript_guest.tables.text.vocabulary import words

MOST_CELLS = 30_000_000
EPOCH, MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)

PLACEHOLDERS = words("placeholder")
_STAND_INS = {spelt for word in words("stand_in") for spelt in (word, word.upper())}
_ONES = str.maketrans("23456789", "11111111")
_NEVER_A_NAME = re.compile(r"(?i)true|false|\d\d?:\d\d(:\d\d)?|[^@\s]+@[^@\s]+\.\w+|https?://\S+")
_BATCH = 128

Kind = Literal["text", "number", "date", "other", "missing"]
"""What a cell looks like, whether it is stored as text or with a type."""


class Stored(IntEnum):
    """How a file stores a cell. A date is in milliseconds since 1970, and a time or duration in milliseconds."""

    BLANK = 0
    TEXT = 1
    NUMBER = 2
    BOOLEAN = 3
    DATE = 4
    TIME = 5
    DURATION = 6
    ERROR = 7
    FORMULA = 8
    """The text of a formula that has no value."""


_VALUES: dict[Stored, Callable[[str, float], Any]] = {
    Stored.NUMBER: lambda _, number: number,
    Stored.BOOLEAN: lambda _, number: bool(number),
    Stored.DATE: lambda _, number: EPOCH + number * MILLISECOND,
    Stored.TIME: lambda _, number: (EPOCH + number * MILLISECOND).time(),
    Stored.DURATION: lambda _, number: number * MILLISECOND,
    Stored.ERROR: lambda text, _: CellError(text),
    Stored.FORMULA: lambda text, _: Formula(text),
}
"""How a cell's text and number become a Python value, unless it is plain text."""


class Column:
    """Cells as arrays: how each is `Stored`, its text, and its number unless all are text or blank."""

    def __init__(self, stored: Any, texts: Texts, numbers: Any = None) -> None:
        self.stored, self.texts, self.numbers = stored, texts, numbers
        self._parsed: dict[str, Any] = {}

    @classmethod
    def of_texts(cls, strings: Any) -> Self:
        """Make a column from an Arrow array of strings with no nulls."""
        _, bounds = buffers_of(strings)
        return cls((bounds[1:] > bounds[:-1]).view(np.uint8), Texts(strings))

    @classmethod
    def of(cls, values: Iterable[Any]) -> Self:
        """Make a column from Python values. One of a type that no cell has becomes text."""
        cells = np.fromiter(values, object)
        stored, numbers = np.zeros(len(cells), np.uint8), np.zeros(len(cells))
        texts = np.full(len(cells), "", object)
        types = np.fromiter(map(type, cells), object, len(cells))
        for kind in set(types) - {NoneType}:
            at = np.flatnonzero(types == np.array([kind]))
            if kind is str:
                stored[at], texts[at] = cells[at] != "", cells[at]
            elif kind is float or (kind is int and abs(cells[at]).max() <= 2**53):
                numbers[at] = cells[at]
                stored[at] = np.where(np.isnan(numbers[at]), Stored.BLANK, Stored.NUMBER)
            else:
                stored[at], texts[at], numbers[at] = zip(*map(_to_cell, cells[at]), strict=True)
        return cls(stored, Texts.of(texts), numbers)

    @classmethod
    def joined(cls, columns: Sequence["Column"]) -> Self:
        """Put columns that have numbers end to end."""
        stored, texts, numbers = zip(*((c.stored, c.texts.values, c.numbers) for c in columns), strict=True)
        return cls(np.concatenate(stored), Texts(pa.concat_arrays(texts)), np.concatenate(numbers))

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by a slice or an array of positions."""
        numbers = None if self.numbers is None else self.numbers[rows]
        return type(self)(self.stored[rows], self.texts[rows], numbers)

    @cached_property
    def filled(self) -> Any:
        """For each cell, whether it holds more than white space."""
        return self.texts.filled if self.numbers is None else self.texts.filled | (self.stored > Stored.TEXT)

    @cached_property
    def stripped(self) -> Texts:
        """The texts, without white space around them."""
        return self.texts.stripped()

    def parsed(self, mark: str) -> Any:
        """Return `to_numbers` of the texts. Both the search for totals and the typing need it."""
        if mark not in self._parsed:
            self._parsed[mark] = to_numbers(self.stripped, mark)
        return self._parsed[mark]

    def values(self, rows: Any = slice(None)) -> list[Any]:
        """Return the cells, or those at some positions, as Python values. A blank is an empty string."""
        strings = self.texts.values
        texts = list((strings[rows] if isinstance(rows, slice) else strings.take(rows)).to_pylist())
        if self.numbers is None:
            return texts
        cells = zip(self.stored[rows].tolist(), texts, self.numbers[rows].tolist(), strict=True)
        return [_VALUES[kind](text, number) if kind in _VALUES else text for kind, text, number in cells]


@dataclass(frozen=True)
class Row:
    """One row's cells that aren't blank, by column number. Text is stripped."""

    number: int
    cells: dict[int, Any]
    is_prose: bool = False
    """Whether a space starts each cell after the first, as when a sentence is split at its commas."""

    @classmethod
    def of(cls, number: int, cells: Iterable[tuple[int, Any]]) -> Self:
        """Make a row from pairs of a column and a value."""
        filled = {at: cell for at, cell in cells if type(cell) is not str or cell.strip()}
        is_prose = {type(cell) is str and cell[0] == " " for cell in [*filled.values()][1:]} == {True}
        return cls(number, {at: c.strip() if type(c) is str else c for at, c in filled.items()}, is_prose)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def kinds(self) -> dict[int, Kind]:
        """What each cell looks like."""
        return {at: kind_of(cell) for at, cell in self.cells.items()}

    @cached_property
    def texts(self) -> dict[int, str]:
        """Each cell as one line of text."""
        return {at: " ".join(cell_text(cell).split()) for at, cell in self.cells.items()}

    @cached_property
    def is_words(self) -> bool:
        """Whether every cell is plain text."""
        return all(kind_of(cell) == "text" for cell in self.cells.values())

    @property
    def first(self) -> str:
        """The first cell's text."""
        return next(iter(self.texts.values()))


@dataclass(frozen=True)
class Grid:
    """Columns of equal length by their numbers, and each row's number. Both count from 1, as in a spreadsheet."""

    numbers: Any
    columns: dict[int, Column]

    @classmethod
    def of(cls, values: Mapping[Position, Any]) -> Self:
        """Make a grid from Python values by row and column."""
        rows, columns = np.array(list(values), np.int64).reshape(-1, 2).T
        return cls.of_cells(rows, columns, Column.of(values.values()))

    @classmethod
    def of_cells(cls, rows: Any, columns: Any, cells: Column) -> Self:
        """Lay out cells, given each one's row and column. The grid is cut to those that aren't blank."""
        used = np.flatnonzero(cells.stored)
        if not len(used):
            return cls(np.arange(0), {})
        if len(used) < len(cells):
            rows, columns = rows[used], columns[used]
        top, left = int(rows.min()), int(columns.min())
        height, width = int(rows.max()) - top + 1, int(columns.max()) - left + 1
        check_cells(height, width)
        cells = Column.joined([cells, Column.of([None])])
        places = np.full((width, height), len(cells) - 1, np.int32)
        places[columns - left, rows - top] = used
        return cls(np.arange(top, top + height), {at: cells[each] for at, each in enumerate(places, left)})

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by a slice or an array of positions."""
        return type(self)(self.numbers[rows], {at: column[rows] for at, column in self.columns.items()})

    @cached_property
    def filled(self) -> Any:
        """For each column, whether each row has a value in it."""
        return np.array([column.filled for column in self.columns.values()], bool)

    @cached_property
    def widths(self) -> Any:
        """For each row, how many of its cells have a value."""
        return self.filled.sum(axis=0, dtype=np.int32)

    def within(self, area: Area) -> Self:
        """Return the part of the grid that lies in an area."""
        columns = {at: column for at, column in self.columns.items() if area.left <= at <= area.right}
        start, end = self.numbers.searchsorted([area.top, area.bottom + 1])
        return type(self)(self.numbers, columns)[start:end]

    def keeping(self, flags: Any) -> Self:
        """Return the rows whose flag is true."""
        count = int(np.count_nonzero(flags))
        if count == len(self):
            return self
        return self[slice(count) if flags[:count].all() else np.flatnonzero(flags)]  # A slice copies nothing.

    def without(self, numbers: Sequence[int]) -> Self:
        """Return the grid without the rows that have these numbers."""
        return self.keeping(~np.isin(self.numbers, numbers)) if numbers else self

    def rows(self, positions: Any) -> list[Row]:
        """Return the rows of a slice, or at some positions."""
        positions = positions if isinstance(positions, slice) else np.asarray(positions, np.int64)
        values = zip(*(column.values(positions) for column in self.columns.values()), strict=True)
        numbered = zip(self.numbers[positions].tolist(), values, strict=False)
        return [Row.of(number, zip(self.columns, cells, strict=True)) for number, cells in numbered]

    def each_row(self, positions: Any = None) -> Iterator[Row]:
        """Yield the rows at some positions, or all that aren't blank, making only a few at a time."""
        if positions is None:
            positions = np.flatnonzero(np.any([column.stored for column in self.columns.values()], axis=0))
        for start in range(0, len(positions), _BATCH):
            yield from filter(None, self.rows(positions[start : start + _BATCH]))


def by_position(rows: Iterable[Iterable[Any]], top: int = 1, left: int = 1) -> dict[Position, Any]:
    """Return the values of some rows by row and column. `top` and `left` place the first."""
    return {(n, at): value for n, row in enumerate(rows, top) for at, value in enumerate(row, left)}


def check_cells(rows: int, columns: int) -> None:
    """Raise `TableError` if a grid of this size is past the limit."""
    if rows * columns > MOST_CELLS:
        raise TableError(
            f"its cells span {rows:,} rows by {columns:,} columns, past the limit of {MOST_CELLS:,} cells. "
            "Delete stray cells far from the table, or split the file."
        )


def kind_of(value: Any) -> Kind:
    """Return what a cell's value, or a shape, looks like."""
    if isinstance(value, CellError | Formula):
        return "missing"
    if isinstance(value, str):
        return _kind_of_text(value.translate(_ONES)) if len(value) < 256 else "text"
    if isinstance(value, bool | time | timedelta):
        return "other"
    return "date" if isinstance(value, date) else "number"


def usual_kinds(rows: list[Row]) -> dict[int, Kind]:
    """Return the columns in which most of these rows hold one kind of thing, other than words."""
    seen = Counter((at, kind) for row in rows for at, kind in row.kinds.items() if kind != "missing")
    filled = Counter(at for at, _ in seen.elements())
    return {at: kind for (at, kind), count in seen.items() if kind != "text" and count > filled[at] / 2}


def cell_text(value: Any) -> str:
    """Return a cell's value as text, with no needless ".0" or midnight."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return f"{value:.0f}"
    if isinstance(value, timedelta) and value.days < 0:
        return f"-{-value}"
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


@lru_cache(maxsize=4096)
def _kind_of_text(text: str) -> Kind:
    if text in ERROR_CODES or text in _STAND_INS or text.lower() in PLACEHOLDERS:
        return "missing"
    if spelling_of(text):
        return "number"
    if is_date(text):
        return "date"
    return "other" if _NEVER_A_NAME.fullmatch(text) else "text"


def _to_cell(value: Any) -> tuple[Stored, str, float]:
    match value:
        case CellError():
            return Stored.ERROR, value, 0
        case bool():
            return Stored.BOOLEAN, "", value
        case int() if abs(value) <= 2**53:
            return Stored.NUMBER, "", value
        case datetime() if not value.tzinfo:
            return Stored.DATE, "", (value - EPOCH) / MILLISECOND
        case date() if not isinstance(value, datetime):
            return Stored.DATE, "", (value - EPOCH.date()) / MILLISECOND
        case time() if not value.tzinfo:
            return Stored.TIME, "", (datetime.combine(EPOCH, value) - EPOCH) / MILLISECOND
        case timedelta():
            return Stored.DURATION, "", value / MILLISECOND
    return Stored.FORMULA if isinstance(value, Formula) else Stored.TEXT, str(value), 0
