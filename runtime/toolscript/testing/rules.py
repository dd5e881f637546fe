"""The requests that the Messages API refuses with HTTP 400.

These rules share nothing with the agent, so that a mistake there can't hide itself here.
"""

import base64
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import jsonschema_rs

from toolscript.testing.prompt import PromptBlock
from toolscript.testing.script import Block, blocks_of, turns

Body = dict[str, Any]

MODEL = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d)(?:-(\d))?(?:-\d{8})?")
PROPERTY_KEY = "[a-zA-Z0-9_.-]{1,64}"
FIELDS = {
    "request": "model max_tokens messages system tools tool_choice stream cache_control container "
    "diagnostics inference_geo metadata output_config service_tier speed stop_sequences thinking "
    "context_management compaction mcp_servers thread fallbacks fallback_credit_token billing_policy "
    "resumption server_timeout_minutes",
    "output_config": "effort format task_budget",
    "format": "type schema",
    "message": "role content",
    "text": "type text cache_control citations",
    "thinking": "type thinking signature",
    "tool_use": "type id name input cache_control caller toolset_name",
    "tool_result": "type tool_use_id content is_error status cache_control toolset_name",
    "tool": "type name description input_schema cache_control strict defer_loading input_examples "
    "allowed_callers eager_input_streaming",
    "schema": "$schema $id $ref $defs $comment $anchor definitions type enum const title description default "
    "examples deprecated readOnly writeOnly format pattern minLength maxLength contentEncoding "
    "contentMediaType contentSchema minimum maximum exclusiveMinimum exclusiveMaximum multipleOf items "
    "prefixItems minItems maxItems uniqueItems contains minContains maxContains unevaluatedItems properties "
    "required additionalProperties patternProperties propertyNames minProperties maxProperties "
    "dependentRequired dependentSchemas unevaluatedProperties anyOf oneOf allOf not if then else",
}
NOT_STRICT = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
NOT_STRICT |= {"minLength", "maxLength", "maxItems"}


def missing_fields(body: Body) -> list[str]:
    """The fields that every request needs, and this one lacks. No other rule can be checked without them."""
    return [field for field in ("model", "max_tokens", "messages") if not body.get(field)]


def violations(body: Body, prompt: list[PromptBlock], window: int) -> Iterator[str]:
    """Why the API would refuse this request, if it would."""
    yield from _unknown_fields("request", body)
    yield from _model_rules(body)
    yield from _tool_rules(body)
    yield from _output_rules(body)
    yield from _turn_rules(body)
    yield from _cache_rules(body, prompt)
    for position in prompt:
        if position.level != "tools":
            yield from _block_rules(position.block, body)
    yield from _thinking_rules(body, prompt)
    yield from _image_rules(prompt)
    if prompt[-1].tokens > window:
        yield f"prompt is too long: {prompt[-1].tokens} tokens > {window} maximum"


def _unknown_fields(kind: str, value: Block) -> Iterator[str]:
    for key in value.keys() - set(FIELDS[kind].split()):
        yield f"{kind}.{key}: Extra inputs are not permitted"


def _repeated(what: str, names: Iterable[str]) -> Iterator[str]:
    yield from (f"{what} must be unique: {name}" for name, count in Counter(names).items() if count > 1)


def _model_of(body: Body) -> tuple[str, tuple[int, int]]:
    family, major, minor = MODEL.findall(body["model"])[0]
    return family, (int(major), int(minor or 0))


def _thinking_rules(body: Body, prompt: list[PromptBlock]) -> Iterator[str]:
    """The oldest or the newest thinking may be dropped, but none from between."""
    previous = None
    for position in prompt if _model_of(body)[1] >= (5, 0) else []:
        if position.block.get("type") == "thinking":
            digest, _, earlier = position.block["signature"].partition(".")
            if digest != position.digest or position.block["thinking"] or previous not in (None, earlier):
                yield "A thinking block is bound to a different conversation: something before it changed."
            previous = digest


def _model_rules(body: Body) -> Iterator[str]:
    family, version = _model_of(body)
    thinking = body.get("thinking", {}).get("type")
    always_thinks = version >= {"opus": (5, 5), "sonnet": (5, 6), "haiku": (9, 9)}.get(family, (5, 0))
    unforceable = version >= {"opus": (5, 5), "sonnet": (5, 5), "haiku": (9, 9)}.get(family, (5, 1))
    allowed = {"enabled": version < (4, 7), "adaptive": version > (4, 5), "disabled": not always_thinks}
    if not allowed.get(thinking, True):
        yield f"thinking.type {thinking} is not supported by this model."
    if body.get("tool_choice", {}).get("type") in ("any", "tool") and (unforceable or thinking == "enabled"):
        yield "tool_choice may not force a tool with this model or with manual thinking."
    if body["max_tokens"] <= body.get("thinking", {}).get("budget_tokens", 0):
        yield "max_tokens must be greater than thinking.budget_tokens."
    if body["max_tokens"] > (64_000 if version <= (4, 5) else 128_000):
        yield "max_tokens is over this model's limit."
    last = turns(body)[-1]
    paused = any(block["type"] in ("server_tool_use", "compaction") for block in last["content"])
    if last["role"] == "assistant" and version >= (4, 6) and not paused:
        yield "This model does not support assistant prefill: end with a user message."


