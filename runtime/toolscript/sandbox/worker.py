"""The host's handle on a sandbox's Python process: start it, give it orders, replace it, close it."""

import asyncio
import os
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from toolscript.backends import Backend, Environment, Exit, choose_backend
from toolscript.blocking import in_thread
from toolscript.errors import SandboxUnavailable, UsageError
from toolscript.events import Event, ImageBuildProgress, Listener, SandboxStarted
from toolscript.limits import MB, Limits
from toolscript.sandbox.intake import FrameMemory
from toolscript.sandbox.link import Link, LinkBroken, Receive
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import make_encoder

_ORDER_TIMEOUT = 120.0


class OrderFailed(Exception):
    """The worker could not carry out an order, and is still there."""


class Worker:
    """The process that runs programs, in its environment. Either is replaced when it has died.

    `generation` and `environments` count those started so far, so that others can tell when that has happened.
    """

    def __init__(
        self, backend: str | Backend, limits: Limits, packages: Sequence[str], emit: Listener
    ) -> None:
        self.generation = 0
        self.environments = 0
        self.link: Link | None = None
        self.unanswered = 0
        self._encode = make_encoder()
        self._backend_asked = backend
        self._limits = limits
        self._packages = packages
        self._emit = emit
        self._environment: Environment | None = None
        self._failure: Exception | None = None
        self._closed = self._building = False
        self._lock = threading.Lock()
        self._process = os.getpid()

    @cached_property
    def backend(self) -> Backend:
        return choose_backend(self._backend_asked)

    def start(self) -> None:
        """Make sure that a worker runs, in a new environment if the old one is gone. Blocks."""
        with self._lock:
            self._start()

    def start_in_background(self) -> None:
        """Begin to start, and have pandas imported while the worker has nothing to do."""
        self.backend  # noqa: B018  # if there is none, the caller learns it now

        def start() -> None:
            with self._lock:
                try:
                    self._start(preload=True)
                except Exception as error:
                    self._failure = error

        threading.Thread(target=start, name="toolscript start", daemon=True).start()

    async def order(
        self,
        name: str,
        *arguments: Any,
        timeout: float | None = _ORDER_TIMEOUT,
        receive: Receive | None = None,
    ) -> Any:
        """Have the worker do something, and return its answer. `receive` gets all else that it sends."""
        if (link := self.link) is None:
            raise LinkBroken
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Any] = loop.create_future()

        def fail(error: Exception) -> None:
            if not answer.done():
                answer.set_exception(error)

        def take(messages: list[Any], memory: FrameMemory) -> None:
            last = messages.pop() if messages[-1][0] == frames.ANSWER else None
            if messages and receive is not None:
                receive(messages, memory)
            if last is not None:
                _, value, problem = last
                self.unanswered -= 1
                if self.unanswered == 0:  # else it answers an order that was given up
                    link.stop_listening()
                    if problem is not None:
                        fail(OrderFailed(problem[:500] if isinstance(problem, str) else "no reason given"))
                    elif not answer.done():
                        answer.set_result(value)

        late = LinkBroken(f"no answer within {timeout} s")
        timer = loop.call_later(timeout, fail, late) if timeout else None
        self.unanswered += 1
        link.listen(take, fail)
        link.send([self._encode([frames.ORDER, name, list(arguments)])])
        try:
            link.read_soon()  # A short program is done before the loop could sleep and wake.
            return await answer
        finally:
            link.stop_listening()
            if timer is not None:
                timer.cancel()

    def interrupt(self) -> None:
        if self._environment is not None:
            self._environment.interrupt()

    async def wait_for_interrupts(self) -> None:
        """They don't travel on the link, so a late one could stop the next program."""
        if self._environment is not None:
            await in_thread(self._environment.wait_for_interrupts)

    async def stop(self) -> Exit:
        """Kill the worker if it still lives, and say why it ended. The next `start` makes another."""
        link, self.link = self.link, None
        return await in_thread(self._stop, link)

    def close(self) -> None:
        """Waits for a start that is under way, but not for an image: that start ends what it makes."""
        self._closed = True
        if os.getpid() != self._process:  # The sandbox belongs to the process that this one was forked from.
            return
        while not self._lock.acquire(timeout=0.05):
            if self._building:
                return
        try:
            environment, self._environment = self._environment, None
            link, self.link = self.link, None
            if environment is not None:
                environment.close()
            if link is not None:
                link.close()
        finally:
            self._lock.release()

    def _stop(self, link: Link | None) -> Exit:
        with self._lock:
            try:
                if self._environment is None:
                    return Exit("stopped", "The sandbox was closed.")
                return self._environment.stop_worker()
            finally:
                if link is not None:
                    link.close()

    def _start(self, *, preload: bool = False) -> None:
        self._refuse_if_closed()
        if (failure := self._failure) is not None:
            self._failure = None
            raise failure
        if self.link is not None:
            return
        if self._environment is not None:
            try:
                self._connect(self._environment, preload)
                return
            except SandboxUnavailable:
                self._environment.close()
                self._environment = None
        began = time.perf_counter()
        try:
            environment = self.backend.start(self._limits, self._packages, self._hear)
        finally:
            self._building = False
        self._environment = environment
        self.environments += 1
        try:
            self._refuse_if_closed()
            self._connect(environment, preload)
        except BaseException:
            self._environment = None
            environment.close()
            raise
        self._emit(SandboxStarted(self.backend.name, time.perf_counter() - began))

    def _hear(self, event: Event) -> None:
        self._building |= isinstance(event, ImageBuildProgress)
        self._emit(event)

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise UsageError("This sandbox is closed. Make a new one.")

    def _connect(self, environment: Environment, preload: bool) -> None:
        link = Link(environment.start_worker(), int(self._limits.message_mb * MB))
        if preload:
            link.send([make_encoder()([frames.PRELOAD])])
        self.unanswered = 0
        self.generation += 1
        self.link = link
