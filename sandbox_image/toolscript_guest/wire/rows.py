"""A DataFrame as rows of Python values."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from toolscript_guest.wire.encoding import is_a, python_value
from toolscript_guest.wire.extensions import WireValueError


def rows_of(frame: Any) -> list[dict[Any, Any]]:
    names = list(frame.columns)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WireValueError(f"Two columns are named {repeated[0]!r}. Rename or drop one.")
    if is_a(type(frame), "polars.DataFrame"):
        columns = [
            (column.fill_nan(None) if column.dtype.is_float() else column).to_list() for column in frame
        ]
    else:
        columns = [cells_of(column) for _, column in frame.items()]
    if not columns:
        return [{} for _ in range(len(frame))]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def cells_of(column: Any) -> list[Any]:
    cells: list[Any] = column.tolist()
    for blank in column.isna().to_numpy().nonzero()[0].tolist():
        cells[blank] = None
    if any(kind.__module__.startswith(("numpy", "pandas")) for kind in set(map(type, cells))):
        return [python_cell(cell) for cell in cells]
    return cells


def python_cell(cell: Any) -> Any:
    if isinstance(cell, datetime) and hasattr(cell, "to_pydatetime"):
        return cell.to_pydatetime(warn=False)
    if isinstance(cell, timedelta) and hasattr(cell, "to_pytimedelta"):
        return cell.to_pytimedelta()
    return python_value(cell) if type(cell).__module__ == "numpy" else cell
