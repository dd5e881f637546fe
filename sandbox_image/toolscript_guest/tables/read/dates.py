"""Dates as people spell them: 2024-01-31  31/01/2024  1/31/24 5:00 PM  31 Jan 2024  2024年1月31日."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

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
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,6})0*)?)?"
    r"\s?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[^\W\d]{3,10})\.?", r"(?P<y>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(pattern + _TIME, re.IGNORECASE)
    for pattern in (
        r"(?P<y>\d{4})(?P<gap>[-/.])(?P<m>\d\d?)(?P=gap)(?P<d>\d\d?)",
        r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<a>\d\d?)(?P<gap>[-/.]) ?(?P<b>\d\d?)(?P=gap) ?" + _YEAR,
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?(?:de )?{_NAME},?[-/ ]?(?:de )?{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
        rf"(?P<y>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        r"(?P<y>\d{4})[年년] ?(?P<m>\d\d?)[月월] ?(?P<d>\d\d?)[日일]",
    )
]

Parts = dict[str, str]


def parts_of(text: str) -> Parts | None:
    """None unless the text is shaped like a date."""
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            parts = match.groupdict()
            month = parts.get("m", "1")
            return parts if month.isdigit() or month.lower() in _MONTHS else None
    return None


def to_date(parts: Parts, order: str) -> datetime | None:
    """None if there is no such day or time."""
    fields = dict(zip(order, (parts["a"], parts["b"], parts["y"]), strict=True)) if "a" in parts else parts
    year, month = int(fields["y"]), _MONTHS.get(fields["m"].lower()) or int(fields["m"])
    if len(fields["y"]) <= 2:
        year += 2000 if year < 69 else 1900
    hour = int(parts["hour"] or 0)
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    clock = int(parts["minute"] or 0), int(parts["second"] or 0), int((parts["part"] or "").ljust(6, "0"))
    try:
        return datetime(year, month, int(fields["d"]), hour, *clock, tzinfo=_zone(parts["zone"]))
    except ValueError:
        return None


def readings(dates: Sequence[Parts], stated: str | None) -> dict[str, list[datetime | None]]:
    """The dates in each order that fits them all, or else in the one order that fits the most."""
    if stated or not any("a" in parts for parts in dates):
        return {stated or "ymd": [to_date(parts, stated or "ymd") for parts in dates]}
    every = {order: [to_date(parts, order) for parts in dates] for order in ORDERS}
    fitting = {order: days for order, days in every.items() if None not in days}
    if not fitting:
        return dict([min(every.items(), key=lambda reading: reading[1].count(None))])
    # 31/01/24 could be 2031-01-24, but that reading counts only if it gives the fewer years.
    years = {order: len({day.year for day in days if day}) for order, days in fitting.items()}
    if "ymd" in years and any(years[order] <= years["ymd"] for order in years if order != "ymd"):
        del fitting["ymd"]
    first = next(iter(fitting))
    return fitting if any(days != fitting[first] for days in fitting.values()) else {first: fitting[first]}


def _zone(text: str | None) -> timezone | None:
    if not text:
        return None
    digits = re.sub(r"\D", "", text).ljust(4, "0")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
    return timezone(-offset if text[0] == "-" else offset)
