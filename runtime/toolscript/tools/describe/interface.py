"""What a tool takes and returns, whether a signature or a schema said so."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from toolscript.errors import ToolDefinitionError, ToolError
from toolscript.tools.describe.error_text import bad_arguments
from toolscript.tools.describe.json_values import fields_of_record
from toolscript.tools.describe.schemas import PYTHON_TYPE, Schema, all_within, branches, rewrite
from toolscript.tools.describe.type_text import TypeText

Keywords = dict[str, Any]

_PATH_FORMATS = ("path", "file-path", "directory-path")


def _unchanged(arguments: Keywords) -> Keywords:
    return arguments


@dataclass(frozen=True)
class Parameter:
    """One parameter. `key` is its name in the schema, and `alias` its name in a program."""

    key: str
    alias: str
    schema: Schema
    required: bool
    keyword_only: bool = False


@dataclass(frozen=True)
class Interface:
    """What a tool takes and returns.

    `validate` turns a call's keywords into those for `function`, or raises `ToolError`. `takes` and `returns`
    are JSON schemas, which may also name Python types. `parameters` is in call order.
    """

    function: Callable[..., Any]
    validate: Callable[[Keywords], Keywords]
    parameters: Sequence[Parameter]
    takes_others: bool
    takes: Schema
    returns: Schema | None
    with_defaults: Callable[[Keywords], Keywords] = _unchanged
    """Adds to validated arguments the defaults that `function` isn't sent. The same dict if there are none."""
    is_typed: bool = False
    """Whether `function` gets Python types, as its signature names them, and not only JSON values."""

    @cached_property
    def takes_paths(self) -> bool:
        """Whether a `Path` is anywhere in the types of the parameters."""
        return self.is_typed and any(map(_is_path, all_within(self.takes)))

    def paths_in(self, arguments: Keywords) -> Iterator[Path]:
        """Each path in validated arguments, at any depth. Text counts too where the type is `str | Path`."""
        for name, value in arguments.items():
            yield from _paths_in(value, text_counts=name in self._text_or_path)

    @cached_property
    def _text_or_path(self) -> set[str]:
        """The parameters that have `str | Path` in their types, for which validation leaves text as text."""
        found = set()
        for each in self.parameters:
            parts = all_within(each.schema)
            if any("$ref" in part for part in parts):
                parts += all_within({"$defs": self.takes.get("$defs", {})})
            if any(
                {"type": "string"} in union and any(map(_is_path, union)) for union in map(branches, parts)
            ):
                found.add(each.key)
        return found

    @cached_property
    def input_schema(self) -> Schema:
        return without_python_types(self.takes)

    @cached_property
    def output_schema(self) -> Schema | None:
        return without_python_types(self.returns) if self.returns else None

    @property
    def declares_shape(self) -> bool:
        """Whether the return type spells out the result's structure."""
        types = TypeText()
        types.of(self.returns, self.returns or {}, "Result")
        return not types.is_vague

    @cached_property
    def spellings(self) -> list[str]:
        """Each parameter's alias and key."""
        return list(dict.fromkeys(name for each in self.parameters for name in (each.alias, each.key)))

    @property
    def keywords(self) -> list[str] | None:
        """Every keyword that is accepted, or None if any is."""
        return None if self.takes_others else self.spellings

    def bind(self, positional: Sequence[Any], keywords: Keywords) -> Keywords:
        """Like `validate`, for a call that may have positional arguments too."""
        if len(positional) == 1 and not keywords and isinstance(positional[0], dict):
            return self._bind_one_dict(positional[0])
        return self._bind(positional, keywords)

    @cached_property
    def _positions(self) -> list[str]:
        return [each.key for each in self.parameters if not each.keyword_only]

    def _bind(self, positional: Sequence[Any], keywords: Keywords) -> Keywords:
        if len(positional) > len(self._positions):
            names = ", ".join(each.alias for each in self.parameters) or "no named arguments"
            limit = f"{len(positional)} positional arguments are too many"
            raise bad_arguments([f"{limit}. Pass by keyword; it takes {names}"])
        named = dict(zip(self._positions, positional, strict=False))
        if keywords and (twice := named.keys() & keywords.keys()):
            raise bad_arguments([f"{min(twice)} is given both by position and by keyword"])
        named.update(keywords)
        return self.validate(named)

    def _bind_one_dict(self, value: Keywords) -> Keywords:
        """A lone dict is the first argument, as in Python, if it can be. Otherwise it holds the keywords."""
        try:
            return self._bind([value], {})
        except ToolError as error:
            as_first = error
        try:
            return self.validate(value)
        except ToolError:
            if self._first_takes_a_dict() and value.keys().isdisjoint(self.spellings):
                raise as_first from None
            raise

    def _first_takes_a_dict(self) -> bool:
        types = TypeText()
        text = types.of(self.parameters[0].schema, self.takes, "First") if self._positions else ""
        return bool(types.classes) or "dict" in text or "Any" in text

    def check_examples(self, examples: Sequence[Keywords]) -> None:
        for number, example in enumerate(examples, 1):
            try:
                self.validate(example)
            except ToolError as error:
                raise ToolDefinitionError(f"example {number} is not a valid call. {error}") from None


def without_python_types(schema: Schema) -> Schema:
    result: Schema = rewrite(schema, lambda part: {k: v for k, v in part.items() if k != PYTHON_TYPE})
    return result


def _is_path(schema: Schema) -> bool:
    return schema.get("format") in _PATH_FORMATS


def _paths_in(value: Any, *, text_counts: bool) -> Iterator[Path]:
    if isinstance(value, PurePath) or (text_counts and isinstance(value, str)):
        yield Path(value)
        return
    value = fields_of_record(value) or value
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque):
        for item in value:
            yield from _paths_in(item, text_counts=text_counts)
