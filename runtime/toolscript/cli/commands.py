"""The commands. Each imports what it needs when it runs, so that `--help` loads nothing but click."""

import math
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import ExitCode, exit_code_for, exit_on_error, explain
from toolscript.errors import ModelError, UsageError, import_extra
from toolscript.observe.text import visible
from toolscript.version import __version__

_SHARES = ("passed", "answer", "tools", "arguments", "first_try")
_MEANS = ("rounds", "tokens", "cost")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="toolscript")
def main() -> None:
    """Claude writes a program, a sandbox runs it, and the program calls your tools.

    \b
      toolscript run "Who went over budget in Q3?" --tools tools.py --file budgets.xlsx
    """


@main.command()
@click.argument("task")
@shared.tool_options
@shared.file_options
@shared.model_options
@shared.mode_option
@shared.sandbox_options
@click.option("--report", type=shared.NEW_FILE, help="Save the run report, as one HTML page.")
@click.option("--run-dir", type=shared.FOLDER, help="Keep a journal here, so that the same command resumes.")
@shared.later_option
@click.option("--save-job", type=shared.NEW_FILE, help="Save a checked program that does the task again.")
@shared.json_option
def run(
    task: str, report: Path | None, run_dir: Path | None, save_job: Path | None, as_json: bool, **given: Any
) -> None:
    """Give Claude one task.

    The answer goes to stdout. If TASK is -, it is read from stdin.
    """
    from toolscript.cli.conversation import Conversation
    from toolscript.cli.terminal import open_terminal

    with open_terminal(as_json) as terminal:
        task = "".join(shared.read_lines(Path(task))) if task == "-" else task
        if report:
            _make_folder_for(report)
        with Conversation(terminal, shared.Options(**given)) as conversation:
            result = conversation.ask(task, run_dir=run_dir, report=report, save_job=save_job)
    sys.exit(exit_code_for(result.stop_reason))


def _make_folder_for(report: Path) -> None:
    """Find a bad path now, not after the task has been paid for."""
    from tempfile import TemporaryFile

    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=report.parent).close()
    except OSError as error:
        raise UsageError(f"The report can't be saved in {report.parent}: {error.strerror}.") from error


