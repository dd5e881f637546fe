import json
from contextlib import closing

import pytest

from tests.mcp.starting import LIBRARY
from tests.ready_tools.calling import caller
from toolscript import MCPServer, UsageError


def test_the_usual_file_gives_working_servers(tmp_path, monkeypatch):
    monkeypatch.setenv("INTERPRETER", LIBRARY[0])
    entries = {
        "books": {"command": "${INTERPRETER}", "args": [f"${{UNSET:-{LIBRARY[1]}}}"], "env": {"PORT": 1}},
        "web": {"type": "http", "url": "https://example.test/mcp", "trusted": True, "timeoutSeconds": 5},
        "off": {"command": "${UNSET}", "disabled": True},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": entries}), encoding="utf-8-sig")
    books, web = MCPServer.from_config("mcp.json")
    assert (books.trusted, web.name, web.trusted, web.timeout) == (False, "web", True, 5)
    with closing(caller([books])) as call:
        assert (books.name, call("pid")["tool"]) == ("books", "pid")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, "at a: .*either a command"),
        ({"command": "x", "url": "https://example.test"}, "either a command"),
        ({"command": "x", "args": "hunter2"}, r"a\.args"),
        ({"command": "x", "env": {"KEY": "hunter2${UNSET}"}}, "UNSET is not set"),
        ({"command": "x", "trusted": "no"}, r"a\.trusted"),
        ({"url": "example.test/hunter2"}, "full address"),
        ({"url": "https://example.test", "headers": {"Key": "hunter2\n"}}, "one line"),
        ({"url": "https://example.test", "type": "sse"}, r"a\.type"),
        ("x", "at a"),
    ],
)
def test_a_bad_entry_is_named_and_its_values_are_not(entry, message):
    with pytest.raises(UsageError, match=message) as raised:
        MCPServer.from_config({"mcpServers": {"a": entry}})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"), [(None, "can't be read"), ("{", "not valid JSON"), ("[]", "looks like")]
)
def test_a_bad_file_says_why(tmp_path, text, message):
    if text:
        (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        MCPServer.from_config("mcp.json")


def test_a_command_is_a_list():
    with pytest.raises(UsageError, match="list of strings"):
        MCPServer(command="uvx mcp-server-time")
