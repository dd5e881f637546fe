"""One container, from its creation to its removal."""

import os
import secrets
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from toolscript.backends.docker.attached import Attached
from toolscript.backends.docker.engine import as_unavailable, explanation, open_api
from toolscript.backends.supervised import printable, settings_for
from toolscript.errors import SandboxUnavailable
from toolscript.limits import Limits
from toolscript_guest.supervisor.control import Channel, SocketChannel

FOLDER = "/tmp"

_SOCKET = "/run/toolscript.sock"
_SUPERVISOR_MEMORY = 64 << 20
_SUPERVISOR_THREADS = 4  # Its main thread, one that waits and two that watch; a relay adds two.
_CPU_PERIOD, _LEAST_CPU_QUOTA = 100_000, 1000
_BLOCK = 4096
_WAIT_SECONDS = 60


class NoImage(SandboxUnavailable):
    """The engine lacks the image."""


class NoSocket(SandboxUnavailable):
    """The container can't reach a socket of this process."""


class Container:
    """A `Supervisor` in a container. With `mount`, its link is a unix socket; else attached stdio."""

    def __init__(self, image: str, limits: Limits, runtime: str | None, mount: bool) -> None:
        self._name = f"toolscript-{secrets.token_hex(8)}"
        self._link: socket.socket | None = None
        folder = os.path.join(tempfile.gettempdir(), self._name)
        with as_unavailable(), _janitor(self._name, folder), ExitStack() as starting, ExitStack() as undo:
            self._api = undo.enter_context(open_api())
            listener = starting.enter_context(_listen(folder)) if mount else None
            undo.callback(self._remove)
            self._create(image, limits, runtime, listener.getsockname() if listener else None)
            self._attached = Attached(self._api, self._name)
            undo.callback(self._attached.close)
            self._api.start(self._name)
            if listener:
                self._link = self._accept(listener)
                self.channel: Channel = SocketChannel(self._link)
            else:
                self.channel = Channel(self._attached.read, self._attached.socket.sendall)
            self._undo = undo.pop_all()

    def hang_up(self) -> None:
        self._attached.hang_up()
        if self._link:
            with suppress(OSError):
                self._link.shutdown(socket.SHUT_RDWR)

    def destroy(self) -> str:
        if self._link:
            self._link.close()
        self._undo.close()
        return self._attached.errors.decode(errors="replace")

    def _create(self, image: str, limits: Limits, runtime: str | None, path: str | None) -> None:
        from docker.errors import APIError, NotFound

        try:
            self._api.create_container(
                image,
                name=self._name,
                entrypoint=["python3", "-X", "utf8", "-m", "toolscript_guest"],
                command=[_SOCKET if path else "stdio"],
                user="65534:65534",
                working_dir="/",
                stdin_open=True,
                network_disabled=True,
                use_config_proxy=False,
                labels={"toolscript.host": str(os.getpid())},
                host_config=self._api.create_host_config(runtime=runtime, **_confinement(limits, path)),
            )
        except NotFound as error:
            raise NoImage(f"The image {image} has gone. Run `toolscript build-image`.") from error
        except APIError as error:
            if path and path in explanation(error):
                raise _no_socket(explanation(error)) from error
            raise

    def _accept(self, listener: socket.socket) -> socket.socket:
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            selector.register(self._attached.socket, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select(_WAIT_SECONDS)]
        if listener in ready:
            link = listener.accept()[0]
            link.setblocking(True)
            return link
        self._attached.socket.settimeout(1)
        with suppress(EOFError, OSError):
            self._attached.read(1)
        raise _no_socket(printable(self._attached.errors.decode(errors="replace")) or "it never connected")

    def _remove(self) -> None:
        # A conflict means that the engine is removing it already.
        with suppress(OSError):
            try:
                self._api.remove_container(self._name, force=True, v=True)
            except OSError as error:
                if getattr(error, "status_code", None) == 409:
                    self._api.wait(self._name, timeout=_WAIT_SECONDS, condition="removed")


def _confinement(limits: Limits, socket_path: str | None) -> dict[str, Any]:
    settings = settings_for(limits, FOLDER)
    # Files count as the container's memory. The supervisor holds programs to their own share.
    memory = settings.memory + settings.disk + _SUPERVISOR_MEMORY
    files = f"size={max(settings.disk, _BLOCK)},nr_inodes={settings.disk // _BLOCK + 16},mode=1777"
    mount = {"Type": "bind", "Source": socket_path, "Target": _SOCKET, "ReadOnly": True}
    return {
        "auto_remove": True,
        "init": False,
        "network_mode": "none",
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "mem_limit": memory,
        "memswap_limit": memory,
        "cpu_period": _CPU_PERIOD,
        "cpu_quota": max(int(min(limits.cpus, 1024) * _CPU_PERIOD), _LEAST_CPU_QUOTA),
        "pids_limit": settings.threads + _SUPERVISOR_THREADS + (0 if socket_path else 2),
        "tmpfs": {FOLDER: files},
        "shm_size": 8 << 20,
        "sysctls": {"kernel.shm_rmid_forced": "1"},  # Shared segments go with the worker that made them.
        "log_config": {"type": "none"},
        "mounts": [mount] if socket_path else [],
    }


def _no_socket(reason: str) -> NoSocket:
    return NoSocket(f"The container can't reach this process's socket: {reason}. Use Docker(link='stdio').")


@contextmanager
def _listen(folder: str) -> Iterator[socket.socket]:
    """Only the socket is mounted. Any user may connect to it, but no other can enter its folder."""
    with ExitStack() as stack:
        try:
            os.mkdir(folder, 0o700)
            stack.callback(shutil.rmtree, folder)
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(path := os.path.join(folder, "link"))
            os.chmod(path, 0o666)
            listener.listen(1)
        except OSError as error:
            raise _no_socket(str(error)) from error
        yield listener


@contextmanager
def _janitor(container: str, folder: str) -> Iterator[None]:
    script = Path(__file__).with_name("janitor.py")
    with subprocess.Popen(
        [sys.executable, "-I", "-S", script, container, folder, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as janitor:
        try:
            yield
        finally:
            janitor.kill()
