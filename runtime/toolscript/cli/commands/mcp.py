"""`toolscript mcp`"""

from typing import Any

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import exit_on_error, explain
from toolscript.observe.text import visible


@click.command()
@shared.tool_options
@shared.file_options
@shared.sandbox_options
@click.option("--json", is_flag=True, hidden=True, expose_value=False)  # The protocol is JSON already.
def mcp(**options: Any) -> None:
    """Serve run_python to any MCP client, over stdio."""
    setup = shared.Setup(**options)
    with exit_on_error(lambda error: click.echo(visible(explain(error)), err=True)):
        from toolscript.cli.mcp_server import serve

        serve(
            setup.tools,
            files=setup.files,
            output_dir=setup.output_dir,
            allow=setup.allow,
            deny=setup.deny,
            dry_run=setup.dry_run,
            **setup.for_sandbox(),
        )
