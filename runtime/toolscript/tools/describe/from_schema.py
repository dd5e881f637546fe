"""The `Interface` of a tool that a JSON schema describes. Its function gets JSON values, under the schema's keys.

Validation fetches nothing from the network, and takes bounded time whatever the arguments.
"""

import copy
import json
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jsonschema_rs

from toolscript.errors import ToolDefinitionError
from toolscript.tools.describe.callables import required_keywords
from toolscript.tools.describe.error_text import bad_arguments, brief, clipped, path_text, unknown
from toolscript.tools.describe.interface import Interface, Keywords, Parameter
from toolscript.tools.describe.json_values import NotJSON, to_object, whole_as_int
from toolscript.tools.describe.names import Aliases, identifier
from toolscript.tools.describe.schemas import Schema, as_list, fields_of, rewrite

DRAFTS = (jsonschema_rs.validator_for, jsonschema_rs.Draft7Validator, jsonschema_rs.Draft4Validator)
LINEAR = jsonschema_rs.RegexOptions()
BACKTRACKING = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
NEEDS_BACKTRACKING = re.compile(r"\(\?<?[=!]|\\[1-9k]")
LONGEST_TO_BACKTRACK = 4096


def describe_schema(function: Callable[..., Any], takes: Schema, returns: Schema | None) -> Interface:
    """Raises `ToolDefinitionError` if `takes` is not a valid schema of an object."""
    takes, returns = rewrite(takes, with_null_spelt_out), rewrite(returns, with_null_spelt_out)
    validator = compile_schema(takes)
    kind = takes.get("type", "object")
    if kind != "object" and "object" not in as_list(kind):
        raise ToolDefinitionError(
            'its input_schema must have "type": "object", with a property per argument.'
        )
    fields = fields_of(takes, takes)
    aliases = Aliases(identifier)
    aliases.add(fields.schemas)
    parameters = [
        Parameter(key, aliases.of[key], schema, key in fields.required)
        for key, schema in fields.schemas.items()
    ]
    parameters.sort(key=lambda each: not each.required)
    # JSON Schema allows unlisted keys by default, but here one is a slip that the tool would silently ignore.
    takes_others = not parameters if fields.others is None else fields.others is not False
    check = SchemaCheck(takes, validator, parameters, takes_others, required_keywords(function))
    return Interface(function, check.validate, parameters, takes_others, takes, returns, check.with_defaults)


def with_null_spelt_out(schema: Schema) -> Schema:
    """OpenAPI's `nullable: true`, as JSON Schema says it."""
    if schema.pop("nullable", None) is not True:
        return schema
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}:
        outer = ("title", "description", "default", "$defs", "definitions")
        notes = {keyword: schema.pop(keyword) for keyword in outer if keyword in schema}
        return notes | {"anyOf": [schema, {"type": "null"}]}
    if "type" in schema and "null" not in (kinds := as_list(schema["type"]) or [schema["type"]]):
        schema["type"] = [*kinds, "null"]
    if (choices := as_list(schema.get("enum"))) and None not in choices:
        schema["enum"] = [*choices, None]
    return schema


