"""The shape of a result, learned from the result itself. It holds types and field names, and no data."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from enum import Enum
from itertools import chain, islice
from typing import Any

from .describe.json_values import is_table
from .search.words import words

SAMPLE = 24
MOST_FIELDS = 40
DEEPEST = 5
LONGEST = 600
FIELD_NAME = re.compile(r"[_@$]{0,2}[a-z][a-zA-Z]*\d?(?:[_-][a-zA-Z]+\d?)*")
HEADING = re.compile(r"[^\W\d]+\d?(?:[ -][^\W\d]+\d?){0,3}")
FIELD_WORDS = frozenset(
    re.findall(
        r"\w+",
        """
        id key name title label type kind category state status code error message text body content description
        note summary subject url link path file email phone address street city country region zip date time at on
        day month year start end from to created updated timestamp amount price cost total sum count number quantity
        qty size rate score value min max mean average balance budget limit currency unit page cursor next previous
        offset more item row column record result data entries entry list meta metadata info detail user owner author
        team department role level tag version ok success x y lat lon lng latitude longitude width height temperature
        """,
    )
)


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


def shape(values: Sequence[Any], depth: int) -> str:
    """One shape for values that stand in the same place."""
    groups: dict[str, list[Any]] = {}
    for value in map(as_it_arrives, values):
        groups.setdefault(kind_of(value), []).append(value)
    texts = [one_kind(kind, group, depth) for kind, group in groups.items()]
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


def one_kind(kind: str, values: list[Any], depth: int) -> str:
    if depth == 0:
        return kind
    if kind == "dict":
        return of_dicts(values, depth - 1)
    if kind.endswith(".DataFrame"):
        return of_table(kind, values[0])
    if kind == "tuple" and len(set(map(len, values))) == 1 and 0 < len(values[0]) <= 8:
        return f"tuple[{', '.join(shape(place, depth - 1) for place in zip(*values, strict=True))}]"
    if kind in ("list", "tuple", "set", "frozenset"):
        return f"{kind}[{shape(sample(values), depth - 1)}{', ...' if kind == 'tuple' else ''}]"
    return kind


def sample(collections: Sequence[Any]) -> list[Any]:
    """A few members of each collection, from all along it where it is a list."""
    each = max(SAMPLE // len(collections), 1)
    spread = (part[:: len(part) // each + 1] if isinstance(part, list) else part for part in collections)
    return list(islice(chain.from_iterable(islice(part, each) for part in spread), SAMPLE))


def of_dicts(dicts: list[Any], depth: int) -> str:
    keys = list(dict.fromkeys(chain.from_iterable(islice(each, MOST_FIELDS + 1) for each in dicts)))
    if not keys:
        return "dict"
    if are_fields(keys, dicts):
        fields = [
            f"{key!r}{'' if all(key in each for each in dicts) else '?'}: "
            + shape([each[key] for each in dicts if key in each], depth)
            for key in keys[:MOST_FIELDS]
        ]
        return f"{{{', '.join([*fields, '...'] if len(keys) > MOST_FIELDS else fields)}}}"
    return f"dict[{shape(keys[:SAMPLE], 0)}, {shape(sample([each.values() for each in dicts]), depth)}]"


def are_fields(keys: list[Any], dicts: list[Any]) -> bool:
    """Whether keys name the parts of a record, or are themselves data, as in a salary for each person."""
    if all(isinstance(each, Record) for each in dicts):
        return True
    if not all(isinstance(key, str) and len(key) <= 40 for key in keys):
        return False
    if not all(FIELD_NAME.fullmatch(key) or HEADING.fullmatch(key) for key in keys):
        return False
    # The values of a lookup are all of one kind; a record's seldom are.
    kinds = {kind_of(as_it_arrives(each[key])) for each in dicts for key in keys if key in each} - {"None"}
    if len({"int" if kind == "float" else kind for kind in kinds}) > 1:
        return len(dicts) > 1 or all(FIELD_NAME.fullmatch(key) for key in keys) or has_field_word(keys)
    alike = len(dicts) > 1 and all(len(each) == len(keys) for each in dicts)
    rows = alike and all(FIELD_NAME.fullmatch(key) for key in keys)
    return (rows or has_field_word(keys)) and len(keys) <= MOST_FIELDS


def has_field_word(keys: list[str]) -> bool:
    """Whether a fair share of the keys end in a word that fields are named with."""
    endings = [word for key in keys for word in words(key)[-1:]]
    return 3 * sum(word in FIELD_WORDS or word.removesuffix("s") in FIELD_WORDS for word in endings) >= len(
        keys
    )


def of_table(kind: str, table: Any) -> str:
    names, types = list(table.columns[: MOST_FIELDS + 1]), list(table.dtypes[: MOST_FIELDS + 1])
    # A pivot's columns are data, and pandas keeps the name of the field that they came from.
    pivoted = any(getattr(table.columns, "names", ()))
    if pivoted or not all(isinstance(name, str) and HEADING.fullmatch(name) for name in names):
        return f"{kind}[{len(table.columns)} columns]"
    columns = [f"{name!r}: {type_name(dtype)}" for name, dtype in zip(names, types, strict=True)]
    return f"{kind}[{', '.join([*columns[:-1], '...'] if len(names) > MOST_FIELDS else columns)}]"


def type_name(dtype: Any) -> str:
    # The text of a polars Enum lists its values.
    return str(dtype).partition("(")[0]
