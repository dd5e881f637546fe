"""The `returns` of `ask_model`: the schema that a reply must follow, and how its values are read."""

import json
import math
import re
from typing import Any

from toolscript.errors import ToolError

Kind = str | list[Any]
"""The name of a type, or a list of labels."""

_PATTERNS = {"int": r"-?[0-9]+", "float": r"-?[0-9]+(\.[0-9]+)?"}
_MOST_LABELS = 1000
_MOST_FIELDS = 50
_WRONG = "returns must be a list of distinct labels, str, bool, int, float, or a dict of those by field."


class AnswerFormat:
    """Every value is asked for as text, so that any can be the `sentinel`: the API allows few nullable keys.

    Raises `ToolError` for a `returns` of no known form.
    """

    def __init__(self, returns: Any) -> None:
        self._returns = returns
        self._is_record = isinstance(returns, dict)
        kinds = list(returns.values()) if self._is_record else [returns]
        names_are_text = not self._is_record or all(isinstance(name, str) for name in returns)
        if not (0 < len(kinds) <= _MOST_FIELDS and names_are_text and all(map(_is_kind, kinds))):
            raise ToolError(_WRONG)
        labels = {str(label) for kind in kinds if isinstance(kind, list) for label in kind}
        self.sentinel = "?"
        while self.sentinel in labels:
            self.sentinel += "?"
        self.tokens_per_answer = sum(16 if kind == "str" else 6 for kind in kinds)
        """A guess, for estimates of cost."""

    def schema(self, keys: list[str]) -> dict[str, Any]:
        """An object with one required answer for each key, in order."""
        if self._is_record:
            answer = _closed({name: self._value_schema(kind) for name, kind in self._returns.items()})
        else:
            answer = self._value_schema(self._returns)
        return _closed({key: {"$ref": "#/$defs/a"} for key in keys}) | {"$defs": {"a": answer}}

    def read(self, answer: Any) -> Any:
        """One item's answer as Python values. Raises `ValueError` if it doesn't follow the schema."""
        if not self._is_record:
            return self._read_value(self._returns, answer)
        if not isinstance(answer, dict):
            raise ValueError("not an object")
        record = {name: self._read_value(kind, answer.get(name)) for name, kind in self._returns.items()}
        return record if any(value is not None for value in record.values()) else None

    def _value_schema(self, kind: Kind) -> dict[str, Any]:
        if isinstance(kind, list) or kind == "bool":
            return {"type": "string", "enum": [*_choices(kind), self.sentinel]}
        if kind == "str":
            return {"type": "string"}
        return {"type": "string", "pattern": f"^({_PATTERNS[kind]}|{re.escape(self.sentinel)})$"}

    def _read_value(self, kind: Kind, value: Any) -> Any:
        if not isinstance(value, str | int | float):
            raise ValueError("not a single value")
        text = value if isinstance(value, str) else json.dumps(value)
        if text == self.sentinel:
            return None
        if isinstance(kind, list) or kind == "bool":
            choices = _choices(kind)
            # The API may change the case of an enum's value.
            (choice,) = [text] if text in choices else [c for c in choices if c.casefold() == text.casefold()]
            return choices[choice]
        if kind == "str":
            return text.strip() or None
        if not re.fullmatch(_PATTERNS[kind], text) or not math.isfinite(float(text)):
            raise ValueError("not a number")
        return int(text) if kind == "int" else float(text)


def _choices(kind: Kind) -> dict[str, Any]:
    """The values of a list of labels, or of "bool", by their text."""
    return {str(label): label for label in kind} if isinstance(kind, list) else {"true": True, "false": False}


def _is_kind(kind: Any) -> bool:
    if not isinstance(kind, list):
        return kind in ("str", "bool", "int", "float")
    are_plain = all(isinstance(label, str | int | float) for label in kind)
    return are_plain and 0 < len(_choices(kind)) == len(kind) <= _MOST_LABELS


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
