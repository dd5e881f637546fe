"""Totals rows. A label alone proves nothing, as a customer may be called Total: the sums must agree."""

import re
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.notes import SeriousNote
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.read.grid import Column, Grid, Row, Stored, usual_kinds
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.wording import rows_named
from toolscript_guest.tables.text.numbers import possible_marks, spelling_of
from toolscript_guest.tables.text.vocabulary import any_word, words

_TOTAL, _RESULT, _STATISTIC = any_word("total", "subtotal"), any_word("result"), any_word("statistic")
_CARRIED, _CLOSING = rf"(?:\w+ )?{any_word('carried')}", any_word("closing")
_UNSPACED = "|".join(filter(re.compile("[\u0e00-\u0e7f\u2e80-\ud7af]").match, words("total", "subtotal")))
"""The totals of languages that put no space between words."""

TOTAL_LABEL = re.compile(rf"(?i)\W*{_TOTAL}\W*")
_SUBTOTAL = re.compile(rf"(?i){any_word('subtotal')}")
_PLAIN_LABEL = re.compile(rf"{_SUBTOTAL.pattern}|\stotal$|^total for |^{_RESULT}$")
_STATISTIC_LABEL = re.compile(rf"(?i){_STATISTIC}\W*")
_CARRIED_LABEL = re.compile(rf"(?i){_CARRIED}\W*")
_CLOSING_LABEL = re.compile(rf"(?i){_CLOSING}\W*")
_OVERALL = re.compile(rf"(?i){any_word('overall')}(?:\W+[^\W\d]+){{0,3}}\W*")
_ANY_LABEL = re.compile(
    rf"(?i)\W*{_TOTAL}(?:\W.*)?|.*\W(?:{_TOTAL}|ergebnis)[\W\d]*|.*(?:{_UNSPACED}).*"
    rf"|(?:{_STATISTIC}|{_CARRIED}|{_CLOSING}|{_RESULT}|{any_word('opening')})\W*"
)
_HINT = any_word("total", "subtotal", "result", "statistic", "carried", "closing", "opening")
_TOTAL_WORD = re.compile(rf"\b(?:{_TOTAL}|{_RESULT}|for|of|the|all)\b|{_UNSPACED}")
_WORD = re.compile(r"[^\W\d]{2,}")
_SUMMED = words("summed")
_LAST_ROWS = 6
"""An invoice's sum may have any label, and a few rows such as tax and shipping below it."""
_RECENT_GROUPS = 60
_LONGEST_GROUP = 5000
_ROUNDED_FROM = 1000
"""A whole number this large may be a sum rounded to the unit. A smaller one is too often so by chance."""

Verdict = Literal["adding_up", "not_adding_up", "doubtful", "closing"]
"""What a row is. "closing" is a closing balance or a trailer record."""
_NOTES: dict[Verdict, str] = {
    "adding_up": "Left out {}: totals of other rows. To keep them, pass keep_totals=True.",
    "not_adding_up": SeriousNote("Left out {}: totals that do NOT match the sum of the rows above."),
    "closing": "Left out {}: a closing balance or count. To keep it, pass keep_totals=True.",
    "doubtful": SeriousNote("Kept {}, which may be totals or summaries: check before summing."),
}


def without_totals(body: Grid, sheet: Sheet, decimal: str | None, notes: list[str]) -> Grid:
    """Leave out the rows that sum up others. `decimal` is the decimal mark, if the caller gave one."""
    rest = body.without(certain := sorted({a.top for a in sheet.total_cells if _fills_row(a, body)}))
    found = _Ledger(rest, dict.fromkeys(_only_amounts(rest), "") | _labels(rest), decimal).totals()
    found["adding_up"] += certain
    notes += [type(text)(text.format(rows_named(found[k]))) for k, text in _NOTES.items() if found[k]]
    return body.without(found["adding_up"] + found["not_adding_up"] + found["closing"])


def _fills_row(total: Area, body: Grid) -> bool:
    """Whether a total is in a row of the body that holds no record of another table, beyond a blank column."""
    at = int(body.numbers.searchsorted(total.top))
    if not (0 < at < len(body) and body.numbers[at] == total.top):
        return False
    filled = [place for place, column in body.columns.items() if column.filled[at]]
    is_one_table = all(body.columns[place].filled.any() for place in range(filled[0], filled[-1]))
    return is_one_table and any(place in total.columns for place in filled)


