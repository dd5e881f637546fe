"""The life of one task: it is checked, set up or resumed, run through the loop, and always given a result."""

import asyncio
import logging
import warnings
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from toolscript.agent.client import Client
from toolscript.agent.conversation import Conversation, Prefix
from toolscript.agent.loop import run_loop
from toolscript.agent.modes import check_strict_tools
from toolscript.agent.options import Options
from toolscript.agent.output import Output
from toolscript.agent.pricing import facts_of
from toolscript.agent.privacy import Redactor
from toolscript.agent.result import Result, StopReason
from toolscript.agent.save_job import JobSaver
from toolscript.agent.task import Task
from toolscript.agent.tool_choice import ToolChoice
from toolscript.blocking import in_thread
from toolscript.dispatch.dispatcher import Batch, Dispatcher
from toolscript.durable.conversation_dir import ConversationDir, inputs_of
from toolscript.durable.run_dir import RunDir, digest_of
from toolscript.durable.store import JOURNAL, Store
from toolscript.errors import JournalError, ModelError, OutputError, SandboxUnavailable, UsageError
from toolscript.events import Listener, TaskFinished, TaskStarted
from toolscript.observe.event_bus import EventBus
from toolscript.observe.stored import events_in
from toolscript.prompts import prompt
from toolscript.sandbox.files import Files, StrPath, check_inputs, name_inputs
from toolscript.sandbox.sandbox import Sandbox
from toolscript.tools.catalog import Catalog

logger = logging.getLogger("toolscript")

_RESUMABLE = (None, "error", "cancelled", "paused")


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """The arguments of `Agent.run`, and whether they came through a blocking call."""

    text: str
    files: Files
    output_dir: StrPath | None
    output_type: Any
    run_dir: StrPath | None
    row_model: str | None = None
    save_job: StrPath | None = None
    is_blocking: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise UsageError(f"A task is text that says what to do, not {self.text!r:.80}.")


