"""`toolscript mcp`, as a real child process under the SDK's client."""

import asyncio
import base64
import json
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult, ErrorData, Implementation

from tests.mcp.starting import LIBRARY
from toolscript.dispatch.permissions import ApprovalRequest
from toolscript.mcp.server import ApprovalForm

COMMAND = ["-m", "toolscript.cli", "mcp", "--backend", "local"]
TOOLS = ["--tools", str(Path(__file__).with_name("office_tools.py"))]
YES = ElicitResult(action="accept", content={"approve": True})


class User:
    """A person at an MCP client, who gives `reply` to every question."""

    def __init__(self):
        self.reply, self.questions, self.progress, self.garbage = YES, [], [], []

    @contextmanager
    def connected(self, folder, *flags, mode="auto", asks=True, name="a client"):
        server = StdioServerParameters(command=sys.executable, args=[*COMMAND, *TOOLS, *flags], cwd=folder)
        client = Client(
            server,
            client_info=Implementation(name=name, version="1"),
            mode=mode,
            elicitation_callback=self._answer if asks else None,
            message_handler=self._note,
        )
        with (
            start_blocking_portal() as self.portal,
            self.portal.wrap_async_context_manager(client) as self.client,
        ):
            yield self

    def run(self, code):
        call = partial(
            self.client.call_tool, "run_python", {"code": code}, progress_callback=self._progressed
        )
        return self.portal.call(call)

    def sent(self):
        return json.loads(
            self.run("import json\nprint(json.dumps(await take_sent()))").content[0].text.split("\n")[0]
        )

    async def _answer(self, context, params):
        self.questions.append(params.message)
        return self.reply

    async def _progressed(self, progress, total, message):
        self.progress.append(message)

    async def _note(self, message):
        if isinstance(message, Exception):
            self.garbage.append(message)


@pytest.fixture(scope="module", params=["auto", "legacy"])
def connected(request, tmp_path_factory):
    with User().connected(tmp_path_factory.mktemp("client"), mode=request.param) as user:
        yield user


@pytest.fixture
def user(connected):
    connected.reply, connected.questions = YES, []
    yield connected
    assert connected.garbage == []


def test_the_one_tool_shows_the_stubs(user):
    [tool] = user.portal.call(user.client.list_tools).tools
    assert (tool.name, tool.input_schema["required"]) == ("run_python", ["code"])
    assert "def send(to: str)" in tool.description


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_claude_code_gets_the_stubs_where_it_does_not_cut_them(tmp_path, mode):
    with User().connected(tmp_path, mode=mode, name="claude-code") as user:
        [tool] = user.portal.call(user.client.list_tools).tools
    assert tool.description.startswith("Run a Python program") and len(tool.description) <= 2048
    assert "def send(to: str)" in tool.input_schema["properties"]["code"]["description"]


def test_many_calls_of_one_tool_do_not_hide_another_from_the_user():
    async def message():
        notes = [ApprovalRequest("note", {"text": "x" * 100}, "write")] * 1000
        return ApprovalForm([*notes, ApprovalRequest("erase", {"path": "all"}, "destructive")]).form.message

    assert "erase {'path': 'all'}" in asyncio.run(message())


def test_variables_persist_and_a_failure_is_an_error(user):
    failed = user.run("answer = 42\n1 / 0")
    assert failed.is_error
    assert "ZeroDivisionError" in failed.content[0].text
    assert "42" in user.run("answer").content[0].text
    assert user.portal.call(user.client.call_tool, "run_python", {}).is_error


def test_files_and_pictures_come_back(user):
    result = user.run("from PIL import Image\nshow(Image.new('RGB', (2, 2)))\nopen('a.txt', 'w').write('hi')")
    _, files, picture = result.content
    assert Path(files.text.splitlines()[1]).read_text() == "hi"
    assert base64.b64decode(picture.data).startswith(b"\x89PNG")


def test_progress_is_reported(user):
    user.run("await think.map([{}] * 8)")
    assert any(line.startswith("think: ") and line.endswith("of 8 calls") for line in user.progress)


def test_many_writes_ask_once_and_run_once(user):
    result = user.run("await send.map([{'to': f'p{n}'} for n in range(200)])\nawait shred('a\\nb')")
    assert not result.is_error
    first, second = user.questions
    assert "200 × 'send' (write)" in first
    assert "send {'to': 'p199'}" in first
    assert second.endswith(r"shred {'name': 'a\nb'}")
    assert user.sent() == [*(f"p{n}" for n in range(200)), "a\nb"]


@pytest.mark.parametrize(
    "reply",
    [
        ElicitResult(action="decline"),
        ElicitResult(action="cancel", content={"approve": True}),
        ElicitResult(action="accept", content={}),
        ElicitResult(action="accept", content={"approve": "yes", "always": True}),
    ],
)
def test_anything_but_a_yes_denies(user, reply):
    user.reply = reply
    assert "Denied" in user.run("await shred('deed')").content[0].text
    assert user.sent() == []


def test_a_client_that_fails_to_ask_runs_no_write_and_goes_on(user):
    user.reply = ErrorData(code=-32603, message="The window broke.")
    try:
        said = user.run("await shred('deed')").content[0].text
    except Exception as error:  # In the newer protocol the client gives up, and the server is not told.
        said = str(error)
    assert "The window broke" in said
    assert user.sent() == []


def test_always_and_the_limit_on_questions(tmp_path):
    with User().connected(tmp_path) as user:
        user.reply = ElicitResult(action="accept", content={"approve": True, "always": True})
        user.run("await send('a')\nawait send('b')")
        assert (len(user.questions), user.sent()) == (1, ["a", "b"])
        assert ".map" in user.run("for n in range(11):\n    await shred(str(n))").content[0].text
        assert user.sent() == [str(n) for n in range(10)]


def test_a_client_without_elicitation_is_told_how_to_allow(tmp_path):
    servers = {"library": {"command": LIBRARY[0], "args": LIBRARY[1:]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    with User().connected(tmp_path, "--mcp-config", "mcp.json", "--allow", "list-books", asks=False) as user:
        assert "--allow send" in user.run("await send('a')").content[0].text
        assert "list-books" in user.run("await list_books()").content[0].text
        assert user.sent() == []


def test_a_bad_rule_ends_it_before_it_serves():
    ended = subprocess.run(
        [sys.executable, *COMMAND, *TOOLS, "--allow", "snd"], capture_output=True, input=b""
    )
    assert (ended.returncode != 0, ended.stdout) == (True, b"")
    assert b"matches no tool" in ended.stderr