def _labels(body: Grid) -> dict[int, str]:
    """By position, each row's first text that mentions a total."""
    columns = [column.stripped for column in body.columns.values()]
    # Arrow rules out nearly all shapes at once, which leaves few for the exact pattern.
    shapes = pa.concat_arrays([texts.shape_array for texts in columns])
    flags = np.array(pc.match_substring_regex(pc.utf8_lower(shapes), _HINT))
    hinted = shapes.filter(flags).to_pylist()
    flags[flags] = [len(shape) < 80 and bool(_ANY_LABEL.fullmatch(shape)) for shape in hinted]
    found: dict[int, str] = {}
    ends = np.cumsum([len(texts.shape_array) for texts in columns])
    for texts, is_label in zip(columns, np.split(flags, ends[:-1]), strict=True):
        positions = np.flatnonzero(texts.by_value(is_label))
        found = dict(zip(positions.tolist(), texts.values.take(positions).to_pylist(), strict=True)) | found
    return found


def _only_amounts(body: Grid) -> list[int]:
    """The positions of a few rows that have amounts and nothing else, as a subtotal with no label does."""
    if body.filled[0].all():
        return []
    kinds = usual_kinds(body.rows(slice(12)))
    others = np.array([kinds.get(at) != "number" for at in body.columns])
    positions = np.flatnonzero(~body.filled[others].any(axis=0) & ~body.filled[0])
    return positions.tolist() if others.any() and 1 < len(positions) <= len(body) / 2 else []