@main.command()
@shared.tool_options
@shared.file_options
@shared.model_options
@shared.mode_option
@shared.sandbox_options
@click.option(
    "--run-dir", type=shared.FOLDER, help="Keep the conversation here, to go on with it another time."
)
@shared.later_option
@shared.json_option
def chat(run_dir: Path | None, as_json: bool, **given: Any) -> None:
    """Talk with Claude, keeping the sandbox's variables.

    Ctrl-C stops the current task, and Ctrl-D leaves. From a pipe, each line is a task.
    """
    from toolscript.cli.conversation import Conversation
    from toolscript.cli.terminal import open_terminal

    status = ExitCode.DONE
    with (
        open_terminal(as_json) as terminal,
        Conversation(terminal, shared.Options(**given), run_dir) as conversation,
    ):
        typed = sys.stdin.isatty()
        for task in filter(str.strip, _typed_lines() if typed else shared.read_lines(Path("-"))):
            try:
                status = exit_code_for(conversation.ask(task.strip()).stop_reason) or status
            except (KeyboardInterrupt, ModelError) as error:
                if not typed:
                    raise
                terminal.error(error)
                status = ExitCode.FAILED if isinstance(error, ModelError) else status
    sys.exit(status)


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` its history and editing keys)

    print("Type a task. Ctrl-C stops one, and Ctrl-D leaves.")
    while True:
        try:
            yield input("› ")
        except KeyboardInterrupt:
            print()
        except EOFError:
            print()
            return


@main.command()
@click.argument("tasks", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--concurrency", type=shared.COUNT, default=4, show_default=True, metavar="N", help="Tasks at once."
)
@click.option("--executor", type=click.Choice(["local", "ray"]), default="local", help="Where tasks run.")
@shared.tool_options
@shared.file_options
@shared.model_options
@shared.mode_option
@shared.sandbox_options
@click.option("--run-dir", type=shared.FOLDER, help="Keep journals here, so that the same command resumes.")
@shared.later_option
@shared.json_option
def batch(
    tasks: Path, concurrency: int, executor: Any, run_dir: Path | None, as_json: bool, **given: Any
) -> None:
    """Give Claude many tasks.

    TASKS is a file, or - for stdin, with one task on each line: its text, or JSON such as
    {"task": "...", "files": ["a.xlsx"]}. Answers go to stdout, in order. --file is given to every task, and
    --max-cost is for all of them together.
    """
    from toolscript.batch.run import run_batch
    from toolscript.cli.approval import approver
    from toolscript.cli.batch import BatchProgress, read_tasks
    from toolscript.cli.terminal import open_terminal

    options = shared.Options(**given)
    with open_terminal(as_json) as terminal:
        listed = read_tasks(tasks)
        progress = BatchProgress(terminal, len(listed), options.output_dir, run_dir)
        with progress:
            run_batch(
                listed,
                options.tools(),
                concurrency=concurrency,
                executor=executor,
                files=options.files,
                output_dir=options.output_dir,
                run_dir=run_dir,
                on_result=progress.add,
                permissions=options.permissions(approver(terminal, progress)),
                **options.for_agent(),
            )
    sys.exit(ExitCode.DONE if progress.done == len(listed) else ExitCode.FAILED)


@main.command("exec")
@click.argument("program", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@shared.tool_options
@shared.file_options
@click.option(
    "--file-as",
    type=(str, shared.FILE),
    multiple=True,
    metavar="NAME FILE",
    help="An input, under the name that the program reads. Repeatable.",
)
@shared.row_model_option
@shared.max_cost_option
@shared.sandbox_options
@shared.json_option
def exec_(program: Path, file_as: tuple[tuple[str, Path], ...], as_json: bool, **given: Any) -> None:
    """Run a saved job or any program, with no model.

    A job's inputs are matched to the files by name, then by columns, and checked before anything runs. What it
    prints goes to stdout. If PROGRAM is -, it is read from stdin.
    """
    from toolscript.cli.execute import Executor
    from toolscript.cli.terminal import open_terminal

    with open_terminal(as_json) as terminal:
        is_done = Executor(terminal, program, shared.Options(**given), file_as).run()
    sys.exit(ExitCode.DONE if is_done else ExitCode.FAILED)


@main.command()
@shared.tool_options
@shared.file_options
@shared.sandbox_options
@click.option("--json", is_flag=True, hidden=True, expose_value=False)  # The protocol is JSON already.
def mcp(**given: Any) -> None:
    """Serve run_python to any MCP client, over stdio."""
    options = shared.Options(**given)
    with exit_on_error(lambda error: click.echo(visible(explain(error)), err=True)):
        import_extra("mcp", "mcp")
        from toolscript.mcp.server import serve

        serve(
            options.tools,
            files=options.files,
            output_dir=options.output_dir,
            allow=options.allow,
            deny=options.deny,
            dry_run=options.dry_run,
            **options.for_sandbox(),
        )


class _Bound(click.ParamType[tuple[str, float]]):
    name = "score=n"

    def __init__(self, scores: tuple[str, ...], most: float) -> None:
        self._scores = click.Choice(scores)
        self._most = most

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, float]:
        score, _, text = value.partition("=")
        score, bound = self._scores.convert(score, param, ctx), click.FLOAT(text, param, ctx)
        if not 0 <= bound <= self._most:
            self.fail(f"{text} is not a number from 0 to {self._most}.", param, ctx)
        return score, bound


@main.command("eval")
@click.argument("cases", type=shared.FILE, required=False)
@click.option("--case", "globs", multiple=True, metavar="GLOB", help="Run only these cases. Repeatable.")
@click.option("--mode", type=click.Choice(["program", "classic"]), help="Run only this mode.")
@click.option(
    "--min",
    "at_least",
    type=_Bound(_SHARES, 1),
    multiple=True,
    default=["passed=1"],
    show_default=True,
    help=f"Fail if a share is lower: {', '.join(_SHARES)}. Repeatable.",
)
@click.option(
    "--max",
    "at_most",
    type=_Bound(_MEANS, math.inf),
    multiple=True,
    help=f"Fail if a mean is higher: {', '.join(_MEANS)}. Repeatable.",
)
@shared.tool_options
@shared.model_options
@shared.sandbox_options
@shared.json_option
def eval_(
    cases: Path | None,
    globs: tuple[str, ...],
    mode: str | None,
    at_least: tuple[tuple[str, float], ...],
    at_most: tuple[tuple[str, float], ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Score Claude on cases with known answers.

    CASES is a TOML file. Without it, the cases that come with toolscript are run.
    """
    import logging

    from toolscript import evals
    from toolscript.cli.progress import Progress
    from toolscript.cli.scores import score_table, trial_line
    from toolscript.cli.terminal import open_terminal, plain

    logging.getLogger("toolscript.events").disabled = True  # Some cases fail calls on purpose: no alerts.
    options = shared.Options(**given)
    with open_terminal(as_json) as terminal:
        loaded = evals.load_suite(cases or evals.SHIPPED).only(globs or ["*"])
        suite = evals.Suite(loaded.cases, loaded.tools + options.tools())
        modes, trials = [mode] if mode else evals.MODES, []
        records = terminal.partial_result.setdefault("trials", [])
        with Progress(terminal) as progress:
            settings = options.for_agent()
            settings.update(permissions=options.permissions(), on_event=progress)
            for trial in evals.run_suite(suite, modes=modes, **settings):
                trials.append(trial)
                records.append(asdict(trial))
                terminal.say(trial_line(trial))
        scores = evals.score(trials)
        missed = evals.missed_thresholds(scores, dict(at_least), dict(at_most))
        data = {"scores": {name: asdict(figures) for name, figures in scores.items()}, "missed": missed}
        terminal.result(score_table(scores), data | {"trials": records})
        for miss in missed:
            terminal.say(plain(f"Missed in {miss}.", "bold red"))
    sys.exit(ExitCode.FAILED if missed else ExitCode.DONE)


@main.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.option("--out", metavar="FILE", type=click.Path(path_type=Path), help="Default: RUN_DIR/report.html.")
@shared.json_option
def report(run_dir: Path, out: Path | None, as_json: bool) -> None:
    """Write the HTML report of the task in RUN_DIR, finished or not, and print its path.

    For a conversation, it is that of the latest task.
    """
    from toolscript.agent.ask_model import stored_usage
    from toolscript.cli.terminal import open_terminal
    from toolscript.durable.conversation_dir import task_folders
    from toolscript.durable.store import Store
    from toolscript.observe.metrics import measure
    from toolscript.observe.report import render_report
    from toolscript.observe.stored import events_in

    with open_terminal(as_json) as terminal:
        with closing(Store([run_dir, *task_folders(run_dir)][-1], read_only=True)) as store:
            events, row_usage = events_in(store), stored_usage(store)
        if not events:
            raise UsageError(f"{run_dir} holds no task's record. For a batch, name one of the folders in it.")
        page = render_report(events, row_usage.added_to(measure(events)))
        out = out / "report.html" if out and out.is_dir() else out or run_dir / "report.html"
        out.touch(0o600)
        out.write_text(page, encoding="utf-8", errors="backslashreplace")
        terminal.result(str(out), {"report": str(out)})


@main.command("build-image")
@click.option("--base", metavar="IMAGE", help="Build on this image, not on a copy of this machine's Python.")
@shared.package_option
@shared.json_option
def build_image(base: str | None, packages: tuple[str, ...], as_json: bool) -> None:
    """Build the Docker sandbox's image now, and print its tag."""
    from toolscript import Docker
    from toolscript.cli.progress import Progress
    from toolscript.cli.terminal import open_terminal

    with open_terminal(as_json) as terminal:
        with Progress(terminal) as progress:
            tag = Docker(base=base).build_image(packages, progress)
        terminal.result(tag, {"image": tag})


@main.command()
@shared.backend_option
@shared.json_option
def doctor(backend: str, as_json: bool) -> None:
    """Check the sandboxes, the API key and the extras.

    Runs a small program on each backend, and sends nothing to the API. Exits with 1 if no sandbox works.
    """
    from toolscript.cli.doctor import check_backend, check_installation, findings_table
    from toolscript.cli.progress import Progress
    from toolscript.cli.terminal import open_terminal

    with open_terminal(as_json) as terminal:
        with Progress(terminal) as progress:
            names = ["docker", "local"] if backend == "auto" else [backend]
            sandboxes = [check_backend(name, progress) for name in names]
        findings, works = [*sandboxes, *check_installation()], any(finding.ok for finding in sandboxes)
        terminal.result(findings_table(findings), {"ok": works, "checks": list(map(asdict, findings))})
    sys.exit(ExitCode.DONE if works else ExitCode.FAILED)
