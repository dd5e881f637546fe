"""Text to dates, as people spell them: 2024-01-31  31/01/2024  1/31/24 5:00 PM  31 Jan 2024  2024年1月31日."""

import re
from dataclasses import dataclass
from datetime import UTC, date, timedelta, timezone
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd

from toolscript_guest.tables.text.shapes import Group, Texts
from toolscript_guest.tables.text.vocabulary import MONTHS

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_TIME = (
    r"(?:(?:T|,? +(?!\d\d?:\d\d ?-\d\d:\d\d))"  # 09:00-10:00 is a span of time, not a time in a zone.
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,9}))?)?"
    r"\s?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[^\W0-9]{3,12})\.?", r"(?P<y>\d{4}|\d\d)"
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

_LAST_YEAR, _FIRST_DOUBTFUL_DAY = 2068, np.datetime64("2050-01-01")
"""Programs disagree on the century of the two-digit years between these."""
_HAS_YEAR = re.compile("[0-9]{2}")
_MINUTE = 60_000_000
_DAY_MINUTES = 24 * 60


@dataclass(frozen=True)
class Dates:
    """A column read as dates, and what the reading took for granted."""

    values: Any
    """A pandas array, with NaT for each text that isn't a date."""
    orders: tuple[str, ...]
    """The ORDERS that fit, if a spelling leaves the order open. With several, `values` follows the first."""
    last_year: int | None
    """The latest year that two digits stand for, if any year has only two."""
    is_century_open: bool
    """Whether a two-digit year is one of those on whose century programs disagree."""
    zones: frozenset[int | None]
    """The offsets from UTC in minutes, with None for a time that has none. Several are converted to UTC."""


def is_date(text: str) -> bool:
    """Return whether a text or a shape is spelt like a date."""
    return _match(text) is not None


def to_dates(texts: Texts, order: str | None = None, is_past: bool = False) -> Dates:
    """Read a column as dates. `order` is one of ORDERS. With `is_past`, no two-digit year is in the future."""
    encoded = texts.values.dictionary_encode()
    parts = _Parts.of(Texts(encoded.dictionary))
    last_year = date.today().year if is_past else _LAST_YEAR
    readings = parts.readings(order, last_year)
    days = next(iter(readings.values()))
    known = parts.moments(days)
    moments = np.full(len(encoded.dictionary), "NaT", known.dtype)
    moments[parts.positions] = known
    values = pd.array(moments.take(encoded.indices.to_numpy()), copy=False)
    zones: set[int | None] = set(np.unique(parts.offset[parts.has_zone > 0]).tolist())
    if zones:
        zone = timezone(timedelta(minutes=int(parts.offset[0]))) if len(zones) == 1 else UTC
        values = values.tz_localize(UTC).tz_convert(zone)
    return Dates(
        values,
        orders=tuple(readings) if parts.is_open.any() else (),
        last_year=last_year if parts.is_short.any() else None,
        is_century_open=bool((days[parts.is_short > 0] >= _FIRST_DOUBTFUL_DAY).any()),
        zones=frozenset(zones if parts.has_zone.all() else {*zones, None}),
    )


def _match(text: str) -> re.Match[str] | None:
    for spelling in _SPELLINGS if _HAS_YEAR.search(text) else ():
        if match := spelling.fullmatch(text):
            month = match.groupdict().get("m", "1")
            return match if month.isdigit() or month.lower() in MONTHS else None
    return None


@dataclass(frozen=True)
class _Parts:
    """The parts of a column's dates, each an array. Day, month and year are as if the day came first."""

    positions: Any
    """Of the texts that are spelt like dates."""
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
    def of(cls, texts: Texts) -> Self:
        found = [(group, match) for group in texts.groups() if (match := _match(group.shape))]
        parts, start = np.zeros((10, sum(len(group.positions) for group, _ in found)), np.int64), 0
        for group, match in found:
            for part, values in zip(parts, (group.positions, *_parts(group, match)), strict=True):
                part[start : start + len(group.positions)] = values
            start += len(group.positions)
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


def _parts(group: Group, match: re.Match[str]) -> tuple[Any, ...]:
    """The fields of `_Parts`, for the values of one shape."""

    def number(name: str) -> Any:
        return group.number(*match.span(name)) if match[name] else 0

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
    spelt = number(day), MONTHS.get(match[month].lower()) or number(month), number("y")
    return (*spelt, is_open, len(match["y"]) == 2, clock, nano, bool(zone), offset)
