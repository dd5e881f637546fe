"""Numbers as people spell them: 1,234.50  1.234,50  (12)  12-  $5  5 EUR  7%."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.shapes import Shape
from toolscript_guest.tables.read.text import UNSEEN

MOST_DIGITS = 15
"""Longer whole numbers are ids: neither a float nor a spreadsheet could hold them."""

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|KRW|TRY|AED"
MONEY = rf"(?:US|CA|AU|NZ|HK|[RCAS])?\$|[€£¥₹₩₽₺₪₫฿₱₦円元]|zł|Kč|kr\.?|Fr\.|{_CODES}"
_SPELLING = re.compile(
    rf"(?P<before>(?:[-+( ]|{MONEY})*)(?P<digits>[\d.,][\d.,' ]*?)(?P<power>[eE][-+]?\d{{1,3}})?"
    rf"(?P<after>(?:[-) %]|{MONEY})*)",
    re.ASCII,
)
_HAS_FIGURE = re.compile(r"[-−–\d]")
_ACCOUNTING_ZERO = re.compile(rf"(?:{MONEY}) *-|- +(?:{MONEY})")
_DIGITS = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}([{group}' ])\d{{3}}(?:\1\d{{3}})*"
        rf"|[1-9]\d?(?:,\d\d)+,\d{{3}}(?=\.|$)|(?=[{mark}]))"
        rf"(?:[{mark}]\d+)?"
    )
    for mark, group in (".,", ",.")
}
_SHAPE = str.maketrans("23456789−–’", "11111111--'")
_NOT_DIGIT = {mark: re.compile(rf"[^\d{mark}]") for mark in ".,"}


@dataclass(frozen=True)
class Spelling:
    """How a number is written. All the values that differ only in their digits share one."""

    marks: frozenset[str]
    """The decimal marks with which it can be read."""
    unit: str = ""
    negative: bool = False
    digits: slice | None = None
    power: slice | None = None
    is_id: bool = False
    """Reading it as a number would lose zeros, digits or a telephone's plus."""
    has_mark: bool = False


def spelling_of(text: str) -> Spelling | None:
    """None unless the text is a number."""
    if len(text) > 64 or not _HAS_FIGURE.search(text):
        return None
    return _spelling(_plain(text).translate(_SHAPE))


def possible_marks(spellings: Sequence[Spelling]) -> frozenset[str]:
    return frozenset(".,").intersection(*{spelling.marks for spelling in spellings})


def to_numbers(texts: pd.Series, spellings: Sequence[tuple[Shape, Spelling]], mark: str) -> Any:
    """The values of these shapes, as integers if all the texts are. Any other text is NaN."""
    parts = [(shape.positions, _of_shape(texts, shape, spelling, mark)) for shape, spelling in spellings]
    kinds = {part.dtype.kind for _, part in parts}
    if "f" in kinds or sum(len(part) for _, part in parts) < len(texts):
        values = np.full(len(texts), np.nan)
    else:
        values = np.empty(len(texts), object if "O" in kinds else np.int64)
    for positions, part in parts:
        values[positions] = part
    return values


def _of_shape(texts: pd.Series, shape: Shape, spelling: Spelling, mark: str) -> Any:
    if spelling.digits is None:
        return np.zeros(len(shape.positions), np.int64)
    count = sum(map(str.isdigit, shape.text))
    _, has_mark, fraction = _plain(shape.text)[spelling.digits].partition(mark)
    if spelling.power or re.search(r"[^\D01]", shape.text) or (count > MOST_DIGITS and not has_mark):
        rare = [_to_number(text, spelling, mark) for text in texts.iloc[shape.positions]]
        is_huge = type(rare[0]) is int and max(map(abs, rare)) >= 2**63
        return np.array(rare, object if is_huge else None)
    places = len(fraction) + 2 * (spelling.unit == "%")
    if count <= MOST_DIGITS:  # A float holds both sides of this division exactly, so it rounds only once.
        values = shape.number() / 10**places if places else shape.number()
    else:
        digits = np.stack(shape.digits(), axis=1).view(f"S{count}").ravel()
        values = np.strings.add(digits, b"e-%d" % places).astype(float)
    return -values if spelling.negative else values


def _to_number(text: str, spelling: Spelling, mark: str) -> int | float:
    text = _plain(text)
    digits = text[spelling.digits or slice(0)]
    if not digits.isdigit():
        digits = _NOT_DIGIT[mark].sub("", digits).replace(",", ".")
    power = int(text[spelling.power].replace("−", "-").replace("–", "-")) if spelling.power else 0
    power -= 2 * (spelling.unit == "%")
    value = float(f"{digits}e{power}") if power or "." in digits else int(digits)
    return -value if spelling.negative else value


def _plain(text: str) -> str:
    """Full-width digits and no-break spaces as ASCII. A raised footnote digit must not become a digit."""
    if text.isascii() or any(unicodedata.category(letter) == "No" for letter in text):
        return text
    return unicodedata.normalize("NFKC", text).strip(UNSEEN)


@lru_cache(maxsize=4096)
def _spelling(shape: str) -> Spelling | None:
    if _ACCOUNTING_ZERO.fullmatch(shape):
        return Spelling(frozenset(".,"), unit=shape.strip("- "))
    if not (match := _SPELLING.fullmatch(shape)):
        return None
    digits, power, around = match["digits"], match["power"], match["before"] + match["after"]
    signs = "".join(re.findall(r"[-+()]", around))
    units = re.findall(rf"%|{MONEY}", around)
    marks = frozenset(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))
    is_code = bool(power) and digits.isdigit() and power[1].isdigit()  # 12E345
    is_code |= bool(re.fullmatch(rf"(?:{_CODES})-\d+", shape))
    if not marks or is_code or len(units) > 1 or signs not in ("", "+", "-", "()") or "(" in match["after"]:
        return None
    whole = re.sub(r"\D", "", digits.split(min(marks))[0])
    is_telephone = signs == "+" and len(whole) >= 8 and not re.search("[.,]", digits)
    if len(marks) == 2 and units and units[0] in ("$", "£", "US$", "USD", "GBP") and not digits.isdigit():
        marks = frozenset(".")
    return Spelling(
        marks,
        unit="".join(units),
        negative=signs in ("-", "()"),
        digits=slice(*match.span("digits")),
        power=slice(match.start("power") + 1, match.end("power")) if power else None,
        is_id=bool(re.match(r"0\d", digits)) or len(whole) > MOST_DIGITS or is_telephone,
        has_mark=bool(re.search("[.,]", digits)),
    )
