"""Python functions that translated formulas call, so that formualizer converts and compares values as Excel does.

Some conversions depend on Excel's language, or aren't known here: "1/2/2020" as a date, or the order of accented
words. For those there are two readings. The workbook is calculated with each, and a result counts only if it is the
same in both. An error value wouldn't do, as IFERROR hides it.
"""

import marshal
import re
import unicodedata
from collections.abc import Callable
from datetime import date
from functools import lru_cache, partial
from typing import Any

import formualizer
import numpy as np

from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.excel.functions import Parameter
from toolscript_guest.tables.text.numbers import spelling_of, to_numbers
from toolscript_guest.tables.text.shapes import Texts

PREFIX = "TOOLSCRIPT."

ERRORS = {
    "Div": "#DIV/0!",
    "Na": "#N/A",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}
"""Excel's errors by the engine's names. Its others, such as a cycle, say more about it than about Excel."""

_NOT_FOUND = {"type": "Error", "kind": "Na"}
_ANY_NUMBER = 12345.678
_AMOUNT = re.compile(r" *[-+($]*[\d.,]+(?:[eE][-+]?\d+)? ?%?\)? *", re.ASCII)
_DAY_AND_MONTH = re.compile(r"^ *(\d\d?)([-/])(\d\d?)(?=\2\d)")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
_DAY_THEN_MONTH = re.compile(rf" *(\d\d?)[- /]?({_MONTH})(?:[- /]?(\d{{4}}|\d\d))? *", re.IGNORECASE)
_MONTH_THEN_NUMBER = re.compile(rf" *({_MONTH})[- /]?(\d\d?|\d{{4}}) *", re.IGNORECASE)
_TIME = r"\d+:\d\d?(?::\d\d?)?(?:\.\d+)? ?(?:[ap]m?)?|\d\d? [ap]m?"
_DATE = (
    r"\d\d?[-/.]\d\d?(?:[-/.]\d{2,4})?|\d\d?[-/]\d{4}|\d{4}[-/.]\d\d?(?:[-/.]\d\d?)?"
    rf"|(?=.*\d)[-\d/., ]*(?:{_MONTH})[-\d/., ]*?"
)
_LIKE_A_NUMBER = re.compile(
    rf" *(?:(?:{_DATE})(?: +(?:{_TIME}))?|{_TIME}|\d+ \d+/\d+|[-+($€£¥ ]*[\d.,]+ ?[€%]?\)?) *", re.IGNORECASE
)
"""Text that Excel reads as a number in at least some language."""
_SURROGATE_PAIR = re.compile("[\U00010000-\U0010ffff]")
_LAST_DAY = 2_958_465
_CRITERION = re.compile(r"(<>|[<>]=?|=?)(.*)", re.DOTALL)


