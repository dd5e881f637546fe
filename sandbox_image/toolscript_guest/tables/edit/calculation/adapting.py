"""Rewriting a formula so that the engine gives Excel's answer, or finding that it wouldn't.

The engine compares and prints all 17 digits of a number where Excel uses 15, never narrows a range to the
cell in line, and gives a function that wants one value only the first of an array.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from toolscript_guest.tables.edit.calculation.extras import AS_SHOWN, EACH, NEAR_ZERO
from toolscript_guest.tables.excel.functions import (
    FORCE_ARRAYS,
    GIVE_ARRAYS,
    WORK_CELL_BY_CELL,
    takes_one_value,
    takes_range,
)
from toolscript_guest.tables.excel.references import TOKEN, Token, function_name

_HAND_ON_ARRAYS = ("", "IF", "IFERROR", "LET")
_MAY_DIFFER = re.compile(r"[-+:<=>&{(]")
_COMPARE_OR_JOIN = frozenset("<=>&")
_OPERATORS = _COMPARE_OR_JOIN | frozenset("+-*/^")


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


def adapted(formula: str, is_array: bool) -> str:
    """Return the text to give to the engine, or raise `BeyondEngineError`."""
    if not _MAY_DIFFER.search(formula):
        return formula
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
        if any(term.text in _COMPARE_OR_JOIN for term in terms):
            return _Term(_with_operands_as_shown(terms), is_array)
        return _Term(_with_zero_snapped(terms) if is_whole and not is_array else _joined(terms), is_array)

    def _term(self, item: _Call | Token | _Term, on_arrays: bool, wants_one: bool) -> _Term:
        if isinstance(item, _Term):
            return item
        if isinstance(item, _Call):
            return self._call(item, on_arrays, wants_one)
        if ":" in (item["area"] or ""):
            return _Term(f"@{item[0]}") if wants_one and not on_arrays else _Term(item[0], is_array=True)
        return _Term(item[0], item[0].upper() in self._array_variables, bool(item["number"] or item["text"]))

    def _call(self, call: _Call, on_arrays: bool, wants_one: bool) -> _Term:
        name, terms = call.name, list[_Term]()
        for at, items in enumerate(call.arguments):
            is_single = takes_one_value(name, at) or (wants_one and name in _HAND_ON_ARRAYS)
            keeps_arrays = on_arrays or (name in FORCE_ARRAYS and not takes_one_value(name, at))
            terms.append(self.expression(items, keeps_arrays, is_single))
            if name == "LET" and at % 2 and terms[-1].is_array:
                self._array_variables.add(terms[-2].text.upper())
        arguments = ",".join(term.text for term in terms)
        arrays = [at for at, term in enumerate(terms) if term.is_array]
        if name in _HAND_ON_ARRAYS:
            return _Term(f"{call.opening}{arguments})", terms[-1].is_array if name == "LET" else bool(arrays))
        if arrays and name in WORK_CELL_BY_CELL:
            return _Term(f'{EACH}("{name}",{arguments})', is_array=True)
        if name in ("FLOOR", "CEILING") and len(terms) == 2:
            return _Term(_to_multiple(terms[0].text, terms[1].text, upwards=name == "CEILING"))
        searches_errors = name == "LOOKUP" and any(len(call.arguments[at]) > 1 for at in arrays)
        if searches_errors or not all(takes_range(name, at) for at in arrays):
            raise BeyondEngineError(f"{name[:40]} over an array")
        is_slice = name == "INDEX" and any(term.text in ("", "0") for term in terms[1:])
        return _Term(f"{call.opening}{arguments})", name in GIVE_ARRAYS or is_slice)


def _to_multiple(number: str, step: str, upwards: bool) -> str:
    """The engine's own FLOOR(2.3, 0.1) is 2.2, as the quotient falls just short of 23."""
    sign = "-" if upwards else ""
    return f"IF(({step})=0,0,{sign}INT({sign}{AS_SHOWN}(({number})/({step})))*({step}))"


def _is_sign(term: _Term) -> bool:
    return term.text in _OPERATORS or term.text in ("%", ":")


def _joined(terms: list[_Term]) -> str:
    return "".join(term.text for term in terms)


def _with_operands_as_shown(terms: list[_Term]) -> str:
    """Comparing and joining bind least of all, so their operands are the runs of terms between them."""
    pieces, operand = [], list[_Term]()
    for term in [*terms, _Term("")]:
        if term.text and term.text not in _COMPARE_OR_JOIN:
            operand.append(term)
            continue
        is_exact = len(operand) == 1 and operand[0].is_exact
        as_is = not operand or is_exact or any(each.is_array for each in operand)
        pieces += [_joined(operand) if as_is else f"{AS_SHOWN}({_joined(operand)})", term.text]
        operand = []
    return "".join(pieces)


def _with_zero_snapped(terms: list[_Term]) -> str:
    """Excel gives exactly 0 when a formula's last addition or subtraction leaves only rounding error."""
    signs = [
        at for at in range(1, len(terms)) if terms[at].text in "+-" and terms[at - 1].text not in _OPERATORS
    ]
    return f"{NEAR_ZERO}({_joined(terms)},{_joined(terms[signs[-1] + 1 :])})" if signs else _joined(terms)
