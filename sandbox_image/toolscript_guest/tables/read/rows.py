"""Which rows below the header are data. A row that might be data is always kept."""

import re
from collections.abc import Iterable
from itertools import islice, pairwise, takewhile
from typing import Any

import numpy as np
import pyarrow.compute as pc

from toolscript_guest.notes import SeriousNote
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import column_letters
from toolscript_guest.tables.read.grid import Column, Grid, Row, Stored, kind_of, usual_kinds
from toolscript_guest.tables.read.header import Header, is_mostly_naming, is_naming, words_over_values
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.totals import TOTAL_LABEL, without_totals
from toolscript_guest.tables.read.wording import rows_named
from toolscript_guest.tables.text.numbers import MONEY
from toolscript_guest.tables.text.shapes import Texts
from toolscript_guest.tables.text.vocabulary import any_word

_FOOTER_ROWS = 60
_PAGE = re.compile(rf"{any_word('page')}:? *\d+")
_FOOTNOTE = re.compile(
    rf"(?i){any_word('footnote')} ?[:：]|[*†‡©]|```|# |\+?---|===|end of (report|file|data|statement)"
    rf"|(report )?{any_word('produced')}( on| by| at| from|:| \d)|{any_word('page')} \d+($| \w+ \d|/)"
    r"|(total|count|(number|no\.?) of|records?|rows?)\b[^:]{0,24}: ?\W?\d"
    r"|\(?\d+ (rows?|records?|row\(s\))|confidential$|copyright (\(c\)|©|\d{4})"
)
_NUMBER = rf"^(?:[-+( ]|{MONEY})*[\d.,]+(?:[-) %]|{MONEY})*$"
_CENTS = r"\.\d\d\D*$"
_BEFORE_COMMA = rf"^(?:[-+( ]|{MONEY})*1{{1,3}}$"
_AFTER_COMMA = rf"^\d{{3}}(?:\.\d+)?(?:[-) ]|{MONEY})*$"
"""The shapes of the two fields that an unquoted 1,200.50 becomes."""


def data_rows(
    below: Grid, header: Header, sheet: Sheet, overrides: Overrides, notes: list[str]
) -> tuple[Grid, list[Row]]:
    """Return the data among the rows below a header, and the footnotes that were left out.

    Raises `TableError` if a text file ends in the middle of a record.
    """
    blanks, body, footer = below.numbers[below.widths == 0], below.keeping(below.widths > 0), list[Row]()
    if len(body) and (repeats := _repeated_headers(body, header)):
        notes.append(f"Left out {rows_named(repeats)}: the header again. The rows below were joined on.")
        body = body.without(repeats)
    if overrides.range is None and len(body):
        if start := _next_table(body, header, blanks):
            advice = f'Pass range="A{start}:{column_letters(max(body.columns))}"'
            notes.append(SeriousNote(f"More than one table: another starts at row {start}. {advice}."))
            body = body.keeping(body.numbers < start)
        if footer := _footer(body):
            numbers = [row.number for row in footer]
            notes.append(f"Left out {rows_named(numbers)}: notes below the table. To keep them, pass range=.")
            body = body.without(numbers)
    if len(body) > 1:
        body = body if overrides.keep_totals else without_totals(body, sheet, overrides.decimal, notes)
        _tell_of_gaps(body, blanks, notes)
    if sheet.field_counts is not None and len(body) and overrides.range is None:
        _check_field_counts(body, header, sheet, notes)
    return body, footer


# Repeated headers and further tables


def _repeated_headers(body: Grid, header: Header) -> list[int]:
    """Printed reports and joined exports repeat the header, and the titles with it."""

    def repeats(like: Row) -> list[int]:
        alike = _starting_with(body, like)
        return [row.number for row in body.each_row(alike) if _folded(row) == _folded(like)]

    found = [number for row in header.rows if len(row) > 1 for number in repeats(row)]
    return sorted({*found, *(number for title in header.titles if found for number in repeats(title))})


