"""`toolscript build-image`"""

import click

from toolscript.cli import options as shared


@click.command("build-image")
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
