"""Turning a formula as one types it into the form that a file must hold, or Excel calls the file damaged."""

from collections.abc import Iterator
from dataclasses import dataclass

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.functions import GIVE_ARRAYS, PREFIXES, takes_range
from toolscript_guest.tables.excel.references import TOKEN, Token, copied, function_name, replace_group
from toolscript_guest.tables.formula import Formula

MAX_FORMULA = 8192

_OPERATORS = frozenset("+-*/^&=<>:")
_SIGNS = _OPERATORS | frozenset("(){},%@")


@dataclass(frozen=True, slots=True)
class StoredFormula:
    text: str
    """Without the "=", and with the prefixes of newer functions."""
    is_array: bool
    """It works on whole ranges. Stored as an ordinary formula, it would use one cell of each."""

    def moved_down(self, rows: int) -> "StoredFormula":
        return StoredFormula(copied(self.text, rows), self.is_array)


@dataclass(frozen=True, slots=True)
class _Placed:
    """A token with its surroundings."""

    token: Token
    calls: tuple[str, ...]
    """The functions that enclose it, outermost first: "" for plain brackets, "{" for an array."""
    argument: int
    """Which of the innermost function's arguments it is in."""
    before: str
    after: str

    @property
    def is_argument(self) -> bool:
        return self.before.endswith(("(", ",")) and self.after in (",", ")")

    @property
    def call(self) -> str:
        return self.calls[-1] if self.calls else ""


def stored_formula(formula: Formula, table: str = "") -> StoredFormula:
    """Check and respell a formula. `table` is the Excel table that its cell is in, for "[@Price]"."""
    places = list(_place(formula))
    variables = {place.token["name"].upper() for place in places if _declares_variable(place)}
    spellings = iter([_spell(place.token, variables, table) for place in places])
    text = TOKEN.sub(lambda _: next(spellings), formula.text[1:])
    if len(text) > MAX_FORMULA:
        raise _refusal(formula, f"it is longer than Excel's {MAX_FORMULA:,} characters")
    return StoredFormula(text, any(map(_needs_array, places)))


class FillDown:
    """Spells the formulas of cells. One `Formula` that recurs in a column is filled down from its first cell."""

    def __init__(self) -> None:
        # The Formula is kept so that its id stays its own.
        self._first: dict[tuple[int, int], tuple[Formula, int, StoredFormula]] = {}

    def at(self, row: int, column: int, formula: Formula, table: str = "") -> StoredFormula:
        if (key := (id(formula), column)) not in self._first:
            self._first[key] = formula, row, stored_formula(formula, table)
        _, first_row, stored = self._first[key]
        return stored.moved_down(row - first_row) if row != first_row else stored


def _place(formula: Formula) -> Iterator[_Placed]:
    tokens = list(TOKEN.finditer(formula.text[1:]))
    texts = ["", *(token[0] for token in tokens), ""]
    calls: tuple[str, ...] = ()
    arguments = [0]
    for token, before, after in zip(tokens, texts, texts[2:], strict=False):
        place = _Placed(token, calls, arguments[-1], before, after)
        if fault := _fault(place):
            raise _refusal(formula, fault)
        yield place
        if token["function"] or token["sign"] in ("(", "{"):
            calls = (*calls, function_name(token) if token["function"] else token[0].strip("("))
            arguments.append(0)
        elif token["sign"] in (")", "}"):
            calls = calls[:-1]
            arguments.pop()
        elif token["sign"] == ",":
            arguments[-1] += 1
    if calls:
        raise _refusal(formula, "a bracket is never closed")


def _fault(place: _Placed) -> str:
    sign = place.token["sign"]
    if place.call == "{" and (place.token["area"] or place.token["name"]):
        is_truth = place.token[0].upper() in ("TRUE", "FALSE")
        return "" if is_truth else 'braces hold only constants; name real cells, as in "=B2*C2"'
    if sign is None or (sign == ";" and place.call == "{"):
        return ""
    if sign not in _SIGNS:
        return f'{sign} is out of place; put commas between arguments and "double quotes" around text'
    if sign == "@":
        return "@ works only in a table column, as in [@Price]; name the one cell instead"
    if sign in ")}," and not place.calls:
        return f"{sign} has no opening bracket"
    if sign in _OPERATORS and place.after in ("", ")", ",", "*", "/", "&"):
        return f"nothing follows {sign}"
    if sign == "=" and place.before in ("", "="):
        return "== is written ="
    return ""


def _refusal(formula: Formula, fault: str) -> TableError:
    return TableError(f"The formula {formula.text[:80]!r} is not valid: {fault}.")


def _declares_variable(place: _Placed) -> bool:
    is_declaration = place.is_argument and place.after == "," and place.call in ("LET", "LAMBDA")
    return is_declaration and bool(place.token["name"]) and not place.token[0].startswith("_xlpm.")


def _spell(token: Token, variables: set[str], table: str) -> str:
    if (token["name"] or token["function"] or "").upper() in variables:
        return f"_xlpm.{token[0]}"
    if token["function"]:
        name = function_name(token)
        return replace_group(token, "function", PREFIXES.get(name, "") + name)
    if token["spill"]:
        return f"_xlfn.ANCHORARRAY({token[0][:-1]})"
    if token["area"]:
        return replace_group(token, "area", token["area"].upper())
    if token["columns"]:
        if not (token["table"] or table):
            raise TableError(f'{token[0]} works only inside an Excel table. Name cells, as in "=B2*C2".')
        return (token["table"] or table) + _spell_columns(token["columns"])
    return token[0]


def _spell_columns(columns: str) -> str:
    if not columns.startswith("[@"):
        return columns
    names = columns[2:-1]
    if not names:
        return "[#This Row]"
    return f"[[#This Row],{names}]" if names.startswith("[") else f"[[#This Row],[{names}]]"


def _needs_array(place: _Placed) -> bool:
    token = place.token
    if "SUMPRODUCT" in place.calls and "IF" not in place.calls:
        return False
    if token["function"]:
        return function_name(token) in GIVE_ARRAYS
    is_column = token["columns"] and "[@" not in token[0] and "#this row" not in token[0].lower()
    is_range = ":" in (token["area"] or "") or token["spill"] or is_column
    return bool(is_range) and not (place.is_argument and takes_range(place.call, place.argument))
