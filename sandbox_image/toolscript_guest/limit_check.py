"""A worker's request to have its limits checked now, so that a quick program can't end between two checks."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_TOO_SHORT_TO_MATTER = 0.001  # Seconds of CPU. It spares a trivial program the round trip.

_supervisor: socket.socket | None = None


def connect(supervisor: socket.socket) -> None:
    global _supervisor
    _supervisor = supervisor


@contextmanager
def limits_checked_after() -> Iterator[None]:
    """The block ends only if this worker is within its limits. Else the supervisor kills it."""
    began = time.process_time()
    yield
    if _supervisor and time.process_time() - began > _TOO_SHORT_TO_MATTER:
        with suppress(OSError):
            _supervisor.sendall(b"?")
            _supervisor.recv(1)
