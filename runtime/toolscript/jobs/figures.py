"""Numbers in text, however they are spelt and rounded."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

_NUMBER = re.compile(
    r"(?<![\w.])(?:[A-Z]{3})?(?P<digits>\d+(?:[.,'’\u00a0\u202f]\d+)*(?:e[-+]?\d{1,2}\b)?)"
    r"(?: ?(?P<scale>%|(?i:percent|k|thousand|m|mn|million|b|bn|billion)\b))?"
)
_WITH_POINT = re.compile(r"(\d{1,3}(,\d{2,3})*,\d{3}|\d+)(\.\d+)?(e[-+]?\d+)?")
_WITH_COMMA = re.compile(r"(\d{1,3}(\.\d{3})+|\d+)(,\d+)?")
_LIST_MARKER = re.compile(r"(?m)^[ \t#*|]*\d{1,2}[.)] ")
_SCALES = {"%": 0.01, "p": 0.01, "k": 1e3, "t": 1e3, "m": 1e6, "b": 1e9}
_SMALL = 100


class Figure(NamedTuple):
    """A number as it is written, and each value that it may stand for, with how far rounding may have moved it."""

    text: str
    values: list[tuple[float, float]]


class Numbers:
    """All the numbers in a text. Signs are left out, since prose turns them into words."""

    def __init__(self, text: str) -> None:
        self._values = sorted({value for figure in figures_in(text) for value, _ in figure.values})

    def __contains__(self, figure: Figure) -> bool:
        for value, rounding in figure.values:
            margin = rounding + value * 1e-12
            at = bisect_left(self._values, value - margin)
            if at < len(self._values) and self._values[at] <= value + margin:
                return True
        return False


def figures_in(text: str) -> Iterator[Figure]:
    for found in _NUMBER.finditer(text):
        digits = re.sub(r"['’\u00a0\u202f]", "", found["digits"])
        has_point = _WITH_POINT.fullmatch(digits)
        spellings = [digits.replace(",", "")] if has_point else []
        if _WITH_COMMA.fullmatch(digits) and not (has_point and "," in digits):
            spellings.append(digits.replace(".", "").replace(",", "."))
        if spellings:
            scale = _SCALES[found["scale"][0].lower()] if found["scale"] else None
            yield Figure(found[0], [value for each in spellings for value in _values(each, scale)])
        else:  # a date such as 31.01.2027, or numbers with only commas between them
            yield from figures_in(digits.replace("," if "," in digits else ".", " "))


def figures_from(answer: str, printed: str, task: str) -> list[Figure]:
    """The figures of an answer that programs had printed, and that aren't simply the task's own."""
    numbers, given = Numbers(printed), Numbers(task)
    figures = {figure.text: figure for figure in figures_in(_LIST_MARKER.sub("", answer))}
    return [figure for figure in figures.values() if figure in numbers and exactly(figure) not in given]


def exactly(figure: Figure) -> Figure:
    return Figure(figure.text, [(value, 0.0) for value, _ in figure.values])


def _values(spelling: str, scale: float | None) -> Iterator[tuple[float, float]]:
    value, exponent = float(spelling), int(Decimal(spelling).as_tuple().exponent)
    # A small whole number is a count. Any number near it would pass for its source.
    rounding = 0.0 if exponent == 0 and value < _SMALL and scale is None else 0.5 * 10.0**exponent
    yield value, rounding
    if scale is not None:
        yield value * scale, rounding * scale
