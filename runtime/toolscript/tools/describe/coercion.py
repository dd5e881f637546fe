"""Guards on pydantic's conversions, so that none loses data or takes unbounded time.

Arguments come as Python values from programs and as JSON from direct calls, so validation can't be strict.
But left lax, it reads 20240131 as a moment in 1970, takes a DataFrame for the list of its column names, drops
a misspelt field, and spends minutes turning Decimal("1e999999999") into an int.
"""

import re
from collections.abc import Callable, Collection
from contextvars import ContextVar
from decimal import Decimal
from functools import partial
from importlib import import_module
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from toolscript.tools.describe.json_values import (
    LONGEST_INT_BITS,
    exact_float,
    is_table,
    rows_of,
    table_types,
)
from toolscript.tools.describe.memory_budget import charge_for_errors, charge_for_model

Node = dict[str, Any]

# Stands in an error's path for the branch of a union, which means nothing to the model.
BRANCH = "\0"
NUMERIC_TEXT = re.compile(r"\s*[-+]?[\d.]+([eE][-+]?\d+)?\s*")
NOT_SCHEMAS = {"metadata", "default", "serialization", "expected", "members", "config", "computed_fields"}
# No program or JSON can hold an instance of the user's class, and JSON has none of the others.
NEVER_STRICT = {
    *("model", "dataclass", "enum", "lax-or-strict", "set", "frozenset", "tuple", "named-tuple"),
    *("date", "datetime", "time", "timedelta", "decimal", "uuid", "bytes"),
}


def map_children(schema: Node, change: Callable[[Node], Node]) -> Node:
    """A copy of a core schema, in which each schema or field directly inside it has gone through `change`."""

    def visit(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(visit, value))
        return change(value) if isinstance(value, dict) else value

    node = dict(schema)
    for key in schema.keys() - NOT_SCHEMAS:
        if key in ("fields", "choices") and isinstance(schema[key], dict):
            node[key] = {name: visit(each) for name, each in schema[key].items()}
        else:
            node[key] = visit(schema[key])
    return node


def guarded(schema: Node, extra: str | None = None, *, is_output: bool = False) -> Any:
    """A copy of a core schema, with the guards in it.

    An output's type picks what the user wants of the data, so a key that can't be a misspelling is dropped.
    """
    if "config" in schema:
        extra = schema["config"].get("extra_fields_behavior")
    node = map_children(schema, partial(guarded, extra=extra, is_output=is_output))
    reference = node.pop("ref", None)
    is_projection = is_output and not has_optional_field(schema)
    node = guard(tightened(node, "ignore" if is_projection else extra), is_output)
    return {**node, "ref": reference} if reference else node


def has_optional_field(node: Node) -> bool:
    fields = node.get("fields", ())
    return any(
        field.get("required") is False or field["schema"]["type"] == "default"
        for field in (fields.values() if isinstance(fields, dict) else fields)
        if isinstance(field, dict)
    )


def tightened(node: Node, extra: str | None) -> Node:
    """One node, set to accept what JSON can carry and to refuse unknown keys."""
    if node.get("type") == "generator":
        # It would be validated only as the tool reads it, perhaps halfway through a write.
        node["type"] = "list"
    kind = node.get("type")
    if kind in NEVER_STRICT:
        node["strict"] = False
    if kind in ("list", "tuple", "dict", "set", "frozenset"):
        node["fail_fast"] = True
    if kind in ("model-fields", "dataclass-args", "typed-dict") and extra is None:
        node["extra_behavior"] = "allow" if node.get("extra_behavior") == "allow" else "forbid"
    if kind == "union":
        node["choices"] = [(each[0] if isinstance(each, tuple) else each, BRANCH) for each in node["choices"]]
    return node


def guard(node: Node, is_output: bool) -> Any:
    """One node, wrapped in the check for its type."""
    kind = node.get("sub_type") if node.get("type") == "enum" else node.get("type")
    if kind == "is-instance" and node["cls"] in table_types():
        return before(partial(as_table, node["cls"]), node)
    if kind in ("set", "frozenset"):
        members = core_schema.list_schema(node.pop("items_schema", None), fail_fast=True)
        checked = core_schema.no_info_after_validator_function(
            without_hash_collisions, before(as_rows, members)
        )
        return core_schema.chain_schema([checked, node])
    if kind == "dict" and node.get("keys_schema", {}).get("type", "any") not in ("any", "str"):
        return core_schema.no_info_wrap_validator_function(without_merged_keys, node)
    if kind in ("model-fields", "dataclass-args", "typed-dict"):
        return charged(node, is_output)
    if kind == "definition-ref":
        return before(count_visit, node)
    return before(GUARDS[kind], node) if kind in GUARDS else node


def charged(node: Node, is_output: bool) -> Any:
    fields, result = len(node["fields"]), node
    # An output may be JSON text, which pydantic reads by other rules once a function has seen it.
    if not is_output:
        result = before(partial(charge_for_errors, fields), result)
    if node["type"] == "typed-dict":
        return result
    return core_schema.no_info_after_validator_function(partial(charge_for_model, fields), result)


