"""`Sandbox`, and its life: start a worker, give it the tools and files, run programs, fetch what they wrote, close."""

import asyncio
import base64
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path
from time import perf_counter
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from toolscript.backends import Backend
from toolscript.blocking import Blocking, in_thread
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.permissions import Permissions
from toolscript.errors import InputFileError, OutputError, SandboxUnavailable, UsageError
from toolscript.events import Listener, ProgramFinished, ProgramStarted, check_listener
from toolscript.limits import MB, Limits
from toolscript.observe.event_bus import EventBus
from toolscript.sandbox.definition import describe_files, run_python
from toolscript.sandbox.execution import Execution, ProgramError
from toolscript.sandbox.files import Files, StrPath, check_inputs
from toolscript.sandbox.folder import WorkingFolder
from toolscript.sandbox.link import LinkBroken
from toolscript.sandbox.outputs import Fetched, read_file
from toolscript.sandbox.pool import Pool
from toolscript.sandbox.program import Program
from toolscript.sandbox.report import Report
from toolscript.sandbox.services import Services
from toolscript.sandbox.summary import Facts, summarize
from toolscript.sandbox.worker import OrderFailed, Worker
from toolscript.tools.catalog import Catalog
from toolscript.tools.content import encodable

_PROFILE_LENGTH = 40_000
_PROGRAMS_REMEMBERED = 20


