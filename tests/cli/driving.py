"""Running the real command, in a pipe or in a pseudo-terminal, against a scripted model."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pexpect
import pyte

from toolscript.testing import ScriptedModel

COMMAND = [sys.executable, "-m", "toolscript.cli"]
SHOP = ["--tools", str(Path(__file__).with_name("shop.py")), "--backend", "local"]


def environment():
    names = ("PATH", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "DOCKER_HOST", "TMPDIR", "LD_LIBRARY_PATH")
    kept = {name: os.environ[name] for name in names if name in os.environ}
    return kept | {"HOME": os.getcwd(), "TERM": "xterm-256color", "PYTHONUTF8": "1"}


def toolscript(*arguments, stdin="", **variables):
    done = subprocess.run(
        [*COMMAND, *arguments],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=environment() | variables,
    )
    assert "\x1b" not in done.stdout + done.stderr
    return done


@contextmanager
def serving(monkeypatch, script):
    model = ScriptedModel(script)
    with model.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        yield model


def prices_set():
    path = Path("prices.txt")
    return path.read_text().split() if path.exists() else []


class Session:
    """The command in a pseudo-terminal, seen through a terminal emulator."""

    def __init__(self, *arguments):
        self.screen = pyte.Screen(100, 200)
        self._stream = pyte.Stream(self.screen)
        self._child = pexpect.spawn(
            COMMAND[0], [*COMMAND[1:], *arguments], env=environment(), dimensions=(200, 100), encoding="utf-8"
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._child.close(force=True)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait_for(self, text, count=1):
        try:
            while self.text.count(text) < count:
                self._read()
        except (pexpect.EOF, pexpect.TIMEOUT):
            raise AssertionError(f"{text!r} never came. The screen:\n{self.text}") from None

    def type(self, keys):
        self._child.send(keys)

    def exit_code(self):
        try:
            while True:
                self._read()
        except pexpect.EOF:
            return self._child.wait()

    def _read(self):
        self._stream.feed(self._child.read_nonblocking(65536, timeout=90))
