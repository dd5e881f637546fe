"""Taking whatever a program calls a table, and handing it on as named columns of Python values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.values import plain

_CHUNK_CELLS = 250_000
_EXACT_IN_PANDAS = ("Int32", "Int64", "UInt32", "Boolean", "Date")
"""Types of polars that pandas holds as they are, unless there are blanks."""


def _is_polars(data: object) -> bool:
    return type(data).__module__.startswith("polars.")


def is_frame(data: object) -> bool:
    """Return whether it is a DataFrame or Series, of pandas or polars."""
    return isinstance(data, pd.DataFrame | pd.Series) or _is_polars(data)


def to_sheets(data: Any) -> dict[str, pd.DataFrame]:
    """Return the tables in `data`, which is one table or a dict of them, by sheet name."""
    if isinstance(data, Mapping) and any(map(_is_sheet, data.values())):
        return {str(name): to_frame(table) for name, table in data.items()}
    return {"Sheet1": to_frame(data)}


def _is_sheet(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(row, Mapping) for row in value)
    return is_frame(value)


def to_frame(data: Any) -> pd.DataFrame:
    """Return a frame with text for column names, and with its index among the columns if it has meaning."""
    if _is_polars(data):
        frame = _from_polars(data)
    elif isinstance(data, pd.Series):
        frame = _from_series(data)
    elif isinstance(data, pd.DataFrame):
        frame = data
    else:
        frame = _from_python(data)
    frame = frame.set_axis([_heading(label) for label in frame.columns], axis="columns")
    return _with_index(frame)


def _from_series(series: pd.Series) -> pd.DataFrame:
    if series.name is not None:
        return series.to_frame()
    # One with no name isn't a column of some rows, so even whole numbers in its index are keys, such as years.
    has_keys = series.index.names == [None] and list(series.index) != list(range(len(series)))
    return (series.rename_axis("index") if has_keys else series).to_frame("value")


def _from_polars(data: Any) -> pd.DataFrame:
    if hasattr(data, "collect"):
        data = data.collect()
    columns = data.get_columns() if hasattr(data, "get_columns") else [data]
    return pd.DataFrame({column.name: _from_polars_column(column) for column in columns})


def _from_polars_column(column: Any) -> pd.Series:
    is_text = str(column.dtype) == "String"
    if (
        is_text
        or column.dtype.is_float()
        or (str(column.dtype) in _EXACT_IN_PANDAS and not column.null_count())
    ):
        return pd.Series(column.to_pandas())
    return pd.Series(column.to_list(), dtype=object)


def _from_python(data: Any) -> pd.DataFrame:
    # As objects, because pandas would turn a column of ids with one blank into floats.
    if isinstance(data, Mapping) and data and all(map(pd.api.types.is_list_like, data.values())):
        return pd.DataFrame(dict(data), dtype=object)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | Mapping):
        rows = list(data)
        if all(isinstance(row, Mapping) for row in rows):
            return pd.DataFrame([dict(row) for row in rows], dtype=object)
    raise TableError(
        f"This {type(data).__name__} is not a table. Give a DataFrame or a list of dicts, one for each row."
    )


def _heading(label: Any) -> str:
    if isinstance(label, tuple):
        return " ".join(filter(None, map(_heading, label)))
    if isinstance(label, pd.Timestamp):
        return str(label).removesuffix(" 00:00:00")
    return "" if plain(label) is None else str(label)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index of unnamed whole numbers is only row numbering. Any other is data, such as group keys."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    frame = frame.reset_index(drop=True)
    for level in reversed(levels):
        if level.name is None and (level.empty or level.inferred_type == "integer"):
            continue
        name, column = _heading("index" if level.name is None else level.name), pd.Series(level.array)
        if name in frame.columns and frame[name].equals(column):
            continue
        while name in frame.columns:
            name += " (index)"
        frame.insert(0, name, column)
    return frame


def column_values(column: pd.Series) -> list[Any]:
    """Return a column as `plain` values."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return column_values(column.sparse.to_dense())
    if isinstance(dtype, np.dtype) and dtype.kind in "Mm":
        # Ten times as fast as making a Timestamp for each cell. One past Python's years comes as an int.
        moments = column.to_numpy().astype(f"{dtype.kind}8[us]").tolist()
        return [str(column.iloc[at]) if type(each) is int else each for at, each in enumerate(moments)]
    if dtype.kind == "f" and dtype.itemsize != 8:
        return [plain(value) for value in column.to_numpy(f"f{dtype.itemsize}", na_value=np.nan)]
    values = column.astype(object).where(column.notna(), None).tolist()
    if dtype.kind in "biuf" or isinstance(dtype, pd.StringDtype):
        return list(values)
    return [plain(value) for value in values]


def columns_of(frame: pd.DataFrame) -> Iterator[list[Any]]:
    """Yield each column as `plain` values."""
    return (column_values(column) for _, column in frame.items())


def row_chunks(frame: pd.DataFrame) -> Iterator[tuple[int, list[pd.Series]]]:
    """Yield the columns some rows at a time, with the first row's offset, so that memory stays flat."""
    step = max(100, _CHUNK_CELLS // max(1, frame.shape[1]))
    columns = [column for _, column in frame.items()]
    for start in range(0, len(frame) if columns else 0, step):
        yield start, [column.iloc[start : start + step] for column in columns]


def require_distinct_names(frame: pd.DataFrame) -> None:
    """Raise `TableError` if two columns have one name."""
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise TableError(f"Two columns are named {name!r}, which this format can't hold. Rename one.")
