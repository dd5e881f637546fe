"""A task's typed output."""

import json
import re
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from toolscript.agent.conversation import Block
from toolscript.dispatch.retries import describe
from toolscript.errors import ToolError, UsageError
from toolscript.tools.api_definitions import standard
from toolscript.tools.api_keys import ApiKeys
from toolscript.tools.describe.annotations import standard_typed_dicts
from toolscript.tools.describe.coercion import BRANCH, guarded_validator
from toolscript.tools.describe.from_signature import MOST_LISTED
from toolscript.tools.describe.schemas import rewrite

_FENCED = re.compile(r"^```(?:json)?\n(.*)^```", re.S | re.M)
_ERRORS_SHOWN = 5


class Output:
    """The `output_type` of a task. It comes from a program's `finish`, the `finish` tool, or JSON text."""

    def __init__(self, output_type: Any) -> None:
        try:
            with standard_typed_dicts():
                adapter: TypeAdapter[Any] = TypeAdapter(output_type)
            self.schema = adapter.json_schema()
        except (PydanticUserError, TypeError, NameError, SyntaxError) as error:
            raise UsageError(
                f"output_type can't be {output_type!r}. Use a type that pydantic can describe: a model, "
                "a dataclass, a TypedDict, a plain type, or a list or dict of those."
            ) from error
        self._validator = guarded_validator(adapter.core_schema, is_output=True)
        self.value: Any = None
        self.is_given = False
        self.source: list[Any] = []
        """The last valid value before validation, and whether it was JSON. A `run_dir` stores this."""

    def give(self, value: Any) -> None:
        self.value, self.is_given = value, True

    def give_again(self, source: list[Any]) -> None:
        try:
            self.give(self._validate(source[0], is_json=source[1]))
        except ToolError as error:
            raise UsageError(f"output_type has changed since this run_dir was made. {error}") from None

    def validate(self, value: Any) -> Any:
        """A program's value as the output type. Raises `ToolError`, which quotes none of the data."""
        return self._validate(value, is_json=False)

    def read_text(self, text: str) -> None:
        """Take the output from a reply that is JSON, bare or in a code block. Raises `ToolError`."""
        fenced = _FENCED.search(text)
        self.give(self._validate(fenced[1] if fenced else text, is_json=True))

    def read_call(self, arguments: dict[str, Any]) -> None:
        """Take the output from a call of the `finish` tool. Raises `ToolError`."""
        value = arguments if self._is_record() else arguments.get("value", arguments)
        self.give(self._validate(json.dumps(ApiKeys(self.schema).from_api(value)), is_json=True))

    def input_schema(self) -> Block:
        """The schema of the `finish` tool, which must be an object."""
        schema: Block = rewrite(ApiKeys(self.schema).schema(), standard)
        if self._is_record():
            return schema
        value = {key: part for key, part in schema.items() if key != "$defs"}
        shared = {key: part for key, part in schema.items() if key == "$defs"}
        return {"type": "object", "properties": {"value": value}, "required": ["value"], **shared}

    def _validate(self, value: Any, *, is_json: bool) -> Any:
        valid = _validated(
            self._validator.validate_json if is_json else self._validator.validate_python, value
        )
        self.source = [value, is_json]
        return valid

    def _is_record(self) -> bool:
        return "properties" in self.schema


def _place(path: tuple[int | str, ...]) -> str:
    return ".".join(str(step) for step in path if step != BRANCH) or "value"


def _validated(validate: Any, value: Any) -> Any:
    try:
        return validate(value, by_name=True)
    except ValidationError as error:
        if error.error_count() > MOST_LISTED:
            raise ToolError(f"The output is not valid: {error.error_count():,} values don't fit.") from None
        found = error.errors(include_url=False, include_input=False)
        lines = [f"{_place(each['loc'])}: {each['msg']}"[:200] for each in found[:_ERRORS_SHOWN]]
        raise ToolError(f"The output is not valid. {'; '.join(lines)}") from None
    except Exception as error:  # From a validator of the user's own.
        raise ToolError(f"The output is not valid. {describe(error)}") from error
