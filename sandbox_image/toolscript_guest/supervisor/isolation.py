"""How workers are isolated and measured, which differs between a container and the local backend."""

import socket
from collections.abc import Callable
from typing import Protocol

from toolscript_guest.supervisor.channel import Settings

Gauge = Callable[[], int]
"""Measures how many bytes of a limit are still free: negative when the worker is over it."""


class Isolation(Protocol):
    """What the supervisor needs from the kind of sandbox that it runs in."""

    settings: Settings

    def prepare(self) -> None:
        """Set the sandbox up. Called once, before the first worker."""

    def confine(self, supervisor: socket.socket) -> None:
        """Confine the calling process. Called in a new worker, before it reads anything from the host."""

    def serve_worker(self, pid: int, worker: socket.socket) -> None:
        """Answer the worker on the socket that `confine` was given. Runs in a thread until the worker ends."""

    def gauges(self, pid: int) -> dict[str, Gauge]:
        """A gauge for each limit that the kernel doesn't enforce by itself, by name: "memory" or "disk"."""

    def kill(self, pid: int) -> None:
        """Kill the worker and all that it started."""

    def clean_up(self, exceeded: str | None) -> None:
        """Make room for the next worker, after one has ended. `exceeded` names the limit that it went over."""

    def remove(self) -> None:
        """Remove the sandbox's files. Called once, after the last worker."""
