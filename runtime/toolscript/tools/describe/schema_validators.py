"""Validators for JSON schemas, which fetch nothing and which no argument can stall."""

import json
import re
from typing import Any

import jsonschema_rs

from toolscript.errors import ToolDefinitionError

from .json_values import whole_as_int
from .mistakes import clipped
from .schemas import Schema, as_list, rewrite

DRAFTS = (jsonschema_rs.validator_for, jsonschema_rs.Draft7Validator, jsonschema_rs.Draft4Validator)
LINEAR = jsonschema_rs.RegexOptions()
BACKTRACKING = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
NEEDS_BACKTRACKING = re.compile(r"\(\?<?[=!]|\\[1-9k]")
LONGEST_TO_BACKTRACK = 4096


class UniqueItems:
    """The library's own check takes quadratic time on integers that round to one float."""

    def __init__(self, parent_schema: Schema, value: Any, schema_path: list[str | int]) -> None:
        self.applies = value is True

    def validate(self, instance: Any) -> None:
        if self.applies and isinstance(instance, list):
            items = json.loads(json.dumps(instance), parse_float=lambda text: whole_as_int(float(text)))
            if len({json.dumps(each, sort_keys=True) for each in items}) < len(items):
                raise ValueError("its items must all differ")


def compile_schema(schema: Schema) -> jsonschema_rs.Validator:
    """Raises `ToolDefinitionError`. A schema that names no draft may be written to an older one."""
    problems = []
    for patterns in (LINEAR, BACKTRACKING):
        bounded = schema if patterns is LINEAR else rewrite(schema, with_bounded_pattern)
        for make in DRAFTS:
            try:
                return make(
                    bounded,
                    offline=True,
                    validate_formats=False,
                    pattern_options=patterns,
                    keywords={"uniqueItems": UniqueItems},
                )
            except ValueError as error:
                problems.append(error)
    problem = problems[len(DRAFTS)]
    where = "/".join(map(str, getattr(problem, "instance_path", []))) or "the top"
    reason = clipped(str(problem).splitlines()[0], 200)
    raise ToolDefinitionError(
        f"its input_schema is not valid JSON Schema, at {where}: {reason}. "
        "Correct it; each $ref must point within the schema."
    )


def with_bounded_pattern(schema: Schema) -> Schema:
    """A pattern that looks around or back takes quadratic time, so longer text is refused untried."""
    if NEEDS_BACKTRACKING.search(str(schema.get("pattern", ""))):
        matches = [{"minLength": LONGEST_TO_BACKTRACK + 1}, {"pattern": schema.pop("pattern")}]
        rules = [{"maxLength": LONGEST_TO_BACKTRACK}, {"anyOf": matches}]
        schema["allOf"] = [*as_list(schema.get("allOf")), *rules]
    return schema


def without_branching(schema: Schema) -> Schema:
    """The same rule, in a form whose failure is one error.

    The library reports on every branch of a failed `anyOf`, which in a recursive schema doubles the time
    with each level of the argument.
    """
    for keyword in ("anyOf", "oneOf"):
        if options := as_list(schema.pop(keyword, None)):
            others = [each for each in options if each != {"type": "null"}]
            nullable = len(options) == 2 and len(others) == 1
            rule = (
                {"if": {"type": "null"}, "else": others[0]}
                if nullable
                else {"if": {keyword: options}, "else": False}
            )
            schema["allOf"] = [*as_list(schema.get("allOf")), rule]
    return schema
