"""Reading a call's arguments without running the tool's own validators and factories.

Those may add values that differ on every call, so two calls are compared by what they were given.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from toolscript.tools.describe.coercion import Node, guarded_validator, map_children
from toolscript.tools.describe.identity import EMPTY_FACTORIES, fingerprint
from toolscript.tools.describe.interface import Keywords

_IMMUTABLE = (type(None), int, float, str, bytes, Enum, Decimal, date, time, timedelta)


@dataclass(frozen=True, eq=False)
class SameObject:
    """The `default_factory` for a parameter's default. Pydantic would copy it, where Python passes it as it is."""

    value: Any

    def __call__(self) -> Any:
        return self.value


def given_fingerprinter(schema: Node) -> Callable[[Keywords], Any] | None:
    """A function from keywords to their `fingerprint`. None if validating with `schema` adds nothing to them."""
    stripper = _Stripper()
    stripped = stripper.strip(schema)
    if not stripper.found_code:
        return None
    convert = guarded_validator(stripped).validate_python

    def fingerprint_given(keywords: Keywords) -> Any:
        try:
            keywords = convert(keywords, by_name=True)
        except Exception:
            return fingerprint(keywords)  # Only the tool's own validators can make sense of them.
        return fingerprint(keywords)

    return fingerprint_given


class _Stripper:
    """Copies a core schema, keeping pydantic's conversions and constant defaults. Records become dicts."""

    def __init__(self) -> None:
        self.found_code = False

    def strip(self, schema: Node) -> Node:
        node = self._strip(map_children(schema, self.strip))
        return {**node, "ref": schema["ref"]} if "ref" in schema else node

    def _strip(self, node: Node) -> Node:
        kind = node.get("type")
        if kind in ("function-before", "function-wrap", "function-plain") or node.get("custom_init"):
            self.found_code = True
            inner = node.get("schema", {})
            if inner.get("type") != "typed-dict":
                return {"type": "any"}
            # A record's defaults still count, if the value is a record before the validator has seen it.
            record = {key: value for key, value in inner.items() if key != "ref"}
            return {"type": "union", "choices": [record, {"type": "any"}], "mode": "left_to_right"}
        if kind in ("function-after", "model", "dataclass"):
            self.found_code |= kind == "function-after" or bool(node.get("post_init"))
            return dict(node["schema"])
        if kind == "default" and "default_factory" in node:
            return self._strip_factory(node)
        if kind in ("model-fields", "dataclass-args", "typed-dict"):
            return _open_dict(node["fields"])
        return node

    def _strip_factory(self, node: Node) -> Node:
        factory = node["default_factory"]
        is_parameter = isinstance(factory, SameObject)
        if factory in EMPTY_FACTORIES or (is_parameter and isinstance(factory.value, _IMMUTABLE)):
            return node
        self.found_code = True
        if is_parameter and _is_data(factory.value):
            return {**node, "default_factory": SameObject(copy.deepcopy(factory.value))}
        return dict(node["schema"])


def _is_data(value: Any) -> bool:
    """Whether a program could spell the value out. A long one is the tool's own state, such as a cache."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return len(value) <= 100 and all(map(_is_data, value))
    return isinstance(value, _IMMUTABLE)


def _open_dict(fields: dict[str, Node] | list[Node]) -> Node:
    """A schema for a dict that may have these fields, and keeps any others."""
    named = fields if isinstance(fields, dict) else {field["name"]: field for field in fields}
    kept = {
        name: {key: field[key] for key in ("schema", "validation_alias") if key in field}
        | {"type": "typed-dict-field", "required": False}
        for name, field in named.items()
    }
    return {"type": "typed-dict", "fields": kept, "extra_behavior": "allow"}
