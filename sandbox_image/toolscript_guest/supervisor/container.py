"""Isolation in a container, where the supervisor is the first process."""

import os
import signal
import socket
from contextlib import suppress

from toolscript_guest.lock.syscalls import PR_SET_DUMPABLE, prctl
from toolscript_guest.supervisor.channel import Settings
from toolscript_guest.supervisor.isolation import Gauge
from toolscript_guest.supervisor.procfs import read_counters

# Where each version of cgroups keeps its figures, and its name for memory that belongs to no file.
_CGROUPS = {"/sys/fs/cgroup/memory.stat": "anon", "/sys/fs/cgroup/memory/memory.stat": "rss"}


class ContainerIsolation:
    """Workers run as the supervisor's user, but can't signal a first process or trace an undumpable one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def prepare(self) -> None:
        if os.getpid() != 1:
            raise SystemExit("The supervisor must be its container's first process. Run it without an init.")
        prctl(PR_SET_DUMPABLE, 0)

    def confine(self, supervisor: socket.socket) -> None:
        prctl(PR_SET_DUMPABLE, 1)

    def serve_worker(self, pid: int, worker: socket.socket) -> None:
        worker.close()

    def gauges(self, pid: int) -> dict[str, Gauge]:
        path = next(filter(os.path.exists, _CGROUPS), None)
        return {"memory": lambda: self._free_memory(path)} if path else {}

    def kill(self, pid: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)

    def free_space(self) -> None:
        """Memory comes back by itself, and the kernel holds the disk limit."""

    def remove(self) -> None:
        """The engine removes the container."""

    def _free_memory(self, path: str) -> int:
        """The container's limit covers memory and files together. This measures the memory alone."""
        files_before = self._file_bytes()
        counters = read_counters(path)
        files = max(files_before, self._file_bytes())
        return self.settings.memory - counters[_CGROUPS[path]] - max(counters.get("shmem", 0) - files, 0)

    def _file_bytes(self) -> int:
        disk = os.statvfs(self.settings.folder)
        return (disk.f_blocks - disk.f_bfree) * disk.f_frsize
