"""What the prompt says of each input file: sheets, columns, types and row counts, and no cell values."""

import io
import re
import time
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.delimited import read_delimited
from toolscript_guest.tables.read.formats import EXTENSIONS, WORKBOOKS, identify
from toolscript_guest.tables.read.naming import UNSURE_HEADER, is_naming
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.records import ONE_OBJECT, open_parquet, read_json
from toolscript_guest.tables.read.sheet import read_sheet
from toolscript_guest.tables.read.wording import quoted, some
from toolscript_guest.tables.read.workbook import Workbook
from toolscript_guest.tables.read.xlsx import sheet_parts, whole_rows

MOST_CHARACTERS = 8000
_SECONDS = 8
_WHOLE_BYTES = 4 << 20
"""A larger text file or sheet is judged by its start."""
_START_BYTES = 1 << 18
_MOST_LOADED = 40 << 20
"""The most that is loaded of a file that has no usable start."""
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
        size = _size(file.stat().st_size)
        if file.suffix.lower().lstrip(".") not in EXTENSIONS or time.monotonic() > deadline:
            return [_Entry(label, size)]
        kind = identify(file, None)
        if kind in WORKBOOKS:
            first, *rest = _workbook(file, kind, label, deadline)
        else:
            first, rest = _parquet(file, label) if kind == "parquet" else _text(file, kind, label), []
        is_large = file.stat().st_size >= 1_000_000 and size not in first.facts
        return [replace(first, facts=f"{size}, {first.facts}") if is_large else first, *rest]
    except Exception as error:  # Whatever is wrong with one file, the program may still have a use for it.
        return [_unread(label, error)]


def _unread(label: str, error: Exception) -> _Entry:
    # What is in brackets comes from a library, which may quote the file.
    cause = re.sub(r" \(.*\)", "", str(error), flags=re.DOTALL) if isinstance(error, TableError) else ""
    return _Entry(label, f"not profiled: {cause[:200] or type(error).__name__}")


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 100_000 else f"{size:,} bytes"