def _starting_with(body: Grid, like: Row, texts: Iterable[str] = ()) -> Any:
    """The positions of the rows that may have the first word of `like`, or one of the texts, in its place."""
    at = next((at for at, kind in like.kinds.items() if kind == "text"), None)
    if at is None:
        return np.arange(0)
    column = body.columns[at].stripped
    wanted = pc.utf8_lower(Texts.of([*texts, like.cells[at], like.texts[at]]).shape_array)
    return np.flatnonzero(column.by_value(pc.is_in(pc.utf8_lower(column.shape_array), wanted)))


def _folded(row: Row) -> dict[int, str]:
    return {at: _PAGE.sub("", text.casefold()) for at, text in row.texts.items()}


def _next_table(body: Grid, header: Header, blanks: Any) -> int | None:
    """The number of the row at which a second table starts, with its titles."""
    after_gap = np.isin(body.numbers - 1, blanks) if len(blanks) else np.zeros(len(body), bool)
    after_gap[0] = False
    first = body.rows(slice(min([12, *np.flatnonzero(after_gap)[:1]])))
    typed = usual_kinds(first)
    # Only the few rows that could be names or titles are looked at one by one.
    has_value = np.any([np.zeros(len(body), bool), *(_holds_value(body.columns[at]) for at in typed)], axis=0)
    may_be_names = ~has_value & (body.widths > 1)
    starts = [len(body)]
    if after_gap.any():
        is_block = may_be_names & (bool(typed) | ~np.roll(after_gap, -1))
        is_title = ~has_value & (body.widths == 1)
        leads_on = is_title & np.roll(is_block | is_title, -1)
        gaps = np.flatnonzero(after_gap & (is_block | leads_on)).tolist()
        blocks = ((at, body.rows(slice(at, at + 10))) for at in gaps)
        starts += islice((at for at, block in blocks if _starts_table(block, header, first)), 1)
    is_odd, names = np.zeros(len(body), bool), {name.casefold() for name in header.names.values()}
    for texts in (body.columns[at].stripped for at in typed if may_be_names.any()):
        # A lone phrase in a column of numbers may be a value, such as "on order".
        shapes = [shape if len(typed) > 1 or " " not in shape else "" for shape in texts.shapes]
        is_odd |= may_be_names & texts.by_value([s.casefold() in names or is_naming(s) for s in shapes])
    for row in header.rows:
        is_odd[_starting_with(body, row, row.texts.values())] = True
    positions = np.flatnonzero(is_odd[1 : min(starts)]) + 1
    for at, row in zip(positions.tolist(), body.each_row(positions), strict=True):
        if _is_other_header(row, header, list(typed)):
            has_title = at > 1 and not has_value[at - 1] and (after_gap[at - 1] or body.widths[at - 1] == 1)
            return int(body.numbers[at - 1]) if has_title and typed else row.number
    return int(body.numbers[min(starts)]) if min(starts) < len(body) else None


def _holds_value(column: Column) -> Any:
    """For each cell, whether it is a number, a date or the like. A year may be a column's name."""
    texts, shapes = column.stripped, column.stripped.shapes
    flags = texts.by_value([kind_of(s) not in ("text", "missing") and s not in ("", "1111") for s in shapes])
    if column.numbers is None:
        return flags
    is_year = (column.stored == Stored.NUMBER) & (column.numbers >= 1900) & (column.numbers <= 2100)
    return flags | ((column.stored > Stored.TEXT) & ~is_year)


def _is_other_header(row: Row, header: Header, typed: list[int]) -> bool:
    """Whether a row amid the records names columns: the header's in another order, or new ones."""
    names = {text.casefold() for text in row.texts.values()}
    if len(names) < 2 or not row.is_words:
        return False
    shared = names & {name.casefold() for name in header.names.values()}
    over_values = [row.texts[at] for at in typed if at in row.cells]
    if len(shared) > max(len(header.names) / 2, 1) or any(text.casefold() in shared for text in over_values):
        return True
    stands_out = len(over_values) > 1 or any(is_naming(text) and " " not in text for text in over_values)
    return stands_out and len(names) == len(row) and is_mostly_naming(row)


