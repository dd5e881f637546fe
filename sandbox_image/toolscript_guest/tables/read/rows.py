"""Which rows below the header are data. A row that might be data is always kept."""

from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.cells import Row, rows_of, typed_columns
from toolscript_guest.tables.read.footer import footer_rows
from toolscript_guest.tables.read.header import Header, words_over_values
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.totals import find_totals
from toolscript_guest.tables.read.wording import column_letters, rows_named

_MOST_GAPS = 500


def data_rows(body: Body, header: Header, overrides: Overrides, notes: list[str]) -> Body:
    is_filled = body.present.any(axis=0)
    blanks, body = body.rows[~is_filled], body.keeping(is_filled)
    if not len(body):
        return body
    if repeats := _repeated_headers(body, header):
        notes.append(f"Left out {rows_named(repeats)}: the header again. The rows below were joined on.")
        body = body.without(repeats)
    if overrides.range is None and len(body):
        body = _first_table(body, header, blanks, notes)
        if footer := footer_rows(body.cells):
            notes.append(f"Left out {rows_named(footer)}: notes below the table. To keep them, pass range=.")
            body = body.without(footer)
    if len(body) > 1:
        body = body if overrides.keep_totals else _without_totals(body, overrides, notes)
        _tell_of_gaps(body, blanks, notes)
    return body


def _repeated_headers(body: Body, header: Header) -> list[int]:
    """Printed reports and joined exports repeat the header, and the titles with it."""
    repeats = {number for row in header.rows if len(row) > 1 for number in _copies(body.cells, row)}
    titles = (number for row in header.titles for number in _copies(body.cells, row))
    return [*repeats.union(titles)] if repeats else []


def _copies(cells: pd.DataFrame, row: Row) -> list[int]:
    words = [at for at, kind in row.kinds.items() if kind == "text" and at in cells]
    if not words or any(cells[at].dtype.kind in "biufM" for at in words):
        return []
    at, word = words[0], row.cells[words[0]]
    alike = rows_of(cells[cells[at].isin([word, f"{word} ", f" {word}", f"\ufeff{word}"])])
    return [other.number for other in alike if other.texts | {at: row.texts[at]} == row.texts]


def _first_table(body: Body, header: Header, blanks: pd.Index, notes: list[str]) -> Body:
    resumes = np.unique(body.rows.searchsorted(blanks))
    resumes = resumes[(resumes > 0) & (resumes < len(body) - 1)]
    if not len(resumes):
        return body
    first = rows_of(body.cells.iloc[: min(resumes[0], 12)])
    for at in _wordy(body.cells, resumes, first).tolist():
        block = rows_of(body.cells.iloc[at : at + 10])
        if _starts_table(block, header, first):
            start, last = block[0].number, column_letters(body.cells.columns[-1])
            notes.append(f'More than one table: another starts at row {start}. Pass range="A{start}:{last}".')
            return body.keeping(body.rows < start)
    return body


def _wordy(cells: pd.DataFrame, positions: Any, first: list[Row]) -> Any:
    """Those of the positions whose rows hold no amount, which spares a double-spaced file the slow look."""
    for at, kind in typed_columns(first).items():
        if kind == "number":
            values = pd.to_numeric(cells[at].iloc[positions], errors="coerce").astype(float)
            positions = positions[(values.isna() | values.between(1900, 2100)).to_numpy()]
    return positions[:_MOST_GAPS]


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


def _without_totals(body: Body, overrides: Overrides, notes: list[str]) -> Body:
    totals = find_totals(body, overrides.decimal)
    right, wrong, unsure = totals.adding_up, totals.not_adding_up, totals.doubtful
    if right:
        notes.append(
            f"Left out {rows_named(right)}: totals of other rows. To keep them, pass keep_totals=True."
        )
    if wrong:
        notes.append(f"Left out {rows_named(wrong)}: totals that do NOT match the sum of the rows above.")
    if unsure:
        notes.append(f"Kept {rows_named(unsure)}, which may be totals or summaries: check before summing.")
    return body.without(right + wrong)


def _tell_of_gaps(body: Body, blanks: pd.Index, notes: list[str]) -> None:
    inside = blanks[(blanks > body.rows[0]) & (blanks < body.rows[-1])]
    if len(inside):
        notes.append(f"Skipped blank {rows_named(inside)}. If another table starts there, pass range=.")
    filled = body.present.sum(axis=0, dtype=np.uint16)
    if filled.min() == 1 and (filled.max() > 2 or filled[-1] < filled[:-1].min()):
        lone = rows_named(body.rows[filled == 1])
        notes.append(f"Kept {lone} with only one cell filled: maybe headings or notes, not data.")
