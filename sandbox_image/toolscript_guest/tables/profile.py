"""What the prompt says of each input file: sheets, columns, types and row counts, and no cell values."""

import re
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.formats import list_sheets
from toolscript_guest.tables.read.grid import Stored
from toolscript_guest.tables.read.header import UNSURE_HEADER, is_naming
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.records import ONE_OBJECT, open_parquet, read_json
from toolscript_guest.tables.read.sheet import SheetEntry
from toolscript_guest.tables.read.source import ARCHIVES, EXTENSIONS, Source, open_source
from toolscript_guest.tables.read.table import find_table
from toolscript_guest.tables.read.wording import quoted, some

MOST_CHARACTERS = 8000
_SECONDS = 8
_WHOLE_BYTES = 4 << 20
"""A larger text file or xlsx sheet is judged by its start."""
_MOST_BYTES = 20 << 20
"""No larger file is profiled if it has to be read whole."""
_LARGE_BYTES = 1_000_000
"""From this size, a table's size is given."""
_MOST_SHEETS = 50
_MOST_ALIKE = 12
_MOST_NAMED = 40
"""Among more files than this, those that aren't tables are grouped too."""
_TYPES = {"i": "integer", "u": "integer", "f": "number", "M": "date", "m": "duration", "b": "boolean"}

Columns = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class _Entry:
    """One line: a file or a sheet."""

    label: str
    facts: str
    columns: Columns = ()
    size: int = 0
    """Of the file, in bytes."""


def profile_files(names: list[str]) -> str:
    """Describe the files in at most MOST_CHARACTERS. A file that can't be read is still named."""
    deadline = time.monotonic() + _SECONDS
    entries = _grouped([_entries(name, deadline) for name in names])
    for most_columns in (200, 60, 25, 10):
        lines = _lines(entries, most_columns)
        if sum(len(line) + 1 for line in lines) <= MOST_CHARACTERS:
            return "\n".join(lines)
    return _cut(lines)


def _grouped(files: list[list[_Entry]]) -> list[_Entry]:
    """All the entries. Many files with the same extension and columns are described once, and counted."""
    groups: dict[object, list[list[_Entry]]] = {}
    for file in files:
        extension = file[0].label.partition('" ')[0].rpartition(".")[2]
        columns = tuple(tuple(name for name, _ in entry.columns) for entry in file)
        is_like_others = any(columns) or len(files) > _MOST_NAMED
        groups.setdefault((extension, columns) if is_like_others else id(file), []).append(file)
    entries = []
    for group in groups.values():
        if len(group) <= _MOST_ALIKE:
            entries += [entry for file in group for entry in file]
            continue
        first, second, last = (group[at][0].label[2:] for at in (0, 1, -1))
        facts = f"{second}, ... {last}. os.listdir() lists them"
        if len({tuple(entry.columns for entry in file) for file in group}) > 1:
            facts += ". Some differ in a column's type"
        if (total := sum(file[0].size for file in group)) >= _LARGE_BYTES:
            largest = max((file[0] for file in group), key=lambda entry: entry.size)
            facts += f". {_size(total)} in all; the largest is {largest.label[2:]}, {_size(largest.size)}"
        entries += [*group[0], _Entry(f"- {len(group) - 1:,} more files like {first}", facts)]
    return entries


def _lines(entries: list[_Entry], most_columns: int) -> list[str]:
    lines, first_with = [], dict[Columns, str]()
    file = ""
    for entry in entries:
        columns, is_file = "", entry.label.startswith("-")
        file = entry.label[2:] if is_file else file
        if entry.columns in first_with:
            columns = f"; columns as in {first_with[entry.columns]}"
        elif entry.columns:
            first_with[entry.columns] = file if is_file else f"{file} {entry.label[4:]}"
            listed = some(entry.columns, lambda column: f"{quoted(column[0], 64)} {column[1]}", most_columns)
            columns = f"; columns: {listed}"
        lines.append(f"{entry.label}: {entry.facts}{columns}")
    return lines


def _cut(lines: list[str]) -> str:
    room = MOST_CHARACTERS - 120
    kept = [line for line in lines if (room := room - len(line) - 1) >= 0]
    rest = f"... and {len(lines) - len(kept):,} more files or sheets. os.listdir() lists every file."
    return "\n".join([*kept, rest])


def _entries(name: str, deadline: float) -> list[_Entry]:
    file, label = Path(name), f"- {quoted(name, 255)}"
    try:
        size, extension = file.stat().st_size, file.suffix.lower().lstrip(".")
        if (extension not in EXTENSIONS and extension not in ARCHIVES) or time.monotonic() > deadline:
            return [_Entry(label, _size(size), size=size)]
        if extension in ARCHIVES and size > _MOST_BYTES:
            return [_Entry(label, f"{_size(size)}, too large to profile", size=size)]
        with open_source(file) as source:
            first, *rest = _describe(source, label, extension in ("jsonl", "ndjson"), deadline)
    except Exception as error:  # Whatever is wrong with one file, the program may still have a use for it.
        first, rest, size = _unread(label, error), [], file.stat().st_size if file.is_file() else 0
    facts = f"{_size(size)}, {first.facts}" if size >= _LARGE_BYTES else first.facts
    return [replace(first, facts=facts, size=size), *rest]