class SchemaCheck:
    """Validates one tool's arguments."""

    def __init__(
        self,
        schema: Schema,
        validator: jsonschema_rs.Validator,
        parameters: list[Parameter],
        takes_others: bool,
        function_requires: set[str],
    ) -> None:
        self.schema = schema
        self.is_valid = validator.is_valid
        self.parameters = {each.key: each for each in parameters}
        self.takes_others = takes_others
        self.keys = self.parameters.keys()
        self.defaults = {each.key: each.schema["default"] for each in parameters if "default" in each.schema}
        # A default is for the model to read. Sent, it would overwrite a field that nobody gave.
        self.defaults_sent = {key: value for key, value in self.defaults.items() if key in function_requires}

    def validate(self, keywords: Keywords) -> Keywords:
        arguments = dict(keywords) if keywords.keys() <= self.keys else self.with_own_keys(keywords)
        for value in arguments.values():
            kind = type(value)
            # Text and everyday integers are JSON already; skipping the conversion saves half of the time.
            if kind is not str and not (kind is int and -(2**63) < value < 2**63):
                arguments = self.as_json(arguments)
                break
        if not self.accepts(arguments):
            raise bad_arguments([self.problem(arguments)])
        return self.filled(arguments, self.defaults_sent) if self.defaults_sent else arguments

    def accepts(self, arguments: Keywords) -> bool:
        try:
            return self.is_valid(arguments)
        except ValueError:
            raise bad_arguments(["text must be valid Unicode, with no lone surrogate"]) from None

    @cached_property
    def key_of(self) -> dict[str, str]:
        return {each.alias: key for key, each in self.parameters.items()}

    def with_own_keys(self, keywords: Keywords) -> Keywords:
        arguments = {}
        for name, value in keywords.items():
            key = self.key_of.get(name, name)
            if key not in self.keys and not (self.takes_others and isinstance(key, str)):
                raise bad_arguments([unknown(name, list(self.key_of))])
            if key in arguments:
                raise bad_arguments([f"{key} is given twice"])
            arguments[key] = value
        return arguments

    @cached_property
    def integers(self) -> list[str]:
        kinds = {key: each.schema.get("type") for key, each in self.parameters.items()}
        return [key for key, kind in kinds.items() if kind in ("integer", ["integer", "null"])]

    def as_json(self, arguments: Keywords) -> Keywords:
        try:
            converted = to_object(arguments, 0)
        except NotJSON as error:
            raise bad_arguments([f"{path_text(error.path)} {error}"]) from None
        # JSON Schema counts 3.0 as an integer, and pandas turns a column of integers with blanks into floats.
        for key in self.integers:
            if key in converted:
                converted[key] = whole_as_int(converted[key])
        return converted

    def with_defaults(self, arguments: Keywords) -> Keywords:
        return self.filled(arguments, self.defaults) if self.defaults else arguments

    def filled(self, arguments: Keywords, defaults: Keywords) -> Keywords:
        """The arguments with those of the defaults that the schema itself accepts: many say `null` of a string."""
        for key, default in defaults.items():
            if key not in arguments:
                value = copy.deepcopy(default) if isinstance(default, list | dict) else default
                if self.is_valid(more := {**arguments, key: value}):
                    arguments = more
        return arguments

    @cached_property
    def explainer(self) -> jsonschema_rs.Validator:
        return compile_schema(rewrite(self.schema, without_branching))

    def problem(self, arguments: Keywords) -> str:
        try:
            self.explainer.validate(arguments)
        except jsonschema_rs.ValidationError as error:
            return self.error_message(error)
        except ValueError:
            pass
        return "they don't fit the tool's signature"

    def error_message(self, error: jsonschema_rs.ValidationError) -> str:
        path, details = list(error.instance_path), error.kind.as_dict()
        if error.kind.name == "required":
            return f"{self.path_text([*path, details['property']])} is missing"
        where, got = self.path_text(path), brief(error.instance)
        optional = len(path) == 1 and path[0] in self.keys and not self.parameters[str(path[0])].required
        if optional and error.instance is None:
            return f"{where} can't be None: leave it out instead"
        if error.kind.name == "falseSchema" and not path:
            return "together they fit none of the forms that the tool allows"
        if error.kind.name == "falseSchema":
            return f"{where} fits none of the forms allowed there (got {got})"
        if error.kind.name == "anyOf":
            return f"{where} doesn't match its pattern (got {got})"
        if error.schema_path[-1:] == ["uniqueItems"]:
            return f"{where} must not repeat an item"
        rule = details.get("unexpected") or next(iter(details.values()), True)
        if error.kind.name == "type":
            return f"{where} must be of type {' or '.join(map(str, as_list(rule)))} (got {got})"
        if error.kind.name in ("additionalProperties", "unevaluatedProperties"):
            return f"{where} has the unknown key {brief(as_list(rule)[0])}"
        return f"{where} must satisfy {error.kind.name}: {clipped(repr(rule), 250)} (got {got})"

    def path_text(self, path: list[Any]) -> str:
        if path and path[0] in self.keys:
            path = [self.parameters[path[0]].alias, *path[1:]]
        return path_text(path)


class UniqueItems:
    """The keyword `uniqueItems`. The library's own check takes quadratic time on integers that round to one float."""

    def __init__(self, parent_schema: Schema, value: Any, schema_path: list[str | int]) -> None:
        self.applies = value is True

    def validate(self, instance: Any) -> None:
        if self.applies and isinstance(instance, list):
            items = json.loads(json.dumps(instance), parse_float=lambda text: whole_as_int(float(text)))
            if len({json.dumps(each, sort_keys=True) for each in items}) < len(items):
                raise ValueError("its items must all differ")


def compile_schema(schema: Schema) -> jsonschema_rs.Validator:
    """A validator, for the newest draft that the schema is valid in. Raises `ToolDefinitionError`."""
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
