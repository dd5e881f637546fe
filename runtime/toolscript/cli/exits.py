"""Exit codes, and how an error becomes one message."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from toolscript.errors import JournalError, MissingExtra, ToolscriptError, UsageError


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    """The work ran and fell short: a task not done, a failed program, a missed threshold."""
    USAGE = 2
    UNAVAILABLE = 3
    """The API, the sandbox, an MCP server or the disk failed."""
    PAUSED = 4
    """Calls wait for approval."""
    INTERRUPTED = 130


def exit_code_for(stop_reason: str) -> ExitCode:
    return {"done": ExitCode.DONE, "paused": ExitCode.PAUSED}.get(stop_reason, ExitCode.FAILED)


def explain(error: BaseException) -> str:
    return "Interrupted." if isinstance(error, KeyboardInterrupt) else f"Error: {error}"


@contextmanager
def exit_on_error(tell: Callable[[BaseException], None]) -> Iterator[None]:
    """End the process on Ctrl-C or on an error that a user can fix, after passing it to `tell`."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has left, as `head` does, and click ends quietly.
    except KeyboardInterrupt as interrupt:
        tell(interrupt)
        sys.exit(ExitCode.INTERRUPTED)
    except (ToolscriptError, OSError) as error:
        tell(error)
        sys.exit(
            ExitCode.USAGE
            if isinstance(error, UsageError | MissingExtra | JournalError)
            else ExitCode.UNAVAILABLE
        )
