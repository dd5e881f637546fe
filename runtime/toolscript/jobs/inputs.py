"""Before a job runs: which file is which input, and whether each is still what the job was checked on."""

import json
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path, PurePosixPath

from toolscript.errors import UsageError
from toolscript.jobs.file import Input, Job, Reading
from toolscript.jobs.inspector import Inspector
from toolscript.jobs.literals import MONTH, names, names_a_period

_MOST_CHANGES = 10
_ANOTHER_UNIT = 30
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_COLUMN_NOTE = re.compile(rf"Column ((?:{_QUOTED}(?:, )?)+)( and [\d,]+ more)?: (.*)")
_ROWS_AT_FAULT = re.compile(r"\(see (rows? [^)]+)\)")
_PLACES = re.compile(r"\b(?:rows? |[A-Z]{1,3}(?=\d))?\d+(?:(?:-|, |:)[A-Z]{0,3}\d+)*(?: and [\d,]+ more)?")
# These say that `read_table` has mended something. Any other new note stops the job.
_MENDED = re.compile(
    "totals of other rows|a closing balance or count|the header again|notes below the table|titles or group names"
    "|^The header is|^Skipped blank|^Spaces follow|^Not Unicode|^Wrapped lines|^Merged labels|^No name over"
    "|^read with decimal|^dates were read|^two-digit years|^numbers stored as text were converted"
    "|^spaces were trimmed|^the tab beside|^separate accents"
)
# A program makes up for these, so it is wrong once they no longer hold.
_ALLOWED_FOR = re.compile("NOT multiplied|percentages became fractions")


async def match_inputs(
    job: Job, files: Mapping[str, Path], chosen: Mapping[str, Path], inspector: Inspector
) -> dict[str, Path]:
    """The file for each of a job's inputs: the one `chosen` for it, else of `files` by name, else by columns.

    Raises `UsageError` if that is not clear, or if a file has changed in a way that bears on the figures.
    """
    inputs = {each.name: each for each in job.inputs}
    for name in chosen.keys() - inputs.keys():
        raise UsageError(f"The job has no input {name!r}. It reads {_listed(inputs)}.")
    by_name = {name: path for name, path in files.items() if name in inputs and name not in chosen}
    spare = [path for name, path in files.items() if name not in by_name and path not in chosen.values()]
    open_inputs = [each for each in job.inputs if each.name not in by_name and each.name not in chosen]
    if len(spare) != len(open_inputs):
        raise UsageError(
            f"The job reads {_listed(inputs)}, and was given {_listed([*chosen, *files])}. "
            "Give one --file for each input."
        )
    by_columns = await _match_by_columns(open_inputs, spare, inspector)
    for name, path in by_columns.items():
        # Of last month's and this month's file, the one that keeps its name has changed its part.
        for twin in filter(names_a_period, by_name):
            if inputs[twin].readings and await _fits(inputs[twin], path, inspector):
                raise _ambiguous([name, twin], [path, by_name[twin]])
    matched = {**chosen, **by_name, **by_columns}
    changes = [
        f"{path.name}{f' (for {name})' * (path.name != name)}: {change}"
        for name, path in matched.items()
        for saved in inputs[name].readings
        async for change in _changes(job, inputs[name], saved, path, inspector)
    ]
    if changes:
        raise UsageError(
            "The job was not run, since its figures could be wrong.\n"
            + "".join(f"- {change}\n" for change in list(dict.fromkeys(changes))[:_MOST_CHANGES])
            + "Correct the file, or run the task on it with --save-job to get a new job."
        )
    return matched


async def _match_by_columns(inputs: list[Input], files: list[Path], inspector: Inspector) -> dict[str, Path]:
    fitting = {each.name: [f for f in files if await _fits(each, f, inspector)] for each in inputs}
    matched: dict[str, Path] = {}
    while len(fitting) > 1:
        name = next((name for name, paths in fitting.items() if _is_only_fit(name, paths, fitting)), None)
        if name is None:
            raise _ambiguous(list(fitting), [path for path in files if path not in matched.values()])
        (matched[name],) = fitting.pop(name)
        fitting = {other: [p for p in paths if p != matched[name]] for other, paths in fitting.items()}
    # The last file is the last input's. If it doesn't fit, the check of its columns says why.
    return matched | dict(zip(fitting, (path for path in files if path not in matched.values()), strict=True))


def _is_only_fit(name: str, paths: list[Path], fitting: dict[str, list[Path]]) -> bool:
    return len(paths) == 1 and not any(paths == others for other, others in fitting.items() if other != name)


