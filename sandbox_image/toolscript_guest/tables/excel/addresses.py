"""Cell addresses and sheet names. Rows and columns count from 1."""

import re
from functools import cache
from typing import NamedTuple

from toolscript_guest.tables.errors import TableError

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_SHEET_NAME = 31

_COLUMN = r"\$?(?:[A-W][A-Z]{2}|X[A-E][A-Z]|XF[A-D]|[A-Z]{1,2})"
_ROW = r"\$?[1-9][0-9]{0,6}"
AREA_PATTERN = rf"{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW}"
CORNER = re.compile(r"(?=[$\w])(?:(\$?)([A-Za-z]+))?(?:(\$?)([0-9]+))?")
"""One end of an area: the column's "$" and letters, then the row's "$" and digits."""

Position = tuple[int, int]
"""A row and a column."""


@cache
def column_letters(column: int) -> str:
    rest, last = divmod(column - 1, 26)
    return (column_letters(rest) if rest else "") + chr(ord("A") + last)


@cache
def column_number(letters: str) -> int:
    return column_number(letters[:-1]) * 26 + ord(letters[-1].upper()) - ord("A") + 1 if letters else 0


def cell_name(row: int, column: int) -> str:
    return f"{column_letters(column)}{row}"


class Area(NamedTuple):
    """A rectangle of cells, with both ends included."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, text: str) -> "Area":
        """Read a well-formed address: "B2", "$B$2:C9", "B:C" or "2:9"."""
        corners = CORNER.findall(text)
        if len(corners) == 1 and corners[0][1] and corners[0][3]:
            # Most addresses are one cell, which needs no search for its ends.
            row, column = int(corners[0][3]), column_number(corners[0][1])
            return cls(row, column, row, column)
        rows = [int(digits) for *_, digits in corners if digits] or [1, MAX_ROWS]
        columns = [column_number(letters) for _, letters, _, _ in corners if letters] or [1, MAX_COLUMNS]
        return cls(min(rows), min(columns), max(rows), max(columns))

    @classmethod
    def checked(cls, text: object) -> "Area":
        """Read an address that a program gave."""
        if isinstance(text, str) and re.fullmatch(AREA_PATTERN, text.strip(), re.IGNORECASE):
            area = cls.of(text)
            if area.bottom <= MAX_ROWS:
                return area
        raise TableError(
            f'{text!r} is not an address from A1 to XFD{MAX_ROWS}. Give one like "B2" or "B2:D9".'
        )

    @property
    def is_cell(self) -> bool:
        return self.top == self.bottom and self.left == self.right

    @property
    def rows(self) -> range:
        return range(self.top, self.bottom + 1)

    @property
    def columns(self) -> range:
        return range(self.left, self.right + 1)

    def positions(self) -> list[Position]:
        return [(row, column) for row in self.rows for column in self.columns]

    def holds(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right

    def overlaps(self, other: "Area") -> bool:
        rows_meet = self.top <= other.bottom and other.top <= self.bottom
        return rows_meet and self.left <= other.right and other.left <= self.right

    def covers(self, other: "Area") -> bool:
        return self.holds(other.top, other.left) and self.holds(other.bottom, other.right)

    def within(self, other: "Area") -> "Area | None":
        """Return the part of this area that is in another, if any is."""
        if not self.overlaps(other):
            return None
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Area(top, left, min(self.bottom, other.bottom), min(self.right, other.right))

    def without(self, other: "Area") -> list["Area"]:
        """Return the rectangles that are left when another is cut out of this one."""
        if not (hole := self.within(other)):
            return [self]
        pieces = (
            self._replace(bottom=hole.top - 1),
            Area(hole.top, self.left, hole.bottom, hole.left - 1),
            Area(hole.top, hole.right + 1, hole.bottom, self.right),
            self._replace(top=hole.bottom + 1),
        )
        return [piece for piece in pieces if piece.rows and piece.columns]

    def moved(self, down: int, across: int) -> "Area":
        return Area(self.top + down, self.left + across, self.bottom + down, self.right + across)

    def absolute(self) -> str:
        return re.sub(r"[A-Z]+|\d+", r"$\g<0>", str(self))

    def __str__(self) -> str:
        first = cell_name(self.top, self.left)
        return first if self.is_cell else f"{first}:{cell_name(self.bottom, self.right)}"


def quote_sheet(name: str) -> str:
    """Return a sheet's name as a formula spells it. Quotes are always allowed."""
    return "'" + name.replace("'", "''") + "'"


def unquote_sheet(text: str) -> str:
    return text[1:-1].replace("''", "'") if text.startswith("'") else text


def legal_sheet_name(name: str) -> str:
    """Return the nearest name that Excel accepts."""
    legal = re.sub(r"[\[\]:*?/\\\x00-\x1f]", "-", name)[:MAX_SHEET_NAME].strip("'")
    return f"{legal}_" if legal.casefold() == "history" else legal or "Sheet"
