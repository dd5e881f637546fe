"""How a column looks in a workbook: its number format, width and alignment."""

import math
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.notes import note
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.excel.values import DATE_FORMAT, DATETIME_FORMAT, MAX_DIGITS, fits_number
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.write.frames import column_values
from toolscript_guest.tables.xlsx.package import SPREADSHEET_NAMESPACE

HEADER_FILL = "#1F3864"
HEADER_COLOR = "#FFFFFF"

_NARROWEST, _WIDEST = 9, 60
_FILTER_BUTTON = 3
_FITS_A_PAGE = 12
_SAMPLE = 1000
_DECIMALS = {0: "0", 2: "#,##0.00", 3: "#,##0.000", 4: "#,##0.0000"}


@dataclass(frozen=True, slots=True)
class ColumnLook:
    """How one column is shown."""

    number_format: str | None
    """For the column's numbers or dates. With None, each value takes the format that it needs."""
    width: float
    is_numeric: bool
    holds_long_ids: bool
    """Some whole number has too many digits for Excel, so all go as text and still match each other."""

    def fitted(self, values: list[Any]) -> list[Any]:
        """Return the column's values as they are to be stored."""
        return [None if value is None else str(value) for value in values] if self.holds_long_ids else values


def look_of(name: str, values: list[Any], number_format: str | None = None) -> ColumnLook:
    """Choose the look for a column of `plain` values. `number_format` is the caller's own."""
    present = [value for value in values if value is not None]
    types = set(map(type, present))
    holds_long_ids = types == {int} and not (fits_number(min(present)) and fits_number(max(present)))
    if holds_long_ids:
        note(f"Column {name!r} has numbers of over {MAX_DIGITS} digits, so Excel gets it as text.")
    is_numeric = not holds_long_ids and bool(types) and all(map(_aligns_right, types))
    number_format = number_format or _number_format(present, types)
    if types and types <= {int, float, Decimal}:
        content = max(_number_width(value, number_format) for value in (min(present), max(present)))
    elif number_format in (DATE_FORMAT, DATETIME_FORMAT):
        content = len(number_format)
    else:
        sample = present[:: len(present) // _SAMPLE + 1]
        content = max((14 if isinstance(v, Formula) else _text_width(str(v)) for v in sample), default=0)
    width = min(max(content, _text_width(name) + _FILTER_BUTTON, _NARROWEST), _WIDEST) + 2
    return ColumnLook(number_format, width, is_numeric, holds_long_ids)


def deciding_values(column: pd.Series) -> list[Any]:
    """Return enough of a column for `look_of`: a spread of its values, and those that need the most room."""
    known = column.dropna()
    positions = [*range(0, len(known), len(known) // _SAMPLE + 1)]
    if not isinstance(column.dtype, pd.StringDtype) and len(known) > _SAMPLE:
        values = known.to_numpy()
        if values.dtype.kind not in "biuM" and values.dtype != float:
            return column_values(known)
        positions += [values.argmin(), values.argmax()]
        if values.dtype.kind == "M":
            positions.append(np.argmax(values != values.astype("M8[D]")))
        elif values.dtype.kind == "f":
            positions += [np.argmin(_fits(values.clip(-1e15, 1e15), decimals)) for decimals in _DECIMALS]
    return column_values(known.iloc[positions])


def sheet_frame(
    looks: list[ColumnLook], rows: int, is_selected: bool, has_totals: bool = False
) -> tuple[str, str]:
    """Return the XML before and after the rows of a sheet with a frozen, filtered header."""
    area = Area(1, 1, rows + 1, max(1, len(looks)))
    widths = "".join(
        f'<col min="{number}" max="{number}" width="{look.width}" customWidth="1"/>'
        for number, look in enumerate(looks, 1)
    )
    pane = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>' if looks else ""
    opening = (
        '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
        f'<worksheet xmlns="{SPREADSHEET_NAMESPACE}">'
        f'<sheetPr><pageSetUpPr fitToPage="{0 < len(looks) <= _FITS_A_PAGE:d}"/></sheetPr>'
        f'<dimension ref="{area._replace(bottom=area.bottom + has_totals)}"/>'
        f'<sheetViews><sheetView tabSelected="{is_selected:d}" workbookViewId="0">{pane}</sheetView>'
        f"</sheetViews>{f'<cols>{widths}</cols>' if looks else ''}<sheetData>"
    )
    filters = f'<autoFilter ref="{area}"/>' if looks else ""
    return opening, f'</sheetData>{filters}<pageSetup fitToHeight="0"/></worksheet>'


def _aligns_right(kind: type) -> bool:
    return kind is not bool and issubclass(kind, int | float | Decimal | date | time | timedelta | Formula)


def _number_format(values: list[Any], types: set[type]) -> str | None:
    if types and all(issubclass(kind, date) for kind in types):
        midnight = time()
        has_times = any(isinstance(value, datetime) and value.time() != midnight for value in values)
        return DATETIME_FORMAT if has_times else DATE_FORMAT
    if not types or not types <= {int, float, Decimal}:
        return None
    if types == {int}:
        return "0"  # No separators, as these are often years or ids; General would show 1.23E+11.
    numbers = np.array([value for value in values if abs(value) < 1e15], dtype=float)
    if len(numbers) < len(values):
        return None
    for decimals, number_format in _DECIMALS.items():
        if _fits(numbers, decimals).all():
            return number_format
    typical = np.median(np.abs(numbers[numbers != 0]))
    return "#,##0.00" if typical >= 100 else "#,##0.0000" if typical >= 0.01 else None


def _fits(numbers: Any, decimals: int) -> Any:
    return np.isclose(numbers, numbers.round(decimals), rtol=1e-13, atol=0)


def _number_width(value: Any, number_format: str | None) -> int:
    if number_format is None or (isinstance(value, float) and not math.isfinite(value)):
        return 12
    return len(f"{value:,.0f}" if abs(value) < 1e30 else str(value)) + len(number_format.lstrip("#,0")[:12])


def _text_width(text: str) -> int:
    line = max(text.splitlines() or [""], key=len)[:_WIDEST]
    if line.isascii():
        return len(line)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)
