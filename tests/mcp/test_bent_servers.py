"""Servers that bend the protocol in ways that other clients put up with."""

import json
import sys
from contextlib import closing

import httpx2
import pytest

from tests.agent.shop import classic
from tests.mcp import bent
from tests.ready_tools.calling import caller
from toolscript import MCPServer, Sandbox, ServerError, ToolError, UsageError

TEXT = {"type": "string"}


def listed(name, **fields):
    return {"name": name, "inputSchema": {"type": "object", "properties": {"word": TEXT}}} | fields


def spec_of(*tools, **spec):
    return {"pages": {"first": {"tools": [*tools, listed("echo")]}}} | spec


def command(spec):
    return [sys.executable, bent.__file__, json.dumps(spec)]


def calling(spec):
    return closing(caller([MCPServer(command=command(spec))]))


def text(words):
    return {"type": "text", "text": words}


def test_a_flaw_with_a_plain_meaning_is_mended_and_any_other_costs_only_its_tool(caplog):
    mended = [
        listed("php", inputSchema={"type": "object", "properties": [], "required": {}}),
        listed(
            "nested", inputSchema={"properties": {"filter": {"type": "object", "properties": []}, "any": []}}
        ),
        listed(
            "nulls", inputSchema={"properties": None, "required": None}, description=None, annotations=None
        ),
        listed("swagger", inputSchema={"properties": {"word": TEXT | {"required": True}}}),
        listed("hints", annotations=["read"]),
        listed("output", outputSchema={"type": "array"}),
        {"name": "bare"},
    ]
    broken = [
        listed("a_list", inputSchema={"type": "array"}),
        listed("a_word", inputSchema="none"),
        listed("no_such_type", inputSchema={"properties": {"a": {"type": "whole"}}}),
        listed(7),
        "junk",
    ]
    with calling(spec_of(*mended, *broken)) as call:
        assert [call(name) for name in ("php", "nulls", "hints", "output", "bare")] == [{}] * 5
        assert call("nested", filter={"a": 1}, any=2) == {"filter": {"a": 1}, "any": 2}
        with pytest.raises(ToolError, match="word is missing"):
            call("swagger")
        for name in ("a_list", "a_word", "no_such_type"):
            assert any(name in line and "left out" in line for line in caplog.messages)
            with pytest.raises(ToolError):
                call(name)


@pytest.mark.parametrize(
    "pages",
    [
        {"first": (["a"], "2"), "2": (["b"], "2")},
        {"first": (["a"], "2"), "2": (["b"], "3"), "3": (["a"], "4")},
        {"first": (["a"], ""), "": (["b"], None)},
        {"first": (["a", "b"], ""), "": (["a", "b"], "")},
        {"first": (["a", "b"], "")},
        {"first": ([], "2"), "2": ([], "3"), "3": (["a", "b"], None)},
    ],
    ids=["repeats", "starts over", "empty with a page", "empty is none", "empty is refused", "empty pages"],
)
def test_a_listing_ends_with_every_tool_once(pages):
    pages = {at: {"tools": list(map(listed, names)), "nextCursor": to} for at, (names, to) in pages.items()}
    with MCPServer(command=command({"pages": pages})) as server:
        assert [tool.name for tool in server.tools()] == ["a", "b"]


def test_a_server_that_exits_unless_it_is_first_sent_initialize():
    with calling(spec_of(wants_initialize=True)) as call:
        assert call("echo", word="hi") == {"word": "hi"}


@pytest.mark.parametrize(
    "handshake",
    [
        {"capabilities": {"tools": [], "logging": [], "prompts": True}},
        {"capabilities": []},
        {"serverInfo": {"name": "bent", "version": 2}},
        {"serverInfo": None, "protocolVersion": "2024-11-05"},
    ],
)
def test_a_flawed_handshake_does_no_harm(handshake):
    with calling(spec_of(handshake=handshake)) as call:
        assert call("echo", word="hi") == {"word": "hi"}


def test_a_server_with_no_tools_has_none():
    with MCPServer(command=command({"pages": {}, "handshake": {"capabilities": {}}})) as server:
        assert server.tools() == []


RECORD = {"type": "object", "properties": {"page": {"type": "integer"}}}
COUNTS = {"type": "object", "additionalProperties": {"type": "integer"}}


@pytest.mark.parametrize(
    ("content", "structured", "schema", "value"),
    [
        ([text("Boilers.")], {"page": 4}, None, {"page": 4, "_text": "Boilers."}),
        ([text('{"page": 4}'), text("Boilers.")], {"page": 4}, RECORD, {"page": 4, "_text": "Boilers."}),
        ([text('{\n "page": 4\n}')], {"page": 4}, None, {"page": 4}),
        ([text("Boilers.")], {"body": "Boilers."}, None, {"body": "Boilers."}),
        ([text("One person.")], {"ada": 4}, COUNTS, {"ada": 4}),
        (None, {"page": 4}, None, {"page": 4}),
        ([text("Done.") | {"annotations": None}], [], None, "Done."),
        ([{"type": "json", "json": [1]}], None, None, {"type": "json", "json": [1]}),
    ],
)
def test_all_of_a_result_arrives(content, structured, schema, value):
    result = {"content": content, "structuredContent": structured, "isError": None}
    with calling(spec_of(listed("read", outputSchema=schema), result=result)) as call:
        assert call("read") == value


