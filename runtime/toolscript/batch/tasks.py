"""A batch's tasks, each with folders of its own."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from toolscript.agent.runner import TaskSpec
from toolscript.errors import UsageError
from toolscript.limits import Limits
from toolscript.sandbox.files import Files, StrPath, check_inputs
from toolscript.sandbox.outputs import Outputs

Tasks = Iterable[str | Mapping[str, Any]]

_KEYS = ("task", "files", "output_dir", "output_type", "run_dir")


def task_specs(
    tasks: Tasks,
    *,
    files: Files,
    output_dir: StrPath | None,
    output_type: Any,
    run_dir: StrPath | None,
    is_blocking: bool,
) -> list[TaskSpec]:
    """Raises `UsageError` for a task of the wrong shape. A task's own files are checked when it runs."""
    if isinstance(tasks, str | Mapping) or not isinstance(tasks, Iterable):
        raise UsageError(f"tasks must be a list of strings or dicts, not {tasks!r:.60}.")
    common = check_inputs(files)
    outputs = Outputs(output_dir, Limits()).folder
    specs = []
    for number, task in enumerate(tasks, 1):
        try:
            given, name = _keywords(task), folder_name(number)
            journal = given.get("run_dir") or (run_dir and Path(run_dir, name))
            numbered = outputs / name if output_dir or not journal else None
            specs.append(
                TaskSpec(
                    text=given.get("task", ""),
                    files=[*common, *_paths(given.get("files") or ())],
                    output_dir=given.get("output_dir") or numbered,
                    output_type=given.get("output_type", output_type),
                    run_dir=journal or None,
                    is_blocking=is_blocking,
                )
            )
        except UsageError as error:
            raise UsageError(f"Task {number} of the batch is wrong. {error}") from None
    return specs


def folder_name(number: int) -> str:
    """Of a task's folder in the batch's `output_dir` and `run_dir`. Tasks are numbered from 1."""
    return f"{number:05}"


def _keywords(task: object) -> Mapping[str, Any]:
    given = task if isinstance(task, Mapping) else {"task": task}
    for key in given.keys() - _KEYS:
        raise UsageError(f"It has the key {key!r}, and a task takes only {', '.join(_KEYS)}.")
    for key in ("output_dir", "run_dir"):
        if not isinstance(given.get(key), str | PathLike | None):
            raise UsageError(f"{key} must be a path, not {given[key]!r:.60}.")
    return given


def _paths(files: Files) -> list[str | PathLike[str]]:
    if isinstance(files, str | PathLike):
        return [files]
    if isinstance(files, Mapping):
        return list(check_inputs(files))
    if not isinstance(files, Iterable):
        raise UsageError(f"files must be a list of paths, not {files!r:.60}.")
    return list(files)
