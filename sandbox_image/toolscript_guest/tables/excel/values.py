"""How a Python value is held in a cell. What Excel can't hold exactly becomes text, with a note."""

import json
import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.notes import note
from toolscript_guest.tables.errors import TableError

MAX_TEXT = 32_767
MAX_DIGITS = 15

ERROR_CODES = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")

DATE_FORMAT = "yyyy-mm-dd"
DATETIME_FORMAT = "yyyy-mm-dd hh:mm:ss"

Scalar = bool | int | float | str
"""All that a cell can hold. Dates and times are numbers with a format."""


class CellError(str):
    """An error value of a cell, such as `#N/A`. It is equal to its text."""

    __slots__ = ()


_DAY = timedelta(days=1)
_EPOCH_1900 = datetime(1899, 12, 30)
_EPOCH_1904 = datetime(1904, 1, 1)
_LAST_MOMENT = datetime(9999, 12, 31, 23, 59, 59)  # Any later, and Excel rounds it to a day that it lacks.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")


def plain(value: Any) -> Any:
    """Return a numpy or pandas scalar as Python's own, and every kind of blank as None."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.timedelta64):
        value = pd.Timedelta(value)
    elif isinstance(value, np.float32 | np.float16 | np.longdouble):
        value = float(str(value))  # Widening the bits would turn 0.1 into 0.10000000149.
    elif isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    elif isinstance(value, Enum):
        value = value.value
    is_nan = value.is_nan() if isinstance(value, Decimal) else isinstance(value, float) and math.isnan(value)
    return None if is_nan or value is pd.NA or value is pd.NaT else value


def jsonable(value: Any) -> Any:
    """Return a value as the types that JSON has, losing no digits."""
    value = plain(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {str(jsonable(key)): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item) for item in value]
    if isinstance(value, Decimal) and fits_number(value):
        return float(value)
    return as_text(value)


def as_text(value: Any) -> str:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return json.dumps(jsonable(value), ensure_ascii=False)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta) and value.days < 0:
        return f"-{-value}"  # Python spells an hour less than nothing "-1 day, 23:00:00".
    return value.hex() if isinstance(value, bytes) else str(value)


def fits_number(value: int | Decimal) -> bool:
    """Whether Excel keeps all of a number's digits."""
    if isinstance(value, Decimal) and not (value.is_finite() and Decimal(f"{float(value):.15g}") == value):
        return False
    return bool(-(10**MAX_DIGITS) < value < 10**MAX_DIGITS)


def to_scalar(value: Any, date1904: bool = False) -> tuple[Scalar, str | None]:
    """Return what a cell holds for a `plain` value that isn't blank, and the number format that it needs."""
    if isinstance(value, str):
        return checked_text(value), None
    if isinstance(value, float | Fraction):
        return float(value) if math.isfinite(value) else _kept_as_text(value, "infinite numbers"), None
    if isinstance(value, int | Decimal):
        if not fits_number(value):
            return _kept_as_text(value, f"numbers of over {MAX_DIGITS} digits"), None
        return value if isinstance(value, int) else float(value), None
    if isinstance(value, datetime | time) and value.tzinfo:
        return _kept_as_text(value, "times with a time zone (.dt.tz_localize(None) drops it)"), None
    if isinstance(value, date):
        return _date_scalar(value, date1904)
    if isinstance(value, time):
        return (datetime.combine(_EPOCH_1900, value) - _EPOCH_1900) / _DAY, "hh:mm:ss"
    if isinstance(value, timedelta):
        return value / _DAY, "[h]:mm:ss" if value.days >= 0 else '0.00" days"'
    return checked_text(as_text(value)), None


def _date_scalar(value: date, date1904: bool) -> tuple[Scalar, str | None]:
    first_year = 1904 if date1904 else 1900
    if value.year < first_year:
        return _kept_as_text(value, f"dates before {first_year}"), None
    if value.year > _LAST_MOMENT.year:
        return _kept_as_text(value, f"dates after {_LAST_MOMENT.year}"), None
    moment = min(value, _LAST_MOMENT) if isinstance(value, datetime) else datetime.combine(value, time())
    days = (moment - (_EPOCH_1904 if date1904 else _EPOCH_1900)) / _DAY
    if days < 61 and not date1904:
        days -= 1  # Excel counts a 29 February 1900.
    return (int(days), DATE_FORMAT) if days.is_integer() else (days, DATETIME_FORMAT)


def from_serial(days: float, date1904: bool) -> datetime:
    """Return the moment that a cell's number stands for."""
    epoch = _EPOCH_1904 if date1904 else _EPOCH_1900 + _DAY * (days < 60)
    return epoch + timedelta(milliseconds=round(days * 86_400_000))


def _kept_as_text(value: Any, kind: str) -> str:
    note(f"Excel can't hold {kind}, so they were written as text.")
    return as_text(value)


def checked_text(text: str) -> str:
    # Excel counts UTF-16 units, so an emoji is two.
    if len(text) > MAX_TEXT // 2 and len(text.encode("utf-16-le", "surrogatepass")) > 2 * MAX_TEXT:
        raise TableError(
            f"A text of {len(text):,} characters is past Excel's limit of {MAX_TEXT:,} in a cell. "
            "Shorten or split it, or write a .csv or .parquet file."
        )
    return text


def escape_xml(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def escape_controls(text: str) -> str:
    """Spell the characters that XML can't carry in Excel's way, as in "_x0007_"."""
    return _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def unescape_controls(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)


def scalar_xml(scalar: Scalar) -> tuple[str, str]:
    """Return the type attribute of a cell's element, and its content."""
    if isinstance(scalar, str):
        space = ' xml:space="preserve"' if "\n" in scalar or scalar != scalar.strip() else ""
        return ' t="inlineStr"', f"<is><t{space}>{escape_xml(escape_controls(scalar))}</t></is>"
    if isinstance(scalar, bool):
        return ' t="b"', f"<v>{scalar:d}</v>"
    return "", f"<v>{scalar!r}</v>"
