"""What a batch's tasks share: money, and each tool's slots, rate and calls."""

import hashlib
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolscript.agent.options import Budget
from toolscript.agent.runner import TaskSpec
from toolscript.dispatch.limiter import START_UP, Limiter, process_limiter
from toolscript.durable.store import Store
from toolscript.errors import JournalError
from toolscript.sandbox.files import StrPath
from toolscript.tools.tool import Tool


class Ledger:
    """With a `run_dir` it is kept in a journal of its own, beside the tasks' folders, and holds their lock.

    The tasks' journals would not do: they are opened one by one, and lack the calls that failed.
    """

    def __init__(self, run_dir: StrPath | None, tasks: list[TaskSpec], identity: dict[str, Any]) -> None:
        self._store = store = Store(run_dir) if run_dir else None
        self._limiters: dict[str, Limiter] = {}
        try:
            if store is not None:
                _check(store, identity, [_digest(task) for task in tasks])
            self.finished = set(self.values("finished"))
            """The tasks that an earlier run has done, by index."""
        except BaseException:
            self.close()
            raise

    def budget(self, limit: float | Budget | None) -> Budget:
        """One with no limit counts too, as a later run may have one."""
        return limit if isinstance(limit, Budget) else _RecordedBudget(limit or float("inf"), self)

    def limiter(self, tool: Tool) -> Limiter:
        if tool.name not in self._limiters:
            self._limiters[tool.name] = _RecordedLimiter(tool, self)
        return self._limiters[tool.name]

    def secure_journal(self) -> None:
        """A task on this machine writes its journal in place."""

    def finish(self, index: int) -> None:
        if index not in self.finished:
            self.add("finished", index)

    def values(self, kind: str) -> list[Any]:
        return self._store.values(kind) if self._store else []

    def add(self, kind: str, value: Any) -> None:
        if self._store is not None:
            self._store.add(kind, value)

    def check(self) -> None:
        """Raise `JournalError` if something could not be recorded."""
        if self._store is not None and self._store.failure is not None:
            raise self._store.failure

    def close(self) -> None:
        if self._store is not None:
            self._store.close()


class _RecordedBudget(Budget):
    def __init__(self, limit: float, ledger: Ledger) -> None:
        super().__init__(limit, sum(ledger.values("spent")))
        self._ledger = ledger

    def spend(self, cost: float) -> None:
        super().spend(cost)
        with suppress(JournalError):  # The reply is paid for, so its task keeps it. `check` ends the batch.
            self._ledger.add("spent", cost)


class _RecordedLimiter(Limiter):
    """Its count and its rate's window outlast the process. A call that can't be recorded is not admitted."""

    def __init__(self, tool: Tool, ledger: Ledger) -> None:
        rate = tool.rate_window
        super().__init__(
            concurrency=tool.most_at_once, rate=rate, max_calls=tool.max_calls, outer=process_limiter(tool)
        )
        self._ledger = ledger
        self._tool = tool
        shift, now = time.monotonic() - time.time(), time.monotonic()
        latest = deque(ledger.values(f"began {tool.name}"), maxlen=rate[0] if rate else 0)
        self.restore(
            len(ledger.values(f"counted {tool.name}")), (min(began + shift, now) for began in latest)
        )

    def admit(self, is_retry: bool) -> float:
        if wait := super().admit(is_retry):
            return wait
        if self._tool.max_calls is not None and not is_retry:
            self._ledger.add(f"counted {self._tool.name}", None)
        if self._tool.rate_window:
            self._ledger.add(f"began {self._tool.name}", time.time() + START_UP)
        return 0


def _digest(task: TaskSpec) -> bytes:
    """The contents of the files are for the task's own journal to compare."""
    assert isinstance(task.files, list)
    names = [Path(str(file)).name for file in task.files]
    return hashlib.blake2b(ascii([task.text, names]).encode(), digest_size=8).digest()


def _check(store: Store, identity: dict[str, Any], tasks: list[bytes]) -> None:
    """Tasks may be added at the end, or left off it: each folder goes by its task's place in the list."""
    advice = "Make the same call to resume it, or use a new run_dir."
    if store.values("identity"):
        raise JournalError(f"The run_dir {store.folder} holds one task, not a batch. Use a new run_dir.")
    before, earlier = next(reversed(store.values("batch")), (identity, []))
    for part, now in identity.items():
        if before[part] != now:
            raise JournalError(f"The run_dir {store.folder} was made with different {part}. {advice}")
    for number, (was, now) in enumerate(zip(earlier, tasks, strict=False), 1):
        if was != now:
            raise JournalError(
                f"The run_dir {store.folder} was made with a different task {number}. {advice}"
            )
    if len(tasks) > len(earlier):
        store.replace("batch", [identity, tasks])
