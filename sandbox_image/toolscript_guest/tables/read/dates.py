"""Dates as people spell them: 2024-01-31  31/01/2024  1/31/24 5:00 PM  31 Jan 2024  2024年1月31日."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from toolscript_guest.tables.read.shapes import Shape

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_MONTH_NAMES = (
    "jan january januar janv janvier ene enero gen gennaio janeiro januari",
    "feb february februar févr février febrero febbraio fev fevereiro februari",
    "mar march mär märz mrz mars marzo março mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio maio mei",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_TIME = (
    r"(?:(?:T|,? +(?!\d\d?:\d\d ?-\d\d:\d\d))"  # 09:00-10:00 is a span of time, not a time in a zone.
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,9}))?)?"
    r"\s?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[^\W0-9]{3,10})\.?", r"(?P<y>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile((pattern + _TIME).replace(r"\d", "[0-9]"), re.IGNORECASE)
    for pattern in (
        r"(?P<y>\d{4})(?P<gap>[-/.])(?P<m>\d\d?)(?P=gap)(?P<d>\d\d?)",
        r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<a>\d\d?)(?P<gap>[-/.]) ?(?P<b>\d\d?)(?P=gap) ?" + _YEAR,
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?(?:de )?{_NAME},?[-/ ]?(?:de )?{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
    )
]

_HAS_YEAR = re.compile("[0-9]{2}")
_MINUTE = 60_000_000
_DAY_MINUTES = 24 * 60


def parts_of(text: str) -> re.Match[str] | None:
    """None unless the text is shaped like a date."""
    for spelling in _SPELLINGS if _HAS_YEAR.search(text) else ():
        if match := spelling.fullmatch(text):
            month = match.groupdict().get("m", "1")
            return match if month.isdigit() or month.lower() in _MONTHS else None
    return None


@dataclass(frozen=True)
class Dates:
    """The parts of a column's dates, each an array. Day, month and year are as if the day came first."""

    day: Any
    month: Any
    year: Any
    is_open: Any
    """Whether the spelling leaves the order open."""
    is_short: Any
    """Whether the year has two digits."""
    microseconds: Any
    """Since midnight, or negative if there is no such time."""
    nanoseconds: Any
    has_zone: Any
    offset: Any
    """In minutes."""

    @classmethod
    def of(cls, matches: Sequence[tuple[Shape, re.Match[str]]], count: int) -> Self:
        parts = np.zeros((9, count), np.int64)
        for shape, match in matches:
            positions = slice(None) if len(shape.positions) == count else shape.positions
            for part, values in zip(parts, _parts(shape, match), strict=True):
                if np.any(values):
                    part[positions] = values
        return cls(*parts)

    def readings(self, stated: str | None, last_year: int) -> dict[str, Any]:
        """The days in each order that fits them all, or else in the one order that fits the most.

        A year of two digits is taken to be no later than `last_year`.
        """
        if stated or not self.is_open.any():
            return {stated or "dmy": self._days(stated or "dmy", last_year)}
        every = {order: self._days(order, last_year) for order in ORDERS}
        fitting = {order: days for order, days in every.items() if not np.isnat(days).any()}
        if not fitting:
            return dict([min(every.items(), key=lambda reading: np.isnat(reading[1]).sum())])
        if "ymd" in fitting and any(_outdoes(fitting[o], fitting["ymd"]) for o in fitting if o != "ymd"):
            del fitting["ymd"]
        first = next(iter(fitting))
        differ = any((days != fitting[first]).any() for days in fitting.values())
        return fitting if differ else {first: fitting[first]}

    def moments(self, days: Any) -> Any:
        """The days with their times, in UTC where there is a zone. NaT if nanoseconds put one out of range."""
        moments = days.astype("M8[us]") + (self.microseconds - self.offset * _MINUTE).view("m8[us]")
        if not self.nanoseconds.any():
            return moments
        moments[(days < np.datetime64("1678")) | (days >= np.datetime64("2262"))] = np.datetime64("NaT", "us")
        return moments.astype("M8[ns]") + self.nanoseconds.view("m8[ns]")

    def _days(self, order: str, last_year: int) -> Any:
        """NaT where there is no such day or time."""
        day, month, year = spelt = self.day, self.month, self.year
        if order != "dmy":
            day, month, year = (
                np.where(self.is_open, spelt[order.index(part)], spelt[at]) for at, part in enumerate("dmy")
            )
        if self.is_short.any():
            year = np.where(self.is_short, last_year - (last_year - year) % 100, year)
        starts, months = _month_starts(), year * 12 + month - 1
        days = starts.take(months, mode="clip") + day - 1
        exists = (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (self.microseconds >= 0)
        exists &= days < starts.take(months + 1, mode="clip")
        return np.where(exists, days.view("M8[D]"), np.datetime64("NaT", "D"))


def _outdoes(days: Any, year_first: Any) -> bool:
    """31/01/24 could be 2031-01-24, but that reading counts only if it puts the dates closer together."""
    years, other_years = (len(np.unique(each.astype("M8[Y]"))) for each in (days, year_first))
    return bool(years <= other_years and np.ptp(days) <= 2 * np.ptp(year_first))


@cache
def _month_starts() -> Any:
    """The number of the first day of each month, from the year 0."""
    return np.arange("0000-01", "10000-02", dtype="M8[M]").astype("M8[D]").view(np.int64)


def _parts(shape: Shape, match: re.Match[str]) -> tuple[Any, ...]:
    """The fields of `Dates`, for the values of one shape."""

    def number(name: str) -> Any:
        return shape.number(*match.span(name)) if match[name] else 0

    is_open = "a" in match.re.groupindex
    day, month = "ab" if is_open else "dm"
    hour, minute, second = number("hour"), number("minute"), number("second")
    if match["half"]:
        hour = np.where(hour <= 12, hour % 12 + 12 * (match["half"].upper() == "PM"), hour)
    micro, nano = divmod(number("part") * 10 ** (9 - len(match["part"] or "")), 1000)
    zone, offset = match["zone"] or "", 0
    if zone.startswith(("+", "-")):
        hours, minutes = divmod(number("zone") * (100 if len(zone) == 3 else 1), 100)
        offset = (hours * 60 + minutes) * (-1 if zone[0] == "-" else 1)
    exists = (hour < 24) & (minute < 60) & (second < 60) & (abs(offset) < _DAY_MINUTES)
    clock = np.where(exists, (hour * 60 + minute) * _MINUTE + second * 1_000_000 + micro, -1)
    date = number(day), _MONTHS.get(match[month].lower()) or number(month), number("y")
    return (*date, is_open, len(match["y"]) == 2, clock, nano, bool(zone), offset)
