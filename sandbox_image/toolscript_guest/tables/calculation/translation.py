"""Rewriting a formula for each engine, so that it gives Excel's answer, or finding that it wouldn't.

formualizer is the more exact on single values, and calls back into Python where it departs from Excel.
BetterOffice is the better on arrays. Neither narrows a range to the cell in line, as Excel does in a formula
that is not marked as an array, so that is done here.
"""

import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import groupby, pairwise

from toolscript_guest.tables.calculation.callbacks import PREFIX
from toolscript_guest.tables.calculation.differences import EMPTY_ARGUMENTS, equivalent, lack
from toolscript_guest.tables.calculation.engines import BETTEROFFICE, BLANK_SHEET, FORMUALIZER, Engine
from toolscript_guest.tables.excel.addresses import MAX_ROWS, Area, Position, cell_name, column_letters
from toolscript_guest.tables.excel.functions import GIVE_ARRAYS, Parameter, Signature, names, signature_of
from toolscript_guest.tables.excel.references import TOKEN, Token, replace_group
from toolscript_guest.tables.excel.syntax import (
    ArrayConstant,
    Call,
    Expression,
    FormulaSyntaxError,
    Node,
    lone_token,
    parse_formula,
    sign_of,
    text_of,
)
from toolscript_guest.tables.xlsx.cell import Cell

_BASIC = names(
    """ABS AND AVERAGE CONCAT CONCATENATE COUNT COUNTA DATE DAY DAYS FALSE FIND HOUR IF IFERROR IFNA INT ISBLANK ISERR
    ISERROR ISLOGICAL ISNA ISNUMBER ISTEXT LEFT LEN LOWER MAX MID MIN MINUTE MOD MONTH NA NOT NOW OR POWER PROPER RAND
    RANDBETWEEN RIGHT ROUND ROUNDDOWN ROUNDUP SEARCH SECOND SIGN SQRT SUBSTITUTE SUBTOTAL SUM TODAY TRIM TRUE
    TRUNC UPPER WEEKDAY YEAR"""
)
"""On single values and whole ranges, formualizer needs no second opinion for these."""
_IN_PYTHON = names("LOWER PROPER TRIM UPPER")
_SPREAD_THEMSELVES = _IN_PYTHON | names("IF IFERROR")
"""formualizer applies these to each item of an array. It would give the others only the first."""
_GIVE_REFERENCES = names("INDIRECT OFFSET")
_NEVER_SPREAD = _GIVE_REFERENCES | GIVE_ARRAYS | {"INDEX"}
_REFUSE_RANGES = names(
    "EDATE EOMONTH ISEVEN ISODD MROUND N NETWORKDAYS NETWORKDAYS.INTL QUOTIENT T WEEKNUM WORKDAY YEARFRAC"
)
"""Excel spreads these over an array, but not over a range."""
_GIVE_INTEGERS = names(
    "COLUMN COLUMNS COUNT COUNTA COUNTIF COUNTIFS DAY LEN MATCH MONTH ROW ROWS WEEKDAY YEAR"
)
_CONVERTED = (Parameter.NUMBER, Parameter.TEXT, Parameter.CRITERION, Parameter.KEY)

_ORDERINGS = ("<", ">", "<=", ">=")
_COMPARISONS = ("=", "<>", *_ORDERINGS)
_ARITHMETIC = ("+", "-", "*", "/", "^")
_ASCII_TEXT = re.compile(r'"[ !#-~]*"')


@dataclass(frozen=True, slots=True)
class Translation:
    """A formula for each engine that is to calculate it. If there are two, their results must agree."""

    texts: dict[Engine, str] = field(default_factory=dict)
    obstacle: str = ""
    """Why no engine can calculate it, if none can."""
    is_basic: bool = False
    """It needs no second opinion."""
    is_for_one_row: bool = False
    """It can't be filled down, as a range was narrowed to its row."""


class _UnsupportedError(Exception):
    """The engine would give a wrong answer, and no error."""


class _Shape(IntEnum):
    SINGLE = 0
    LIKELY_SINGLE = 1
    """A reference that is worked out, and is nearly always one cell."""
    REFERENCE = 2
    ARRAY = 3


@dataclass(frozen=True, slots=True)
class _Term:
    text: str
    shape: _Shape = _Shape.SINGLE
    may_be_text: bool = True
    is_exact: bool = False
    """It is a number with no rounding error."""
    size: tuple[int, int] = (1, 1)
    """Its rows and columns, as far as the formula's text shows them."""


