"""`toolscript report`"""

from contextlib import closing
from pathlib import Path

import click

from toolscript.cli import options as shared


@click.command()
@click.argument("run_dir", type=click.Path(path_type=Path))
@click.option("--out", metavar="FILE", type=click.Path(path_type=Path), help="Default: RUN_DIR/report.html.")
@shared.json_option
def report(run_dir: Path, out: Path | None, as_json: bool) -> None:
    """Write the HTML report of the task in RUN_DIR, finished or not, and print its path."""
    from toolscript.cli.terminal import open_terminal
    from toolscript.durable.store import Store
    from toolscript.errors import UsageError
    from toolscript.observe.report import render_report
    from toolscript.observe.stored import events_in

    with open_terminal(as_json) as terminal:
        with closing(Store(run_dir, read_only=True)) as store:
            events = events_in(store)
        if not events:
            raise UsageError(f"{run_dir} holds no task's record. For a batch, name one of the folders in it.")
        page = render_report(events)
        out = out / "report.html" if out and out.is_dir() else out or run_dir / "report.html"
        out.touch(0o600)
        out.write_text(page, encoding="utf-8", errors="backslashreplace")
        terminal.result(str(out), {"report": str(out)})
