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
from functools import partial
from pathlib import Path
from typing import Any

from toolscript.backends.docker.attachment import Attachment
from toolscript.backends.docker.engine import (
    Engine,
    as_unavailable,
    cannot_limit,
    explanation,
    faults,
    open_api,
)
from toolscript.backends.forks import keep_from_forks, no_fork
from toolscript.backends.supervisor import printable, settings_for
from toolscript.errors import SandboxUnavailable
from toolscript.limits import Limits
from toolscript_guest.supervisor.channel import Channel, SocketChannel

FOLDER = "/tmp"

_SOCKET = "/run/toolscript.sock"
_STREAMS = ("stdin", "stdout", "stderr", "stream")
_SUPERVISOR_MEMORY = 64 << 20
_LENDER = ["python3", "-S", "-m", "toolscript_guest.supervisor.streams"]
# Its main thread, one that waits and two that monitor. The lender adds one, as does counting files under Podman.
_SUPERVISOR_THREADS = 4
_GVISOR_MEMORY, _GVISOR_THREADS = 64 << 20, 128  # Its kernel runs inside the container's limits.
_CPU_PERIOD, _LEAST_CPU_QUOTA = 100_000, 1000
_BLOCK = 4096
_WAIT_SECONDS = 60
# Unless it is told otherwise, Podman gives a container two more writable folders, the host's subscription keys
# and the host's proxy settings.
_PODMAN_FOLDERS = ("/run", "/var/tmp", "/run/secrets")
_PODMAN_VARIABLES = [f"{kind}_proxy" for kind in ("http", "https", "ftp", "no")]
_LIMITS = {"Memory": "memory", "CpuQuota": "cpu", "PidsLimit": "pids"}


class NoImage(SandboxUnavailable):
    """The engine lacks the image."""


class Container:
    """A `SupervisorHandle` for a container.

    The channel is a mounted unix socket. Or else it is the container's standard streams, and each worker's link is
    those of a process of its own, so that no call is relayed.
    """

    def __init__(self, engine: Engine, image: str, limits: Limits, runtime: str | None, mount: bool) -> None:
        self._name = f"toolscript-{secrets.token_hex(8)}"
        self._link: socket.socket | None = None
        self._lender: Attachment | None = None
        folder = os.path.join(tempfile.gettempdir(), self._name)
        with as_unavailable(), _reaper(self._name, folder), ExitStack() as starting, ExitStack() as undo:
            self._api = undo.enter_context(open_api())
            listener = starting.enter_context(_listen(folder)) if mount else None
            undo.callback(self._remove)
            self._create(engine, image, limits, runtime, listener.getsockname() if listener else None)
            attach = partial(self._api.attach_socket, self._name, dict.fromkeys(_STREAMS, 1))
            self._attached = undo.enter_context(Attachment(self._api, attach))
            self._api.start(self._name)
            if listener:
                self._link = self._accept(listener)
                self.channel: Channel = SocketChannel(self._link)
            else:
                self.channel = Channel(self._attached.recv, self._attached.sendall)
            self._undo = undo.pop_all()

    def attach(self) -> socket.socket | None:
        if self._link:
            return None
        try:
            process = self._api.exec_create(self._name, _LENDER, stdin=True, stderr=False)
            self._lender = lender = Attachment(self._api, partial(self._api.exec_start, process, socket=True))
        except faults() as error:
            raise OSError(f"the engine started no process in the container: {explanation(error)}") from error
        with ExitStack() as undo:
            undo.enter_context(lender).settimeout(_WAIT_SECONDS)
            lender.sendall(b".")
            if (answer := lender.recv(1000)) != b".":
                raise OSError(
                    answer.decode(errors="replace") or "the container's second process ended at once"
                )
            undo.pop_all()
        return lender

    def disconnect(self) -> None:
        for end in filter(None, (self._attached, self._link, self._lender)):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def destroy(self) -> str:
        if self._link:
            self._link.close()
        self._undo.close()
        return self._attached.errors.decode(errors="replace")

    def _create(
        self, engine: Engine, image: str, limits: Limits, runtime: str | None, path: str | None
    ) -> None:
        from docker.errors import NotFound

        confinement = self._api.create_host_config(**_confinement(engine, limits, runtime, path))
        blanked = [*_PODMAN_VARIABLES, *map(str.upper, _PODMAN_VARIABLES)] if engine.is_podman else []
        try:
            self._api.create_container(
                image,
                name=self._name,
                entrypoint=["python3", "-X", "utf8", "-m", "toolscript_guest"],
                command=[_SOCKET if path else "stdio"],
                environment=dict.fromkeys(blanked, ""),
                user="65534:65534",
                working_dir="/",
                stdin_open=True,
                network_disabled=True,
                use_config_proxy=False,
                labels={"toolscript.host": str(os.getpid())},
                host_config=confinement,
            )
        except NotFound as error:
            raise NoImage(f"The image {image} has gone. Run `toolscript build-image`.") from error
        # An engine drops a limit that it can't enforce, with no more than a warning.
        granted = self._api.inspect_container(self._name)["HostConfig"]
        if dropped := [name for key, name in _LIMITS.items() if granted.get(key) != confinement[key]]:
            raise cannot_limit(dropped)
        if runtime and granted.get("Runtime") != runtime:
            raise SandboxUnavailable(
                f"The engine ignores runtime={runtime!r}, as Podman does. Make it the engine's default runtime, "
                "in containers.conf, and leave the option out."
            )

    def _accept(self, listener: socket.socket) -> socket.socket:
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            selector.register(self._attached, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select(_WAIT_SECONDS)]
        if listener in ready:
            with no_fork:
                link = keep_from_forks(listener.accept()[0])
            link.setblocking(True)
            return link
        self._attached.settimeout(1)
        with suppress(EOFError, OSError):
            self._attached.recv(1)
        raise _no_socket(printable(self._attached.errors.decode(errors="replace")) or "it never connected")

    def _remove(self) -> None:
        # A conflict means that the engine is removing it already.
        with suppress(*faults()):
            try:
                self._api.remove_container(self._name, force=True, v=True)
            except OSError as error:
                if getattr(error, "status_code", None) == 409:
                    self._api.wait(self._name, timeout=_WAIT_SECONDS, condition="removed")