class Runner:
    """Runs one task at a time, and holds what outlives it. Making one starts nothing.

    With `conversation_dir`, what outlives a task is on disk too, where another process can take it up.
    """

    def __init__(
        self,
        tools: Iterable[Any],
        options: Options,
        batch: Batch | None = None,
        *,
        conversation_dir: StrPath | None = None,
    ) -> None:
        self._options = options
        self._batch = batch
        self._conversation_dir = conversation_dir
        self._window = facts_of(options.model).window
        self._client = Client(options.client, beta="betas" in (options.model_options or ()))
        self._conversation = Conversation()
        self._dispatcher = Dispatcher(Catalog(tools, search=options.search), options.permissions, batch=batch)
        self._sandbox = self._new_sandbox()
        self._redactor = Redactor(options.private)
        self._inputs: dict[str, Path] = {}
        """Those of all tasks so far, under their names in the sandbox."""
        self._news: list[str] = []
        """What the next task's model must be told."""
        self._version_held: object = None
        """The snapshot in `conversation_dir` that this runner's memory agrees with."""

    async def run(self, spec: TaskSpec, on_event: Listener | None) -> Result:
        files = check_inputs(spec.files or ())
        if files and self._options.mode == "classic":
            raise UsageError('Files are read in the sandbox, and classic mode has none. Use mode="auto".')
        if spec.save_job is not None and self._options.mode == "classic":
            raise UsageError('A job is a program, and classic mode has none. Use mode="auto".')
        output = None if spec.output_type is None else Output(spec.output_type)
        if self._conversation_dir is not None:
            result = await self._run_in_conversation(self._conversation_dir, spec, files, output, on_event)
        elif spec.run_dir is not None:
            result = await self._run_durably(spec.run_dir, None, spec, files, output, on_event)
        else:
            saver = self._job_saver(spec, files)
            await in_thread(self._client.check_key)
            await in_thread(self._open_tools)
            task = self._new_task(spec, spec.output_dir, output, saver, EventBus(on_event))
            return await self._run_to_the_end(task, files, partial(self._begin, task, files), saver)
        if result.stop_reason == "paused":  # perhaps for days, so it holds no process and no thread
            await in_thread(self._replace_sandbox, self._sandbox.working_files)
            await in_thread(self._dispatcher.close)
            self._version_held = None
        return result

    def close(self) -> None:
        try:
            self._sandbox.close()
        finally:
            self._dispatcher.close()
            self._client.close()

    # Durable tasks and conversations

    async def _run_in_conversation(
        self,
        folder: StrPath,
        spec: TaskSpec,
        files: list[Path],
        output: Output | None,
        on_event: Listener | None,
    ) -> Result:
        if spec.run_dir is not None:
            raise UsageError(
                "This agent has a run_dir already, which holds each of its tasks. Leave this one out."
            )
        await in_thread(self._open_tools)
        with closing(await in_thread(ConversationDir, folder)) as conversation:
            unfinished = await in_thread(self._catch_up_with, conversation, spec, files, output)
            folder = unfinished or await in_thread(conversation.add_task, files)
            return await self._run_durably(
                folder, conversation.store, spec, inputs_of(folder), output, on_event
            )

    def _catch_up_with(
        self, conversation: ConversationDir, spec: TaskSpec, files: list[Path], output: Output | None
    ) -> Path | None:
        """Take up what other agents have added to the conversation. Returns the task to resume, if this is one."""
        if (last := conversation.open_last_task()) is None:
            return None
        with closing(last):
            assert last.snapshot is not None
            snapshot, folder = last.snapshot, last.store.folder
            identity = self._identity(spec.text, files or inputs_of(folder), output)
            # A deploy may change the tools while an approval waits.
            is_same_call = _but_tools(identity) == _but_tools(last.identity or {})
            is_resumed = snapshot["stop_reason"] in _RESUMABLE and is_same_call
            if last.version != self._version_held:
                kept = snapshot["earlier_files" if is_resumed else "working_files"]
                self._inputs = {name: last.absolute(path) for name, path in kept.items()}
                self._replace_sandbox(self._inputs)
                self._dispatcher.reset()
                self._redactor.restore(snapshot["private"])
                if not is_resumed:
                    self._conversation.restore(snapshot["conversation"])
                    self._conversation.note_task_ended(finished=snapshot["stop_reason"] == "done")
                    self._dispatcher.take_over(last.journal)
                    self._news += [prompt("pending_denied")] * (snapshot["stop_reason"] == "paused")
            return folder if is_resumed else None

    async def _run_durably(
        self,
        folder: StrPath,
        within: Store | None,
        spec: TaskSpec,
        files: list[Path],
        output: Output | None,
        on_event: Listener | None,
    ) -> Result:
        saver = self._job_saver(spec, files)
        await in_thread(self._open_tools)
        identity = await in_thread(self._identity, spec.text, files, output)
        must_match = _but_tools(identity) if within and (Path(folder) / JOURNAL).exists() else identity
        with closing(await in_thread(RunDir, folder, must_match, within)) as run_dir:
            if run_dir.snapshot is not None and "private" in run_dir.snapshot:
                self._redactor.restore(run_dir.snapshot["private"])
            await in_thread(self._redactor.load_values, run_dir.top_store)
            stored = await in_thread(events_in, run_dir.store)
            bus = EventBus(on_event, [event for event in stored if not isinstance(event, TaskFinished)])
            task = self._new_task(spec, spec.output_dir or run_dir.outputs, output, saver, bus)
            begin = partial(self._begin, task, files)
            if task.row_model:
                secure = self._batch.secure_journal if self._batch else None
                await in_thread(task.row_model.record_in, run_dir.store, secure)
            if run_dir.snapshot is not None:
                task.restore(run_dir, files, has_other_tools=run_dir.identity != identity)
                stop_reason = run_dir.snapshot["stop_reason"]
                lacks_its_job = saver and task.is_done and task.progress.job is None
                if _stays_ended(task, stop_reason) and not lacks_its_job:
                    return self._end(
                        task, stop_reason, await saver.save(task, stop_reason) if saver else None
                    )
                begin = partial(self._resume, task)
            if saver:
                await in_thread(partial(saver.calls.keep_in, run_dir.store, is_new=run_dir.snapshot is None))
            await in_thread(self._client.check_key)
            await in_thread(task.record_in, run_dir)
            try:
                result = await self._run_to_the_end(task, files, begin, saver)
            finally:
                self._version_held = run_dir.version
            if within is not None and result.stop_reason == "done":
                run_dir.journal.record_passed_on(list(self._dispatcher.writes.passed_on()))
            return result

    def _identity(self, text: str, inputs: list[Path], output: Output | None) -> dict[str, Any]:
        """What a call must share with the one that it resumes. Reads every input."""
        return {
            "task text": text,
            "input files": {name: digest_of(path) for name, path in name_inputs(inputs, {}, ()).items()},
            # A schema's form varies with the version of pydantic, and its parameters' names don't.
            "tools": {
                name: [tool.effect, sorted(tool.input_schema.get("properties", ()))]
                for name, tool in self._dispatcher.catalog.tools.items()
            },
            "dry_run": self._dispatcher.permissions.dry_run,
            "output_type": output and (output.schema.get("title") or output.schema.get("type", "a union")),
        }

    # Setting up

    def _new_sandbox(self) -> Sandbox:
        options = self._options
        return Sandbox(
            self._dispatcher, backend=options.backend, limits=options.limits, packages=options.packages
        )

    def _replace_sandbox(self, files: dict[str, Path]) -> None:
        """End the sandbox. The next one starts when it is needed, with these files. Blocks."""
        self._sandbox.close()
        self._sandbox = self._new_sandbox()
        self._sandbox.restore_files([], {}, [], files)
        self._news = [prompt("variables_lost")] * (self._options.mode != "classic")

    def _job_saver(self, spec: TaskSpec, files: list[Path]) -> JobSaver | None:
        inputs = self._inputs | name_inputs(files, self._inputs, ())
        saver = None if spec.save_job is None else JobSaver(spec.save_job, inputs)
        self._inputs = inputs
        return saver

    def _open_tools(self) -> None:
        self._dispatcher.open()
        self._dispatcher.catalog.refresh()

    def _new_task(
        self,
        spec: TaskSpec,
        output_dir: StrPath | None,
        output: Output | None,
        saver: JobSaver | None,
        bus: EventBus,
    ) -> Task:
        self._sandbox.begin_task(output_dir=output_dir, finish=output.validate if output else None)
        self._dispatcher.begin_task(bus, self._redactor.learn_from_result if self._redactor.names else None)
        task = Task(
            spec.text,
            options=self._options
            if spec.row_model is None
            else replace(self._options, row_model=spec.row_model),
            window=self._window,
            conversation=self._conversation,
            client=self._client,
            dispatcher=self._dispatcher,
            sandbox=self._sandbox,
            redactor=self._redactor,
            emit=bus,
            output=output,
            is_blocking=spec.is_blocking,
        )
        if task.row_model:
            self._dispatcher.add_builtin(task.row_model.tool)
        if saver:
            self._dispatcher.use_pipelines(saver.calls.pipeline)
        return task

    # Running

    async def _run_to_the_end(
        self, task: Task, files: list[Path], begin: Callable[[], Awaitable[None]], saver: JobSaver | None
    ) -> Result:
        task.emit(TaskStarted(task.progress.text, self._options.model, list(map(str, files))))
        job = None
        try:
            await begin()
            stop_reason: StopReason = (
                "done" if task.is_done else "paused" if task.is_paused() else await run_loop(task)
            )
            await self._sandbox.ensure_files_saved()
            task.save(stop_reason)
            if saver and stop_reason != "paused":
                job = await saver.save(task, stop_reason)
                task.save(stop_reason)
        except BaseException as error:
            stop_reason = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
            with suppress(JournalError):
                task.save(stop_reason)
            result = self._end(task, stop_reason)
            if isinstance(error, ModelError | OutputError):
                error.result = result
            raise
        return self._end(task, stop_reason, job)

    async def _begin(self, task: Task, files: list[Path]) -> None:
        """The SDK is imported, and the first request made, while the sandbox starts."""
        catalog = self._dispatcher.catalog
        # A fallback must not be the first to find that the API won't take the tools.
        may_be_classic = self._options.mode == "classic" or (not files and task.may_fall_back())
        check_strict_tools(catalog, "classic" if may_be_classic else "program")
        prefix = await self._choose_prefix(task, has_files=bool(files))
        ToolChoice(self._options.tool_choice, catalog, prefix).check()
        files_text, _ = await asyncio.gather(self._sandbox.add_files(files), in_thread(self._client.connect))
        await self._find_private_values(files)
        task.enter(prefix, files_text, self._news)
        self._news = []

    async def _resume(self, task: Task) -> None:
        self._news = []
        self._dispatcher.report_interrupted_calls()
        settled = await self._dispatcher.settle_pending()
        if task.is_paused():
            return
        prefix = await self._choose_prefix(task, has_files=False)
        await in_thread(self._client.connect)
        await self._find_private_values([])
        if not task.is_done:  # or only its job is still to be saved
            task.resume(prefix, settled)

    async def _find_private_values(self, new_inputs: list[Path]) -> None:
        """Search the new inputs, and any working file that hasn't been searched for all the private names."""
        redactor, files = self._redactor, self._sandbox.working_files
        if not redactor.names:
            return
        new = set(name_inputs(new_inputs, {}, ()).values())
        redactor.forget_files(name for name, path in files.items() if path in new)
        if unsearched := files.keys() - redactor.files_searched:
            redactor.learn(*await self._sandbox.find_values(redactor.names, unsearched), "an input file")
        redactor.note_files_searched(unsearched)
        if not self._dispatcher.catalog.tools and (missing := redactor.names_unmatched()):
            raise UsageError(
                f"The private name {min(missing)!r} matches no column of the inputs. Check its spelling."
            )

    async def _choose_prefix(self, task: Task, *, has_files: bool) -> Prefix:
        """An agent that fell back stays in classic mode, and so in its conversation, until files come."""
        mode, fell_back = self._options.mode, self._conversation.fallback_reason
        if mode == "program" or (mode == "auto" and (has_files or not fell_back)):
            try:
                prefix = await in_thread(task.prefix, "program")
                await in_thread(self._sandbox.prepare)
            except SandboxUnavailable as error:
                if has_files or not task.may_fall_back():
                    raise
                task.note_fallback(error)
            else:
                return prefix
        return await in_thread(task.prefix, "classic")

    def _end(self, task: Task, stop_reason: StopReason, job: Path | None = None) -> Result:
        self._window = task.progress.window
        self._conversation.note_task_ended(finished=stop_reason == "done")
        self._dispatcher.end_task(done=stop_reason == "done")
        result = task.result(stop_reason, job)
        if result.calls.dry_run:
            logger.warning("Dry run. Writes recorded and not made: %d.", result.calls.dry_run)
        if stop_reason == "done" and (missing := self._redactor.names_unmatched()):
            message = f"The private name {min(missing)!r} matched no column and no field. Check its spelling."
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        files = list(map(str, result.files))
        task.emit(TaskFinished(result.answer, stop_reason, result.mode, result.backend, files, result))
        return result


def _but_tools(identity: dict[str, Any]) -> dict[str, Any]:
    return {part: value for part, value in identity.items() if part != "tools"}


def _stays_ended(task: Task, stop_reason: StopReason | None) -> bool:
    """Whether a stored task stays as it ended. One that a limit stopped goes on once the limit is raised."""
    if stop_reason in ("max_rounds", "max_cost"):
        return task.limit_reached() is not None
    return stop_reason not in _RESUMABLE
