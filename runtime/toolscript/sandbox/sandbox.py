"""`Sandbox`: run programs that call your tools, with or without a model."""

import asyncio
import base64
import os
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Any, Self

from toolscript.blocking import Blocking, in_thread
from toolscript.errors import SandboxUnavailable, UsageError
from toolscript.events import Listener, ProgramFinished, ProgramStarted
from toolscript.observe.watch import Watch
from toolscript.sandbox.backends import Backend, choose_backend
from toolscript.sandbox.definition import describe_files, run_python
from toolscript.sandbox.execution import Execution, ProgramError
from toolscript.sandbox.files import Files, check_inputs
from toolscript.sandbox.folder import Folder
from toolscript.sandbox.limits import MB, Limits
from toolscript.sandbox.link import LinkBroken
from toolscript.sandbox.outputs import Fetched, Outputs
from toolscript.sandbox.pool import Pool
from toolscript.sandbox.program import Program
from toolscript.sandbox.report import Report
from toolscript.sandbox.services import Services, printable
from toolscript.sandbox.session import OrderFailed, Session
from toolscript.sandbox.summary import Facts, summarize
from toolscript.toolbox.catalog import Catalog
from toolscript.toolbox.dispatcher import Dispatcher
from toolscript.toolbox.permissions import Permissions
from toolscript.toolbox.round import Round

