"""Gives each column its type. A column is converted only when every value fits."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd

from toolscript_guest.notes import Grave
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.body import frame_of
from toolscript_guest.tables.read.cells import ERRORS, PLACEHOLDERS, as_texts, kind_of
from toolscript_guest.tables.read.numbers import MOST_DIGITS, possible_marks, spelling_of
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.parsing import Habits, Refused, parse_booleans, parse_dates, parse_numbers
from toolscript_guest.tables.read.suspicions import suspicions
from toolscript_guest.tables.read.text import TEXT, Survey, distinct_values, is_among, spread, tidy
from toolscript_guest.tables.read.wording import quoted, rows_named, some

_PERIOD_NAME = re.compile(r"(?i)^(?:(?:fiscal|posting|accounting)\W)?(?:period|month|week)$")
CODE_NAME = re.compile(
    _PERIOD_NAME.pattern
    + r"|(?:(?<![a-z])(?:id|version|sku|section|clause|wbs|icd\d*|ip|tel|phone|mobile|fax|ref)"
    r"|(?<=[\W_])n[or]|code|^(?:item|(?:gl )?account|acct|konto)"
    r"|(?:account|item|part|order|invoice|line|serial)[\W_]?number)\.?$"
)
"""Under such a name, 1.10 is not 1.1, 612 345 678 is no amount, and 20-11-15 is no date."""
_SHORT_DATE = re.compile(r"\d\d?([-.])\d\d?\1\d\d")
_LETTERED = re.compile(r"(?i)[-(]?\W?[\d.,]+ ?(cr|dr|k|m|mn|bn)\.?\)?")
_WHOLE = re.compile(r"-?\d+(\.0)?")
_BIRTH_NAME = re.compile(r"(?i)birth|(?<![a-z])(dob|born)(?![a-z])|geburt|naissance|nacimiento|nascita")
_PARSERS = {"number": parse_numbers, "integer": parse_numbers, "date": parse_dates, "boolean": parse_booleans}
_NATIVE = {int: "number", float: "number", date: "date", datetime: "date", bool: "boolean"}
_SAMPLE = 40
_MOST_NOTES = 8


def typed_frame(
    columns: Mapping[str, tuple[pd.Series, Survey]], overrides: Overrides, habits: Habits, notes: list[str]
) -> pd.DataFrame:
    """The finished table. Each column comes indexed by row number."""
    check_typed_names(list(columns), overrides)
    habits = replace(habits, decimal=overrides.decimal, date_order=overrides.date_order)
    typed, remarked = {}, dict[str, list[str]]()
    for name, (cells, survey) in columns.items():
        column = _Column(name, overrides.type_of(name), habits, survey)
        typed[name] = _narrowed(column.convert(cells))
        for remark in column.remarks:
            remarked.setdefault(remark, []).append(name)
    remarked = dict(sorted(remarked.items(), key=lambda each: not isinstance(each[0], Grave)))
    told = [type(remark)(f"Column {some(names, most=4)}: {remark}.") for remark, names in remarked.items()]
    notes += told[:_MOST_NOTES]
    if rest := [name for names in list(remarked.values())[_MOST_NOTES:] for name in names]:
        notes.append(f"Check the type of column {some(rest)} too: there are more notes like these.")
    frame = frame_of(typed)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def check_typed_names(names: list[str], overrides: Overrides) -> None:
    if isinstance(overrides.types, Mapping) and (unknown := [n for n in overrides.types if n not in names]):
        raise TableError(f"types names no such column: {some(unknown)}. There are {some(names, most=30)}.")


def shown_decimal(columns: Collection[pd.Series], habits: Habits) -> str | None:
    """The decimal mark that a spread of the file's numbers prove, if they agree."""
    # A text file's column is of floats by now only if its first values proved a point.
    proven = {"." for column in columns if column.dtype.kind == "f" and not habits.has_types}
    for column in (column for column in columns if column.dtype.kind == "O"):
        if len(column) and isinstance(first := column.array[0], str) and not spelling_of(first.strip()):
            continue
        cells = spread(column, _SAMPLE) + column.array[-2:].tolist()
        texts = [cell.strip() for cell in cells if isinstance(cell, str)]
        if all(map(spelling_of, texts)):
            marks = possible_marks([each for each in map(spelling_of, texts) if each])
            proven |= marks if len(marks) == 1 else set()
    return proven.pop() if len(proven) == 1 else None


