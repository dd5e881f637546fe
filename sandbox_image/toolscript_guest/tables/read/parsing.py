"""A column of text as numbers, dates or booleans, when every value fits and fits in one way."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.dates import ORDERS, Dates, parts_of
from toolscript_guest.tables.read.numbers import Spelling, possible_marks, spelling_of, to_numbers
from toolscript_guest.tables.read.shapes import Shape, shapes_of

ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?Z?)?")
_IP_ADDRESS = re.compile(r"(?:(?:[01]?\d?\d|2[0-4]\d|25[0-5])(?:\.|$)){4}")
_GROUPED_ID = re.compile(r"\d{1,3}([ .]\d{3}){2,}")
_LAST_YEAR, _FIRST_DOUBTFUL_DAY = 2068, np.datetime64("2050-01-01")
"""Programs disagree on the century of the two-digit years between these."""
_BOOLEANS = {"true": True, "false": False}
_STATED_BOOLEANS = _BOOLEANS | {"yes": True, "no": False, "y": True, "n": False, "1": True, "0": False}


@dataclass(frozen=True)
class Parsed:
    values: Any
    """A pandas array, with one value for each text."""
    remark: str = ""


@dataclass(frozen=True)
class Refused:
    reason: str = ""
    """Empty when text is plainly the right type."""
    misfits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Habits:
    """What is known about how the file spells things."""

    decimal: str | None = None
    likely_decimal: str | None = None
    """Settles only what reads both ways, such as 1,234."""
    date_order: str | None = None
    has_types: bool = False
    """Whether cells have types of their own, as in a workbook."""
    is_past: bool = False
    """Whether the column's dates, such as those of birth, can't lie in the future."""


def parse_numbers(texts: pd.Series, habits: Habits, forced: bool) -> Parsed | Refused:
    shapes = shapes_of(texts, leading_zeros=True)
    found = [(shape, spelling) for shape in shapes if (spelling := spelling_of(shape.text))]
    spellings = [spelling for _, spelling in found]
    if not forced and (refusal := _as_ids(texts, shapes, spellings, habits)):
        return refusal
    if len(found) < len(shapes):
        return Refused("not all numbers", _having(texts, (s for s in shapes if not spelling_of(s.text))))
    units = {spelling.unit for spelling in spellings}
    if len(units - {""}) > 1 or units == {"%", ""}:
        return Refused("it mixes currencies, or percentages with other numbers")
    marks = possible_marks(spellings) & set(habits.decimal or ".,")
    if not marks:
        odd = (shape for shape, spelling in found if (habits.decimal or ".") not in spelling.marks)
        return Refused("the decimal marks disagree", _having(texts, odd))
    is_open = len(marks) == 2 and any(spelling.has_mark for spelling in spellings)
    if is_open and not habits.likely_decimal:
        return Refused('"," or "." may mark decimals or thousands. Pass decimal="." or decimal=","')
    mark = habits.likely_decimal if is_open and habits.likely_decimal else max(marks)
    values = to_numbers(texts, found, mark)
    remarks = [
        f"{unit} was dropped" if unit != "%" else "percentages became fractions" for unit in units - {""}
    ]
    if not habits.decimal and (mark == "," or (is_open and any("," in shape.text for shape in shapes))):
        remarks.append(f'read with decimal="{mark}"')
    if any(spelling.power for spelling in spellings) and np.abs(values).max() >= 1e11:
        remarks.append("large numbers are in E notation, so if they are ids their last digits are lost")
    return Parsed(pd.array(values, "Int64" if values.dtype.kind == "i" else values.dtype), "; ".join(remarks))


def _as_ids(
    texts: pd.Series, shapes: list[Shape], spellings: list[Spelling], habits: Habits
) -> Refused | None:
    if any(spelling.is_id for spelling in spellings):
        return Refused()
    if all(shape.text.count(".") == 3 for shape in shapes) and all(map(_IP_ADDRESS.fullmatch, texts)):
        return Refused()
    # Telephone and tax numbers are all of one length, and amounts seldom are.
    is_alike = len(texts) > 1 and all(len(each.text) == len(shapes[0].text) >= 11 for each in shapes)
    if is_alike and not habits.decimal and all(_GROUPED_ID.fullmatch(shape.text) for shape in shapes):
        return Refused('the values may be ids. If they are amounts, pass types={name: "number"}')
    return None


def _having(texts: pd.Series, shapes: Iterable[Shape]) -> tuple[str, ...]:
    return tuple(texts.iloc[np.concatenate([shape.positions for shape in shapes])].tolist())


def parse_dates(texts: pd.Series, habits: Habits, forced: bool) -> Parsed | Refused:
    spelled = texts.map(_respelled).astype(texts.dtype) if forced else texts
    shapes = shapes_of(spelled)
    found = [(shape, match) for shape in shapes if (match := parts_of(shape.text))]
    if len(found) < len(shapes):
        return Refused("not all dates", _having(texts, (s for s in shapes if not parts_of(s.text))))
    dates, last_year = Dates.of(found, len(texts)), date.today().year if habits.is_past else _LAST_YEAR
    readings = dates.readings(habits.date_order, last_year)
    if len(readings) > 1:
        choices = " or ".join(f'date_order="{order}"' for order in readings)
        return Refused(f"the dates are ambiguous, as day and month fit either way. Pass {choices}")
    [(order, days)] = readings.items()
    moments = dates.moments(days)
    if (odd := np.isnat(moments)).any():
        return Refused("not all dates" + " in one order" * bool(dates.is_open.any()), tuple(texts[odd]))
    if dates.has_zone.any() != dates.has_zone.all() and len(texts):
        return Refused("only some times have a time zone")
    remarks = []
    if not habits.date_order and dates.is_open.any():
        remarks.append(f'dates were read {ORDERS[order]} (date_order="{order}")')
    if dates.is_short.any():
        if not forced and (days[dates.is_short > 0] >= _FIRST_DOUBTFUL_DAY).any():
            return Refused(
                'the years 50 to 68 may be in either century. types={name: "date"} reads 2050-2068'
            )
        remarks.append(f"two-digit years were read as {last_year - 99}-{last_year}")
    return Parsed(_in_zone(pd.array(moments), dates, remarks), "; ".join(remarks))


def _in_zone(moments: Any, dates: Dates, remarks: list[str]) -> Any:
    if not dates.has_zone.any():
        return moments
    if np.ptp(dates.offset):
        remarks.append("times in several zones became UTC")
        return moments.tz_localize(UTC)
    return moments.tz_localize(UTC).tz_convert(timezone(timedelta(minutes=int(dates.offset[0]))))


def parse_iso(texts: pd.Series) -> Parsed | None:
    """Dates only if all are in the standard spelling."""
    if not ISO.fullmatch(texts.iloc[0]) or not all(ISO.fullmatch(shape.text) for shape in shapes_of(texts)):
        return None
    days = parse_dates(texts, Habits(), forced=False)
    return days if isinstance(days, Parsed) else None


def _respelled(text: str) -> str:
    """20240131 and a spreadsheet's day number are dates only when the caller says so."""
    if re.fullmatch(r"\d{8}", text):
        return f"{text[:4]}-{text[4:6]}-{text[6:]}"
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return str((pd.Timestamp("1899-12-30") + pd.Timedelta(days=float(text))).round("s"))
    return text


def parse_booleans(texts: pd.Series, habits: Habits, forced: bool) -> Parsed | Refused:
    known = _STATED_BOOLEANS if forced else _BOOLEANS
    if misfits := tuple(text for text in texts if text.lower() not in known):
        return Refused("not all true or false", misfits)
    return Parsed(pd.array([known[text.lower()] for text in texts], dtype="boolean"))
