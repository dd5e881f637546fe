"""A polars DataFrame as plain parts: for each column its blanks, a method of `PolarsReader` and its arguments."""

from typing import Any

import numpy as np
import polars as pl

from .buffers import write_buffer

Parts = list[Any]


def write_table(frame: pl.DataFrame) -> Parts:
    return [[column.name, write_column(column)] for column in frame]


def write_column(column: pl.Series) -> Parts:
    if column.dtype == pl.Object:
        return [None, "objects", column.to_list()]
    if column.has_nulls() or column.dtype == pl.Null:
        sent = column if isinstance(column.dtype, pl.Struct | pl.Array) else column.drop_nulls()
        return [write_buffer(column.is_null().to_numpy()), *write_cells(sent)]
    return [None, *write_cells(column)]


def write_cells(cells: pl.Series) -> Parts:
    match dtype := cells.dtype:
        case pl.Null():
            return ["nothing"]
        case pl.String() | pl.Categorical() | pl.Int128() | pl.UInt128():
            return ["text", cells.cast(pl.String).to_list(), type(dtype).__name__]
        case pl.Enum():
            return ["enum", cells.to_list(), dtype.categories.to_list()]
        case pl.Decimal():
            return ["decimals", cells.cast(pl.String).to_list(), dtype.precision, dtype.scale]
        case pl.Binary():
            return ["binary", cells.to_list()]
        case pl.List() | pl.Array():
            return write_lists(cells)
        case pl.Struct():
            return ["structs", write_table(cells.struct.unnest())]
        case pl.Date() | pl.Time() | pl.Datetime() | pl.Duration():
            unit, zone = getattr(dtype, "time_unit", None), getattr(dtype, "time_zone", None)
            return ["times", write_buffer(cells.to_physical().to_numpy()), type(dtype).__name__, unit, zone]
    return ["numbers", write_buffer(cells.to_numpy())]


def write_lists(cells: pl.Series) -> Parts:
    lists = cells
    if isinstance(cells.dtype, pl.Array):
        lists = cells.arr.to_list()
        lists = lists.fill_null(pl.lit(lists.clear().explode().clear(cells.dtype.size).implode()))
    lengths = lists.list.len()
    offsets = np.concatenate([[0], lengths.to_numpy().cumsum(dtype=np.int64)])
    items = lists.explode(empty_as_null=False)
    return ["lists", write_column(items), write_buffer(offsets), getattr(cells.dtype, "size", None)]
