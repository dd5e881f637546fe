"""Gives each column its type. A column is converted only when every value fits, and fits in one way.

Text is checked by its shapes. A value's shape is its text with the digits masked, so $12.50 and $98.75 share the
shape $11.11 (see `text.shapes`). A mask is an array with True for each row that it picks.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.notes import SeriousNote
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.values import ERROR_CODES, MAX_DIGITS, from_serial
from toolscript_guest.tables.read.grid import PLACEHOLDERS, Column, Stored, cell_text, kind_of
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.wording import quoted, rows_named, some
from toolscript_guest.tables.text.dates import ORDERS, to_dates
from toolscript_guest.tables.text.numbers import RAISED_DIGITS, Spelling, possible_marks, spelling_of
from toolscript_guest.tables.text.shapes import UNSEEN, Texts, buffers_of, null_unless
from toolscript_guest.tables.text.vocabulary import any_word

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
_TYPE_NAMES = {Stored.NUMBER: "number", Stored.DATE: "date", Stored.BOOLEAN: "boolean"}
_BOOLEANS = {"true": True, "false": False}
_STATED_BOOLEANS = _BOOLEANS | {"yes": True, "no": False, "y": True, "n": False, "1": True, "0": False}

# These match a column's name in lower case, with a space between its words.
_PERIOD = rf"^(?:(?:fiscal|posting|accounting) )?{any_word('period')}$"
_CODE_NAME = rf"{_PERIOD}|(?:\b{any_word('code')}\d*| n[or]|code|^{any_word('only_code')})$"
"""Under such a name, 1.10 is not 1.1, 612 345 678 is no amount, and 20-11-15 is no date."""
_MONEY_NAME = rf"\b{any_word('money')}s?\b"
_BIRTH_NAME = rf"\b{any_word('birth')}\b"
_DATE_NAME = rf"\b{any_word('date')}\b"
_EVENT_NAME = r"(?:ed| at| on|day|due|when|start|end|until|since|time|stamp|dob)$"

_SHORT_DATE = re.compile(r"\d\d?([-.])\d\d?\1\d\d")
_LETTERED = re.compile(r"(?i)[-(]?\W?[\d.,]+ ?(cr|dr|k|m|mn|bn)\.?\)?")
_WHOLE = re.compile(r"-?\d+([.,]0)?")
_IP_ADDRESS = r"^(?:(?:[01]?\d?\d|2[0-4]\d|25[0-5])(?:\.|$)){4}$"
_GROUPED_ID = re.compile(r"\d{1,3}([ .]\d{3}){2,}")
_DASHED_ID = re.compile(r"\d+-")
_FIRST_DAY, _LAST_DAY = 25_569, 54_789
"""A spreadsheet's day numbers for 1970 and 2050."""
_FIRST_SHAPES = 100
_MOST_NOTES = 8


def typed_frame(
    columns: Mapping[str, Any], rows: Any, sheet: Sheet, overrides: Overrides, notes: list[str]
) -> pd.DataFrame:
    """Return the finished table, with a type for each `Column`. `rows` are the row numbers that notes give.

    Raises `TableError` if a column is missing or can't have the type that the overrides ask for.
    """
    if isinstance(types := overrides.types, Mapping) and (odd := [n for n in types if n not in columns]):
        raise TableError(f"types names no such column: {some(odd)}. There are {some([*columns], most=30)}.")
    untyped = {name: column for name, column in columns.items() if isinstance(column, Column)}
    proven_decimal = _proven_decimal(untyped.values())
    arrays, remarked = dict(columns), dict[str, list[str]]()
    for name, column in untyped.items():
        conversion = _Conversion(name, overrides.type_of(name), rows, sheet, overrides, proven_decimal)
        arrays[name] = conversion.convert(column)
        for remark in conversion.remarks:
            remarked.setdefault(remark, []).append(name)
    remarked = dict(sorted(remarked.items(), key=lambda each: not isinstance(each[0], SeriousNote)))
    told = [type(remark)(f"Column {some(names, most=4)}: {remark}.") for remark, names in remarked.items()]
    notes += told[:_MOST_NOTES]
    if rest := [name for names in list(remarked.values())[_MOST_NOTES:] for name in names]:
        notes.append(f"Check the type of column {some(rest)} too: there are more notes like these.")
    return pd.DataFrame(arrays, pd.RangeIndex(len(rows)), copy=False)


