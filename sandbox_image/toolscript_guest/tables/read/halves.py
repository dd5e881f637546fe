"""pandas reads on one core unless it opens the file itself and no cell has several lines. Two halves use two."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

_SEARCH_BYTES = 1 << 14


class Stream:
    """Bytes that pandas takes as they are. It would decode a `BytesIO` and encode it again."""

    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def read(self, size: int = -1) -> bytes:
        taken = self._rest[:size] if size >= 0 else self._rest
        self._rest = self._rest[len(taken) :]
        return bytes(taken)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read().splitlines(keepends=True))


def read_in_halves(
    read: Callable[[Stream], pd.DataFrame], data: memoryview, is_record: Callable[[bytes], bool]
) -> pd.DataFrame | None:
    """None if no cut is found. One inside a cell leaves the first half with an open quote, and is refused."""
    if (cut := _likely_record(data, is_record)) is None:
        return None
    try:
        with ThreadPoolExecutor(1) as other_core:
            second = other_core.submit(read, Stream(data[cut:]))
            return pd.concat([read(Stream(data[:cut])), second.result()], ignore_index=True)
    except pd.errors.ParserError:
        return None


def _likely_record(data: memoryview, is_record: Callable[[bytes], bool]) -> int | None:
    """The offset of a line near the middle that looks like a whole record."""
    middle = len(data) // 2
    first, *lines = bytes(data[middle : middle + _SEARCH_BYTES]).split(b"\n")
    offset = middle + len(first) + 1
    for line in lines[:-1]:
        if is_record(line):
            return offset
        offset += len(line) + 1
    return None
