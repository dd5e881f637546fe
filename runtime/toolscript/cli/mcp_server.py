"""Serving `run_python` to an MCP client over stdin and stdout."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, TextIO

from toolscript.dispatch.permissions import Permissions, Rule
from toolscript.errors import import_extra
from toolscript.sandbox.sandbox import Sandbox


def serve(
    load_tools: Callable[[], Iterable[Any]],
    *,
    allow: Iterable[str | Rule] = (),
    deny: Iterable[str | Rule] = (),
    dry_run: bool = False,
    **sandbox_options: Any,
) -> None:
    """Serve until the client hangs up. `load_tools` is called once its prints can do no harm."""
    import_extra("mcp", "mcp")
    from toolscript.cli.mcp_programs import Programs
    from toolscript.cli.mcp_requests import answer_requests

    stdin, stdout = _take_standard_streams()
    tools = load_tools()
    programs = Programs()
    permissions = Permissions(allow, deny, programs.approve, dry_run)
    sandbox = Sandbox(tools, permissions=permissions, on_event=programs.report, **sandbox_options)
    with closing(sandbox):
        # Bad tools and rules fail now. The sandbox starts meanwhile, as clients don't wait for an image.
        sandbox.describe()
        sandbox.prepare()
        asyncio.run(answer_requests(sandbox, programs, stdin, stdout))


def _take_standard_streams() -> tuple[TextIO, TextIO]:
    """Keep stdin and stdout for the protocol. From here on, tools and their children print to stderr."""
    stdin = open(os.dup(0), encoding="utf-8", errors="replace")  # noqa: SIM115
    stdout = open(os.dup(1), "w", encoding="utf-8", newline="\n")  # noqa: SIM115
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return stdin, stdout
