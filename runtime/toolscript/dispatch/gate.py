"""Letting a tool's calls in one at a time, in order, as its quota allows."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import perf_counter

from toolscript.dispatch.call import Call
from toolscript.dispatch.quota import Permits


class Gate:
    """`admitted` gets each call with its permit set, or with the error that keeps it out, or once it is stopped."""

    def __init__(self, permits: Permits, admitted: Callable[[Call, Exception | None], None]) -> None:
        self.permits = permits
        self._admitted = admitted
        self._queue: deque[Call] = deque()
        self._keeper: asyncio.Task[None] | None = None

    def put(self, call: Call) -> None:
        """Queue a call. A retry goes first, so that writes stay in order."""
        (self._queue.appendleft if call.tries else self._queue.append)(call)
        self._keeper = self._keeper or asyncio.create_task(self._keep())

    def close(self) -> None:
        if self._keeper is not None:
            self._keeper.cancel()

    async def _keep(self) -> None:
        while self._queue:
            call = self._queue[0]
            try:
                await self._advance(call)
            except Exception as error:
                self._queue.remove(call)
                self._admitted(call, error)
        self._keeper = None

    async def _advance(self, call: Call) -> None:
        """Take the first call one step on. While it waits, it may be withdrawn or a retry may pass it."""
        if call.status is not None or call.group.stopped:
            self._admitted(self._queue.popleft(), None)
        elif (wait := call.not_before - perf_counter()) > 0:
            await asyncio.sleep(wait)
        elif call.route.tool.max_calls is not None and not call.counted:
            await self.permits.count()
            call.counted = True
        else:
            permit = await self.permits.acquire()
            if self._queue[0] is call and call.status is None and not call.group.stopped:
                call.permit = permit
                self._admitted(self._queue.popleft(), None)
            else:
                self.permits.release(permit)
