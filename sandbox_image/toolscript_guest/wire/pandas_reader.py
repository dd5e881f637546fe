"""A pandas DataFrame from its parts. pandas and pyarrow trust their input, so each part is checked first."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, time, timezone
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .buffers import Buffer, cells_in, list_of, read_buffer, read_offsets, require
from .decoding import Decoder
from .scalars import named_zone
from .weight import ENTRY, OBJECT, SLOT, TEXT, width_of

Parts = list[Any]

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


class PandasReader:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder

    def table(self, index: Parts, header: Parts, columns: list[Parts]) -> Any:
        rows, names = self.index(*index), self.index(*header)
        self.decoder.admit_memory(0, passing=0 if columns else OBJECT * len(rows))
        cells = [self.column(*column) for column in columns]
        require(all(len(column) == len(rows) for column in cells), "a DataFrame's columns differ in length")
        # In a Series, objects stay objects: the DataFrame would otherwise guess a dtype for them.
        kept = [pd.Series(each, dtype=object, copy=False) if each.dtype == object else each for each in cells]
        frame = pd.DataFrame(dict(enumerate(kept)), index=pd.RangeIndex(len(rows)), copy=False)
        frame.index, frame.columns = rows, names
        return frame

    def index(self, kind: str, name: Any, *parts: Any) -> Any:
        self.decoder.admit_column()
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
        self.decoder.admit_memory(ENTRY * len(labels), passing=2 * OBJECT * len(labels) + SLOT * len(codes))
        keys = labels.tolist()
        self.decoder.admit_keys(keys)
        require(len(set(keys)) == len(keys), "labels are repeated")
        require(((codes >= -1) & (codes < len(keys))).all(), "a code has no label")
        return labels, codes

    def column(self, kind: str, *parts: Any) -> Any:
        self.decoder.admit_column()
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
        self.decoder.admit_memory(2 * SLOT * max(len(starts), len(ends)))
        return pd.arrays.IntervalArray.from_arrays(starts, ends, closed)

    def strings(self, cells: list[str | None], blank_is_nan: bool) -> Any:
        try:
            return pd.array(list_of(str, cells), dtype=text_dtype(blank_is_nan))
        except UnicodeEncodeError:  # pyarrow can't hold a lone surrogate.
            return pd.array(cells, dtype=text_dtype(blank_is_nan, "python"))

    def utf8(self, data: bytes, bounds: Buffer, blanks: Buffer, blank_is_nan: bool) -> Any:
        self.decoder.admit_memory(SLOT // 2 * cells_in(bounds), passing=SLOT * cells_in(bounds))
        offsets, blank, dtype = (
            read_offsets(bounds, len(data)),
            read_buffer(blanks, "b"),
            text_dtype(blank_is_nan),
        )
        require(type(data) is bytes and len(offsets) == len(blank) + 1, "a text column's parts don't fit")
        if dtype.storage == "python":
            self.decoder.admit_memory(TEXT * len(blank) + width_of(data) * len(data), TEXT * len(blank))
            cells = self.objects([data[start:end].decode() for start, end in pairwise(offsets.tolist())])
            cells[blank] = None
            return pd.array(cells, dtype=dtype)
        import pyarrow as pa

        buffers = (np.packbits(~blank, bitorder="little"), offsets, data)
        text = pa.Array.from_buffers(pa.large_string(), len(blank), list(map(pa.py_buffer, buffers)))
        if not data.isascii():
            text.validate(full=True)
        return pd.array(text, dtype=dtype)

    def arrow(self, column: Parts, type_name: str) -> Any:
        """Nested and decimal types, and any type where pyarrow is missing, stay as they were sent."""
        require(column[0] in ("plain", "masked", "zoned", "objects"), "a column is wrapped wrongly")
        cells = self.column(*column)
        with suppress(ImportError):
            import pyarrow as pa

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
