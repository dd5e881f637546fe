"""Every exception that toolscript raises.

A program's own failure is not here: it is data, in `Execution.error`.
"""

from importlib import import_module
from types import ModuleType
from typing import Any


class ToolscriptError(Exception):
    """The root of all toolscript's exceptions. The message names the cause and the fix."""


class UsageError(ToolscriptError, ValueError):
    """An option, a rule, a file or a call is wrong. Correct your code."""


class ToolDefinitionError(UsageError):
    """A tool can't be described to the model, or has a bad option."""


class InputFileError(UsageError, FileNotFoundError):
    """An input file is missing or can't be sent to the sandbox."""


class MissingExtra(ToolscriptError, ImportError):
    """A feature needs an extra that isn't installed. The message has the command."""


class SandboxUnavailable(ToolscriptError):
    """No locked sandbox can be started on this machine. `toolscript doctor` says why."""


class ImageBuildError(SandboxUnavailable):
    """The sandbox image could not be built."""


class ServerError(ToolscriptError):
    """An MCP server can't be started or reached."""


class JournalError(ToolscriptError):
    """A `run_dir` is in use, belongs to another task, is damaged or is full."""


class ModelError(ToolscriptError):
    """The API ended a task. `result` is the partial `Result`, and `__cause__` the SDK's exception."""

    result: Any = None


class OutputError(ToolscriptError):
    """A task's file could not be saved. `result` is the task's `Result` without it."""

    result: Any = None


class WorkerLost(ToolscriptError):
    """A task's Ray worker or node died. The task was not run again."""


class ToolError(ToolscriptError):
    """A tool failed, was denied or was called badly. The program or the model gets it, not your code.

    Raise it in a tool to say that the call did nothing. With `retry_after`, in seconds, a tool that has retries is
    tried again after that wait.
    """

    def __init__(self, message: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class AlreadyDone(ToolError):
    """A write was not run, since an equal one was made before. `result` is what that returned.

    It is raised inside programs, which can skip the call or repeat it with `.again`.
    """

    def __init__(self, message: str = "", result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise `MissingExtra` with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs the '{extra}' extra ({error}). Run: pip install 'toolscript[{extra}]'"
        ) from error