def _confinement(
    engine: Engine, limits: Limits, runtime: str | None, socket_path: str | None
) -> dict[str, Any]:
    """The engine's options that isolate the container and limit it."""
    settings = settings_for(limits, FOLDER)
    # Files count as the container's memory. The supervisor holds programs to their own share.
    memory = settings.memory + settings.disk + _SUPERVISOR_MEMORY
    threads = settings.threads + _SUPERVISOR_THREADS + (socket_path is None) + engine.is_podman
    if "runsc" in (runtime or engine.default_runtime):
        memory, threads = memory + _GVISOR_MEMORY, threads + _GVISOR_THREADS
    files = f"noexec,size={max(settings.disk, _BLOCK)},mode=1777"
    if engine.is_podman:  # It rejects `nr_inodes`, so the supervisor counts the files itself.
        folders = {FOLDER: files, **dict.fromkeys(_PODMAN_FOLDERS, "noexec,size=64k,mode=755")}
    else:
        folders = {FOLDER: f"{files},nr_inodes={settings.entries}"}
    mount = {"Type": "bind", "Source": socket_path, "Target": _SOCKET, "ReadOnly": True}
    return {
        "runtime": runtime,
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
        "pids_limit": threads,
        "tmpfs": folders,
        "shm_size": 8 << 20,
        "log_config": {"type": "none"},
        "mounts": [mount] if socket_path else [],
    }


def _no_socket(reason: str) -> SandboxUnavailable:
    return SandboxUnavailable(
        f"The container can't reach this process's socket: {reason}. Use Docker(link='stdio')."
    )


@contextmanager
def _listen(folder: str) -> Iterator[socket.socket]:
    """Only the socket is mounted. Any user may connect to it, but no other can enter its folder."""
    if sys.platform == "win32":
        raise _no_socket("Windows has no unix sockets")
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
def _reaper(container: str, folder: str) -> Iterator[None]:
    """Remove the container and the folder if this process dies inside the block."""
    script = Path(__file__).with_name("reaper.py")
    with no_fork:
        reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", script, container, folder, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert reaper.stdin is not None
        keep_from_forks(reaper.stdin)
    with reaper:
        try:
            yield
        finally:
            reaper.kill()