def _tool_rules(body: Body) -> Iterator[str]:
    tools, choice = body.get("tools", []), body.get("tool_choice", {})
    names = [tool["name"] for tool in tools if "name" in tool]
    yield from _repeated("Tool names", names)
    yield from (f"Bad tool name: {name!r}" for name in names if not re.fullmatch(r"[\w-]{1,128}", name, re.A))
    if choice and not tools:
        yield "tool_choice needs tools."
    if choice.get("type") == "tool" and choice["name"] not in names:
        yield f"tool_choice names an unknown tool: {choice['name']}"
    if choice.get("type") == "none" and len(choice) > 1:
        yield "tool_choice.none: Extra inputs are not permitted"
    deferred = sum(bool(tool.get("defer_loading")) for tool in tools)
    if deferred > 10_000 or deferred == len(tools) > 0:
        yield "At most 10,000 tools, and never all, may have defer_loading."
    for tool in tools:
        if tool.get("type", "custom") == "custom":
            yield from _unknown_fields("tool", tool)
            schema = tool["input_schema"]
            if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf"}:
                yield "input_schema must be an object, with no oneOf, anyOf or allOf at its root."
            if not jsonschema_rs.meta.is_valid({key: schema[key] for key in schema.keys() - {"$schema"}}):
                yield "input_schema is invalid: it must match JSON Schema draft 2020-12."
            for part in _parts(schema):
                yield from _unknown_fields("schema", part)
                for key in part.get("properties", ()):
                    if not re.fullmatch(PROPERTY_KEY, key):
                        yield f"Property keys should match pattern '^{PROPERTY_KEY}$': {key!r}"


def _output_rules(body: Body) -> Iterator[str]:
    """Structured output: a reply's format and the strict tools, which share their limits."""
    config = body.get("output_config") or {}
    yield from _unknown_fields("output_config", config)
    schemas = [tool["input_schema"] for tool in body.get("tools", []) if tool.get("strict")]
    if len(schemas) > 20:
        yield "At most 20 tools may be strict."
    if (wanted := config.get("format")) is not None:
        yield from _unknown_fields("format", wanted)
        if wanted.get("type") != "json_schema" or not isinstance(wanted.get("schema"), dict):
            yield "output_config.format needs the type json_schema, and a schema."
            return
        schemas.append(wanted["schema"])
        for part in _parts(wanted["schema"]):
            yield from _unknown_fields("schema", part)
    yield from _strict_rules(schemas)


def _strict_rules(schemas: list[Block]) -> Iterator[str]:
    parts = [part for schema in schemas for part in _parts(schema)]
    optional = sum(len(part.get("properties", {}).keys() - part.get("required", [])) for part in parts)
    unions = sum("anyOf" in part or isinstance(part.get("type"), list) for part in parts)
    if optional > 24 or unions > 16:
        yield "Strict schemas may have at most 24 optional and 16 union parameters in all."
    for part in parts:
        is_open = part.get("type") == "object" and part.get("additionalProperties") is not False
        if is_open or part.keys() & NOT_STRICT or part.get("minItems", 0) > 1:
            yield "A strict schema needs additionalProperties false, and takes no bounds."
        if not part.get("$ref", "#").startswith("#") or re.search(r"\(\?<?[=!]", part.get("pattern", "")):
            yield "A strict schema takes no external $ref and no lookaround."
    if any(_is_recursive(schema, schema, ["#"]) for schema in schemas):
        yield "A strict schema may not be recursive."


def _is_recursive(schema: Block, root: Block, path: list[str]) -> bool:
    references = [part["$ref"] for part in _parts(schema | {"$defs": {}}) if "$ref" in part]
    named = {f"#/$defs/{name}": part for name, part in root.get("$defs", {}).items()}
    return any(ref in path or _is_recursive(named.get(ref, {}), root, [*path, ref]) for ref in references)


