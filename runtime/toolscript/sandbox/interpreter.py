"""A sandbox's Python: kept ready with its limits, tools and files, and given one program at a time."""

import base64
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

from toolscript.blocking import in_thread
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.round import Round
from toolscript.dispatch.tally import Calls
from toolscript.errors import SandboxUnavailable, UsageError
from toolscript.events import ProgramFinished, ProgramStarted
from toolscript.limits import MB, Limits
from toolscript.sandbox.execution import Execution, ProgramError
from toolscript.sandbox.folder import Folder
from toolscript.sandbox.link import LinkBroken
from toolscript.sandbox.outputs import Fetched, read_file
from toolscript.sandbox.program import Program
from toolscript.sandbox.report import Report
from toolscript.sandbox.services import Services
from toolscript.sandbox.session import OrderFailed, Session
from toolscript.sandbox.summary import Facts, summarize
from toolscript.tools.content import encodable

_PROFILE_LENGTH = 40_000


class Interpreter:
    """Callers take turns. `finish` validates the task's output, and `echo` sends printed lines as events."""

    def __init__(
        self,
        session: Session,
        dispatcher: Dispatcher,
        folder: Folder,
        limits: Limits,
        *,
        policy: bool,
        echo: bool,
    ) -> None:
        self.finish: Callable[[Any], Any] | None = None
        self._session = session
        self._dispatcher = dispatcher
        self._folder = folder
        self._limits = limits
        self._output_limit = int(min(64, limits.disk_mb / 16, limits.memory_mb / 16) * MB)
        self._policy = policy
        self._echo = echo
        self._worker = 0
        self._specs: list[Any] | None = None
        self._shapes_told: set[str] = set()
        self._last = Report()
        self._was_cancelled = False
        self._variables_in = 0
        """The worker that has the variables which the model knows of, if any."""

    async def ready(self) -> None:
        """See that a worker runs, and that it has the limits, the tools and the files."""
        session = self._session
        if session.link is not None and session.link.has_ended():  # it died between two programs
            await session.stop_worker()
        for last_try in (False, True):
            if session.link is None:
                await in_thread(session.start)
            try:
                await self._brief_worker()
                await self._folder.fill(session)
                return
            except (LinkBroken, OrderFailed) as error:
                exit = await session.stop_worker()
                if last_try:
                    raise SandboxUnavailable(
                        f"The sandbox's Python did not get ready. {error} {exit.message} Check the limits "
                        "(Python needs about 100 MB), or run: toolscript doctor"
                    ) from None

    async def run(self, code: str) -> Execution:
        await self.ready()
        if self._was_cancelled:
            await self._collect(None, failed=True)  # so that its files aren't taken for this program's
            await self.ready()
        emit, began = self._dispatcher.emit, perf_counter()
        emit(ProgramStarted(code))
        self._was_cancelled = True
        facts, calls = await self._run(code)
        self._was_cancelled = False
        execution = self._execution(code, facts, calls, perf_counter() - began)
        images = [base64.b64encode(image).decode() for image in execution.images]
        kind, files = facts.error.kind if facts.error else None, list(map(str, execution.files))
        emit(ProgramFinished(execution.summary, kind, execution.duration, files, images))
        return execution

    async def profile(self, inputs: dict[str, Path]) -> str | None:
        """The shapes of these input files, unless they can't be told."""
        await self.ready()
        try:
            profile = await self._session.order("profile", list(inputs))
        except LinkBroken:
            await self._session.stop_worker()
            return None
        except OrderFailed:
            return None
        return encodable(profile[:_PROFILE_LENGTH]) if isinstance(profile, str) else None

    async def whole_output(self, stream: Literal["stdout", "stderr"]) -> str | None:
        """All that the last program printed there, unless the sandbox couldn't keep it."""
        printout = getattr(self._last, stream)
        if printout.size <= len(printout.head) + len(printout.tail):
            return str(printout.text())
        if printout.path is None or printout.size > self._output_limit:
            return None
        await self.ready()
        try:
            return b"".join(
                [piece async for piece in read_file(self._session, printout.path, printout.size)]
            ).decode(errors="replace")
        except (OSError, OrderFailed, LinkBroken):
            return None

    async def _brief_worker(self) -> None:
        session, limits, catalog = self._session, self._limits, self._dispatcher.catalog
        if self._worker != session.workers or session.owed:
            message_limit, keep_over = int(limits.message_mb * MB), limits.summary_tokens // 4
            await session.order(
                "configure", message_limit, self._output_limit, keep_over, self._policy, limits.timeout
            )
            self._worker, self._specs = session.workers, None
        catalog.refresh()
        if (specs := catalog.specs()) is not self._specs:
            await session.order("set_tools", specs)
            self._specs = specs

    async def _run(self, code: str) -> tuple[Facts, Calls]:
        dispatcher = self._dispatcher
        calling = Round(dispatcher, "program")
        services = Services(dispatcher.catalog, self.finish, dispatcher.emit)
        program = Program(self._session, calling, services, self._limits)
        self._variables_in = self._variables_in or self._worker
        clean = False
        try:
            await program.run(code, echo=self._echo)
            report, fetched = await self._collect(program.report, failed=program.error is not None)
            error = program.error or (ProgramError("limit", fetched.problem) if fetched.problem else None)
            clean = calling.clean and error is None
        finally:
            dispatcher.end_round(clean=clean)
        routes = list(calling.routes.values())
        shapes = {
            each.alias: each.shape for each in routes if each.shape and each.alias not in self._shapes_told
        }
        self._last = report
        self._shapes_told.update(shapes)
        lost = self._session.link is None or self._variables_in != self._session.workers
        self._variables_in = self._worker if program.report is not None and self._session.link else 0
        facts = Facts(report, error, routes, shapes, fetched, services, len(dispatcher.kept), lost)
        return facts, calling.calls

    async def _collect(self, report: Report | None, *, failed: bool) -> tuple[Report, Fetched]:
        """The program's output and files. If its worker is gone, a new one finds them."""
        try:
            if report is None:
                await self.ready()
                report = Report.of(await self._session.order("collect"))
            return report, await self._folder.fetch(self._session, report.files or {}, failed=failed)
        except (LinkBroken, OrderFailed, SandboxUnavailable, UsageError) as error:
            await self._session.stop_worker()
            return report or Report(), Fetched(problem=f"The program's files could not be fetched. {error}")

    def _execution(self, code: str, facts: Facts, calls: Calls, duration: float) -> Execution:
        report, services = facts.report, facts.services
        finished = services.finished and facts.error is None
        return Execution(
            code=code,
            stdout=report.stdout.text(),
            stderr=report.stderr.text(),
            value=report.value,
            error=facts.error,
            calls=calls,
            files=list(facts.fetched.saved.values()),
            images=services.images,
            duration=duration,
            summary=summarize(facts, self._limits.summary_tokens),
            notes=report.notes,
            finished=finished,
            output=services.output if finished else None,
        )
