"""A workbook's cells, and what their number formats make of them: dates, padded ids, or money."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from toolscript_guest.tables.excel.addresses import Position
from toolscript_guest.tables.excel.number_formats import shown_as
from toolscript_guest.tables.read.grid import Column, Grid, Stored
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.text.numbers import MONEY
from toolscript_guest.tables.text.shapes import Texts

_UNIT = re.compile(rf"({MONEY}|(?<![A-Za-z])(?:Dr|Cr|DR|CR)\b)")
_SYMBOLS = {"EUR": "€", "USD": "$", "GBP": "£"}
_DAY = 86_400_000
_LAST_DAY = 2_958_466


@dataclass(frozen=True)
class Cells:
    """A sheet's cells in any order, as arrays."""

    rows: Any
    columns: Any
    styles: Any
    values: Column

    @classmethod
    def of(cls, values: Mapping[Position, Any], styles: Any) -> Self:
        """Make cells from Python values by row and column."""
        rows, columns = np.array(list(values), np.int32).reshape(-1, 2).T
        return cls(rows, columns, np.asarray(styles, np.int32), Column.of(values.values()))

    def to_sheet(self, codes: Sequence[str], date1904: bool = False, **facts: Any) -> Sheet:
        """Lay the cells out as their formats show them. Styles index `codes`, and `facts` go to the `Sheet`."""
        styles = np.where(self.styles < len(codes), self.styles, 0)
        shown = _as_shown(self.values, styles, codes, date1904)
        units = _shown_units(shown, self.columns, styles, codes)
        return Sheet(Grid.of_cells(self.rows, self.columns, shown), has_types=True, units=units, **facts)


def _as_shown(cells: Column, styles: Any, codes: Sequence[str], date1904: bool) -> Column:
    stored, texts, numbers = cells.stored.copy(), cells.texts, cells.numbers.copy()
    is_number = stored == Stored.NUMBER
    shown = np.array([Stored[shown_as(code).upper()] for code in codes], np.uint8).take(styles)
    timed = np.flatnonzero(is_number & (shown != Stored.NUMBER))
    timed = timed[abs(numbers[timed]) < _LAST_DAY]
    stored[timed], numbers[timed] = _as_times(numbers[timed], shown[timed], date1904)
    patterns = [_zero_pattern(code) for code in codes]
    if any(patterns):
        is_padded = np.array(list(map(bool, patterns))).take(styles) & is_number & (numbers >= 0)
        is_padded &= (numbers == np.floor(numbers)) & np.isfinite(numbers)
        pairs = zip(numbers[is_padded].tolist(), styles[is_padded].tolist(), strict=True)
        ids = Texts.of([_padded(int(number), patterns[style]) for number, style in pairs])
        stored[is_padded] = Stored.TEXT
        texts = Texts(pc.replace_with_mask(texts.values, is_padded, ids.values))
    return Column(stored, texts, numbers)


def _shown_units(cells: Column, columns: Any, styles: Any, codes: Sequence[str]) -> dict[int, set[str]]:
    """By column, the currencies, or the Dr and Cr, that formats show, if the workbook has several."""
    units, found = [_unit(code) for code in codes], dict[int, set[str]]()
    if len(set(units) - {""}) > 1:
        pairs = (columns.astype(np.int64) * len(codes) + styles)[cells.stored == Stored.NUMBER]
        for column, style in (divmod(pair, len(codes)) for pair in np.unique(pairs).tolist()):
            found.setdefault(column, set()).update(filter(None, [units[style]]))
    return found


def _as_times(days: Any, shown: Any, date1904: bool) -> tuple[Any, Any]:
    """How day numbers are `Stored` under formats of dates and times, and their values."""
    milliseconds = np.rint(days * _DAY)
    is_off_clock = (days < 0) | ((days >= 1) & (days < 366))
    is_duration = (shown == Stored.DURATION) | ((shown == Stored.TIME) & is_off_clock)
    stored = np.where(milliseconds < _DAY, np.where(days < 0, Stored.NUMBER, Stored.TIME), Stored.DATE)
    stored[is_duration] = Stored.DURATION
    day_of_1970 = 24_107 if date1904 else 25_569 - (days < 60)  # Excel counts a 29 February 1900.
    values = np.where(stored == Stored.DATE, milliseconds - day_of_1970 * _DAY, milliseconds)
    return stored, np.where(stored == Stored.NUMBER, days, values)


def _zero_pattern(code: str) -> str:
    """The pattern of a format that makes ids, such as 00000 or "INV-"0000, or else nothing."""
    first = re.sub(r"\[[^]]*\]|_.", "", code.split(";")[0])
    is_padding = re.fullmatch(r'(?:"[^"0]*"|\\[^0])*0(?:0|\\?[- /]|\\\.|"[- /.]")*0', first)
    return re.sub(r'["\\]', "", first) if is_padding else ""


def _padded(number: int, pattern: str) -> str:
    places = pattern.count("0")
    digits = f"{number:0{places}}"
    if places == len(pattern):
        return digits
    spare = len(digits) - places + 1
    parts = iter([digits[:spare], *digits[spare:]])
    return "".join(next(parts) if letter == "0" else letter for letter in pattern)


def _unit(code: str) -> str:
    first = code.split(";")[0]
    found = re.search(r"\[\$([^]-]+)", first) or _UNIT.search(re.sub(r'\[[^]]*\]|[_*].|["\\]', "", first))
    return _SYMBOLS.get(found[1].strip(), found[1].strip()) if found else ""