class _Ledger:
    """Walks down the labelled rows, the first and the last few, keeping the running sums of the rows that are data."""

    def __init__(self, body: Grid, labels: dict[int, str], decimal: str | None) -> None:
        self.body, self.labels = body, labels
        is_record = np.ones(len(body), bool)
        is_record[[*labels, -1]] = False
        is_record |= not is_record.any()
        records = np.flatnonzero(is_record)
        self.last_record = int(records[-1])
        kinds = usual_kinds(body.rows(records[:12]))
        self.dates = [at for at, kind in kinds.items() if kind == "date"]
        self.amounts = [at for at, kind in kinds.items() if kind == "number"]
        self.figures = [_amounts(body.columns[at], decimal) for at in self.amounts]
        self.positions = edges = sorted({0, *labels, *range(len(body))[-_LAST_ROWS:]})
        picked = np.array([each[edges] for each in self.figures]).reshape(-1, len(edges))
        self.values = dict(zip(edges, picked.T, strict=True))
        """By position, the amounts of the rows that are looked at."""
        sums = np.array([np.add.reduceat(_finite(f), edges) for f in self.figures]).reshape(picked.shape)
        self.running = dict(zip([*edges, -1], np.insert(sums.cumsum(1), 0, 0, axis=1).T, strict=True))
        """By position, the sums of all the rows before it."""
        is_whole = is_record & (body.widths > 1)  # A heading is no record.
        is_whole = is_whole if is_whole.any() else is_record
        counts = np.array([np.count_nonzero(flags & is_whole) for flags in body.filled])
        self.usually_filled = counts >= 0.9 * np.count_nonzero(is_whole)
        self.summaries: list[int] = []
        self.left_out = np.zeros(len(self.amounts))
        self.starts = [(0, self.left_out)]
        """Where a group may start: how many data rows come before it, and their sums."""
        self.outer_starts = self.starts[:]
        """Those after a total of totals, where a group of many groups may start."""

    def totals(self) -> dict[Verdict, list[int]]:
        found: dict[Verdict, list[int]] = {verdict: [] for verdict in _NOTES}
        for at, row in zip(self.positions, self.body.each_row(self.positions), strict=True):
            if verdict := self._verdict(at, row):
                found[verdict].append(row.number)
            if verdict == "doubtful":  # If it is a total after all, the next group starts below it.
                count, sums = self._so_far(at)
                self.starts.append((count + 1, sums + np.nan_to_num(self.values[at])))
            elif verdict in ("adding_up", "not_adding_up"):
                self.starts.append(self._so_far(at))
                if self.summaries[-1:] == [at - 1]:
                    self.outer_starts.append(self.starts[-1])
                self.summaries.append(at)
                self.left_out = self.left_out + np.nan_to_num(self.values[at])
        if found["adding_up"] in ([], [self.body.numbers[-1]]):
            known = {*found["adding_up"], *found["doubtful"]}
            repeated = max(map(_repeated_sums, self.figures), key=len, default=[])
            found["doubtful"] += [row for row in self.body.numbers[repeated].tolist() if row not in known]
        return found

    def _verdict(self, at: int, row: Row) -> Verdict | None:
        if at not in self.labels:
            return self._unlabelled(at, row) if at == len(self.body) - 1 else self._among_records(at)
        label = self.labels[at]
        if not label or _CARRIED_LABEL.fullmatch(label):
            agreeing, stated = self._agreement(at, fewest=2)
            is_no_chance = label or agreeing > 1 or np.nanmax(np.abs(self.values[at]), initial=0) >= 20
            if agreeing and agreeing == stated and self._gaps(at) and is_no_chance:
                return "adding_up"
            return "doubtful" if label or agreeing else None
        if _CLOSING_LABEL.fullmatch(label) and at > self.last_record:
            lacks_date = any(row.kinds.get(column) != "date" for column in self.dates)
            is_misplaced = any(row.texts.get(column) == label for column in self.amounts)
            if lacks_date or is_misplaced:
                return "closing"
        return self._labelled(at, row)

    def _labelled(self, at: int, row: Row) -> Verdict | None:
        label = self.labels[at]
        others = [place for place, text in row.texts.items() if place not in self.amounts and text != label]
        details = sum(bool(row.texts[column].strip("-–—")) for column in others)
        gaps = self._gaps(at) + len(others) - details  # A dash fills a cell that has nothing to say.
        is_last, is_bare = at > self.last_record, gaps > 0 and not details
        if _STATISTIC_LABEL.fullmatch(label):
            if not is_last or details:
                return None
            is_name = label.lower() in ("max", "min")
            is_sure = (self.summaries or (gaps and not is_name)) and self._is_statistic(at)
            return "adding_up" if is_sure else "doubtful"
        is_exact = bool(TOTAL_LABEL.fullmatch(label))
        is_plain = is_exact or bool(_PLAIN_LABEL.search(label)) or _names_group(label, row)
        agreeing, stated = self._agreement(at, fewest=1 if is_bare or (is_plain and self.summaries) else 2)
        if agreeing and (agreeing == stated or is_bare or (is_plain and not details)):
            is_clear = gaps or (is_last and not details) or (is_plain and self._changed(at, row, others) < 2)
            return "adding_up" if is_clear and self._is_no_name(at, row) else "doubtful"
        if is_exact and is_last and not details:
            if not stated and self.amounts and (gaps or "missing" in row.kinds.values()):
                return "adding_up"
            if gaps > 1 or self._towers(at, gaps):
                return "not_adding_up"
        is_odd = gaps or agreeing or (not details and (is_plain or is_last)) or (is_exact and is_last)
        return "doubtful" if is_odd or _SUBTOTAL.search(label) else None

    def _changed(self, at: int, row: Row, columns: list[int]) -> int:
        """How many of these cells differ from the row above. A subtotal may repeat the keys of its group."""
        [above] = self.body.rows([at - 1]) if at else [Row(0, {})]
        return sum(row.texts[column] != above.texts.get(column) for column in columns)

    def _is_no_name(self, at: int, row: Row) -> bool:
        """Total Fitness may owe 30 after debts of 10 and 20. A total names what it sums, or is no round sum."""
        rest = _subject(self.labels[at])
        if not rest or rest & _SUMMED or self.summaries or _SUBTOTAL.search(self.labels[at]):
            return True
        nearby = [*self.body.rows([0, at - 1]), row] if at else []
        cells = (text.casefold() for each in nearby for text in each.texts.values())
        if any(set(_WORD.findall(text)) == rest for text in cells):
            return True
        digits = max(len(f"{abs(v):.2f}".replace(".", "").strip("0")) for v in np.nan_to_num(self.values[at]))
        agreeing, stated = self._agreement(at, fewest=2)
        return agreeing == stated and digits + agreeing > 4

    def _unlabelled(self, at: int, row: Row) -> Verdict | None:
        (agreeing, stated), gaps = self._agreement(at, fewest=2), self._gaps(at)
        if not agreeing or not (agreeing == stated or gaps):  # It may be a rounded sum, or a net one.
            is_rounded = self._agreement(at, fewest=3, rounded_from=100)[0] == stated
            return "doubtful" if stated and (is_rounded or self._is_overall(at, row)) else None
        others = sum(column not in self.amounts for column in row.cells)
        is_bare = others <= 1 and (gaps > others or (gaps > 0 and at >= 5))
        is_no_chance = np.nanmax(np.abs(self.values[at])) >= 100 or (at >= 5 and not others) or agreeing > 2
        if is_bare and agreeing == stated and is_no_chance and at >= 3:
            return "adding_up"
        return "doubtful" if gaps or np.nanmax(np.abs(self.values[at])) >= 20 else None

    def _is_overall(self, at: int, row: Row) -> bool:
        """Whether the row has a label such as "Net pay" that none of the records just above it has."""
        above = {text for each in self.body.rows(slice(max(at - 12, 0), at)) for text in each.texts.values()}
        return any(_OVERALL.fullmatch(text) and text not in above for text in row.texts.values())

    def _among_records(self, at: int) -> Verdict | None:
        """A row such as "Net" or "All regions" has no word for a total. It is kept, but named if it is a sum."""
        agreeing, stated = self._agreement(at, fewest=2 if at and self._gaps(at) else 3)
        is_sum = 0 < agreeing == stated and np.nanmax(np.abs(self.values[at])) >= 100
        return "doubtful" if is_sum else None

    def _gaps(self, at: int) -> int:
        """How many cells this row lacks that records have."""
        return int((self.usually_filled & ~self.body.filled[:, at]).sum())

    def _so_far(self, at: int) -> tuple[int, Any]:
        return at - len(self.summaries), self.running[at] - self.left_out

    def _agreement(self, at: int, fewest: int, rounded_from: float = _ROUNDED_FROM) -> tuple[int, int]:
        """How many of the row's amounts are sums of a group of rows, and how many amounts it states."""
        values, (count, sums) = self.values[at], self._so_far(at)
        starts = [self.starts[0], *self.outer_starts[-_RECENT_GROUPS:], *self.starts[-_RECENT_GROUPS:]]
        groups = [(count - before, sums - start) for before, start in starts]
        if at == 0:
            groups = [(len(self.body) - 1, self.running[-1] - np.nan_to_num(values))]
        stated = np.nan_to_num(values) != 0
        sums = np.array([total for size, total in groups if size >= fewest]).reshape(-1, max(len(values), 1))
        agreeing = _agree(values, sums, rounded_from) & stated
        return int(agreeing.sum(axis=1).max(initial=0)), int(stated.sum())

    def _records(self, at: int) -> pd.DataFrame:
        return pd.DataFrame(dict(enumerate(each[:at] for each in self.figures))).drop(self.summaries)

    def _is_statistic(self, at: int) -> bool:
        names = ["mean", "median", "count", "min", "max"]
        return bool(self.amounts and _agree(self.values[at], self._records(at).agg(names).to_numpy()).any())

    def _towers(self, at: int, gaps: int) -> bool:
        """Whether an amount is larger than any record's, in a row that has gaps or is near the sums."""
        values, (count, sums) = self.values[at], self._so_far(at)
        is_near = count > 2 and (np.abs(values - sums) < 0.1 * np.abs(sums)).any()
        return bool((gaps or is_near) and (np.abs(values) > self._records(at).abs().max().to_numpy()).any())


