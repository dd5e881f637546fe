"""Isolation on the local backend. Each worker locks itself, and the supervisor stays outside the lock."""

import os
import random
import signal
import site
import socket
import sys
import threading
import time
import types

from toolscript_guest.lock.broker import Broker
from toolscript_guest.lock.process import lock_this_process
from toolscript_guest.supervisor import disk
from toolscript_guest.supervisor.channel import Settings
from toolscript_guest.supervisor.isolation import Gauge
from toolscript_guest.supervisor.procfs import deleted_mappings, read_counters

_IMPORT_PATH = ("stdlib", "stdlib/lib-dynload", "packages")


class LocalIsolation:
    """A private folder, Landlock and seccomp. The supervisor itself enforces the memory and disk limits."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._links = settings.links or {}
        self._writable = [settings.work, settings.scratch]
        self._pid = os.getpid()

    def prepare(self) -> None:
        """Programs import through links, so that a package that isn't theirs is absent, not forbidden."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        os.mkdir(self.settings.folder, 0o700)
        for name, target in self._links.items():
            link = f"{self.settings.library}/{name}"
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
        sys.path[:] = [f"{self.settings.library}/{folder}" for folder in _IMPORT_PATH]
        site.setquit()
        site.sethelper()

    def confine(self, supervisor: socket.socket) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        cores = list(os.sched_getaffinity(0))
        os.sched_setaffinity(0, random.sample(cores, min(self.settings.cpus, len(cores))))
        readable = [self.settings.library, *self._links.values(), *self.settings.readable]
        lock_this_process(readable, self._writable, supervisor)
        if os.getppid() != self._pid:
            raise ProcessLookupError("the supervisor has gone")
        # `ThreadPool` wants a lock in /dev/shm, which is out of reach. With one process, a thread's will do.
        locks = sys.modules["multiprocessing.synchronize"] = types.ModuleType("multiprocessing.synchronize")
        vars(locks).update(Lock=lambda ctx: threading.Lock(), RLock=lambda ctx: threading.RLock())

    def serve_worker(self, pid: int, worker: socket.socket) -> None:
        with worker:
            listeners = socket.recv_fds(worker, 1, 1)[1]
        for listener in listeners:
            Broker(listener, pid, self._writable, self.settings.threads).serve()

    def gauges(self, pid: int) -> dict[str, Gauge]:
        memory = _unless_idle(pid, lambda: self.settings.memory - _memory(pid))
        files = _unless_idle(pid, lambda: self.settings.disk + disk.SLACK - disk.used(self._writable, pid))
        return {"memory": memory, "disk": files}

    def kill(self, pid: int) -> None:
        os.kill(pid, signal.SIGKILL)

    def clean_up(self, exceeded: str | None) -> None:
        if exceeded:
            disk.trim(self._writable, self.settings.disk)

    def remove(self) -> None:
        disk.remove_tree(self.settings.folder)


def _memory(pid: int) -> int:
    status = read_counters(f"/proc/{pid}/status")
    # Shared pages can leave the resident count and stay in memory, so such a mapping counts in full.
    shared = sum(mapping.size for mapping in deleted_mappings(pid) if mapping.path == "/dev/zero")
    return (status["RssAnon"] + status["VmSwap"] + status["VmPTE"] << 10) + shared


def _unless_idle(pid: int, gauge: Gauge) -> Gauge:
    """A worker that hasn't run since the last check can't have grown, so an idle sandbox costs no walk."""
    cpu_clock = ~pid << 3 | 2  # What clock_getcpuclockid(3) computes.
    ran, free = -1, 0

    def measure() -> int:
        nonlocal ran, free
        if (now := time.clock_gettime_ns(cpu_clock)) != ran:
            ran, free = now, gauge()
        return free

    return measure
