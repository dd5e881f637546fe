"""A pandas DataFrame as plain parts, and back.

A column is sent as a list: the name of a method of `PandasReader`, and its arguments. pandas and pyarrow trust
their input, so the reader checks each part first.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, time, timezone
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from toolscript_guest.wire.budget import ENTRY, OBJECT, SLOT
from toolscript_guest.wire.columns import (
    DTYPES,
    Buffer,
    Guard,
    Parts,
    cells_in,
    list_of,
    read_buffer,
    read_offsets,
    require,
    write_buffer,
)
from toolscript_guest.wire.extensions import WireValueError, named_zone, zone_name

MASKED_ARRAYS = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
MAX_CALENDAR_ROWS = 10_000
"""A longer index keeps its `freq` only if that is a fixed step: pandas verifies the others row by row."""
FREQUENCY = re.compile(r"-?\d{0,6}[A-Za-z]{1,4}(-[A-Z]{3})?", re.ASCII)
FIXED_STEP = re.compile(r"-?\d{0,12}(D|h|min|[mun]?s)", re.ASCII)
ARROW_CELLS = {
    **dict.fromkeys(("string", "large_string"), str),
    **dict.fromkeys(("binary", "large_binary"), bytes),
    "date32[day]": date,
    "time64[us]": time,
}
MASKED = {
    "b": pd.arrays.BooleanArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
    "f": pd.arrays.FloatingArray,
}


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
    if isinstance(cells, MASKED_ARRAYS):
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
    """The same cells in a dtype whose parts the reader can check, which Arrow's own buffers aren't."""
    values = cells.__arrow_array__()
    if pa.types.is_timestamp(values.type) or pa.types.is_duration(values.type):
        return values.to_pandas().array
    if cells.dtype.kind in "biuf" and values.type != pa.float16():
        masked = pd.array(np.empty(0, cells.dtype.numpy_dtype)).dtype
        return masked.__from_arrow__(values)
    return np.fromiter(values.to_pylist(), object, len(values))


class PandasReader:
    def __init__(self, guard: Guard) -> None:
        self.guard = guard

    def table(self, index: Parts, header: Parts, columns: list[Parts]) -> Any:
        rows, names = self.index(*index), self.index(*header)
        self.guard.admit_memory(0, passing=0 if columns else OBJECT * len(rows))
        cells = [self.column(*column) for column in columns]
        require(all(len(column) == len(rows) for column in cells), "a DataFrame's columns differ in length")
        # In a Series, objects stay objects: the DataFrame would otherwise guess a dtype for them.
        kept = [pd.Series(each, dtype=object, copy=False) if each.dtype == object else each for each in cells]
        frame = pd.DataFrame(dict(enumerate(kept)), index=pd.RangeIndex(len(rows)), copy=False)
        frame.index, frame.columns = rows, names
        return frame

    def index(self, kind: str, name: Any, *parts: Any) -> Any:
        self.guard.admit_column()
        if kind == "range":
            require(all(type(bound) is int and abs(bound) < 2**63 for bound in parts), "a range is too wide")
            return pd.RangeIndex.from_range(range(*parts), name=name)
        if kind == "levels":
            levels, codes = zip(*(self.coded(*level) for level in parts[0]), strict=True)
            require(len({len(level) for level in codes}) == 1, "an index's levels differ in length")
            return pd.MultiIndex(levels, codes, names=name, verify_integrity=False)
        column, frequency = parts
        labels = self.labels(column).rename(name)
        allowed = FREQUENCY if len(labels) <= MAX_CALENDAR_ROWS else FIXED_STEP
        if frequency and allowed.fullmatch(frequency):
            with suppress(ValueError):  # A calendar of the sender's own, such as one with holidays.
                labels.freq = frequency
        return labels

    def labels(self, column: Parts) -> Any:
        cells = self.column(*column)
        return pd.Index(cells, dtype=cells.dtype, copy=False, tupleize_cols=False)

    def coded(self, column: Parts, buffer: Buffer) -> tuple[Any, Any]:
        """Distinct labels, and each row's place among them. pandas' own check can be flooded with collisions."""
        labels, codes = self.labels(column), read_buffer(buffer, "i")
        self.guard.admit_memory(ENTRY * len(labels), passing=2 * OBJECT * len(labels) + SLOT * len(codes))
        keys = labels.tolist()
        self.guard.admit_keys(keys)
        require(len(set(keys)) == len(keys), "labels are repeated")
        require(((codes >= -1) & (codes < len(keys))).all(), "a code has no label")
        return labels, codes

    def column(self, kind: str, *parts: Any) -> Any:
        self.guard.admit_column()
        return COLUMNS[kind](self, *parts)

    def plain(self, values: Buffer) -> Any:
        return read_buffer(values)

    def objects(self, cells: list[Any]) -> Any:
        require(type(cells) is list, "a column is not a list")
        return np.fromiter(cells, object, len(cells))

    def masked(self, buffer: Buffer, blanks: Buffer) -> Any:
        values = read_buffer(buffer)
        return MASKED[values.dtype.kind](values, read_buffer(blanks, "b"))

    def categorical(self, column: Parts, buffer: Buffer, ordered: bool) -> Any:
        categories, codes = self.coded(column, buffer)
        require(not categories.hasnans, "a category is blank")
        return pd.Categorical.from_codes(
            codes, dtype=pd.CategoricalDtype._from_fastpath(categories, bool(ordered))
        )

    def zoned(self, instants: Buffer, zone: Any) -> Any:
        local = named_zone(zone) if type(zone) is str else timezone(zone) if zone else UTC
        return pd.array(read_buffer(instants, "M")).tz_localize(UTC).tz_convert(local)

    def periods(self, ordinals: Buffer, frequency: str) -> Any:
        require(FREQUENCY.fullmatch(frequency), "a period's frequency is unknown")
        require(ordinals[0] == "int64", "a period is too narrow")
        return pd.arrays.PeriodArray(read_buffer(ordinals, "i"), dtype=pd.PeriodDtype(frequency))

    def intervals(self, left: Parts, right: Parts, closed: str) -> Any:
        require(
            {left[0], right[0]} <= {"plain", "zoned", "masked"}, "an interval's ends aren't numbers or times"
        )
        starts, ends = self.column(*left), self.column(*right)
        self.guard.admit_memory(2 * SLOT * max(len(starts), len(ends)))
        return pd.arrays.IntervalArray.from_arrays(starts, ends, closed)

    def strings(self, cells: list[str | None], blank_is_nan: bool) -> Any:
        try:
            return pd.array(list_of(str, cells), dtype=text_dtype(blank_is_nan))
        except UnicodeEncodeError:  # pyarrow can't hold a lone surrogate.
            return pd.array(cells, dtype=text_dtype(blank_is_nan, "python"))

    def utf8(self, data: bytes, bounds: Buffer, blanks: Buffer, blank_is_nan: bool) -> Any:
        self.guard.admit_memory(SLOT // 2 * cells_in(bounds), passing=SLOT * cells_in(bounds))
        offsets, blank = read_offsets(bounds, len(data)), read_buffer(blanks, "b")
        require(type(data) is bytes and len(offsets) == len(blank) + 1, "a text column's parts don't fit")
        buffers = (np.packbits(~blank, bitorder="little"), offsets, data)
        text = pa.Array.from_buffers(pa.large_string(), len(blank), list(map(pa.py_buffer, buffers)))
        if not data.isascii():
            text.validate(full=True)
        return pd.array(text, dtype=text_dtype(blank_is_nan, "pyarrow"))

    def arrow(self, column: Parts, type_name: str) -> Any:
        """Nested and decimal types stay as they were sent."""
        require(column[0] in ("plain", "masked", "zoned", "objects"), "a column is wrapped wrongly")
        cells = self.column(*column)
        if column[0] != "objects":
            return pd.arrays.ArrowExtensionArray(pa.array(cells, from_pandas=True))
        if type_name in ARROW_CELLS:
            values = list_of(ARROW_CELLS[type_name], cells.tolist())
            return pd.arrays.ArrowExtensionArray(pa.array(values, pa.type_for_alias(type_name)))
        return cells


def text_dtype(blank_is_nan: bool, storage: str | None = None) -> Any:
    return pd.StringDtype(storage, na_value=np.nan if blank_is_nan else pd.NA)


COLUMNS: dict[str, Callable[..., Any]] = {
    kind: getattr(PandasReader, kind)
    for kind in (
        *("plain", "objects", "masked", "categorical", "zoned"),
        *("periods", "intervals", "strings", "utf8", "arrow"),
    )
}
