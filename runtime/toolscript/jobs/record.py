"""The record of a task's tool calls, and the answering of a job's calls from it, so that none runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from toolscript.dispatch.call import Call
from toolscript.dispatch.pipeline import Pipeline
from toolscript.durable.store import Store
from toolscript.errors import JournalError
from toolscript.tools.describe.identity import call_key
from toolscript.tools.tool import Tool

_MADE = ("ok", "dry_run")
_ANSWERED = (*_MADE, "reused", "already_done")


class _Outcome(NamedTuple):
    """A call's encoded result or its error. `after` is the number of declared writes that were made before it."""

    after: int
    data: bytes
    error: str | None


class _Write(NamedTuple):
    """How often a job must make a write, and how often it may."""

    tool: str
    least: int
    most: int


class CallRecord:
    """Every call of one task with what came of it, failures too. Give `pipeline` to `Dispatcher.use_pipelines`."""

    def __init__(self) -> None:
        self.is_whole = True
        """False if the task began in an earlier run that kept no record."""
        self.outcomes: defaultdict[bytes, list[_Outcome]] = defaultdict(list)
        self.writes: dict[bytes, _Write] = {}
        self._declared_writes = 0
        self._store: Store | None = None

    def keep_in(self, store: Store, *, is_new: bool) -> None:
        """Take up the record in a `run_dir`, and add to it from now on. Blocks."""
        if is_new:
            store.add("calls", [])
        chunks = store.values("calls")
        self.is_whole = chunks[:1] == [[]]
        for chunk in chunks:
            self.add(chunk)
        self._store = store

    def pipeline(self, *arguments: Any) -> Pipeline:
        return _Recording(self, *arguments)

    def add(self, calls: list[list[Any]]) -> None:
        """`role` is how the tool writes, and `nth` counts the equal calls that one program has had answered."""
        for tool, role, key, status, nth, data, error in calls:
            is_answered = status in _ANSWERED and bool(data)
            self.outcomes[key].append(_Outcome(self._declared_writes, data, None if is_answered else error))
            if role != "read" and is_answered:
                _, least, most = self.writes.get(key, (tool, 0, 0))
                most = max(most + (status in _MADE), nth)
                # Other calls may be repeated by a later program without the task meaning to write again.
                is_meant = role == "declared" and status == "ok"
                self.writes[key] = _Write(tool, most if is_meant else max(least, nth), most)
                self._declared_writes += is_meant
        if self._store is not None and calls:
            with suppress(JournalError):  # The store remembers it, and the task ends with it.
                self._store.add("calls", calls)


class Replay:
    """Answers one try of a job from a record. Give `pipeline` to `Dispatcher.use_pipelines`."""

    def __init__(self, record: CallRecord) -> None:
        self._record = record
        self._missing: Counter[str] = Counter()
        self._asked: Counter[bytes] = Counter()
        self._declared_writes = 0

    def pipeline(self, *arguments: Any) -> Pipeline:
        return _Replaying(self, *arguments)

    def note_missing(self, tool: str) -> None:
        self._missing[tool] += 1

    def answer(self, tool: Tool, key: bytes) -> _Outcome:
        outcomes = self._record.outcomes.get(key)
        if not outcomes:
            self.note_missing(tool.name)
            return _Outcome(0, b"", "The task made no such call, so it was not run.")
        if key in self._record.writes:
            self._asked[key] += 1
            self._declared_writes += _role(tool) == "declared"
            made = [outcome for outcome in outcomes if outcome.error is None]
            return made[min(self._asked[key], len(made)) - 1]
        # A read gets what it got after as many writes as the job has made, and a success before a failure.
        so_far = [outcome for outcome in outcomes if outcome.after <= self._declared_writes] or outcomes
        return max(so_far, key=lambda outcome: (outcome.error is None, outcome.after))

    def missing_calls(self) -> str | None:
        """What to say if the job made calls that the task didn't."""
        return (
            f"It made calls that the task didn't make: {_counts(self._missing)}." if self._missing else None
        )

    def other_writes(self) -> str | None:
        """What to say if the job's writes aren't the task's. It names tools and counts: arguments are data."""
        writes, lacking, extra = self._record.writes, Counter[str](), Counter[str]()
        for key, write in writes.items():
            lacking[write.tool] += max(write.least - self._asked[key], 0)
            extra[write.tool] += max(self._asked[key] - write.most, 0)
        if lacking.total():
            return f"It left out calls that the task made and that may write: {_counts(lacking)}."
        if extra.total():
            return f"It repeated writes that the task made less often: {_counts(extra)}."
        ours, theirs = (
            list(dict.fromkeys(writes[key].tool for key in keys)) for keys in (writes, self._asked)
        )
        return None if ours == theirs else f"It must begin its writes in the task's order: {', '.join(ours)}."


class _Recording(Pipeline):
    def __init__(self, record: CallRecord, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._call_record = record
        self._keys: dict[Call, bytes] = {}
        self._answered: Counter[bytes] = Counter()

    def prepare(self, positional: Sequence[Any], keywords: dict[str, Any], *where: Any) -> Call:
        call = super().prepare(positional, keywords, *where)
        if call.status is None:
            self._keys[call] = _key(self.tool, call)  # now, as the tool may change its arguments
        return call

    def finish(self, calls: list[Call]) -> None:
        rows, role = [], _role(self.tool)
        for call in calls:
            if (key := self._keys.pop(call, None)) and call.status != "cancelled":
                self._answered[key] += call.status in (*_MADE, "reused")
                nth = max(self._answered[key], 1)
                rows.append([self.tool.name, role, key, call.status, nth, call.data, call.error])
        self._call_record.add(rows)
        super().finish(calls)


class _Replaying(Pipeline):
    """Each call has ended by the time that it is started, so it never reaches a worker."""

    def __init__(self, replay: Replay, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replay = replay

    def prepare(self, positional: Sequence[Any], keywords: dict[str, Any], *where: Any) -> Call:
        call = super().prepare(positional, keywords, *where)
        if call.status is None:
            outcome = self._replay.answer(self.tool, _key(self.tool, call))
            if outcome.error is None:
                call.succeed(outcome.data, 0)
            else:
                call.end("failed", outcome.error)
        return call


def _key(tool: Tool, call: Call) -> bytes:
    """Empty if the tool's own `key=` raises."""
    with suppress(Exception):
        return call.key or call_key(tool, call.arguments)
    return b""


def _role(tool: Tool) -> str:
    return "declared" if tool.writes and not tool.idempotent else "may_write" if tool.may_write else "read"


def _counts(calls: Counter[str]) -> str:
    return ", ".join(f"{count:,} of {tool}" for tool, count in calls.items() if count)
