"""Turning a formula as one types it into the form that a file must hold, or Excel calls the file damaged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_ROWS, Area
from toolscript_guest.tables.excel.functions import GIVE_ARRAYS, PREFIXES, SIGNATURES, Parameter, signature_of
from toolscript_guest.tables.excel.references import (
    TABLE_PARTS,
    TOKEN,
    Token,
    copied,
    function_name,
    replace_group,
    table_specifiers,
)
from toolscript_guest.tables.excel.syntax import (
    ArrayConstant,
    Call,
    Expression,
    FormulaSyntaxError,
    calls_in,
    lone_token,
    parse_formula,
    text_of,
)
from toolscript_guest.tables.excel.values import ERROR_CODES
from toolscript_guest.tables.formula import Formula

MAX_FORMULA = 8192
MAX_QUOTED_TEXT = 255

Tables = Mapping[str, list[str]]
"""The names of each Excel table's columns."""

_TAKE_FUNCTIONS = ("BYCOL", "BYROW", "GROUPBY", "MAP", "PIVOTBY", "REDUCE", "SCAN")
_TAKE_ONLY_CELLS = re.compile(r"(?:COUNT|SUM|AVERAGE|MAX|MIN)IFS?|COUNTBLANK|OFFSET|SUBTOTAL")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class StoredFormula:
    text: str
    """Without the "=", and with the prefixes of newer functions."""
    is_array: bool
    """It works on whole ranges. Stored as an ordinary formula, it would use one cell of each."""
    may_spill: bool = False
    """Its result is an array, as far as its text shows."""

    def moved_down(self, rows: int) -> "StoredFormula":
        return StoredFormula(copied(self.text, rows), self.is_array, self.may_spill)


def stored_formula(formula: Formula, table: str = "", tables: Tables | None = None) -> StoredFormula:
    """Check and respell a formula.

    `table` is the Excel table that its cell is in, for "[@Price]". `tables` are the workbook's, if they are known.

    Raises:
        TableError: Excel would not load the formula. The message says what to change.
    """
    try:
        tree = parse_formula(formula.text[1:])
        calls = list(calls_in(tree))
        for call in calls:
            _check_call(call)
        variables = {name for call in calls for name in _variables(call)}
        text = TOKEN.sub(lambda token: _spell(token, variables, table), formula.text[1:])
        if tables is not None:
            _check_table_references(text, tables)
        if len(text) > MAX_FORMULA:
            raise FormulaSyntaxError(f"it is longer than Excel's {MAX_FORMULA:,} characters")
    except FormulaSyntaxError as fault:
        raise TableError(f"The formula {formula.text[:80]!r} is not valid: {fault}.") from None
    return StoredFormula(text, _needs_array(tree, Parameter.VALUE), _gives_array(tree))


class FillDown:
    """Spells the formulas of cells. One `Formula` that recurs in a column is filled down from its first cell."""

    def __init__(self, tables: Tables | None = None) -> None:
        self._tables = tables
        # The Formula is kept so that its id stays its own.
        self._first: dict[tuple[int, int], tuple[Formula, int, StoredFormula]] = {}

    def at(self, row: int, column: int, formula: Formula, table: str = "") -> StoredFormula:
        if (key := (id(formula), column)) not in self._first:
            self._first[key] = formula, row, stored_formula(formula, table, self._tables)
        _, first_row, stored = self._first[key]
        return stored.moved_down(row - first_row) if row != first_row else stored


def _lone_name(argument: Expression) -> str:
    """Return an argument in capitals if it is just a name, and else nothing."""
    token = lone_token(argument)
    return (token["name"] or "").upper() if token else ""


def _variables(call: Call) -> list[str]:
    declared = {"LET": call.arguments[:-1:2], "LAMBDA": call.arguments[:-1]}.get(call.name, [])
    if not all(map(_lone_name, declared)):
        raise FormulaSyntaxError(
            f"a variable of {call.name} needs a plain name that is not like a cell's, such as qty"
        )
    return [name for name in map(_lone_name, declared) if not name.startswith("_XLPM.")]


def _check_call(call: Call) -> None:
    signature, count = signature_of(call.name), len(call.arguments)
    if not call.name and not (count and all(call.arguments)):
        raise FormulaSyntaxError("a pair of brackets has nothing in it")
    if not signature.required <= count <= signature.most:
        least, most = signature.required, signature.most
        wanted = least if least == most else f"at least {least}" if count < least else f"at most {most}"
        raise FormulaSyntaxError(f"{call.name} takes {wanted} argument(s), not {count}")
    if (signature.period == 2 or call.name == "LET") and (count - signature.required) % 2:
        raise FormulaSyntaxError(f"{call.name} takes arguments in pairs, and one is missing")
    for position, argument in enumerate(call.arguments):
        if (
            call.name in _TAKE_FUNCTIONS
            and (name := _lone_name(argument).removeprefix("_XLETA.")) in SIGNATURES
        ):
            raise FormulaSyntaxError(f"{name} is passed by name; write LAMBDA(x, {name}(x))")
        wants_cells = (
            _TAKE_ONLY_CELLS.fullmatch(call.name) and signature.parameter(position) is Parameter.RANGE
        )
        if wants_cells and not _may_be_cells(argument) and (argument or position < signature.required):
            raise FormulaSyntaxError(
                f"argument {position + 1} of {call.name} must be a range of cells; use SUMPRODUCT or a helper column"
            )


