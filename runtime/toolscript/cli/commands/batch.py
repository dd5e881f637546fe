"""`toolscript batch`"""

import sys
from pathlib import Path
from typing import Any

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import Exit


@click.command()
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
@shared.json_option
def batch(
    tasks: Path, concurrency: int, executor: Any, run_dir: Path | None, as_json: bool, **options: Any
) -> None:
    """Give Claude many tasks.

    TASKS is a file, or - for stdin, with one task on each line: its text, or JSON such as
    {"task": "...", "files": ["a.xlsx"]}. Answers go to stdout, in order. --file is given to every task, and
    --max-cost is for all of them together.
    """
    from toolscript.batch.run import run_batch
    from toolscript.cli.approval import approver
    from toolscript.cli.batches import BatchProgress, read_tasks
    from toolscript.cli.terminal import open_terminal

    setup = shared.Setup(**options)
    with open_terminal(as_json) as terminal:
        listed = read_tasks(tasks)
        progress = BatchProgress(terminal, len(listed), setup.output_dir, run_dir)
        with progress:
            run_batch(
                listed,
                setup.tools(),
                concurrency=concurrency,
                executor=executor,
                files=setup.files,
                output_dir=setup.output_dir,
                run_dir=run_dir,
                on_result=progress.add,
                permissions=setup.permissions(approver(terminal, progress)),
                **setup.for_agent(),
            )
    sys.exit(Exit.DONE if progress.done == len(listed) else Exit.FAILED)