class _Misfit(Exception):
    """A column can't have a type. The reason is empty where text is plainly right and needs no note.

    `mask` picks the rows that don't fit, if only some don't.
    """

    def __init__(self, reason: str = "", mask: Any = None) -> None:
        self.reason, self.mask = reason, mask


@dataclass
class _Conversion:
    """Converts one column, and collects the remarks on it."""

    name: str
    wanted: str | None
    rows: Any
    sheet: Sheet
    overrides: Overrides
    proven_decimal: str | None
    remarks: list[str] = field(default_factory=list)

    def convert(self, column: Column) -> Any:
        """Return the column as a numpy or pandas array. A nullable type is used only if there are blanks."""
        values = self._from_text(column) if column.numbers is None else self._from_cells(column)
        if self.wanted == "integer" and values.dtype.kind == "f":
            if (lossy := ~np.isnan(values) & ((values != np.floor(values)) | (abs(values) >= 2**63))).any():
                raise self._error(f"{self._rows(lossy)} would lose a fraction or digits")
            values = pd.array(values, "Int64")
        if self.wanted == "number" and values.dtype.kind == "i" and not (abs(values) > 2**53).any():
            values = values.to_numpy(float, na_value=np.nan)
        if not self.wanted and values.dtype.kind in "if" and self._may_be_days(values):
            self._say('these numbers may be dates, so pass types={name: "date"} if they are')
        if isinstance(values, pd.arrays.IntegerArray | pd.arrays.BooleanArray) and not values.isna().any():
            return values.to_numpy(values.dtype.numpy_dtype)
        return values

    def _say(self, *parts: str) -> None:
        self.remarks += filter(None, ["; ".join(parts)])

    def _warn(self, remark: str) -> None:
        self.remarks.append(SeriousNote(remark))

    def _is_named(self, pattern: str) -> bool:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", self.name)
        return bool(re.search(pattern, spaced.strip().lower()))

    def _rows(self, mask: Any) -> str:
        return rows_named(self.rows[mask])

    def _error(self, reason: str) -> TableError:
        return TableError(f"column {quoted(self.name)} can't be {self.wanted}: {reason}. Or read it as text.")

    # Cells that have types of their own

    def _from_cells(self, column: Column) -> Any:
        if (is_error := column.stored == Stored.ERROR).any():
            texts = Texts(pc.if_else(is_error, "", column.texts.values))
            column = Column(column.stored * ~is_error, texts, column.numbers)
        has_text = column.texts.filled.any()
        present = {Stored(each) for each in np.unique(column.stored).tolist() if each > Stored.TEXT}
        if not present:
            return self._from_text(column)
        if present <= {Stored.TIME, Stored.DURATION} and not (has_text or self.wanted):
            if Stored.DURATION in present:
                return _moments(column, "m8[us]")
            return np.where(column.filled, np.array(column.values(), object), np.array(None))
        kind = _TYPE_NAMES.get(min(present)) if len(present) == 1 else None
        if kind is None or (self.wanted or kind).replace("integer", "number") != kind:
            if not self.wanted and (len(present) > 1 or has_text) and Stored.FORMULA not in present:
                self._say("kept as text, since its cells are of mixed types")
            return self._from_text(_as_texts(column)) if self.wanted else self._tidy(_as_texts(column).texts)
        stored = self._stored_values(column, kind)
        if not has_text:
            return stored
        is_codes = not self.wanted and kind == "number" and self._holds_codes(column.stripped.shapes)
        parsed = None if is_codes else self._parse(column, kind)
        if parsed is not None and kind == "date" and not self.wanted and _is_half_converted(stored, column):
            self._say("kept as text: only some cells are dates, perhaps with day and month swapped")
        elif parsed is not None and not getattr(parsed.dtype, "tz", None):
            if "f" in (stored.dtype.kind, parsed.dtype.kind):
                stored, parsed = (pd.Series(each).astype(float) for each in (stored, parsed))
            both = pd.Series(stored).where(~column.texts.filled, pd.Series(parsed))
            return both.to_numpy(copy=True) if both.dtype.kind == "f" else both.array
        return self._tidy(_as_texts(column).texts)

    def _stored_values(self, column: Column, kind: str) -> Any:
        is_blank = column.stored <= Stored.TEXT
        if kind == "boolean":
            return pd.arrays.BooleanArray(column.numbers != 0, is_blank)
        if kind == "date":
            return pd.array(_moments(column, "M8[us]"))
        numbers = np.where(is_blank, 0, column.numbers)
        if (numbers == np.floor(numbers)).all():
            if abs(numbers).max() < 10**MAX_DIGITS:
                return pd.arrays.IntegerArray(numbers.astype(np.int64), is_blank)
            if self.sheet.has_types:
                self._say(f"a spreadsheet keeps {MAX_DIGITS} digits, so these long numbers may be rounded")
        return np.where(is_blank, np.nan, numbers)

    def _may_be_days(self, values: Any) -> bool:
        is_date = self._is_named(_DATE_NAME)
        if not (is_date or self._is_named(_EVENT_NAME)) or not len(known := pd.Series(values).dropna()):
            return False
        return bool(known.min() > 10_000 if is_date else _FIRST_DAY < known.min() <= known.max() < _LAST_DAY)

    # Text

    def _from_text(self, column: Column) -> Any:
        if self.wanted == "text":
            return _text_array(column.texts)
        kind = self.wanted or self._likely_kind(column.stripped)
        parsed = self._parse(column, kind) if kind else None
        return self._tidy(column.texts) if parsed is None else parsed

    def _likely_kind(self, texts: Texts) -> str | None:
        """The type to try, by the first shapes. It only saves work: `_parse` checks every value."""
        shapes = list(filter(None, first := texts.shape_array[:_FIRST_SHAPES].to_pylist()))
        if shapes and all(shape.lower() in _BOOLEANS for shape in shapes):
            return "boolean"
        looks = {
            shape: "lettered" if _LETTERED.fullmatch(shape) else kind_of(shape.rstrip(RAISED_DIGITS))
            for shape in shapes
        }
        kinds = Counter(looks.values())
        if len(kinds) > 1:
            counts = dict(zip(first, texts.counts.tolist(), strict=False))
            kinds = Counter({kind: sum(counts[s] for s in shapes if looks[s] == kind) for kind in kinds})
        del kinds["missing"]
        if kinds["lettered"] * 2 > kinds.total():
            self._say("kept as text, since letters such as CR, DR or K follow its numbers")
        likely = next((kind for kind in ("number", "date") if kinds[kind] * 2 >= kinds.total() > 0), None)
        if likely and self._holds_codes(texts.shapes):
            if not any(spelling.is_id for spelling in filter(None, map(spelling_of, texts.shapes))):
                self._say("kept as text, as the name suggests codes. If they aren't, pass types=")
            return None
        return likely

    def _holds_codes(self, shapes: list[str]) -> bool:
        if not self._is_named(_CODE_NAME):
            return False
        is_dashed = any(map(_SHORT_DATE.fullmatch, shapes)) and not self._is_named(_PERIOD)
        return is_dashed or not all(map(_WHOLE.fullmatch, filter(spelling_of, shapes)))

    def _parse(self, column: Column, kind: str) -> Any:
        """The column's texts as values of a type, or None if they stay text."""
        texts = column.stripped
        lost = {s for s in texts.shapes if s in ERROR_CODES or (self.wanted and s.lower() in PLACEHOLDERS)}
        shapes = [shape for shape in texts.shapes if shape and shape not in lost]
        try:
            parse = {"boolean": self._booleans, "date": self._dates}.get(kind)
            values = parse(texts, shapes) if parse else self._numbers(column, shapes)
        except _Misfit as misfit:
            reason = misfit.reason + ("" if misfit.mask is None else f" (see {self._rows(misfit.mask)})")
            if self.wanted:
                raise self._error(reason) from None
            placeholders = _has_shape(texts, [shape for shape in shapes if shape.lower() in PLACEHOLDERS])
            if misfit.mask is not None and placeholders[misfit.mask].all():
                reason += f'. Those are placeholders like n/a, which types={{name: "{kind}"}} reads as blanks'
            self._say(reason and f"kept as text: {reason}")
            return None
        if lost:
            self._warn(f"errors or placeholders in {self._rows(_has_shape(texts, lost))} became blanks")
        if self.sheet.has_types and kind == "number" and not self.wanted:
            self._say('numbers stored as text were converted (types={name: "text"} keeps them)')
        return values

    def _booleans(self, texts: Texts, shapes: list[str]) -> Any:
        known = _STATED_BOOLEANS if self.wanted else _BOOLEANS
        is_misfit = _has_shape(texts, [shape for shape in shapes if shape.lower() not in known])
        if "1" in shapes:  # It is the shape of every digit but 0.
            is_misfit |= np.array(pc.match_substring_regex(texts.values, "^[2-9]$"))
        if is_misfit.any():
            raise _Misfit("not all true or false", is_misfit)
        is_true = _has_shape(texts, [shape for shape in shapes if known[shape.lower()]])
        return pd.arrays.BooleanArray(is_true, ~_has_shape(texts, shapes))

    def _numbers(self, column: Column, shapes: list[str]) -> Any:
        texts, stated = column.stripped, self.overrides.decimal
        spellings = {shape: spelling for shape in shapes if (spelling := spelling_of(shape))}
        if not self.wanted:
            self._refuse_ids(texts, spellings)
        if len(spellings) < len(shapes):
            raise _Misfit("not all numbers", _has_shape(texts, set(shapes) - spellings.keys()))
        units = {spelling.unit for spelling in spellings.values()}
        if len(units - {""}) > 1 or units == {"%", ""}:
            raise _Misfit("it mixes currencies, or percentages with other numbers")
        marks = possible_marks(spellings.values()) & set(stated or ".,")
        if not marks:
            odd = [shape for shape, spelling in spellings.items() if (stated or ".") not in spelling.marks]
            raise _Misfit("the decimal marks disagree", _has_shape(texts, odd))
        digits = "".join(spelling.digits for spelling in spellings.values())
        is_open = len(marks) == 2 and not set(".,").isdisjoint(digits)
        mark = self._assumed_mark(texts, spellings) if is_open else max(marks)
        numbers = column.parsed(mark)
        remarks = ["percentages became fractions" if u == "%" else f"{u} was dropped" for u in units - {""}]
        if not stated and (mark == "," or (is_open and "," in digits)):
            remarks.append(f'read with decimal="{mark}"')
        if any(each.has_power for each in spellings.values()) and pc.max(pc.abs(numbers)).as_py() >= 1e11:
            remarks.append("large numbers are in E notation, so if they are ids their last digits are lost")
        self._say(*remarks)
        if all(_WHOLE.fullmatch(shape) and len(shape) < MAX_DIGITS + 3 for shape in shapes):  # As in 1001.0.
            numbers = numbers.cast(pa.int64())
        if pa.types.is_floating(numbers.type):
            return numbers.to_numpy(zero_copy_only=False, writable=True)
        whole = numbers.fill_null(0).to_numpy(zero_copy_only=False, writable=True)
        return pd.arrays.IntegerArray(whole, ~_has_shape(texts, shapes))

    def _assumed_mark(self, texts: Texts, spellings: dict[str, Spelling]) -> str:
        """The decimal mark for values such as 1.234, which fit either. Raises `_Misfit` if nothing settles it."""
        mark = self.proven_decimal or self.sheet.likely_decimal
        pointed = [shape for shape, each in spellings.items() if "." in each.digits and each.unit != "%"]
        if mark == "." and pointed:
            values = texts.values.filter(_has_shape(texts, pointed))
            is_padded = np.array(pc.match_substring_regex(values, r"\.\d\d0"))
            has_whole = any("1" in each.digits and not each.has_mark for each in spellings.values())
            # Money seldom has three decimals. And what writes 42.5 as 42.500 would write 900 as 900.000.
            is_money = any(spellings[shape].unit for shape in pointed)
            if (is_money and (is_padded.all() or not self.proven_decimal)) or (has_whole and is_padded.any()):
                mark = None
            elif not self.proven_decimal and (is_padded.all() or self._is_named(_MONEY_NAME)):
                self._warn('read with decimal=".", but points may group thousands. If so, pass decimal=","')
            elif self._is_named(_MONEY_NAME):
                self._say('read with decimal="."')
        if not mark:
            raise _Misfit('"," or "." may mark decimals or thousands. Pass decimal="." or decimal=","')
        return mark

    def _refuse_ids(self, texts: Texts, spellings: dict[str, Spelling]) -> None:
        """Raise `_Misfit` for ids that look like numbers."""
        advice = 'may be ids. If they are amounts, pass types={name: "number"}'
        shapes = list(spellings)
        if ids := [shape for shape, spelling in spellings.items() if spelling.is_id]:
            if not any(spellings[shape].has_mark for shape in ids):
                raise _Misfit
            raise _Misfit(f"with their leading zeros or many digits, they {advice}", _has_shape(texts, ids))
        has_four_parts = shapes and all(shape.count(".") == 3 for shape in shapes)
        if has_four_parts and pd.Series(_text_array(texts)).dropna().str.match(_IP_ADDRESS).all():
            raise _Misfit
        # Telephone and tax numbers are all of one length, and amounts seldom are. Nor are they all like 10007-.
        is_alike = all(len(each) == len(shapes[0]) >= 11 and _GROUPED_ID.fullmatch(each) for each in shapes)
        is_alike |= all(map(_DASHED_ID.fullmatch, shapes))
        if shapes and is_alike and not self.overrides.decimal and texts.filled.sum() > 1:
            raise _Misfit(f"the values {advice}")
        # Versions and outlines count from 1.9 to 1.10, and never have a part such as .05.
        fractions = {shape.partition(".")[2] for shape in shapes}
        if {"1", "11"} <= fractions and "01" not in fractions and not self._is_named(_MONEY_NAME):
            values = set(texts.values.unique().to_pylist())
            tens = [value for value in values if re.search(r"\.\d0$", value)]
            if any(ten[:-1] in values or (ten.endswith(".10") and f"{ten[:-2]}9" in values) for ten in tens):
                raise _Misfit(f"as in 1.1 and 1.10, the values {advice}")

    def _dates(self, texts: Texts, shapes: list[str]) -> Any:
        stated, is_value = self.overrides.date_order, _has_shape(texts, shapes)
        if self.wanted and any(map(spelling_of, shapes)):
            texts = Texts.of(map(_as_iso_date, texts.values.to_pylist()))
        dates = to_dates(texts, stated, is_past=self._is_named(_BIRTH_NAME))
        if (odd := dates.values.isna() & is_value).any():
            is_spelling = any(kind_of(shape) != "date" for shape in shapes) or not dates.orders
            raise _Misfit("not all dates" if is_spelling else "not all dates in one order", odd)
        if len(dates.orders) > 1:
            choices = " or ".join(f'date_order="{order}"' for order in dates.orders)
            raise _Misfit(f"the dates are ambiguous, as day and month fit either way. Pass {choices}")
        if None in dates.zones and len(dates.zones) > 1:
            raise _Misfit("only some times have a time zone")
        if dates.is_century_open and not self.wanted:
            raise _Misfit('the years 50 to 68 may be in either century. types={name: "date"} reads 2050-2068')
        remarks = [f'dates were read {ORDERS[o]} (date_order="{o}")' for o in dates.orders if not stated]
        if dates.last_year:
            remarks.append(f"two-digit years were read as {dates.last_year - 99}-{dates.last_year}")
        if len(dates.zones) > 1:
            remarks.append("times in several zones became UTC")
        self._say(*remarks)
        return dates.values

    def _tidy(self, texts: Texts) -> Any:
        """Text is changed only where two spellings that look alike would split one key in two."""
        if not unicodedata.is_normalized("NFC", buffers_of(texts.shape_array)[0].tobytes().decode()):
            texts = Texts.of(unicodedata.normalize("NFC", text) for text in texts.values.to_pylist())
            self._say("separate accents were joined to their letters (Unicode NFC)")
        is_padded = texts.filled & texts.by_value(pc.not_equal(_trimmed(shapes := texts.shape_array), shapes))
        if is_padded.any():
            trimmed = _trimmed(texts.values)
            # Exports put a tab beside each value to keep a spreadsheet from converting it.
            if texts.matching(r"^\t|\t$")[texts.filled].all():
                is_trimmed, remark = is_padded, "the tab beside each value was dropped"
            else:
                is_trimmed = is_padded & np.array(pc.is_in(trimmed, texts.values.filter(~is_padded)))
                remark = "spaces were trimmed from values that also occur without them"
            self._say(remark if is_trimmed.any() else "")
            if (is_padded & ~is_trimmed).any():
                self._say("some values have spaces around them, so use .str.strip() before matching")
            texts = Texts(pc.if_else(is_trimmed, trimmed, texts.values))
        codes = texts.shape_array.filter(pc.ascii_is_decimal(texts.shape_array)).to_pylist()
        width = min((len(code) for code in codes if code.startswith("0") and code != "0"), default=0)
        if short := [code for code in codes if len(code) < width]:
            rows = self._rows(_has_shape(texts, short))
            self._warn(f"the ids in {rows} may have lost their leading zeros: see .str.zfill")
        return _text_array(texts)


