"""Functions added to the engine, with which adapted formulas behave as Excel's do."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import formualizer
import numpy as np

AS_SHOWN = "TOOLSCRIPT.AS.SHOWN"
AS_COMPARED = "TOOLSCRIPT.AS.COMPARED"
AS_NUMBER = "TOOLSCRIPT.AS.NUMBER"
AS_CRITERION = "TOOLSCRIPT.AS.CRITERION"
SPELT_AMOUNT = "TOOLSCRIPT.SPELT.AMOUNT"
DOUBT = "TOOLSCRIPT.DOUBT"
EACH = "TOOLSCRIPT.EACH"
IN_CASE = {"LOWER": "TOOLSCRIPT.LOWER", "UPPER": "TOOLSCRIPT.UPPER"}
NEAR_ZERO = "TOOLSCRIPT.NEAR.ZERO"

# The engine's other errors (an unknown name, a cycle, a blocked spill) say more about it than about Excel.
ERRORS = {
    "Div": "#DIV/0!",
    "Na": "#N/A",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}

_AMOUNT = re.compile(r"(-?)\$?(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?)( ?%)?", re.ASCII)
_CRITERION = re.compile(r"(<>|[<>]=?|=?)(.*)", re.DOTALL)
_EQUALITIES = ("", "=", "<>")


def engine_settings(date1904: bool) -> formualizer.WorkbookConfig:
    settings = formualizer.EvaluationConfig()
    settings.enable_parallel = False  # Its pool would start a thread for each of the machine's cores.
    settings.date_system = "1904" if date1904 else "1900"
    return formualizer.WorkbookConfig(eval_config=settings)


def add_extras(engine: formualizer.Workbook, config: formualizer.WorkbookConfig) -> set[tuple[int, ...]]:
    """Return the set in which a formula puts its sheet, row and column, each from 1, if its result will be wrong.

    An error value wouldn't do, as IFERROR hides it.
    """
    each, doubted = _Each(config), set[tuple[int, ...]]()
    changes: dict[str, Callable[[Any], Any]] = {
        AS_SHOWN: _as_shown,
        AS_COMPARED: lambda value: _in_case(str.lower, _as_shown(value)),
        AS_NUMBER: lambda value: each.number_in(value) if isinstance(value, str) else value,
        AS_CRITERION: _as_criterion,
        SPELT_AMOUNT: spelt_amount,
        IN_CASE["LOWER"]: partial(_in_case, str.lower),
        IN_CASE["UPPER"]: partial(_in_case, str.upper),
    }
    for name, change in changes.items():
        engine.register_function(name, partial(_throughout, change))
    engine.register_function(NEAR_ZERO, _near_zero)
    engine.register_function(EACH, each)
    engine.register_function(DOUBT, lambda *place: doubted.add(tuple(map(int, place))))
    return doubted


def _throughout(change: Callable[[Any], Any], value: Any) -> Any:
    return [[change(item) for item in row] for row in value] if isinstance(value, list) else change(value)


def _as_shown(value: Any) -> Any:
    return float(f"{value:.15g}") if isinstance(value, float) else value


def _in_case(change: Callable[[str], str], value: Any) -> Any:
    """Excel changes one letter to one letter, so "ß" stays."""
    if not isinstance(value, str):
        return value
    return (
        change(value) if value.isascii() else "".join(c if len(change(c)) > 1 else change(c) for c in value)
    )


def _amount(text: str) -> float | None:
    """Read "1,234.5", "$5", "(5)" or "10%", as English Excel does."""
    text = text.strip(" ")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if not (match := _AMOUNT.fullmatch(text)) or text.count("-") > 1:
        return None
    return float(match[1] + match[2].replace(",", "") + ("e-2" if match[3] else ""))


def _amount_in(criterion: Any) -> tuple[str, str, float] | None:
    """A criterion's operator, the text after it, and the amount that this spells, if it spells one."""
    match = _CRITERION.fullmatch(criterion) if isinstance(criterion, str) else None
    return (match[1], match[2], amount) if match and (amount := _amount(match[2])) is not None else None


def _as_criterion(value: Any) -> Any:
    """The engine finds no number in "5%" or ">$1,000". Given "=0.05", it finds the text "5%" too."""
    match _amount_in(value):
        case (operator, text, amount) if operator not in _EQUALITIES or re.search("[%$,(]", text):
            return f"{operator or '='}{amount}"
    return value


def spelt_amount(criterion: Any) -> str:
    """The "$5" of a criterion such as "<>$5", which the engine won't find as text by its number. Else nothing."""
    match _amount_in(criterion):
        case (operator, text, _) if operator in _EQUALITIES and re.search("[$,(]| %", text):
            return text
    return ""


def _near_zero(result: Any, operand: Any) -> Any:
    are_numbers = isinstance(result, float) and isinstance(operand, float)
    return 0.0 if are_numbers and abs(result) < abs(operand) * 2**-48 else result


class _Each:
    """Calls one of the engine's functions for each item of its array arguments, in a scratch workbook."""

    def __init__(self, config: formualizer.WorkbookConfig) -> None:
        self._scratch = formualizer.Workbook(config=config)
        self._scratch.add_sheet("S")
        self._scratch.set_temporal_egress("serial")
        self._evaluate = lru_cache(100_000)(self._evaluate_now)

    def __call__(self, name: str, *arguments: Any) -> Any:
        def one(*values: Any) -> Any:
            return self._evaluate(f"={name}({','.join(map(_constant, values))})")

        arrays = (np.array(argument, object) for argument in arguments)
        return np.asarray(np.frompyfunc(one, len(arguments), 1)(*arrays), object).tolist()

    def number_in(self, text: str) -> Any:
        """Return the number, date or time that a text spells, or else the text."""
        amount = _amount(text)
        number = self._evaluate(f"={_constant(text)}+0") if amount is None else amount
        return text if isinstance(number, dict) else number

    def _evaluate_now(self, formula: str) -> Any:
        self._scratch.set_formula("S", 1, 1, formula)
        return self._scratch.evaluate_cell("S", 1, 1)


def _constant(value: Any) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    if isinstance(value, dict):
        return ERRORS.get(value["kind"], "#NAME?")
    return "B1" if value is None else str(value).upper()