def _unread(label: str, error: Exception) -> _Entry:
    # What is in brackets comes from a library, which may quote the file.
    cause = re.sub(r" \(.*\)", "", str(error), flags=re.DOTALL) if isinstance(error, TableError) else ""
    return _Entry(label, f"not profiled: {cause[:200] or type(error).__name__}")


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 100_000 else f"{size:,} bytes"


def _describe(source: Source, label: str, is_lines: bool, deadline: float) -> list[_Entry]:
    if source.kind == "parquet":
        parquet = open_parquet(source)
        empty = parquet.schema_arrow.empty_table().to_pandas(date_as_object=False)
        return [_Entry(label, f"{parquet.metadata.num_rows:,} rows", _columns(empty))]
    has_start = is_lines or source.kind in ("csv", "xlsx", "pdf")
    if not has_start and source.size > _MOST_BYTES:
        return [_Entry(label, "too large to profile")]
    source = replace(source, calculates=False, most_bytes=_WHOLE_BYTES if has_start else None)
    if source.kind == "json":
        notes: list[str] = []
        frame = read_json(source, None, Overrides(), notes)
        if ONE_OBJECT in notes:  # Nothing shows that a lone object's keys are names.
            return [_Entry(label, "one object")]
        return [_table(label, frame, _json_columns(frame), source.share_read, notes)]
    sheets = list_sheets(source, Overrides())
    labels = [
        f"sheet {each.label}" if each.name is not None else f"table {at}" for at, each in enumerate(sheets)
    ]
    if len(sheets) == 1:
        return [_sheet(label if sheets[0].name is None else f"{label} {labels[0]}", sheets[0], deadline)]
    facts = f"workbook with {len(sheets)} sheets" if sheets and sheets[0].name else f"{len(sheets)} tables"
    entries = [
        _sheet(f"  - {name}", each, deadline)
        for name, each in zip(labels[:_MOST_SHEETS], sheets, strict=False)
    ]
    if rest := labels[_MOST_SHEETS:]:
        entries.append(_Entry("  - more", some(rest, str)))
    return [_Entry(label, facts), *entries]


def _sheet(label: str, entry: SheetEntry, deadline: float) -> _Entry:
    if time.monotonic() > deadline:
        return _Entry(label, "not profiled")
    notes: list[str] = []
    try:
        table = find_table(entry.load(), Overrides(), notes)
        frame = table.to_frame(Overrides(), notes)
    except Exception as error:
        return _unread(label, error)
    formulas = {name for name, at in table.columns.items() if Stored.FORMULA in table.body.columns[at].stored}
    columns = tuple((name, "formula" if name in formulas else kind) for name, kind in _columns(frame))
    return _table(label, frame, columns, table.sheet.share_read, notes)


def _table(label: str, frame: pd.DataFrame, columns: Columns, share_read: float, notes: list[str]) -> _Entry:
    rows = f"{len(frame):,} row{'s' * (len(frame) != 1)}"
    if share_read < 1:
        rows = (
            f"about {float(f'{len(frame) / share_read:.2g}'):,.0f} rows (types from the first {len(frame):,})"
        )
    if any(note.startswith("More than one table") for note in notes):
        rows += " in the first of several tables"
    if any(note.endswith(UNSURE_HEADER) for note in notes):
        return _Entry(label, f"{rows}; columns: {len(columns)}, not named as the first row may be data")
    return _Entry(label, rows, columns)


def _columns(frame: pd.DataFrame) -> Columns:
    return tuple(
        (str(name), _TYPES.get(dtype.kind, "object" if pd.api.types.is_object_dtype(dtype) else "text"))
        for name, dtype in frame.dtypes.items()
    )


def _json_columns(frame: pd.DataFrame) -> Columns:
    """The columns, with * in place of each key that may be data, as in an object keyed by people's names."""
    types = dict(_columns(frame))
    objects: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for name in types:
        path = name.split(".")
        for depth, key in enumerate(path):
            objects.setdefault(tuple(path[:depth]), {}).setdefault(key, []).append(name)
    fields = set()
    for parent, keys in objects.items():
        keys.pop("_key", None)
        counts = {key: frame[names].count().max() for key, names in keys.items()}
        is_named = sum(is_naming(key) and " " not in key for key in keys) * 2 >= len(keys)
        is_record = not parent and "_key" not in types
        is_mixed = len({types[names[0]].replace("integer", "number") for names in keys.values()}) > 1
        for key, count in counts.items():
            is_shared = count > 1 and count * 2 >= max(counts.values())
            if is_named or (is_shared and (is_record or is_mixed)):
                fields.add((*parent, key))

    def masked(name: str) -> str:
        path = name.split(".")
        return ".".join(key if (*path[:at], key) in fields else "*" for at, key in enumerate(path))

    return tuple({name if name == "_key" else masked(name): kind for name, kind in types.items()}.items())
