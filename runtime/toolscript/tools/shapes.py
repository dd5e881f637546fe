"""The shape of a tool's result, learned from the result itself: its types and field names, and no data.

A dict's keys may be data too, as in a salary for each person. Only those that look like field names are shown.
"""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from itertools import chain, islice
from typing import Any

from toolscript.tools.describe.json_values import fields_of_record, is_table
from toolscript.tools.describe.names import words

SAMPLE = 24
MOST_FIELDS = 40
DEEPEST = 5
LONGEST = 600
TEXT_COLUMNS = ("str", "string", "object", "String")
IDENTIFIER = re.compile(r"[_@$]{0,2}[a-z][a-zA-Z]*\d?(?:[_-][a-zA-Z]+\d?)*")
HEADING = re.compile(r"[^\W\d]+\d?(?:[ -][^\W\d]+\d?){0,3}")
VOCABULARY = frozenset(
    re.findall(
        r"\w+",
        """
        account action active actual address age agent amount annual answer approved area args article assigned
        assignee at attachment attempt attendee attribute author available average avg balance bank barcode base batch
        billing birth birthday body booking branch brand budget bundle business buyer by byte capacity carrier category
        cc cent change channel charge child children city class client close closed code color colour column comment
        company completed condition confidence config contact content context contract coordinate cost count country
        coupon created credit currency current cursor customer daily data date day deadline debit default deleted
        delivery department dept description destination detail device difference direction discount display distance
        doc document domain done due duration edge email emp employee enabled end entries entry error estimate eur
        event expense expire expiry extension failed fee field file filename first flag folder forecast format frequency
        from full gbp gender goal grade gross group guid has hash header headline height high hire hired history hit
        host hour humidity id image in inactive income index info input inventory invoice ip is isbn issue item job key
        keyword kg kind km label language last lat latency latitude length level limit line link list lng local
        location log login lon longitude low manager margin market match max mean median member merchant message meta
        metadata method metric min minute mode model modified month monthly more ms msg name net new next no node note
        num number of offset ok old on open option order org organization origin out output owner page paid param parent
        part path payload payment payee per percent percentage period person phone place plan point policy port position
        postal postcode prev previous price priority product profile profit project properties property provider
        published purchase qty quantity quarter query question quota range rank rate rating ratio reading reason receipt
        recipient record ref reference region remaining reply request required response result revenue review role room
        row salary sale schema score second section segment seller sender sensor sent series service session setting
        severity share shipping site size sku slug snippet source speed spend spent stage start started state status
        step stock store street subject subtotal success sum summary supplier symbol table tag target task tax team temp
        temperature tenant term text threshold ticker ticket tier time timestamp timezone title to token topic total
        tracking transaction ts type uid unit updated uri url usage usd used user username uuid valid value variant vat
        vendor version volume warehouse warning week weight width x y year z zip zone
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


def shape(values: Sequence[Any], depth: int, *, are_rows: bool = False) -> str:
    """The shape that covers all of `values`, which come from the same position in a result."""
    groups: dict[str, list[Any]] = {}
    for value in map(as_received, values):
        groups.setdefault(kind_of(value), []).append(value)
    texts = [shape_of_kind(kind, group, depth, are_rows) for kind, group in groups.items()]
    return " | ".join(sorted(texts, key=lambda text: text == "None")) or "Any"


class Record(dict[str, Any]):
    """A model or dataclass, whose keys are known to be field names."""


def as_received(value: Any) -> Any:
    """The value as a program gets it, one level deep."""
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return Record(fields_of_record(value) or {})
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


def shape_of_kind(kind: str, values: list[Any], depth: int, are_rows: bool) -> str:
    if depth == 0:
        return kind
    if kind == "dict":
        return shape_of_dicts(values, depth - 1, are_rows)
    if kind.endswith(".DataFrame"):
        return shape_of_table(kind, values[0])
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


def shape_of_dicts(dicts: list[Any], depth: int, are_rows: bool) -> str:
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
    kinds = (kind_of(as_received(value)) for value in values if value is not None)
    return next(kinds, "float").replace("int", "float")


def shape_of_table(kind: str, table: Any) -> str:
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


def field_names(kinds: Mapping[Any, str], in_all: Collection[Any], *, are_rows: bool) -> list[Any]:
    """The keys that may be shown. `kinds` has the kind of each one's values; `in_all` are in every dict.

    A key made of common field words tells nothing of the data. Any other is shown only as part of what is
    plainly a record. `are_rows` is true of a table, and of dicts in a list.
    """
    common = [key for key in kinds if is_common(key)]
    common += compounds([key for key in kinds if key not in common and key in in_all])
    rare = [key for key in kinds if key not in common]
    is_mixed = len(set(kinds.values())) > 1
    if len(rare) >= len(common) + are_rows and not is_mixed:
        return []  # A lookup, in which "max" may be a person.
    endings = set(map(last_word, common))
    is_record = are_rows or not endings.isdisjoint({"id", "name"})
    if not (is_record and all(map(is_identifier, rare))):
        return [key for key in kinds if key in common]
    # A pivot has figures of one kind under each person, product or month.
    alike = Counter(kinds[key] for key in rare if kinds[key] != "str" and "id" not in endings)
    return [key for key in kinds if key in common or (key in in_all and alike[kinds[key]] < 2)]


def compounds(keys: list[Any]) -> list[str]:
    """Keys such as `rainfall_total`. Several with one last word may be a total for each person."""
    endings = {key: last_word(key) for key in keys if is_identifier(key) and is_common(last_word(key))}
    counts = Counter(endings.values())
    return [key for key, end in endings.items() if counts[end] == 1 or end in ("id", "name", "at")]


def last_word(key: str) -> str:
    return next((word for word in reversed(words(key)) if not word.isdigit()), "")


def is_identifier(key: Any) -> bool:
    return isinstance(key, str) and len(key) <= 40 and IDENTIFIER.fullmatch(key) is not None


def is_common(key: Any) -> bool:
    if not (is_identifier(key) or (isinstance(key, str) and len(key) <= 40 and HEADING.fullmatch(key))):
        return False
    return all(
        word in VOCABULARY or word.removesuffix("s") in VOCABULARY or word.isdigit() for word in words(key)
    )
