"""The life of one task: checked, set up, run through the loop, and always given a result."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from toolscript.agent import demands, openings
from toolscript.agent.client import Client
from toolscript.agent.conversation import Conversation, Prefix
from toolscript.agent.loop import limit_reached, run_loop
from toolscript.agent.models import facts_of
from toolscript.agent.modes import READ_TOOL, check_strict_tools, own_name, prefix_for
from toolscript.agent.options import Options
from toolscript.agent.output import Output
from toolscript.agent.pages import Pages
from toolscript.agent.result import Result, StopReason, Usage
from toolscript.agent.run_dir import RunDir, identity_of
from toolscript.agent.task import Progress, Task
from toolscript.blocking import in_thread
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.quota import Shared
from toolscript.errors import JournalError, ModelError, SandboxUnavailable, UsageError
from toolscript.events import Listener, TaskFinished, TaskStarted
from toolscript.observe.watch import Watch
from toolscript.sandbox.files import Files, check_inputs
from toolscript.sandbox.sandbox import Sandbox
from toolscript.tools.catalog import Catalog

logger = logging.getLogger("toolscript")

Folder = str | PathLike[str] | None


@dataclass(frozen=True, slots=True)
class Assignment:
    """The arguments of `Agent.run`, and whether they came through a blocking call."""

    text: str
    files: Files
    output_dir: Folder
    output_type: Any
    run_dir: Folder
    is_blocking: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise UsageError(f"A task is text that says what to do, not {self.text!r:.80}.")


class Runner:
    """Holds what outlives a task. Making one starts nothing."""

    def __init__(self, tools: Any, options: Options, shared: Shared | None = None) -> None:
        self._options = options
        self._facts = facts_of(options.model)
        self._window = self._facts.window
        self._client = Client(options.client, beta="betas" in (options.model_options or ()))
        self._conversation = Conversation()
        self._dispatcher = Dispatcher(
            Catalog(tools, search=options.search), options.permissions, shared=shared
        )
        self._sandbox = Sandbox(
            self._dispatcher, backend=options.backend, limits=options.limits, packages=options.packages
        )

    async def run(self, assignment: Assignment, on_event: Listener | None) -> Result:
        files = check_inputs(assignment.files or ())
        if files and self._options.mode == "classic":
            raise UsageError('Files are read in the sandbox, and classic mode has none. Use mode="auto".')
        output = None if assignment.output_type is None else Output(assignment.output_type)
        if assignment.run_dir is not None:
            return await self._run_durably(assignment, files, output, on_event)
        await in_thread(self._client.check_key)
        await in_thread(self._open_tools)
        task = self._begin(assignment, output, Watch(on_event))
        return await self._see_through(task, files, partial(self._enter, task, files))

    def close(self) -> None:
        try:
            self._sandbox.close()
        finally:
            self._dispatcher.close()
            self._client.close()

    async def _run_durably(
        self, assignment: Assignment, files: list[Path], output: Output | None, on_event: Listener | None
    ) -> Result:
        assert assignment.run_dir is not None
        await in_thread(self._open_tools)
        identity = await in_thread(identity_of, assignment.text, files, self._dispatcher, output)
        with closing(await in_thread(RunDir, assignment.run_dir, identity)) as run_dir:
            assignment = replace(assignment, output_dir=assignment.output_dir or run_dir.outputs)
            task = self._begin(assignment, output, Watch(on_event, run_dir.events))
            run_dir.restore(task, files)
            if (stop_reason := run_dir.stop_reason) and _is_final(task, stop_reason):
                return self._end(task, stop_reason)
            await in_thread(self._client.check_key)
            await in_thread(run_dir.follow, task)
            enter = (
                partial(self._resume, task, run_dir)
                if run_dir.has_begun
                else partial(self._enter, task, files)
            )
            return await self._see_through(task, files, enter, run_dir.save)

    async def _see_through(
        self,
        task: Task,
        files: list[Path],
        enter: Callable[[], Awaitable[None]],
        save: Callable[[StopReason], None] = lambda stop_reason: None,
    ) -> Result:
        task.emit(TaskStarted(task.progress.text, self._options.model, list(map(str, files))))
        try:
            await enter()
            stop_reason = await run_loop(task)
            save(stop_reason)
        except BaseException as error:
            stop_reason = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
            with suppress(JournalError):
                save(stop_reason)
            result = self._end(task, stop_reason)
            if isinstance(error, ModelError):
                error.result = result
            raise
        return self._end(task, stop_reason)

    async def _resume(self, task: Task, run_dir: RunDir) -> None:
        task.backend = None
        if task.conversation.prefix.mode == "program":
            await in_thread(self._sandbox.prepare)
        await in_thread(self._client.connect)
        run_dir.tell_of_the_crash(task)

    def _open_tools(self) -> None:
        self._dispatcher.open()
        self._dispatcher.catalog.refresh()

    def _begin(self, assignment: Assignment, output: Output | None, watch: Watch) -> Task:
        self._sandbox.begin_task(output_dir=assignment.output_dir, finish=output.validate if output else None)
        self._dispatcher.begin_task()
        self._client.loop_is_ours = assignment.is_blocking
        self._dispatcher.emit = watch
        usage = Usage(cost=0 if self._facts.price else None)
        return Task(
            progress=Progress(text=assignment.text, window=self._window, usage=usage),
            conversation=self._conversation,
            options=self._options,
            facts=self._facts,
            client=self._client,
            dispatcher=self._dispatcher,
            sandbox=self._sandbox,
            emit=watch,
            output=output,
            pages=Pages(own_name(self._dispatcher.catalog, READ_TOOL)),
        )

    async def _enter(self, task: Task, files: list[Path]) -> None:
        """The SDK is imported, and the first request made, while the sandbox starts."""
        # A fallback must not be the first to find that the API won't take the tools.
        may_be_classic = self._options.mode == "classic" or (not files and openings.may_fall_back(task))
        check_strict_tools(self._dispatcher.catalog, "classic" if may_be_classic else "program")
        prefix = await self._choose_prefix(task, files)
        demands.check_tool_choice(task, prefix)
        files_text, _ = await asyncio.gather(self._sandbox.add_files(files), in_thread(self._client.connect))
        openings.enter(task, prefix, files_text)

    async def _choose_prefix(self, task: Task, files: list[Path]) -> Prefix:
        """An agent that fell back stays in classic mode, and so in its conversation, until files come."""
        if self._options.mode != "classic" and (files or not self._conversation.fallback_reason):
            try:
                prefix = await in_thread(prefix_for, task, "program")
                await in_thread(self._sandbox.prepare)
            except SandboxUnavailable as error:
                if files or not openings.may_fall_back(task):
                    raise
                openings.note_fallback(task, error)
            else:
                return prefix
        return await in_thread(prefix_for, task, "classic")

    def _end(self, task: Task, stop_reason: StopReason) -> Result:
        self._window = task.progress.window
        self._conversation.was_stopped = stop_reason != "done"
        self._dispatcher.emit = lambda event: None
        result = task.result(stop_reason)
        if result.calls.dry_run:
            logger.warning("Dry run. Writes recorded and not made: %d.", result.calls.dry_run)
        files = list(map(str, result.files))
        task.emit(TaskFinished(result.answer, stop_reason, result.mode, result.backend, files, result))
        return result


def _is_final(task: Task, stop_reason: StopReason) -> bool:
    """Whether a stored task stays as it ended. One that a limit stopped goes on once the limit is raised."""
    if stop_reason in ("max_rounds", "max_cost"):
        return limit_reached(task) is not None
    return stop_reason not in ("error", "cancelled")