def _may_be_cells(argument: Expression) -> bool:
    def may_be(node: Call | ArrayConstant | Token) -> bool:
        if isinstance(node, Call):
            references = ("ANCHORARRAY", "CHOOSE", "DROP", "IF", "IFS", "INDEX", "INDIRECT", "LET", "OFFSET")
            return node.name not in SIGNATURES or node.name in (*references, "SWITCH", "TAKE", "XLOOKUP")
        return not (
            isinstance(node, ArrayConstant)
            or node["number"]
            or node["text"]
            or node["sign"] not in (None, ":")
        )

    return bool(argument) and all(map(may_be, argument))


def _spell(token: Token, variables: set[str], table: str) -> str:
    _check_token(token)
    if (token["name"] or token["function"] or "").upper() in variables:
        return f"_xlpm.{token[0]}"
    if token["function"] and not token[0].startswith("_xlpm."):
        name = function_name(token)
        return replace_group(token, "function", PREFIXES.get(name, "") + name)
    if token["area"]:
        reference = replace_group(token, "area", token["area"].upper())
        return f"_xlfn.ANCHORARRAY({reference[:-1]})" if token["spill"] else reference
    if token["columns"]:
        if not (token["table"] or table):
            raise TableError(f'{token[0]} works only inside an Excel table. Name cells, as in "=B2*C2".')
        return (token["table"] or table) + _spell_columns(token["columns"])
    return token[0]


def _check_token(token: Token) -> None:
    if token["area"] and Area.of(token["area"]).bottom > MAX_ROWS:
        raise FormulaSyntaxError(f"{token['area']} is past Excel's last row, {MAX_ROWS}")
    if token["name"] and re.fullmatch(r"[A-Za-z]{1,2}(0|\d{8,})", token["name"]):
        raise FormulaSyntaxError(f"{token['name']} is not a cell, as rows run from 1 to {MAX_ROWS}")
    if token["error"] and token["error"].upper() not in ERROR_CODES:
        raise FormulaSyntaxError(f'{token["error"]} is not an error value; put "double quotes" around text')
    if token["text"] and len(token["text"].replace('""', '"')) > MAX_QUOTED_TEXT + 2:
        raise FormulaSyntaxError(
            f"a quoted text has over {MAX_QUOTED_TEXT} characters; join shorter ones with &"
        )
    if _CONTROLS.search(token[0]):
        raise FormulaSyntaxError("it holds a control character; write it with CHAR")
    if token["sheet"] and "[" in token["sheet"] and not re.match(r"'?\[\d+\]", token["sheet"]):
        raise FormulaSyntaxError(
            "a link to another file can't be added; copy its data to a sheet of this one"
        )


def _check_table_references(formula: str, tables: Tables) -> None:
    columns_of = {name.lower(): columns for name, columns in tables.items()}
    for token in TOKEN.finditer(formula):
        if token["columns"] and not token["sheet"]:
            if (columns := columns_of.get(token["table"].lower())) is None:
                raise FormulaSyntaxError(f"there is no table {token['table']}, so name cells, as in B2:B9")
            for item in table_specifiers(token["columns"]):
                if item not in (*TABLE_PARTS, *map(str.lower, columns)):
                    raise FormulaSyntaxError(f"{token['table']} has no column {item!r}, but {columns[:30]}")


def _spell_columns(columns: str) -> str:
    if not columns.startswith("[@"):
        return columns
    names = columns[2:-1]
    if not names:
        return "[#This Row]"
    return f"[[#This Row],{names}]" if names.startswith("[") else f"[[#This Row],[{names}]]"


def _is_range(token: Token) -> bool:
    is_column = token["columns"] and "[@" not in token[0] and "#this row" not in token[0].lower()
    return bool(":" in (token["area"] or "") or token["spill"] or is_column)


def _needs_array(expression: Expression, wanted: Parameter, in_sumproduct: bool = False) -> bool:
    """Whether a range or an array stands where an ordinary formula would take one value of it."""
    if not in_sumproduct and (len(expression) > 1 or not wanted.is_whole) and _gives_array(expression):
        return True
    for call in (node for node in expression if isinstance(node, Call)):
        has_range_variable = call.name == "LET" and any(map(_gives_array, call.arguments))
        if (call.name in GIVE_ARRAYS or has_range_variable) and not in_sumproduct:
            return True
        # SUMPRODUCT works on arrays by itself, but an IF inside it doesn't.
        inside = (in_sumproduct or call.name == "SUMPRODUCT") and not call.name.startswith("IF")
        for position, argument in enumerate(call.arguments):
            if _needs_array(argument, _parameter(call, position), inside):
                return True
    return False


def _parameter(call: Call, position: int) -> Parameter:
    """Return what a call wants, counting as single values those that give an array for an array."""
    is_cell_by_cell = call.name in ("", "COLUMN", "ROW")
    return Parameter.VALUE if is_cell_by_cell else signature_of(call.name).parameter(position)


def _gives_range(call: Call) -> bool:
    if call.name == "OFFSET":
        return any(text_of(size) not in ("", "1") for size in call.arguments[3:])
    return call.name == "INDIRECT" and ":" in text_of(call.arguments[0])


def _gives_array(expression: Expression) -> bool:
    for node in expression:
        if isinstance(node, Call):
            cell_by_cell = (
                each for at, each in enumerate(node.arguments) if not _parameter(node, at).is_whole
            )
            if node.name in GIVE_ARRAYS or _gives_range(node) or any(map(_gives_array, cell_by_cell)):
                return True
        elif isinstance(node, ArrayConstant) or _is_range(node):
            return True
    return False