def translate(tree: Expression, position: Position, cell: Cell, data_end: int) -> Translation:
    """Translate a formula that has only plain references. `data_end` is the last row of the sheets it reads."""
    texts, obstacle, has_narrowed = {}, "", False
    # Both engines end a whole column at its last cell. Given different ends, they disagree where that matters.
    for engine, margin in ((FORMUALIZER, 1), (BETTEROFFICE, 8)):
        translator = _Translator(engine, position, cell, min(data_end + margin, MAX_ROWS))
        try:
            texts[engine] = translator.formula(tree)
        except (_UnsupportedError, FormulaSyntaxError) as error:
            obstacle = obstacle or str(error)
            continue
        has_narrowed |= translator.has_narrowed
        if engine is FORMUALIZER and translator.is_basic:
            return Translation(texts, is_basic=True, is_for_one_row=has_narrowed)
    return Translation(texts, "" if texts else obstacle, is_for_one_row=has_narrowed)


class _Translator:
    """Writes one formula for one engine. Throughout, `on_arrays` says that ranges stay whole at that place."""

    def __init__(self, engine: Engine, position: Position, cell: Cell, column_end: int) -> None:
        self._engine, self._position, self._cell, self._column_end = engine, position, cell, column_end
        self._variables: dict[str, _Shape] = {}
        self.is_basic = True
        self.has_narrowed = False

    def formula(self, tree: Expression) -> str:
        wanted, on_arrays = (Parameter.ARRAY, True) if self._cell.array else (Parameter.VALUE, False)
        term = self._expression(tree, wanted, on_arrays, is_whole_formula=True)
        if term.shape is _Shape.SINGLE or self._cell.spills:
            return term.text
        area = self._cell.area(self._position)  # It fills only these, however large its result.
        return f"TAKE({term.text},{len(area.rows)},{len(area.columns)})"

    def _through(self, callback: str, term: _Term) -> _Term:
        if self._engine is not FORMUALIZER or not term.text:
            return term
        return replace(term, text=f"{PREFIX}{callback}({term.text})")

    def _expression(
        self, nodes: Expression, wanted: Parameter, on_arrays: bool, is_whole_formula: bool = False
    ) -> _Term:
        if any(not (sign_of(left) or sign_of(right)) for left, right in pairwise(nodes)):
            raise _UnsupportedError("an intersection of ranges, or a LAMBDA that is called at once")
        if all(map(_is_in_operand, nodes)):
            return self._operand(nodes, wanted, on_arrays)
        terms = []
        for is_operand, run in groupby(nodes, _is_in_operand):
            if is_operand:
                terms.append(self._operand(list(run), Parameter.VALUE, on_arrays))
            else:
                terms += [_Term(sign_of(node), may_be_text=False) for node in run]
        shape = max(term.shape for term in terms)
        operation = self._operation(terms, is_whole_formula and shape is _Shape.SINGLE)
        return replace(operation, shape=shape, size=self._common_size(terms))

    def _common_size(self, terms: list[_Term]) -> tuple[int, int]:
        """Excel pads the smaller of two arrays with #N/A. formualizer gives one error for the whole."""
        heights, widths = ({1, *(term.size[axis] for term in terms)} for axis in (0, 1))
        if self._engine is FORMUALIZER and max(len(heights), len(widths)) > 2:
            raise _UnsupportedError("arrays of different sizes")
        return max(heights), max(widths)

    def _operation(self, terms: list[_Term], snaps_to_zero: bool = False) -> _Term:
        """Join operands and operators, starting with the operator that binds least."""
        texts = [term.text for term in terms]
        if len(terms) == 1 or (len(terms) == 2 and texts[0] == "+"):
            return terms[-1]
        if len(terms) == 3 and texts[1] in ("=", "<>") and any(map(_ASCII_TEXT.fullmatch, texts)):
            return _Term("".join(texts), may_be_text=False)  # The engine is right, and callbacks take time.
        if any(text in _COMPARISONS for text in texts):
            callback = "ORDERED" if any(text in _ORDERINGS for text in texts) else "COMPARED"
            return _Term(self._sides(terms, _COMPARISONS, callback), may_be_text=False)
        if "&" in texts:
            return _Term(self._sides(terms, ["&"], Parameter.TEXT.name))
        sums = [
            at for at in range(1, len(texts)) if texts[at] in ("+", "-") and texts[at - 1] not in _ARITHMETIC
        ]
        texts = [self._converted(Parameter.NUMBER, term).text for term in terms]
        for at in range(1, len(terms) - 1):
            base, operator, exponent = terms[at - 1 : at + 2]
            is_single = base.shape is exponent.shape is _Shape.SINGLE
            is_plain = base.text != "%" and exponent.text not in _ARITHMETIC and texts[at - 2] != "^"
            if operator.text == "^" and is_single and is_plain:
                texts[at + 1] = _exponent(texts[at - 1], texts[at + 1])
        if snaps_to_zero and sums and self._engine is FORMUALIZER:
            left, sign, right = "".join(texts[: sums[-1]]), texts[sums[-1]], "".join(texts[sums[-1] + 1 :])
            return _Term(f"{PREFIX}ADD({left},{sign}({right}))", may_be_text=False)
        return _Term("".join(texts), may_be_text=False)

    def _sides(self, terms: list[_Term], signs: Container[str], callback: str) -> str:
        text = ""
        for is_sign, run in groupby(terms, lambda term: term.text in signs):
            side = self._operation(list(run))
            text += side.text if is_sign or side.is_exact else self._through(callback, side).text
        return text

    def _operand(self, nodes: Expression, wanted: Parameter, on_arrays: bool) -> _Term:
        """Translate one node, or several that are joined by colons."""
        if len(nodes) == 1:
            term = self._node(nodes[0], wanted, on_arrays)
        else:
            self.is_basic = False
            ends = [self._node(node, Parameter.RANGE, on_arrays).text for node in nodes]
            term = _Term("".join(ends), _Shape.REFERENCE)
        if wanted.is_single and term.shape is _Shape.REFERENCE and on_arrays:
            term = replace(term, shape=_Shape.ARRAY)
        elif wanted.is_single and term.shape in (_Shape.REFERENCE, _Shape.LIKELY_SINGLE):
            term = self._through("SINGLE", _Term(term.text))
        self.is_basic &= term.shape is not _Shape.ARRAY
        return term

    def _node(self, node: Node, wanted: Parameter, on_arrays: bool) -> _Term:
        if isinstance(node, Call):
            return (
                self._call(node, wanted, on_arrays) if node.name else self._brackets(node, wanted, on_arrays)
            )
        if isinstance(node, ArrayConstant):
            return _Term(node.text, _Shape.ARRAY)
        if node["number"]:
            if node[0].isdigit() and len(node[0].strip("0")) > 15:
                raise _UnsupportedError("a whole number of more than 15 digits")
            return _Term(
                node[0], may_be_text=False, is_exact="E" not in node[0].upper() and len(node[0]) < 16
            )
        if ":" not in (node["area"] or ""):
            return _Term(node[0], self._variables.get(node[0].upper(), _Shape.SINGLE))
        if wanted.is_single and not on_arrays:
            return _Term(self._cell_in_line(node))
        text = node[0] if wanted is Parameter.RANGE else _cut(node, self._column_end)
        return _Term(text, _Shape.REFERENCE, size=_size(node))

    def _cell_in_line(self, token: Token) -> str:
        self.has_narrowed = True
        area = Area.of(token["area"])
        row = area.top if area.top == area.bottom else self._position[0]
        column = area.left if area.left == area.right else self._position[1]
        return replace_group(token, "area", cell_name(row, column)) if area.holds(row, column) else "#VALUE!"

    def _brackets(self, call: Call, wanted: Parameter, on_arrays: bool) -> _Term:
        if len(call.arguments) != 1:
            raise _UnsupportedError("a list of ranges")
        inner = self._expression(call.arguments[0], wanted, on_arrays)
        return inner if TOKEN.fullmatch(inner.text) else replace(inner, text=f"({inner.text})")

    def _call(self, call: Call, wanted: Parameter, on_arrays: bool) -> _Term:
        name, given = call.name, list(map(text_of, call.arguments))
        if call.opening.isupper():
            is_measure = name in ("ROW", "COLUMN", "ROWS", "COLUMNS")
            other = (
                self._measure(name, given, on_arrays) if is_measure else equivalent(self._engine, name, given)
            )
            if other:
                term = self._brackets(Call("", "(", [parse_formula(other)]), wanted, on_arrays)
                token = lone_token(call.arguments[0]) if name == "ROW" and given and on_arrays else None
                return replace(term, size=(_size(token)[0], 1)) if token and token["area"] else term
        if missing := lack(self._engine, name, given):
            raise _UnsupportedError(missing)
        self.is_basic &= name in _BASIC or name == f"{PREFIX}REMAINDER"
        signature = Signature.of("va") if name == f"{PREFIX}POSITION" else signature_of(name)
        parameters = [signature.parameter(at) for at in range(len(given))]
        terms = self._arguments(call, parameters, wanted, on_arrays)
        spread = [
            at for at, term in enumerate(terms) if term.shape is _Shape.ARRAY and parameters[at].is_single
        ]
        if self._is_wrong_on_arrays(call, terms, {at: given[at] for at in spread}):
            raise _UnsupportedError(f"{name} over an array")
        shape = _Shape.ARRAY if spread else _shape_of(name, parameters, terms)
        size = self._common_size([terms[at] for at in spread])
        terms = [self._adapted(name, *pair) for pair in zip(parameters, terms, strict=True)]
        if self._engine is FORMUALIZER and spread and name not in _SPREAD_THEMSELVES:
            arguments = ",".join(term.text or f"{BLANK_SHEET}!$A$1" for term in terms)
            text = f'{PREFIX}EACH("{name}","{"".join(parameters)}",{arguments})'
        else:
            arguments = ",".join(self._converted(*pair).text for pair in zip(parameters, terms, strict=True))
            is_in_python = self._engine is FORMUALIZER and name in _IN_PYTHON
            text = f'{PREFIX}{name}({arguments}&"")' if is_in_python else f"{name}({arguments})"
        if self._engine is FORMUALIZER and name in ("DATE", "EDATE", "EOMONTH"):
            text = f"{PREFIX}SERIAL({text}+0)"
        return _Term(
            text, shape, may_be_text=name not in _GIVE_INTEGERS, is_exact=name in _GIVE_INTEGERS, size=size
        )

    def _measure(self, name: str, given: list[str], on_arrays: bool) -> str:
        """Return a formula for ROW, COLUMN, ROWS or COLUMNS. The first two give an array for a range."""
        if not given:
            area = self._cell.area(self._position)
            return "" if area.is_cell or self._cell.spills else f"{name}({area})"
        cells, is_one_number = given[0], name.endswith("S")
        if (token := TOKEN.fullmatch(cells)) and token["area"]:
            first, _, last = token["area"].partition(":")
            is_one_number |= not last or (first == last and first[-1].isdigit() == (name == "ROW"))
            # On a sheet of their own, the cells make no cycle with the formula that measures them.
            address = _cut(token, self._column_end) if name == "ROW" else cells
            cells = f"{BLANK_SHEET}!{address.rpartition('!')[2]}"
        if is_one_number:
            return f"{name.lower()}({cells})"
        start = f"MIN({name.lower()}({cells}))"
        size = f"rows({cells}),1" if name == "ROW" else f"1,columns({cells})"
        return f"SEQUENCE({size},{start})" if on_arrays else start

    def _arguments(
        self, call: Call, parameters: list[Parameter], wanted: Parameter, on_arrays: bool
    ) -> list[_Term]:
        name, terms = call.name, list[_Term]()
        for at, (nodes, parameter) in enumerate(zip(call.arguments, parameters, strict=True)):
            keeps_arrays = on_arrays or parameter is Parameter.ARRAY
            if parameter is Parameter.RESULT:
                is_spread = terms[0].shape is _Shape.ARRAY
                parameter, keeps_arrays = Parameter.VALUE if is_spread else wanted, on_arrays or is_spread
            elif at == 0 and name in ("COLUMNS", "INDEX", "ROWS"):
                parameter = Parameter.RANGE  # A whole column is not cut for these.
            empty = _Term(EMPTY_ARGUMENTS.get((name, at), ""))
            terms.append(self._expression(nodes, parameter, keeps_arrays) if nodes else empty)
            if name == "LET" and at % 2:
                self._variables[terms[-2].text.upper()] = terms[-1].shape
        return terms

    def _is_wrong_on_arrays(self, call: Call, terms: list[_Term], spread: dict[int, str]) -> bool:
        """`spread` has the text of each array that stands where one value is wanted, by position."""
        name, ranges = call.name, [text for text in spread.values() if ":" in text]
        if name in ("HLOOKUP", "VLOOKUP"):
            is_table_calculated = len(terms) > 1 and terms[1].shape is _Shape.ARRAY
            return (0 in spread and not self._cell.spills) or (
                self._engine is BETTEROFFICE and is_table_calculated
            )
        is_across_block = name == "IF" and any(min(terms[0].size) == 1 < min(each.size) for each in terms[1:])
        if is_across_block and 0 in spread and self._engine is BETTEROFFICE:
            return True  # It doesn't repeat a row or a column of conditions across a block.
        # Excel narrows a condition even inside SUMPRODUCT, unless the formula is an array.
        if name.startswith("IF"):
            return bool(ranges) and call.opening.isupper() and not self._cell.array
        if name in _REFUSE_RANGES:
            return any(map(TOKEN.fullmatch, ranges))
        return bool(spread) and name in _NEVER_SPREAD

    def _converted(self, parameter: Parameter, term: _Term) -> _Term:
        """Return an argument as Excel converts it for its parameter."""
        is_ready = term.is_exact or (parameter is Parameter.NUMBER and not term.may_be_text)
        return self._through(parameter.name, term) if parameter in _CONVERTED and not is_ready else term

    def _adapted(self, name: str, parameter: Parameter, term: _Term) -> _Term:
        """Return an argument in the form in which the engine's function gives Excel's answer."""
        match name, term.shape:
            case (("AND" | "OR"), _Shape.ARRAY) if self._engine is BETTEROFFICE:
                return _Term(f"{'MIN' if name == 'AND' else 'MAX'}(ABS(({term.text})*1))")
            case "COUNT", _Shape.SINGLE if term.text and not TOKEN.fullmatch(term.text):
                return replace(term, text=f'IFERROR({term.text},"")')
            case "COUNTA", _Shape.ARRAY:
                return replace(term, text=f'({term.text})&""')  # In an array, a blank counts too.
            case "INDEX", _Shape.REFERENCE if (token := TOKEN.fullmatch(term.text)) and token["area"]:
                return replace(term, text=_cut(token, MAX_ROWS - 1))  # It then reaches past the data.
            case "SUMPRODUCT", _Shape.REFERENCE:
                return self._through("FACTORS", term)
            case (("SORT" | "SORTBY"), _) if parameter.is_whole:
                return self._through("SORTED", term)
            case (("CONCAT" | "TEXTJOIN"), _):
                return self._through(Parameter.TEXT.name, term)
            case "SEARCH", _ if parameter is Parameter.TEXT:
                return self._through("COUNTED", self._through("COMPARED", term))
            case (("FIND" | "LEFT" | "LEN" | "MID" | "REPLACE" | "RIGHT"), _) if parameter is Parameter.TEXT:
                return self._through("COUNTED", term)
        return term


