"""How a text file separates and quotes its fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from toolscript_guest.tables.read.cells import kind_of

_SEPARATORS = "\t;|,"
_DECLARATION = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_ALIGNED, _THOUSANDS = re.compile(r"\S {2,}\S"), re.compile(r"\d{3}(?!\d)")
NO_SEPARATOR = "\x1f"
_SAMPLE_BYTES, _SAMPLE_ROWS = 1 << 18, 120

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Dialect:
    separator: str
    spaced: bool = False
    """A space follows each separator."""
    escape: str | None = None
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL


class Records:
    """A file's records one by one, with the offset in bytes at which each starts."""

    def __init__(self, data: bytes | memoryview, dialect: Dialect, strict: bool = False) -> None:
        self.data, self.dialect, self.strict = data, dialect, strict
        self.starts = [0]
        self.widths: list[int] = []
        self._offset = 0

    def __iter__(self) -> Iterator[list[str]]:
        dialect = self.dialect
        for record in csv.reader(
            self._lines(),
            delimiter=dialect.separator,
            skipinitialspace=dialect.spaced,
            escapechar=dialect.escape,
            quoting=dialect.quoting,
            strict=self.strict,
        ):
            self.starts.append(self._offset)
            self.widths.append(len(record))
            yield record

    def _lines(self) -> Iterator[str]:
        for line in _LINE.finditer(self.data):
            self._offset = line.end()
            yield str(line[0], "utf-8", "surrogateescape")


def find_dialect(data: memoryview, stated: str | None) -> tuple[Dialect, memoryview]:
    """The dialect, and the data without a first line such as "sep=;", which no spreadsheet shows."""
    if declared := _DECLARATION.match(data):
        stated, data = stated or str(declared[1], "ascii"), data[declared.end() :]
    sample = bytes(data[:_SAMPLE_BYTES])
    dialect = Dialect(stated or _likeliest_separator(sample))
    dialect = replace(dialect, spaced=_is_spaced(sample, dialect))
    escaped = replace(dialect, escape="\\")
    # One byte is found many times faster than two.
    if b"\\" in sample and b'\\"' in sample and misquoted_row(sample, dialect, _SAMPLE_ROWS):
        dialect = dialect if misquoted_row(sample, escaped, _SAMPLE_ROWS) else escaped
    # Databases write tab-separated text with no quoting at all.
    if dialect.separator == "\t" and bytes(data[-1:]) == b"\n" and misquoted_row(data, dialect, _SAMPLE_ROWS):
        unquoted = replace(dialect, quoting=csv.QUOTE_NONE)
        dialect = unquoted if len(set(map(len, _sample(data, unquoted)))) == 1 else dialect
    return dialect, data


def misquoted_row(data: bytes | memoryview, dialect: Dialect, most: int | None = None) -> int | None:
    """The number of the first row whose quotes don't pair up."""
    records = Records(data, dialect, strict=True)
    try:
        for _ in islice(records, most):
            pass
    except csv.Error:
        return len(records.starts)
    return None


def _sample(data: bytes | memoryview, dialect: Dialect) -> list[list[str]]:
    return [record for record in islice(Records(data, dialect), _SAMPLE_ROWS) if record]


def _is_spaced(sample: bytes, dialect: Dialect) -> bool:
    """Whether most rows have a space after each separator. In a few, the space is part of the value."""
    records = islice(Records(sample, dialect), _SAMPLE_ROWS // 3)
    starts = [[field[0] for field in record[1:] if field] for record in records]
    spaced = [set(letters) == {" "} for letters in starts if letters]
    return sum(spaced) > len(spaced) / 2 or (any(spaced[:3]) and f'{dialect.separator} "'.encode() in sample)


def _fit(sample: bytes, separator: str) -> float:
    """How well a separator splits the rows evenly, the header too, into fields that make sense."""
    if separator.encode() not in sample:
        return 0
    records = _sample(sample, Dialect(separator, spaced=separator != "\t"))
    widths = Counter(len(record) for record in records if len(record) > 1)
    if not widths:
        return 0
    width, count = max(widths.items(), key=lambda each: (each[1], each[0]))
    even = [record for record in records if len(record) == width]
    if _is_one_column(records, separator, even):
        return 0
    fields = [field for record in even[:8] for field in record[:20]]
    others = re.compile(f'^"|"$|[{re.escape(_SEPARATORS[:-1].replace(separator, ""))}]')
    leftovers = sum(bool(others.search(field)) for field in fields) / len(fields)
    return (count + widths.total()) / len(records) * (1 - leftovers / 2) * (1 + min(width, 20) / 200)


def _is_one_column(records: list[list[str]], separator: str, even: list[list[str]]) -> bool:
    """One name over values such as 12,5 or "Doe, Jo", of which only some hold the separator; or aligned text."""
    if len(records[0]) > 1:
        return False
    if separator == "," and all(kind_of(",".join(record).strip()) == "number" for record in records[1:]):
        return True
    is_aligned = separator == "," and all(_ALIGNED.search(record[0]) for record in records[:2])
    if is_aligned and all(_THOUSANDS.match(field) for record in records for field in record[1:]):
        return True
    split = sum(len(record) > 1 for record in records)
    is_block = all(len(record) > 1 for record in records[records.index(even[0]) :][:split])
    return split < len(records) / 2 and not (is_block and split > 1)


def _likeliest_separator(sample: bytes) -> str:
    """If none fits, one that leaves every line whole."""
    fits = {each: _fit(sample, each) for each in _SEPARATORS}
    if any(fits.values()):
        return max(fits, key=fits.__getitem__)
    return NO_SEPARATOR if b"," in sample else ","
