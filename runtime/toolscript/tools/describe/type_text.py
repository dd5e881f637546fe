"""JSON schemas as Python type annotations."""

import json
import re
from collections.abc import Collection
from typing import Any

from toolscript.tools.describe.error_text import clipped
from toolscript.tools.describe.names import IN_A_PROGRAM, identifier
from toolscript.tools.describe.schemas import (
    PYTHON_TYPE,
    Fields,
    Schema,
    as_list,
    as_schema,
    branches,
    fields_of,
    parts,
    target,
)

SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
PYTHON_SCALARS = (
    *("bytes", "complex", "date", "datetime", "time", "timedelta"),
    *("Decimal", "UUID", "Image", "pd.DataFrame", "pl.DataFrame"),
)
TYPING = {"Any", "Literal", "NotRequired", "TypedDict", "Decimal", "UUID"}
RULES = (
    *("format", "pattern", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)
DEEPEST = 24
MOST_CHOICES = 300
MOST_CLASSES = 100
LONGEST = 20_000


class TypeText:
    """Writes annotations, and gathers in `classes` the TypedDicts that they name.

    `is_vague` is set when an annotation leaves a value's shape unsaid.
    """

    def __init__(self, avoid: Collection[str] = ()) -> None:
        self.classes: dict[str, str] = {}
        self.is_vague = False
        self._avoid = avoid
        self._names: set[str] = set()
        self._written: dict[int, tuple[Schema, str]] = {}
        self._depth = 0

    def of(self, schema: Any, root: Schema, name: str) -> str:
        """The annotation for a part of `root`. `name` is for its class, if it needs one and has no title."""
        if id(schema) in self._written:
            return self._written[id(schema)][1]
        if not as_schema(schema) or self._depth > DEEPEST or len(self._names) > MOST_CLASSES:
            return self._unspecified("Any")
        # A type that holds itself, and is no class, has no name to go by.
        self._written[id(schema)] = schema, "Any"
        self._depth += 1
        text = self._write(schema, root, name)
        text = text if len(text) <= LONGEST else self._unspecified("Any")
        self._depth -= 1
        self._written[id(schema)] = schema, text
        return text

    def _unspecified(self, text: str) -> str:
        self.is_vague = True
        return text

    def _write(self, schema: Schema, root: Schema, name: str) -> str:
        if (python := schema.get(PYTHON_TYPE)) in PYTHON_SCALARS:
            return self._unspecified(python) if python.endswith("DataFrame") else str(python)
        if choices := choices_of(schema):
            return literal(choices)
        whole = as_list(schema.get("allOf"))
        if "properties" not in schema:
            if "$ref" in schema:
                return self.of(target(schema["$ref"], root), root, str(schema["$ref"]).rpartition("/")[2])
            if len(whole) == 1 and ("type" not in schema or "$ref" in as_schema(whole[0])):
                return self.of(whole[0], root, name)
            if (options := branches(schema)) and schema.get("type", "object") in (
                "object",
                ["object", "null"],
            ):
                return union([self.of(each, root, name) for each in options])
        kinds = as_list(schema.get("type")) or [schema.get("type") or implied_type(schema, root)]
        return union([self._of_kind(str(kind), schema, root, name) for kind in kinds])

    def _of_kind(self, kind: str, schema: Schema, root: Schema, name: str) -> str:
        if kind == "array":
            return self._array(schema, root, name)
        if kind == "object":
            return self._object(schema, root, name)
        return SCALARS.get(kind) or self._unspecified("Any")

    def _array(self, schema: Schema, root: Schema, name: str) -> str:
        python = schema.get(PYTHON_TYPE)
        if positions := as_list(schema.get("prefixItems")) or as_list(schema.get("items")):
            items = [self.of(each, root, name) for each in positions]
            return f"tuple[{', '.join(items)}]" if python else f"list[{union(items)}]"
        item = self.of(schema.get("items"), root, f"{name} item")
        if python == "tuple":
            return f"tuple[{item}, ...]"
        return f"{python if python in ('set', 'frozenset') else 'list'}[{item}]"

    def _object(self, schema: Schema, root: Schema, name: str) -> str:
        fields = fields_of(schema, root)
        if fields.schemas:
            title = schema.get("title")
            label = self._new_name(title if isinstance(title, str) and title.isidentifier() else name)
            self._written[id(schema)] = schema, label
            return self._keep(label, self._class(label, fields, root))
        keys = as_schema(schema.get(PYTHON_TYPE)).get("keys") or as_schema(schema.get("propertyNames"))
        patterned = next(iter(as_schema(schema.get("patternProperties")).values()), None)
        values = self.of(patterned or fields.others, root, f"{name} value")
        key = self.of(keys, root, name) if keys.keys() & {"type", "$ref", "enum", "anyOf"} else "str"
        return f"dict[{key}, {values}]"

    def _keep(self, name: str, text: str) -> str:
        """Keep a class, unless it repeats the one whose name it wanted, as a tool's input and output may."""
        first = name.rstrip("0123456789")
        if self.classes.get(first) == text.replace(name, first) and not re.search(
            rf"\b{name}\b", "\n".join(self.classes.values())
        ):
            return first
        self.classes[name] = text
        return name

    def _new_name(self, words: str) -> str:
        joined = "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", words))
        name = wanted = identifier(joined[-60:] or "Item", IN_A_PROGRAM)
        number = 1
        while name in self._names or name in self._avoid or name in TYPING:
            number += 1
            name = f"{wanted}{number}"
        self._names.add(name)
        return name

    def _class(self, name: str, fields: Fields, root: Schema) -> str:
        as_class = all(identifier(key) == key for key in fields.schemas)
        lines = [f"class {name}(TypedDict):" if as_class else f"{name} = TypedDict({name!r}, {{"]
        for key, schema in fields.schemas.items():
            text = self.of(schema, root, f"{name} {key}")
            text = text if key in fields.required else f"NotRequired[{text}]"
            line = f"    {key}: {text}" if as_class else f"    {key!r}: {text},"
            lines.append(f"{line}  # {note}" if (note := note_on(schema, root)) else line)
        return "\n".join(lines if as_class else [*lines, "})"])


