"""Text files: how their fields are separated and quoted, and the one parser that splits them."""

import re
from codecs import BOM_UTF8
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from toolscript_guest.notes import SeriousNote
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.formats.aligned import RULE, fixed_width_grid
from toolscript_guest.tables.read.grid import Column, Grid, check_cells, kind_of
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.source import Source, decoded
from toolscript_guest.tables.read.wording import rows_named
from toolscript_guest.tables.text.shapes import STRING, buffers_of

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_DECLARATION = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
_SAMPLE = re.compile(rb"(?:[\r\n]*+[^\r\n]++[\r\n]*+){0,120}")
_WRAPPED_LINE = re.compile(rb'(?m)^"((?:[^"\r\n]|"")*+)"[;,]*+(?=\r?$)')
_GUARDED_TEXT = r'^="([^"]*)"$'
"""Exports write ="007" to keep a spreadsheet from dropping the zeros."""
_MAYBE_FIELDS = re.compile(r"\S[\s:^~;|]+\S")
_GOOD_FIT = 1.5
_BLOCK_BYTES = 1 << 28
"""No record may be longer. The columns of a file that fits in one block need no copying."""


@dataclass(frozen=True)
class _Dialect:
    separator: str
    padding: str = ""
    """Another separator that ends every line, as a spreadsheet adds one for each empty column."""
    is_spaced: bool = False
    """Whether a space follows each separator."""
    is_wrapped: bool = False
    """Whether all lines are in quotes, as a spreadsheet saves a file that it opened without splitting it."""
    has_escapes: bool = False
    """Whether a backslash escapes a quote."""
    has_quotes: bool = True
    has_single_quotes: bool = False

    def prepare(self, data: bytes) -> bytes:
        """Return the data as the parser needs it."""
        if self.padding:
            data = re.sub(rb"%s++(?=[\r\n]|\Z)" % re.escape(self.padding.encode()), b"", data)
        if self.is_wrapped:
            data = _unwrapped(data)
        if self.has_single_quotes or (self.is_spaced and b' "' in data):
            data = _requoted(data, self.separator, self.has_single_quotes)
        return data


def read_text(source: Source, overrides: Overrides) -> Sheet:
    """Read delimited or fixed-width text. Raises `TableError` if its quotes don't pair up."""
    notes: list[str] = []
    sheet = partial(Sheet, notes=notes, share_read=source.share_read)
    data, separator = _without_marks(source.utf8(overrides.encoding, notes), overrides.separator)
    dialect = _find_dialect(_sample(data), separator)
    if dialect is None:
        notes.append("The columns are of fixed width, and were found by how the text lines up.")
        return sheet(fixed_width_grid(decoded(data)), likely_decimal=".")
    if dialect.is_spaced:
        notes.append("Spaces follow the separators. They were dropped.")
    data = dialect.prepare(data)
    dialect = _with_quoting(dialect, data)
    data, fields = _split_evenly(data, dialect)
    if dialect.has_quotes and b'"' in data and source.share_read == 1:
        _check_quotes(data, dialect, fields, notes)
    counts = np.full(len(fields[0]), len(fields), np.int32)
    for at, column in enumerate(fields):
        if column.null_count:
            counts -= np.array(column.is_null())
            fields[at] = column.fill_null("")
        if dialect.is_spaced and at:
            fields[at] = pc.ascii_ltrim(fields[at], " ")
    for at, column in enumerate(fields) if b"=" in data else ():
        if pc.starts_with(column, '="').true_count:
            fields[at] = pc.replace_substring_regex(column, _GUARDED_TEXT, r"\1")
    grid = Grid(np.arange(1, len(counts) + 1), dict(enumerate(map(Column.of_texts, fields), 1)))
    looks_split = all(_MAYBE_FIELDS.search(row.first) for row in grid[:3].each_row())
    if len(fields) == 1 and (looks_split or dialect.separator == _NO_SEPARATOR):
        notes.append("No separator was found, so each line is one cell. Pass separator=, or use pd.read_fwf.")
    mark, is_cut = "." if dialect.separator == "," else None, not data.endswith((b"\n", b"\r"))
    return sheet(grid, likely_decimal=mark, field_counts=counts, ends_mid_line=is_cut)


