"""`Sandbox`: run programs that call your tools, with or without a model."""

import os
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal, Self

from toolscript.backends import Backend
from toolscript.blocking import Blocking, in_thread
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.permissions import Permissions
from toolscript.errors import UsageError
from toolscript.events import Listener
from toolscript.limits import Limits
from toolscript.observe.watch import Watch
from toolscript.sandbox.definition import describe_files, run_python
from toolscript.sandbox.execution import Execution
from toolscript.sandbox.files import Files, check_inputs
from toolscript.sandbox.folder import Folder
from toolscript.sandbox.interpreter import Interpreter
from toolscript.sandbox.outputs import Outputs
from toolscript.sandbox.pool import Pool
from toolscript.sandbox.session import Session
from toolscript.sandbox.turns import Turns
from toolscript.tools.catalog import Catalog


class Sandbox:
    """A locked Python process whose programs can call `tools`, and whose variables persist.

    It starts on `with` or on first use. A program's failure is data, in `Execution.error`. Raises
    `SandboxUnavailable` if no sandbox can be locked, and `UsageError` for a bad tool, file or option.
    `policy=False` leaves out the check before a run; the kernel's lock is always there.
    """

    def __init__(
        self,
        tools: Iterable[Any] | Dispatcher = (),
        *,
        backend: str | Backend = "auto",
        limits: Limits | None = None,
        files: Files = (),
        output_dir: str | os.PathLike[str] | None = None,
        permissions: Permissions | None = None,
        packages: Sequence[str] = (),
        search: str = "keyword",
        on_event: Listener | None = None,
        policy: bool = True,
    ) -> None:
        if not isinstance(limits, Limits | None):
            raise UsageError(f"limits must be a Limits(...), not {type(limits).__name__}.")
        pool = backend if isinstance(backend, Pool) else None
        self.limits = limits or (pool.limits if pool else Limits())
        self._packages = (
            [packages] if isinstance(packages, str) else packages or (pool.packages if pool else ())
        )
        self._watch = Watch(on_event)
        self._owns_dispatcher = self._tools_to_open = not isinstance(tools, Dispatcher)
        if not isinstance(tools, Dispatcher):
            tools = Dispatcher(Catalog(tools, search=search), permissions, self._watch)
        self._dispatcher = dispatcher = tools
        self._folder = Folder(Outputs(output_dir, self.limits), self.limits)
        self._folder.add(check_inputs(files))
        self._session = Session(backend, self.limits, self._packages, lambda event: dispatcher.emit(event))
        weakref.finalize(self, self._session.close)
        echo = on_event is not None or not self._owns_dispatcher
        self._interpreter = Interpreter(
            self._session, dispatcher, self._folder, self.limits, policy=policy, echo=echo
        )
        self._files_text: str | None = None
        self._turns = Turns()
        self._blocking = Blocking()

    def run(self, code: str) -> Execution:
        """Run one program."""
        self._turns.refuse_if_held()
        return self._blocking.run(self.arun(code))

    async def arun(self, code: str) -> Execution:
        """Run one program, after any that is running. Cancelling stops the program."""
        if not isinstance(code, str):
            raise UsageError(f"A program is a string of Python, not {type(code).__name__}.")
        async with self._turn() as interpreter:
            self._watch.events.clear()  # they are kept for a task's report, and a sandbox may live for weeks
            return await interpreter.run(code)

    @property
    def backend(self) -> str:
        """The name of what runs: "docker" or "local"."""
        return self._session.backend.name

    @property
    def files(self) -> list[Path]:
        """The files that have come out so far."""
        return list(self._folder.outputs.paths.values())

    @property
    def saved_files(self) -> dict[str, Path]:
        """The same, under their names in the sandbox."""
        return dict(self._folder.outputs.paths)

    @property
    def unfinished_files(self) -> list[Path]:
        """Those of `files` that were last written by a program that failed."""
        return [path for path in self.files if path in self._folder.outputs.unfinished]

    @property
    def tool_definition(self) -> dict[str, Any]:
        """The `run_python` tool for the Messages API, with the stubs and a profile of each input file."""
        if self._files_text is None and (inputs := self._folder.inputs):
            if self._turns.taken:
                return self.describe(describe_files(inputs, None))
            self._files_text = self._blocking.run(self._describe_files(inputs))
        return self.describe(self._files_text or "")

    def describe(self, files: str = "") -> dict[str, Any]:
        """The `run_python` tool, without starting the sandbox."""
        self._open_tools()
        packages = self._session.backend.importable(self._packages)
        return run_python(self._dispatcher.catalog, self.limits, packages, files)

    def whole_output(self, stream: Literal["stdout", "stderr"] = "stdout") -> str | None:
        """All that the last program printed, where `Execution` has only its ends. None if it was too long."""

        async def read() -> str | None:
            async with self._turn() as interpreter:
                return await interpreter.whole_output(stream)

        self._turns.refuse_if_held()
        return self._blocking.run(read())

    def prepare(self) -> None:
        """Begin to start in the background. A start that fails is raised by the next program."""
        self._session.start_in_background()

    async def add_files(self, files: Files) -> str:
        """Copy more inputs in. Returns the text that tells a model their names and shapes."""
        added = self._folder.add(check_inputs(files))
        return await self._describe_files(added) if added else ""

    def begin_task(
        self, *, output_dir: str | os.PathLike[str] | None = None, finish: Callable[[Any], Any] | None = None
    ) -> None:
        """Forget kept writes, cached results and calls made. Files go to `output_dir` from now on.

        `finish` checks and converts the value of a program's `finish(value)`. Variables stay.
        """
        self._folder.outputs = Outputs(output_dir, self.limits)
        self._interpreter.finish = finish
        if self._owns_dispatcher:
            self._dispatcher.begin_task()

    def restore_files(self, inputs: list[Path], saved: dict[str, Path], unfinished: list[Path]) -> None:
        """Put back the working folder of a task that is resumed."""
        self._folder.add(inputs)
        self._folder.restore(saved, unfinished)

    def close(self) -> None:
        """End the sandbox. Nothing of it stays but the files that came out."""
        self._turns.refuse_if_held()
        self._tools_to_open = False
        try:
            self._session.close()
        finally:
            if self._owns_dispatcher:
                self._dispatcher.close()
            self._blocking.close()

    async def aclose(self) -> None:
        await in_thread(self.close)

    def __enter__(self) -> Self:
        try:
            self._blocking.run(self._start())
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Interpreter]:
        async with self._turns.take():
            if self._tools_to_open:
                await in_thread(self._open_tools)
            yield self._interpreter

    def _open_tools(self) -> None:
        if self._tools_to_open:
            self._dispatcher.open()
            self._tools_to_open = False

    async def _start(self) -> None:
        async with self._turn() as interpreter:
            await interpreter.ready()

    async def _describe_files(self, inputs: dict[str, Path]) -> str:
        async with self._turn() as interpreter:
            return describe_files(inputs, await interpreter.profile(inputs))
