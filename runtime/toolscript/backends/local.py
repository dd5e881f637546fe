"""The local backend: a child process whose workers lock themselves with Landlock and seccomp."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from toolscript.backends.contents import (
    GUEST,
    can_be_copied,
    contents,
    loader_environment,
    write_bytecode,
)
from toolscript.backends.distributions import notable_modules
from toolscript.backends.interface import Enclosure
from toolscript.backends.supervised import Supervised, settings_for
from toolscript.errors import SandboxUnavailable
from toolscript.events import Listener
from toolscript.limits import Limits
from toolscript_guest.supervisor.control import Channel, SocketChannel
from toolscript_guest.supervisor.disk import remove_tree

# The guest's folder comes last, so that nothing beside it can stand in for a standard module.
_MAIN = "import sys; sys.path.append(sys.argv.pop()); import toolscript_guest.__main__"
_LOADER_CACHE = "/etc/ld.so.cache"
_EXIT_SECONDS = 30


class Local:
    """Needs no root, daemon or user namespace. It refuses to start if a part of the lock is missing."""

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

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Enclosure:
        write_bytecode(emit)
        files = contents(tuple(packages))
        links = {f"stdlib/{name}": str(path) for name, path in files.stdlib.items()}
        links |= {f"packages/{name}": str(path) for name, path in files.packages.items()}
        links[f"packages/{GUEST.name}"] = str(GUEST)
        readable = (*map(str, [*files.libraries.values(), *files.data]), _LOADER_CACHE)
        # The supervisor makes the folder, so that it never exists without a process that will remove it.
        folder = os.path.join(os.path.realpath(tempfile.gettempdir()), f"toolscript-{secrets.token_hex(8)}")
        settings = settings_for(limits, folder)._replace(links=links, readable=readable)
        return Supervised(_Child(folder), settings)


class _Child:
    """A `Supervisor` in a process of this machine."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._link, theirs = socket.socketpair()
        self._link.setblocking(True)
        theirs.setblocking(True)
        self.channel: Channel = SocketChannel(self._link)
        with theirs:
            try:
                self._process = _spawn(theirs.fileno())
            except OSError as error:
                self._link.close()
                raise SandboxUnavailable(
                    f"The local backend can't start {sys.executable}: {error}"
                ) from error

    def hang_up(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def destroy(self) -> str:
        self._link.close()
        try:
            last_words = self._process.communicate(timeout=_EXIT_SECONDS)[1]
        except subprocess.TimeoutExpired:
            self._process.kill()
            last_words = self._process.communicate()[1]
        remove_tree(self._folder)
        return last_words.decode(errors="replace")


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
