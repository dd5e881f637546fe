"""Tools that a JSON schema describes. Their functions get JSON values, under the schema's own keys."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import jsonschema_rs

from toolscript.errors import ToolDefinitionError

from .callables import required_keywords
from .interface import Interface, Keywords, Parameter
from .json_values import NotJSON, to_object, whole_as_int
from .mistakes import bad_arguments, brief, clipped, place, unknown
from .names import Aliases, identifier
from .schema_validators import compile_schema, without_branching
from .schemas import Schema, as_list, fields_of, rewrite


def describe_schema(function: Callable[..., Any], takes: Schema, returns: Schema | None) -> Interface:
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
            raise bad_arguments([f"{place(error.path)} {error}"]) from None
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
            return self.in_words(error)
        except ValueError:
            pass
        return "they don't fit the tool's signature"

    def in_words(self, error: jsonschema_rs.ValidationError) -> str:
        path, details = list(error.instance_path), error.kind.as_dict()
        if error.kind.name == "required":
            return f"{self.place([*path, details['property']])} is missing"
        where, got = self.place(path), brief(error.instance)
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

    def place(self, path: list[Any]) -> str:
        if path and path[0] in self.keys:
            path = [self.parameters[path[0]].alias, *path[1:]]
        return place(path)
