"""`toolscript exec`: run a plain program, or a saved job once its files have been matched and checked."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from toolscript.blocking import run_blocking
from toolscript.cli.approval import approver
from toolscript.cli.options import Options, read_lines
from toolscript.cli.progress import Progress
from toolscript.cli.results import json_data, save_pictures, show_calls_made, show_execution
from toolscript.cli.terminal import Terminal, plain
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.errors import UsageError
from toolscript.jobs.file import Job
from toolscript.jobs.inputs import match_inputs
from toolscript.jobs.inspector import Inspector
from toolscript.jobs.journal import JobJournal
from toolscript.observe.event_bus import EventBus
from toolscript.observe.text import counted, dollars, one_line
from toolscript.sandbox.execution import Execution
from toolscript.sandbox.files import check_inputs, check_size, name_inputs
from toolscript.sandbox.sandbox import Sandbox
from toolscript.tools.catalog import Catalog

if TYPE_CHECKING:
    from toolscript.agent.ask_model import RowModel


class Executor:
    """One run of the command. `file_as` has the inputs that were given with the name to read them by."""

    def __init__(
        self, terminal: Terminal, program: Path, options: Options, file_as: tuple[tuple[str, Path], ...]
    ) -> None:
        self._terminal = terminal
        self._program = program
        self._code = "".join(read_lines(program))
        self._job = job = Job.parse(self._code)
        if job is not None:
            packages = tuple(dict.fromkeys([*job.packages, *options.packages]))
            options = replace(options, packages=packages, row_model=options.row_model or job.row_model)
        self._options = options
        self._chosen = _named(file_as, is_job=job is not None)
        self._progress = Progress(terminal)
        self._events = EventBus(self._progress)
        permissions = options.permissions(approver(terminal, self._progress))
        self._dispatcher = Dispatcher(
            Catalog(options.tools(), search=options.search), permissions, self._events
        )
        self._is_done = False

    def run(self) -> bool:
        """Run the program and write out what came of it. Returns whether it is done."""
        options, dispatcher = self._options, self._dispatcher
        with ExitStack() as opened:
            opened.enter_context(closing(dispatcher)).open()
            row_model = self._open_row_model(opened)
            files, named = (
                (options.files, self._chosen) if self._job is None else ((), self._job_inputs(self._job))
            )
            check_size(named, options.limits())
            sandbox = opened.enter_context(closing(Sandbox(dispatcher, **options.for_sandbox())))
            sandbox.begin_task(output_dir=options.output_dir, finish=json_data)
            sandbox.restore_files(check_inputs(files), {}, [], named)
            opened.enter_context(self._journalled(named, row_model))
            try:
                with self._progress:
                    if self._job is not None:
                        run_blocking(Inspector(sandbox).allow_only_blank_keys(self._job.blank_keys))
                    run = sandbox.run(self._code)
                    stdout, stderr = sandbox.whole_output("stdout"), sandbox.whole_output("stderr")
            except KeyboardInterrupt:
                show_calls_made(self._terminal, self._events.metrics())
                raise
            unmade = self._unmade_writes(run)
            run = replace(run, stdout=stdout or run.stdout, stderr=stderr or run.stderr)
            self._show(run, sandbox.backend, row_model)
            self._is_done = not (run.error or unmade)
            if None in (stdout, stderr):
                self._say("The output was too long, so its middle was cut. Write it to a file.", "red")
            if unmade:
                self._say(f"The job is not done: {', '.join(unmade)}.", "red")
            return self._is_done and None not in (stdout, stderr)

    def _open_row_model(self, opened: ExitStack) -> "RowModel | None":
        if self._options.row_model is None:
            return None
        from toolscript.agent.ask_model import RowModel
        from toolscript.agent.client import Client
        from toolscript.agent.options import Budget
        from toolscript.agent.options import Options as AgentOptions

        model, max_cost = self._options.row_model, self._options.max_cost
        AgentOptions(row_model=model, max_cost=max_cost)  # It refuses a max_cost that can't be kept.
        client = opened.enter_context(closing(Client(None, beta=False)))
        try:
            client.connect()
        except UsageError as error:
            raise UsageError(
                f"This program uses ask_model with {model}, so it needs a key. {error}"
            ) from None
        budget = Budget(max_cost or float("inf"))
        row_model = RowModel(model, client, money_left=budget.left, spend=budget.spend)
        self._dispatcher.add_builtin(row_model.tool)
        return row_model

    def _job_inputs(self, job: Job) -> dict[str, Path]:
        """Raises `UsageError` unless the job has its tools, and files that it can be trusted on."""
        if lacking := [name for name in job.tools if name not in self._dispatcher.catalog.tools]:
            raise UsageError(
                f"The job calls {', '.join(lacking)}. Give its tools with --tools or --mcp-config."
            )
        files = name_inputs(check_inputs(self._options.files), {}, ())
        check_size(files | self._chosen, self._options.limits())
        sandbox = Sandbox(on_event=self._progress if job.inputs else None, **self._options.for_sandbox())
        with closing(sandbox):
            matched = run_blocking(match_inputs(job, files, self._chosen, Inspector(sandbox)))
        for name, path in matched.items():
            if path.name != name:
                self._say(f"{path.name} is read as {name}.", "dim")
        if job.periods:
            self._say(f"This job keeps to fixed periods: {', '.join(job.periods)}.", "yellow")
        return matched

    @contextmanager
    def _journalled(self, inputs: dict[str, Path], row_model: "RowModel | None") -> Iterator[None]:
        dispatcher = self._dispatcher
        writes = any(tool.may_write for tool in dispatcher.catalog.tools.values())
        if self._job is None or self._options.dry_run or not (writes or row_model):
            yield
            return
        if str(self._program) == "-":
            raise UsageError("This job keeps a journal beside its file, so give its path and not -.")
        journal = JobJournal(self._program, inputs)
        try:
            dispatcher.use_journal(journal.journal)
            if row_model:
                row_model.record_in(journal.store)
            if journal.is_resumed:
                run_blocking(dispatcher.settle_pending())  # It makes all that ran before one attempt.
                made = dispatcher.writes.describe().replace("\n", "; ")
                self._say(f"Going on with a run that didn't finish. Not repeated: {made}.", "yellow")
            yield
        finally:
            if journal.close(finished=self._is_done):
                self._say(f"The same command goes on from {journal.folder}, and repeats no write.", "yellow")

    def _unmade_writes(self, run: Execution) -> list[str]:
        """Why the work isn't done, even if the program caught the errors."""
        calls, tools = run.calls, self._dispatcher.catalog.tools
        denied = dict.fromkeys(call.tool for call in calls.log if call.outcome == "denied")
        causes = {
            name: f"{name} was denied"
            for name in denied
            if calls.failures.get(name) == calls.counts.get(name)
        }
        unknown = {call.tool for call in calls.log if call.outcome == "unknown"}
        for name, count in calls.failures.items() if self._job else ():
            if name in unknown or (name in tools and self._dispatcher.writes.counts_as_declared(tools[name])):
                causes.setdefault(name, f"{counted(count, 'call')} of {name} didn't succeed")
        return list(causes.values())

    def _show(self, run: Execution, backend: str, row_model: "RowModel | None") -> None:
        pictures = save_pictures(run.images, self._options.output_dir, run.files)
        show_execution(self._terminal, run, backend, pictures)
        if row_model:
            usage = row_model.usage
            tokens = counted(usage.prompt_tokens + usage.output_tokens, "token")
            self._say(f"ask_model with {row_model.model}: {tokens} · cost {dollars(usage.cost)}", "dim")

    def _say(self, text: str, style: str) -> None:
        self._terminal.say(plain(one_line(text), style))


def _named(file_as: tuple[tuple[str, Path], ...], *, is_job: bool) -> dict[str, Path]:
    """A job's input may be in a folder. Its names are checked against the job's own."""
    named: dict[str, Path] = {}
    for name, path in file_as:
        if name in named or not (is_job or (PurePosixPath(name).name == name and name not in ("", ".."))):
            raise UsageError(f"--file-as needs a plain file name, used once, and {name!r} is not one.")
        (named[name],) = check_inputs(path)
    return named