class Callbacks:
    """The functions for one calculation. `has_doubts` says afterwards whether the other reading is needed."""

    def __init__(self, config: formualizer.WorkbookConfig, is_other_reading: bool) -> None:
        self._config, self._is_other_reading = config, is_other_reading
        self.has_doubts = False
        self._number_in = lru_cache(100_000)(self._read_number)
        self._conversions: dict[Parameter, Callable[[Any], Any]] = {
            Parameter.NUMBER: self._number,
            Parameter.TEXT: self._shown,
            Parameter.CRITERION: self._criterion,
            Parameter.KEY: lambda value: _NOT_FOUND if value is None else value,
        }

    def register(self, engine: formualizer.Workbook) -> None:
        for_each_item: dict[str, Callable[[Any], Any]] = {
            **{parameter.name: convert for parameter, convert in self._conversions.items()},
            "COMPARED": _compared,
            "ORDERED": self._ordered,
            "REMAINDER": self._remainder,
            "COUNTED": self._counted,
            "SERIAL": _serial,
            "FACTORS": lambda value: 0 if isinstance(value, str | bool) else value,
            "LOWER": partial(_changed_text, str.lower),
            "UPPER": partial(_changed_text, _upper),
            "PROPER": partial(_changed_text, str.title),
            "TRIM": partial(_changed_text, lambda text: re.sub(" +", " ", text).strip(" ")),
        }
        for name, change in for_each_item.items():
            engine.register_function(PREFIX + name, _on_items(change))
        whole: dict[str, Callable[..., Any]] = {
            "ADD": _add,
            "EACH": _remembering(self._each),
            "POSITION": self._position,
            "SINGLE": self._single,
            "SORTED": self._sorted,
        }
        for name, function in whole.items():
            engine.register_function(PREFIX + name, function)

    def _either(self, likely: Any, other: Any) -> Any:
        """Return the value for this reading."""
        self.has_doubts |= likely != other
        return other if self._is_other_reading else likely

    def _number(self, value: Any) -> Any:
        return self._number_in(value) if isinstance(value, str) else value

    def _read_number(self, text: str) -> Any:
        """Return the number, date or time that a text spells in US English, or else the text."""
        if not _LIKE_A_NUMBER.fullmatch(text) and not _AMOUNT.fullmatch(text):
            return text
        if re.fullmatch(r"-?\d+(\.\d+)?", text, re.ASCII):
            return float(text)
        if _AMOUNT.fullmatch(text) and (spelling := spelling_of(text.strip())) and "." in spelling.marks:
            return to_numbers(Texts.of([text.strip()]), ".")[0].as_py()
        spellings = [text, _DAY_AND_MONTH.sub(r"\3\2\1", text)]
        if named := _DAY_THEN_MONTH.fullmatch(text):
            spellings = [f"{named[1]}-{named[2][:3]}-{named[3] or date.today().year}"] * 2
        elif named := _MONTH_THEN_NUMBER.fullmatch(text):
            month, number = named[1][:3], named[2].zfill(2)
            as_day, as_year = f"{number}-{month}-{date.today().year}", f"1-{month}-{number}"
            spellings = [as_day if 1 <= int(number) <= 28 else as_year, as_year]
        readings = [f"{_constant(each)}+0" for each in spellings]
        month_first, day_first = self._evaluate(readings, [])
        if isinstance(month_first, dict):
            return self._either(text, _ANY_NUMBER)
        return month_first if isinstance(day_first, dict) else self._either(month_first, day_first)

    def _shown(self, value: Any) -> Any:
        """Excel turns a number into text with 15 digits, and an extreme one with an exponent."""
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, float) and value and not 1e-9 < abs(value) < 1e20:
            return self._either(_rounded(value), _ANY_NUMBER)
        return _rounded(value)

    def _counted(self, value: Any) -> Any:
        """Excel counts an emoji as two characters or as one, by the workbook's compatibility version."""
        return (
            self._either(value, _SURROGATE_PAIR.sub("\ufffd\ufffd", value))
            if isinstance(value, str)
            else value
        )

    def _remainder(self, share: Any) -> Any:
        """Return a factor for the result of MOD, given its share of the divisor. It may be only rounding error."""
        return self._either(1, 0) if isinstance(share, float) and 0 < min(share, 1 - share) < 1e-11 else 1

    def _ordered(self, value: Any) -> Any:
        return (
            self._either(value.lower(), _collation_key(value)) if isinstance(value, str) else _rounded(value)
        )

    def _sorted(self, rows: Any) -> Any:
        for column in zip(*rows, strict=True) if isinstance(rows, list) else ():
            texts = sorted({item.lower() for item in column if isinstance(item, str)})
            if texts != sorted(texts, key=_collation_key):
                return self._either(rows, _NOT_FOUND)
        return rows

    def _criterion(self, value: Any) -> Any:
        if not (isinstance(value, str) and (match := _CRITERION.fullmatch(value))):
            return value + 0.0 if isinstance(value, float) else value  # The engine tells -0 from 0.
        operator, text = match.groups()
        if text.upper() in ERRORS.values():
            return self._either(value, "<>")  # The engines find no errors.
        if isinstance(number := self._number_in(text), str):
            return value
        if number == _ANY_NUMBER and operator in ("", "=", "<>"):
            return value  # Whether or not Excel reads it as a number, it finds the same text.
        converted = f"{operator or '='}{number}"
        if operator in ("", "=", "<>") and not re.fullmatch(r"[-\d.]+%?", text):
            # In Excel "$5" finds both that number and text that spells it. The engine doesn't.
            return self._either(converted, f"{'=' if operator == '<>' else '<>'}{_ANY_NUMBER}")
        return converted

    def _single(self, value: Any) -> Any:
        """A reference that turns out to be a range, where one value is wanted."""
        return self._either(value[0][0], _ANY_NUMBER) if isinstance(value, list) else value

    def _each(self, name: str, kinds: str, *arguments: Any) -> Any:
        """Call one of the engine's functions for each item of some arrays. `kinds` has its parameters' letters."""
        pairs = [(Parameter(kind), _rows(argument)) for kind, argument in zip(kinds, arguments, strict=True)]
        ranges = [rows for parameter, rows in pairs if parameter.is_whole]
        height = max(map(len, ranges), default=1)
        addresses = (f"Range{at}!{Area(1, 1, height, len(rows[0]))}" for at, rows in enumerate(ranges))
        texts = []
        for parameter, rows in pairs:
            if parameter in self._conversions:
                rows = _changed(self._conversions[parameter], rows)
            texts.append([[next(addresses)]] if parameter.is_whole else _changed(_constant, rows))
        arrays = np.broadcast_arrays(*(np.array(each, object) for each in texts))
        calls = [
            f"{name}({','.join(items)})" for items in zip(*(array.flat for array in arrays), strict=True)
        ]
        return np.array(self._evaluate(calls, ranges), object).reshape(arrays[0].shape).tolist()

    def _position(self, key: Any, rows: Any) -> Any:
        """Find the last item that is at most `key`, past errors and other types, as LOOKUP(2, 1/(...)) does."""
        rows, key = _rows(rows), _compared(key)
        kinds = (str,) if isinstance(key, str) else (int, float)
        if type(key) not in kinds or min(len(rows), len(rows[0])) > 1:
            return key if isinstance(key, dict) else self._either(_NOT_FOUND, 1)
        items = enumerate((item for row in rows for item in row), 1)
        alike = {at: _compared(item) for at, item in items if type(item) in kinds}
        values = list(alike.values())
        if values and min(values) <= key <= max(values) and values != sorted(values):
            return self._either(_NOT_FOUND, 1)  # It would depend on the steps of Excel's binary search.
        return max((at for at, item in alike.items() if item <= key), default=_NOT_FOUND)

    def _evaluate(self, formulas: list[str], ranges: list[Any]) -> list[Any]:
        scratch = formualizer.Workbook(config=self._config)
        scratch.set_temporal_egress("serial")
        for at, rows in enumerate(ranges):
            scratch.add_sheet(f"Range{at}")
            scratch.set_values_batch(f"Range{at}", 1, 1, rows)
        rows_of = {formula: row for row, formula in enumerate(dict.fromkeys(formulas), 1)}
        scratch.add_sheet("S")
        scratch.set_formulas_batch("S", 1, 2, [[f"={formula}"] for formula in rows_of])
        scratch.evaluate_all()
        return [scratch.get_value("S", rows_of[formula], 2) for formula in formulas]


