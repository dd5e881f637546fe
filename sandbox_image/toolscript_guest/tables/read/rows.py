"""Which rows below the header are data. A row that might be data is always kept."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.notes import Grave
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.cells import Row, rows_of, typed_columns
from toolscript_guest.tables.read.footer import footer_rows
from toolscript_guest.tables.read.header import Header, words_over_values
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.scale import tell_of_scale
from toolscript_guest.tables.read.text import is_among
from toolscript_guest.tables.read.totals import find_totals
from toolscript_guest.tables.read.wording import column_letters, rows_named

_MOST_GAPS = 500
_PAGE = re.compile(r"(page|seite|página|pagina):? *\d+")


def data_rows(
    body: Body, header: Header, overrides: Overrides, notes: list[str], summing: Sequence[int] = ()
) -> Body:
    """`summing` are the rows that their formulas show to be totals."""
    is_filled = body.present.any(axis=0)
    blanks, body = body.rows[~is_filled], body.keeping(is_filled)
    if not len(body):
        return body
    repeats, other = _repeated_headers(body, header)
    if repeats:
        notes.append(f"Left out {rows_named(repeats)}: the header again. The rows below were joined on.")
        body = body.without(repeats)
    if overrides.range is None and len(body):
        body = _first_table(body, header, blanks, notes)
        if other and other in body.rows[1:]:
            body = _cut_at(body, other, notes)
        if np.count_nonzero(body.present[:, -1]) <= 2 and (footer := footer_rows(body.cells)):
            notes.append(f"Left out {rows_named(footer)}: notes below the table. To keep them, pass range=.")
            tell_of_scale(rows_of(body.cells.loc[footer]), notes)
            body = body.without(footer)
    if len(body) > 1:
        body = body if overrides.keep_totals else _without_totals(body, summing, overrides, notes)
        _tell_of_gaps(body, blanks, notes)
    return body


def _repeated_headers(body: Body, header: Header) -> tuple[list[int], int | None]:
    """Printed reports and joined exports repeat the header, and the titles with it.

    Also the first row that has the header's names in other places, as the rows below it can't be joined on.
    """
    repeats, others = set[int](), list[int]()
    for row in (row for row in header.rows if len(row) > 1):
        names = _folded(row)
        for other in _starting_with(body, row, list(row.cells.values())):
            if _folded(other) == names:
                repeats.add(other.number)
            elif (
                len({*_folded(other).values()} & {*names.values()}) > max(len(names) / 2, 1)
                and other.is_words
            ):
                others.append(other.number)
    for title in header.titles if repeats else ():
        alike = _starting_with(body, title, [title.first])
        repeats |= {other.number for other in alike if _unpaged(other) == _unpaged(title)}
    return [*repeats], min(others, default=None)


def _starting_with(body: Body, like: Row, words: list[Any]) -> list[Row]:
    """The rows that have one of the words, in any case, where `like` has its first."""
    columns = [at for at, kind in like.kinds.items() if kind == "text" and at in body.columns]
    if not columns or any(body.columns[at].dtype.kind in "biufM" for at in columns):
        return []
    words = [word for word in (*words, like.cells[columns[0]]) if isinstance(word, str)]
    cased = {each for word in words for each in (word, word.lower(), word.upper(), word.title())}
    spelt = [each for word in cased for each in (word, f"{word} ", f" {word}", f"\ufeff{word}", f"\f{word}")]
    found = is_among(body.columns[columns[0]], spelt)
    return rows_of(body.cells[found]) if found.any() else []


def _folded(row: Row) -> dict[int, str]:
    return {at: text.casefold().lstrip("\ufeff") for at, text in row.texts.items()}


def _unpaged(row: Row) -> dict[int, str]:
    return {at: _PAGE.sub("", text) for at, text in _folded(row).items()}


def _cut_at(body: Body, start: int, notes: list[str]) -> Body:
    last = column_letters(body.cells.columns[-1])
    notes.append(Grave(f'More than one table: another starts at row {start}. Pass range="A{start}:{last}".'))
    return body.keeping(body.rows < start)


def _first_table(body: Body, header: Header, blanks: pd.Index, notes: list[str]) -> Body:
    resumes = np.unique(body.rows.searchsorted(blanks))
    resumes = resumes[(resumes > 0) & (resumes < len(body) - 1)]
    if not len(resumes):
        return body
    first = rows_of(body.cells.iloc[: min(resumes[0], 12)])
    for at in _wordy(body.cells, resumes, first).tolist():
        block = rows_of(body.cells.iloc[at : at + 10])
        if _starts_table(block, header, first):
            return _cut_at(body, block[0].number, notes)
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


def _without_totals(body: Body, summing: Sequence[int], overrides: Overrides, notes: list[str]) -> Body:
    certain = [row for row in summing if row in body.rows[1:]]
    totals = find_totals(body.without(certain), overrides.decimal)
    right, wrong, unsure = certain + totals.adding_up, totals.not_adding_up, totals.doubtful
    if right:
        notes.append(
            f"Left out {rows_named(right)}: totals of other rows. To keep them, pass keep_totals=True."
        )
    if wrong:
        notes.append(
            Grave(f"Left out {rows_named(wrong)}: totals that do NOT match the sum of the rows above.")
        )
    if totals.closing:
        notes.append(
            f"Left out {rows_named(totals.closing)}: a closing balance or count. To keep it, pass keep_totals=True."
        )
    if unsure:
        notes.append(
            Grave(f"Kept {rows_named(unsure)}, which may be totals or summaries: check before summing.")
        )
    return body.without(right + wrong + totals.closing)


def _tell_of_gaps(body: Body, blanks: pd.Index, notes: list[str]) -> None:
    if len(blanks) and len(inside := blanks[(blanks > body.rows[0]) & (blanks < body.rows[-1])]):
        notes.append(f"Skipped blank {rows_named(inside)}. If another table starts there, pass range=.")
    if body.present[:2].all() and len(body.present) > 1:
        return
    filled = body.present.sum(axis=0, dtype=np.uint16)
    if filled.min() == 1 and (filled.max() > 2 or filled[-1] < filled[:-1].min()):
        lone = rows_named(body.rows[filled == 1])
        notes.append(f"Kept {lone} with only one cell filled: maybe headings or notes, not data.")
