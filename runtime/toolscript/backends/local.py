"""The local backend: a child process whose workers lock themselves with Landlock and seccomp."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from toolscript.backends.distributions import notable_modules
from toolscript.backends.forks import keep_from_forks, no_fork
from toolscript.backends.interface import Environment
from toolscript.backends.python_files import (
    GUEST,
    can_be_copied,
    loader_environment,
    python_files,
    write_bytecode,
)
from toolscript.backends.supervisor import SupervisedEnvironment, settings_for
from toolscript.errors import SandboxUnavailable
from toolscript.events import Listener
from toolscript.limits import Limits
from toolscript_guest.supervisor.channel import Channel, SocketChannel
from toolscript_guest.supervisor.disk import remove_tree

# The guest's folder comes last, so that nothing beside it can stand in for a standard module.
_MAIN = "import sys; sys.path.append(sys.argv.pop()); import toolscript_guest.__main__"
_LOADER_CACHE = "/etc/ld.so.cache"
_EXIT_SECONDS = 30


class Local:
    """Runs programs in a child process that is locked with Landlock and seccomp. It is `backend="local"`.

    It needs Linux with the GNU C library, but no root, daemon or user namespace. If the kernel lacks a part
    of the lock, it raises `SandboxUnavailable` and runs nothing.
    """

    name = "local"
    enforces = (
        "Landlock on files, a seccomp allow-list with no network or new processes, no capabilities, no host "
        "variables; a supervisor watches memory, threads and disk."
    )

    def __init__(self) -> None:
        if not can_be_copied():
            raise SandboxUnavailable("The local backend needs Linux with the GNU C library. Use Docker here.")

    def importable(self, packages: Sequence[str]) -> list[str]:
        return notable_modules(packages)

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Environment:
        write_bytecode(emit)
        files = python_files(tuple(packages))
        links = {f"stdlib/{name}": str(path) for name, path in files.stdlib.items()}
        links |= {f"packages/{name}": str(path) for name, path in files.packages.items()}
        links[f"packages/{GUEST.name}"] = str(GUEST)
        readable = (*map(str, [*files.libraries.values(), *files.data]), _LOADER_CACHE)
        # The supervisor makes the folder, so that it never exists without a process that will remove it.
        folder = os.path.join(os.path.realpath(tempfile.gettempdir()), f"toolscript-{secrets.token_hex(8)}")
        settings = settings_for(limits, folder)._replace(links=links, readable=readable)
        return SupervisedEnvironment(_SupervisorProcess(folder), settings)


class _SupervisorProcess:
    """A `SupervisorHandle` for a child process."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        with no_fork:
            self._link, theirs = socket.socketpair()
            keep_from_forks(self._link).setblocking(True)
            theirs.setblocking(True)
            try:
                with theirs:
                    self._process = _spawn(theirs.fileno())
            except OSError as error:
                self._link.close()
                raise SandboxUnavailable(
                    f"The local backend can't start {sys.executable}: {error}"
                ) from error
        self.channel: Channel = SocketChannel(self._link)

    def attach(self) -> None:
        """The channel brings each worker's socket."""

    def disconnect(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def destroy(self) -> str:
        self._link.close()
        try:
            stderr = self._process.communicate(timeout=_EXIT_SECONDS)[1]
        except subprocess.TimeoutExpired:
            self._process.kill()
            stderr = self._process.communicate()[1]
        remove_tree(self._folder)
        return stderr.decode(errors="replace")


def _spawn(link: int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-X", "utf8", "-c", _MAIN, str(link), str(GUEST.parent)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=[link],
        env=loader_environment(),
        cwd="/",
        umask=0o022,
        start_new_session=True,
    )
