"""The one way to a sandbox's or an agent's tools. `Dispatcher` holds what lasts, and `Round` one program's calls."""

import asyncio
import logging
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Protocol

from toolscript.blocking import to_its_end
from toolscript.dispatch.approver import ApprovalQueue, Approver
from toolscript.dispatch.call import Call, CallGroup
from toolscript.dispatch.idempotency import Write, WriteLog
from toolscript.dispatch.limiter import AnyLimiter, Limiter, process_limiter
from toolscript.dispatch.permissions import ApprovalRequest, Permissions
from toolscript.dispatch.pipeline import Caller, Pipeline, RoundState
from toolscript.dispatch.stats import Calls, shorten
from toolscript.dispatch.workers import WriteThread
from toolscript.durable.journal import Ending, Journal, StoredWrite, split_arguments
from toolscript.errors import ToolError, UsageError
from toolscript.events import Event, Listener, ToolCalled, ToolTotals
from toolscript.prompts import prompt
from toolscript.tools.catalog import Catalog
from toolscript.tools.tool import Tool
from toolscript_guest.wire.values import decode

logger = logging.getLogger("toolscript")

_SWEEP = 0.025
_PROGRESS = 0.2
_UNWINDING = 1.0
_LONG_WAIT_IN_LINE = 3.0
_WRONG_CALLER = {
    "program": "can't be called from a program: call it directly.",
    "direct": "can only be called from a program.",
}


class Batch(Protocol):
    """What a task's dispatcher needs of the batch that the task is a part of."""

    def limiter(self, tool: Tool) -> AnyLimiter:
        """The limiter that all the tasks share."""

    def secure_journal(self) -> None:
        """Block until the task's journal is where a resume will look for it."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a direct call gave: a value or an error, and perhaps a note for the model."""

    value: Any = None
    error: str | None = None
    note: str | None = None


class Round:
    """The calls of one program, or of one reply in classic mode. Make it with `Dispatcher.begin_round`."""

    def __init__(self, state: RoundState, new_pipeline: Callable[[str, RoundState], Pipeline]) -> None:
        self.pipelines: dict[str, Pipeline] = {}
        self.open = state.open
        self.is_resuming = state.caller.kind == "pending"
        self.note_results_heard = state.writes.note_results_heard
        self._state = state
        self._new_pipeline = new_pipeline
        self._began = self._reported_at = perf_counter()
        self._sweeper: asyncio.TimerHandle | None = None
        self._held = False

    def pipeline(self, name: str) -> Pipeline:
        """The way to a tool. Raises `ToolError` if this caller was not offered it."""
        if name not in self.pipelines:
            self.pipelines[name] = self._new_pipeline(name, self._state)
            if self._held:
                self.pipelines[name].hold(True)
            self._sweeper = self._sweeper or asyncio.get_running_loop().call_later(_SWEEP, self._sweep)
        return self.pipelines[name]

    def hold(self, held: bool) -> None:
        """Start and deliver no more calls for now, or go on again."""
        if held != self._held:
            self._held = held
            for pipeline in self.pipelines.values():
                pipeline.hold(held)

    def note_results_lost(self, writes: Iterable[Write]) -> None:
        """The caller will never get the results of these writes, so it may well ask for them again."""
        self._state.writes.offer_again(writes)

    def cancel(self, calls: Iterable[Call] | None = None) -> None:
        """Withdraw these calls, or all that are open. The last goes first, so that none starts meanwhile."""
        for call in reversed(list(self.open if calls is None else calls)):
            if pipeline := self.open.get(call):
                pipeline.cancel(call)

    async def settle(self, patience: float = float("inf")) -> None:
        """Cancel all that is open, and wait for the writes that have begun: each has its timeout."""
        self.hold(False)
        self.cancel()
        deadline = perf_counter() + patience
        while self.open and perf_counter() < deadline:
            await asyncio.sleep(0.002)
        deadline = perf_counter() + _UNWINDING
        while (
            any(each.has_workers_to_unwind for each in self.pipelines.values()) and perf_counter() < deadline
        ):
            await asyncio.sleep(0.002)

    def close(self) -> Calls:
        """Finish every call, and return the counts."""
        self.cancel()
        if self._state.approvals is not None:
            self._state.approvals.close()
        if self._sweeper is not None:
            self._sweeper.cancel()
        for pipeline in self.pipelines.values():
            pipeline.close(call for call, its_pipeline in self.open.items() if its_pipeline is pipeline)
        self._report()
        calls = Calls(log=self._state.log)
        for name, pipeline in self.pipelines.items():
            if (stats := pipeline.stats).calls:
                failures = {name: stats.failed} if stats.failed else {}
                calls.add(Calls({name: stats.calls}, failures, dry_run=stats.outcomes["dry_run"]))
                self._state.emit(stats.totals())
        return calls

    def _sweep(self) -> None:
        self._sweeper = asyncio.get_running_loop().call_later(_SWEEP, self._sweep)
        now = perf_counter()
        for pipeline in list(self.pipelines.values()):
            pipeline.sweep(now)
        if now - self._reported_at > _PROGRESS:
            self._report()

    def _report(self) -> None:
        """Tell the journal and the listeners what has finished."""
        if self._state.journal is not None:
            self._state.journal.flush()
        self._reported_at = perf_counter()
        for pipeline in self.pipelines.values():
            if progress := pipeline.stats.progress(self._reported_at - self._began):
                self._state.emit(progress)


