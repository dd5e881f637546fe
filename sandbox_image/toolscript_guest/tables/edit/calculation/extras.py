"""Functions added to the engine, with which adapted formulas behave as Excel's do."""

from functools import lru_cache
from typing import Any

import formualizer
import numpy as np

AS_SHOWN = "TOOLSCRIPT.AS.SHOWN"
EACH = "TOOLSCRIPT.EACH"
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


def engine_settings(date1904: bool) -> formualizer.WorkbookConfig:
    settings = formualizer.EvaluationConfig()
    settings.enable_parallel = False  # Its pool would start a thread for each of the machine's cores.
    settings.date_system = "1904" if date1904 else "1900"
    return formualizer.WorkbookConfig(eval_config=settings)


def add_extras(engine: formualizer.Workbook, config: formualizer.WorkbookConfig) -> None:
    engine.register_function(AS_SHOWN, _as_shown)
    engine.register_function(NEAR_ZERO, _near_zero)
    engine.register_function(EACH, _Each(config))


def _as_shown(value: Any) -> Any:
    return float(f"{value:.15g}") if isinstance(value, float) else value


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

    def _evaluate_now(self, formula: str) -> Any:
        self._scratch.set_formula("S", 1, 1, formula)
        return self._scratch.evaluate_cell("S", 1, 1)


def _constant(value: Any) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    if isinstance(value, dict):
        return ERRORS.get(value["kind"], "#NAME?")
    return "B1" if value is None else str(value).upper()
