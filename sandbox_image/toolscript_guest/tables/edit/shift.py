"""Where a row or a range is after rows are inserted, deleted or appended."""

from dataclasses import dataclass

from toolscript_guest.tables.excel.addresses import CORNER, MAX_ROWS, Area
from toolscript_guest.tables.excel.references import BROKEN


@dataclass(frozen=True, slots=True)
class Shift:
    """Rows that are inserted or deleted at one place of a sheet."""

    at: int
    """The first row that moves or goes."""
    by: int
    """How many rows are inserted, or deleted if negative."""
    records: Area | None = None
    """When appending: the rows of data. A range that covers them all grows to cover the new ones."""
    appended: int = 0

    def row(self, row: int) -> int | None:
        """Return a row's new number, or None if it is deleted."""
        if row < self.at:
            return row
        return None if row < self.at - self.by else min(row + self.by, MAX_ROWS)

    def nearest_row(self, row: int) -> int:
        return self.row(row) or self.at

    def area(self, area: Area, may_grow: bool = False) -> Area | None:
        bottom = MAX_ROWS if area.bottom == MAX_ROWS != area.top else self.row(area.bottom) or self.at - 1
        if may_grow and self.records and self._covers_records(area, self.records):
            bottom = max(bottom, self.records.bottom + self.appended)
        top = self.nearest_row(area.top)
        return area._replace(top=top, bottom=bottom) if top <= bottom else None

    @staticmethod
    def _covers_records(area: Area, records: Area) -> bool:
        runs_across = area.top == area.bottom and area.left != area.right
        covers = area.top <= min(records.top, records.bottom) or area.top == records.top
        beside = area.right < records.left or area.left > records.right
        return covers and area.bottom >= records.bottom and not runs_across and not beside

    def reference(self, text: str, may_grow: bool) -> str:
        """Return the new spelling of a reference such as "$B$2:B9"."""
        corners = CORNER.findall(text)
        if not corners[0][3]:
            return text
        old = Area.of(text)
        new = self.area(old, may_grow and len(corners) > 1)
        if new is None or new == old:
            return text if new else BROKEN
        rows = (new.top, new.bottom) if int(corners[0][3]) == old.top else (new.bottom, new.top)
        return ":".join(
            f"{a}{letters}{b}{row}" for (a, letters, b, _), row in zip(corners, rows, strict=False)
        )
