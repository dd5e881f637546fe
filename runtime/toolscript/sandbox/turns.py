"""One thing at a time in a sandbox, in the order of asking, for callers on any loop or thread."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from toolscript.errors import UsageError

# Tools and approvers inherit this from the program that they serve.
_held: ContextVar[tuple[object, ...]] = ContextVar("turns held", default=())


class Turns:
    def __init__(self) -> None:
        self._line: deque[object] = deque()

    @property
    def taken(self) -> bool:
        return bool(self._line)

    def refuse_if_held(self) -> None:
        """Raise `UsageError` for a caller that would wait for itself."""
        if any(ticket in _held.get() for ticket in self._line.copy()):
            raise UsageError("A tool can't use the sandbox whose program is calling it. Give it its own.")

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self.refuse_if_held()
        ticket, before = object(), _held.get()
        self._line.append(ticket)
        try:
            while self._line[0] is not ticket:
                await asyncio.sleep(0.005)
            _held.set((*before, ticket))
            yield
        finally:
            self._line.remove(ticket)
            _held.set(before)
