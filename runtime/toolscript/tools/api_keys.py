"""Property keys such as `$top` or `DateSent<`, which the Messages API refuses in a tool's schema."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from toolscript.tools.describe.names import Aliases, words
from toolscript.tools.describe.schemas import (
    Schema,
    all_within,
    as_list,
    as_schema,
    fields_of,
    parts,
    rewrite,
)

_LEGAL = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_SIGNS = {"<=": " lte ", ">=": " gte ", "!=": " ne ", "<": " lt ", ">": " gt "}


class ApiKeys:
    """Gives each refused key in a schema, at any depth, a legal one, and translates values both ways."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        aliases = Aliases(_legal_key)
        aliases.add(key for part in all_within(schema) for key in as_schema(part.get("properties")))
        self._legal = {key: alias for key, alias in aliases.of.items() if key != alias}
        self._own = {alias: key for key, alias in self._legal.items()}

    def schema(self) -> Schema:
        """The schema under legal keys. The description of a renamed property gives its own key."""
        return as_schema(rewrite(self._schema, self._renamed)) if self._legal else self._schema

    def to_api(self, value: Any) -> Any:
        """A value for the schema, with legal keys."""
        return self._rekeyed(value, self._schema, self._legal) if self._legal else value

    def from_api(self, value: Any) -> Any:
        """A value that the model gave, with the schema's own keys."""
        return self._rekeyed(value, self._schema, self._own) if self._own else value

    def _renamed(self, part: Schema) -> Schema:
        def legal(keys: list[Any]) -> list[Any]:
            return [self._legal.get(key, key) for key in keys]

        if isinstance(part.get("required"), list):
            part["required"] = legal(part["required"])
        for keyword in ("dependentRequired", "dependentSchemas", "dependencies"):
            if rules := as_schema(part.get(keyword)):
                values = [legal(rule) if isinstance(rule, list) else rule for rule in rules.values()]
                part[keyword] = dict(zip(legal(list(rules)), values, strict=True))
        if properties := as_schema(part.get("properties")):
            values = [_naming(key, each) if key in self._legal else each for key, each in properties.items()]
            part["properties"] = dict(zip(legal(list(properties)), values, strict=True))
        if isinstance(part.get("$ref"), str):
            part["$ref"] = re.sub(
                r"(?<=/properties/)[^/]+", lambda key: self._legal.get(unquote(key[0]), key[0]), part["$ref"]
            )
        return part

    def _rekeyed(self, value: Any, schema: Schema, new_keys: Mapping[str, str]) -> Any:
        """Only keys that the schema lists at that place change: those of a free-form dict are data."""
        if isinstance(value, list):
            items = self._any_under(schema, "items", "prefixItems")
            return [self._rekeyed(item, items, new_keys) for item in value]
        if not isinstance(value, dict):
            return value
        listed = fields_of(schema, self._schema).schemas
        others = self._any_under(schema, "additionalProperties", "patternProperties")
        result = {}
        for key, item in value.items():
            new = new_keys.get(key, key)
            own = new if new_keys is self._own else key
            if own in listed and (new == key or new not in value):
                result[new] = self._rekeyed(item, listed[own], new_keys)
            else:
                result[key] = self._rekeyed(item, others, new_keys)
        return result

    def _any_under(self, schema: Schema, *keywords: str) -> Schema:
        """The union of the schemas that these keywords hold, in any part of `schema`."""
        found: list[Any] = []
        for part, _ in parts(schema, self._schema, set(), True):
            for keyword in part.keys() & keywords:
                held = part[keyword]
                found += (
                    as_schema(held).values() if keyword == "patternProperties" else as_list(held) or [held]
                )
        return {"anyOf": found}


def _legal_key(key: str) -> str:
    if _LEGAL.fullmatch(key):
        return key
    spelt = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]], key)
    # Short of 64 characters, to leave room for a number.
    return "_".join(filter(str.isascii, words(spelt)))[:58] or "key"


def _naming(key: str, schema: Any) -> Schema:
    description = as_schema(schema).get("description", "")
    return as_schema(schema) | {"description": f"Stands for {key!r}. {description}".strip()}
