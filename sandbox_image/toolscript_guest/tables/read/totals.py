"""Totals rows. A label alone proves nothing, as a customer may be called Total: the sums must agree."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.cells import Row, rows_of, typed_columns
from toolscript_guest.tables.read.numbers import possible_marks, spelling_of, to_numbers
from toolscript_guest.tables.read.shapes import shapes_of
from toolscript_guest.tables.read.text import TEXT, cells_at, distinct_values

_TOTAL = (
    r"(?:grand |sub[- ]?|sous-|overall )?tota(?:ls?|le|al|ux|les)(?: general| général| geral)?"
    r"|sum|suma|somme|summa"
    r"|(?:gesamt|zwischen|end)?summe|(?:ins)?gesamt|gesamtergebnis|razem|celkem|toplam|итого|всего"
    r"|[合小总總][计計]|[합소총]계"
)
_STATISTIC = r"average|avg|mean|median|count|min|max|minimum|maximum|mittelwert|durchschnitt|moyenne|promedio"
LABEL = re.compile(rf"(?i)\W*(?:{_TOTAL})\W*")
_STATISTIC_LABEL = re.compile(rf"(?i)(?:{_STATISTIC})\W*")
_CARRIED = r"(?:\w+ )?(?:(?:carried|brought) (?:forward|down)|[bc]/f(?:wd)?)|übertrag|à reporter"
_CLOSING = (
    r"(?:closing|ending|final) balance|(?:neuer )?kontostand|endsaldo|nouveau solde|trailer|record count"
)
_RESULT = r"(?:overall )?result"
_PLAIN_LABEL = re.compile(rf"(?i)sub-?total|\stotal$|^total for |^{_RESULT}$")
_CARRIED_LABEL = re.compile(rf"(?i)(?:{_CARRIED})\W*")
_CLOSING_LABEL = re.compile(rf"(?i)(?:{_CLOSING})\W*")
_MENTION = re.compile(
    rf"(?i)\W*(?:{_TOTAL})(?:\W.*)?|.*\W(?:{_TOTAL}|ergebnis)[\W\d]*"
    rf"|(?:{_STATISTIC}|{_CARRIED}|{_CLOSING}|{_RESULT}|(?:opening|beginning) balance|balance \w+ forward)\W*"
)
_HINT = f"{_TOTAL}|{_STATISTIC}|{_CARRIED}|{_CLOSING}|result|ergebnis|balance"
_TOTAL_WORD = re.compile(rf"\b(?:{_TOTAL}|{_RESULT}|ergebnis|for|of|the|all)\b")
_WORD = re.compile(r"[^\W\d]{2,}")
_SUMMED_WORDS = """
amount assets balance cost costs credits debits due expenses gross hours income invoice invoices items liabilities
month net orders paid payments period profit quantity quarter records report revenue rows sales spend tax value
vat week year ytd eur gbp usd betrag brutto netto ht ttc
"""
_SUMMED = frozenset(_SUMMED_WORDS.split())
_FIGURES = "0123456789.,-()$ "
_SMALL = 5000
"""Up to this many rows, every row is looked at. Past it, only if a few likely rows show a total."""
_EDGE, _FEW = 6, 300


@dataclass(frozen=True)
class Totals:
    """Row numbers."""

    adding_up: list[int] = field(default_factory=list)
    not_adding_up: list[int] = field(default_factory=list)
    doubtful: list[int] = field(default_factory=list)
    closing: list[int] = field(default_factory=list)


def find_totals(whole: Body, decimal: str | None) -> Totals:
    body, present = whole.cells, whole.present
    labelled = _labels(body) if len(body) <= _SMALL or _may_have_labels(whole) else {}
    labelled = dict(sorted((dict.fromkeys(_only_amounts(body, present), "") | labelled).items()))
    if not labelled and len(body) > _SMALL and present[present[:, :_SMALL].all(axis=1), -1].all():
        return Totals()
    return _Ledger(body, present, labelled, decimal).totals()


def _only_amounts(body: pd.DataFrame, present: Any) -> list[int]:
    """The positions of a few rows that have amounts and nothing else, as a subtotal with no label does."""
    if present[0].all():
        return []
    numbers = [at for at, kind in typed_columns(rows_of(body.iloc[:12])).items() if kind == "number"]
    others = ~body.columns.isin(numbers)
    positions = np.flatnonzero(~present[others].any(axis=0) & ~present[0])
    return positions.tolist() if others.any() and 1 < len(positions) <= len(body) / 2 else []


def _may_have_labels(whole: Body) -> bool:
    """Looks where totals are found: at either end, in rows with gaps, and beside the largest amounts."""
    body, present = whole.cells, whole.present
    largest, texts = set[int](), {}
    for flags, (at, column) in zip(present, whole.columns.items(), strict=True):
        if column.dtype.kind in "if":
            # `argmax` would copy the read-only view that `to_numpy` gives.
            values = np.asarray(column.array) if flags.all() else column.to_numpy(na_value=0)
            largest |= {int(values.argmax()), int(values.argmin())}
        elif column.dtype.kind == "O":
            texts[at] = column
    runs = [(0, 1), *((at, 1) for at in largest), (len(body) - _EDGE, _EDGE)]
    seen = {at: [cell for run in runs for cell in cells_at(column, *run)] for at, column in texts.items()}
    if any(_is_label(cell) for cells in seen.values() for cell in cells):
        return True
    words = [at for at, cells in seen.items() if not (_is_amount(cells[0]) and _is_amount(cells[-_EDGE]))]
    if len(words) < len(texts) and _labels(body[words]):  # Among amounts as text, the largest can't be found.
        return True
    usually = [0.95 * len(body) < np.count_nonzero(flags) < len(body) for flags in present]
    has_gaps = ~present[usually].all(axis=0)
    return bool(has_gaps.any() and _labels(body[has_gaps]))


def _is_amount(cell: Any) -> bool:
    spelling = spelling_of(cell.strip()) if isinstance(cell, str) else None
    return bool(spelling and spelling.has_mark)


def _labels(body: pd.DataFrame) -> dict[int, str]:
    found: dict[int, str] = {}
    for at, dtype in body.dtypes.items():
        if dtype.kind in "biufM":
            continue
        column = body[at]
        if labels := list(filter(_is_label, _candidates(column))):
            positions = np.flatnonzero(column.isin(labels))
            found = dict(zip(positions.tolist(), column.iloc[positions].str.strip(), strict=True)) | found
    return dict(sorted(found.items()))


def _is_label(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) < 80 and bool(_MENTION.fullmatch(cell.strip()))


def _candidates(column: pd.Series) -> list[Any]:
    """A column's distinct values. Among many, a quick search rules most of them out."""
    texts = distinct_values(column)[1] if column.dtype == TEXT else column
    if column.dtype != TEXT or len(texts) <= _FEW:
        return list(texts.array.unique().tolist())
    codes, stems = texts.str.strip(_FIGURES).factorize()  # Ids and amounts shrink to a few stems.
    return list(texts[stems.str.contains(_HINT, case=False)[codes]].unique().tolist())


