"""A job's file: a block of comments, each a key and a JSON value, and then the program."""

import json
import os
import re
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from toolscript.errors import UsageError

_FORMAT = 1
_FIRST_LINE = re.compile(r"(?m)^# toolscript job, format (\d+)")
_ENTRY = re.compile(r"# +(\w+): (.*)")
_INTRODUCTION = (
    f"# toolscript job, format {_FORMAT}",
    "# Run it with `toolscript exec`, which first checks each --file against the inputs below.",
)
_NEEDS_A_KEY = "# It uses ask_model, so it needs an API key, sends rows to the provider, and costs money."


@dataclass(frozen=True, slots=True)
class Reading:
    """What `read_table` gives for an input with these `options`: each column's type, and the notes.

    `categories` has the values of columns with only a few, and `sizes` the median of columns of numbers.
    """

    options: dict[str, Any]
    columns: dict[str, str]
    notes: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    sizes: dict[str, Annotated[float, Field(gt=0)]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Input:
    """A file that the job reads as `name`. Without `by_read_table`, it gets none of that function's mending."""

    name: str
    by_read_table: bool
    readings: list[Reading]


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """A program, and what it needs.

    `periods` are those that it holds: the task's, or columns. `blank_keys` are the keys of its groupings that had
    blanks when it was checked.
    """

    task: str
    code: str
    inputs: list[Input] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    periods: list[str] = field(default_factory=list)
    blank_keys: list[str] = field(default_factory=list)
    row_model: str | None = None

    def text(self) -> str:
        lines = [*_INTRODUCTION, *[_NEEDS_A_KEY] * bool(self.row_model), "#"]
        for key in ("task", "tools", "packages", "periods", "blank_keys", "row_model"):
            lines += [_entry(key, getattr(self, key))] * bool(getattr(self, key))
        for each in self.inputs:
            lines += [_entry("input", each.name), _entry("  by_read_table", each.by_read_table)]
            for reading in each.readings:
                lines += [_entry("  options", reading.options), _entry("    columns", reading.columns)]
                lines += [_entry("    categories", reading.categories)] * bool(reading.categories)
                lines += [_entry("    sizes", reading.sizes)] * bool(reading.sizes)
                lines += [_entry("    note", note) for note in reading.notes]
        return "\n".join([*lines, "", self.code.strip("\n"), ""])

    @classmethod
    def parse(cls, text: str) -> "Job | None":
        """The job in a program's text, or None for a plain program. Raises `UsageError` if its header is damaged."""
        first = _FIRST_LINE.search(text)
        if first is None:
            return None
        if int(first[1]) > _FORMAT:
            raise UsageError("This job is from a newer toolscript. Run: pip install --upgrade toolscript")
        fields: dict[str, Any] = {"code": text, "inputs": []}
        line = ""
        try:
            for line in takewhile(lambda line: line.startswith("#"), text[first.start() :].split("\n")):
                if entry := _ENTRY.fullmatch(line):
                    _add_entry(fields, entry[1], json.loads(entry[2]))
            line = ""
            return TypeAdapter(cls).validate_python(fields)
        except (ValueError, LookupError):
            where = f" at {line[:80]!r}" if line else ""
            raise UsageError(
                f"The job's header is damaged{where}. Restore it, or save the job again."
            ) from None


def _entry(key: str, value: Any) -> str:
    """JSON has no line break, so no text of the user's can leave its comment."""
    text = json.dumps(value, ensure_ascii=False)
    return f"# {key}: " + "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def _add_entry(fields: dict[str, Any], key: str, value: Any) -> None:
    if key == "input":
        fields["inputs"].append({"name": value, "readings": []})
    elif key == "by_read_table":
        fields["inputs"][-1][key] = value
    elif key == "options":
        fields["inputs"][-1]["readings"].append({key: value, "notes": []})
    elif key in ("columns", "categories", "sizes"):
        fields["inputs"][-1]["readings"][-1][key] = value
    elif key == "note":
        fields["inputs"][-1]["readings"][-1]["notes"].append(value)
    elif key != "code":
        fields[key] = value


def check_destination(given: object) -> Path:
    """The path to save a job at. Raises `UsageError` now, and not after the task has been paid for."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f'save_job must be a path, such as "monthly.py", not {given!r:.60}.')
    path = Path(given).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    except OSError as error:
        raise UsageError(f"The job can't be saved as {path}: {error.strerror}. Give another path.") from None
    if text.strip() and not _FIRST_LINE.search(text):
        raise UsageError(f"{path} exists and is not a saved job, so it won't be replaced. Give another path.")
    return path


def write(path: Path, text: str) -> None:
    """Replace the file in one step, so that a crash leaves the old job or the new one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
