"""Lets a worker have its limits checked now, so that a quick program can't end between two looks."""

import socket
import time
from contextlib import suppress

_TOO_SHORT_TO_MATTER = 0.001  # Seconds of CPU. It spares a trivial program the round trip.

_supervisor: socket.socket | None = None
_checked_at = 0.0


def connect(supervisor: socket.socket) -> None:
    global _supervisor
    _supervisor = supervisor


def check_limits() -> None:
    """Returns only if this worker is within its limits. Else the supervisor kills it."""
    global _checked_at
    if _supervisor and time.process_time() - _checked_at > _TOO_SHORT_TO_MATTER:
        with suppress(OSError):
            _supervisor.sendall(b"?")
            _supervisor.recv(1)
        _checked_at = time.process_time()
