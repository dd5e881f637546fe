"""`toolscript run`"""

import sys
from pathlib import Path
from typing import Any

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import Exit
from toolscript.errors import UsageError


@click.command()
@click.argument("task")
@shared.tool_options
@shared.file_options
@shared.model_options
@shared.mode_option
@shared.sandbox_options
@click.option("--report", type=shared.NEW_FILE, help="Save the run report, as one HTML page.")
@click.option("--run-dir", type=shared.FOLDER, help="Keep a journal here, so that the same command resumes.")
@shared.json_option
def run(task: str, report: Path | None, run_dir: Path | None, as_json: bool, **options: Any) -> None:
    """Give Claude one task.

    The answer goes to stdout. If TASK is -, it is read from stdin.
    """
    from toolscript.cli.conversation import Conversation
    from toolscript.cli.terminal import open_terminal

    with open_terminal(as_json) as terminal:
        task = "".join(shared.read_lines(Path(task))) if task == "-" else task
        if report:
            _make_folder_for(report)
        with Conversation(terminal, shared.Setup(**options)) as conversation:
            result = conversation.ask(task, run_dir=run_dir, report=report)
    sys.exit(Exit.DONE if result.stop_reason == "done" else Exit.FAILED)


def _make_folder_for(report: Path) -> None:
    """Find a bad path now, not after the task has been paid for."""
    from tempfile import TemporaryFile

    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=report.parent).close()
    except OSError as error:
        raise UsageError(f"The report can't be saved in {report.parent}: {error.strerror}.") from error
