"""The life of one task: checked, set up, run through the loop, and always given a result."""

import asyncio
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from toolscript.agent import demands, openings
from toolscript.agent.client import Client
from toolscript.agent.conversation import Conversation, Prefix
from toolscript.agent.loop import run_loop
from toolscript.agent.models import facts_of
from toolscript.agent.modes import READ_TOOL, own_name, prefix_for
from toolscript.agent.options import Options
from toolscript.agent.output import Output
from toolscript.agent.pages import Pages
from toolscript.agent.result import Result, StopReason, Usage
from toolscript.agent.task import Progress, Task
from toolscript.blocking import in_thread
from toolscript.errors import ModelError, SandboxUnavailable, UsageError
from toolscript.events import Listener, TaskFinished, TaskStarted
from toolscript.observe.watch import Watch
from toolscript.sandbox.files import Files, check_inputs
from toolscript.sandbox.sandbox import Sandbox
from toolscript.toolbox.catalog import Catalog
from toolscript.toolbox.dispatcher import Dispatcher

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
        if self.run_dir is not None:
            raise UsageError("This version can't keep a task in a run_dir. Leave it out.")


class Runner:
    """Holds what outlives a task. Making one starts nothing."""

    def __init__(self, tools: Any, options: Options) -> None:
        self._options = options
        self._facts = facts_of(options.model)
        self._window = self._facts.window
        self._client = Client(options.client, beta="betas" in (options.model_options or ()))
        self._conversation = Conversation()
        self._dispatcher = Dispatcher(Catalog(tools, search=options.search), options.permissions)
        self._sandbox = Sandbox(
            self._dispatcher, backend=options.backend, limits=options.limits, packages=options.packages
        )

    async def run(self, assignment: Assignment, on_event: Listener | None) -> Result:
        files = check_inputs(assignment.files or ())
        if files and self._options.mode == "classic":
            raise UsageError('Files are read in the sandbox, and classic mode has none. Use mode="auto".')
        output = None if assignment.output_type is None else Output(assignment.output_type)
        await in_thread(self._open)
        task = self._begin(assignment, output, Watch(on_event))
        task.emit(TaskStarted(assignment.text, self._options.model, list(map(str, files))))
        try:
            await self._enter(task, files)
            stop_reason = await run_loop(task)
        except BaseException as error:
            partial = self._end(task, "cancelled" if isinstance(error, asyncio.CancelledError) else "error")
            if isinstance(error, ModelError):
                error.result = partial
            raise
        return self._end(task, stop_reason)

    def close(self) -> None:
        try:
            self._sandbox.close()
        finally:
            self._dispatcher.close()
            self._client.close()

    def _open(self) -> None:
        self._client.check_key()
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
        prefix = await self._choose_prefix(task, files)
        demands.check_tool_choice(task, prefix)
        await in_thread(self._client.connect)
        openings.enter(task, prefix, await self._sandbox.add_files(files) if files else "")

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
        files = list(map(str, result.files))
        task.emit(TaskFinished(result.answer, stop_reason, result.mode, result.backend, files, result))
        return result
