"""Reading JSON schemas."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

# In schemas made from signatures, the Python type that a JSON type stands for.
PYTHON_TYPE = "x-python-type"

HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
HOLD_UNNAMED = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
}


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy in which each schema has gone through `change`, innermost first."""
    if isinstance(schema, list):
        return [rewrite(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copied = dict(schema)
    for keyword, value in schema.items():
        if keyword in HOLD_UNNAMED:
            copied[keyword] = rewrite(value, change)
        elif keyword in HOLD_NAMED and isinstance(value, dict):
            copied[keyword] = {name: rewrite(each, change) for name, each in value.items()}
    return change(copied)


def all_within(schema: Schema | None) -> list[Schema]:
    """The schema and every schema inside it."""
    found: list[Schema] = []

    def note(part: Schema) -> Schema:
        found.append(part)
        return part

    rewrite(schema, note)
    return found


def as_schema(value: Any) -> Schema:
    """The value if it is a dict, else the schema that allows everything."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def target(reference: object, root: Schema) -> Schema:
    """What a `$ref` points to within `root`; for any other reference, the schema that allows all."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return {}
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): each for index, each in enumerate(found)}
        found = as_schema(found).get(step.replace("~1", "/").replace("~0", "~"))
    return as_schema(found)


def branches(schema: Schema) -> list[Any]:
    return as_list(schema.get("anyOf")) or as_list(schema.get("oneOf"))


def parts(
    schema: Schema, root: Schema, seen: set[tuple[int, bool]], always: bool
) -> Iterator[tuple[Schema, bool]]:
    """Each schema that speaks of the same value as this one, and whether it always applies."""
    if not schema or (id(schema), always) in seen:
        return
    seen.add((id(schema), always))
    yield schema, always
    for part in [target(schema.get("$ref"), root), *as_list(schema.get("allOf"))]:
        yield from parts(as_schema(part), root, seen, always)
    conditional = [
        schema.get("then"),
        schema.get("else"),
        *as_schema(schema.get("dependentSchemas")).values(),
    ]
    conditional += as_schema(schema.get("dependencies")).values()
    for part in [*as_list(schema.get("anyOf")), *as_list(schema.get("oneOf")), *conditional]:
        yield from parts(as_schema(part), root, seen, False)


@dataclass
class Fields:
    """The keys of an object, gathered from all of its schema's parts."""

    schemas: dict[str, Schema] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    others: Any = None  # What is said of keys that aren't listed: nothing (None), a boolean or a schema.


def fields_of(schema: Schema, root: Schema) -> Fields:
    """The keys of the object that `schema` describes, following references within `root`."""
    fields = Fields()
    possible: dict[str, list[Schema]] = {}
    for part, always in parts(schema, root, set(), True):
        for key, value in as_schema(part.get("properties")).items():
            if always:
                earlier = fields.schemas.get(key)
                fields.schemas[key] = {**as_schema(value), **earlier} if earlier else as_schema(value)
            elif as_schema(value) not in possible.setdefault(key, []):
                possible[key].append(as_schema(value))
        for key in filter(lambda key: isinstance(key, str), as_list(part.get("required"))):
            possible.setdefault(key, [])
            if always:
                fields.required.add(key)
        others = part.get("additionalProperties", part.get("unevaluatedProperties"))
        if part.get("patternProperties"):
            fields.others = True
        elif fields.others is None and (always or others is not False):
            fields.others = others
    for key, options in possible.items():
        fields.schemas.setdefault(key, {"anyOf": options} if len(options) > 1 else next(iter(options), {}))
    return fields
