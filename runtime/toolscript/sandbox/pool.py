"""`Pool`: sandboxes started ahead of need, for servers and batches."""

import dataclasses
import logging
import os
import socket
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from toolscript.backends import Backend, Environment, choose_backend
from toolscript.backends.forks import no_fork
from toolscript.backends.interface import StartedEnvironment
from toolscript.errors import SandboxUnavailable, UsageError
from toolscript.events import Listener
from toolscript.limits import Limits
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import make_encoder

logger = logging.getLogger("toolscript")

_FIXED_AT_START = ("memory_mb", "disk_mb", "cpus", "threads")
# Starting the replacement takes a core, so let the sandbox just handed out have its first moment.
_REFILL_DELAY = 0.02
_WARM_UP_SECONDS = 120


class Pool:
    """Keeps unused sandboxes ready, with pandas imported. Pass it as `backend=`, and close it when done.

    Each sandbox is handed out once and never comes back. When none is ready, a new one is started as usual.
    A process that is forked from the pool's, as under gunicorn, fills its own when it first uses the pool.

    Args:
        size: How many sandboxes to keep ready.
        backend: What they run on, as for `Sandbox`.
        limits: Their limits. Whoever uses the pool can't change `memory_mb`, `disk_mb`, `cpus` or `threads`.
        packages: Further installed packages that programs may import.

    Raises:
        UsageError: `size` is below 1.
        SandboxUnavailable: The backend can't run on this machine.
    """

    def __init__(
        self,
        size: int = 2,
        *,
        backend: str | Backend = "auto",
        limits: Limits | None = None,
        packages: Sequence[str] = (),
    ) -> None:
        if not isinstance(size, int) or size < 1:
            raise UsageError(f"A pool's size must be 1 or more, not {size!r}.")
        self.limits = limits or Limits()
        self.packages = tuple(packages)
        self._size = size
        self._backend = choose_backend(backend)
        self._queues: dict[int, _ReadyQueue] = {}
        self._finalizer = weakref.finalize(self, _close_own, self._queues)
        self._own_queue()

    @property
    def name(self) -> str:
        """The name of the backend that the sandboxes run on."""
        return self._backend.name

    def wait(self) -> None:
        """Block until the pool is full. Raises `SandboxUnavailable` if it can't be filled."""
        if self._finalizer.alive:
            self._own_queue().wait()

    def close(self) -> None:
        """End the sandboxes that were never handed out."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def importable(self, packages: Sequence[str]) -> list[str]:
        return self._backend.importable(packages)

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Environment:
        fixed = {name: getattr(self.limits, name) for name in _FIXED_AT_START}
        if dataclasses.replace(limits, **fixed) != limits or set(packages) != set(self.packages):
            raise UsageError(
                f"A pool's sandboxes share their packages and {', '.join(fixed)}: set those on the Pool."
            )
        ready = self._own_queue().take() if self._finalizer.alive else None
        return ready or self._backend.start(limits, packages, emit)

    def _own_queue(self) -> "_ReadyQueue":
        """This process's queue. A forked child never touches its parent's."""
        with no_fork:
            if os.getpid() not in self._queues:
                start = partial(self._backend.start, self.limits, self.packages, lambda event: None)
                self._queues.clear()
                self._queues[os.getpid()] = _ReadyQueue(self._size, start)
            return self._queues[os.getpid()]


def _close_own(queues: "dict[int, _ReadyQueue]") -> None:
    if queue := queues.get(os.getpid()):
        queue.close()


class _WarmEnvironment(StartedEnvironment):
    """An `Environment` whose first worker has imported pandas."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        try:
            self._warm_up()
        except BaseException:
            self.close()
            raise

    def is_alive(self) -> bool:
        """Whether the waiting worker still runs. It sends nothing while idle, so a read that returns means no."""
        assert self._worker is not None
        try:
            self._worker.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _warm_up(self) -> None:
        worker = self._worker
        assert worker is not None
        worker.settimeout(_WARM_UP_SECONDS)
        worker.sendall(frames.frame([make_encoder()([frames.ORDER, "preload", []])]))
        reader = frames.FrameReader(frames.SHARED_FRAME)
        while data := worker.recv(4096):
            if reader.feed(memoryview(data)):
                worker.setblocking(False)
                return
        raise SandboxUnavailable(f"A sandbox ended while it imported pandas. {self.stop_worker().message}")


class _ReadyQueue:
    """One process's ready environments, and the thread that starts more."""

    def __init__(self, size: int, start: Callable[[], Environment]) -> None:
        self._size = size
        self._start = start
        self._ready: list[_WarmEnvironment] = []
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._fill, name="toolscript pool", daemon=True)
        self._thread.start()

    def take(self) -> _WarmEnvironment | None:
        self._drop_dead()
        with self._changed:
            self._failure = None
            self._changed.notify_all()
            return self._ready.pop(0) if self._ready else None

    def wait(self) -> None:
        self._drop_dead()
        with self._changed:
            self._changed.wait_for(lambda: not self._has_work() or self._closed.is_set())
            if self._failure is not None:
                raise self._failure

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._thread.join()
        while environment := self.take():
            environment.close()

    def _drop_dead(self) -> None:
        with self._changed:
            dead = [each for each in self._ready if not each.is_alive()]
            self._ready = [each for each in self._ready if each not in dead]
            self._changed.notify_all()
        for environment in dead:
            environment.close()

    def _has_work(self) -> bool:
        return len(self._ready) < self._size and self._failure is None

    def _fill(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._has_work() or self._closed.is_set())
            if self._closed.wait(_REFILL_DELAY):
                return
            made, failure = [], None
            try:
                made.append(_WarmEnvironment(self._start()))
            except Exception as error:
                logger.warning("The pool could not start a sandbox: %s", error)
                failure = error
            with self._changed:
                self._ready += made
                self._failure = failure
                self._changed.notify_all()