class Dispatcher:
    """A set of tools with their permissions, limiters, write log, cache and counts.

    With `remembers`, a clean program's writes are forgotten that many programs later.
    """

    def __init__(
        self,
        catalog: Catalog,
        permissions: Permissions | None = None,
        emit: Listener | None = None,
        *,
        batch: Batch | None = None,
        remembers: int | None = None,
    ) -> None:
        if not isinstance(permissions, Permissions | None):
            raise UsageError(f"permissions must be a Permissions(...), not {type(permissions).__name__}.")
        self.catalog = catalog
        self.permissions = permissions or Permissions()
        self._listener = emit
        self._approver = Approver(self.permissions.approve) if self.permissions.approve else None
        self._batch = batch
        self._remembers = remembers
        self._limiters: dict[str, Limiter] = {}
        self._write_thread = WriteThread()
        weakref.finalize(self, self._write_thread.close)
        self.reset()

    def open(self) -> None:
        """Connect the tools' servers, and check the permissions against the tools. Blocks."""
        self.catalog.open()
        try:
            self.permissions.check(self.catalog)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the threads and the servers. `open` starts them again."""
        self._write_thread.close()
        self.catalog.close()

    def emit(self, event: Event) -> None:
        """Pass an event to the listener of the task under way."""
        if self._listener is not None:
            self._listener(event)

    # Tasks

    def reset(self) -> None:
        """Begin a task that knows nothing of earlier writes."""
        self.writes = WriteLog(self._remembers)
        self.begin_task(self._listener)

    def begin_task(self, emit: Listener | None, inspect: Callable[[str, Any], None] | None = None) -> None:
        """Forget the cache, the counts and all else of the last task. `inspect` gets each result."""
        self.pending: list[ApprovalRequest] = []
        """The requests that were put off. While there are any, the task is paused."""
        self._inspect = inspect
        self.calls = Calls()
        self._listener = emit
        self._cache: dict[bytes, Call] = {}
        self._journal: Journal | None = None
        self._builtins: dict[str, Tool] = {}
        self._make_pipeline: Callable[..., Pipeline] = Pipeline
        self._waited: defaultdict[str, float] = defaultdict(float)
        self._has_advised = False
        for limiter in self._limiters.values():
            limiter.restore(calls=0)

    def end_task(self, *, done: bool) -> None:
        """Keep, for the next task, the writes that it might repeat."""
        self.writes.end_task(done=done)
        self._listener = self._journal = None

    def add_builtin(self, tool: Tool) -> None:
        """Give this task's programs a tool of the runtime's own, which has no stub and no permission rules."""
        if tool.name in self.catalog.tools:
            raise UsageError(
                f"A tool is named {tool.name}, as a built-in is that these options turn on. Rename it."
            )
        self._builtins[tool.name] = tool

    def use_pipelines(self, make: Callable[..., Pipeline]) -> None:
        """Send this task's calls through a subclass of `Pipeline`, such as one that records them."""
        self._make_pipeline = make

    def use_journal(self, journal: Journal) -> None:
        """Record this task's calls from now on, and go on from those that are recorded. Blocks.

        Unless the journal is new, `settle_pending` must come next.
        """
        if journal.is_new:
            journal.record_inherited(list(self.writes.passed_on()))
        else:
            self._restore_writes(journal)
        for name, count in journal.counts.items():
            if name in self.catalog.tools and self._batch is None:  # A batch keeps its own count.
                self._limiter(self.catalog.tools[name]).restore(calls=count)
        self._journal = journal
        if self._batch is not None:
            journal.after_each_intent(self._batch.secure_journal)

    def report_interrupted_calls(self) -> None:
        """Count and announce the calls that a kill kept from being reported, above all the unknown ones."""
        assert self._journal is not None
        message = "The task was interrupted while it ran."
        log = [
            ToolCalled(name, shorten(given), "unknown", message, 0.0) for name, given in self._journal.cut_off
        ]
        calls = Calls(dict(self._journal.unreported), dict(Counter(event.tool for event in log)), log)
        self.calls.add(calls)
        for event in log:
            self.emit(event)
        for name, count in calls.counts.items():
            self.emit(ToolTotals(name, count, calls.failures.get(name, 0), 0, [], 0))

    def _restore_writes(self, journal: Journal) -> None:
        """Take the write log through the journal's rounds. The last stays open, for the calls that it put off."""
        writes = self.writes
        self._restore_inherited(journal.inherited())
        for stored in journal.load(self.catalog):
            if isinstance(stored, StoredWrite):
                write = writes.new_write(stored.tool, stored.key, stored.arguments, stored.again)
                writes.restore(write, stored.tool, stored.result)
            elif isinstance(stored, bytes):
                writes.restore_reuse(stored)
            else:
                writes.end_program(clean=stored == "clean")
                if stored == "resumed":
                    writes.join_programs()

    def take_over(self, journal: Journal) -> None:
        """Learn what a task that another agent ran passes on to the next one. Blocks."""
        passed_on = journal.passed_on()
        if passed_on is None:
            self._restore_writes(journal)
            self.writes.end_program(clean=False)
        else:
            self._restore_inherited(passed_on)
        self.writes.end_task(done=False)

    def _restore_inherited(self, inherited: list[list[Any]]) -> None:
        self.writes.begin_restoring()
        for stored in inherited:
            write, result = self.writes.take_over(stored)
            if write.tool in self.catalog.tools:
                self.writes.restore(write, self.catalog.tools[write.tool], result or None)
        self.writes.end_program(clean=False)

    # Approval that comes later

    async def settle_pending(self) -> Counter[str]:
        """After a resume, ask again about the calls that were put off, and run the approved ones.

        They and all that ran before the resume are one attempt. Returns how many ended in each status. Those that
        nobody decides on are `pending` again.
        """
        assert self._journal is not None
        stored = [each for each in self._journal.pending() if each.tool in self.catalog.tools]
        ended: list[Call] = []
        is_over = asyncio.Event()

        def deliver(calls: list[Call]) -> None:
            ended.extend(calls)
            if len(ended) == len(stored):
                is_over.set()

        this_round = self.begin_round(Caller(kind="pending", on_pause=is_over.set))
        try:
            for each in stored:
                pipeline, group = (
                    this_round.pipeline(each.tool),
                    CallGroup(deliver, again=each.again, request_id=each.id),
                )
                pipeline.start([pipeline.prepare(*split_arguments(each.given), group, 0, each.tool)])
            if stored:
                await is_over.wait()
        except asyncio.CancelledError:
            await to_its_end(this_round.settle())
            raise
        finally:
            self.end_round(this_round, this_round.close(), failed=True)
            settled = [call for call in ended if call.status != "cancelled"]
            for call in settled:
                if call.status == "denied":
                    self._journal.note_denial(call.owner, call.key, call.given)
                elif call.status == "unknown":
                    self._journal.stop_replay()
            self._journal.keep_denials()
            self._journal.record_settled([str(call.group.request_id) for call in settled])
        return Counter(str(call.status) for call in settled)

    def _pause(self, caller: Caller, put_off: list[tuple[Call, ApprovalRequest]]) -> None:
        assert self._journal is not None
        for call, request in put_off:
            if call.group.request_id is None:
                self._journal.record_pending(request.id, request.tool, call.given, call.group.again)
        self._journal.keep_denials()
        self.pending = [request for _, request in put_off]
        caller.on_pause()

    def _approval_queue(self, caller: Caller) -> ApprovalQueue | None:
        """A call that was put off stays so if there is nobody to ask, or the approver fails."""
        is_settling = caller.kind == "pending"
        approver = self._approver or (Approver(lambda requests: "later") if is_settling else None)
        pause = partial(self._pause, caller) if self._journal else None
        return (
            ApprovalQueue(approver, self.emit, pause, puts_off_on_failure=is_settling) if approver else None
        )

    # Rounds

    def begin_round(self, caller: Caller) -> Round:
        if self._journal is not None:
            self._journal.begin_round(is_direct=caller.kind == "direct")
        emit = self._listener or (lambda event: None)
        state = RoundState(
            caller=caller,
            open={},
            writes=self.writes,
            cache=self._cache,
            journal=self._journal,
            approvals=self._approval_queue(caller),
            dry_run=self.permissions.dry_run,
            write_thread=self._write_thread,
            emit=emit,
            log=[],
            inspect=self._inspect,
        )
        return Round(state, self._new_pipeline)

    def end_round(self, this_round: Round, calls: Calls, *, failed: bool) -> bool:
        """Take over a closed round's `calls`. Returns whether it was an attempt, whose writes a retry will reuse."""
        pipelines = this_round.pipelines.values()
        is_attempt = failed or not all(pipeline.all_writes_made for pipeline in pipelines)
        self.calls.add(calls)
        self.writes.end_program(clean=not is_attempt)
        if this_round.is_resuming:
            self.writes.join_programs()
        if self._journal is not None:
            self._journal.end_round(clean=not (is_attempt or calls.failures))
            if not self.pending:  # The calls that were put off belong to this round.
                ending: Ending = "resumed" if this_round.is_resuming else "attempt" if is_attempt else "clean"
                self._journal.record_ending(ending)
        self._advise_on_waiting(pipelines)
        return is_attempt

    async def call_directly(
        self,
        requests: list[tuple[str, dict[str, Any]]],
        each: Callable[[int, Outcome], object] | None = None,
        present: Callable[[Any], Any] = lambda value: value,
    ) -> list[Outcome]:
        """Run the calls of one reply, given as tools' names and arguments. `present` makes each outcome's value.

        `each` hears of every call with its index, even if this is cancelled.
        """
        outcomes: dict[int, Outcome] = {}
        all_done = asyncio.Event()

        def tell(index: int, outcome: Outcome) -> None:
            outcomes[index] = outcome
            if each is not None:
                each(index, outcome)
            if len(outcomes) == len(requests):
                all_done.set()

        def deliver(calls: list[Call]) -> None:
            for call in calls:
                tell(call.tag, self._outcome(call, present))

        this_round: Round = self.begin_round(
            Caller(kind="direct", present=present, on_pause=lambda: this_round.cancel())
        )
        try:
            for index, (name, given) in enumerate(requests):
                try:
                    pipeline = this_round.pipeline(name)
                except ToolError as error:
                    tell(index, Outcome(error=str(error)))
                    continue
                group = CallGroup(deliver, again=given.get("_again") is True)
                arguments = {key: value for key, value in given.items() if key != "_again"}
                pipeline.start([pipeline.prepare((), arguments, group, index, pipeline.tool)])
            if requests:
                await all_done.wait()
        except asyncio.CancelledError:
            await to_its_end(this_round.settle())
            raise
        finally:
            self.end_round(this_round, this_round.close(), failed=False)
        return [outcomes[index] for index in range(len(requests))]

    def _outcome(self, call: Call, present: Callable[[Any], Any]) -> Outcome:
        if call.status == "cancelled" and self.pending:
            return Outcome(error="Not run yet: the task is paused for the user's approval.")
        if call.status == "cancelled":
            return Outcome(error="Cancelled while it ran." if call.started else "Cancelled before it ran.")
        if call.error is not None:
            return Outcome(error=call.error)
        is_cached = call.owner.cache and call.status == "reused"
        presented = self._cache.get(call.key, call).value if is_cached else call.value
        note = None if call.status == "ok" or is_cached else prompt(f"call_{call.status}")
        return Outcome(presented[0] if presented else present(decode(call.data)), note=note)

    def _new_pipeline(self, name: str, state: RoundState) -> Pipeline:
        tool = self._builtins.get(name) or self.catalog.tools.get(name)
        if tool is None:
            raise ToolError(f"There is no tool named {name[:100]!r}.")
        if state.caller.kind != "pending" and tool.callers not in (state.caller.kind, "both"):
            raise ToolError(f"{name} {_WRONG_CALLER[state.caller.kind]}")
        if name in self._builtins:
            return Pipeline(tool, name, ([], []), self._limiter(tool), state)
        rules = self.permissions.rules_for(name, self.catalog)
        return self._make_pipeline(tool, self.catalog.alias(name), rules, self._limiter(tool), state)

    def _limiter(self, tool: Tool) -> Limiter:
        """It outlasts a round, since a call that timed out keeps its slot."""
        if tool.name not in self._limiters:
            self._limiters[tool.name] = Limiter(
                concurrency=tool.most_at_once,
                max_calls=None if self._batch else tool.max_calls,
                outer=self._batch.limiter(tool) if self._batch else process_limiter(tool),
            )
        return self._limiters[tool.name]

    def _advise_on_waiting(self, pipelines: Iterable[Pipeline]) -> None:
        for pipeline in pipelines:
            tool = pipeline.tool
            if tool.effect is None and tool.concurrency is None and tool.most_at_once == 1:
                self._waited[tool.name] += pipeline.waited
        if not self._has_advised and sum(self._waited.values()) >= _LONG_WAIT_IN_LINE:
            self._has_advised = True
            logger.warning(
                "Calls of %s waited in line for %.0f s: a tool with no declared effect may write, so it runs one "
                'call at a time. If it only reads, declare it with @tool(effect="read").',
                max(self._waited, key=self._waited.__getitem__),
                sum(self._waited.values()),
            )