async def _fits(wanted: Input, path: Path, inspector: Inspector) -> bool:
    for saved in wanted.readings:
        now = await inspector.read(path, saved.options)
        if isinstance(now, str) or not saved.columns.keys() <= now.columns.keys():
            return False
    return bool(wanted.readings) or path.suffix.lower() == PurePosixPath(wanted.name).suffix.lower()


def _ambiguous(inputs: list[str], files: list[Path]) -> UsageError:
    return UsageError(
        f"Names and columns don't show which of {_listed([path.name for path in files])} stands for which of "
        f"{_listed(inputs)}. Say so for each, with: --file-as {inputs[0]} FILE"
    )


async def _changes(
    job: Job, wanted: Input, saved: Reading, path: Path, inspector: Inspector
) -> AsyncIterator[str]:
    now = await inspector.read(path, saved.options)
    if isinstance(now, str):
        yield f"it can't be read as before. {now}"
        return
    new = [name for name in now.columns if name not in saved.columns]
    if any(period in column for period in job.periods for column in saved.columns):
        for column in filter(names_a_period, new):
            yield f"the column {column!r} is a new period, and the job names its periods' columns one by one."
    for column, was in saved.columns.items():
        kind = now.columns.get(column)
        if kind is None:
            yield f"the column {column!r} has gone." + f" New columns: {_listed(new)}." * bool(new)
        elif was not in (kind, "blank") and ((was, kind) != ("text", "blank") or names(job.code, column)):
            cells = await _cells_at_fault(column, saved, path, inspector) if kind == "text" else ""
            yield f"the column {column!r} was {was}, and is now {kind}.{cells}"
    for change in _changed_values(job, saved, now):
        yield change
    before, after = _remarks(saved, saved), _remarks(now, saved)
    for remark, note in after.items():
        if remark not in before and not (wanted.by_read_table and _MENDED.search(remark[1])):
            yield f"reading it gives a new note. {note}"
    for remark, note in before.items():
        if remark not in after and (_ALLOWED_FOR.search(remark[1]) or not wanted.by_read_table):
            yield f"a note that the job allows for no longer holds. {note}"


def _changed_values(job: Job, saved: Reading, now: Reading) -> Iterator[str]:
    """Categories that are spelt anew, and numbers in another unit."""
    for column, before in saved.categories.items():
        after = now.categories.get(column, before)
        named = [each for each in before if names(job.code, each)]
        gone, spellings = [each for each in named if each not in after], set(map(str.casefold, named))
        new = [each for each in after if each not in before and not names(job.code, each)]
        if suspects := new if gone else [each for each in new if each.casefold() in spellings]:
            yield (
                f"the column {column!r} has new values ({_listed(suspects)}) that may stand for those which the job "
                f"names ({_listed(gone or named)}). If they don't, add them to `categories` in the job's header."
            )
    for column, was in saved.sizes.items():
        size = now.sizes.get(column, was)
        if max(size / was, was / size) >= _ANOTHER_UNIT:
            yield (
                f"the median of {column!r} was {was:g}, and is now {size:g}, as if in another unit. "
                "If that is right, change `sizes` in the job's header."
            )


async def _cells_at_fault(column: str, saved: Reading, path: Path, inspector: Inspector) -> str:
    """Which rows keep a column from having its old type. `read_table` names them when it is asked for that type."""
    was = saved.columns[column]
    refusal = await inspector.read(path, saved.options | {"types": {column: was}})
    rows = _ROWS_AT_FAULT.search(refusal) if isinstance(refusal, str) else None
    return f" Put a {was} or nothing in {rows[1] if rows else 'each of its cells'}."


def _remarks(reading: Reading, saved: Reading) -> dict[tuple[str, str], str]:
    """Each note under what it says of which column, without the rows and months that differ from file to file."""
    remarks: dict[tuple[str, str], str] = {}
    for note in reading.notes:
        columns, texts = [""], [note]
        if about := _COLUMN_NOTE.fullmatch(note):
            named = [json.loads(name) for name in re.findall(_QUOTED, about[1])]
            is_new = reading.columns.keys() - saved.columns.keys()
            columns = [name for name in named if name not in is_new] + ["more"] * bool(about[2])
            texts = about[3].removesuffix(".").split("; ")
        remarks |= {
            (name, _PLACES.sub("#", MONTH.sub("#", text))): note for name in columns for text in texts
        }
    return remarks


def _listed(items: Mapping[str, object] | list[str]) -> str:
    return ", ".join(list(items)[:20]) + ", …" * (len(items) > 20) or "no file"