class Sandbox:
    """A locked Python process whose programs can call your tools, and whose variables persist.

    It starts on `with` or on first use. A program's failure is data, in `Execution.error`.

    Args:
        tools: Functions, `Tool`s and `MCPServer`s that programs may call.
        backend: "auto", "docker", "local", a `Docker`, a `Pool`, or a backend of your own.
        limits: Time, memory and sizes.
        files: Files and folders to copy into the working folder.
        output_dir: Where the files that programs write go. By default, a new folder in `toolscript-output`.
        permissions: Which writes may run.
        packages: Further installed packages that programs may import.
        search: How tools are found when there are too many to list: "keyword" or "hybrid".
        on_event: A plain function that gets each event.
        policy: False leaves out the check before a run. The kernel's lock is always there.

    Raises:
        SandboxUnavailable: No sandbox can be locked on this machine.
        UsageError: A tool, a file or an option is wrong.
    """

    def __init__(
        self,
        tools: Iterable[Any] | Dispatcher = (),
        *,
        backend: str | Backend = "auto",
        limits: Limits | None = None,
        files: Files = (),
        output_dir: StrPath | None = None,
        permissions: Permissions | None = None,
        packages: Sequence[str] = (),
        search: str = "keyword",
        on_event: Listener | None = None,
        policy: bool = True,
    ) -> None:
        if not isinstance(limits, Limits | None):
            raise UsageError(f"limits must be a Limits(...), not {type(limits).__name__}.")
        check_listener(on_event)
        pool = backend if isinstance(backend, Pool) else None
        self.limits = limits = limits or (pool.limits if pool else Limits())
        self._packages = (
            [packages] if isinstance(packages, str) else packages or (pool.packages if pool else ())
        )
        self._events = EventBus(on_event)
        # An agent passes its own dispatcher, which serves classic mode too, and opens and closes it itself.
        self._owns_dispatcher = self._must_open_tools = not isinstance(tools, Dispatcher)
        if not isinstance(tools, Dispatcher):
            catalog = Catalog(tools, search=search)
            tools = Dispatcher(catalog, permissions, self._events, remembers=_PROGRAMS_REMEMBERED)
        self._dispatcher = tools
        self._folder = WorkingFolder(output_dir, limits)
        self._folder.add(check_inputs(files))
        self._worker = Worker(backend, limits, self._packages, tools.emit)
        weakref.finalize(self, self._worker.close)
        self._policy = policy
        self._echo = on_event is not None or not self._owns_dispatcher
        self._output_limit = int(min(64, limits.disk_mb / 16, limits.memory_mb / 16) * MB)
        self._finish: Callable[[Any], Any] | None = None
        self._files_text: str | None = None
        self._configured_generation = 0
        self._specs: list[Any] | None = None
        self._generation_with_variables = 0
        """The worker in which the model's variables were made. If another runs now, they are lost."""
        self._shapes_told: set[str] = set()
        self._last_report = Report()
        self._run_is_unfinished = False
        self._turns = _Turns()
        self._blocking = Blocking()

    def run(self, code: str) -> Execution:
        """Run one program."""
        self._turns.refuse_if_held()
        return self._blocking.run(self.arun(code))

    async def arun(self, code: str, *, literals: Mapping[str, str] | None = None) -> Execution:
        """Run one program, after any that is running. Cancelling stops it, and waits for writes that have begun.

        `literals` has texts to replace inside the program's string literals, such as placeholders for secrets.
        With it, even if empty, a printed table never wraps a value over several lines.
        """
        if not isinstance(code, str):
            raise UsageError(f"A program is a string of Python, not {type(code).__name__}.")
        async with self._turn():
            self._events.events.clear()  # They are kept for a task's report, and a sandbox may live for weeks.
            await self._get_ready()
            if self._run_is_unfinished:  # It was cancelled.
                await self._collect(None, failed=True)  # so that its files aren't taken for this program's
                await self._get_ready()
            if literals is not None:
                await self._worker.order("set_literals", dict(literals))
            self._run_is_unfinished = True
            execution = await self._run(code)
            self._run_is_unfinished = False
            return execution

    @property
    def backend(self) -> str:
        """The name of what runs, such as "docker" or "local"."""
        return self._worker.backend.name

    @property
    def files(self) -> list[Path]:
        """The files that have come out in this task."""
        return list(self._folder.outputs.paths.values())

    @property
    def saved_files(self) -> dict[str, Path]:
        """The files that have come out in this task, by their names in the sandbox."""
        return dict(self._folder.outputs.paths)

    @property
    def unfinished_files(self) -> list[Path]:
        """Those of `files` that were last written by a program that failed."""
        return [path for path in self.files if path in self._folder.outputs.unfinished]

    @property
    def working_files(self) -> dict[str, Path]:
        """Where the host has each file of the working folder: the inputs, and the outputs of every task."""
        return self._folder.sources()

    @property
    def tool_definition(self) -> dict[str, Any]:
        """The `run_python` tool for the Messages API, with the stubs and a profile of each input file."""
        if self._files_text is None and (inputs := self._folder.inputs):
            if self._turns.taken:
                return self.describe(describe_files(inputs, None))
            self._files_text = self._blocking.run(self._describe_files(inputs))
        return self.describe(self._files_text or "")

    def describe(self, files: str = "") -> dict[str, Any]:
        """The `run_python` tool, without starting the sandbox. `files` is text about the inputs."""
        self._open_tools()
        packages = self._worker.backend.importable(self._packages)
        return run_python(self._dispatcher.catalog, self.limits, packages, files)

    def whole_output(self, stream: Literal["stdout", "stderr"] = "stdout") -> str | None:
        """All that the last program printed, where `Execution` has only its ends. None if it was too long."""
        self._turns.refuse_if_held()
        return self._blocking.run(self._read_whole_output(stream))

    def prepare(self) -> None:
        """Begin to start in the background. A start that fails is raised by the next program."""
        self._worker.start_in_background()

    async def add_files(self, files: Files) -> str:
        """Copy more inputs in. Returns the text that tells a model their names and shapes."""
        added = self._folder.add(check_inputs(files))
        return await self._describe_files(added) if added else ""

    async def find_values(
        self, names: Iterable[str], files: Iterable[str]
    ) -> tuple[dict[str, list[str]], list[str]]:
        """Read the columns and fields with these lower-case names in some of the `working_files`.

        Returns their texts by name, and the names under which something other than text stands. Raises
        `InputFileError` if a table can't be read.
        """
        async with self._turn():
            await self._get_ready()
            try:
                order = self._worker.order(
                    "scan_files", list(files), list(names), timeout=self.limits.wall_timeout
                )
                path, size = await order
                pieces = [
                    piece
                    async for piece in read_file(self._worker, path, min(size, self.limits.disk_mb * MB))
                ]
                texts, not_text, unreadable = TypeAdapter(
                    tuple[dict[str, list[str]], list[str], list[str]]
                ).validate_json(b"".join(pieces))
            except (OSError, ValueError, TypeError, OrderFailed, LinkBroken) as error:
                await self._worker.stop()
                raise InputFileError(
                    f"The inputs could not be searched for private values: {error!s:.200}"
                ) from None
        if unreadable:
            raise InputFileError(
                f"{unreadable[0]!r:.200} can't be read, so its private values are unknown. Leave it out of a new task."
            )
        return texts, not_text

    async def ensure_files_saved(self) -> None:
        """Try again to fetch any file that could not be saved. Raises `OutputError` if one still can't."""
        if self._folder.problem is not None:
            async with self._turn():
                _, fetched = await self._collect(None, failed=False)
            if fetched.problem is not None:
                raise OutputError(
                    f"{fetched.problem} Free some space in {self._folder.outputs.folder}, mend its permissions, "
                    "or give another output_dir."
                )

    def begin_task(
        self, *, output_dir: StrPath | None = None, finish: Callable[[Any], Any] | None = None
    ) -> None:
        """Forget the writes, cached results and calls so far. Files go to `output_dir` from now on.

        `finish` checks and converts the value of a program's `finish(value)`. Variables and working files stay.
        """
        self._folder.deliver_to(output_dir)
        self._finish = finish
        if self._owns_dispatcher:
            self._dispatcher.reset()

    def restore_files(
        self,
        inputs: list[Path],
        saved: dict[str, Path],
        unfinished: list[Path],
        earlier: dict[str, Path] | None = None,
    ) -> None:
        """Put back the working folder of a task that another sandbox began.

        Args:
            inputs: The task's input files.
            saved: That sandbox's `saved_files`. Later versions replace these files.
            unfinished: Its `unfinished_files`.
            earlier: Its `working_files` from before the task.
        """
        self._folder.restore_earlier(earlier or {})
        self._folder.add(inputs)
        self._folder.restore_outputs(saved, unfinished)

    def close(self) -> None:
        """End the sandbox. Nothing of it stays but the files that came out."""
        self._turns.refuse_if_held()
        self._must_open_tools = False
        try:
            self._worker.close()
        finally:
            if self._owns_dispatcher:
                self._dispatcher.close()
            self._blocking.close()

    async def aclose(self) -> None:
        """`close` for async code."""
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

    # Starting

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._turns.take():
            if self._must_open_tools:
                await in_thread(self._open_tools)
            yield

    def _open_tools(self) -> None:
        if self._must_open_tools:
            self._dispatcher.open()
            self._must_open_tools = False

    async def _start(self) -> None:
        async with self._turn():
            await self._get_ready()

    async def _get_ready(self) -> None:
        """See that a worker runs, and that it has the limits, the tools and the files."""
        worker = self._worker
        if worker.link is not None and worker.link.has_ended():  # It died between two programs.
            await worker.stop()
        for is_last_try in (False, True):
            if worker.link is None:
                await in_thread(worker.start)
            try:
                await self._configure_worker()
                await self._folder.fill(worker)
                return
            except (LinkBroken, OrderFailed) as error:
                exit = await worker.stop()
                if is_last_try:
                    raise SandboxUnavailable(
                        f"The sandbox's Python did not get ready. {error} {exit.message} Check the limits "
                        "(Python needs about 100 MB), or run: toolscript doctor"
                    ) from None

    async def _configure_worker(self) -> None:
        worker, limits, catalog = self._worker, self.limits, self._dispatcher.catalog
        # An order that was given up may have been this one.
        if self._configured_generation != worker.generation or worker.unanswered:
            message_limit = int(limits.message_mb * MB)
            kept_output_from = (
                limits.summary_tokens // 4
            )  # bytes: longer output may be cut, so it stays in a file
            await worker.order(
                "configure", message_limit, self._output_limit, kept_output_from, self._policy, limits.timeout
            )
            self._configured_generation, self._specs = worker.generation, None
        catalog.refresh()
        if (specs := catalog.specs()) is not self._specs:
            takes_paths = [spec[0] for spec in specs if catalog.tools[spec[0]].interface.takes_paths]
            await worker.order("set_tools", specs, takes_paths)
            self._specs = specs

    # Running

    async def _run(self, code: str) -> Execution:
        dispatcher, began = self._dispatcher, perf_counter()
        dispatcher.emit(ProgramStarted(code))
        services = Services(dispatcher.catalog, self._finish, dispatcher.emit)
        program = Program(self._worker, dispatcher, services, self.limits, self._folder.is_users_file)
        self._generation_with_variables = self._generation_with_variables or self._configured_generation
        failed = True
        try:
            await program.run(code, echo=self._echo)
            report, fetched = await self._collect(program.report, failed=program.error is not None)
            error = program.error or (ProgramError("limit", fetched.problem) if fetched.problem else None)
            failed = error is not None
        finally:
            is_attempt = dispatcher.end_round(program.round, program.calls, failed=failed)
        self._last_report = report
        facts = Facts(
            report=report,
            error=error,
            pipelines=list(program.round.pipelines.values()),
            shapes=self._new_shapes(program),
            fetched=fetched,
            services=services,
            reusable_writes=dispatcher.writes.reusable() if is_attempt else 0,
            variables_lost=self._note_lost_variables(program),
        )
        finished = services.finished and not failed
        execution = Execution(
            code=code,
            stdout=report.stdout.text(),
            stderr=report.stderr.text(),
            value=report.value,
            error=error,
            calls=program.calls,
            files=list(fetched.saved.values()),
            images=services.images,
            duration=perf_counter() - began,
            summary=summarize(facts, self.limits.summary_tokens),
            notes=report.notes,
            finished=finished,
            output=services.output if finished else None,
        )
        images = [base64.b64encode(image).decode() for image in execution.images]
        kind, files = error.kind if error else None, list(map(str, execution.files))
        dispatcher.emit(ProgramFinished(execution.summary, kind, execution.duration, files, images))
        return execution

    async def _collect(self, report: Report | None, *, failed: bool) -> tuple[Report, Fetched]:
        """A program's output and files. If its worker is gone, a new one finds them."""
        try:
            if report is None:
                await self._get_ready()
                report = Report.of(await self._worker.order("collect"))
            return report, await self._folder.fetch(self._worker, report.files or {}, failed=failed)
        except (LinkBroken, OrderFailed, SandboxUnavailable, UsageError) as error:
            await self._worker.stop()
            return report or Report(), Fetched(problem=f"The program's files could not be fetched. {error}")

    def _new_shapes(self, program: Program) -> dict[str, str]:
        """The shapes of tools' results that the model hasn't been told yet."""
        pipelines = program.round.pipelines.values()
        shapes = {
            each.alias: each.shape for each in pipelines if each.shape and each.alias not in self._shapes_told
        }
        self._shapes_told.update(shapes)
        return shapes

    def _note_lost_variables(self, program: Program) -> bool:
        worker = self._worker
        were_lost = worker.link is None or self._generation_with_variables != worker.generation
        self._generation_with_variables = (
            self._configured_generation if program.report is not None and worker.link else 0
        )
        return were_lost

    # Reading from the worker between programs

    async def _describe_files(self, inputs: dict[str, Path]) -> str:
        profile = None
        async with self._turn():
            await self._get_ready()
            try:
                profile = await self._worker.order("profile", list(inputs))
            except LinkBroken:
                await self._worker.stop()
            except OrderFailed:
                pass
        return describe_files(
            inputs, encodable(profile[:_PROFILE_LENGTH]) if isinstance(profile, str) else None
        )

    async def _read_whole_output(self, stream: Literal["stdout", "stderr"]) -> str | None:
        async with self._turn():
            printout = getattr(self._last_report, stream)
            if printout.size <= len(printout.head) + len(printout.tail):
                return str(printout.text())
            if printout.path is None or printout.size > self._output_limit:
                return None
            await self._get_ready()
            try:
                pieces = [piece async for piece in read_file(self._worker, printout.path, printout.size)]
            except (OSError, OrderFailed, LinkBroken):
                return None
            return b"".join(pieces).decode(errors="replace")


# Tools and approvers inherit this from the program that they serve.
_held_turns: ContextVar[tuple[object, ...]] = ContextVar("turns held", default=())


class _Turns:
    """A lock for callers on any loop or thread, which serves them in the order of asking."""

    def __init__(self) -> None:
        self._queue: deque[object] = deque()

    @property
    def taken(self) -> bool:
        return bool(self._queue)

    def refuse_if_held(self) -> None:
        """Raise `UsageError` for a caller that would wait for itself."""
        if any(ticket in _held_turns.get() for ticket in self._queue.copy()):
            raise UsageError("A tool can't use the sandbox whose program is calling it. Give it its own.")

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self.refuse_if_held()
        ticket, before = object(), _held_turns.get()
        self._queue.append(ticket)
        try:
            while self._queue[0] is not ticket:
                await asyncio.sleep(0.005)
            _held_turns.set((*before, ticket))
            yield
        finally:
            self._queue.remove(ticket)
            _held_turns.set(before)