def _narrowed(column: pd.Series) -> pd.Series:
    """Nullable types are for the columns that need them."""
    if column.dtype in ("Int64", "boolean") and not column.hasnans:
        return column.astype(column.dtype.numpy_dtype)
    return column


@dataclass
class _Column:
    name: str
    wanted: str | None
    habits: Habits
    survey: Survey
    remarks: list[str] = field(default_factory=list)

    def convert(self, cells: pd.Series) -> pd.Series:
        if cells.dtype == object:
            column = self._from_objects(cells)
        elif cells.dtype == TEXT:
            column = self._from_text(cells)
        elif self.habits.has_types:
            column = self._from_typed(self._native(cells, "number"))
        else:
            column = self._from_typed(cells)
        if self.wanted == "integer" and column.dtype.kind == "f":
            if (fractions := column.notna() & (column % 1 != 0)).any():
                raise self._unfit(f"{rows_named(column.index[fractions])} would lose a fraction")
            return column.astype("Int64")
        if self.wanted == "number" and column.dtype.kind == "i" and not (column.abs() > 2**53).any():
            return column.astype(float)
        if not self.wanted:
            self.remarks += suspicions(self.name, column)
        return column

    def _from_typed(self, column: pd.Series) -> pd.Series:
        suits = {"i": ("integer", "number"), "f": ("integer", "number"), "M": ("date",), "b": ("boolean",)}
        if self.wanted in (None, *suits.get(column.dtype.kind, ())):
            return column
        return self._from_text(as_texts(column))

    def _from_objects(self, cells: pd.Series) -> pd.Series:
        """A workbook's cells, each of which has its own type."""
        types = set(map(type, cells.to_numpy())) - {type(None)}
        if types <= {str}:
            return self._from_text(cells.astype(TEXT))
        if types in ({time}, {timedelta}):
            return self._from_typed(cells.infer_objects())
        kinds = {_NATIVE.get(each) for each in types - {str}}
        if len(kinds) > 1 or (kind := kinds.pop()) is None or self.wanted == "text":
            if not self.wanted and len(types) > 1:
                self.remarks.append("kept as text, since its cells are of mixed types")
            return self._from_text(as_texts(cells)) if self.wanted else as_texts(cells)
        if str not in types:
            return self._from_typed(self._native(cells, kind))
        is_text = cells.map(type).eq(str)
        if not self.wanted and kind == "number" and self._holds_codes([], list(cells[is_text][:_SAMPLE])):
            return as_texts(cells)
        parsed = self._parse(cells[is_text].astype(TEXT), self.wanted or kind)
        if parsed is None:
            return as_texts(cells)
        native = self._from_typed(self._native(cells[~is_text], kind))
        if kind == "date" and not self.wanted and _half_converted(native, cells[is_text]):
            self.remarks.append("kept as text: only some cells are dates, perhaps with day and month swapped")
            return as_texts(cells)
        if native.dtype == TEXT or getattr(parsed.dtype, "tz", None):
            return as_texts(cells)
        if "f" in (native.dtype.kind, parsed.dtype.kind):
            native, parsed = native.astype(float), parsed.astype(float)
        return pd.concat([native, parsed]).reindex(cells.index)

    def _native(self, cells: pd.Series, kind: str) -> pd.Series:
        if kind == "boolean":
            return cells.astype("boolean")
        if kind == "date":
            return pd.to_datetime(cells).dt.as_unit("us")
        numbers = cells.astype(float)
        known = numbers.dropna().to_numpy()
        if (known != np.floor(known)).any():
            return numbers
        if (np.abs(known) >= 10**MOST_DIGITS).any():
            self.remarks.append(
                f"a spreadsheet keeps {MOST_DIGITS} digits, so these long numbers may be rounded"
            )
            return numbers
        return numbers.astype("Int64")

    def _from_text(self, cells: pd.Series) -> pd.Series:
        if self.wanted == "text":
            return cells
        kind = self.wanted or self._likely_kind(cells)
        if kind and (parsed := self._parse(cells, kind)) is not None:
            return parsed
        return tidy(cells, self.survey, self.remarks)

    def _likely_kind(self, cells: pd.Series) -> str | None:
        """What most of a spread of the values are, so that plain text is never parsed."""
        texts = [text for text in spread(cells, _SAMPLE) if isinstance(text, str)]
        sample = [text.strip() for text in texts or cells.array.dropna()[:_SAMPLE]]
        if sample and all(text.lower() in ("true", "false") for text in sample):
            return "boolean"
        kinds = Counter(kind for kind in map(kind_of, sample) if kind != "missing")
        if not kinds and sample:
            kinds = Counter(
                kind for text in cells.dropna().unique()[:_SAMPLE] if (kind := kind_of(text)) != "missing"
            )
        if sum(bool(_LETTERED.fullmatch(text)) for text in sample) * 2 > len(sample):
            self.remarks.append("kept as text, since letters such as CR, DR or K follow its numbers")
        likely = next((kind for kind in ("number", "date") if kinds[kind] * 2 >= kinds.total() > 0), None)
        if not likely:
            return None
        numbers = {text: spelling for text in sample if (spelling := spelling_of(text))}
        if any(spelling.is_id for spelling in numbers.values()):
            return None
        if self._holds_codes(sample, list(numbers)):
            self.remarks.append("kept as text, as the name suggests codes. If they aren't, pass types=")
            return None
        return likely

    def _holds_codes(self, sample: list[str], numbers: list[str]) -> bool:
        is_dashed = any(map(_SHORT_DATE.fullmatch, sample)) and not _PERIOD_NAME.match(self.name)
        return bool(CODE_NAME.search(self.name)) and (is_dashed or not all(map(_WHOLE.fullmatch, numbers)))

    def _parse(self, cells: pd.Series, kind: str) -> pd.Series | None:
        """Each distinct value is parsed once. None if the column stays text."""
        codes, texts = distinct_values(cells)
        texts = texts.str.strip() if self.survey.padding else texts
        is_blank = is_among(texts, ERRORS)
        if self.wanted:
            is_blank = is_blank | is_among(texts.str.lower(), PLACEHOLDERS)
        blanks = set(texts[is_blank]) if is_blank.any() else set()
        is_value = ~is_blank & (texts.array != "")
        values = texts if is_value.all() else texts[is_value]
        habits = replace(self.habits, is_past=bool(_BIRTH_NAME.search(self.name)))
        result = _PARSERS[kind](values, habits, bool(self.wanted))
        if isinstance(result, Refused):
            self._refuse(result, cells, kind)
            return None
        if len(values) < len(texts):
            codes = np.append(np.where(is_value, is_value.cumsum() - 1, -1), -1)[codes]
        if blanks:
            self.remarks.append(
                Grave(f"errors or placeholders in {_rows_holding(cells, blanks)} became blanks")
            )
        if self.habits.has_types and kind == "number" and not self.wanted:
            self.remarks.append('numbers stored as text were converted (types={name: "text"} keeps them)')
        self.remarks += filter(None, [result.remark])
        return pd.Series(
            result.values.take(codes, allow_fill=codes.min(initial=0) < 0), index=cells.index, copy=False
        )

    def _refuse(self, refusal: Refused, cells: pd.Series, kind: str) -> None:
        reason = refusal.reason
        if refusal.misfits:
            reason += f" (see {_rows_holding(cells, set(refusal.misfits))})"
        if self.wanted:
            raise self._unfit(reason)
        if refusal.misfits and all(text.lower() in PLACEHOLDERS for text in refusal.misfits):
            reason += f'. Those are placeholders like n/a, which types={{name: "{kind}"}} reads as blanks'
        if reason:
            self.remarks.append(f"kept as text: {reason}")

    def _unfit(self, reason: str) -> TableError:
        return TableError(f"column {quoted(self.name)} can't be {self.wanted}: {reason}. Or read it as text.")


def _half_converted(days: pd.Series, texts: pd.Series) -> bool:
    """Opened in another locale, 02/01 becomes the wrong date while 13/01 stays text."""
    spelled = texts.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float).max(axis=1)
    return bool(days.dt.day.max() <= 12 and spelled.gt(12).all())


def _rows_holding(cells: pd.Series, texts: set[str]) -> str:
    return rows_named(cells.index[cells.str.strip().isin(texts)])