def test_text_beside_a_reported_error_leaves_it_an_error():
    result = {"content": [text("Sorry.")], "structuredContent": {"error": "No such account"}}
    with calling(spec_of(result=result)) as call, pytest.raises(ToolError, match="No such account"):
        call("echo")


def test_instructions_reach_the_model_in_both_modes_within_a_bound():
    server = MCPServer(command=command(spec_of(instructions="Amounts are in cents.\n\x1b" + "x" * 9000)))
    with server, Sandbox([server], backend="local") as box:
        description = box.tool_definition["description"]
        _, [request] = classic(["Done."], [server])
    assert "# The server 'bent' says of its tools:\n# Amounts are in cents.\n#  xxx" in description
    assert "x" * 4000 not in description and "Amounts are in cents." in request.body["system"][0]["text"]


def test_a_lost_session_that_gets_400_is_replaced_and_the_call_runs_once():
    with bent.over_http(spec_of()) as server, closing(caller([MCPServer(url=server.url)])) as call:
        call("echo", word="before")
        server.session = "two"
        call("echo", word="after")
    assert server.calls == [{"word": "before"}, {"word": "after"}]


@pytest.mark.parametrize("status", [400, 401, 403, 429])
def test_a_write_that_is_turned_away_has_failed_and_can_be_sent_later(status):
    with bent.over_http(spec_of()) as server, closing(caller([MCPServer(url=server.url)])) as call:
        server.refusal = status
        with pytest.raises(ToolError, match=f"HTTP {status}") as refusal:
            call("echo", word="pay")
        server.refusal = None
        call("echo", word="pay")
    assert server.calls == [{"word": "pay"}] and "unknown" not in str(refusal.value)


class Renewing(httpx2.Auth):
    """Takes the next token when one is refused, as an OAuth provider does."""

    def __init__(self, *tokens):
        self.tokens = list(tokens)

    def auth_flow(self, request):
        request.headers["authorization"] = f"Bearer {self.tokens[0]}"
        if (yield request).status_code == 401:
            del self.tokens[0]
            request.headers["authorization"] = f"Bearer {self.tokens[0]}"
            yield request


def test_auth_signs_each_request_and_renews_a_token_between_calls():
    with bent.over_http(spec_of()) as server:
        server.token = "old"
        with pytest.raises(ServerError, match="HTTP 401"):
            MCPServer(url=server.url).open()
        with closing(caller([MCPServer(url=server.url, auth=Renewing("old", "new"))])) as call:
            call("echo", word="one")
            server.token = "new"
            call("echo", word="two")
    assert server.calls == [{"word": "one"}, {"word": "two"}]


def test_a_write_has_only_failed_if_no_new_token_can_be_had():
    auth = Renewing("old")
    with bent.over_http(spec_of()) as server, closing(caller([MCPServer(url=server.url, auth=auth)])) as call:
        server.token = "new"
        with pytest.raises(ToolError, match="signing in failed") as failure:
            call("echo", word="pay")
        auth.tokens = ["new"]
        call("echo", word="pay")
    assert server.calls == [{"word": "pay"}] and "unknown" not in str(failure.value)


def test_a_write_that_ran_before_auth_raised_is_not_sent_again():
    class Late(httpx2.Auth):
        def auth_flow(self, request):
            yield request
            if b"tools/call" in request.content:
                raise RuntimeError("The answer's signature is wrong.")

    with (
        bent.over_http(spec_of()) as server,
        closing(caller([MCPServer(url=server.url, auth=Late())])) as call,
    ):
        for _ in range(2):
            with pytest.raises(ToolError, match="Outcome unknown"):
                call("echo", word="pay")
    assert server.calls == [{"word": "pay"}]


@pytest.mark.parametrize(
    "options", [{"url": "https://example.test", "auth": "hunter2"}, {"command": ["x"], "auth": Renewing()}]
)
def test_auth_of_the_wrong_kind_or_in_the_wrong_place_is_refused(options):
    with pytest.raises(UsageError, match="auth") as raised:
        MCPServer(**options)
    assert "hunter2" not in str(raised.value)


def test_a_bad_entry_of_a_config_costs_only_itself(caplog):
    program, *arguments = command(spec_of())
    entries = {
        "older": {"type": "sse", "url": "https://example.test/sse"},
        "keyless": {"command": "x", "env": {"KEY": "${UNSET}"}},
        "gone": {"command": "./no-such-server"},
        "good": {"command": program, "args": arguments},
    }
    with closing(caller(MCPServer.from_config({"mcpServers": entries}))) as call:
        assert call("echo", word="hi") == {"word": "hi"}
    for name, line in zip(["older", "keyless", "gone"], caplog.messages, strict=True):
        assert name in line and "left out" in line
    with pytest.raises(ServerError, match="no-such-server"):
        caller(MCPServer.from_config({"mcpServers": {"gone": entries["gone"]}}))
