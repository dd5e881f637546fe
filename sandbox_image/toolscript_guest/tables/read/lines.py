"""Arrow's parser, for files that have one whole record on each line. It reads dates too, and in less time.

Where it cuts a file inside a quoted cell it drops a row without a word, so rows are counted against lines.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from toolscript_guest.tables.read.casts import are_real_dates, joined
from toolscript_guest.tables.read.text import arrow_texts

_TYPES = {"f": pa.float64(), "b": pa.bool_(), "M": pa.timestamp("us")}
_UNFIT_COLUMN = re.compile(r"In CSV column #(\d+): .*conversion error")
_TRIES = 3
_BLOCKS, _SMALLEST_BLOCK, _LARGEST_BLOCK = 8, 1 << 18, 1 << 22
_COUNTED_AT_ONCE = 1 << 18

pa.enable_signal_handlers(False)  # Arrow's own handler sometimes loses an interrupt.


def read_lines(
    data: memoryview, separator: str, width: int, plans: dict[int, str]
) -> dict[int, pd.Series] | None:
    """Each column as its plan has it, or else as text. None unless every line is a record of this width."""
    types = {at: _TYPES[plan] for at, plan in plans.items() if plan in _TYPES}
    buffer = _as_arrows(data)
    for tries_left in reversed(range(_TRIES)):
        types = types if tries_left else {}
        try:
            table = _parse(buffer, separator, width, types)
        except pa.ArrowInvalid as error:
            if not (unfit := _UNFIT_COLUMN.match(str(error))) or types.pop(int(unfit[1]), None) is None:
                break
            continue
        if _lines_if_quoted(data) not in (None, len(table)):
            break
        cells, index = list(map(_cells, table.columns)), pd.RangeIndex(len(table))
        if all(each is not None for each in cells):
            return {at: pd.Series(each, index, copy=False) for at, each in enumerate(cells)}
        types = {at: kind for at, kind in types.items() if cells[at] is not None}
    return None


def _parse(buffer: Any, separator: str, width: int, types: dict[int, Any]) -> Any:
    names = [str(at) for at in range(width)]
    # Each block is a piece of each column, and the later steps pay for each piece.
    block = min(max(len(buffer) // _BLOCKS + 1, _SMALLEST_BLOCK), _LARGEST_BLOCK)
    return csv.read_csv(
        pa.BufferReader(buffer),
        csv.ReadOptions(column_names=names, block_size=block),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types={name: types.get(at, pa.large_string()) for at, name in enumerate(names)},
            null_values=[""],
            strings_can_be_null=True,
            true_values=["true", "True", "TRUE"],
            false_values=["false", "False", "FALSE"],
        ),
    )


def _as_arrows(data: memoryview) -> Any:
    """Arrow's threads let go of their input late. If it were Python's, that could abort a process as it exits."""
    if isinstance(whole := data.obj, pa.Buffer):
        return whole.slice(pa.py_buffer(data).address - whole.address, len(data))
    copy = pa.allocate_buffer(len(data))
    memoryview(copy).cast("B")[:] = data
    return copy


def _lines_if_quoted(data: memoryview) -> int | None:
    """A lone carriage return ends a line too, as Arrow may cut there."""
    codes, lines = np.frombuffer(data, np.uint8), 1
    parts = [codes[start : start + _COUNTED_AT_ONCE + 1] for start in range(0, len(codes), _COUNTED_AT_ONCE)]
    if not any(ord('"') in part for part in parts):
        return None
    for part in parts:
        is_feed = part == ord("\n")
        lines += int(np.count_nonzero(is_feed[:-1]))
        if (is_return := part[:-1] == ord("\r")).any():
            lines += int(np.count_nonzero(is_return > is_feed[1:]))
    return lines


def _cells(column: Any) -> Any:
    """None for booleans with blanks, dates in the year 0, and numbers of which one was spelt "nan"."""
    if column.type == pa.large_string():
        return arrow_texts(column)
    if column.type == pa.bool_() and column.null_count:
        return None
    values = joined(column)
    if values.dtype.kind == "f" and np.count_nonzero(np.isnan(values)) > column.null_count:
        return None
    return values if values.dtype.kind != "M" or are_real_dates(values) else None
