"""A running task, read as its events."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from toolscript.events import Event, Listener


class EventStream:
    """Starts the task on the running loop. Events may come from any thread, and also reach `on_event`."""

    def __init__(
        self, run: Callable[[Listener], Coroutine[Any, Any, Any]], on_event: Listener | None
    ) -> None:
        self.each_call = getattr(on_event, "each_call", False)
        self.is_being_read = False
        self.loop = asyncio.get_running_loop()
        self._on_event = on_event
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._left = False
        self._task = self.loop.create_task(run(self))
        self._task.add_done_callback(lambda _: self._events.put_nowait(None))

    def __call__(self, event: Event) -> None:
        self.loop.call_soon_threadsafe(self._events.put_nowait, event)
        if self._on_event is not None:
            self._on_event(event)

    @property
    def is_over(self) -> bool:
        return self._left and self._task.done()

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
