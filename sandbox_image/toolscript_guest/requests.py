"""A program's open requests to the host, and the three ways to wait for one: await, future and block."""

import asyncio
import itertools
import threading
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from types import CoroutineType
from typing import Any, NoReturn

from toolscript_guest.link import Link
from toolscript_guest.wire import frames

_BATCH = 256
_DIRECT_WAIT = 0.001


class ToolError(Exception):
    """A tool failed, was denied or was called badly."""

    __module__ = "builtins"


class AlreadyDone(ToolError):
    """A write was not run, since an equal one was made before. `result` is what that one returned."""

    __module__ = "builtins"

    def __init__(self, message: str = "", result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Exchange:
    """Matches the host's answers to the requests that wait for them."""

    def __init__(self, reading: int, writing: int, take_order: Callable[[list[Any]], None]) -> None:
        self.link = Link(reading, writing, self._receive)
        self.open: dict[int, Request] = {}
        self.ids = itertools.count()
        self.message_limit = 0
        self.running = False
        self.interrupted = False
        self.unawaited = 0
        self._take_order = take_order
        self._watching: asyncio.AbstractEventLoop | None = None
        self._flush_due: asyncio.AbstractEventLoop | None = None

    def watch(self, loop: asyncio.AbstractEventLoop) -> None:
        """Have this loop read the link, whichever loop the program runs."""
        if loop is not self._watching:
            self._watching = loop
            loop.add_reader(self.link.descriptor, self.link.read)

    def flush_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """Send the calls of one turn of the loop together, in batches that keep the host busy meanwhile."""
        if len(self.link.outbox) >= _BATCH:
            self.link.flush()
        elif self._flush_due is not loop:
            self._flush_due = loop
            loop.call_soon(self._flush)

    def end_program(self) -> None:
        """Give up on what is still open. The host cancels it when it hears that the program has ended."""
        self.running = False
        self._flush_due = None
        self.link.outbox.clear()
        while self.open:
            self.open.popitem()[1].drop()

    def _flush(self) -> None:
        self._flush_due = None
        self.link.flush()

    def _receive(self, message: list[Any]) -> None:
        kind = message[0]
        if kind == frames.RESULT:
            next(self.ids)
            if request := self.open.pop(message[1], None):
                request.settle(message[2], None)
        elif kind == frames.FAILED:
            next(self.ids)
            if request := self.open.pop(message[1], None):
                request.settle(None, (AlreadyDone if message[3:] else ToolError)(*message[2:]))
        elif kind == frames.ROWS:
            if request := self.open.get(message[1]):
                request.take_rows(*message[2:])
        elif kind == frames.PING:
            if self.running:
                self.link.send(frames.PONG)
        else:
            self._take_order(message)


class Request(Coroutine[Any, Any, Any]):
    """A coroutine that asks the host once it is awaited. Under `gather` it becomes a future, not a task."""

    __class__ = CoroutineType  # type: ignore[assignment]  # so that `inspect.iscoroutine` says yes
    id = -1
    done = False
    value: Any = None
    error: ToolError | None = None
    _future: "RequestFuture | None" = None
    _wake: "threading.Event | None" = None
    _steps: Generator[Any, None, Any] | None = None

    def __init__(self, exchange: Exchange, name: str, message: list[Any]) -> None:
        self.exchange = exchange
        self.__name__ = name
        self.message = message
        exchange.unawaited += 1

    def queue(self) -> None:
        """Put the request in the outbox, under its id."""
        link = self.exchange.link
        link.outbox.append(link.thread.encode(self.message))

    def take_rows(self, numbers: list[int], values: list[Any], errors: dict[int, str]) -> None:
        raise NotImplementedError

    def settle(self, value: Any, error: ToolError | None) -> None:
        self.value, self.error, self.done = value, error, True
        if (future := self._future) is not None:
            if future.get_loop() is asyncio._get_running_loop():
                self._resolve()
            else:
                with suppress(RuntimeError):  # its loop is closed
                    future.get_loop().call_soon_threadsafe(self._resolve)
        elif self._wake is not None:
            self._wake.set()

    def as_future(self, loop: asyncio.AbstractEventLoop) -> "RequestFuture":
        future = self._attach(loop)
        self._begin()
        self.exchange.flush_soon(loop)
        return future

    def block(self) -> Any:
        """Wait on this thread, reading the link unless another thread is."""
        exchange = self.exchange
        self._begin()
        exchange.link.flush()
        while not self.done:
            if exchange.interrupted and threading.current_thread() is threading.main_thread():
                exchange.interrupted = False
                raise KeyboardInterrupt
            if not exchange.link.read(0.05, lambda: self.done):
                self._wake = self._wake or threading.Event()
                if not self.done:
                    self._wake.wait(0.002)
        return self._result()

    def withdraw(self) -> None:
        self._future = None
        if self.exchange.open.pop(self.id, None) and self.exchange.running:
            self.exchange.link.send(frames.CANCEL, self.id)

    def drop(self) -> None:
        future, self._future = self._future, None
        self.settle(None, ToolError("The program has ended."))
        if future is not None:
            with suppress(RuntimeError):  # its loop is closed
                future.get_loop().call_soon_threadsafe(future.cancel)

    def __await__(self) -> Generator[Any, None, Any]:
        loop: Any = asyncio.get_running_loop()
        exchange = self.exchange
        ready, timers = getattr(loop, "_ready", True), getattr(loop, "_scheduled", None)
        if ready or exchange.open or (timers and timers[0].when() <= loop.time()):
            return (yield from self.as_future(loop))
        # Nothing else could run, so wait right here for a moment: it saves three turns of the loop.
        self._begin()
        exchange.link.flush()
        exchange.link.read(_DIRECT_WAIT)
        if not self.done:
            future = self._attach(loop)
            if not self.done:
                return (yield from future)
            self._future = None
        return self._result()

    def send(self, value: None) -> Any:
        self._steps = self._steps or self.__await__()
        return self._steps.send(value)

    def throw(self, *error: Any) -> Any:
        self._steps = self._steps or self.__await__()
        return self._steps.throw(*error)

    def close(self) -> None:
        if self._steps is not None:
            self._steps.close()

    def __repr__(self) -> str:
        return f"<call of {self.__name__}, not awaited>"

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(f"The call of {self.__name__} was not awaited. Write: (await {self.__name__}(...))")

    def _begin(self) -> None:
        exchange = self.exchange
        if self.id >= 0:
            raise RuntimeError("cannot reuse already awaited coroutine")
        self.id = self.message[1] = next(exchange.ids)
        exchange.unawaited -= 1
        if exchange.running:
            exchange.open[self.id] = self
            self.queue()
        else:
            self.settle(None, ToolError("The program has ended."))

    def _attach(self, loop: asyncio.AbstractEventLoop) -> "RequestFuture":
        self.exchange.watch(loop)
        future = RequestFuture(loop=loop)
        future.request = self
        self._future = future
        return future

    def _resolve(self) -> None:
        future, self._future = self._future, None
        if future is None or future.done():
            return
        if self.error is None:
            future.set_result(self.value)
        else:
            future.set_exception(self.error)

    def _result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class RequestFuture(asyncio.Future[Any]):
    """The future of a request. Cancelling it withdraws the request."""

    request: Request

    def cancel(self, msg: Any = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled:
            self.request.withdraw()
        return cancelled
