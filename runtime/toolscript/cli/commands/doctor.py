"""`toolscript doctor`"""

import sys
from dataclasses import asdict

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import Exit


@click.command()
@shared.backend_option
@shared.json_option
def doctor(backend: str, as_json: bool) -> None:
    """Check the sandboxes, the API key and the extras.

    Runs a small program on each backend, and sends nothing to the API. Exits with 1 if no sandbox works.
    """
    from toolscript.cli.checkup import check_backend, check_installation, findings_table
    from toolscript.cli.progress import Progress
    from toolscript.cli.terminal import open_terminal

    with open_terminal(as_json) as terminal:
        with Progress(terminal) as progress:
            names = ["docker", "local"] if backend == "auto" else [backend]
            sandboxes = [check_backend(name, progress) for name in names]
        findings, works = [*sandboxes, *check_installation()], any(finding.ok for finding in sandboxes)
        terminal.result(findings_table(findings), {"ok": works, "checks": list(map(asdict, findings))})
    sys.exit(Exit.DONE if works else Exit.FAILED)
