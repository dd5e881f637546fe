"""`toolscript exec`"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import Exit
from toolscript.errors import UsageError

if TYPE_CHECKING:
    from toolscript import Calls


@click.command("exec")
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
@shared.sandbox_options
@shared.json_option
def exec_(program: Path, file_as: tuple[tuple[str, Path], ...], as_json: bool, **options: Any) -> None:
    """Run a saved program, with no model.

    What it prints goes to stdout. If PROGRAM is -, it is read from stdin.
    """
    from toolscript.cli.approval import approver
    from toolscript.cli.pictures import save_pictures
    from toolscript.cli.progress import Progress
    from toolscript.cli.results import json_data, show_calls_made, show_execution
    from toolscript.cli.terminal import open_terminal, plain
    from toolscript.events import Listener
    from toolscript.observe.metrics import Meter
    from toolscript.sandbox.sandbox import Sandbox

    setup = shared.Setup(**options)
    with open_terminal(as_json) as terminal, _renamed(file_as) as renamed:
        code, progress, meter = "".join(shared.read_lines(program)), Progress(terminal), Meter()
        listeners: list[Listener] = [meter, progress]
        sandbox = Sandbox(
            setup.tools(),
            files=[*renamed, *setup.files],
            permissions=setup.permissions(approver(terminal, progress)),
            on_event=lambda event: [listen(event) for listen in listeners],
            **setup.for_sandbox(),
        )
        sandbox.begin_task(output_dir=setup.output_dir, finish=json_data)
        try:
            with progress, sandbox:
                run = sandbox.run(code)
                stdout, stderr = sandbox.whole_output("stdout"), sandbox.whole_output("stderr")
        except KeyboardInterrupt:
            show_calls_made(terminal, meter.metrics())
            raise
        is_whole = None not in (stdout, stderr)
        run = replace(run, stdout=stdout or run.stdout, stderr=stderr or run.stderr)
        show_execution(terminal, run, sandbox.backend, save_pictures(run.images, setup.output_dir, run.files))
        if not is_whole:
            terminal.say(plain("The output was too long, so its middle was cut. Write it to a file.", "red"))
        if denied := _wholly_denied(run.calls):
            terminal.say(plain(f"The job is not done: {', '.join(denied)} was denied.", "red"))
    sys.exit(Exit.DONE if is_whole and not run.error and not denied else Exit.FAILED)


def _wholly_denied(calls: "Calls") -> list[str]:
    """The tools that were denied and never succeeded. The job isn't done, even if the program caught that."""
    denied = dict.fromkeys(call.tool for call in calls.log if call.outcome == "denied")
    return [tool for tool in denied if calls.failures.get(tool) == calls.counts.get(tool)]


@contextmanager
def _renamed(files: tuple[tuple[str, Path], ...]) -> Iterator[list[Path]]:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="toolscript-names-") as folder:
        links = [Path(folder, name) for name, _ in files]
        for link, (name, path) in zip(links, files, strict=True):
            if link.name != name or link.exists():
                raise UsageError(f"--file-as needs a plain file name, used once, and {name!r} is not one.")
            link.symlink_to(path.resolve())
        yield links
