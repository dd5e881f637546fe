"""A program's Python values as JSON values, with nothing lost."""

import dataclasses
import math
import sys
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from toolscript.tools.describe.error_text import brief
from toolscript.tools.describe.memory_budget import charge_for_rows

DEEPEST = 100
# Arithmetic on longer integers is slow enough to stall the host, and Python refuses to print them.
LONGEST_INT_BITS = 4096


class NotJSON(ValueError):
    """`path` leads to a value that JSON can't hold."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[Any] = []


def is_table(value: Any) -> bool:
    return isinstance(value, table_types())


def table_types() -> tuple[type, ...]:
    """The DataFrame classes that a value could have by now. Imports none."""
    libraries = (sys.modules.get("pandas"), sys.modules.get("polars"))
    return tuple(library.DataFrame for library in libraries if hasattr(library, "DataFrame") and library)


def rows_of(table: Any) -> list[dict[Any, Any]]:
    """A DataFrame's rows as dicts."""
    from toolscript_guest.wire.values import table_rows

    charge_for_rows(table)
    return table_rows(table)


def fields_of_record(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass instance or a pydantic model. None for any other value."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    is_model = isinstance(value, getattr(sys.modules.get("pydantic.main"), "BaseModel", ()))
    return dict(iter(value)) if is_model else None


def exact_float(number: Decimal | int) -> float | None:
    """The float that prints as this number, if there is one."""
    if isinstance(number, int):
        return float(number) if number.bit_length() < 1024 and float(number) == number else None
    return float(number) if number.is_finite() and Decimal(repr(float(number))) == number else None


def whole_as_int(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value


def to_json(value: Any, depth: int = 0) -> Any:
    """The value as JSON data. Raises `NotJSON` if any of it would be lost."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if (kind is int and value.bit_length() <= LONGEST_INT_BITS) or (kind is float and math.isfinite(value)):
        return value
    if depth > DEEPEST:
        raise NotJSON(f"is nested more than {DEEPEST} levels deep")
    if isinstance(value, Mapping):
        return to_object(value, depth + 1)
    if isinstance(value, list | tuple):
        return to_array(value, depth + 1)
    if isinstance(value, set | frozenset):
        return sorted(to_array(value, depth + 1), key=in_order)
    if is_table(value):
        return to_array(rows_of(value), depth + 1)
    return to_scalar(value)


def in_order(value: Any) -> tuple[float, str]:
    """The sort key for a set's members, so that equal sets become equal lists."""
    return (value, "") if isinstance(value, int | float) else (math.inf, repr(value))


def to_object(mapping: Mapping[Any, Any], depth: int) -> dict[str, Any]:
    result = {}
    for key, value in mapping.items():
        try:
            result[key if type(key) is str else to_key(key)] = to_json(value, depth)
        except NotJSON as error:
            error.path.insert(0, key)
            raise
    if len(result) < len(mapping):
        raise NotJSON("has two keys that are the same as text")
    return result


def to_key(key: Any) -> str:
    converted = to_json(key)
    if type(converted) not in (str, int):
        raise NotJSON("is a key that JSON can't hold: use text keys")
    return str(converted)


def to_array(values: Any, depth: int) -> list[Any]:
    result: list[Any] = []
    try:
        for value in values:
            result.append(to_json(value, depth))
    except NotJSON as error:
        error.path.insert(0, len(result))
        raise
    return result


def to_scalar(value: Any) -> Any:
    match value:
        case Enum():
            return to_json(value.value)
        case date() | time():
            return value.isoformat()
        case UUID():
            return str(value)
        case timedelta():
            raise NotJSON("is a timedelta: pass a number or text, in the unit that the tool expects")
        case Decimal() if value.is_finite() and value.adjusted() < 100 and value.as_tuple().exponent == 0:
            return int(value)
        case Decimal() if (number := exact_float(value)) is not None:
            return number
        case Decimal():
            raise NotJSON("is a Decimal that a JSON number would round: round it first, or pass text")
        case bytes():
            raise NotJSON("is bytes, which JSON can't hold: decode it, or encode it as base64 text")
        case int():
            raise NotJSON("is too large a number")
    raise NotJSON(f"is {brief(value)}, which JSON can't hold")
