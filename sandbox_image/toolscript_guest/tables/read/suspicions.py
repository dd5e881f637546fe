"""Damage that a spreadsheet did to a column before the file was saved. It is told of, and not undone."""

import re

import pandas as pd

from toolscript_guest.notes import Grave
from toolscript_guest.tables.read.text import TEXT, cells_at, is_one_length
from toolscript_guest.tables.read.wording import rows_named

_DATE_NAME = re.compile(r"(?i)(?<![a-z])(date|datum|fecha)(?![a-z])")
_EVENT_NAME = re.compile(r"(?i)(?:ed|[\W_](?:at|on)|day|due|when|start|end|until|since|time|stamp|dob)$")
_FIRST_DAY, _LAST_DAY = 25_569, 54_789
"""The day numbers of 1970 and 2050."""
_PROBE = 40


def suspicions(name: str, column: pd.Series) -> list[str]:
    if column.dtype.kind in "if" and _may_be_days(name, column):
        return ['these numbers may be dates, so pass types={name: "date"} if they are']
    if column.dtype == TEXT and len(short := _without_zeros(column)):
        rows = rows_named(short)
        return [Grave(f"the ids in {rows} may have lost their leading zeros: .str.zfill() before matching")]
    return []


def _may_be_days(name: str, column: pd.Series) -> bool:
    if _DATE_NAME.search(name):
        return bool(column.count() and column.min() > 10_000)
    return bool(
        _EVENT_NAME.search(name) and column.count() and _FIRST_DAY < column.min() <= column.max() < _LAST_DAY
    )


def _without_zeros(column: pd.Series) -> pd.Index | list[int]:
    """The rows of numbers that are shorter than the column's zero-padded ones, as 200 is beside 0200."""
    has_numbers = any(isinstance(text, str) and text.isdigit() for text in cells_at(column, 0, _PROBE))
    if not has_numbers or is_one_length(column):
        return []
    lengths = column.str.len()
    is_digits, has_zero = column.str.isdigit(), column.str.startswith("0") & (lengths > 1)
    return column.index[is_digits & ~has_zero & (lengths < lengths[is_digits & has_zero].min())]
