"""The shape of a result, learned from the result itself. It holds types and field names, and no data."""

import dataclasses
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import chain, islice
from typing import Any

from .describe.json_values import is_table
from .field_names import field_names

SAMPLE = 24
MOST_FIELDS = 40
DEEPEST = 5
LONGEST = 600
TEXT_COLUMNS = ("str", "string", "object", "String")


def shape_of(value: Any) -> str:
    """A type such as `list[{'id': int, 'tags': list[str]}]`, in bounded time and length."""
    text = ""
    for depth in range(DEEPEST, -1, -1):
        try:
            text = shape([value], depth)
        except Exception:
            return type(value).__name__
        if len(text) <= LONGEST:
            break
    return text


def shape(values: Sequence[Any], depth: int, *, are_rows: bool = False) -> str:
    """One shape for values that stand in the same place."""
    groups: dict[str, list[Any]] = {}
    for value in map(as_it_arrives, values):
        groups.setdefault(kind_of(value), []).append(value)
    texts = [one_kind(kind, group, depth, are_rows) for kind, group in groups.items()]
    return " | ".join(sorted(texts, key=lambda text: text == "None")) or "Any"


class Record(dict[str, Any]):
    """A model or dataclass, whose keys are known to be field names."""


def as_it_arrives(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return Record({each.name: getattr(value, each.name) for each in dataclasses.fields(value)})
    if hasattr(type(value), "model_fields"):
        names = [*type(value).model_fields, *type(value).model_computed_fields]
        return Record({name: getattr(value, name) for name in names})
    if type(value).__module__ == "numpy":
        return value[tuple([slice(2)] * value.ndim)].tolist()
    return value


def kind_of(value: Any) -> str:
    if is_table(value):
        return "pd.DataFrame" if hasattr(value, "iloc") else "pl.DataFrame"
    for kind in (bool, int, float, str, list, tuple, set, frozenset):
        if isinstance(value, kind):
            return kind.__name__
    return "dict" if isinstance(value, Mapping) else "None" if value is None else type(value).__name__


def one_kind(kind: str, values: list[Any], depth: int, are_rows: bool) -> str:
    if depth == 0:
        return kind
    if kind == "dict":
        return of_dicts(values, depth - 1, are_rows)
    if kind.endswith(".DataFrame"):
        return of_table(kind, values[0])
    if kind == "tuple" and len(set(map(len, values))) == 1 and 0 < len(values[0]) <= 8:
        return f"tuple[{', '.join(shape(place, depth - 1) for place in zip(*values, strict=True))}]"
    if kind in ("list", "tuple", "set", "frozenset"):
        return (
            f"{kind}[{shape(sample(values), depth - 1, are_rows=True)}{', ...' if kind == 'tuple' else ''}]"
        )
    return kind


def sample(collections: Sequence[Any]) -> list[Any]:
    """A few members of each collection, from all along it where it is a list."""
    each = max(SAMPLE // len(collections), 1)
    spread = (part[:: len(part) // each + 1] if isinstance(part, list) else part for part in collections)
    return list(islice(chain.from_iterable(islice(part, each) for part in spread), SAMPLE))


def of_dicts(dicts: list[Any], depth: int, are_rows: bool) -> str:
    keys = dict.fromkeys(chain.from_iterable(islice(each, MOST_FIELDS + 1) for each in dicts))
    values = {key: [each[key] for each in dicts if key in each] for key in islice(keys, MOST_FIELDS + 1)}
    if not values:
        return "dict"
    in_all = {key for key, found in values.items() if len(found) == len(dicts)}
    if all(isinstance(each, Record) for each in dicts):
        shown = list(values)
    else:
        kinds = {key: main_kind(found) for key, found in values.items()}
        shown = field_names(kinds, in_all, are_rows=are_rows)
    fields = [f"{key!r}{'' if key in in_all else '?'}: {shape(values[key], depth)}" for key in shown]
    if hidden := [key for key in values if key not in shown]:
        key_type, value_type = shape(hidden, 0), shape(sample([values[key] for key in hidden]), depth)
        if not fields:
            return f"dict[{key_type}, {value_type}]"
        fields.append(f"other {key_type} keys: {value_type}")
    return f"{{{', '.join([*fields, '...'] if len(values) > MOST_FIELDS else fields)}}}"


def main_kind(values: list[Any]) -> str:
    kinds = (kind_of(as_it_arrives(value)) for value in values if value is not None)
    return next(kinds, "float").replace("int", "float")


def of_table(kind: str, table: Any) -> str:
    types = dict(islice(zip(table.columns, map(type_name, table.dtypes), strict=True), MOST_FIELDS))
    kinds = {name: "str" if text in TEXT_COLUMNS else "float" for name, text in types.items()}
    # A pivot's columns are data, and pandas keeps the name of the field that they came from.
    pivoted = any(getattr(table.columns, "names", ()))
    shown = [] if pivoted else field_names(kinds, types, are_rows=True)
    columns = [f"{name!r}: {types[name]}" for name in shown]
    if hidden := len(table.columns) - len(shown):
        columns.append(f"{hidden} {'more ' if shown else ''}columns")
    return f"{kind}[{', '.join(columns)}]"


def type_name(dtype: Any) -> str:
    # The text of a polars Enum lists its values.
    return str(dtype).partition("(")[0]
