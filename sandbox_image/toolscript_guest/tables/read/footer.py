"""Notes, sources and page marks below a table."""

import re

import pandas as pd

from toolscript_guest.tables.read.cells import Row, rows_of, typed_columns
from toolscript_guest.tables.read.totals import LABEL

_FOOTER_ROWS = 60
_FOOTNOTE = re.compile(
    r"(?i)(notes?|sources?|quelle|disclaimer) ?:|[*†‡©]|```|# |-{3}|={3}|end of (report|file|data|statement)"
    r"|(report )?(generated|exported|printed|created|prepared|downloaded)( on| by| at| from|:| \d)|page \d+($| of |/)"
    r"|(total|count|(number|no\.?) of|records?|rows?)\b[^:]{0,24}: ?\W?\d"
    r"|\(?\d+ (rows?|records?|row\(s\))|confidential$|copyright (\(c\)|©|\d{4})"
)


def footer_rows(cells: pd.DataFrame) -> list[int]:
    if cells.shape[1] < 2:
        return []
    tail = rows_of(cells.iloc[-_FOOTER_ROWS:])
    return _remarks(tail) or _scattered_words(tail)


def _scattered_words(tail: list[Row]) -> list[int]:
    """Several rows of a few words here and there, some in columns of numbers, below whole records."""
    width = max(map(len, tail))
    start = next((at for at, row in enumerate(tail) if len(row) < width - 1), len(tail))
    rest, typed = tail[start:], typed_columns(tail[:start])
    if start < 3 or len(rest) < 3 or not all(row.is_words and len(row) <= width / 3 for row in rest):
        return []
    is_misplaced = sum(column in typed for row in rest for column in row.cells) > 1
    return [row.number for row in rest] if is_misplaced and len({min(row.cells) for row in rest}) > 1 else []


def _remarks(tail: list[Row]) -> list[int]:
    start = len(tail)
    while start and _is_remark(tail[start - 1]):
        start -= 1
    for at in range(start, len(tail) if start else 0):
        heads_notes = tail[at].number > tail[at - 1].number + 1 and any(
            _FOOTNOTE.match(row.first) for row in tail[at + 1 : at + 2] if row.number == tail[at].number + 1
        )
        if heads_notes or _starts_footer(tail[at], tail[at - 1], tail[:start]):
            return [row.number for row in tail[at:]]
    return []


def _is_remark(row: Row) -> bool:
    if next(iter(row.kinds.values())) != "text":
        return False
    is_detail = row.first.endswith(":") or bool(_FOOTNOTE.match(row.first))
    return len(row) == 1 or (len(row) == 2 and is_detail and not LABEL.fullmatch(row.first))


def _may_be_record(row: Row, records: list[Row]) -> bool:
    """Right below the records, a remark must be a phrase, and unlike the values above it."""
    if len(row) > 1:
        return not row.first.endswith(":")
    is_word = " " not in row.first and any(map(str.isalpha, row.first))
    column = min(row.cells)
    return is_word or any(_FOOTNOTE.match(record.texts.get(column, "")) for record in records)


def _starts_footer(row: Row, previous: Row, records: list[Row]) -> bool:
    column = min(row.cells)
    after_gap = row.number > previous.number + 1
    after_total = (
        len(previous) > 1 and bool(LABEL.fullmatch(previous.first)) and column == min(previous.cells)
    )
    if not (after_gap or after_total) and _may_be_record(row, records):
        return False
    if len(row) > 1:
        return after_gap or after_total or any(len(record) > 3 for record in records)
    longest = max(len(record.texts.get(column, "")) for record in records)
    is_prose = (after_gap or after_total) and len(row.first.split()) >= 4 and len(row.first) > longest
    is_misplaced = column in typed_columns(records) and (after_gap or " " in row.first)
    return bool(_FOOTNOTE.match(row.first)) or is_prose or is_misplaced or (after_total and after_gap)
