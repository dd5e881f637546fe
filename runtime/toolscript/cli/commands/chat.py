"""`toolscript chat`"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from toolscript.cli import options as shared
from toolscript.cli.exits import Exit
from toolscript.errors import ModelError


@click.command()
@shared.tool_options
@shared.file_options
@shared.model_options
@shared.mode_option
@shared.sandbox_options
@shared.json_option
def chat(as_json: bool, **options: Any) -> None:
    """Talk with Claude, keeping the sandbox's variables.

    Ctrl-C stops the current task, and Ctrl-D leaves. From a pipe, each line is a task.
    """
    from toolscript.cli.conversation import Conversation
    from toolscript.cli.terminal import open_terminal

    status = Exit.DONE
    with open_terminal(as_json) as terminal, Conversation(terminal, shared.Setup(**options)) as conversation:
        typed = sys.stdin.isatty()
        for task in filter(str.strip, _typed_lines() if typed else shared.read_lines(Path("-"))):
            try:
                if conversation.ask(task.strip()).stop_reason != "done":
                    status = Exit.FAILED
            except (KeyboardInterrupt, ModelError) as error:
                if not typed:
                    raise
                terminal.error(error)
                status = Exit.FAILED if isinstance(error, ModelError) else status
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