def _without_marks(data: bytes, separator: str | None) -> tuple[bytes, str | None]:
    """The data without what no spreadsheet shows, such as a first line "sep=;", and the separator if known."""
    data = data.removesuffix(b"\x1a")  # DOS ends a file so.
    if BOM_UTF8[:1] in data:  # Joined exports each start with one. One byte is found far faster than three.
        data = data.replace(b"\n" + BOM_UTF8, b"\n")
    if declared := _DECLARATION.match(data):
        separator, data = separator or declared[1].decode(), data[declared.end() :]
    if separator == "\0":  # Arrow can't split at it.
        return data.replace(b"\0", _NO_SEPARATOR.encode()), _NO_SEPARATOR
    return data, separator


def _sample(data: bytes) -> bytes:
    return next(_SAMPLE.finditer(data))[0]


def _split(data: bytes, dialect: _Dialect, width: int = 0) -> list[Any]:
    """The columns as Arrow strings, with a null where a row ends early. `width` is a guess at their number."""
    width = width or max(map(len, _records(_sample(data), dialect)), default=1)
    if width > 64 and (lines := max(data.count(b"\n"), data.count(b"\r"))) * width > 4 * len(data):
        check_cells(lines, width)
    names, wider = list(map(str, range(width))), dict[int, str]()
    try:
        table = csv.read_csv(
            pa.BufferReader(data or b"\n"),
            csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.has_quotes and '"',
                escape_char=dialect.has_escapes and "\\",
                newlines_in_values=True,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=lambda row: wider.setdefault(row.actual_columns, "skip"),
            ),
            csv.ConvertOptions(default_column_type=STRING),
        )
    except pa.ArrowInvalid:
        decoded(data)
        raise TableError("a row is over 256 MB long, or a quote never closes. Check the quotes.") from None
    if wider:
        return _split(data, dialect, max(wider))
    return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]


def _records(sample: bytes, dialect: _Dialect) -> list[list[str]]:
    """The fields of each row that isn't blank."""
    width = 1 + max((line.count(dialect.separator.encode()) for line in sample.splitlines()), default=0)
    rows = zip(*(column.to_pylist() for column in _split(sample, dialect, width)), strict=True)
    return [[*row] if row[-1] is not None else [*row[: row.index(None)]] for row in rows if any(row)]


# Quotes


def _with_quoting(dialect: _Dialect, data: bytes) -> _Dialect:
    """If quotes don't pair up, backslashes may escape them, or a database wrote tabs with no quoting at all."""
    has_backslash = b"\\" in data and b'\\"' in data
    may_be_bare = dialect.separator == "\t" and data.endswith(b"\n") and b'"' in data
    if not (has_backslash or may_be_bare) or _misquoted(data, dialect) is None:
        return dialect
    escaped, bare = replace(dialect, has_escapes=True), replace(dialect, has_quotes=False)
    if has_backslash and _misquoted(data, escaped) is None:
        return escaped
    return bare if may_be_bare and not _split(data, bare, 1)[-1].null_count else dialect


def _split_evenly(data: bytes, dialect: _Dialect) -> tuple[bytes, list[Any]]:
    """The data and its columns. If rows differ in length, a few may be quoted in a way that the first are not."""
    fields, separator = _split(data, dialect), dialect.separator
    if len(fields) > 1 and fields[1].null_count:  # A spreadsheet wraps just the lines that have quotes.
        lone = fields[0].filter(fields[1].is_null())
        if any(pc.match_substring(lone, edge).true_count for edge in (f'"{separator}', f'{separator}"')):
            fields = _split(data := _unwrapped(data, separator), dialect, len(fields))
    if fields[-1].null_count and b"'" in data and any(f"{e}'".encode() in data for e in (separator, "\n")):
        evener = _split(requoted := _requoted(data, separator), dialect)
        if evener[-1].null_count < fields[-1].null_count:
            return requoted, evener
    return data, fields


