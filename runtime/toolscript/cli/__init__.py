"""The `toolscript` command."""

from toolscript.cli.commands import main

__all__ = ["main"]
