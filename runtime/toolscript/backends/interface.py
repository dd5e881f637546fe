"""What a backend provides. All methods block, and may be called from any thread."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from toolscript.events import Listener
from toolscript.limits import Limits


@dataclass(frozen=True, slots=True)
class Exit:
    """Why a worker ended. `message` is for the model."""

    kind: Literal["memory", "limit", "crashed", "stopped"]
    message: str


class Enclosure(Protocol):
    """One locked place, with its supervisor and its folders, which outlive each worker."""

    def start_worker(self) -> socket.socket:
        """A socket to a fresh worker, which the caller closes. Raises `SandboxUnavailable`."""

    def interrupt(self) -> None:
        """Send the worker SIGINT, without waiting."""

    def wait_for_interrupts(self) -> None:
        """Return once the worker has had each of them."""

    def stop_worker(self) -> Exit:
        """Kill the worker and all that it started, in bounded time, and say why it ended."""

    def close(self) -> None:
        """Leave nothing. It may be called again."""


@runtime_checkable
class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def importable(self, packages: Sequence[str]) -> list[str]:
        """The notable third-party modules that programs will have. Raises `UsageError` for a missing one."""

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Enclosure:
        """Raises `SandboxUnavailable`."""
