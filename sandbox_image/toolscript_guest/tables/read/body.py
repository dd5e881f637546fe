"""The cells below a header, on their way to becoming a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.casts import casting
from toolscript_guest.tables.read.overrides import Area
from toolscript_guest.tables.read.text import TEXT, Survey, blanked, filled


@dataclass(frozen=True)
class Body:
    cells: pd.DataFrame
    """Rows by their numbers and columns by their positions. A blank cell is a missing value."""
    present: Any
    """For each column, whether each row has a value in it."""
    surveys: Mapping[int, Survey]
    """Of the columns that are text, or were."""

    @classmethod
    def of(
        cls,
        columns: Mapping[int, pd.Series],
        first_row: int,
        area: Area,
        casts: Mapping[int, str] | None = None,
    ) -> Self:
        height = max(area.bottom - first_row + 1, 0)
        kept = {
            at: column.iloc[:height] if height < len(column) else column
            for at, column in columns.items()
            if area.left <= at <= area.right
        }
        surveys = _prepare(kept, {at: kind for at, kind in (casts or {}).items() if at in kept})
        cells = frame_of(kept)
        cells.index = pd.RangeIndex(first_row, first_row + len(cells))
        present = np.ones(cells.shape[::-1], bool)
        for flags, (at, column) in zip(present, kept.items(), strict=True):
            if surveys.get(at, Survey()).blanks:
                flags[:] = filled(column)
        return cls(cells, present, surveys)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def columns(self) -> dict[Any, pd.Series]:
        """A frame makes a column anew each time that it is asked for one."""
        return dict(self.cells.items())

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


def _prepare(columns: dict[int, pd.Series], casts: Mapping[int, str]) -> dict[int, Survey]:
    """Casts the columns in place, and surveys those that were text."""
    surveys = {}

    def survey_texts(positions: Iterable[int]) -> None:
        for at in positions:
            if columns[at].dtype == TEXT:
                columns[at], surveys[at] = blanked(columns[at])

    with casting(columns, casts) as converted:
        survey_texts(columns.keys() - casts)
    survey_texts(casts.keys() - converted)
    for at, values in converted.items():
        blanks = columns[at].array.__arrow_array__().null_count > 0
        surveys[at] = Survey(blanks, padding=False, accents=False, line_breaks=False)
        columns[at] = pd.Series(values, columns[at].index, copy=False)
    return surveys
