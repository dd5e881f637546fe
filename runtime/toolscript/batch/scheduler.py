"""A batch under way: a few tasks at a time."""

import asyncio
import inspect
import logging
import os
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from toolscript.agent.options import Budget, Options
from toolscript.agent.result import Mode, Result, Usage
from toolscript.agent.runner import TaskSpec
from toolscript.batch.plan import Executor, Plan
from toolscript.dispatch.stats import Calls
from toolscript.errors import ModelError
from toolscript.events import (
    ConversationStarted,
    Event,
    Listener,
    ProgramDelta,
    ResponseFinished,
    TaskFinished,
    TaskStarted,
    TextDelta,
)
from toolscript.observe.event_bus import EventBus

logger = logging.getLogger("toolscript")

Outcome = Result | Exception
OnResult = Callable[[int, Outcome], object]

# The key, the account and the model. A 403 may be a gateway's answer to one task's text.
_REFUSALS_OF_EVERY_TASK = (401, 402, 404)
_TRIES = 3
_PATIENCE = 20.0


class Scheduler:
    """Runs a batch's tasks on an executor, and keeps each outcome in its task's place."""

    def __init__(
        self, tasks: list[TaskSpec], plan: Plan, executor: Executor, on_result: OnResult | None
    ) -> None:
        self._waiting = enumerate(tasks)
        self._outcomes: list[Outcome | None] = [None] * len(tasks)
        self._options = plan.options
        self._ledger = plan.ledger
        self._executor = executor
        self._on_result = on_result
        self._warmup = _Warmup()
        self._listener = _both(self._warmup.listen, plan.options.on_event)
        self._prefixes: dict[str, ConversationStarted] = {}

    async def run(self, concurrency: int) -> list[Outcome]:
        """Raises only what ends the whole batch, once the tasks under way have been stopped."""
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(concurrency, len(self._outcomes))):
                    group.create_task(self._take_tasks())
        except ExceptionGroup as faults:
            fault = faults.exceptions[0]
            raise fault from fault.__cause__
        return cast(list[Outcome], self._outcomes)

    async def _take_tasks(self) -> None:
        for index, task in self._waiting:
            if index not in self._ledger.finished:
                await self._warmup.begin(index)
            outcome = self._outcomes[index] = await self._run(task)
            self._warmup.end(index, outcome)
            await self._tell(index, outcome)
            self._ledger.check()
            if isinstance(outcome, Result) and outcome.stop_reason == "done":
                self._ledger.finish(index)

    async def _run(self, task: TaskSpec) -> Outcome:
        budget = self._options.max_cost
        if (
            isinstance(budget, Budget)
            and budget.used_up()
            and not (task.run_dir and os.path.exists(task.run_dir))
        ):
            return _never_begun(task, self._options, EventBus(self._listener))
        try:
            return self._with_shared_prefix(await self._executor.run(task, self._listener))
        except Exception as error:
            _forget_variables(error)
            return error

    async def _tell(self, index: int, outcome: Outcome) -> None:
        try:
            if self._on_result is not None and inspect.isawaitable(told := self._on_result(index, outcome)):
                await told
        except BrokenPipeError:
            raise  # Nobody reads the results any more.
        except Exception:
            logger.exception("on_result failed, and the batch goes on.")

    def _with_shared_prefix(self, result: Result) -> Result:
        """Keep the prompt prefix once. It is the larger part of a small task's result."""
        for place, event in enumerate(result.events):
            if isinstance(event, ConversationStarted):
                first = self._prefixes.setdefault(event.mode, event)
                if (first.system, first.tools) == (event.system, event.tools):
                    result.events[place] = replace(event, system=first.system, tools=first.tools)
        return result


class _Warmup:
    """Runs one task at a time until the model has answered one.

    That reply puts the shared prompt prefix in the cache, and shows that the key and model are good.
    """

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


def _never_begun(task: TaskSpec, options: Options, emit: EventBus) -> Result:
    """For a task that came after the money ran out. An agent would start a sandbox only to say the same."""
    mode: Mode = "classic" if options.mode == "classic" else "program"
    emit(TaskStarted(task.text, options.model, []))
    result = Result(
        answer="",
        output=None,
        files=[],
        unfinished_files=[],
        stop_reason="max_cost",
        mode=mode,
        backend=None,
        fallback_reason=None,
        dry_run=bool(options.permissions and options.permissions.dry_run),
        rounds=0,
        usage=Usage(cost=0),
        calls=Calls(),
        programs=[],
        metrics=emit.metrics(),
        messages=[],
        events=emit.events,
    )
    emit(TaskFinished("", result.stop_reason, mode, None, [], result))
    return result


def _both(ours: Listener, theirs: Listener | None) -> Listener:
    failed = threading.Event()

    def listen(event: Event) -> None:
        ours(event)
        try:
            if theirs is not None:
                theirs(event)
        except Exception:
            if not failed.is_set():
                failed.set()
                logger.exception("on_event failed. Its later failures in this batch are not logged.")

    vars(listen)["each_call"] = getattr(theirs, "each_call", False)
    return listen


def _forget_variables(error: BaseException | None) -> None:
    """A kept traceback would keep its task's whole state alive."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__
