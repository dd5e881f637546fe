"""One worker process: forked from the supervisor, confined, monitored and stopped."""

import os
import resource
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import NoReturn

from toolscript_guest import limit_check
from toolscript_guest.supervisor.channel import Settings, start_thread
from toolscript_guest.supervisor.isolation import Gauge, Isolation
from toolscript_guest.supervisor.procfs import is_exiting, read_counters

_FASTEST_GROWTH = 4 << 30  # Bytes a second. The next check comes before the free room can be used up.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25
_PAUSE_PER_CHECK = 10  # Keeps a costly check, such as of many files, to a tenth of a core.
_READY = b"\0"
_POOL_SIZES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "PYTHON_CPU_COUNT",
)
_THREAD_STACK = 8 << 20
_ALLOCATOR_RESERVE = 2 << 30
_OPEN_FILES = 4096


class WorkerProcess:
    """A running worker. Raises `OSError` if it can't be confined.

    `link` has the descriptors on which it reads from the host and writes to it. They are closed in this process.
    """

    def __init__(self, isolation: Isolation, link: tuple[int, int]) -> None:
        self._isolation = isolation
        self._ended = threading.Event()
        self._exceeded: str | None = None
        self._oom_kills = _oom_kills()
        report, worker_report = socket.socketpair()
        broker_socket, worker_broker_socket = socket.socketpair()
        with ExitStack() as closing, worker_report, worker_broker_socket:
            for descriptor in set(link):
                closing.callback(os.close, descriptor)
            self._pid = os.fork()
            if self._pid == 0:
                _run_worker(isolation, link, worker_report, worker_broker_socket)
        self._threads = [
            start_thread(self._await_end),
            start_thread(isolation.serve_worker, self._pid, broker_socket),
        ]
        if (first := report.recv(1)) != _READY:
            with report, report.makefile("rb") as rest:
                reason = (first + rest.read()).decode(errors="replace")
            cause = self.stop()
            raise OSError(reason or f"the worker ended as it started ({cause})")
        gauges = isolation.gauges(self._pid)
        self._threads.append(start_thread(self._answer_checks, report, gauges))
        self._threads += [start_thread(self._monitor, cause, gauge) for cause, gauge in gauges.items()]

    def interrupt(self) -> None:
        os.kill(self._pid, signal.SIGINT)

    def stop(self) -> str:
        """End the worker if it still runs, and name the cause of its end."""
        was_running = not is_exiting(self._pid)
        self._isolation.kill(self._pid)
        # The process is reaped last, so that no thread can signal another process that was given its id.
        for thread in self._threads:
            thread.join()
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        with suppress(ChildProcessError):
            while True:
                os.wait()
        self._isolation.clean_up(self._exceeded)
        if self._exceeded:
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
        self._isolation.kill(self._pid)
        self._ended.set()

    def _monitor(self, cause: str, gauge: Gauge) -> None:
        pause = 0.0
        while not self._ended.wait(pause):
            began = time.thread_time()
            pause = min(max(self._measure(cause, gauge) / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            pause = max(pause, (time.thread_time() - began) * _PAUSE_PER_CHECK)

    def _answer_checks(self, worker: socket.socket, gauges: dict[str, Gauge]) -> None:
        with worker, suppress(OSError):
            while worker.recv(1):
                if all(self._measure(cause, gauge) >= 0 for cause, gauge in gauges.items()):
                    worker.sendall(b".")

    def _measure(self, cause: str, gauge: Gauge) -> int:
        """The bytes still free. A worker that is over the limit, or can't be measured, is killed."""
        try:
            free = gauge()
            if free < 0:
                self._exceeded = cause
        except Exception:
            free = -1
        if free < 0:
            self._isolation.kill(self._pid)
        return free


def _oom_kills() -> int:
    try:
        return read_counters("/proc/vmstat")["oom_kill"]
    except (OSError, KeyError):  # gVisor has no such counter.
        return 0


def _run_worker(
    isolation: Isolation, link: tuple[int, int], report: socket.socket, broker_socket: socket.socket
) -> NoReturn:
    """Confine this process, say on `report` how that went, and serve the host on `link`."""
    try:
        try:
            _keep_descriptors(*link, report.fileno(), broker_socket.fileno())
            _set_up_process(isolation.settings)
            with broker_socket:
                isolation.confine(broker_socket)
            from toolscript_guest.worker import serve
        except Exception as error:
            report.sendall(f"{type(error).__name__}: {error}".encode(errors="replace"))
            raise
        report.sendall(_READY)
        limit_check.connect(report)
        serve(*link)
        os._exit(0)
    finally:
        os._exit(1)


def _keep_descriptors(*kept: int) -> None:
    """Point all others at /dev/null. Closing them would let the supervisor's objects close a later file."""
    inherited = [int(name) for name in os.listdir("/proc/self/fd")]
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {*inherited} - {*kept, null}:
        os.dup2(null, descriptor, inheritable=descriptor <= 2)
    os.close(null)


def _set_up_process(settings: Settings) -> None:
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for folder in (settings.scratch, settings.work):
        if os.path.lexists(folder) and not os.path.isdir(folder):  # An earlier program put a file there.
            os.unlink(folder)
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o700)
    os.chdir(settings.work)
    _set_environment(settings)
    sys.argv[:] = ["program"]
    sys.dont_write_bytecode = True
    # This limit counts reserved addresses too, so it only refuses the absurd; `_monitor` enforces `memory`.
    _limit(resource.RLIMIT_DATA, settings.memory + settings.threads * _THREAD_STACK + _ALLOCATOR_RESERVE)
    _limit(resource.RLIMIT_FSIZE, settings.disk)
    _limit(resource.RLIMIT_NOFILE, _OPEN_FILES)
    _limit(resource.RLIMIT_CORE, 0)
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def _set_environment(settings: Settings) -> None:
    # A container's variables come from its image, and a child interpreter needs them.
    if settings.links is not None:
        os.environ.clear()
    cpus = min(settings.cpus, len(os.sched_getaffinity(0)))
    os.environ.update(
        dict.fromkeys(_POOL_SIZES, str(cpus)),
        HOME=settings.scratch,
        TMPDIR=settings.scratch,
        MPLCONFIGDIR=f"{settings.scratch}/matplotlib",
        MPLBACKEND="Agg",
        PYTHONUTF8="1",
        TZ="UTC",
        USER="sandbox",
    )
    time.tzset()


def _limit(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    most = min(most, sys.maxsize if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(kind, (most, most))
