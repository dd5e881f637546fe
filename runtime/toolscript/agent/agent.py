"""`Agent`, and its one-call forms."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Generator, Iterable
from functools import partial
from typing import Any, Self

from toolscript.agent.options import Options
from toolscript.agent.result import Result
from toolscript.agent.runner import Assignment, Folder, Runner
from toolscript.agent.streaming import LoopStream, ThreadStream
from toolscript.blocking import Blocking, in_thread
from toolscript.errors import UsageError
from toolscript.events import Event, Listener
from toolscript.sandbox.files import Files

_BUSY = "This agent is running a task. Wait for it, or give each task its own agent."


class Agent:
    """Runs tasks one after another, and keeps the conversation and the sandbox's variables between them.

    The keywords are `model`, `client`, `system`, `mode`, `parallel_calls`, `tool_choice`, `max_rounds`,
    `max_cost`, `backend`, `limits`, `packages`, `permissions`, `search`, `on_event` and `model_options`.
    Nothing starts before the first task. Use it with `with` or `async with`, or close it.
    """

    def __init__(self, tools: Iterable[Any] = (), **options: Any) -> None:
        self._options = Options.from_keywords(options)
        self._runner = Runner(tools, self._options)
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
        output_dir: Folder = None,
        output_type: Any = None,
        run_dir: Folder = None,
    ) -> Result:
        """Run one task. `files` are copied into the sandbox, and what programs write goes to `output_dir`.

        Raises `UsageError` for a bad argument or a missing key, `SandboxUnavailable` where the task can't do
        without a sandbox, and `ModelError`, with the partial result, when the API ends the task. After any
        of them, and after Ctrl-C, the agent can take another task.
        """
        assignment = Assignment(task, files, output_dir, output_type, run_dir, is_blocking=True)
        self._clear_the_way()
        return self._blocking.run(self._run_alone(assignment, self._options.on_event))

    async def arun(
        self,
        task: str,
        *,
        files: Files = (),
        output_dir: Folder = None,
        output_type: Any = None,
        run_dir: Folder = None,
    ) -> Result:
        """`run` for async code. Cancelling it stops the task and leaves the agent usable."""
        assignment = Assignment(task, files, output_dir, output_type, run_dir)
        await self._end_left_streams()
        return await self._run_alone(assignment, self._options.on_event)

    def stream(
        self,
        task: str,
        *,
        files: Files = (),
        output_dir: Folder = None,
        output_type: Any = None,
        run_dir: Folder = None,
    ) -> Generator[Event]:
        """`run`, as events. The last is `TaskFinished`, with the `result`. Leaving early cancels the task."""
        assignment = Assignment(task, files, output_dir, output_type, run_dir, is_blocking=True)
        self._clear_the_way()
        run = partial(self._run_alone, assignment)
        stream = self._thread_stream = ThreadStream(run, self._options.on_event, self._blocking)
        try:
            while (event := stream.next()) is not None:
                yield event
        finally:
            stream.leave()

    async def astream(
        self,
        task: str,
        *,
        files: Files = (),
        output_dir: Folder = None,
        output_type: Any = None,
        run_dir: Folder = None,
    ) -> AsyncGenerator[Event]:
        """`stream` for async code."""
        run = partial(self._run_alone, Assignment(task, files, output_dir, output_type, run_dir))
        await self._end_left_streams()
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
        try:
            await self._end_left_streams()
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

    async def _run_alone(self, assignment: Assignment, on_event: Listener | None) -> Result:
        if self._closed:
            raise UsageError("This agent is closed. Make a new one.")
        if not self._busy.acquire(blocking=False):
            raise UsageError(_BUSY)
        try:
            return await self._runner.run(assignment, on_event)
        finally:
            self._busy.release()

    def _clear_the_way(self) -> None:
        """A blocking call would queue for the agent's loop, and one from the task's own tool would wait in vain."""
        self._end_left_thread_stream()
        if self._busy.locked():
            raise UsageError(_BUSY)

    async def _end_left_streams(self) -> None:
        if self._thread_stream is not None:
            await in_thread(self._end_left_thread_stream)
        stream = self._loop_stream
        if stream and not stream.is_being_read and stream.loop is asyncio.get_running_loop():
            await stream.leave()

    def _end_left_thread_stream(self) -> None:
        """Python closes a generator only when it collects it, which may be long after a `break`."""
        if self._thread_stream and not self._thread_stream.is_being_read:
            self._thread_stream.leave()


def run_program_task(
    task: str,
    tools: Iterable[Any] = (),
    *,
    files: Files = (),
    output_dir: Folder = None,
    output_type: Any = None,
    run_dir: Folder = None,
    **options: Any,
) -> Result:
    """Make an `Agent` with these tools and options, run one task, and close it. See `Agent.run`."""
    with Agent(tools, **options) as agent:
        return agent.run(task, files=files, output_dir=output_dir, output_type=output_type, run_dir=run_dir)


async def arun_program_task(
    task: str,
    tools: Iterable[Any] = (),
    *,
    files: Files = (),
    output_dir: Folder = None,
    output_type: Any = None,
    run_dir: Folder = None,
    **options: Any,
) -> Result:
    """`run_program_task` for async code."""
    async with Agent(tools, **options) as agent:
        return await agent.arun(
            task, files=files, output_dir=output_dir, output_type=output_type, run_dir=run_dir
        )