def _starts_table(block: list[Row], header: Header, first: list[Row]) -> bool:
    """Whether the rows after a gap are a new table, given the `first` rows of the old one."""
    at = next((at for at, row in enumerate(block[:3]) if len(row) > 1), len(block))
    if at + 1 >= len(block) or not all(title.is_words for title in block[:at]):
        return False
    row, below = block[at], block[at + 1 :]
    names = {text.casefold() for text in row.texts.values()}
    shared = names & {name.casefold() for name in header.names.values()}
    if not row.is_words:
        return bool(shared) and len(shared) == list(row.kinds.values()).count("text") and at > 0
    if len(names) < len(row):
        return False
    stands_out, typed = words_over_values(row, below), usual_kinds(first)
    if shared or (stands_out and (at > 0 or stands_out > 1 or usual_kinds(below) != typed)):
        return True
    always = set.intersection(*(set(each.cells) for each in first))
    is_other_shape = len(below) > 1 and all(each.cells.keys() == row.cells.keys() for each in below)
    return is_other_shape and len(first) > 1 and (bool(typed) or at > 0) and not always <= row.cells.keys()


# Footnotes


def _footer(body: Grid) -> list[Row]:
    """The notes, sources and page marks at the end."""
    if len(body.columns) < 2 or body.widths[-1] > max(2, len(body.columns) / 3):
        return []
    tail = body.rows(slice(max(len(body) - _FOOTER_ROWS, 0), None))
    return _remarks(tail) or _scattered_words(tail)


def _scattered_words(tail: list[Row]) -> list[Row]:
    """Several rows of a few words here and there, some in columns of numbers, below whole records."""
    width = max(map(len, tail))
    start = next((at for at, row in enumerate(tail) if len(row) < width - 1), len(tail))
    rest, typed = tail[start:], usual_kinds(tail[:start])
    if start < 3 or len(rest) < 3 or not all(row.is_words and len(row) <= width / 3 for row in rest):
        return []
    is_misplaced = sum(column in typed for row in rest for column in row.cells) > 1
    return rest if is_misplaced and len({min(row.cells) for row in rest}) > 1 else []


def _remarks(tail: list[Row]) -> list[Row]:
    start = len(tail) - len([*takewhile(_is_remark, reversed(tail))])
    for at in range(start, len(tail) if start else 0):
        is_over_note = any(r.number == tail[at].number + 1 and _FOOTNOTE.match(r.first) for r in tail[at:])
        heads_notes = is_over_note and tail[at].number > tail[at - 1].number + 1
        if heads_notes or _starts_footer(tail[at], tail[at - 1], tail[:start]):
            return tail[at:]
    return []


def _is_remark(row: Row) -> bool:
    if next(iter(row.kinds.values())) != "text":
        return False
    is_detail = row.first.endswith(":") or bool(_FOOTNOTE.match(row.first))
    return len(row) == 1 or (len(row) == 2 and is_detail and not TOTAL_LABEL.fullmatch(row.first))


def _may_be_record(row: Row, records: list[Row]) -> bool:
    """Right below the records, a remark must be a phrase, and unlike the values above it."""
    if len(row) > 1:
        return not row.first.endswith(":")
    is_word = not re.search("[ ：]", row.first) and any(map(str.isalpha, row.first))
    column = min(row.cells)
    return is_word or any(_FOOTNOTE.match(record.texts.get(column, "")) for record in records)


def _starts_footer(row: Row, previous: Row, records: list[Row]) -> bool:
    column = min(row.cells)
    after_gap = row.number > previous.number + 1
    is_total = len(previous) > 1 and bool(TOTAL_LABEL.fullmatch(previous.first))
    after_total = is_total and column == min(previous.cells)
    if not (after_gap or after_total) and _may_be_record(row, records):
        return False
    if len(row) > 1:
        return after_gap or after_total or any(len(record) > 3 for record in records)
    longest = max(len(record.texts.get(column, "")) for record in records)
    is_prose = (after_gap or after_total) and len(row.first.split()) >= 4 and len(row.first) > longest
    is_misplaced = column in usual_kinds(records) and (after_gap or " " in row.first)
    return bool(_FOOTNOTE.match(row.first)) or is_prose or is_misplaced or (after_total and after_gap)


