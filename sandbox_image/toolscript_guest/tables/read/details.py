"""What a sheet holds beyond the values that calamine reports."""

import re
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Details:
    """Rows are numbered from 1 and columns from 0."""

    patterns: list[tuple[int, int, str]] = field(default_factory=list)
    """Cells whose format pads them with zeros: row, column and a pattern such as 000-0000."""
    uncalculated: dict[tuple[int, int], str] = field(default_factory=dict)
    merges: list[tuple[int, int, int, int]] = field(default_factory=list)
    """Top, left, bottom and right."""
    hides_cells: bool = False
    may_be_stale: bool = False


def zero_pattern(number_format: str) -> str | None:
    """The pattern of a number format that makes ids, such as 00000 or "INV-"0000."""
    first = re.sub(r"\[[^]]*\]|_.", "", number_format.split(";")[0])
    if not re.fullmatch(r'(?:"[^"0]*"|\\[^0])*0(?:0|\\?[- /]|\\\.|"[- /.]")*0', first):
        return None
    return re.sub(r'["\\]', "", first)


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
