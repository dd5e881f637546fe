"""What the examples share: the choice of model, and how a run is shown."""

import os
import sys
import textwrap

from toolscript import ToolscriptError, run_program_task
from toolscript.events import ImageBuildProgress, ProgramStarted
from toolscript.testing import ScriptedModel, program


def choose_client(script):
    """Return None, which means Claude, if there is a key. Otherwise say so, and return a scripted model."""
    if os.environ.get("ANTHROPIC_API_KEY"):
        return None
    print("ANTHROPIC_API_KEY is not set, so a scripted model stands in for Claude. All else is real.\n")
    return ScriptedModel(script).client()


def show_progress(event):
    if isinstance(event, ImageBuildProgress):
        print(event.message, file=sys.stderr)


def run_example(task, tools, *, scripted_program, **options):
    """Run a task and show it. A scripted model sends `scripted_program`, and answers with its summary."""
    client = choose_client([program(scripted_program), lambda request: request.last_result])
    print(f"Task: {task}\n", flush=True)
    try:
        print(run_program_task(task, tools, client=client, on_event=_show_programs, **options))
    except ToolscriptError as error:
        sys.exit(f"error: {error}")


def _show_programs(event):
    show_progress(event)
    if isinstance(event, ProgramStarted):
        print(f"The program:\n\n{textwrap.indent(event.code, '    ')}", flush=True)