def _rows(value: Any) -> Any:
    return value if isinstance(value, list) else [[value]]


def _changed(change: Callable[[Any], Any], rows: Any) -> Any:
    return [[change(item) for item in row] for row in rows]


def _on_items(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    on_rows = _remembering(partial(_changed, change))
    return lambda value: on_rows(value) if type(value) is list else change(value)


def _remembering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cache a function of arrays, since a formula that is filled down passes the same ones again and again."""
    cached = lru_cache(32)(lambda key: function(*marshal.loads(key)))
    return lambda *arguments: cached(marshal.dumps(arguments, 2))


def _rounded(value: Any) -> Any:
    return float(f"{value:.15g}") + 0.0 if isinstance(value, float) else value


def _compared(value: Any) -> Any:
    """Excel compares 15 digits, and ignores the case of all letters, not only ASCII ones."""
    return value.lower() if isinstance(value, str) else _rounded(value)


def _add(left: Any, right: Any) -> Any:
    """Excel gives exactly 0 when a formula's last addition or subtraction leaves only rounding error."""
    for operand in (left, right):
        if isinstance(operand, dict | str):
            return operand if isinstance(operand, dict) else {"type": "Error", "kind": "Value"}
    total = (left or 0) + (right or 0)
    return 0.0 if abs(total) < abs(right or 0) * 2**-48 else total


def _serial(value: Any) -> Any:
    """Excel has no dates before 1900 or after 9999, such as the DATE of three blank cells."""
    is_outside = isinstance(value, int | float) and not 0 <= value <= _LAST_DAY
    return {"type": "Error", "kind": "Num"} if is_outside else value


def _changed_text(change: Callable[[str], str], value: Any) -> Any:
    return change(value) if isinstance(value, str) else value


def _upper(text: str) -> str:
    """Excel changes one letter to one letter, so "ß" stays."""
    return "".join(letter if len(letter.upper()) > 1 else letter.upper() for letter in text)


def _collation_key(text: str) -> str:
    """Roughly Excel's order: accents, hyphens and apostrophes aside, and other signs before digits."""
    letters = (
        each for each in unicodedata.normalize("NFKD", text.lower()) if not unicodedata.combining(each)
    )
    return "".join(
        each if each.isalnum() or each <= "/" else f"/{each}" for each in letters if each not in "-'"
    )


def _constant(value: Any) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    if isinstance(value, dict):
        return ERRORS.get(value["kind"], "#NAME?")
    return "$A$1" if value is None else str(value).upper()
