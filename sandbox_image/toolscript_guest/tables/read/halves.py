"""pandas reads on one core once a cell has several lines. Two halves, cut between records, use two."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

_SEARCH_BYTES = 1 << 14


def read_in_halves(
    read: Callable[[io.BytesIO], pd.DataFrame], data: bytes | memoryview, separator: str, width: int
) -> pd.DataFrame | None:
    """None if no cut is found. One inside a cell leaves the first half with an open quote, and is refused."""
    if (cut := _likely_record(data, separator.encode(), width)) is None:
        return None
    try:
        with ThreadPoolExecutor(2) as cores:
            halves = list(cores.map(lambda half: read(io.BytesIO(half)), (data[:cut], data[cut:])))
    except pd.errors.ParserError:
        return None
    # pandas makes an index of the fields by which a first row is too long.
    return pd.concat(halves, ignore_index=True) if isinstance(halves[1].index, pd.RangeIndex) else None


def _likely_record(data: bytes | memoryview, separator: bytes, width: int) -> int | None:
    """The offset of a line near the middle that looks like a whole record."""
    middle = len(data) // 2
    first, *lines = bytes(data[middle : middle + _SEARCH_BYTES]).split(b"\n")
    offset = middle + len(first) + 1
    for line in lines[:-1]:
        if line.count(separator) == width - 1 and line.count(b'"') % 2 == 0:
            return offset
        offset += len(line) + 1
    return None
