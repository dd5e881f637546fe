"""What a sheet holds beyond the values that calamine reports."""

import re
from dataclasses import dataclass, field
from typing import Any

from toolscript_guest.tables.read.numbers import MONEY
from toolscript_guest.tables.read.wording import column_letters

_UNIT = re.compile(rf"({MONEY}|(?<![A-Za-z])(?:Dr|Cr|DR|CR)\b)")
_SUM = re.compile(r"(?i)=\+?(?:SUM\(|SUBTOTAL\((?:9|109), ?)\$?([A-Z]+)\$?\d+:\$?\1\$?(\d+)\)")
_SYMBOLS = {"EUR": "€", "USD": "$", "GBP": "£"}


@dataclass
class Details:
    """Rows are numbered from 1 and columns from 0."""

    patterns: list[tuple[int, int, str]] = field(default_factory=list)
    """Cells whose format pads them with zeros: row, column and a pattern such as 000-0000."""
    units: dict[int, set[str]] = field(default_factory=dict)
    """By column, the currencies or the marks of debit and credit that its cells' formats show."""
    uncalculated: dict[tuple[int, int], str] = field(default_factory=dict)
    merges: list[tuple[int, int, int, int]] = field(default_factory=list)
    """Top, left, bottom and right."""
    hides_cells: bool = False
    may_be_stale: bool = False


def summing_rows(details: Details) -> list[int]:
    """The rows with a formula that sums the cells above it, but has no saved result to check."""
    rows = {
        row
        for (row, at), formula in details.uncalculated.items()
        if (match := _SUM.fullmatch(formula))
        and match[1].upper() == column_letters(at)
        and int(match[2]) < row
    }
    return sorted(rows)


def zero_pattern(number_format: str) -> str | None:
    """The pattern of a number format that makes ids, such as 00000 or "INV-"0000."""
    first = re.sub(r"\[[^]]*\]|_.", "", number_format.split(";")[0])
    if not re.fullmatch(r'(?:"[^"0]*"|\\[^0])*0(?:0|\\?[- /]|\\\.|"[- /.]")*0', first):
        return None
    return re.sub(r'["\\]', "", first)


def shown_unit(number_format: str) -> str | None:
    """The currency, or the Dr or Cr, that a number format shows beside every number."""
    first = number_format.split(";")[0]
    marked = re.search(r"\[\$([^]-]+)", first)
    found = marked or _UNIT.search(re.sub(r'\[[^]]*\]|[_*].|["\\]', "", first))
    return _SYMBOLS.get(found[1].strip(), found[1].strip()) if found else None


def padded(value: Any, pattern: str) -> Any:
    """A whole number as its pattern shows it. Anything else is left as it is."""
    if type(value) not in (int, float) or value < 0 or value % 1:
        return value
    places = pattern.count("0")
    digits = f"{int(value):0{places}}"
    if places == len(pattern):
        return digits
    spare = len(digits) - places + 1
    return (
        pattern.replace("{", "{{")
        .replace("}", "}}")
        .replace("0", "{}")
        .format(digits[:spare], *digits[spare:])
    )