def _agree(stated: Any, computed: Any, rounded_from: float = _ROUNDED_FROM) -> Any:
    """Equal but for rounding: to the cent, or to the unit for a large whole number."""
    slack = np.where((stated == np.round(stated)) & (np.abs(stated) >= rounded_from), 0.51, 0.0101)
    return np.abs(computed - stated) <= slack + 1e-11 * np.abs(stated)


def _finite(amounts: Any) -> Any:
    return amounts if (is_finite := np.isfinite(amounts)).all() else np.where(is_finite, amounts, 0)


def _repeated_sums(amounts: Any) -> list[int]:
    """The positions of subtotals in any language: amounts that sum the rows since the last, all down a column."""
    found, start = list[int](), 0
    while len(group := _finite(amounts[start : start + _LONGEST_GROUP])) > 2:
        if not (matches := (abs(group.cumsum() - 2 * group) < 0.005)[2:] & (group[2:] != 0)).any():
            break
        found.append(start + 2 + int(matches.argmax()))
        start = found[-1] + 1
    is_no_chance = len(found) > 1 and start > 0.7 * len(amounts) and abs(amounts[found]).max() >= 20
    return found if is_no_chance else []


def _subject(label: str) -> set[str]:
    """A label's words apart from those for a total, such as "east" in "Total for East"."""
    return set(_WORD.findall(_TOTAL_WORD.sub(" ", label.casefold())))


def _names_group(label: str, row: Row) -> bool:
    """Whether the label repeats another cell of its row, as "Sum East" does beside "East"."""
    others = (text.casefold() for text in row.texts.values() if text != label)
    return any(set(_WORD.findall(text)) == _subject(label) - _SUMMED != set() for text in others)


def _amounts(column: Column, decimal: str | None) -> Any:
    """The column as floats, with NaN for whatever isn't a number."""
    mark = decimal or max(possible_marks(map(spelling_of, column.stripped.shapes)), default=".")
    spelt = column.parsed(mark).to_numpy(zero_copy_only=False).astype(float, copy=False)
    is_stored = column.stored == Stored.NUMBER
    return np.where(is_stored, column.numbers, spelt) if is_stored.any() else spelt
