"""Which rows below the header are data. A row that might be data is always kept."""

import re
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.cells import Row, rows_of, typed_columns
from toolscript_guest.tables.read.header import Header, words_over_values
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.totals import LABEL, find_totals
from toolscript_guest.tables.read.wording import column_letters, rows_named

_FOOTER_ROWS = 60
_FOOTNOTE = re.compile(
    r"(?i)(notes?|sources?|quelle|disclaimer) ?:|[*†‡©]|```|# |-{3}|={3}|end of (report|file|data|statement)"
    r"|(report )?(generated|exported|printed|created|prepared|downloaded)( on| by| at| from|:| \d)|page \d"
    r"|\(?\d+ (rows?|records?|row\(s\))|confidential$|copyright "
)


def data_rows(body: pd.DataFrame, header: Header, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    """`body` is indexed by row number, and its blank cells are missing values."""
    filled = _filled(body)
    every, body = body.index, _keep(body, filled > 0)
    if body.empty:
        return body
    body = _without_repeated_headers(body, header, notes)
    if overrides.range is None and len(body):
        body = _first_table(body, header, every[filled == 0], notes)
        body = _without_footer(body, notes)
    if len(body) > 1:
        body = _without_totals(body, overrides, notes)
        _tell_of_gaps(body, every[filled == 0], filled[body.index - every[0]], notes)
    return body


def _filled(body: pd.DataFrame) -> Any:
    counts = np.zeros(len(body), np.int32)
    for _, column in body.items():
        counts += _present(column)
    return counts


def _present(column: pd.Series) -> Any:
    return ~np.asarray(column.array.isna())


def _keep(body: pd.DataFrame, wanted: Any) -> pd.DataFrame:
    return body if wanted.all() else body[wanted]


def _without_repeated_headers(body: pd.DataFrame, header: Header, notes: list[str]) -> pd.DataFrame:
    """Printed reports and joined exports repeat the header, and the titles with it."""
    repeats = [number for row in header.rows if len(row) > 1 for number in _copies(body, row)]
    if not repeats:
        return body
    repeats += [number for row in header.titles for number in _copies(body, row)]
    notes.append(f"Left out {rows_named(set(repeats))}: the header again. The rows below were joined on.")
    return body.drop(index=list(set(repeats)))


def _copies(body: pd.DataFrame, row: Row) -> list[int]:
    words = [at for at, kind in row.kinds.items() if kind == "text"]
    if not words or any(body[at].dtype.kind in "biuf" for at in words if at in body):
        return []
    at = words[0]
    if at not in body:
        return []
    spellings = {row.cells[at], row.cells[at] + " ", " " + row.cells[at], "\ufeff" + row.cells[at]}
    alike = rows_of(body[body[at].isin(spellings)])
    return [other.number for other in alike if other.texts | {at: row.texts[at]} == row.texts]


def _first_table(body: pd.DataFrame, header: Header, blanks: pd.Index, notes: list[str]) -> pd.DataFrame:
    resumes = np.unique(body.index.searchsorted(blanks))
    resumes = resumes[(resumes > 0) & (resumes < len(body) - 1)]
    if not len(resumes):
        return body
    first = rows_of(body.iloc[: min(resumes[0], 12)])
    for at in _wordy(body, resumes, first).tolist():
        block = rows_of(body.iloc[at : at + 10])
        if _starts_table(block, header, first):
            span = f"A{block[0].number}:{column_letters(body.columns[-1])}"
            notes.append(
                f'More than one table: another starts at row {block[0].number}. Read it with range="{span}".'
            )
            return body.iloc[:at]
    return body


def _wordy(body: pd.DataFrame, positions: Any, first: list[Row]) -> Any:
    """Those of the positions whose rows hold no number, which spares a double-spaced file the slow look."""
    for at, kind in typed_columns(first).items():
        if kind == "number":
            values = pd.to_numeric(body[at].iloc[positions], errors="coerce")
            positions = positions[(values.isna() | values.between(1900, 2100)).to_numpy(bool)]
    return positions[:500]


def _starts_table(block: list[Row], header: Header, first: list[Row]) -> bool:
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
    stands_out, typed = words_over_values(row, below), typed_columns(first)
    if shared or (stands_out and (at > 0 or stands_out > 1 or typed_columns(below) != typed)):
        return True
    always = set.intersection(*(set(each.cells) for each in first))
    is_other_shape = len(below) > 1 and all(each.cells.keys() == row.cells.keys() for each in below)
    return is_other_shape and len(first) > 1 and (bool(typed) or at > 0) and not always <= row.cells.keys()


def _without_footer(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    if body.shape[1] < 2 or not _is_remark(rows_of(body.iloc[-1:])[0]):
        return body
    tail = rows_of(body.iloc[-_FOOTER_ROWS:])
    start = len(tail)
    while start and _is_remark(tail[start - 1]):
        start -= 1
    for at in range(max(start, 1), len(tail)):
        if start and _starts_footer(tail[at], tail[at - 1], tail[:start]):
            left_out = rows_named(row.number for row in tail[at:])
            notes.append(f"Left out {left_out}: notes below the table. To keep them, pass range=.")
            return body.iloc[: at - len(tail)]
    return body


def _is_remark(row: Row) -> bool:
    if next(iter(row.kinds.values())) != "text":
        return False
    is_detail = row.first.endswith(":") or bool(_FOOTNOTE.match(row.first))
    return len(row) == 1 or (len(row) == 2 and is_detail and not LABEL.fullmatch(row.first))


def _starts_footer(row: Row, previous: Row, records: list[Row]) -> bool:
    column = min(row.cells)
    after_gap = row.number > previous.number + 1
    after_total = (
        len(previous) > 1 and bool(LABEL.fullmatch(previous.first)) and column == min(previous.cells)
    )
    if len(row) > 1:
        return after_gap or after_total or any(len(record) > 3 for record in records)
    longest = max(len(record.texts.get(column, "")) for record in records)
    is_prose = len(row.first.split()) >= 4 and len(row.first) > longest * (1 if after_gap else 2)
    is_misplaced = column in typed_columns(records) and (after_gap or " " in row.first)
    return bool(_FOOTNOTE.match(row.first)) or is_prose or is_misplaced or (after_total and after_gap)


def _without_totals(body: pd.DataFrame, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    totals = find_totals(body, overrides.decimal)
    sure, unsure = totals.adding_up + totals.not_adding_up, totals.doubtful
    if overrides.range is not None:
        sure, unsure = [], sure + unsure
    elif totals.adding_up:
        notes.append(
            f"Left out {rows_named(totals.adding_up)}: totals of other rows. To keep them, pass range=."
        )
    if sure and totals.not_adding_up:
        notes.append(f"Left out {rows_named(totals.not_adding_up)}: totals that do NOT match the rows above.")
    if unsure:
        notes.append(
            f"Kept {rows_named(unsure)}, which may be totals or other summaries: check before summing."
        )
    return body.drop(index=sure) if sure else body


def _tell_of_gaps(body: pd.DataFrame, blanks: pd.Index, filled: Any, notes: list[str]) -> None:
    inside = blanks[(blanks > body.index[0]) & (blanks < body.index[-1])]
    if len(inside):
        notes.append(f"Skipped blank {rows_named(inside)}. If another table starts there, pass range=.")
    lone = body.index[filled == 1]
    if len(lone) and filled.max() > 2:
        notes.append(f"Kept {rows_named(lone)} with only one cell filled: maybe headings or notes, not data.")
