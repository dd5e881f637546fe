"""The blocking face of the async core."""

import asyncio
import contextvars
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Blocking:
    """Runs coroutines to their end on one private loop, also from inside a running loop (a notebook).

    Ctrl-C cancels the coroutine, waits for its clean-up, and then raises `KeyboardInterrupt`.
    """

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            self._loop = self._loop or asyncio.new_event_loop()
            return _run_on(self._loop, coroutine)

    def close(self) -> None:
        """End what is left on the loop and close it. A later `run` makes a new one."""
        with self._lock:
            loop, self._loop = self._loop, None
            if loop is not None:
                _run_on(loop, _end_other_tasks())
                loop.close()


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run one coroutine on a loop of its own."""
    blocking = Blocking()
    try:
        return blocking.run(coroutine)
    finally:
        blocking.close()


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Like `asyncio.to_thread`, but the thread ends with the call and never keeps the host from exiting."""
    return await asyncio.wrap_future(start_thread(function, *arguments))


async def to_its_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """For clean-up after a cancellation: it goes on through more of them, which anyio sends at every await."""
    task = asyncio.ensure_future(coroutine)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()


def _run_on(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    task = loop.create_task(coroutine)
    if asyncio._get_running_loop() is None:
        return _drive(loop, task)
    outcome: Future[T] = start_thread(_drive, loop, task)
    try:
        return outcome.result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(task.cancel)
        wait([outcome])
        raise


def start_thread(function: Callable[..., T], *arguments: Any) -> "Future[T]":
    """Call a function on a new daemon thread, with the caller's context variables."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(
        target=contextvars.copy_context().run, args=[work], daemon=True, name="toolscript"
    ).start()
    return outcome


def _drive(loop: asyncio.AbstractEventLoop, task: "asyncio.Task[T]") -> T:
    # Python's own handler raises at any line, which could lose the record of a write that has just finished.
    ours = threading.current_thread() is threading.main_thread() and (
        signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loop.call_soon_threadsafe(task.cancel)

    if ours:
        signal.signal(signal.SIGINT, interrupt)
    try:
        return loop.run_until_complete(task)
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupted:
            raise KeyboardInterrupt from None


async def _end_other_tasks() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=1)
    await asyncio.get_running_loop().shutdown_asyncgens()
