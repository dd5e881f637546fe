"""What pandas and polars DataFrames share on the wire: columns as raw memory, and the checks on them."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Buffer = list[Any]
"""The name of a dtype, and the raw memory of a column of it."""
Parts = list[Any]
"""A column or an index as it is sent."""

DTYPES = {
    name: np.dtype(name)
    for name in (
        *("bool", "float16", "float32", "float64", "complex64", "complex128"),
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
        *(f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in ("s", "ms", "us", "ns")),
    )
}


class Guard(Protocol):
    """The checks of a `Decoder`, which the reader of a DataFrame calls before it builds anything."""

    def admit_keys(self, keys: Sequence[Any]) -> None: ...
    def admit_column(self) -> None: ...
    def admit_memory(self, kept: int, passing: int = 0) -> None: ...


def write_buffer(values: NDArray[Any]) -> Buffer:
    name = values.dtype.name
    return [name, np.ascontiguousarray(values, DTYPES[name]).view(np.uint8).data]


def cells_in(buffer: Buffer) -> int:
    name, data = buffer
    return len(data) // DTYPES[name].itemsize


def read_buffer(buffer: Buffer, kinds: str = "biufcmM") -> NDArray[Any]:
    """A writable array, whose dtype is of one of numpy's `kinds`."""
    name, data = buffer
    dtype = DTYPES[name]
    require(dtype.kind in kinds, "a buffer is of the wrong type")
    # Native code takes a bool to be 0 or 1.
    return np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype).copy()


def read_offsets(buffer: Buffer, total: int) -> NDArray[Any]:
    """Where each cell starts among `total` items, and where the last one ends."""
    offsets = read_buffer(buffer, "i").astype(np.int64, copy=False)
    in_order = (offsets[1:] >= offsets[:-1]).all()
    require(offsets[0] == 0 and offsets[-1] == total and in_order, "a column's offsets are out of order")
    return offsets


def list_of(kind: type, cells: Any) -> list[Any]:
    """The cells, once it is certain that each is a `kind` or None."""
    require(
        type(cells) is list and {kind, type(None)}.issuperset(map(type, cells)), "a cell is of the wrong type"
    )
    return list(cells)


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
