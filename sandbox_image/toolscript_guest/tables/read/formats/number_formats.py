"""What a workbook's number formats say of its numbers: which are dates, padded ids or in some currency."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from toolscript_guest.tables.read.grid import Column, Stored
from toolscript_guest.tables.text.numbers import MONEY
from toolscript_guest.tables.text.shapes import Texts

BUILT_IN = {
    **dict.fromkeys(
        (*range(14, 18), 22, *range(27, 32), 34, 35, 36, *range(50, 59), 71, 72, 73, 74, 77, 81), "d"
    ),
    **dict.fromkeys((*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80), "h:mm"),
    **dict.fromkeys((46, 79), "[h]:mm"),
}
"""Stand-ins for the formats of dates and times that a file gives only by number. Their look varies by locale."""

_UNIT = re.compile(rf"({MONEY}|(?<![A-Za-z])(?:Dr|Cr|DR|CR)\b)")
_SYMBOLS = {"EUR": "€", "USD": "$", "GBP": "£"}
_DAY = 86_400_000
_LAST_DAY = 2_958_466


def as_shown(cells: Column, styles: Any, codes: Sequence[str], date1904: bool = False) -> Column:
    """Return cells with their numbers as what their formats show. `styles` index `codes`, one for each cell."""
    stored, texts, numbers = cells.stored.copy(), cells.texts, cells.numbers.copy()
    is_number = stored == Stored.NUMBER
    shown = np.array([_stored_as(code) for code in codes], np.uint8).take(styles)
    timed = np.flatnonzero(is_number & (shown != Stored.NUMBER))
    timed = timed[abs(numbers[timed]) < _LAST_DAY]
    stored[timed], numbers[timed] = _as_times(numbers[timed], shown[timed], date1904)
    patterns = [_zero_pattern(code) for code in codes]
    if any(patterns):
        is_padded = np.array(list(map(bool, patterns))).take(styles) & is_number & (numbers >= 0)
        is_padded &= (numbers == np.floor(numbers)) & np.isfinite(numbers)
        pairs = zip(numbers[is_padded].tolist(), styles[is_padded].tolist(), strict=True)
        ids = Texts.of([_padded(int(number), patterns[style]) for number, style in pairs])
        stored[is_padded], texts = (
            Stored.TEXT,
            Texts(pc.replace_with_mask(texts.values, is_padded, ids.values)),
        )
    return Column(stored, texts, numbers)


def shown_units(cells: Column, columns: Any, styles: Any, codes: Sequence[str]) -> dict[int, set[str]]:
    """Return by column the currencies, or the Dr and Cr, that formats show, if the workbook has several."""
    units, found = [_unit(code) for code in codes], dict[int, set[str]]()
    if len(set(units) - {""}) > 1:
        pairs = (columns.astype(np.int64) * len(codes) + styles)[cells.stored == Stored.NUMBER]
        for column, style in (divmod(pair, len(codes)) for pair in np.unique(pairs).tolist()):
            found.setdefault(column, set()).update(filter(None, [units[style]]))
    return found


def _stored_as(code: str) -> Stored:
    bare = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^]]*\]|general|standard', "", code.lower()).split(";")[0]
    if "[" in bare:
        return Stored.DURATION
    has_time = re.search("[hs]", bare)
    if re.search("[dy]|aaa", bare) or ("m" in bare and not has_time):
        return Stored.DATE
    return Stored.TIME if has_time else Stored.NUMBER


def _as_times(days: Any, shown: Any, date1904: bool) -> tuple[Any, Any]:
    """How day numbers are `Stored` under formats of dates and times, and their values."""
    milliseconds = np.rint(days * _DAY)
    stored = np.select(
        [
            (shown == Stored.DURATION)
            | ((shown == Stored.TIME) & ((days < 0) | ((days >= 1) & (days < 366)))),
            days < 0,
            milliseconds < _DAY,
        ],
        [Stored.DURATION, Stored.NUMBER, Stored.TIME],
        Stored.DATE,
    )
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