def _text(file: Path, kind: str, label: str) -> _Entry:
    size = file.stat().st_size
    is_whole = size <= (_MOST_LOADED // 2 if file.suffix.lower() == ".json" else _WHOLE_BYTES)
    with file.open("rb") as stream:
        data = stream.read() if is_whole else _whole_lines(stream.read(_START_BYTES))
    if not is_whole and (file.suffix.lower() == ".json" or not data):
        return _Entry(label, f"{_size(size)}, too large to profile")
    notes: list[str] = []
    frame = (
        read_json(data, None, Overrides(), notes)
        if kind == "json"
        else read_delimited(data, Overrides(), notes)
    )
    if ONE_OBJECT in notes:  # Nothing shows that a lone object's keys are names.
        return _Entry(label, "one object")
    entry = _table(label, frame, size / len(data), notes)
    return replace(entry, columns=_json_columns(frame)) if kind == "json" and entry.columns else entry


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
        is_named = sum(map(is_naming, keys)) * 2 >= len(keys)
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


def _whole_lines(start: bytes) -> bytes:
    """Up to the last line end that is outside quotes."""
    end = len(start)
    for _ in range(200):
        end = max(start.rfind(b"\n", 0, end), 0) or max(start.rfind(b"\r", 0, end), 0)
        if start.count(b'"', 0, end) % 2 == 0:
            break
    is_utf16_le = start[end + 1 : end + 2] == b"\0" and end % 2 == 0
    return start[: end + 1 + is_utf16_le] if end else b""


def _parquet(file: Path, label: str) -> _Entry:
    parquet = open_parquet(file)
    empty = parquet.schema_arrow.empty_table().to_pandas(date_as_object=False)
    return _Entry(label, f"{parquet.metadata.num_rows:,} rows", _columns(empty))


def _workbook(file: Path, kind: str, label: str, deadline: float) -> list[_Entry]:
    source, scales = _shortened(file) if kind == "xlsx" else (file, {})
    if _loaded_size(source) > _MOST_LOADED:
        return [_Entry(label, f"{_size(file.stat().st_size)}, too large to profile")]
    book = Workbook(source, kind)
    entries = [_Entry(label, f"workbook with {len(book.names)} sheets")]
    for name in book.names[:_MOST_SHEETS]:
        sheet_label, notes = f"  - sheet {book.label(name)}", list[str]()
        if time.monotonic() > deadline:
            entries.append(_Entry(sheet_label, "not profiled"))
            continue
        try:
            frame = read_sheet(book.load(name), Overrides(), notes)
            entries.append(_table(sheet_label, frame, scales.get(name, 1), notes))
        except Exception as error:
            entries.append(_unread(sheet_label, error))
    if len(book.names) == 1:
        return [replace(entries[1], label=f"{label} {entries[1].label[4:]}")]
    if rest := book.names[_MOST_SHEETS:]:
        entries.append(_Entry("  - more sheets", some(rest)))
    return entries


def _loaded_size(source: Path | io.BytesIO) -> int:
    if isinstance(source, Path) and not zipfile.is_zipfile(source):
        return source.stat().st_size
    with zipfile.ZipFile(source) as archive:
        return sum(part.file_size for part in archive.infolist() if "media/" not in part.filename)


def _shortened(file: Path) -> tuple[Path | io.BytesIO, dict[str, float]]:
    """The workbook with only the start of each long sheet, and how many times longer those really are."""
    with zipfile.ZipFile(file) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
        long = {
            part: name for name, part in sheet_parts(archive).items() if sizes.get(part, 0) > _WHOLE_BYTES
        }
        if not long:
            return file, {}
        copy, scales = io.BytesIO(), {}
        with zipfile.ZipFile(copy, "w") as short:
            for part, size in sizes.items():
                if part in long:
                    start = next(whole_rows(archive, part))
                    short.writestr(part, start + b"</sheetData></worksheet>")
                    scales[long[part]] = _scale(start, size)
                elif part.endswith((".xml", ".rels")) and (size <= _WHOLE_BYTES or "sharedStrings" in part):
                    short.writestr(part, _first_strings(archive, part))
    return copy, scales


def _scale(start: bytes, size: int) -> float:
    """By the sheet's declared height where that is believable, and else by bytes."""
    by_bytes = size / len(start)
    declared = re.search(rb'<dimension ref="[A-Z\d]+:[A-Z]+(\d+)"', start)
    by_rows = int(declared[1]) / max(start.count(b"<row"), 1) if declared else 0
    return by_rows if by_bytes / 2 < by_rows < by_bytes * 2 else by_bytes


def _first_strings(archive: zipfile.ZipFile, part: str) -> bytes:
    """A part, cut short if it is a long table of shared strings. The first rows use the first strings."""
    with archive.open(part) as stream:
        xml = stream.read(_MOST_LOADED // 2)
        return xml[: xml.rfind(b"</si>") + 5] + b"</sst>" if stream.read(1) else xml


def _table(label: str, frame: pd.DataFrame, scale: float, notes: list[str]) -> _Entry:
    rows = f"{len(frame):,} row{'s' * (len(frame) != 1)}"
    if scale != 1:
        rows = f"about {float(f'{len(frame) * scale:.2g}'):,.0f} rows (types from the first {len(frame):,})"
    if any(note.startswith("More than one table") for note in notes):
        rows += " in the first of several tables"
    if any(note.endswith(UNSURE_HEADER) for note in notes):
        return _Entry(label, f"{rows}; columns: {frame.shape[1]}, not named as the first row may be data")
    return _Entry(label, rows, _columns(frame))


def _columns(frame: pd.DataFrame) -> Columns:
    return tuple(
        (str(name), _TYPES.get(dtype.kind, "object" if pd.api.types.is_object_dtype(dtype) else "text"))
        for name, dtype in frame.dtypes.items()
    )
