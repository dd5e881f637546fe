import json
from pathlib import Path

import pytest

from tests.cli.driving import serving, toolscript
from toolscript.testing import HttpError

FILES = {
    "empty.py": "",
    "broken.py": "import os\nos.environ['NO_SUCH_SETTING']\n",
    "fine.py": "def ping() -> str:\n    return 'pong'\n",
    "cases.toml": '[[case]]\nname = "a"\nanswer = 2\n',
    "servers.json": "{",
}


def message_of(done):
    [message] = done.stderr.splitlines()
    assert message.startswith("Error: ")
    return message


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run Hello", "ANTHROPIC_API_KEY"),
        ("run Hello --tools broken.py", "broken.py, line 2: KeyError: 'NO_SUCH_SETTING'"),
        ("mcp --tools broken.py", "broken.py, line 2"),
        ("eval cases.toml", "case 1, task: Field required"),
        ("exec empty.py --tools fine.py --allow pnig --backend local", "'pnig' matches no tool"),
        ("exec empty.py --mcp-config servers.json", "servers.json"),
        ("exec empty.py --file-as ../up fine.py", "plain file name"),
        ("exec latin.py", "not UTF-8"),
        ("run Hello --report fine.py/run.html", "fine.py"),
    ],
)
def test_a_users_mistake_gets_one_message(arguments, said):
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("latin.py").write_bytes(b"print('\xe9')")
    done = toolscript(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert said in message_of(done)


@pytest.mark.parametrize(
    ("flags", "said"), [([], "key"), (["--model", "claude-nonesuch"], "claude-nonesuch")]
)
def test_a_bad_key_or_an_unknown_model_gets_one_message(monkeypatch, flags, said):
    with serving(monkeypatch, lambda request: HttpError(401, "invalid x-api-key")):
        done = toolscript("run", "Hello", "--mode", "classic", "--json", *flags)
    assert done.returncode == 3
    assert said in message_of(done)
    assert said in json.loads(done.stdout)["error"]["message"]


@pytest.mark.parametrize("arguments", ["eval --min passd=1", "eval --min passed=90", "eval --max cost=nan"])
def test_a_bad_threshold_is_refused(arguments):
    done = toolscript(*arguments.split())
    assert done.returncode == 2
    assert "Invalid value" in done.stderr