_PROFILE_LENGTH = 40_000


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
        self._backend_asked = backend
        self._policy = policy
        self._echo = on_event is not None or isinstance(tools, Dispatcher)
        self._watch = Watch(on_event)
        self._owns_dispatcher = not isinstance(tools, Dispatcher)
        if not isinstance(tools, Dispatcher):
            tools = Dispatcher(Catalog(tools, search=search), permissions, self._watch)
        self._dispatcher = tools
        self._folder = Folder(Outputs(output_dir, self.limits), self.limits)
        self._folder.add(check_inputs(files))
        self._finish: Callable[[Any], Any] | None = None
        self._files_text: str | None = None
        self._shapes_told: set[str] = set()
        self._specs: list[Any] | None = None
        self._worker = 0
        self._variables_lost = self._closed = False
        self._busy = threading.Lock()
        self._blocking = Blocking()

    def run(self, code: str) -> Execution:
        """Run one program."""
        return self._blocking.run(self.arun(code))

    async def arun(self, code: str) -> Execution:
        """Run one program, after any that is running. Cancelling stops the program."""
        if not isinstance(code, str):
            raise UsageError(f"A program is a string of Python, not {type(code).__name__}.")
        async with self._turn():
            await self._ready()
            emit, began = self._dispatcher.emit, perf_counter()
            emit(ProgramStarted(code))
            facts, calling = await self._run(code)
            execution = self._execution(code, facts, calling, perf_counter() - began)
            images = [base64.b64encode(image).decode() for image in execution.images]
            kind, files = facts.error.kind if facts.error else None, list(map(str, execution.files))
            emit(ProgramFinished(execution.summary, kind, execution.duration, files, images))
            self._watch.events.clear()  # they are kept for a task's report, and a sandbox may live for weeks
            return execution

    @property
    def backend(self) -> str:
        """The name of what runs: "docker" or "local"."""
        return self._backend.name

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
            if self._busy.locked():
                return self.describe(describe_files(inputs, None))
            self._files_text = self._blocking.run(self._describe_files(inputs))
        return self.describe(self._files_text or "")

    def describe(self, files: str = "") -> dict[str, Any]:
        """The `run_python` tool, without starting the sandbox."""
        self._open_tools()
        packages = self._backend.importable(self._packages)
        return run_python(self._dispatcher.catalog, self.limits, packages, files)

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
        """Send files to a new place from now on, and check `finish(value)` with this function."""
        self._folder.outputs = Outputs(output_dir, self.limits)
        self._finish = finish

    def restore_files(self, inputs: list[Path], saved: dict[str, Path], unfinished: list[Path]) -> None:
        """Put back the working folder of a task that is resumed."""
        self._folder.add(inputs)
        self._folder.restore(saved, unfinished)

    def close(self) -> None:
        """End the sandbox. Nothing of it stays but the files that came out."""
        self._closed = True
        try:
            if "_session" in vars(self):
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

    @cached_property
    def _backend(self) -> Backend:
        return choose_backend(self._backend_asked)

    @cached_property
    def _session(self) -> Session:
        dispatcher = self._dispatcher
        session = Session(self._backend, self.limits, self._packages, lambda event: dispatcher.emit(event))
        weakref.finalize(self, session.close)
        return session

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        while not self._busy.acquire(blocking=False):  # callers may be on different loops
            await asyncio.sleep(0.005)
        try:
            yield
        finally:
            self._busy.release()

    async def _start(self) -> None:
        async with self._turn():
            await self._ready()

    def _open_tools(self) -> None:
        if self._owns_dispatcher:
            self._dispatcher.open()

    def _open(self) -> None:
        if self._closed:
            raise UsageError("This sandbox is closed. Make a new one.")
        self._open_tools()
        self._session.start()

    async def _ready(self) -> None:
        """See that a worker runs, and that it has the limits, the tools and the files."""
        for last_try in (False, True):
            if not self._worker or self._session.link is None or self._closed:
                await in_thread(self._open)
            try:
                await self._brief_worker()
                await self._folder.fill(self._session)
                return
            except (LinkBroken, OrderFailed) as error:
                exit = await self._session.stop_worker()
                if last_try:
                    raise SandboxUnavailable(
                        f"The sandbox's Python did not get ready. {error} {exit.message} Check the limits "
                        "(Python needs about 100 MB), or run: toolscript doctor"
                    ) from None

    async def _brief_worker(self) -> None:
        session, limits, catalog = self._session, self.limits, self._dispatcher.catalog
        if self._worker != session.workers or session.owed:
            output_limit = min(64, limits.disk_mb / 16, limits.memory_mb / 16) * MB
            settings = (
                int(limits.message_mb * MB),
                int(output_limit),
                limits.summary_tokens // 4,
                self._policy,
            )
            await session.order("configure", *settings)
            self._variables_lost |= self._worker not in (0, session.workers)
            self._worker, self._specs = session.workers, None
        catalog.refresh()
        if (specs := catalog.specs()) is not self._specs:
            await session.order("set_tools", specs)
            self._specs = specs

    async def _describe_files(self, inputs: dict[str, Path]) -> str:
        async with self._turn():
            await self._ready()
            try:
                profile = await self._session.order("profile", list(inputs))
            except LinkBroken:
                await self._session.stop_worker()
                await self._ready()
                profile = None
            except OrderFailed:
                profile = None
        return describe_files(
            inputs, printable(profile[:_PROFILE_LENGTH]) if isinstance(profile, str) else None
        )

    async def _run(self, code: str) -> tuple[Facts, Round]:
        dispatcher = self._dispatcher
        calling = Round(dispatcher, "program")
        services = Services(dispatcher.catalog, self._finish, dispatcher.emit)
        program = Program(self._session, calling, services, self.limits)
        clean = False
        try:
            await program.run(code, echo=self._echo)
            report, fetched = await self._collect(program)
            error = program.error or (ProgramError("limit", fetched.problem) if fetched.problem else None)
            clean = calling.clean and error is None
        finally:
            dispatcher.end_round(clean=clean)
        shapes = {
            name: shape for name, shape in program.board.shapes.items() if name not in self._shapes_told
        }
        self._shapes_told.update(shapes)
        lost, self._variables_lost = self._variables_lost, False
        routes = list(calling.routes.values())
        return Facts(report, error, routes, shapes, fetched, services, len(dispatcher.kept), lost), calling

    async def _collect(self, program: Program) -> tuple[Report, Fetched]:
        """The program's output and files. If its worker is gone, a new one finds them."""
        report = program.report
        try:
            if report is None:
                await self._ready()
                report = Report.of(await self._session.order("collect"))
            failed = program.error is not None
            return report, await self._folder.fetch(self._session, report.files or {}, failed=failed)
        except (LinkBroken, OrderFailed, SandboxUnavailable, UsageError) as error:
            await self._session.stop_worker()
            return report or Report(), Fetched(problem=f"The program's files could not be fetched. {error}")

    def _execution(self, code: str, facts: Facts, calling: Round, duration: float) -> Execution:
        report, services = facts.report, facts.services
        finished = services.finished and facts.error is None
        return Execution(
            code=code,
            stdout=report.stdout.text(),
            stderr=report.stderr.text(),
            value=report.value,
            error=facts.error,
            calls=calling.calls,
            files=list(facts.fetched.saved.values()),
            images=services.images,
            duration=duration,
            summary=summarize(facts, self.limits.summary_tokens),
            notes=report.notes,
            finished=finished,
            output=services.output if finished else None,
        )
