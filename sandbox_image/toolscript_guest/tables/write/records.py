"""Writing the formats that are for programs: JSON, JSON Lines and Parquet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from toolscript_guest.notes import note
from toolscript_guest.tables.excel.values import as_text, jsonable
from toolscript_guest.tables.write.frames import column_values, require_distinct_names, row_chunks

_BANDS = ("interval", "period")
"""As categories, such as those of `pd.cut`, they make a file that can't be read."""


def write_json(frame: pd.DataFrame, path: Path, as_lines: bool) -> None:
    """Write an object for each row, as a list or as JSON Lines."""
    require_distinct_names(frame)
    # A lone surrogate, replaced with a backslash escape, is valid JSON.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        if as_lines:
            file.writelines(f"{record}\n" for record in _records(frame))
        else:
            file.write("[")
            file.writelines(f"{',' if at else ''}\n{record}" for at, record in enumerate(_records(frame)))
            file.write("\n]\n")


def _records(frame: pd.DataFrame) -> Iterator[str]:
    encode, names = json.JSONEncoder(ensure_ascii=False).encode, list(frame.columns)
    for _, chunk in row_chunks(frame):
        columns = [
            [v if type(v) in (str, int) else jsonable(v) for v in column_values(each)] for each in chunk
        ]
        for row in zip(*columns, strict=True):
            yield encode(dict(zip(names, row, strict=True)))


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    """Write typed columns. One of mixed types becomes text, with a note."""
    require_distinct_names(frame)
    parquet.write_table(pa.table({name: _arrow_column(name, column) for name, column in frame.items()}), path)


def _arrow_column(name: str, column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.categories.dtype.name.startswith(
        _BANDS
    ):
        column = column.cat.rename_categories(str)
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        note(f"Column {name!r} has no one Parquet type, so it was written as text.")
        return pa.array([None if value is None else as_text(value) for value in column_values(column)])
