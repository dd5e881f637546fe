"""The start of a batch: one task at a time, until the model has answered one."""

import asyncio

from toolscript.errors import InputFileError, ModelError, UsageError
from toolscript.events import Event, ProgramDelta, ResponseFinished, TextDelta

_REFUSALS_OF_EVERY_TASK = (401, 402, 403, 404)
_TRIES = 3


class Warmup:
    """The first reply puts the shared prompt prefix in the cache, and shows that the key and model are good."""

    def __init__(self) -> None:
        self._over = False
        self._leader: int | None = None
        self._changed = asyncio.Event()
        self._faults: list[str] = []

    async def begin(self, index: int) -> None:
        """Wait until this task may begin."""
        while not self._over and self._leader is not None:
            self._changed.clear()
            await self._changed.wait()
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
        if isinstance(outcome, ModelError | UsageError) and not isinstance(outcome, InputFileError):
            self._faults.append(str(outcome))
            status = getattr(outcome.__cause__, "status_code", None)
            # Any other fault may be the task's own, unless several tasks get the same answer.
            if status in _REFUSALS_OF_EVERY_TASK or self._faults == [str(outcome)] * _TRIES:
                raise outcome
        self._over, self._leader = len(self._faults) == _TRIES, None
        self._changed.set()
