"""A shell on the host, outside the sandbox, and rules that spare the asking for plain commands."""

import asyncio
import os
import re
import shlex
import signal
from collections.abc import Mapping
from contextlib import suppress
from subprocess import DEVNULL
from typing import Any, cast

from typing_extensions import TypedDict

from toolscript import Rule, Tool, UsageError, tool
from toolscript_tools.folder import Folder

MAX_OUTPUT_BYTES = 1_000_000
_INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "TMPDIR", "USER")

# Only text that the shell takes literally: no operator, redirection, expansion, glob, escape or comment.
_PLAIN_WORDS = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*'|"[^"$`\\]*")+""")


class Completed(TypedDict):
    exit_code: int
    stdout: str
    stderr: str


def shell_tool(
    folder: str | os.PathLike[str] = ".", *, env: Mapping[str, str] | None = None, timeout: float = 60
) -> Tool:
    """Return the tool `run_shell`, which asks before each command, unless `allow_commands` covers it.

    A command starts in `folder` but has all the user's rights. Of the host's environment it gets only the
    basics, such as PATH and HOME, and `env`.
    """
    start_in = Folder(folder).root

    @tool(effect="destructive", timeout=timeout)
    async def run_shell(command: str) -> Completed:
        """Run a command with /bin/sh on the user's machine. Check `exit_code`. Nothing it starts outlives it."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        transport, process = await asyncio.get_running_loop().subprocess_shell(
            _Process,
            command,
            stdin=DEVNULL,
            cwd=start_in,
            env={**inherited, **(env or {})},
            start_new_session=True,
        )
        try:
            return await process.completed
        finally:
            if transport.get_returncode() is None:
                process.kill_group()
            transport.close()

    return run_shell


def allow_commands(*commands: str) -> Rule:
    """Return a rule that lets `run_shell` run these commands unasked. A last word `*` allows any arguments.

    Only a single command of plain or quoted words can match, so nothing can be chained to it.
    """
    patterns = [(_words(command.removesuffix(" *")), command.endswith(" *")) for command in commands]
    if not patterns or not all(words for words, _ in patterns):
        raise UsageError(
            f"allow_commands takes plain commands, such as 'git status' or 'ls *', but got {commands!r}."
        )

    def matches(arguments: Mapping[str, Any]) -> bool:
        given = _words(arguments["command"])
        return any(words == (given[: len(words)] if more else given) for words, more in patterns)

    return Rule("run_shell", when=matches)


def _words(command: str) -> list[str]:
    return shlex.split(command) if _PLAIN_WORDS.fullmatch(command) else []


class _Process(asyncio.SubprocessProtocol):
    """Keeps the start of each output, and ends the shell's whole group when the shell ends."""

    def __init__(self) -> None:
        self.completed: asyncio.Future[Completed] = asyncio.get_running_loop().create_future()
        self._kept = {1: bytearray(), 2: bytearray()}
        self._sizes = {1: 0, 2: 0}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept[fd] += data[: MAX_OUTPUT_BYTES - len(self._kept[fd])]
        self._sizes[fd] += len(data)

    def process_exited(self) -> None:
        self.kill_group()

    def connection_lost(self, exc: Exception | None) -> None:
        code = self._transport.get_returncode()
        if code is not None and not self.completed.done():
            self.completed.set_result(Completed(exit_code=code, stdout=self._text(1), stderr=self._text(2)))

    def kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), signal.SIGKILL)

    def _text(self, fd: int) -> str:
        cut = self._sizes[fd] - len(self._kept[fd])
        return self._kept[fd].decode(errors="replace") + (f"\n[{cut:,} more bytes were cut]" if cut else "")
