"""Rewriting a formula so that the engine gives Excel's answer, or finding that it wouldn't.

The engine compares and prints all 17 digits of a number where Excel uses 15, never narrows a range to the
cell in line, and gives a function that wants one value only the first of an array. It knows the case of
ASCII letters only, and reads fewer texts as numbers.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, pairwise

from toolscript_guest.tables.calculation.extras import (
    AS_COMPARED,
    AS_CRITERION,
    AS_NUMBER,
    AS_SHOWN,
    DOUBT,
    EACH,
    IN_CASE,
    NEAR_ZERO,
    SPELT_AMOUNT,
    spelt_amount,
)
from toolscript_guest.tables.excel.functions import (
    FORCE_ARRAYS,
    GIVE_ARRAYS,
    TAKE_NUMBERS,
    TAKE_TEXT,
    WORK_CELL_BY_CELL,
    takes_criterion,
    takes_one_value,
    takes_range,
)
from toolscript_guest.tables.excel.references import TOKEN, Token, function_name

_HAND_ON_ARRAYS = ("", "IF", "IFERROR", "LET")
_COMPARE = frozenset("<=>")
_ARITHMETIC = frozenset("+-*/^%")
_OPERATORS = _COMPARE | frozenset("&+-*/^")
_ROUND_TO_STEP = ("FLOOR", "CEILING", "FLOOR.MATH", "CEILING.MATH")
_OWN_ROW = "987654"
_ROW_OF_CELL = re.compile(r"(?<=[A-Z])\d+(?![\d(])")
_LITERAL = re.compile(r'"[^"]*"|\\.')
# Text between digits, fractions, exponents, conditions, fills, and other languages' names and currencies.
_FORMAT_BEYOND_ENGINE = re.compile(r"[0#][^0#.,;]+[0#]|[?*]|\[[<>=]|\[\$(?!-409\])")


class BeyondEngineError(Exception):
    """The engine would give a wrong answer, with no error."""


@dataclass(slots=True)
class _Call:
    name: str
    """Empty for plain brackets."""
    opening: str
    arguments: list[list["_Call | Token | _Term"]] = field(default_factory=lambda: [[]])


@dataclass(frozen=True, slots=True)
class _Term:
    text: str
    is_array: bool = False
    is_exact: bool = False
    """It is a constant, which has no rounding error."""
    may_be_text: bool = False

    def through(self, function: str) -> "_Term":
        return _Term(f"{function}({self.text})", self.is_array) if self.text else self


def adapted(formula: str, row: int, is_array: bool) -> str:
    """Return the text to give to the engine, or raise `BeyondEngineError`."""
    if _OWN_ROW in formula:
        return _adapted(formula, is_array)
    # With a stand-in for its own row, a formula that is filled down is worked out once.
    own = str(row)
    shape = _ROW_OF_CELL.sub(lambda digits: _OWN_ROW if digits[0] == own else digits[0], formula)
    return _adapted(shape, is_array).replace(_OWN_ROW, own)


@lru_cache(1000)
def _adapted(formula: str, is_array: bool) -> str:
    root = _parse(TOKEN.finditer(formula), _Call("", ""))
    if len(root.arguments) > 1:
        raise BeyondEngineError("a list of ranges")
    return _Adapter().expression(root.arguments[0], is_array, wants_one=True, is_whole=True).text


def _parse(tokens: Iterator[Token], call: _Call) -> _Call:
    for token in tokens:
        if token["function"] or token[0] == "(":
            name = function_name(token) if token["function"] else ""
            call.arguments[-1].append(_parse(tokens, _Call(name, token[0])))
        elif token[0] == "{":
            inside = iter(lambda: next((each[0] for each in tokens), "}"), "}")
            call.arguments[-1].append(_Term("{" + "".join(inside) + "}", is_array=True))
        elif token[0] == ",":
            call.arguments.append([])
        elif token[0] == ")":
            break
        else:
            call.arguments[-1].append(token)
    return call


class _Adapter:
    def __init__(self) -> None:
        self._array_variables: set[str] = set()

    def expression(
        self, items: list[_Call | Token | _Term], on_arrays: bool, wants_one: bool, is_whole: bool = False
    ) -> _Term:
        """`on_arrays` says that ranges stay whole here, as in an array formula."""
        wants_one = wants_one or len(items) > 1
        terms = [self._term(item, on_arrays, wants_one) for item in items]
        if any(not (_is_sign(a) or _is_sign(b)) for a, b in pairwise(terms)):
            raise BeyondEngineError("an intersection of ranges")
        if any(term.text == ":" for term in terms):
            raise BeyondEngineError("a range whose end is calculated")
        is_array = any(term.is_array for term in terms)
        if len(terms) == 1:
            return terms[0]
        terms = _with_text_as_numbers(terms)
        if any(term.text in _COMPARE for term in terms):
            return _Term(_compared(terms, is_array), is_array)
        if any(term.text == "&" for term in terms):
            return _Term(_concatenated(terms), is_array, may_be_text=True)
        return _Term(_with_zero_snapped(terms) if is_whole and not is_array else _joined(terms), is_array)

    def _term(self, item: _Call | Token | _Term, on_arrays: bool, wants_one: bool) -> _Term:
        if isinstance(item, _Term):
            return item
        if isinstance(item, _Call):
            return self._call(item, on_arrays, wants_one)
        if ":" in (item["area"] or ""):
            is_narrowed = wants_one and not on_arrays
            return _Term(f"@{item[0]}", may_be_text=True) if is_narrowed else _Term(item[0], is_array=True)
        is_array, is_exact = item[0].upper() in self._array_variables, bool(item["number"] or item["text"])
        return _Term(item[0], is_array, is_exact, may_be_text=not (item["number"] or item["sign"]))

    def _call(self, call: _Call, on_arrays: bool, wants_one: bool) -> _Term:
        name, terms = call.name, list[_Term]()
        for at, items in enumerate(call.arguments):
            is_single = takes_one_value(name, at) or (wants_one and name in _HAND_ON_ARRAYS)
            keeps_arrays = on_arrays or (name in FORCE_ARRAYS and not takes_one_value(name, at))
            terms.append(self.expression(items, keeps_arrays, is_single))
            if name == "LET" and at % 2 and terms[-1].is_array:
                self._array_variables.add(terms[-2].text.upper())
        terms = [
            _criterion(term, terms[at - 1]) if takes_criterion(name, at) else _argument(name, at, term)
            for at, term in enumerate(terms)
        ]
        result = self._result(call, terms)
        return result.through(IN_CASE[name]) if name in IN_CASE else replace(result, may_be_text=True)

    def _result(self, call: _Call, terms: list[_Term]) -> _Term:
        name, arguments = call.name, ",".join(term.text for term in terms)
        arrays = [at for at, term in enumerate(terms) if term.is_array]
        if name in _HAND_ON_ARRAYS:
            return _Term(f"{call.opening}{arguments})", terms[-1].is_array if name == "LET" else bool(arrays))
        if arrays and name in WORK_CELL_BY_CELL:
            return _Term(f'{EACH}("{name}",{arguments})', is_array=True)
        if name in _ROUND_TO_STEP and len(terms) == 2 and not arrays:
            step = f"ABS({terms[1].text})" if name.endswith(".MATH") else terms[1].text
            return _Term(_to_multiple(terms[0].text, step, upwards=name.startswith("CEILING")))
        criteria = [at for at in arrays if takes_criterion(name, at)]
        if len(criteria) == 1 and (items := _listed(terms[criteria[0]])):
            before, after = terms[: criteria[0]], terms[criteria[0] + 1 :]
            listed = (_Term(item, is_exact=True, may_be_text=item.startswith('"')) for item in items)
            each = (
                self._result(call, [*before, _criterion(term, before[-1]), *after]).text for term in listed
            )
            return _Term(f"HSTACK({','.join(each)})", is_array=True)
        searches_errors = name == "LOOKUP" and any(len(call.arguments[at]) > 1 for at in arrays)
        if searches_errors or not all(takes_range(name, at) for at in arrays):
            raise BeyondEngineError(f"{name[:40]} over an array")
        is_slice = name == "INDEX" and any(term.text in ("", "0") for term in terms[1:])
        return _Term(f"{call.opening}{arguments})", name in GIVE_ARRAYS or is_slice)


def _argument(function: str, position: int, term: _Term) -> _Term:
    """Return an argument as Excel's function would take it."""
    if function == "TEXT" and position == 1:
        return _number_format(term)
    if function == "SUMPRODUCT" and term.is_array and TOKEN.fullmatch(term.text):
        return _Term(f'IF({term.text}>="",0,{term.text})', is_array=True)  # Text counts as 0, even "7".
    if function == "SEARCH" and position < 2:
        return term.through(IN_CASE["LOWER"])
    if function in TAKE_NUMBERS and (term.may_be_text or term.is_array):
        term = term.through(AS_NUMBER)
    return (
        term.through(AS_SHOWN) if (function in TAKE_TEXT or function == "INT") and not term.is_exact else term
    )


