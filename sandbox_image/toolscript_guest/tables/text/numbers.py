"""Text to numbers, as people spell them: 1,234.50  1.234,50  (12)  12-  950,-  $5  5 EUR  7%."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.tables.excel.values import MAX_DIGITS
from toolscript_guest.tables.text.shapes import STRING, UNSEEN, Texts, null_unless

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|KRW|TRY|AED"
    "|ARS|CLP|COP|IDR|ILS|MYR|PHP|RON|RUB|SAR|THB|TWD|UAH|VND"
)
MONEY = rf"(?:US|CA|AU|NZ|HK|NT|[RCAS])?\$|[€£¥₹₩₽₺₪₫฿₱₦₴円元]|zł|Kč|kr\.?|Fr\.|Rs\.?|Rp|{_CODES}"
"""A regular expression for a currency's sign or code."""
RAISED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

_SPELLING = re.compile(
    rf"(?P<before>(?:[-+( ]|{MONEY})*)(?P<digits>[\d.,][\d.,' ]*?)(?P<power>[eE][-+]?\d{{1,3}})?"
    rf"(?P<after>(?:[-) %]|{MONEY})*)",
    re.ASCII,
)
_HAS_FIGURE = re.compile(r"[-−–\d]")
_ACCOUNTING_ZERO = re.compile(rf"(?:{MONEY}) *-|- +(?:{MONEY})")
_NO_CENTS = re.compile(r"(?<=\d)([.,])--?(?![\d.,'])")
_DIGITS = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}([{group}' ])\d{{3}}(?:\1\d{{3}})*"
        rf"|[1-9]\d?(?:,\d\d)+,\d{{3}}(?=\.|$)|(?=[{mark}]))"
        rf"(?:[{mark}]\d+)?"
    )
    for mark, group in (".,", ",.")
}
_PUNCTUATION = str.maketrans("−–’", "--'", UNSEEN)
_ONES = str.maketrans("23456789", "11111111")
_RAISED = str.maketrans("0123456789", RAISED_DIGITS)
_BOTH_MARKS = frozenset(".,")


@dataclass(frozen=True)
class Spelling:
    """How a number is written. All the values of one shape share it."""

    marks: frozenset[str]
    """The decimal marks with which it can be read."""
    digits: str = ""
    """The shape of its digits and separators. It is empty for a dash that stands for zero, as in "$ -"."""
    unit: str = ""
    """A currency, or %."""
    is_negative: bool = False
    has_power: bool = False
    has_ornaments: bool = True
    """Whether anything is around its digits, apart from a unit and a leading minus."""
    is_id: bool = False
    """Whether reading it as a number would lose zeros, digits or a telephone's plus."""

    @property
    def has_mark(self) -> bool:
        """Whether it has a point or a comma."""
        return not _BOTH_MARKS.isdisjoint(self.digits)


def spelling_of(text: str) -> Spelling | None:
    """Return how a text or a shape spells a number, or None if it isn't one."""
    if len(text) > 64 or not _HAS_FIGURE.search(text):
        return None
    return _spelling(_plain(text).translate(_ONES))


def raised(text: str) -> str:
    """Return superscript text with its digits raised, so that 12 with the footnote 1 isn't read as 121."""
    return text.translate(_RAISED)


def possible_marks(spellings: Iterable[Spelling | None]) -> frozenset[str]:
    """Return the decimal marks with which all of these numbers can be read."""
    return _BOTH_MARKS.intersection(*(spelling.marks for spelling in spellings if spelling))


