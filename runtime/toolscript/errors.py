"""Every exception that toolscript raises, by who must act.

A program's own failure is not here: it is data, in `Execution.error`.
"""

from importlib import import_module
from types import ModuleType
from typing import Any


class ToolscriptError(Exception):
    """The root of all toolscript's exceptions. The message names the cause and the fix."""


class UsageError(ToolscriptError, ValueError):
    """The developer must act: an option, a rule, a file or a call is wrong."""


class ToolDefinitionError(UsageError):
    """The developer must act: a tool can't be described to the model."""


class InputFileError(UsageError, FileNotFoundError):
    """The developer must act: an input file is missing or can't be sent to the sandbox."""


class MissingExtra(ToolscriptError, ImportError):
    """The developer must act: a feature needs an extra that isn't installed."""


class SandboxUnavailable(ToolscriptError):
    """Whoever runs the machine must act: no locked sandbox can be started."""


class ImageBuildError(SandboxUnavailable):
    """Whoever runs the machine must act: the sandbox image could not be built."""


class ServerError(ToolscriptError):
    """Whoever runs an MCP server must act: it can't be started or reached."""


class JournalError(ToolscriptError):
    """The developer must act: a `run_dir` is in use, belongs to another task, is damaged or is full."""


class ModelError(ToolscriptError):
    """The API ended a task. `result` is the partial `Result`, and `__cause__` the SDK's exception."""

    result: Any = None


class OutputError(ToolscriptError):
    """The developer must act: a task's file could not be saved. `result` is the task's `Result` without it."""

    result: Any = None


class WorkerLost(ToolscriptError):
    """Whoever runs the cluster must act: a task's worker or node died. The task was not run again."""


class ToolError(ToolscriptError):
    """The model must act: a tool failed, was denied or was called badly.

    A tool may raise it too. With `retry_after`, in seconds, the fault counts as a passing one.
    """

    def __init__(self, message: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class AlreadyDone(ToolError):
    """The model must act: a write was not run, since an equal one was made before. `result` is what that returned.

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
