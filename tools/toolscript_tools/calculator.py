"""Decimal arithmetic. Precision and exponents are bounded, so no expression takes long."""

import ast
import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from toolscript import ToolError, tool

MAX_LENGTH = 2_000
_CONTEXT = decimal.Context(prec=50, Emax=999, Emin=-999)
_CONTEXT.traps[decimal.Underflow] = True


def _floor_divide(left: Decimal, right: Decimal) -> Decimal:
    # Decimal's own // rounds towards zero, which isn't what the same text means in Python.
    quotient, remainder = divmod(left, right)
    return quotient - 1 if remainder and (remainder < 0) != (right < 0) else quotient


def _round(number: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), decimal.ROUND_HALF_UP)


def _log(number: Decimal, base: Decimal | None = None) -> Decimal:
    return number.ln() if base is None else number.log10() / base.log10()


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: _floor_divide,
    ast.Mod: lambda left, right: left - right * _floor_divide(left, right),
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": Decimal.sqrt,
    "exp": Decimal.exp,
    "log": _log,
    "log10": Decimal.log10,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
}
_CONSTANTS = {"pi": "3.1415926535897932384626433832795028841971693993751", "e": str(_CONTEXT.exp(1))}


@tool(effect="read")
def calculate(expression: str) -> Decimal:
    """Work out an arithmetic expression in decimal, to 50 significant digits.

    Args:
        expression: Numbers, + - * / // % **, pi, e, and abs, min, max, round (half up), floor, ceil, sqrt,
            exp, log, log10, sin, cos, tan (radians, 15 digits). For example: round(1200 * 1.05 ** 10, 2)
    """
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH:,} characters. Work it out in parts.")
    source = expression.strip()
    try:
        with decimal.localcontext(_CONTEXT):
            return _evaluate(ast.parse(source, mode="eval").body, source)
    except ZeroDivisionError:
        raise ToolError("The expression divides by zero.") from None
    except (decimal.Overflow, decimal.Underflow):
        raise ToolError("A number in the expression lies outside 1e-999 to 1e999.") from None
    except ArithmeticError:
        raise ToolError("The expression has no value among the real numbers of 50 digits.") from None
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError) as error:
        raise ToolError(f"That is not an arithmetic expression: {error}") from None


def _evaluate(node: ast.expr, source: str) -> Decimal:
    match node:
        case ast.Constant(value=float()):
            value = ast.get_source_segment(source, node)  # The float has already lost digits.
        case ast.Constant(value=int() as whole) if not isinstance(whole, bool):
            value = str(whole)
        case ast.Name(id=name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(operand, source))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(left, source), _evaluate(right, source))
        case ast.Call(ast.Name(id=name), arguments, []) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*(_evaluate(argument, source) for argument in arguments))
        case _:
            raise ToolError(
                f"Can't work out {ast.unparse(node)!r}. Use numbers without separators, + - * / // % **, "
                f"pi, e and {', '.join(_FUNCTIONS)}."
            )
    number = +Decimal(str(value))
    if not number.is_finite():
        raise decimal.InvalidOperation
    return number
