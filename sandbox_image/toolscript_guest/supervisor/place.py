"""What differs between a container and a locked folder, as the supervisor sees it."""

import socket
from collections.abc import Callable
from typing import Protocol

from toolscript_guest.supervisor.settings import Settings

Gauge = Callable[[], int]
"""Measures how many bytes of a limit are still free: negative when the worker is over it."""


class Place(Protocol):
    settings: Settings

    def prepare(self) -> None:
        """Once, before the first worker."""

    def confine(self, supervisor: socket.socket) -> None:
        """In a new worker, before it reads anything from the host."""

    def attend(self, pid: int, worker: socket.socket) -> None:
        """In a thread of the supervisor, until the worker has ended: the other side of `confine`."""

    def gauges(self, pid: int) -> dict[str, Gauge]:
        """The limits that the kernel doesn't hold by itself, by the name of the cause."""

    def kill(self, pid: int) -> None:
        """Kill the worker and all that it started."""

    def recover(self) -> None:
        """After a worker went over a limit: make room for the next."""

    def remove(self) -> None:
        """Once, after the last worker."""
