"""The command's output: results on stdout and all else on stderr, with untrusted control codes escaped."""

import json
import logging
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.text import Text

from toolscript.cli.exits import exit_on_error, explain
from toolscript.observe.text import visible

_SLOW_STOP_SECONDS = 0.5
_WAITING = "Stopping. Waiting for any write that has begun to finish. Press Ctrl-C again to leave at once."


def plain(text: object, style: str = "") -> Text:
    """Text from a tool, a program or the model, safe to hand to rich."""
    return Text(visible(str(text)), style)


def error_data(error: BaseException) -> dict[str, str]:
    """An error as it appears in JSON output."""
    return {"kind": type(error).__name__, "message": str(error)}


class Terminal:
    """Writes a command's result to `stdout`, and what a person watches to `stderr`."""

    def __init__(self, stdout: TextIO, stderr: TextIO, *, as_json: bool = False) -> None:
        self.as_json = as_json
        self.console = _console(stderr)
        self.partial_result: dict[str, Any] = {}
        """What was done before the error that is on its way, for the JSON that reports it."""
        self._stdout = stdout
        self._lock = threading.Lock()
        self._held: list[RenderableType] | None = None

    def say(self, message: RenderableType) -> None:
        """Show something beside the result. Lines of text are left whole, for the terminal to wrap."""
        with self._lock:
            if self._held is not None:
                self._held.append(message)
                return
        self.console.print(message, soft_wrap=isinstance(message, Text))

    def result(self, shown: str | RenderableType, data: object) -> None:
        """Write `data` as a line of JSON if that was asked for, else `shown`."""
        if self.as_json:
            print(json.dumps(data, default=str), file=self._stdout, flush=True)
        elif not isinstance(shown, str):
            console = _console(self._stdout)
            with console.capture() as capture:
                console.print(shown)
            print(*map(str.rstrip, capture.get().splitlines()), sep="\n", file=self._stdout, flush=True)
        elif shown:
            print(visible(shown).removesuffix("\n"), file=self._stdout, flush=True)

    def error(self, error: BaseException) -> None:
        self.say(plain(explain(error), "red"))
        self.result("", self.partial_result | {"error": error_data(error)})
        self.partial_result = {}

    @contextmanager
    def deferring_output(self) -> Iterator[None]:
        """Delay what is said, so that no output can push a question off the screen or imitate it."""
        held: list[RenderableType] = []
        self._held = held
        try:
            yield
        finally:
            with self._lock:
                self._held = None
            for message in held:
                self.say(message)


@contextmanager
def open_terminal(as_json: bool) -> Iterator[Terminal]:
    """Take over the process's output for good, and turn the block's errors into a message and an exit code.

    Whatever else writes to stdout, be it a tool, a C library or an exit handler, lands on stderr.
    """
    stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    terminal = Terminal(stdout, sys.stderr, as_json=as_json)
    sys.stdout, sys.stderr = _RedirectedStream(sys.stdout, terminal), _RedirectedStream(sys.stderr, terminal)
    logger = logging.getLogger("toolscript")
    logger.addHandler(_LogHandler(terminal))
    logger.propagate = False
    warnings.filterwarnings("ignore", "toolscript (fell back|saved no job)")  # These are logged as well.
    with stdout, exit_on_error(terminal.error):
        yield terminal


@contextmanager
def explaining_a_slow_stop(terminal: Terminal) -> Iterator[None]:
    """If the block goes on after Ctrl-C, say why. It sets no signal handler, since the library sets its own."""
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    ended = threading.Event()

    def wait_for_ctrl_c() -> None:
        while (number := signals.recv(1)) and number[0] != signal.SIGINT:
            pass
        if not ended.wait(_SLOW_STOP_SECONDS):
            terminal.say(plain(_WAITING, "yellow"))

    thread = threading.Thread(target=wait_for_ctrl_c, daemon=True)
    thread.start()
    before = signal.set_wakeup_fd(wakeup.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        ended.set()
        with signals, wakeup:
            wakeup.shutdown(socket.SHUT_WR)
            thread.join()


def _console(stream: TextIO) -> Console:
    # A pipe has no width to fit, and a table that is wrapped can't be searched.
    width = None if stream.isatty() else 200
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


class _RedirectedStream:
    """Stands in for a standard stream, and passes what tools print to the terminal, a line at a time."""

    def __init__(self, stream: TextIO, terminal: Terminal) -> None:
        self._stream = stream
        self._terminal = terminal
        self._unended: list[str] = []

    def write(self, text: str) -> int:
        lines, newline, rest = text.rpartition("\n")
        if newline:
            begun, self._unended = self._unended, []
            self._terminal.say(plain("".join(begun) + lines))
        if rest:
            self._unended.append(rest)
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        if self._unended:
            self.write("\n")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _LogHandler(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.WARNING)
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
        self._terminal.say(plain(f"Warning: {record.getMessage()}{cause}", "yellow"))
