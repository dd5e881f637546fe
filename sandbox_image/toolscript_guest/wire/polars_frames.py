"""A polars DataFrame as plain parts, and back.

A column is sent as a list: its blanks, the name of a method of `PolarsReader`, and its arguments. The reader
checks each part before polars sees it.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import polars as pl

from toolscript_guest.wire.budget import SLOT
from toolscript_guest.wire.columns import (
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
from toolscript_guest.wire.extensions import named_zone

MAX_NESTING = 16
"""Of lists and structs in one column, which polars walks by native recursion."""
FROM_TEXT = {kind.__name__: kind for kind in (pl.String, pl.Categorical, pl.Int128, pl.UInt128)}
TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
# The days of the years 1 to 9999, from 1970. polars panics when it makes a Python value of any other.
DAYS = range(-719_162, 2_932_897)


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


class PolarsReader:
    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.nesting = 0

    def table(self, columns: list[Parts]) -> pl.DataFrame:
        self.guard.admit_column()
        try:
            series = {name: self.column(*parts) for name, parts in columns if type(name) is str}
            require(len(series) == len(columns), "a DataFrame's columns need names of their own")
            require(len(set(map(len, series.values()))) < 2, "a DataFrame's columns differ in length")
            return pl.DataFrame(series)
        except pl.exceptions.PanicException as panic:  # It is no Exception, so nobody else would catch it.
            raise ValueError(str(panic)) from None

    def column(self, blanks: Buffer | None, kind: str, *parts: Any) -> pl.Series:
        self.guard.admit_column()
        require(self.nesting <= MAX_NESTING, f"a column is nested more than {MAX_NESTING} deep")
        self.nesting += 1
        cells = CELLS[kind](self, *parts)
        self.nesting -= 1
        if blanks is None:
            return cells
        count = cells_in(blanks)
        require(count >= len(cells), "a column's blanks don't fit its cells")
        self.guard.admit_memory(2 * SLOT * (count - len(cells)), passing=4 * SLOT * count)
        blank = read_buffer(blanks, "b")
        # A blank struct or array takes as much room as a full one, so the sender must pay for its items.
        sent = np.ones_like(blank) if isinstance(cells.dtype, pl.Struct | pl.Array) else ~blank
        require(sent.sum() == len(cells), "a column's blanks don't fit its cells")
        places = pl.Series(sent.cumsum(dtype=np.uint32)) - 1
        return cells.gather(places.set(pl.Series(blank), None))

    def nothing(self) -> pl.Series:
        return pl.Series(dtype=pl.Null)

    def numbers(self, values: Buffer) -> pl.Series:
        return pl.Series(read_buffer(values, "biuf"))

    def objects(self, cells: list[Any]) -> pl.Series:
        require(type(cells) is list, "a column is not a list")
        return pl.Series(cells, dtype=pl.Object)

    def binary(self, cells: list[bytes]) -> pl.Series:
        return pl.Series(list_of(bytes, cells), dtype=pl.Binary)

    def text(self, cells: list[str], kind: str = "String") -> pl.Series:
        return pl.Series(list_of(str, cells), dtype=pl.String).cast(FROM_TEXT[kind])

    def enum(self, cells: list[str], categories: list[str]) -> pl.Series:
        return self.text(cells).cast(pl.Enum(self.text(categories)))

    def decimals(self, cells: list[str], precision: int, scale: int) -> pl.Series:
        require(0 <= scale <= precision <= 38, "a decimal's precision is out of range")
        return self.text(cells).cast(pl.Decimal(precision, scale))

    def times(
        self, buffer: Buffer, kind: str, unit: Literal["ms", "us", "ns"], zone: str | None
    ) -> pl.Series:
        self.guard.admit_memory(SLOT * cells_in(buffer), passing=3 * SLOT * cells_in(buffer))
        ticks = read_buffer(buffer, "i").astype(np.int64)
        dtype: pl.DataType
        if kind == "Date":
            dtype, days, allowed = pl.Date(), ticks, DAYS
        elif kind == "Time":
            dtype, days, allowed = pl.Time(), ticks // TICKS_PER_DAY["ns"], range(1)
        elif kind == "Duration":
            dtype, days, allowed = pl.Duration(unit), ticks // TICKS_PER_DAY[unit], range(1 - 10**9, 10**9)
        else:
            known_zone = None if zone is None else str(named_zone(zone))
            dtype, days, allowed = pl.Datetime(unit, known_zone), ticks // TICKS_PER_DAY[unit], DAYS
        require(((days >= allowed.start) & (days < allowed.stop)).all(), "a date or time is out of range")
        return pl.Series(ticks).cast(dtype)

    def structs(self, fields: list[Parts]) -> pl.Series:
        return self.table(fields).to_struct()

    def lists(self, column: Parts, bounds: Buffer, size: int | None) -> pl.Series:
        items = self.column(*column)
        require(items.dtype != pl.Object, "a list holds objects")
        self.guard.admit_memory(SLOT * cells_in(bounds), passing=8 * SLOT * (cells_in(bounds) + len(items)))
        lengths = np.diff(read_offsets(bounds, len(items)))
        rows = pl.DataFrame({"row": np.repeat(np.arange(len(lengths)), lengths), "items": items})
        filled = rows.group_by("row", maintain_order=True).agg("items")["items"]
        # Place 0 is the empty list, for which there is no group.
        choices = pl.concat([items.clear().implode(), filled])
        lists = choices.gather((lengths > 0).cumsum() * (lengths > 0))
        if size is None:
            return lists
        require(0 <= size < 2**31 and (lengths == size).all(), "an array is of the wrong size")
        return lists.list.to_array(size)


CELLS: dict[str, Callable[..., pl.Series]] = {
    kind: getattr(PolarsReader, kind)
    for kind in (
        "nothing",
        "numbers",
        "objects",
        "binary",
        "text",
        "enum",
        "decimals",
        "times",
        "structs",
        "lists",
    )
}