def _parts(schema: Any) -> Iterator[Block]:
    """A schema and all those inside it."""
    if isinstance(schema, dict):
        yield schema
        single = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
        named = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
        inner = [schema.get(key) for key in single]
        inner += [part for key in ("anyOf", "oneOf", "allOf", "prefixItems") for part in schema.get(key, [])]
        inner += [part for key in named for part in schema.get(key, {}).values()]
        for part in inner:
            yield from _parts(part)


def _turn_rules(body: Body) -> Iterator[str]:
    for message in body["messages"]:
        yield from _unknown_fields("message", message)
        if message["role"] not in ("user", "assistant", "system"):
            yield f"Unexpected role: {message['role']}"
        if not message["content"]:
            yield "A message must have content."
        elif message["role"] == "assistant" and "thinking" in blocks_of(message["content"])[-1]["type"]:
            yield "An assistant message may not end in thinking."
    ids: list[str] = []
    waiting: dict[str, Block] = {}
    on_server: set[str] = set()
    for turn in turns(body):
        content = turn["content"]
        if turn["role"] == "user":
            yield from _answer_rules(content, waiting, bool(on_server))
        waiting = {block["id"]: block for block in content if block["type"] == "tool_use"}
        ids += [block["id"] for block in content if block["type"] == "tool_use"]
        on_server |= {block["id"] for block in content if block["type"] == "server_tool_use"}
        on_server -= {block.get("tool_use_id") for block in content}
    yield from (f"tool_use {id} has no tool_result in the next message." for id in waiting)
    yield from _repeated("tool_use ids", ids)


def _answer_rules(content: list[Block], waiting: dict[str, Block], server_pending: bool) -> Iterator[str]:
    results = [block for block in content if block["type"] == "tool_result"]
    answered = [result["tool_use_id"] for result in results]
    yield from _repeated("tool_result ids", answered)
    yield from (f"tool_use {id} has no tool_result in the next message." for id in waiting.keys() - answered)
    if content[: len(results)] != results:
        yield "tool_result blocks must come first in their message."
    if server_pending and len(content) > len(results):
        yield "Only tool_result blocks may follow while a server tool is pending."
    for result in results:
        if result["tool_use_id"] not in waiting:
            yield f"tool_result {result['tool_use_id']} has no tool_use in the previous message."
        elif result.get("toolset_name") != waiting[result["tool_use_id"]].get("toolset_name"):
            yield "A tool_result must echo the toolset_name of its tool_use."


def _block_rules(block: Block, body: Body) -> Iterator[str]:
    if block["type"] in FIELDS:
        yield from _unknown_fields(block["type"], block)
    if block["type"] == "text" and not block["text"].strip():
        yield "Text blocks must not be empty."
    if block["type"] == "tool_reference":
        names = (tool.get("name") for tool in body.get("tools", []))
        if block["tool_name"] not in names:
            yield f"tool_reference names an unknown tool: {block['tool_name']}"
    if block["type"] == "tool_result":
        yield from _result_rules(block, body)


def _result_rules(result: Block, body: Body) -> Iterator[str]:
    content = blocks_of(result.get("content") or [])
    if result.get("is_error") and {block["type"] for block in content} != {"text"}:
        yield "With is_error, content must be text and not empty."
    if "status" in result and "is_error" in result:
        yield "status and is_error cannot be sent together."
    if result.get("status") == "running" and all(t.get("type") != "wait_20261101" for t in body["tools"]):
        yield "status running needs the wait_20261101 tool."
    for block in content:
        if "cache_control" in block:
            yield "cache_control may not be set inside tool_result.content."
        yield from _block_rules(block, body)


def _cache_rules(body: Body, prompt: list[PromptBlock]) -> Iterator[str]:
    marks = [position.block.get("cache_control") for position in prompt] + [body.get("cache_control")]
    ttls = [mark.get("ttl", "5m") for mark in marks if mark]
    if len(ttls) > 4:
        yield "At most 4 blocks may have cache_control."
    if ttls != sorted(ttls):
        yield "A 1h cache_control may not follow a 5m one."


def _image_rules(prompt: list[PromptBlock]) -> Iterator[str]:
    blocks = [position.block for position in prompt]
    blocks += [b for r in blocks if r.get("type") == "tool_result" for b in blocks_of(r.get("content", []))]
    images = [block["source"].get("data", "") for block in blocks if block.get("type") == "image"]
    longest_side = 2000 if len(images) > 20 else 8000
    if len(images) > 100:
        yield "A request may hold at most 100 images."
    for data in images:
        if len(data) > 10_000_000 or _longest_side(data) > longest_side:
            yield f"An image is over 10 MB or {longest_side} pixels."


def _longest_side(data: str) -> int:
    """In pixels, or 0 where that can't be read."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(data))) as image:
            return max(image.size)
    except (OSError, ValueError):
        return 0
