"""One worker process, from the supervisor's side: started, watched and stopped."""

import os
import signal
import socket
import threading
import time
from contextlib import suppress

from toolscript_guest.supervisor.birth import READY, become_worker
from toolscript_guest.supervisor.control import start_thread
from toolscript_guest.supervisor.counters import is_exiting, read_counters
from toolscript_guest.supervisor.place import Gauge, Place

_FASTEST_GROWTH = 4 << 30  # Bytes a second. The next look comes before the free room can be used up.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25
_PAUSE_PER_LOOK = 10  # Keeps a costly look, such as at many files, to a tenth of a core.


class WorkerProcess:
    """A running worker. `link` is the host's end of its socket. Raises `OSError` if it can't be confined."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._ended = threading.Event()
        self._exceeded: str | None = None
        self._oom_kills = _oom_kills()
        self.link, worker_link = socket.socketpair()
        report, worker_report = socket.socketpair()
        attendant, worker_attendant = socket.socketpair()
        with worker_link, worker_report, worker_attendant:
            self._pid = os.fork()
            if self._pid == 0:
                become_worker(place, worker_link, worker_report, worker_attendant)
        self._threads = [start_thread(self._await_end), start_thread(place.attend, self._pid, attendant)]
        if (first := report.recv(1)) != READY:
            with report, self.link, report.makefile("rb") as rest:
                reason = (first + rest.read()).decode(errors="replace")
            cause = self.stop()
            raise OSError(reason or f"the worker ended as it started ({cause})")
        gauges = place.gauges(self._pid)
        self._threads.append(start_thread(self._answer_checks, report, gauges))
        self._threads += [start_thread(self._watch, cause, gauge) for cause, gauge in gauges.items()]

    def interrupt(self) -> None:
        os.kill(self._pid, signal.SIGINT)

    def stop(self) -> str:
        """End the worker if it still runs, and name the cause of its end."""
        was_running = not is_exiting(self._pid)
        self._place.kill(self._pid)
        # The process is reaped last, so that no thread can signal a stranger that was given its id.
        for thread in self._threads:
            thread.join()
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        with suppress(ChildProcessError):
            while True:
                os.wait()
        if self._exceeded:
            self._place.recover()
            return self._exceeded
        if code == -signal.SIGKILL and was_running:
            return "stopped"
        if code == -signal.SIGKILL and _oom_kills() > self._oom_kills:
            return "memory"
        return f"signal {-code}" if code < 0 else f"exit {code}"

    def _await_end(self) -> None:
        while (child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)) and child.si_pid != self._pid:
            os.waitpid(child.si_pid, 0)
        # A child that outlived the worker would hold its socket open, and the host would see no end.
        self._place.kill(self._pid)
        self._ended.set()

    def _watch(self, cause: str, gauge: Gauge) -> None:
        pause = 0.0
        while not self._ended.wait(pause):
            began = time.thread_time()
            pause = min(max(self._look(cause, gauge) / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            pause = max(pause, (time.thread_time() - began) * _PAUSE_PER_LOOK)

    def _answer_checks(self, worker: socket.socket, gauges: dict[str, Gauge]) -> None:
        with worker, suppress(OSError):
            while worker.recv(1):
                if all(self._look(cause, gauge) >= 0 for cause, gauge in gauges.items()):
                    worker.sendall(b".")

    def _look(self, cause: str, gauge: Gauge) -> int:
        """The bytes still free. A worker that is over the limit, or can't be measured, is killed."""
        try:
            free = gauge()
            if free < 0:
                self._exceeded = cause
        except Exception:
            free = -1
        if free < 0:
            self._place.kill(self._pid)
        return free


def _oom_kills() -> int:
    try:
        return read_counters("/proc/vmstat")["oom_kill"]
    except (OSError, KeyError):  # gVisor has no such counter.
        return 0
