"""The code that only Windows runs, against stand-ins for its modules."""

import asyncio
import runpy
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from toolscript import SandboxUnavailable
from toolscript.backends.docker import attachment, engine
from toolscript.cli import keyboard


class PipeError(Exception):
    """As `pywintypes.error`, which is no `OSError`."""


@pytest.fixture
def as_windows(monkeypatch):
    engine.faults()  # The client must be imported as what this machine is.
    monkeypatch.setitem(sys.modules, "pywintypes", SimpleNamespace(error=PipeError))
    monkeypatch.setattr(engine, "sys", SimpleNamespace(platform="win32"))


@pytest.mark.skipif(sys.platform == "win32", reason="there, every test imports the real thing")
def test_the_host_imports_nothing_that_only_unix_has():
    code = """
import ast, importlib, pathlib, sys, toolscript, toolscript_tools
unix = {"fcntl", "resource", "termios", "pwd", "grp", "tty", "pty"}
for package in (toolscript, toolscript_tools):
    root = pathlib.Path(package.__file__).parent
    for path in root.rglob("*.py"):
        if path.stem != "__main__" and "ray" not in path.relative_to(root).parts[:-1] or path.stem == "worker_files":
            importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
for name, module in list(sys.modules.items()):
    if name.startswith("toolscript") and module.__file__:
        for node in ast.parse(pathlib.Path(module.__file__).read_bytes()).body:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            assert unix.isdisjoint([*names, getattr(node, "module", None)]), name
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_pipes_error_is_an_unavailable_sandbox(as_windows):
    with pytest.raises(SandboxUnavailable, match="pipe has been ended"), engine.as_unavailable():
        raise PipeError("The pipe has been ended.")


class Pipe:
    """As the client's `NpipeSocket`: it writes in part, and reads safely only into a buffer. It answers "hello"."""

    def __init__(self, data):
        self.data, self.written, self.closed = data, b"", threading.Event()
        self._asked = threading.Event()
        self._response = SimpleNamespace(close=lambda: None)

    def settimeout(self, seconds):
        pass

    def recv_into(self, space):
        assert self._asked.wait(30)
        if not self.data:
            raise PipeError("The pipe has been ended.")
        space[:3], self.data = self.data[:3], self.data[3:]
        return 3

    def send(self, data):
        if self.closed.is_set():
            raise RuntimeError("Can not reuse socket after connection was closed.")
        self.written += data[:2]
        if self.written == b"hello":
            self._asked.set()
        return len(data[:2])

    def close(self):
        self.closed.set()


def test_a_named_pipe_carries_the_streams_and_ends_as_a_socket_does(as_windows):
    pipe = Pipe(b"\2\0\0\0\0\0\0\4oops\1\0\0\0\0\0\0\1!")
    with attachment.Attachment(SimpleNamespace(base_url="http+docker://localnpipe"), lambda: pipe) as streams:
        streams.sendall(b"hello")
        assert (streams.recv(10), streams.errors, streams.recv(1)) == (b"!", b"oops", b"")
    assert pipe.closed.wait(30)


@pytest.mark.parametrize(("typed", "line"), [("1,4\b3\r", "1,3\n"), ("\xe0H\by\r", "y\n"), ("y\x1a", "")])
def test_an_approval_is_read_from_the_console(monkeypatch, typed, line):
    keys = list("y\r")
    console = SimpleNamespace(kbhit=lambda: bool(keys), getwch=lambda: keys.pop(0), putwch=lambda key: None)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "msvcrt", console)
        patch.setattr(sys, "platform", "win32")
        windows = SimpleNamespace(**runpy.run_path(keyboard.__file__))

    async def answer():
        windows.discard_typed()
        asyncio.get_running_loop().call_later(0.05, keys.extend, typed)
        return await windows.read_line()

    assert asyncio.run(answer()) == line