def before(function: Callable[[Any], Any], schema: Any) -> Any:
    return core_schema.no_info_before_validator_function(function, schema)


def check_number(value: Any) -> Any:
    kind = type(value)
    if kind is int:
        if value.bit_length() > LONGEST_INT_BITS:
            raise ValueError("Input is too large a number")
    elif kind is bool:
        raise ValueError("Input should be a number")
    elif kind is Decimal and (abs(value.adjusted()) > 1000 or len(str(value)) > 1000):
        raise ValueError("Input has too many digits")
    return value


def check_int(value: Any) -> Any:
    if type(value) is int and -(2**63) < value < 2**63:
        return value
    if type(value) is float and abs(value) > 2**53:
        raise ValueError("Input should be an int: a float this large has lost digits")
    return check_number(value)


def check_float(value: Any) -> Any:
    if type(value) is float:
        return value
    if isinstance(check_number(value), int | Decimal) and exact_float(value) is None:
        raise ValueError("Input has more digits than a float holds: round it, or call float() on it")
    return value


def check_fraction(value: Any) -> Any:
    if isinstance(value, str) and re.search(r"[eE][-+]?[\d_]{4}", value):
        raise ValueError("Input has too many digits")
    return check_number(value)


def check_datetime(value: Any) -> Any:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    if isinstance(value, int | float | Decimal) or (isinstance(text, str) and NUMERIC_TEXT.fullmatch(text)):
        raise ValueError("Input should be a date or time, or ISO text such as '2025-01-31' or '09:30'")
    return value


def as_rows(value: Any) -> Any:
    return value if type(value) is list or not is_table(value) else rows_of(value)


def as_table(kind: Any, value: Any) -> Any:
    if isinstance(value, kind):
        return value
    rows = as_rows(value)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError("Input should be a DataFrame, or a list of dicts")
    # Rows that share no keys make a table of rows times rows cells.
    if len(rows) * len({key for row in rows for key in row}) > 1_000_000 + 20 * sum(map(len, rows)):
        raise ValueError("Input should be rows that have the same keys")
    if kind.__module__.startswith("polars"):
        return kind(rows, infer_schema_length=None)
    return import_module("pandas").DataFrame(exact_columns(rows), index=range(len(rows)))


def exact_columns(rows: list[dict[Any, Any]]) -> dict[Any, Any]:
    """Columns for pandas, which would turn integers beside a blank into floats."""
    columns: dict[Any, Any] = {key: None for row in rows for key in row}
    for key in columns:
        cells = [row.get(key) for row in rows]
        with_blanks = set(map(type, cells)) == {int, type(None)}
        columns[key] = import_module("pandas").array(cells) if with_blanks else cells
    return columns


def without_hash_collisions(members: Collection[Any]) -> Any:
    """Refuse members chosen to share a hash: putting those in a set takes quadratic time."""
    if len(members) > 1000:
        first: dict[int, Any] = {}
        if sum(first.setdefault(hash(each), each) != each for each in members if each != -1) > 1000:
            raise ValueError("Input has too many members with the same hash")
    return members


def without_merged_keys(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a dict, and refuse it if two keys became one, as "1" and 1 would."""
    if isinstance(value, dict):
        without_hash_collisions([int(key) for key in value if isinstance(key, str) and key.isdecimal()])
    result = validate(value)
    if len(result) < len(value):
        raise ValueError("Input has two keys that mean the same")
    return result


GUARDS: dict[Any, Callable[[Any], Any]] = {
    "int": check_int,
    "float": check_float,
    "decimal": check_number,
    "fraction": check_fraction,
    **dict.fromkeys(["date", "datetime", "time"], check_datetime),
    **dict.fromkeys(["list", "tuple", "deque"], as_rows),
}


class TooMuchWork(Exception):
    """Validation was given up: each level of a recursive union doubles the work."""


VISITS: ContextVar[dict[int, list[Any]]] = ContextVar("visits")
MOST_VISITS = 1000


def guarded_validator(schema: Any, *, is_output: bool = False) -> SchemaValidator:
    """A validator for a core schema, with this module's guards."""
    # Models would otherwise use their own compiled validators, which lack the guards.
    return SchemaValidator(with_visit_limit(guarded(schema, is_output=is_output)), _use_prebuilt=False)


def with_visit_limit(schema: Node) -> Any:
    """The schema, counting visits to each part of an argument if it has types that may be recursive."""
    if schema["type"] != "definitions":
        return schema
    return {
        **schema,
        "schema": core_schema.no_info_wrap_validator_function(counting_visits, schema["schema"]),
    }


def counting_visits(value: Any, validate: Callable[[Any], Any]) -> Any:
    token = VISITS.set({})
    try:
        return validate(value)
    finally:
        VISITS.reset(token)


def count_visit(value: Any) -> Any:
    if isinstance(value, dict | list | tuple) and value:
        # The entry holds the value too, so that its id isn't given to another.
        entry = VISITS.get().setdefault(id(value), [0, value])
        entry[0] += 1
        if entry[0] > MOST_VISITS:
            raise TooMuchWork
    return value