def _requoted(data: bytes, separator: str, has_single_quotes: bool = True) -> bytes:
    """The parser sees only a double quote, at the very start of a field. A quoted field may hold bare apostrophes."""

    def requote(field: re.Match[bytes]) -> bytes:
        return field[1] or b'"%s"' % re.sub(rb"['\\]'", b"'", field[2]).replace(b'"', b'""')

    ends = re.escape(separator) + r"\r\n"
    single = rf"|'((?:''|\\'|[^'])*+|[^\r\n]*?)'(?![^{ends}])" * has_single_quotes
    return re.sub(rf'(?<![^{ends}]) *+(?:("[^"]*+(?:""[^"]*+)*+"){single})'.encode(), requote, data)


def _unwrapped(data: bytes, separator: str | None = None) -> bytes:
    """Without the quotes around whole lines. Given a separator, only of those lines that have quoted fields."""

    def unwrap(line: re.Match[bytes]) -> bytes:
        is_record = not separator or any(e.encode() in line[1] for e in (f'""{separator}', f'{separator}""'))
        return line[1].replace(b'""', b'"') if is_record else line[0]

    return _WRAPPED_LINE.sub(unwrap, data)


def _check_quotes(data: bytes, dialect: _Dialect, fields: list[Any], notes: list[str]) -> None:
    """A stray quote swallows whole rows into one cell, up to the next quote or the end of the file."""
    swallowed = np.zeros(len(fields[0]), bool)
    for column in fields:
        text = buffers_of(column)[0]
        if len(text) and text.min() <= ord("\r"):
            has_lines = pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
            has_fields = pc.greater(pc.count_substring(column, dialect.separator), max(len(fields) - 2, 0))
            swallowed |= np.array(pc.and_(has_lines, has_fields).fill_null(False))
    last = next((column[-1].as_py() for column in reversed(fields) if column[-1].is_valid), "")
    may_be_open = data.endswith(b'"' + last.replace('"', '""').encode())
    if (swallowed.any() or may_be_open) and (at := _misquoted(data, dialect)) is not None:
        row = len(_split(data[:at] + b"-", dialect, len(fields))[0])
        if b'"' not in data[at + 1 :].replace(b'""', b""):
            raise TableError(f"a quote in row {row} never closes: the file is truncated or misquoted.")
        if swallowed[row - 1 :].any():
            raise TableError(f"a stray quote in row {row} joins several rows. Close it or remove it.")
    if swallowed.any():
        fault = f"A cell in {rows_named(np.flatnonzero(swallowed) + 1)} holds lines that look like records"
        notes.append(SeriousNote(f"{fault}. Check for a stray quote."))


def _misquoted(data: bytes, dialect: _Dialect) -> int | None:
    """The offset of the first quoted field that doesn't end at its closing quote."""
    inside = rb'[^"\\]++|\\.|""' if dialect.has_escapes else rb'[^"]++|""'
    ends = re.escape(dialect.separator.encode()) + rb"\r\n"
    fields = rb'(?s)(?:(?:"(?:%s)*+"|(?!")[^%s]*+)(?:[%s]|\Z))*+' % (inside, ends, ends)
    end = next(re.finditer(fields, data)).end()
    return end if end < len(data) else None


# Finding the dialect


