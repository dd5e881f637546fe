"""A column of text as numbers, dates or booleans, when every value fits and fits in one way."""

import re
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read import dates
from toolscript_guest.tables.read.numbers import possible_marks, spelling_of, to_number

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?Z?)?")
_PLAIN = {mark: re.compile(rf"(?:-?(?:0|[1-9][0-9]{{0,14}})(?:[{mark}][0-9]+)?\n)++") for mark in ".,"}
_IP_ADDRESS = re.compile(r"(?:(?:[01]?\d?\d|2[0-4]\d|25[0-5])(?:\.|$)){4}")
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


def parse_numbers(texts: list[str], habits: Habits, forced: bool) -> Parsed | Refused:
    if plain := _parse_plain(texts, habits):
        return plain
    found = list(map(spelling_of, texts))
    spellings = [spelling for spelling in found if spelling]
    distinct = list({id(spelling): spelling for spelling in spellings}.values())
    is_ids = any(spelling.is_id for spelling in distinct)
    if not forced and (is_ids or all(text.count(".") == 3 and _IP_ADDRESS.fullmatch(text) for text in texts)):
        return Refused()
    if len(spellings) < len(texts):
        return Refused("not all numbers", tuple(t for t, each in zip(texts, found, strict=True) if not each))
    units = {spelling.unit for spelling in distinct}
    if len(units - {""}) > 1 or units == {"%", ""}:
        return Refused("it mixes currencies, or percentages with other numbers")
    marks = possible_marks(distinct) & set(habits.decimal or ".,")
    if not marks:
        odd = (
            t for t, each in zip(texts, spellings, strict=True) if (habits.decimal or ".") not in each.marks
        )
        return Refused("the decimal marks disagree", tuple(odd))
    has_marks = any(spelling.has_mark for spelling in distinct)
    is_open = len(marks) == 2 and has_marks
    if is_open and not habits.likely_decimal:
        return Refused('"," or "." may mark decimals or thousands. Pass decimal="." or decimal=","')
    mark = habits.likely_decimal if is_open and habits.likely_decimal else max(marks)
    values = [to_number(text, spelling, mark) for text, spelling in zip(texts, spellings, strict=True)]
    remarks = [
        f"{unit} was dropped" if unit != "%" else "percentages became fractions" for unit in units - {""}
    ]
    if not habits.decimal and (mark == "," or (is_open and any("," in text for text in texts))):
        remarks.append(f'read with decimal="{mark}"')
    if any(spelling.power for spelling in distinct) and max(map(abs, values)) >= 1e11:
        remarks.append("large numbers are in E notation, so if they are ids their last digits are lost")
    return Parsed(_number_array(values), "; ".join(remarks))


def _parse_plain(texts: list[str], habits: Habits) -> Parsed | None:
    """Digits with at most a sign and the file's known decimal mark, ten times faster than the general way."""
    mark, lines = habits.decimal or habits.likely_decimal or "", "\n".join(texts) + "\n"
    if not (mark and lines.count("\n") == len(texts) and _PLAIN[mark].fullmatch(lines)):
        return None
    if mark not in lines:
        return Parsed(pd.array(np.array(texts, np.int64), dtype="Int64"))
    remark = 'read with decimal=","' if mark == "," and not habits.decimal else ""
    return Parsed(pd.array(np.array(lines.replace(",", ".").split(), float), dtype=float), remark)


def _number_array(values: list[int | float]) -> Any:
    is_whole = all(type(value) is int for value in values)
    if is_whole and max(map(abs, values), default=0) >= 2**63:
        return pd.array(values, dtype=object)
    return pd.array(np.array(values, np.int64 if is_whole else float), dtype="Int64" if is_whole else float)


def parse_dates(texts: list[str], habits: Habits, forced: bool) -> Parsed | Refused:
    if iso := parse_iso(texts):
        return iso
    spelled = [_respelled(text) for text in texts] if forced else texts
    found = list(map(dates.parts_of, spelled))
    parts = [each for each in found if each]
    if len(parts) < len(texts):
        return Refused(
            "not all dates", tuple(text for text, each in zip(texts, found, strict=True) if not each)
        )
    readings = dates.readings(parts, habits.date_order)
    if len(readings) > 1:
        choices = " or ".join(f'date_order="{order}"' for order in readings)
        return Refused(f"the dates are ambiguous, as day and month fit either way. Pass {choices}")
    [(order, found_days)] = readings.items()
    days = [day for day in found_days if day]
    if len(days) < len(texts):
        odd = (text for text, day in zip(texts, found_days, strict=True) if not day)
        return Refused("not all dates in one order", tuple(odd))
    zones = {day.tzinfo for day in days}
    if None in zones and len(zones) > 1:
        return Refused("only some times have a time zone")
    remarks = []
    if not habits.date_order and any("a" in each for each in parts):
        remarks.append(f'dates were read {dates.ORDERS[order]} (date_order="{order}")')
    if any(len(each["y"]) == 2 for each in parts):
        remarks.append("two-digit years were read as 1969-2068")
    if len(zones) > 1:
        days = [day.astimezone(UTC) for day in days]
        remarks.append("times in several zones became UTC")
    return Parsed(pd.DatetimeIndex(days).as_unit("us").array, "; ".join(remarks))


def parse_iso(texts: list[str]) -> Parsed | None:
    """The usual spelling, ten times faster than the general way."""
    if not all(map(_ISO.fullmatch, texts)):
        return None
    try:
        return Parsed(pd.to_datetime(texts, format="ISO8601", cache=False).array)
    except ValueError:
        return None


def _respelled(text: str) -> str:
    """20240131 and a spreadsheet's day number are dates only when the caller says so."""
    if re.fullmatch(r"\d{8}", text):
        return f"{text[:4]}-{text[4:6]}-{text[6:]}"
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return str((pd.Timestamp("1899-12-30") + pd.Timedelta(days=float(text))).round("s"))
    return text


def parse_booleans(texts: list[str], habits: Habits, forced: bool) -> Parsed | Refused:
    known = _STATED_BOOLEANS if forced else _BOOLEANS
    if misfits := tuple(text for text in texts if text.lower() not in known):
        return Refused("not all true or false", misfits)
    return Parsed(pd.array([known[text.lower()] for text in texts], dtype="boolean"))
