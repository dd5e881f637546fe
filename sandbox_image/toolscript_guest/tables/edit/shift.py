"""Where a cell or a range is after rows or columns are inserted, deleted or appended."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from toolscript_guest.tables.excel.addresses import (
    CORNER,
    MAX_COLUMNS,
    MAX_ROWS,
    Area,
    Position,
    column_letters,
    column_number,
)
from toolscript_guest.tables.excel.references import BROKEN


@dataclass(frozen=True, slots=True)
class Shift:
    """Rows or columns that are inserted at one place of a sheet, or deleted at any number of places."""

    at: int = 1
    """The first row or column that makes way for the inserted ones."""
    inserted: int = 0
    records: Area | None = None
    """When appending: the rows of data. A range that covers them all grows to cover the new ones."""
    appended: int = 0
    deleted: Sequence[int] = ()
    """In rising order."""
    of_columns: bool = False

    @property
    def limit(self) -> int:
        return MAX_COLUMNS if self.of_columns else MAX_ROWS

    def span(self, area: Area) -> range:
        """Return an area's rows or its columns, whichever shift."""
        return area.columns if self.of_columns else area.rows

    def number(self, old: int) -> int | None:
        """Return a row's or column's new number, or None if it is deleted or pushed off the sheet."""
        new = self._at_or_before(old)
        return new if new <= self.limit and new == self.nearest(old) else None

    def nearest(self, old: int) -> int:
        """As `number`, but one that is deleted gets the number of the next."""
        return min(old + self.inserted * (old >= self.at) - bisect_left(self.deleted, old), self.limit)

    def _at_or_before(self, old: int) -> int:
        return old + self.inserted * (old >= self.at) - bisect_right(self.deleted, old)

    def position(self, old: Position) -> Position | None:
        return self.nearest_position(old) if self.number(old[self.of_columns]) else None

    def nearest_position(self, old: Position) -> Position:
        row, column = old
        return (row, self.nearest(column)) if self.of_columns else (self.nearest(row), column)

    def first_kept(self, area: Area) -> Position:
        """Return the first cell of an area that is not deleted, by its old address."""
        span = self.span(area)
        first = span.start + bisect_left(span, self.nearest(span.start), key=self._at_or_before)
        return (area.top, first) if self.of_columns else (first, area.left)

    def area(self, area: Area, may_grow: bool = False) -> Area | None:
        span = self.span(area)
        first, last = self.nearest(span[0]), min(self._at_or_before(span[-1]), self.limit)
        if span[-1] == self.limit != span[0]:
            last = self.limit
        if may_grow and self.records and self._covers_records(area, self.records):
            last = max(last, self.records.bottom + self.appended)
        if first > last:
            return None
        if self.of_columns:
            return Area(area.top, first, area.bottom, last)
        return Area(first, area.left, last, area.right)

    def resizes(self, area: Area) -> bool:
        """Whether an area gains or loses rows or columns in it."""
        span = self.span(area)
        is_pushed_apart = bool(self.inserted) and span.start < self.at < span.stop
        return is_pushed_apart or bisect_left(self.deleted, span.start) < bisect_left(self.deleted, span.stop)

    @staticmethod
    def _covers_records(area: Area, records: Area) -> bool:
        runs_across = area.top == area.bottom and area.left != area.right
        covers = area.top <= min(records.top, records.bottom) or area.top == records.top
        beside = area.right < records.left or area.left > records.right
        return covers and area.bottom >= records.bottom and not runs_across and not beside

    def reference(self, text: str, may_grow: bool) -> str:
        """Return the new spelling of a reference such as "$B$2:B9"."""
        corners = CORNER.findall(text)
        if not corners[0][1 if self.of_columns else 3]:
            return text
        old = Area.of(text)
        new = self.area(old, may_grow and len(corners) > 1)
        if new is None or new == old:
            return text if new else BROKEN
        given = column_number(corners[0][1]) if self.of_columns else int(corners[0][3])
        span = self.span(new)
        ends = (span[0], span[-1]) if given == self.span(old)[0] else (span[-1], span[0])
        return ":".join(
            f"{a}{column_letters(end)}{b}{digits}" if self.of_columns else f"{a}{letters}{b}{end}"
            for (a, letters, b, digits), end in zip(corners, ends, strict=False)
        )
