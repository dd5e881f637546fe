"""A batch under way: a few tasks at a time, and each one's outcome in its place."""

import asyncio
import logging
import os
import threading
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from toolscript.agent.budget import Budget
from toolscript.agent.options import Options
from toolscript.agent.result import Mode, Result, Usage
from toolscript.agent.runner import Assignment
from toolscript.batch.plan import Executor, Plan
from toolscript.batch.warmup import Warmup
from toolscript.dispatch.tally import Calls
from toolscript.events import ConversationStarted, Event, Listener, TaskFinished, TaskStarted
from toolscript.observe.watch import Watch

logger = logging.getLogger("toolscript")

Outcome = Result | Exception
OnResult = Callable[[int, Outcome], object]


class Batch:
    def __init__(
        self, tasks: list[Assignment], plan: Plan, executor: Executor, on_result: OnResult | None
    ) -> None:
        self._waiting = enumerate(tasks)
        self._outcomes: list[Outcome | None] = [None] * len(tasks)
        self._options = plan.options
        self._ledger = plan.ledger
        self._executor = executor
        self._on_result = on_result
        self._warmup = Warmup()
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
            self._tell(index, outcome)
            self._ledger.check()
            if isinstance(outcome, Result) and outcome.stop_reason == "done":
                self._ledger.finish(index)

    async def _run(self, task: Assignment) -> Outcome:
        budget = self._options.max_cost
        if (
            isinstance(budget, Budget)
            and budget.used_up()
            and not (task.run_dir and os.path.exists(task.run_dir))
        ):
            return _never_begun(task, self._options, Watch(self._listener))
        try:
            return self._slimmed(await self._executor.run(task, self._listener))
        except Exception as error:
            _forget_variables(error)
            return error

    def _tell(self, index: int, outcome: Outcome) -> None:
        try:
            if self._on_result is not None:
                self._on_result(index, outcome)
        except BrokenPipeError:
            raise  # Nobody reads the results any more.
        except Exception:
            logger.exception("on_result failed, and the batch goes on.")

    def _slimmed(self, result: Result) -> Result:
        """Keep the prompt prefix once. It is the larger part of a small task's result."""
        for place, event in enumerate(result.events):
            if isinstance(event, ConversationStarted):
                first = self._prefixes.setdefault(event.mode, event)
                if (first.system, first.tools) == (event.system, event.tools):
                    result.events[place] = replace(event, system=first.system, tools=first.tools)
        return result


def _never_begun(task: Assignment, options: Options, emit: Watch) -> Result:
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
