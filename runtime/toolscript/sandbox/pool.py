"""`Pool`: sandboxes started ahead of need, for servers and batches."""

import dataclasses
import logging
import socket
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Self

from toolscript.backends import Backend, Enclosure, Exit, choose_backend
from toolscript.errors import SandboxUnavailable, UsageError
from toolscript.events import Listener
from toolscript.limits import Limits
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import make_encoder

logger = logging.getLogger("toolscript")

_FIXED_AT_START = ("memory_mb", "disk_mb", "cpus", "threads")
# Starting the replacement takes a core, so let the sandbox just handed out have its first moment.
_REFILL_DELAY = 0.02


class Pool:
    """Keeps `size` unused sandboxes ready, with pandas imported. Pass it as `backend=`.

    Each is handed out once and never comes back. When none is ready, a new one is started as usual.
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
        self._backend = choose_backend(backend)
        self.name = self._backend.name
        self._shelf = _Shelf(size, self._backend, self.limits, self.packages)
        self._finalizer = weakref.finalize(self, self._shelf.close)

    def wait(self) -> None:
        """Block until the pool is full. Raises `SandboxUnavailable` if it can't be filled."""
        self._shelf.wait()

    def close(self) -> None:
        """End the sandboxes that were never handed out."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def importable(self, packages: Sequence[str]) -> list[str]:
        return self._backend.importable(packages)

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Enclosure:
        fixed = {name: getattr(self.limits, name) for name in _FIXED_AT_START}
        if dataclasses.replace(limits, **fixed) != limits or set(packages) != set(self.packages):
            raise UsageError(
                f"A pool's sandboxes share their packages and {', '.join(fixed)}: set those on the Pool."
            )
        return self._shelf.take() or self._backend.start(limits, packages, emit)


class _Warm:
    """An enclosure whose first worker is running already."""

    def __init__(self, enclosure: Enclosure) -> None:
        self._enclosure = enclosure
        self._worker: socket.socket | None = None

    def warm_up(self) -> None:
        self._worker = worker = self._enclosure.start_worker()
        worker.settimeout(120)
        worker.sendall(frames.frame([make_encoder()([frames.ORDER, "preload", []])]))
        reader = frames.FrameReader(frames.SHARED_FRAME)
        while data := worker.recv(4096):
            if reader.feed(memoryview(data)):
                return
        raise SandboxUnavailable(f"A sandbox ended while it imported pandas. {self.stop_worker().message}")

    def start_worker(self) -> socket.socket:
        worker, self._worker = self._worker, None
        return worker or self._enclosure.start_worker()

    def interrupt(self) -> None:
        self._enclosure.interrupt()

    def wait_for_interrupts(self) -> None:
        self._enclosure.wait_for_interrupts()

    def stop_worker(self) -> Exit:
        return self._enclosure.stop_worker()

    def close(self) -> None:
        self._enclosure.close()
        if self._worker is not None:
            self._worker.close()


class _Shelf:
    """The ready sandboxes, and the thread that makes more."""

    def __init__(self, size: int, backend: Backend, limits: Limits, packages: Sequence[str]) -> None:
        self._size = size
        self._start = partial(backend.start, limits, packages, lambda event: None)
        self._ready: deque[_Warm] = deque()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._fill, name="toolscript pool", daemon=True)
        self._thread.start()

    def take(self) -> _Warm | None:
        with self._changed:
            self._failure = None
            self._changed.notify_all()
            return self._ready.popleft() if self._ready else None

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._has_work() or self._closed.is_set())
            if self._failure is not None:
                raise self._failure

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._thread.join()
        while warm := self.take():
            warm.close()

    def _has_work(self) -> bool:
        return len(self._ready) < self._size and self._failure is None

    def _fill(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._has_work() or self._closed.is_set())
            if self._closed.wait(_REFILL_DELAY):
                return
            try:
                self._ready.append(self._make())
            except Exception as error:
                logger.warning("The pool could not start a sandbox: %s", error)
                self._failure = error
            with self._changed:
                self._changed.notify_all()

    def _make(self) -> _Warm:
        warm = _Warm(self._start())
        try:
            warm.warm_up()
        except BaseException:
            warm.close()
            raise
        return warm