class _Ledger:
    """Walks down the labelled rows, keeping the running sums of the rows that are data."""

    def __init__(self, body: pd.DataFrame, present: Any, labels: dict[int, str], decimal: str | None) -> None:
        self.body, self.present, self.labels = body, present, labels
        is_plain = np.ones(len(body), bool)
        is_plain[list(labels)] = False
        records = np.flatnonzero(is_plain[:-1]) if is_plain[:-1].any() else np.arange(len(body))
        typed = typed_columns(rows_of(body.iloc[records[:12]]))
        self.dates = [at for at, kind in typed.items() if kind == "date"]
        self.amounts = [at for at, kind in typed.items() if kind == "number"]
        self.values = np.array([_amounts(body[at], decimal) for at in self.amounts]).reshape(-1, len(body)).T
        self.running = np.vstack([np.zeros(len(self.amounts)), np.nancumsum(self.values, axis=0)])
        is_whole = present[:, records].sum(axis=0, dtype=np.uint16) > 1  # A heading is no record.
        self.usually = present[:, records[is_whole] if is_whole.any() else records].mean(axis=1) >= 0.9
        self.last_record = int(records[-1])
        self.summaries: list[int] = []
        self.left_out = np.zeros(len(self.amounts))
        self.marks = [(0, self.left_out)]
        """Where a group may start: how many data rows come before it, and their sums."""

    def totals(self) -> Totals:
        found = Totals()
        positions = sorted({*self.labels, len(self.body) - 1})
        for at, row in zip(positions, rows_of(self.body.iloc[positions]), strict=True):
            verdict = self._verdict(at, row)
            if verdict:
                getattr(found, verdict).append(row.number)
            if verdict in ("adding_up", "not_adding_up"):
                self.marks.append(self._so_far(at))
                self.summaries.append(at)
                self.left_out = self.left_out + np.nan_to_num(self.values[at])
        return found

    def _verdict(self, at: int, row: Row) -> str | None:
        if at not in self.labels:
            return self._unlabelled(at, row)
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

    def _labelled(self, at: int, row: Row) -> str | None:
        label = self.labels[at]
        words = [column for column, text in row.texts.items() if column not in self.amounts and text != label]
        details = sum(bool(row.texts[column].strip("-–—")) for column in words)
        gaps = self._gaps(at) + len(words) - details  # A dash fills a cell that has nothing to say.
        is_last, is_bare = at > self.last_record, gaps > 0 and not details
        if _STATISTIC_LABEL.fullmatch(label):
            if not is_last or details:
                return None
            is_name = label.lower() in ("max", "min")
            is_sure = (self.summaries or (gaps and not is_name)) and self._is_statistic(at)
            return "adding_up" if is_sure else "doubtful"
        is_exact = bool(LABEL.fullmatch(label))
        is_plain = is_exact or bool(_PLAIN_LABEL.search(label))
        agreeing, stated = self._agreement(at, fewest=1 if is_bare or (is_plain and self.summaries) else 2)
        if agreeing and (agreeing == stated or is_bare or (is_plain and not details)):
            is_clear = gaps or (is_plain and details < 2) or (is_last and not details)
            return "adding_up" if is_clear and self._is_no_name(at) else "doubtful"
        if is_exact and is_last and not details:
            if not stated and self.amounts and (gaps or "missing" in row.kinds.values()):
                return "adding_up"
            if gaps > 1 or (self._towers(at) and (gaps or self._is_near_sum(at))):
                return "not_adding_up"
        is_odd = gaps or agreeing or (not details and (is_plain or is_last)) or (is_exact and is_last)
        return "doubtful" if is_odd else None

    def _is_no_name(self, at: int) -> bool:
        """Total Fitness may owe 30 after debts of 10 and 20. A total names what it sums, or is no round sum."""
        rest = set(_WORD.findall(_TOTAL_WORD.sub("", self.labels[at].casefold())))
        if not rest or rest & _SUMMED or self.summaries:
            return True
        nearby = rows_of(self.body.iloc[[0, max(at - 1, 0)]]) if at else []
        cells = (text.casefold() for row in nearby for text in row.texts.values())
        if any(set(_WORD.findall(text)) == rest for text in cells):
            return True
        digits = max(
            len(f"{abs(value):.2f}".replace(".", "").strip("0")) for value in np.nan_to_num(self.values[at])
        )
        agreeing, stated = self._agreement(at, fewest=2)
        return agreeing == stated and digits + agreeing > 4

    def _unlabelled(self, at: int, row: Row) -> str | None:
        (agreeing, stated), gaps = self._agreement(at, fewest=2), self._gaps(at)
        if not agreeing or not (agreeing == stated or gaps):
            return None
        words = sum(column not in self.amounts for column in row.cells)
        is_bare = words <= 1 and (gaps > words or (gaps > 0 and at >= 5))
        is_no_chance = np.nanmax(np.abs(self.values[at])) >= 100 or (at >= 5 and not words) or agreeing > 2
        if is_bare and agreeing == stated and is_no_chance and at >= 3:
            return "adding_up"
        return "doubtful" if gaps or np.nanmax(np.abs(self.values[at])) >= 20 else None

    def _gaps(self, at: int) -> int:
        """How many cells this row lacks that records have."""
        return int((self.usually & ~self.present[:, at]).sum())

    def _so_far(self, at: int) -> tuple[int, Any]:
        return at - len(self.summaries), self.running[at] - self.left_out

    def _agreement(self, at: int, fewest: int) -> tuple[int, int]:
        """How many of the row's amounts are sums of a group of rows, and how many amounts it states."""
        values, (count, sums) = self.values[at], self._so_far(at)
        groups = [(count - before, sums - start) for before, start in [self.marks[0], *self.marks[-60:]]]
        if at == 0:
            groups = [(len(self.body) - 1, self.running[-1] - self.running[1])]
        stated = np.nan_to_num(values) != 0
        sums = np.array([total for size, total in groups if size >= fewest]).reshape(-1, max(len(values), 1))
        if not sums.size:
            return 0, int(stated.sum())
        return int((_agree(values, sums) & stated).sum(axis=1).max()), int(stated.sum())

    def _records(self, at: int) -> pd.DataFrame:
        return pd.DataFrame(np.delete(self.values[:at], self.summaries, axis=0))

    def _is_statistic(self, at: int) -> bool:
        statistics = (
            self._records(at).agg(["mean", "median", "count", "min", "max"]) if self.amounts else None
        )
        return statistics is not None and bool(_agree(self.values[at], statistics.to_numpy(float)).any())

    def _is_near_sum(self, at: int) -> bool:
        count, sums = self._so_far(at)
        return count > 2 and bool((np.abs(self.values[at] - sums) < 0.1 * np.abs(sums)).any())

    def _towers(self, at: int) -> bool:
        """Whether the row states an amount that is larger than any record's."""
        return bool((np.abs(self.values[at]) > self._records(at).abs().max().to_numpy()).any())


def _agree(stated: Any, computed: Any) -> Any:
    """Equal but for rounding: to the cent, or to the unit for a large whole number."""
    slack = np.where((stated == np.round(stated)) & (np.abs(stated) >= 1000), 0.51, 0.0101)
    return np.abs(computed - stated) <= slack + 1e-11 * np.abs(stated)


def _amounts(column: pd.Series, decimal: str | None) -> Any:
    """The column as floats, with NaN for whatever isn't a number."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    if column.dtype == object:
        cells = column.to_numpy()
        texts = pd.Series([cell if isinstance(cell, str) else None for cell in cells], dtype=TEXT)
        numbers = np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], float)
        return np.fmax(numbers, _amounts(texts, decimal))
    codes, texts = distinct_values(column)
    texts = texts.str.strip()
    found = [(s, spelling) for s in shapes_of(texts, leading_zeros=True) if (spelling := spelling_of(s.text))]
    mark = decimal or max(possible_marks([spelling for _, spelling in found]), default=".")
    values = to_numbers(texts, [each for each in found if mark in each[1].marks], mark)
    return np.append(values.astype(float), np.nan)[codes]
