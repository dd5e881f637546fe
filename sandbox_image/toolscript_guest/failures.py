"""A program's exception as data: its kind, its message, and a traceback of the program's own lines."""

import errno
import sys
import threading
import traceback

PROGRAM_FILE = "<program"

_TEXT_LENGTH = 20_000
_DATA_EXTRA = ("duckdb", "matplotlib", "polars")
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_THREAD = ("can't start new thread", "Failed to launch worker thread")  # Python's words, and Arrow's


def describe(error: BaseException) -> list[str]:
    """Kind, message and traceback."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        fix = "installs toolscript[data]" if error.name in _DATA_EXTRA else "names it in packages=[...]"
        error.add_note(f"Do without it: the sandbox has it only if the user {fix}.")
    report = traceback.TracebackException.from_exception(error)
    _keep_program_frames(report)
    message = "".join(report.format_exception_only()).strip()
    kind = "exception"
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        kind, message = (
            "memory",
            f"The program ran out of memory (memory_mb). Work in smaller parts. {message}",
        )
    elif isinstance(error, OSError) and error.errno in _FULL:
        kind, message = (
            "limit",
            f"The sandbox's disk is full (disk_mb). Delete files or write less. {message}",
        )
    elif any(words in message for words in _NO_THREAD):
        kind, message = "limit", f"The program reached the limit on threads. Use fewer. {message}"
    return [kind, _cut(message), _cut("".join(report.format()).strip())]


def print_thread_failure(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value is not None and failure.exc_type is not SystemExit:
        print(f"Exception in a thread:\n{describe(failure.exc_value)[2]}", file=sys.stderr)


def _keep_program_frames(report: traceback.TracebackException) -> None:
    reports = [report]
    for item in reports:
        item.stack[:] = [frame for frame in item.stack if frame.filename.startswith(PROGRAM_FILE)]
        reports += filter(None, [item.__cause__, item.__context__, *(item.exceptions or ())])


def _cut(text: str) -> str:
    half = _TEXT_LENGTH // 2
    return text if len(text) <= _TEXT_LENGTH else f"{text[:half]}\n…\n{text[-half:]}"