def _find_dialect(sample: bytes, stated: str | None) -> _Dialect | None:
    """The dialect of the first rows, or None if they are in columns of fixed width."""
    lines = [line for line in sample.splitlines() if line.strip()]
    wrapped = [match[1] for match in map(_WRAPPED_LINE.match, lines) if match] if sample[:1] == b'"' else []
    fits = {}
    for separator in stated or [each for each in _SEPARATORS if each.encode() in sample]:
        # In a column of names such as "Doe, Jo", a space follows the comma.
        records = sum(w.count(separator.encode()) > w.count(f"{separator} ".encode()) for w in wrapped)
        endings = (each for each in _SEPARATORS if all(line.endswith(each.encode()) for line in lines))
        padding = "".join(endings).replace(separator, "") if len(lines) > 1 else ""
        quotes = b"'" in sample and sample.count(b"'") - _requoted(sample, separator).count(b"'")
        is_wrapped, has_single_quotes = records > 0.7 * len(lines), quotes >= max(len(lines), 1)
        dialect = _Dialect(separator, padding, is_wrapped=is_wrapped, has_single_quotes=has_single_quotes)
        fits[dialect] = _fit(sample, dialect)
    best = max(fits.values(), default=0)
    if not stated and _is_aligned(sample, best):
        return None
    if not stated and not best:
        return _Dialect(_NO_SEPARATOR if b"," in sample.strip(b", \r\n") else ",")
    dialect = max(fits, key=fits.__getitem__)
    return replace(dialect, is_spaced=_is_spaced(dialect.prepare(sample), dialect))


def _fit(sample: bytes, dialect: _Dialect) -> float:
    """From 0 to about 2, how well a dialect splits the rows evenly into fields that make sense."""
    prepared = replace(dialect, is_spaced=True).prepare(sample)
    records = _records(_unwrapped(prepared, dialect.separator), dialect)
    widths = Counter(len(record) for record in records if len(record) > 1)
    if not widths:
        return 0
    width, count = max(widths.items(), key=lambda each: (each[1], each[0]))
    even = [record for record in records if len(record) == width]
    if _is_one_column(records, dialect, even):
        return 0
    fields = [field for record in even[:8] for field in record[:20]]
    others = re.compile(f'^"|"$|,$|[{re.escape(_SEPARATORS[:-1].replace(dialect.separator, ""))}].*\\S')
    leftovers = sum(bool(others.search(field.strip())) for field in fields) / len(fields)
    splits_nothing = sum(map(any, zip(*even, strict=True))) < 2
    evenness = (count + widths.total()) / len(records)
    return evenness * (1 - leftovers / 2) * (1 + min(width, 20) / 200) / (1 + splits_nothing)


def _is_one_column(records: list[list[str]], dialect: _Dialect, even: list[list[str]]) -> bool:
    """One name over values such as 12,5 or "Doe, Jo", of which only some hold the separator."""
    if len(records[0]) > 1:
        return False
    if dialect.separator == "," and all(kind_of(",".join(row).strip()) == "number" for row in records[1:]):
        return True
    split = sum(len(record) > 1 for record in records)
    is_block = all(len(record) > 1 for record in records[records.index(even[0]) :][:split])
    return split < len(records) / 2 and not (is_block and split > 1)


def _is_spaced(sample: bytes, dialect: _Dialect) -> bool:
    """Whether most rows have a space after each separator. In a few, the space is part of the value."""
    if f"{dialect.separator} ".encode() not in sample:
        return False
    starts = [{field[0] for field in record[1:] if field} for record in _records(sample, dialect)[:40]]
    spaced = [letters == {" "} for letters in starts if letters]
    return sum(spaced) > len(spaced) / 2 or (any(spaced[:3]) and f'{dialect.separator} "'.encode() in sample)


def _is_aligned(sample: bytes, best_fit: float) -> bool:
    """Whether runs of spaces part the fields better than any separator does."""
    if b"  " not in sample and b"- -" not in sample:
        return False
    lines = [line.strip() for line in decoded(sample).splitlines() if line.strip()]
    if any(RULE.fullmatch(line) and " " in line for line in lines[:20]) and best_fit < 2:
        return True
    gapped = [re.search(r"\S {2,}\S", line) is not None for line in lines]
    # In "1,200.50" a comma splits every record evenly, but not the header.
    if best_fit < 2:  # So does the one in "Doe, Jo".
        sample = re.sub(rb"(?<=[^\d\s]), (?=[^\d\s])", b" ", sample)
    has_only_thousands = not re.search(rb"[\t;|]|(?<!\d),|,(?!\d{3}(?!\d)|\d\d?(?![\d,]))", sample)
    return sum(gapped) > max(len(lines) * 0.6, 1) and (best_fit < _GOOD_FIT or has_only_thousands)
