"""From a grid of cells, out of a text file or a sheet, to the table in it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import pandas as pd

from toolscript_guest.notes import Grave
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.cells import Row
from toolscript_guest.tables.read.columns import shown_decimal, typed_frame
from toolscript_guest.tables.read.header import HEAD_ROWS, Header, column_names
from toolscript_guest.tables.read.overrides import Area, Overrides
from toolscript_guest.tables.read.parsing import Habits
from toolscript_guest.tables.read.text import Survey
from toolscript_guest.tables.read.wording import column_letters, some


def head_of(rows: Iterable[Sequence[Any]], area: Area, top: int = 1, left: int = 0) -> list[Row]:
    """The first rows in the area that aren't blank. `top` and `left` place the first cell of `rows`."""
    numbered = islice(enumerate(rows, top), max(area.top - top, 0), max(area.bottom - top + 1, 0))
    first, end = max(area.left - left, 0), max(area.right - left + 1, 0)
    within = (
        Row.of(number, enumerate(cells[first:end], left + first))
        for number, cells in numbered
        if any(cell is not None for cell in cells)
    )
    return list(islice(filter(None, within), HEAD_ROWS))


def table_of(
    body: Body, header: Header, overrides: Overrides, notes: list[str], habits: Habits
) -> pd.DataFrame:
    """Name and type the data rows. `habits` are those of this kind of file."""
    cells = body.cells
    columns = [at for at, flags in zip(cells, body.present, strict=True) if at in header.names or flags.any()]
    gaps = [left + 1 for left, right in pairwise(columns) if right > left + 1]
    if gaps and overrides.range is None:
        notes.append(
            Grave(
                f"Blank column {some(gaps, column_letters)} splits the data, so there may be more than one "
                "table, side by side. All were read as one: pass range= to read each."
            )
        )
    names = dict(zip(column_names(header, columns, notes), columns, strict=True))
    if not len(body):
        notes.append("There is a header but no data rows.")
    elif not body.present[0].all():
        _tell_of_groups(cells.iloc[:, 0], cells.columns[0], notes)
    habits = replace(
        habits, likely_decimal=shown_decimal(body.columns.values(), habits) or habits.likely_decimal
    )
    surveyed = {name: (body.columns[at], body.surveys.get(at, Survey())) for name, at in names.items()}
    return typed_frame(surveyed, overrides, habits, notes)


def _tell_of_groups(labels: pd.Series, at: int, notes: list[str]) -> None:
    """Reports print a group's label once, and a grouping by that column would drop the rows below it."""
    if not 1 < labels.count() <= len(labels) * 0.6:
        return
    if pd.notna(labels.iloc[0]) and labels.dropna().is_unique:
        notes.append(
            f"Column {column_letters(at)} may label only the first row of each group. "
            "If so, .ffill() it before grouping."
        )
