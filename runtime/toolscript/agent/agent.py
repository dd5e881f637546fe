"""`Agent`, and its one-call forms."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Generator, Iterable
from functools import partial
from typing import Any, Self, Unpack

from typing_extensions import TypeForm

from toolscript.agent.options import AgentOptions, Options
from toolscript.agent.result import OutputT, Result
from toolscript.agent.runner import Runner, TaskSpec
from toolscript.agent.streaming import LoopStream, ThreadStream
from toolscript.blocking import Blocking, in_thread
from toolscript.errors import UsageError
from toolscript.events import Event, Listener
from toolscript.sandbox.files import Files, StrPath

_BUSY = "This agent is running a task. Wait for it, or give each task its own agent."


class Agent:
    """Runs tasks one after another, and keeps the conversation and the sandbox's variables between them.

    Nothing starts before the first task. Use it with `with` or `async with`, or close it.

    Args:
        tools: Functions, `Tool`s and `MCPServer`s.
        run_dir: A folder that makes the conversation durable: another process can open it and give the next task.
        **options: See `AgentOptions`.

    Raises:
        UsageError: A tool or an option is wrong.
    """

    def __init__(
        self, tools: Iterable[Any] = (), *, run_dir: StrPath | None = None, **options: Unpack[AgentOptions]
    ) -> None:
        self._options = Options.from_keywords(options)
        self._runner = Runner(tools, self._options, conversation_dir=run_dir)
        self._blocking = Blocking()
        self._busy = threading.Lock()
        self._loop_stream: LoopStream | None = None
        self._thread_stream: ThreadStream | None = None
        self._closed = False

    def run(
        self,
        task: str,
        *,
        files: Files = (),
        output_dir: StrPath | None = None,
        output_type: TypeForm[OutputT] | None = None,
        run_dir: StrPath | None = None,
        row_model: str | None = None,
        save_job: StrPath | None = None,
    ) -> Result[OutputT]:
        """Run one task. After any exception, and after Ctrl-C, the agent can take another.

        Args:
            task: What to do, in words.
            files: Files and folders to copy into the sandbox. The model is told their names and shapes.
            output_dir: Where the files that programs write go. By default, a new folder in `toolscript-output`.
            output_type: The type of `Result.output`: anything that pydantic can describe.
            run_dir: A folder that makes the task durable. The same call resumes it.
            row_model: The model behind `ask_model` for this task, in place of the agent's.
            save_job: A file for one program that does the whole task again with no model, once that is checked.

        Raises:
            UsageError: An argument is wrong, or there is no API key.
            SandboxUnavailable: There is no sandbox, and the task can't do without one.
            ModelError: The API ended the task. The partial result is on the exception.
            OutputError: A file could not be saved. The result is on the exception.
            JournalError: The `run_dir` is in use, is another task's, or is damaged or full.
        """
        spec = TaskSpec(task, files, output_dir, output_type, run_dir, row_model, save_job, is_blocking=True)
        self._refuse_if_busy()
        return self._blocking.run(self._run_alone(spec, self._options.on_event))

    async def arun(
        self,
        task: str,
        *,
        files: Files = (),
        output_dir: StrPath | None = None,
        output_type: TypeForm[OutputT] | None = None,
        run_dir: StrPath | None = None,
        row_model: str | None = None,
        save_job: StrPath | None = None,
    ) -> Result[OutputT]:
        """`run` for async code. Cancelling it stops the task and leaves the agent usable."""
        spec = TaskSpec(task, files, output_dir, output_type, run_dir, row_model, save_job)
        await self._end_abandoned_streams()
        return await self._run_alone(spec, self._options.on_event)

    def stream(
        self,
        task: str,
        *,
        files: Files = (),
        output_dir: StrPath | None = None,
        output_type: Any = None,
        run_dir: StrPath | None = None,
        row_model: str | None = None,
        save_job: StrPath | None = None,
    ) -> Generator[Event]:
        """`run`, as events. The last is `TaskFinished`, with the `result`. Leaving early cancels the task."""
        spec = TaskSpec(task, files, output_dir, output_type, run_dir, row_model, save_job, is_blocking=True)
        self._refuse_if_busy()
        run = partial(self._run_alone, spec)
        stream = self._thread_stream = ThreadStream(run, self._options.on_event, self._blocking)
        try:
            stream.start()
            while (event := stream.next()) is not None:
                yield event
        finally:
            stream.leave()

    async def astream(
        self,
        task: str,
        *,
        files: Files = (),
        output_dir: StrPath | None = None,
        output_type: Any = None,
        run_dir: StrPath | None = None,
        row_model: str | None = None,
        save_job: StrPath | None = None,
    ) -> AsyncGenerator[Event]:
        """`stream` for async code."""
        run = partial(
            self._run_alone, TaskSpec(task, files, output_dir, output_type, run_dir, row_model, save_job)
        )
        await self._end_abandoned_streams()
        stream = self._loop_stream = LoopStream(run, self._options.on_event)
        try:
            while (event := await stream.next()) is not None:
                yield event
        finally:
            await stream.leave()

    def close(self) -> None:
        """End the sandbox and the tools' servers. A client that was passed in stays open."""
        self._closed = True
        try:
            if self._thread_stream is not None:
                self._thread_stream.leave()
        finally:
            self._blocking.close()
            self._runner.close()

    async def aclose(self) -> None:
        """`close` for async code."""
        try:
            await self._end_abandoned_streams()
        finally:
            await in_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def _run_alone(self, spec: TaskSpec, on_event: Listener | None) -> Result:
        if self._closed:
            raise UsageError("This agent is closed. Make a new one.")
        if not self._busy.acquire(blocking=False):
            raise UsageError(_BUSY)
        try:
            return await self._runner.run(spec, on_event)
        finally:
            self._busy.release()

    def _refuse_if_busy(self) -> None:
        """A blocking call would queue for the agent's loop, and one from the task's own tool would wait in vain."""
        self._end_abandoned_thread_stream()
        if self._busy.locked():
            raise UsageError(_BUSY)

    async def _end_abandoned_streams(self) -> None:
        if self._thread_stream is not None:
            await in_thread(self._end_abandoned_thread_stream)
        stream = self._loop_stream
        if stream and not stream.is_being_read and stream.loop is asyncio.get_running_loop():
            await stream.leave()

    def _end_abandoned_thread_stream(self) -> None:
        """Python closes a generator only when it collects it, which may be long after a `break`."""
        if self._thread_stream and not self._thread_stream.is_being_read:
            self._thread_stream.leave()


def run_program_task(
    task: str,
    tools: Iterable[Any] = (),
    *,
    files: Files = (),
    output_dir: StrPath | None = None,
    output_type: TypeForm[OutputT] | None = None,
    run_dir: StrPath | None = None,
    save_job: StrPath | None = None,
    **options: Unpack[AgentOptions],
) -> Result[OutputT]:
    """Make an `Agent` with these tools and options, run one task, and close it. See `Agent.run`."""
    with Agent(tools, **options) as agent:
        return agent.run(
            task,
            files=files,
            output_dir=output_dir,
            output_type=output_type,
            run_dir=run_dir,
            save_job=save_job,
        )


async def arun_program_task(
    task: str,
    tools: Iterable[Any] = (),
    *,
    files: Files = (),
    output_dir: StrPath | None = None,
    output_type: TypeForm[OutputT] | None = None,
    run_dir: StrPath | None = None,
    save_job: StrPath | None = None,
    **options: Unpack[AgentOptions],
) -> Result[OutputT]:
    """`run_program_task` for async code."""
    async with Agent(tools, **options) as agent:
        return await agent.arun(
            task,
            files=files,
            output_dir=output_dir,
            output_type=output_type,
            run_dir=run_dir,
            save_job=save_job,
        )
