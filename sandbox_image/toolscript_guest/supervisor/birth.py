"""Turns a fork of the supervisor into a worker."""

import os
import resource
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NoReturn

from toolscript_guest.supervisor import checkpoint
from toolscript_guest.supervisor.place import Place
from toolscript_guest.supervisor.settings import Settings

READY = b"\0"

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


def become_worker(
    place: Place, link: socket.socket, report: socket.socket, attendant: socket.socket
) -> NoReturn:
    """Confine this process, say on `report` how that went, and serve the host on `link`."""
    try:
        try:
            _keep_descriptors(link.fileno(), report.fileno(), attendant.fileno())
            _enter(place.settings)
            with attendant:
                place.confine(attendant)
            from toolscript_guest.worker import serve
        except Exception as error:
            report.sendall(f"{type(error).__name__}: {error}".encode(errors="replace"))
            raise
        report.sendall(READY)
        checkpoint.connect(report)
        serve(link)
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


def _enter(settings: Settings) -> None:
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for folder in (settings.scratch, settings.work):
        if os.path.lexists(folder) and not os.path.isdir(folder):  # An earlier program's doing.
            os.unlink(folder)
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o700)
    os.chdir(settings.work)
    _set_environment(settings)
    sys.argv[:] = ["program"]
    sys.dont_write_bytecode = True
    # This limit counts reserved addresses too, so it only refuses the absurd; the watch holds `memory`.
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
