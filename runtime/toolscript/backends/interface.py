"""What a backend provides. All methods block, and may be called from any thread."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from toolscript.events import Listener
from toolscript.limits import Limits

_WORKER = "from toolscript_guest.worker import serve; serve({0}, {0})"


@dataclass(frozen=True, slots=True)
class Exit:
    """Why a worker ended.

    Attributes:
        kind: "memory" or "limit" if it went over one, "stopped" if `stop_worker` killed it, else "crashed".
        message: A sentence for the model, with what to do differently if there is anything.
    """

    kind: Literal["memory", "limit", "crashed", "stopped"]
    message: str


class Environment(Protocol):
    """One isolated place, such as a container, that runs one worker at a time.

    A worker is the Python process that runs programs. Its working folder and its temporary folder belong to
    the environment, and outlive it.
    """

    def start_worker(self) -> socket.socket:
        """Start a worker, and return a socket to it, which the caller closes. Raises `SandboxUnavailable`."""

    def interrupt(self) -> None:
        """Send the worker SIGINT, without waiting for it to arrive."""

    def wait_for_interrupts(self) -> None:
        """Return once every `interrupt` so far has reached the worker."""

    def stop_worker(self) -> Exit:
        """Kill the worker and all that it started, in bounded time, and say why it ended."""

    def close(self) -> None:
        """End the worker and remove the environment's files. It may be called more than once."""


@runtime_checkable
class Backend(Protocol):
    """A kind of sandbox. Pass an object with these members as `backend=`.

    The backend is the security boundary: it alone isolates programs, and enforces `memory_mb`, `disk_mb`,
    `cpus` and `threads`. The host enforces the other limits.
    """

    @property
    def name(self) -> str:
        """The name that results and events give, such as "docker"."""

    def importable(self, packages: Sequence[str]) -> list[str]:
        """The third-party modules to tell the model of. Raises `UsageError` if one of `packages` is missing."""

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Environment:
        """Make an environment that has `packages`. `emit` takes progress events. Raises `SandboxUnavailable`."""


class StartedEnvironment:
    """An `Environment` whose first worker is running already. Raises `SandboxUnavailable` if that can't start."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.interrupt = environment.interrupt
        self.wait_for_interrupts = environment.wait_for_interrupts
        self.stop_worker = environment.stop_worker
        try:
            self._worker: socket.socket | None = environment.start_worker()
        except BaseException:
            environment.close()
            raise

    def start_worker(self) -> socket.socket:
        worker, self._worker = self._worker, None
        return worker or self._environment.start_worker()

    def close(self) -> None:
        self._environment.close()
        if self._worker is not None:
            self._worker.close()


def worker_arguments(descriptor: int) -> list[str]:
    """The arguments that make a Python interpreter a worker, on the connected socket `descriptor`.

    That Python needs toolscript's guest package and its dependencies. Programs work in its current folder,
    and `TMPDIR` must name a folder that no other environment uses.
    """
    return ["-X", "utf8", "-c", _WORKER.format(descriptor)]
