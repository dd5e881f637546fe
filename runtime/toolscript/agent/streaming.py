"""A running task, read as its events. The task never waits for its reader."""

import asyncio
import contextvars
import queue
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from toolscript.blocking import Blocking
from toolscript.events import Event, Listener

Run = Callable[[Listener], Coroutine[Any, Any, Any]]


@dataclass(frozen=True, slots=True)
class _Tee:
    """Hands each event, from any thread, to a stream and to the user's listener."""

    to_stream: Listener
    on_event: Listener | None

    @property
    def each_call(self) -> bool:
        return getattr(self.on_event, "each_call", False)

    def __call__(self, event: Event) -> None:
        self.to_stream(event)
        if self.on_event is not None:
            self.on_event(event)


class LoopStream:
    """Starts the task on the running loop."""

    def __init__(self, run: Run, on_event: Listener | None) -> None:
        self.is_being_read = False
        self.loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._left = False
        self._task = self.loop.create_task(run(_Tee(self._put, on_event)))
        self._task.add_done_callback(lambda _: self._events.put_nowait(None))

    async def next(self) -> Event | None:
        """The next event, or `None` at the end. After the last event, raises what ended the task."""
        self.is_being_read = True
        try:
            event = None if self._left else await self._events.get()
        finally:
            self.is_being_read = False
        if event is None and not self._left:
            self._left = True
            self._task.result()
        return event

    async def leave(self) -> None:
        """Cancel the task if it still runs, and wait until its history is valid."""
        if not self._left:
            self._left = True
            self._task.cancel()
        await asyncio.wait([self._task])
        if not self._task.cancelled():
            self._task.exception()  # Its reader has gone, so asyncio needn't log it.

    def _put(self, event: Event) -> None:
        self.loop.call_soon_threadsafe(self._events.put_nowait, event)


class ThreadStream:
    """Runs the task in a thread, which drives the agent's own loop. It has `start`, and the methods of `LoopStream`."""

    def __init__(self, run: Run, on_event: Listener | None, blocking: Blocking) -> None:
        self.is_being_read = False
        self._events: queue.SimpleQueue[Event | BaseException | None] = queue.SimpleQueue()
        self._left: Future[None] = Future()
        drive = partial(self._drive, blocking, run, _Tee(self._events.put, on_event))
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[drive], daemon=True)

    def start(self) -> None:
        """The task may be running even if this raises, as it does at Ctrl-C. So `leave` must follow."""
        self._thread.start()

    def next(self) -> Event | None:
        self.is_being_read = True
        try:
            event = None if self._left.done() else self._wait_for_event()
        finally:
            self.is_being_read = False
        if isinstance(event, BaseException):
            raise event
        return event

    def leave(self) -> None:
        self._left.cancel()
        # Python may collect a generator on any thread, and at exit, when other threads no longer run.
        if (
            threading.current_thread() is not self._thread
            and not sys.is_finalizing()
            and self._thread.is_alive()
        ):
            self._thread.join()

    def _wait_for_event(self) -> Event | BaseException | None:
        """One long wait would miss a Ctrl-C that came just before it, and on Windows any."""
        while True:
            with suppress(queue.Empty):
                return self._events.get(timeout=0.1)

    def _drive(self, blocking: Blocking, run: Run, listener: Listener) -> None:
        try:
            blocking.run(self._run_until_left(run, listener))
        except BaseException as error:
            self._events.put(None if self._left.done() else error)
        else:
            self._events.put(None)

    async def _run_until_left(self, run: Run, listener: Listener) -> None:
        task = asyncio.create_task(run(listener))
        asyncio.wrap_future(self._left).add_done_callback(lambda _: task.cancel())
        await task