def _proven_decimal(columns: Iterable[Column]) -> str | None:
    """The decimal mark that the columns of numbers as text prove, if they agree."""
    proven = set[str]()
    for texts in (column.stripped for column in columns):
        # Shape by shape, as the first rules out a column of words.
        if all(spelling_of(text) for shape in texts.shape_array if (text := shape.as_py())):
            marks = possible_marks(map(spelling_of, texts.shapes))
            proven |= marks if len(marks) == 1 else set()
    return proven.pop() if len(proven) == 1 else None


def _has_shape(texts: Texts, shapes: Collection[str]) -> Any:
    """The mask of the values that have one of these shapes."""
    wanted = set(shapes)
    return texts.by_value([shape in wanted for shape in texts.shapes])


def _text_array(texts: Texts) -> Any:
    return pd.arrays.ArrowStringArray(null_unless(texts.values, texts.filled), dtype=_TEXT)


def _as_texts(column: Column) -> Column:
    return Column.of_texts(Texts.of(map(cell_text, column.values())).values)


def _trimmed(strings: Any) -> Any:
    return pc.utf8_trim(pc.utf8_trim_whitespace(strings), UNSEEN)


def _moments(column: Column, dtype: str) -> Any:
    is_blank = column.stored <= Stored.TEXT
    whole, part = np.divmod(np.where(is_blank, 0, column.numbers), 1)
    moments = (whole.astype(np.int64) * 1000 + np.rint(part * 1000).astype(np.int64)).view(dtype)
    moments[is_blank] = "NaT"
    return moments


def _is_half_converted(stored: Any, column: Column) -> bool:
    """Opened in another locale, 02/01 becomes the wrong date while 13/01 stays text."""
    texts = pd.Series(_text_array(column.stripped)).dropna()
    larger = texts.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float).max(axis=1)
    return bool(np.nanmax(stored.day) <= 12 and larger.gt(12).all())


def _as_iso_date(text: str) -> str:
    """20240131 and a spreadsheet's day number are dates only when the caller says so."""
    if re.fullmatch(r"\d{8}", text):
        return f"{text[:4]}-{text[4:6]}-{text[6:]}"
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return str(pd.Timestamp(from_serial(float(text), date1904=False)).round("s"))
    return text