def _exponent(base: str, exponent: str) -> str:
    """Excel's 0^0 is an error, where the engines give 1."""
    if re.fullmatch(r"[\d.]*[1-9][\d.]*", exponent):
        return exponent
    return f"IF(ABS({base})+ABS({exponent})=0,#NUM!,{exponent})"


def _is_in_operand(node: Node) -> bool:
    return sign_of(node) in ("", ":")


def _size(token: Token) -> tuple[int, int]:
    area = Area.of(token["area"])
    return len(area.rows), len(area.columns)


def _cut(token: Token, end: int) -> str:
    """Return a range, ended at the row `end` if it runs to the bottom of the sheet."""
    area = Area.of(token["area"])
    if area.bottom < MAX_ROWS:
        return token[0]
    first = token["area"].partition(":")[0] + ("" if token["area"][-1].isdigit() else "$1")
    return replace_group(token, "area", f"{first}:{column_letters(area.right)}${max(end, area.top)}")


def _shape_of(name: str, parameters: list[Parameter], terms: list[_Term]) -> _Shape:
    """Return the shape of the result of a call that is not spread over an array."""
    if name in GIVE_ARRAYS or name == "REDUCE":
        return _Shape.ARRAY
    if name == "INDEX" and any(term.text == "0" for term in terms[1:]):
        return max(terms[0].shape, _Shape.REFERENCE)
    if name in _GIVE_REFERENCES:
        return _Shape.REFERENCE
    if name in ("INDEX", "XLOOKUP"):
        return _Shape.LIKELY_SINGLE
    handed_on = [term for term, each in zip(terms, parameters, strict=True) if each is Parameter.RESULT]
    return max((term.shape for term in (terms[-1:] if name == "LET" else handed_on)), default=_Shape.SINGLE)
