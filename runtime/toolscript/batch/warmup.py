"""The start of a batch: one task at a time, until the model has answered one."""

import asyncio

from toolscript.errors import ModelError
from toolscript.events import Event, ProgramDelta, ResponseFinished, TextDelta

# The key, the account and the model. A 403 may be a gateway's answer to one task's text.
_REFUSALS_OF_EVERY_TASK = (401, 402, 404)
_TRIES = 3
_PATIENCE = 20.0


class Warmup:
    """The first reply puts the shared prompt prefix in the cache, and shows that the key and model are good."""

    def __init__(self) -> None:
        self._over = False
        self._leader: int | None = None
        self._changed = asyncio.Event()
        self._faults = 0

    async def begin(self, index: int) -> None:
        """Wait until this task may begin, but not for long: the first request may have stalled."""
        try:
            async with asyncio.timeout(_PATIENCE):
                while not self._over and self._leader is not None:
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            self._over = True
        self._leader = index

    def listen(self, event: Event) -> None:
        """The cache is written once a reply begins."""
        if not self._over and isinstance(event, TextDelta | ProgramDelta | ResponseFinished):
            self._over = True
            self._changed.set()

    def end(self, index: int, outcome: object) -> None:
        """Let the next task lead, or raise this one's error if every task would meet it."""
        if self._over or self._leader != index:
            return
        if isinstance(outcome, ModelError):
            if getattr(outcome.__cause__, "status_code", None) in _REFUSALS_OF_EVERY_TASK:
                raise outcome
            self._faults += 1
        self._over, self._leader = self._faults == _TRIES, None
        self._changed.set()
