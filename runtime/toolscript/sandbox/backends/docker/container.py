"""One locked container, with a supervisor as its first process. It ends when its link does."""

import logging
import os
import selectors
import shutil
import socket
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from toolscript.errors import SandboxUnavailable
from toolscript.sandbox.backends.docker import engine
from toolscript.sandbox.backends.docker.attachment import Attachment
from toolscript.sandbox.limits import MB
from toolscript_guest.supervisor.control import Channel, SocketChannel
from toolscript_guest.supervisor.settings import Settings

FOLDER = "/sandbox"

_SOCKET = "/link"
_SOCKET_FOLDER = "toolscript-link-"
_SUPERVISOR_MEMORY, _SUPERVISOR_THREADS = 32 * MB, 6
_CONNECT_SECONDS = 120
_ABANDONED_AFTER = 600


class Container:
    """A `Supervisor`. With `mount`, the link is a unix socket, and else the container's stdio."""

    channel: Channel

    def __init__(
        self, image: str, settings: Settings, cpus: float, runtime: str | None, *, mount: bool
    ) -> None:
        self._api = engine.connect()
        self._id: str | None = None
        self._attachment: Attachment | None = None
        self._link: socket.socket | None = None
        try:
            with engine.failing_as(SandboxUnavailable, "The container could not start"), ExitStack() as stack:
                _remove_abandoned()
                listener = _listen(stack) if mount else None
                self._create(image, _lock(self._api, settings, cpus, runtime, listener), mount)
                self._start(listener)
        except BaseException:
            self.hang_up()
            self.destroy()
            raise

    def hang_up(self) -> None:
        if self._link is not None:
            with suppress(OSError):
                self._link.shutdown(socket.SHUT_RDWR)
        elif self._attachment is not None:
            self._attachment.hang_up()

    def destroy(self) -> str:
        try:
            if self._id is not None:
                _remove(self._api, self._id)
            return self._attachment.close() if self._attachment else ""
        finally:
            if self._link is not None:
                self._link.close()
            self._api.close()

    def _create(self, image: str, lock: dict[str, Any], mount: bool) -> None:
        self._id = self._api.create_container(
            image,
            entrypoint=["python3", "-m", "toolscript_guest", _SOCKET if mount else "stdio"],
            user="65534:65534",
            working_dir="/",
            hostname="sandbox",
            stdin_open=True,  # and closed when we go, even by SIGKILL
            network_disabled=True,
            healthcheck={"test": ["NONE"]},
            labels={engine.LABEL: "sandbox"},
            use_config_proxy=False,
            host_config=lock,
        )["Id"]

    def _start(self, listener: socket.socket | None) -> None:
        assert self._id is not None
        self._attachment = attachment = Attachment(self._api, self._id)
        self._api.start(self._id)
        if listener is None:
            self.channel = Channel(attachment.read, attachment.socket.sendall)
            return
        with selectors.PollSelector() as waiting:
            for sock in (listener, attachment.socket):
                waiting.register(sock, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in waiting.select(_CONNECT_SECONDS)]
        if listener not in ready:
            raise SandboxUnavailable(f"The container did not connect: {attachment.close()[-500:]!r}")
        self._link = listener.accept()[0]
        self._link.setblocking(True)
        self.channel = SocketChannel(self._link)


def _lock(
    api: Any, settings: Settings, cpus: float, runtime: str | None, listener: socket.socket | None
) -> Any:
    # Files are in memory, so the kernel holds the sum, and the supervisor the program's share of it.
    memory = settings.memory + settings.disk + _SUPERVISOR_MEMORY
    mount = listener and {
        "Type": "bind",
        "Source": listener.getsockname(),
        "Target": _SOCKET,
        "ReadOnly": True,
    }
    return api.create_host_config(
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=memory,
        memswap_limit=memory,
        nano_cpus=int(min(cpus, engine.facts(api)["NCPU"]) * 1e9),
        pids_limit=settings.threads + _SUPERVISOR_THREADS,
        tmpfs={FOLDER: f"size={settings.disk},nr_inodes={settings.disk // 4096 + 16},mode=1777"},
        shm_size=MB,
        ipc_mode="private",
        mounts=[mount] if mount else None,
        log_config={"type": "none"},
        init=False,
        auto_remove=True,
        runtime=runtime,
    )


def _listen(stack: ExitStack) -> socket.socket:
    """Only we can enter the socket's folder, which is gone as soon as the container has connected."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_SOCKET_FOLDER)), "link")
    listener = stack.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(os.fspath(path))
    path.chmod(0o666)
    listener.listen(1)
    return listener


def _remove(api: Any, container: str) -> None:
    """Return once it is gone, whether by this call or by its own end."""
    from docker.errors import APIError, NotFound

    try:
        try:
            api.remove_container(container, force=True, v=True)
        except APIError as error:
            if error.status_code != 409:
                raise
            api.wait(container, timeout=60, condition="removed")
    except NotFound:
        pass
    except OSError as error:
        logging.getLogger("toolscript").warning(
            "The container %.12s may not have been removed: %s", container, error
        )


@cache
def _remove_abandoned() -> None:
    """A host killed between creating a container and starting it leaves both it and the socket's folder."""
    too_old = time.time() - _ABANDONED_AFTER
    with suppress(OSError), engine.connect() as api:
        for found in api.containers(
            all=True, filters={"label": f"{engine.LABEL}=sandbox", "status": "created"}
        ):
            if found["Created"] < too_old:
                _remove(api, found["Id"])
        for folder in Path(tempfile.gettempdir()).glob(f"{_SOCKET_FOLDER}*"):
            if folder.stat().st_mtime < too_old:
                shutil.rmtree(folder, ignore_errors=True)
