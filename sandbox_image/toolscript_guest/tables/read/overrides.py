"""What a caller may say about a file instead of leaving it to be worked out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, column_number

_TYPES = {"text": "text", "integer": "integer", "number": "number", "date": "date", "boolean": "boolean"}
_TYPES |= {"str": "text", "string": "text", "int": "integer", "int64": "integer", "bool": "boolean"}
_TYPES |= {"float": "number", "float64": "number", "datetime": "date"}
_FAR = 2**40
_RANGE = re.compile(r"([A-Z]{1,3})([1-9]\d*)?:([A-Z]{1,3})([1-9]\d*)?")


@dataclass(frozen=True)
class Overrides:
    """The keywords of `read_table`. Raises `TableError` for a value that makes no sense."""

    header_row: int | Sequence[int] | None = None
    range: str | None = None
    types: Any = field(default_factory=dict)
    date_order: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    separator: str | None = None
    format: str | None = None
    keep_totals: bool = False

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Take a caller's keywords, of which None means the default."""
        known = [each.name for each in fields(cls)]
        if unknown := [name for name in keywords if name not in known]:
            raise TableError(f"read_table has no `{unknown[0]}`. It takes sheet, {', '.join(known)}.")
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise TableError('date_order must be "dmy", "mdy" or "ymd".')
        if self.decimal not in (None, ".", ","):
            raise TableError('decimal must be "." or ",".')
        if self.separator is not None and not re.fullmatch(r'[^"\r\n\x80-\U0010ffff]', str(self.separator)):
            raise TableError('separator must be one ASCII character, such as ";".')

    @cached_property
    def header_rows(self) -> list[int] | None:
        """None to find the header, and an empty list when there is none."""
        if self.header_row is None or self.header_row is False:
            return None if self.header_row is None else []
        rows = list(self.header_row) if isinstance(self.header_row, Sequence) else [self.header_row]
        if not all(isinstance(row, int) and row >= 1 for row in rows):
            raise TableError("header_row counts from 1, as a spreadsheet does. For no header, pass False.")
        return sorted(rows)

    @cached_property
    def area(self) -> Area:
        """The cells to look at. A text file may have more rows than a spreadsheet."""
        first = self.header_rows[0] if self.header_rows else None
        if self.range is None:
            return Area(first or 1, 1, _FAR, _FAR)
        match = _RANGE.fullmatch(str(self.range).upper().replace("$", ""))
        if match:
            left, top, right, bottom = match.groups()
            first_row, last_row = first or int(top or 1), int(bottom or _FAR)
            area = Area(first_row, column_number(left), last_row, column_number(right))
            if area.top <= area.bottom and area.left <= area.right:
                return area
        raise TableError('range must look like "B4:F90", or "B4:F" to read to the last row.')

    def type_of(self, column: str) -> str | None:
        """Return the type asked for a column. A single type, not in a dict, is asked of them all."""
        wanted = self.types.get(column) if isinstance(self.types, Mapping) else self.types
        if wanted is None:
            return None
        if name := _TYPES.get(str(getattr(wanted, "__name__", wanted)).lower()):
            return name
        raise TableError(f"{wanted!r} is not a column type. Use text, integer, number, date or boolean.")