# Rows that are kept with a note


def _tell_of_gaps(body: Grid, blanks: Any, notes: list[str]) -> None:
    if len(blanks) and len(inside := blanks[(blanks > body.numbers[0]) & (blanks < body.numbers[-1])]):
        notes.append(f"Skipped blank {rows_named(inside)}. If another table starts there, pass range=.")
    widths = body.widths
    if widths.min() == 1 and (widths.max() > 2 or widths[-1] < widths[:-1].min()):
        lone = rows_named(body.numbers[widths == 1])
        notes.append(f"Kept {lone} with only one cell filled: maybe headings or notes, not data.")


def _check_field_counts(body: Grid, header: Header, sheet: Sheet, notes: list[str]) -> None:
    """Name the rows of a text file whose fields don't line up with the others'."""
    counts = sheet.field_counts.take(body.numbers - 1)
    usual = int(np.bincount(counts).argmax() if np.ptp(counts) else counts[0])
    named = max((sheet.field_counts[row.number - 1] for row in header.rows), default=usual)
    ends_file = sheet.ends_mid_line and body.numbers[-1] == len(sheet.field_counts)
    if ends_file and len(body) > 2 and counts[-1] < named <= counts[:-1].min():
        [last] = body.rows([len(body) - 1])
        if counts[-1] > 1 or not last.is_words:
            raise TableError(
                f"the file looks truncated: its last row, {last.number}, has {counts[-1]} of {named} fields. "
                'Get a fresh copy, or pass range="A:ZZ" to read it as it is.'
            )
    # Some programs end each record with a separator, but not the header.
    is_long = (counts > named) & (counts > counts.min() if counts.min() >= named else counts != usual)
    is_long |= body.filled[named:].any(axis=0)
    is_short = (counts < named) & ((counts > 1) | (body.widths.max() <= 2))  # A lone cell has its own note.
    than = "than the header" if header.rows else "than usual"
    faults = {f"More fields {than}": is_long, f"Fewer fields {than}": is_short}
    if sheet.likely_decimal == ".":
        faults["Two fields look like one number"] = _split_numbers(body, is_short) & ~is_long
    for fault, flags in faults.items():
        if flags.any():
            rows, cause = rows_named(body.numbers[flags]), "a missing" if flags is is_short else "an unquoted"
            notes.append(SeriousNote(f"{fault} in {rows}: {cause} separator may have shifted the values."))


def _split_numbers(body: Grid, is_short: Any) -> Any:
    """For each row, whether it has fields such as 1 and 200, and is unlike the others in a way that 1,200 explains.

    If the row also leaves out its last field, their count is right.
    """
    found, is_pushed = np.zeros((2, len(body)), bool)
    count, half = np.count_nonzero, len(body) / 2
    for left, right in pairwise(column.stripped for column in body.columns.values()):
        if (is_pair := left.matching(_BEFORE_COMMA)).any():
            is_pair &= right.matching(_AFTER_COMMA)
        if not (is_pushed := is_pushed | is_pair).any():
            continue
        # The split pushes each number after it to the right, and the last of them into a column that has none.
        is_number, is_common = right.matching(_NUMBER), count(is_pushed) > half
        is_pushed &= is_number
        others = right.filled & ~is_pushed
        if 0 < count(is_pushed) <= half and count(is_number & others) <= count(others) / 10:
            is_only_sparse = is_common and not others.any()  # As a discount is, after a quantity and a price.
            found |= is_pair if is_only_sparse else is_pushed
        if 0 < count(is_pair) <= half:  # The second may start with a zero, or hold the first one's cents.
            has_cents = right.matching(_CENTS)
            lost_cents = (left.matching(_CENTS) | (is_pair & has_cents)).all() and not has_cents.all()
            found |= is_pair & (lost_cents | right.matching("^0"))
    # Where rows often leave out their last fields, any number that reaches the last column may have been pushed.
    return found | (is_pushed & (count(is_short) >= count(is_pushed)))
