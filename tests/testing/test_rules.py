import base64
import io
import json

import PIL.Image
import pytest

from toolscript.testing import ScriptedModel

TEXT = {"type": "text", "text": "Hello"}
USE = {"type": "tool_use", "id": "a", "name": "add", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "3"}
SERVER_USE = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
MARK = {"cache_control": {"type": "ephemeral"}}
ADD = {"name": "add", "input_schema": {"type": "object"}}


def history(*turns):
    roles = ["user", "assistant"] * (len(turns) + 1)
    return {"messages": [{"role": r, "content": c} for r, c in zip(roles, [[TEXT], *turns], strict=False)]}


def picture(side, kind="PNG"):
    file = io.BytesIO()
    PIL.Image.new("RGB", (side, 1)).save(file, kind)
    return {"type": "image", "source": {"type": "base64", "data": base64.b64encode(file.getvalue()).decode()}}


def schema(**keywords):
    return {"tools": [ADD | {"input_schema": {"type": "object"} | keywords}]}


def strict(**properties):
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return {"tools": [ADD | {"strict": True, "input_schema": closed}]}


def formatted(**properties):
    closed = strict(**properties)["tools"][0]["input_schema"]
    return {"output_config": {"format": {"type": "json_schema", "schema": closed}}}


def send(change):
    model = ScriptedModel(["Hi."], window=50_000)
    body = {"model": "claude-sonnet-5-6", "max_tokens": 9, "tools": [ADD]} | history() | change
    return model.respond("/v1/messages", json.dumps(body).encode()).status, "".join(model.rejections)


REFUSED = [
    (history([USE], [TEXT]), "has no tool_result"),
    (history([USE], [TEXT, RESULT]), "must come first"),
    (history([TEXT], [RESULT]), "has no tool_use"),
    (history([USE], [RESULT], [USE], [RESULT]), "ids must be unique"),
    (history([SERVER_USE, USE], [RESULT, TEXT]), "server tool is pending"),
    (history([USE | {"toolset_name": "computer"}], [RESULT]), "echo the toolset_name"),
    (history([TEXT]), "prefill"),
    (history([TEXT], []), "must have content"),
    (history([TEXT], [TEXT | {"text": " "}]), "must not be empty"),
    (history([TEXT | {"parsed_output": None}], [TEXT]), "Extra inputs"),
    (history([{"type": "redacted_thinking", "data": "x"}], [TEXT]), "end in thinking"),
    (history([USE], [RESULT | {"is_error": True, "content": ""}]), "With is_error"),
    (history([USE], [RESULT | {"is_error": True, "content": [picture(9)]}]), "With is_error"),
    (history([USE], [RESULT | {"is_error": True, "status": "failed"}]), "cannot be sent together"),
    (history([USE], [RESULT | {"status": "running"}]), "wait_20261101"),
    (history([USE], [RESULT | {"content": [TEXT | MARK]}]), "inside tool_result"),
    (history([USE], [RESULT | {"content": [{"type": "tool_reference", "tool_name": "x"}]}]), "unknown tool"),
    (history([TEXT], [picture(8001)]), "8000 pixels"),
    (history([TEXT], [picture(2001)] * 21), "2000 pixels"),
    (history([TEXT], [TEXT | MARK] * 4) | MARK, "At most 4"),
    (history([TEXT], [TEXT | MARK]) | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, "1h"),
    (history([TEXT], [TEXT | {"text": "x" * 300_000}]), "prompt is too long"),
    ({"tools": [ADD, ADD]}, "names must be unique"),
    ({"tools": [ADD | {"name": "docs.find"}]}, "Bad tool name"),
    ({"tools": [ADD | {"defer_loading": True}]}, "never all"),
    ({"tools": [ADD | {"strict": True}]}, "strict schema"),
    (strict(a={"minimum": 1}), "no bounds"),
    (strict(a={"pattern": "(?!x)"}), "lookaround"),
    (strict(a={"$ref": "#"}), "recursive"),
    (strict(**{f"a{n}": {} for n in range(25)}), "24 optional"),
    (formatted(a={"type": "object"}), "additionalProperties false"),
    (formatted(a={"type": "string", "maxLength": 9}), "takes no bounds"),
    (formatted(a={"type": "array", "minItems": 2}), "takes no bounds"),
    (formatted(a={"$ref": "#"}), "may not be recursive"),
    (formatted(a={"nullable": True}), "nullable"),
    (formatted(**{f"a{n}": {"type": ["string", "null"]} for n in range(17)}), "16 union"),
    (formatted(**{f"a{n}": {} for n in range(13)}) | strict(**{f"b{n}": {} for n in range(12)}), "in all"),
    ({"output_config": {"format": {"type": "json_object"}}}, "json_schema"),
    ({"output_config": {"schema": {}}}, "output_config.schema"),
    (schema(type="array"), "must be an object"),
    (schema(anyOf=[]), "at its root"),
    (schema(properties={"a": {"x-order": 1}}), "x-order"),
    (schema(properties={"$top": {}}), "Property keys"),
    (schema(properties={"a": {"items": {"properties": {"x" * 65: {}}}}}), "Property keys should"),
    (schema(properties=[]), "draft 2020-12"),
    (history([TEXT], [picture(8001, "JPEG")]), "or 8000 pixels"),
    ({"messages": []}, "messages: Field required"),
    ({"max_tokens": None}, "max_tokens: Field required"),
    ({"messages": [{"role": "tool", "content": "3"}]}, "Unexpected role"),
    ({"temperature": 0}, "temperature"),
    ({"thinking": {"type": "enabled"}}, "not supported"),
    ({"thinking": {"type": "disabled"}}, "not supported"),
    ({"thinking": {"type": "adaptive"}, "model": "claude-haiku-4-5"}, "not supported"),
    ({"tool_choice": {"type": "any"}}, "may not force"),
    ({"tool_choice": {"type": "any"}, "thinking": {"type": "enabled"}, "model": "claude-haiku-4-5"}, "force"),
]


@pytest.mark.parametrize(("change", "reason"), REFUSED, ids=[reason for _, reason in REFUSED])
def test_a_request_that_the_api_refuses_gets_400(change, reason):
    status, rejection = send(change)
    assert status == 400 and reason in rejection


@pytest.mark.parametrize(
    "change",
    [
        history([USE], [RESULT, TEXT]),
        history([SERVER_USE, USE], [RESULT]),
        history([SERVER_USE]),
        strict(a={"type": "string"}),
        formatted(a={"enum": ["yes", "no"]}, b={"type": ["string", "null"]}),
        {"output_config": {"effort": "low"}},
        {"messages": history()["messages"] * 2},
        schema(properties={"x-id": {"type": "string"}}),
        {"tool_choice": {"type": "tool", "name": "add"}, "model": "claude-sonnet-4-6"},
    ],
)
def test_its_valid_neighbour_is_answered(change):
    assert send(change) == (200, "")


def test_an_unknown_model_is_not_found():
    assert send({"model": "claude-sonet"}) == (404, "model: claude-sonet")
