"""A pandas DataFrame as plain parts. Each column is a list: a method of `PandasReader`, and its arguments."""

from typing import Any

import numpy as np
import pandas as pd

from .buffers import DTYPES, write_buffer
from .scalars import zone_name
from .tags import WireValueError

Parts = list[Any]

MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def write_table(frame: Any) -> Parts:
    columns = [write_column(column.array) for _, column in frame.items()]
    return [write_index(frame.index), write_index(frame.columns), columns]


def write_index(index: Any) -> Parts:
    if isinstance(index, pd.RangeIndex):
        return ["range", index.name, index.start, index.stop, index.step]
    if isinstance(index, pd.MultiIndex):
        levels = zip(index.levels, index.codes, strict=True)
        return ["levels", list(index.names), [[write_column(a.array), write_buffer(b)] for a, b in levels]]
    is_regular = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return ["labels", index.name, write_column(index.array), index.freqstr if is_regular else None]


def write_column(cells: Any) -> Parts:
    dtype = cells.dtype
    if isinstance(dtype, pd.StringDtype):
        return write_text(cells)
    if isinstance(cells, MASKED):
        filled = cells.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0))
        return ["masked", write_buffer(filled), write_buffer(cells.isna())]
    if isinstance(dtype, pd.CategoricalDtype):
        return ["categorical", write_column(dtype.categories.array), write_buffer(cells.codes), cells.ordered]
    if isinstance(dtype, pd.DatetimeTZDtype):
        zone = zone_name(dtype.tz) or dtype.tz.utcoffset(None)
        return ["zoned", write_buffer(cells.tz_convert(None).to_numpy()), zone]
    if isinstance(dtype, pd.PeriodDtype):
        return ["periods", write_buffer(cells.asi8), cells.freqstr]
    if isinstance(dtype, pd.IntervalDtype):
        return ["intervals", write_column(cells.left.array), write_column(cells.right.array), cells.closed]
    if isinstance(dtype, pd.ArrowDtype):
        return ["arrow", write_column(without_arrow(cells)), str(dtype.pyarrow_dtype)]
    values = np.asarray(cells)
    return ["plain", write_buffer(values)] if values.dtype.name in DTYPES else ["objects", values.tolist()]


def write_text(cells: Any) -> Parts:
    blank_is_nan = cells.dtype.na_value is not pd.NA
    if cells.dtype.storage == "python":
        return ["strings", cells.to_numpy(object, na_value=None).tolist(), blank_is_nan]
    import pyarrow as pa

    text = pa.chunked_array(cells.__arrow_array__()).cast(pa.large_string()).combine_chunks()
    if not len(text):
        return ["strings", [], blank_is_nan]
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    used = memoryview(data or b"")[bounds[0] : bounds[-1]]
    if len(used) >= 2**31:
        raise WireValueError("A column holds over 2 GB of text. Send it in parts.")
    narrow = (bounds - bounds[0]).astype(np.int32)
    return ["utf8", used, write_buffer(narrow), write_buffer(cells.isna()), blank_is_nan]


def without_arrow(cells: Any) -> Any:
    """The same cells in a dtype that needs no pyarrow, as the other end may not have it."""
    import pyarrow as pa

    values = cells.__arrow_array__()
    if pa.types.is_timestamp(values.type) or pa.types.is_duration(values.type):
        return values.to_pandas().array
    if cells.dtype.kind in "biuf" and values.type != pa.float16():
        masked = pd.array(np.empty(0, cells.dtype.numpy_dtype)).dtype
        return masked.__from_arrow__(values)
    return np.fromiter(values.to_pylist(), object, len(values))
