"""A polars DataFrame from its parts, each checked before polars sees it."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import polars as pl

from .buffers import Buffer, cells_in, list_of, read_buffer, read_offsets, require
from .decoding import Decoder
from .scalars import named_zone
from .weight import SLOT

Parts = list[Any]

MAX_NESTING = 16
"""Of lists and structs in one column, which polars walks by native recursion."""

FROM_TEXT = {kind.__name__: kind for kind in (pl.String, pl.Categorical, pl.Int128, pl.UInt128)}
TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
# The days of the years 1 to 9999, from 1970. polars panics when it makes a Python value of any other.
DAYS = range(-719_162, 2_932_897)


class PolarsReader:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.nesting = 0

    def table(self, columns: list[Parts]) -> pl.DataFrame:
        self.decoder.admit_column()
        try:
            series = {name: self.column(*parts) for name, parts in columns if type(name) is str}
            require(len(series) == len(columns), "a DataFrame's columns need names of their own")
            require(len(set(map(len, series.values()))) < 2, "a DataFrame's columns differ in length")
            return pl.DataFrame(series)
        except pl.exceptions.PanicException as panic:  # It is no Exception, so nobody else would catch it.
            raise ValueError(str(panic)) from None

    def column(self, blanks: Buffer | None, kind: str, *parts: Any) -> pl.Series:
        self.decoder.admit_column()
        require(self.nesting <= MAX_NESTING, f"a column is nested more than {MAX_NESTING} deep")
        self.nesting += 1
        cells = CELLS[kind](self, *parts)
        self.nesting -= 1
        if blanks is None:
            return cells
        count = cells_in(blanks)
        require(count >= len(cells), "a column's blanks don't fit its cells")
        self.decoder.admit_memory(2 * SLOT * (count - len(cells)), passing=4 * SLOT * count)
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
        self.decoder.admit_memory(SLOT * cells_in(buffer), passing=3 * SLOT * cells_in(buffer))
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
        self.decoder.admit_memory(SLOT * cells_in(bounds), passing=8 * SLOT * (cells_in(bounds) + len(items)))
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
