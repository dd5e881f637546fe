"""Isolation in a container, where the supervisor is the first process."""

import os
import resource
import signal
import socket
from contextlib import suppress

from toolscript_guest.lock.syscalls import PR_SET_DUMPABLE, call, prctl
from toolscript_guest.supervisor import disk
from toolscript_guest.supervisor.channel import Settings
from toolscript_guest.supervisor.isolation import Gauge
from toolscript_guest.supervisor.procfs import read_counters

# Where each version of cgroups keeps its figures, and its name for memory that belongs to no file.
_CGROUPS = {"/sys/fs/cgroup/memory.stat": "anon", "/sys/fs/cgroup/memory/memory.stat": "rss"}
_IPC_RMID = 0
_OWN_THREADS = (
    6  # Its main thread, one that waits, three that monitor, and the process that lends its streams.
)


class ContainerIsolation:
    """Workers run as the supervisor's user, but can't signal a first process or trace an undumpable one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._cgroup = next(filter(os.path.exists, _CGROUPS), None)
        self._in_gvisor = os.path.exists("/proc/sentry-meminfo")

    def prepare(self) -> None:
        if os.getpid() != 1:
            raise SystemExit("The supervisor must be its container's first process. Run it without an init.")
        prctl(PR_SET_DUMPABLE, 0)

    def confine(self, supervisor: socket.socket) -> None:
        prctl(PR_SET_DUMPABLE, 1)
        if self._in_gvisor:  # The cgroup counts gVisor's own threads, not these. This counts the container's.
            resource.setrlimit(resource.RLIMIT_NPROC, (self.settings.threads + _OWN_THREADS,) * 2)

    def serve_worker(self, pid: int, worker: socket.socket) -> None:
        worker.close()

    def gauges(self, pid: int) -> dict[str, Gauge]:
        gauges: dict[str, Gauge] = {"memory": self._free_memory} if self._cgroup or self._in_gvisor else {}
        if not 0 < os.statvfs(self.settings.folder).f_files <= self.settings.entries:
            # The kernel limits the size of the files, but under Podman or gVisor not their number.
            gauges["disk"] = self._free_entries
        return gauges

    def kill(self, pid: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)

    def clean_up(self, exceeded: str | None) -> None:
        # Shared segments outlive the process that made them, and would count against the next worker.
        with suppress(FileNotFoundError), open("/proc/sysvipc/shm", encoding="ascii") as segments:
            for row in segments.readlines()[1:]:
                with suppress(OSError):
                    call("shmctl", int(row.split()[1]), _IPC_RMID, None)
        if exceeded == "disk":
            disk.trim([self.settings.folder], self.settings.disk)

    def remove(self) -> None:
        """The engine removes the container."""

    def _free_memory(self) -> int:
        """The container's limit covers memory and files together. This measures the memory alone."""
        files_before = self._file_bytes()
        counters = read_counters(self._cgroup or "/proc/meminfo")
        files = max(files_before, self._file_bytes())
        if self._cgroup is None:  # gVisor's figure is the container's own, with its files.
            return self.settings.memory - (counters["AnonPages"] << 10) + files
        shared = max(counters.get("shmem", 0) - files, 0)
        return self.settings.memory - counters[_CGROUPS[self._cgroup]] - shared

    def _free_entries(self) -> int:
        """The room for more files, at a block for each."""
        space = os.statvfs(self.settings.folder)
        used = space.f_files - space.f_ffree if space.f_files else disk.count(self.settings.folder)
        return (self.settings.entries - used) * space.f_frsize

    def _file_bytes(self) -> int:
        space = os.statvfs(self.settings.folder)
        return (space.f_blocks - space.f_bfree) * space.f_frsize
