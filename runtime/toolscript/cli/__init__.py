"""The `toolscript` command. Until a command runs, nothing but click is imported."""

import click

from toolscript import __version__
from toolscript.cli.commands.batch import batch
from toolscript.cli.commands.build_image import build_image
from toolscript.cli.commands.chat import chat
from toolscript.cli.commands.doctor import doctor
from toolscript.cli.commands.eval import eval_
from toolscript.cli.commands.exec import exec_
from toolscript.cli.commands.mcp import mcp
from toolscript.cli.commands.report import report
from toolscript.cli.commands.run import run


@click.group(
    commands=[run, chat, batch, exec_, mcp, eval_, report, build_image, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="toolscript")
def main() -> None:
    """Claude writes a program, a sandbox runs it, and the program calls your tools.

    \b
      toolscript run "Who went over budget in Q3?" --tools tools.py --file budgets.xlsx
    """
