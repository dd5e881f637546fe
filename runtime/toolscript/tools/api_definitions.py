"""Tools as the Messages API takes them: JSON schemas in the subset that it accepts."""

import json
from graphlib import CycleError, TopologicalSorter
from typing import Any

import jsonschema_rs

from toolscript.errors import ToolDefinitionError
from toolscript.tools.describe.json_values import rows_of
from toolscript.tools.describe.schemas import (
    HOLD_NAMED,
    HOLD_UNNAMED,
    Schema,
    all_within,
    as_list,
    as_schema,
    fields_of,
    rewrite,
)
from toolscript.tools.describe.type_text import printable
from toolscript.tools.tool import Tool

# The newest models refuse keywords that aren't JSON Schema's own.
STANDARD = {
    *(HOLD_NAMED | HOLD_UNNAMED) - {"additionalItems"},
    *("$ref", "$anchor", "type", "enum", "const", "title", "description", "default", "examples"),
    *("format", "pattern", "minLength", "maxLength", "contentEncoding", "contentMediaType"),
    *("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *(
        "required",
        "dependentRequired",
        "minProperties",
        "maxProperties",
        "deprecated",
        "readOnly",
        "writeOnly",
    ),
}
NOT_AT_THE_ROOT = ("$ref", "allOf", "anyOf", "oneOf")


def api_definition(tool: Tool, name: str) -> dict[str, Any]:
    """The tool's entry in a request's `tools`, under `name`."""
    if tool.definition is not None:
        return tool.definition
    schema = rewrite(flattened(tool.api_keys.schema()), standard)
    definition = {"name": name, "description": printable(tool.description), "input_schema": schema}
    if tool.strict:
        definition |= {"input_schema": strict_schema(tool.name, schema), "strict": True}
    if tool.examples:
        keys = {each.alias: each.key for each in tool.interface.parameters}
        definition["input_examples"] = [
            tool.api_keys.to_api({keys.get(key, key): as_json(value) for key, value in example.items()})
            for example in tool.examples
        ]
    return definition


def as_json(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, fallback=rows_of)


def flattened(schema: Schema) -> Schema:
    """The schema as one object, which the API demands. Calls are still checked against the original."""
    flat = {"type": "object", "properties": {}, **schema} | {"type": "object"}
    if any(keyword in schema for keyword in NOT_AT_THE_ROOT):
        fields = fields_of(schema, schema)
        flat = {keyword: value for keyword, value in flat.items() if keyword not in NOT_AT_THE_ROOT}
        required = [key for key in fields.schemas if key in fields.required]
        flat |= {"properties": fields.schemas, "required": required}
    return flat


def standard(schema: Schema) -> Schema:
    """One level of a schema in draft 2020-12, with nothing that the API or its JSON encoder would refuse."""
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", True)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if "definitions" in schema:
        schema["$defs"] = as_schema(schema.pop("definitions")) | as_schema(schema.get("$defs"))
    for key, rule in as_schema(schema.pop("dependencies", None)).items():
        keyword = "dependentRequired" if isinstance(rule, list) else "dependentSchemas"
        schema[keyword] = as_schema(schema.get(keyword)) | {key: rule}
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = schema["$ref"].replace("#/definitions/", "#/$defs/")
    if isinstance(schema.get("description"), str):
        schema["description"] = printable(schema["description"])
    kept = {
        keyword: value
        for keyword, value in schema.items()
        if keyword in STANDARD and (keyword in HOLD_NAMED or keyword in HOLD_UNNAMED or can_be_sent(value))
    }
    if jsonschema_rs.meta.is_valid(kept):
        return kept
    # An older draft ignores a keyword that it doesn't know, whatever its value.
    return {
        keyword: value for keyword, value in kept.items() if jsonschema_rs.meta.is_valid({keyword: value})
    }


def can_be_sent(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        return False
    return True


def strict_schema(tool: str, schema: Schema) -> Schema:
    """The schema in the subset that the API can enforce. Rules outside it move into descriptions."""
    from anthropic import transform_schema

    try:
        check_enforceable(schema)
        return transform_schema(schema)
    except (ValueError, TypeError) as error:
        raise ToolDefinitionError(
            f"Tool {tool!r} can't be strict: {str(error).rstrip('.')}. "
            "Give each value a fixed shape, or drop strict=True."
        ) from None


def check_strict_limits(definitions: list[dict[str, Any]]) -> None:
    """Raise `ToolDefinitionError` if these strict tools are more than one request may hold."""
    parts = [part for each in definitions for part in all_within(each.get("input_schema"))]
    optional = sum(len(part.get("properties", {}).keys() - part.get("required", ())) for part in parts)
    unions = sum("anyOf" in part or isinstance(part.get("type"), list) for part in parts)
    for what, count, most in [
        ("strict tools", len(definitions), 20),
        ("optional parameters in strict tools", optional, 24),
        ("union parameters in strict tools", unions, 16),
    ]:
        if count > most:
            raise ToolDefinitionError(
                f"The API takes at most {most} {what}, and there are {count}. Drop strict=True from some: "
                "every call is checked against its tool's schema anyway."
            )


def check_enforceable(root: Schema) -> None:
    """Raise `ValueError` for a schema that strict mode can't express."""
    for schema in all_within(root):
        is_object = "object" in (as_list(schema.get("type")) or [schema.get("type")])
        # The SDK would close such an object, and the model could then send only an empty one.
        if is_object and (schema.get("additionalProperties") or "properties" not in schema):
            raise ValueError("it takes a dict with keys of any name")
    sorter = TopologicalSorter({"#": references({**root, "$defs": {}})})
    for name, schema in root.get("$defs", {}).items():
        sorter.add(f"#/$defs/{name}", *references(schema))
    try:
        sorter.prepare()
    except CycleError:
        raise ValueError("it takes a recursive type") from None


def references(schema: Schema) -> list[str]:
    return [part["$ref"] for part in all_within(schema) if "$ref" in part]