def implied_type(schema: Schema, root: Schema) -> str:
    for part in [schema, *map(as_schema, as_list(schema.get("allOf")))]:
        part = part if part is schema else target(part.get("$ref"), root) or part
        if part.keys() & {"properties", "additionalProperties"}:
            return "object"
        if "items" in part or "type" in part:
            return str(part.get("type", "array"))
    return "any"


def union(texts: list[str]) -> str:
    return "Any" if "Any" in texts else " | ".join(dict.fromkeys(texts))


def choices_of(schema: Schema) -> list[Any]:
    """The only values that the schema allows, if it lists them: as `const`, `enum`, or branches that each do."""
    if "const" in schema:
        return [schema["const"]]
    listed = [choices_of(as_schema(each)) for each in branches(schema)]
    return as_list(schema.get("enum")) or (
        [value for each in listed for value in each] if all(listed) else []
    )


def literal(choices: list[Any]) -> str:
    shown = [repr(each) for each in choices[:MOST_CHOICES]]
    return f"Literal[{', '.join([*shown, '...'] if len(choices) > MOST_CHOICES else shown)}]"


def note_on(schema: Schema, root: Schema) -> str:
    """One line with a value's description, what its choices mean, and the rules that its annotation doesn't show."""
    choices = described_choices(schema, root)
    forms = [schema, *(each for each in branches(schema) if isinstance(each, dict) and each not in choices)]
    description = next((str(form["description"]) for form in forms if form.get("description")), "")
    notes = [f"{choices_of(each)[0]!r}: {each.get('description') or each['title']}" for each in choices]
    notes += [
        f"{rule} {clipped(json.dumps(form[rule], default=str, ensure_ascii=False), 200)}"
        for form in forms
        for rule in RULES
        if rule in form and not shown_by_type(rule, form)
    ]
    return one_line(f"{description} ({', '.join(dict.fromkeys(notes))})" if notes else description)


def described_choices(schema: Schema, root: Schema) -> list[Schema]:
    """The branches that give a choice with its meaning, for this value or for the items of this list."""
    whole = [part for part, _ in parts(schema, root, set(), True)]
    whole += [part for each in whole for part, _ in parts(as_schema(each.get("items")), root, set(), True)]
    options = [as_schema(option) for part in whole for option in branches(part)]
    described = [each for each in options if each.get("description") or each.get("title")]
    return [each for each in described if len(choices_of(each)) == 1][:MOST_CHOICES]


def shown_by_type(rule: str, schema: Schema) -> bool:
    if rule in ("format", "pattern"):
        return PYTHON_TYPE in schema
    return "prefixItems" in schema and PYTHON_TYPE in schema


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def printable(text: str) -> str:
    """The text without the control codes and lone surrogates that neither Python nor the API would take."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)