def to_numbers(texts: Texts, mark: str) -> Any:
    """Return a column's values as an Arrow array, with a null for each text that isn't a number.

    `mark` is the decimal mark. The type is int64 if all are spelt as whole numbers, and else float64, each the
    nearest to its text. A percentage becomes a fraction, and a currency is dropped.
    """
    spellings = [each if each and mark in each.marks else None for each in map(spelling_of, texts.shapes)]
    found = {shape: each for shape, each in zip(texts.shapes, spellings, strict=True) if each}
    values = null_unless(texts.values, texts.by_value([bool(each) for each in spellings]))
    units = {each.unit for each in found.values()} - {""}
    separators = set("".join(each.digits for each in found.values())) - {"0", "1"}

    changes = [(letter, _plain(letter)) for letter in set("".join(found))]
    changes += [(dropped, "") for dropped in (*sorted(units, key=len, reverse=True), *separators - {mark})]
    changes += [(mark, ".")] * (mark in separators)
    for old, new in changes:
        if old != new:
            values = pc.replace_substring(values, old, new)

    def flagged(flags: Iterable[Any]) -> Any:
        return texts.by_value(list(map(bool, flags)))

    has_ornaments = any(each.has_ornaments for each in found.values())
    if has_ornaments:
        values = pc.ascii_trim(values, " +-()")
    if not all(each.digits for each in found.values()):
        values = pc.if_else(pc.equal(values, ""), pa.scalar("0", STRING), values)
    if "%" in units:  # Dividing by 100 would round twice.
        power = Texts.of(["", "e-2"]).values.take(flagged(s and s.unit == "%" for s in spellings).view("u1"))
        values = pc.binary_join_element_wise(values, power, pa.scalar("", STRING))
    is_whole = mark not in separators and "%" not in units and not any(s.has_power for s in found.values())
    try:
        numbers = values.cast(pa.int64() if is_whole else pa.float64())
    except pa.ArrowInvalid:  # Past 64 bits.
        numbers = values.cast(pa.float64())
    if has_ornaments:
        numbers = pc.if_else(flagged(s and s.is_negative for s in spellings), pc.negate(numbers), numbers)
    return numbers


def _plain(text: str) -> str:
    """Full-width digits, no-break spaces and the like as ASCII. A raised footnote digit stays as it is."""
    if text.isascii() or any(unicodedata.category(letter) == "No" for letter in text):
        return text
    return unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)


@lru_cache(maxsize=4096)
def _spelling(shape: str) -> Spelling | None:
    if _ACCOUNTING_ZERO.fullmatch(shape):
        return Spelling(_BOTH_MARKS, unit=shape.strip("- "))
    if no_cents := _NO_CENTS.search(shape):
        return _without_cents(_spelling(shape.replace(no_cents[0], "", 1)), no_cents[1])
    if not (match := _SPELLING.fullmatch(shape)):
        return None
    digits, power, around = match["digits"], match["power"], match["before"] + match["after"]
    signs = "".join(re.findall(r"[-+()]", around))
    units = re.findall(rf"%|{MONEY}", around)
    marks = frozenset(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))
    is_code = bool(power) and (
        (digits.isdigit() and power[1].isdigit() and not signs) or bool(units)
    )  # 12E345
    is_code |= bool(re.fullmatch(rf"(?:{_CODES})-\d+", shape))
    if not marks or is_code or len(units) > 1 or signs not in ("", "+", "-", "()") or "(" in match["after"]:
        return None
    whole = re.sub(r"\D", "", digits.split(min(marks))[0])
    is_telephone = signs == "+" and len(whole) >= 8 and _BOTH_MARKS.isdisjoint(digits)
    unit = "".join(units)
    # $1,234 is never a dollar and a bit, while $1.234 may be pesos. Nobody groups pounds with points.
    if len(marks) == 2 and not _BOTH_MARKS.isdisjoint(digits):
        is_dollars = unit in ("$", "US$", "USD") and "," in digits
        marks = frozenset(".") if is_dollars or unit in ("£", "GBP") else marks
    return Spelling(
        marks,
        digits,
        unit,
        is_negative=signs in ("-", "()"),
        has_power=bool(power),
        has_ornaments=match["before"].replace(unit, "") not in ("", "-") or match["after"] not in ("", unit),
        is_id=bool(re.match(r"0\d", digits)) or len(whole) > MAX_DIGITS or is_telephone,
    )


def _without_cents(whole: Spelling | None, mark: str) -> Spelling | None:
    """The spelling of a whole amount with a mark and a dash after it, as in 950,-."""
    if not whole or mark not in whole.marks or mark in whole.digits or whole.has_power:
        return None
    return replace(whole, marks=frozenset(mark), digits=whole.digits + mark, has_ornaments=True)