def _criterion(term: _Term, cells: _Term) -> _Term:
    """In Excel, "$1,000" finds that text and the number. The engine can find either, but not both."""
    if term.is_array or not term.may_be_text:
        return term
    if term.is_exact and not spelt_amount(term.text[1:-1]):
        return term.through(AS_CRITERION)
    spelt = f"{SPELT_AMOUNT}({term.text})"
    holds_text = f'IF({spelt}="",FALSE,COUNTIF({cells.text},{spelt})>0)'
    holds_number = f"COUNTIF({cells.text},{AS_CRITERION}({spelt}))>0"
    as_text = f"IF({holds_number},{DOUBT}(SHEET(),MIN(ROW()),MIN(COLUMN())),{term.text})"
    return _Term(f"IF({holds_text},{as_text},{AS_CRITERION}({term.text}))")


def _listed(term: _Term) -> list[str]:
    """Return the items of a row of constants, such as {"a","b"}, and none for anything else."""
    items = [token[0] for token in TOKEN.finditer(term.text)]
    return items[1::2] if items[::2] == ["{", *[","] * (len(items) // 2 - 1), "}"] else []


def _number_format(term: _Term) -> _Term:
    code = re.sub("_.", " ", term.text[1:-1]) if '""' not in term.text else term.text[1:-1]
    bare = _LITERAL.sub("x", code.replace('""', '"'))
    if not (term.is_exact and term.may_be_text) or "_" in bare or _FORMAT_BEYOND_ENGINE.search(bare):
        raise BeyondEngineError("a format that the engine's TEXT lacks")
    return _Term(f'"{code}"')


def _to_multiple(number: str, step: str, upwards: bool) -> str:
    """The engine's own FLOOR(2.3, 0.1) is 2.2, as the quotient falls just short of 23."""
    sign = "-" if upwards else ""
    return f"IF(({step})=0,0,{sign}INT({sign}{AS_SHOWN}(({number})/({step})))*({step}))"


def _is_sign(term: _Term) -> bool:
    return term.text in _OPERATORS or term.text in ("%", ":")


def _joined(terms: list[_Term]) -> str:
    return "".join(term.text for term in terms)


def _with_text_as_numbers(terms: list[_Term]) -> list[_Term]:
    texts = ["", *(term.text for term in terms), ""]
    return [
        term.through(AS_NUMBER)
        if term.may_be_text and not term.is_array and (before in _ARITHMETIC or after in _ARITHMETIC)
        else term
        for before, term, after in zip(texts, terms, texts[2:], strict=False)
    ]


def _compared(terms: list[_Term], is_array: bool) -> str:
    """Comparing binds least of all, so its operands are the runs of terms between its signs."""
    pieces = []
    # Both sides are lowered or neither is, and doing it to an array is slow.
    lowers = not is_array or not _joined(terms).isascii()
    for is_sign, group in groupby(terms, lambda term: term.text in _COMPARE):
        run = list(group)
        if is_sign or (len(run) == 1 and run[0].is_exact and run[0].text.isascii()):
            pieces.append(_joined(run))
        elif lowers:
            text = _concatenated(run) if any(term.text == "&" for term in run) else _joined(run)
            pieces.append(f"{AS_COMPARED}({text})")
        else:
            pieces.append(_concatenated(run))
    return "".join(pieces)


def _concatenated(terms: list[_Term]) -> str:
    pieces = []
    for is_sign, group in groupby(terms, lambda term: term.text == "&"):
        run = list(group)
        as_is = is_sign or (len(run) == 1 and run[0].is_exact) or any(term.is_array for term in run)
        pieces.append(_joined(run) if as_is else f"{AS_SHOWN}({_joined(run)})")
    return "".join(pieces)


def _with_zero_snapped(terms: list[_Term]) -> str:
    """Excel gives exactly 0 when a formula's last addition or subtraction leaves only rounding error."""
    signs = [
        at for at in range(1, len(terms)) if terms[at].text in "+-" and terms[at - 1].text not in _OPERATORS
    ]
    return f"{NEAR_ZERO}({_joined(terms)},{_joined(terms[signs[-1] + 1 :])})" if signs else _joined(terms)
