"""The cells below a header, on their way to becoming a table."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.overrides import Area
from toolscript_guest.tables.read.text import TEXT, Survey, blanked

Casts = Mapping[int, Callable[[pd.Series], pd.Series]]


@dataclass(frozen=True)
class Body:
    cells: pd.DataFrame
    """Rows by their numbers and columns by their positions. A blank cell is a missing value."""
    present: Any
    """For each column, whether each row has a value in it."""
    surveys: Mapping[int, Survey]
    """Of the columns of text."""

    @classmethod
    def of(
        cls, columns: Mapping[int, pd.Series], first_row: int, area: Area, casts: Casts | None = None
    ) -> Self:
        height = max(area.bottom - first_row + 1, 0)
        kept = {
            at: column.iloc[:height] if height < len(column) else column
            for at, column in columns.items()
            if area.left <= at <= area.right
        }
        surveys = _prepare(kept, casts or {})
        cells = frame_of(kept)
        cells.index = pd.RangeIndex(first_row, first_row + len(cells))
        present = np.ones(cells.shape[::-1], bool)
        for flags, (at, column) in zip(present, kept.items(), strict=True):
            if surveys.get(at, Survey()).blanks:
                np.logical_not(column.array.isna(), out=flags)
        return cls(cells, present, surveys)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def rows(self) -> pd.Index:
        return self.cells.index

    def keeping(self, wanted: Any) -> Self:
        """`wanted` has a flag for each row."""
        count = int(np.count_nonzero(wanted))
        if count == len(self):
            return self
        positions = (
            slice(count) if wanted[:count].all() else np.flatnonzero(wanted)
        )  # A slice copies nothing.
        return replace(self, cells=self.cells.iloc[positions], present=self.present[:, positions])

    def without(self, rows: list[int]) -> Self:
        return self.keeping(~self.rows.isin(rows)) if rows else self

    def replacing(self, columns: Mapping[int, Any]) -> Self:
        cells = self.cells.copy(deep=False)
        for at, values in columns.items():
            cells[at] = pd.Series(values, cells.index, dtype=cells[at].dtype)
        return replace(self, cells=cells)


def frame_of(columns: Mapping[Any, pd.Series]) -> pd.DataFrame:
    """The columns share one index. Given it, pandas doesn't work out their union."""
    return pd.DataFrame(columns, next((column.index for column in columns.values()), None), copy=False)


def _prepare(columns: dict[int, pd.Series], casts: Casts) -> dict[int, Survey]:
    """Casts the columns in place and surveys the text. A cast frees the interpreter, so threads share them."""
    surveys = {}
    with ThreadPoolExecutor(2) as cores:
        queued = {at: cores.submit(casts[at], columns[at]) for at in casts if at in columns}
        for at in [*(columns.keys() - queued), *queued]:
            if at in queued:
                columns[at] = queued[at].result()
            if columns[at].dtype == TEXT:
                columns[at], surveys[at] = blanked(columns[at])
    return surveys
