"""What the prompt says of each input file: sheets, layout, columns, types and row counts, and no cell values."""

import re
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast
from zipfile import ZipFile

import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.read.formats import list_sheets
from toolscript_guest.tables.read.grid import Column, Row, Stored
from toolscript_guest.tables.read.header import UNSURE_HEADER, is_naming
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.records import ONE_OBJECT, open_parquet, read_json
from toolscript_guest.tables.read.sheet import Sheet, SheetEntry
from toolscript_guest.tables.read.source import ARCHIVES, EXTENSIONS, Source, open_source
from toolscript_guest.tables.read.table import Table, find_table
from toolscript_guest.tables.read.wording import quoted, some
from toolscript_guest.tables.view.layout import blocks, formula_areas, is_marked_as_header
from toolscript_guest.tables.xlsx.workbook import Workbook

MOST_CHARACTERS = 8000
_SECONDS = 8
_WHOLE_BYTES = 4 << 20
"""A larger text file or xlsx sheet is judged by its start."""
_MOST_BYTES = 20 << 20
"""No larger file is profiled if it has to be read whole."""
_LARGE_BYTES = 1_000_000
"""From this size, a table's size is given."""
_MOST_SHEETS = 50
_MOST_BLOCKS = 6
_LEAST_NUMBERED = 7
"""So many numbers in a header may count days or weeks. Fewer are more likely a form's values."""
_MOST_ALIKE = 12
_MOST_NAMED = 40
"""Among more files than this, those that aren't tables are grouped too."""
_TYPES = {"i": "integer", "u": "integer", "f": "number", "M": "date", "m": "duration", "b": "boolean"}

Columns = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class _Entry:
    """One line: a file, a sheet or a block of cells."""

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
            first_with[entry.columns] = file if is_file else f"{file} {entry.label.lstrip(' -')}"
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
        is_sure = not any(note.endswith(UNSURE_HEADER) for note in notes)
        return [_table(label, _row_count(frame, source.share_read, notes), _json_columns(frame), is_sure)]
    sheets = list_sheets(source, Overrides())
    labels = [
        f"sheet {each.label}" if each.name is not None else f"table {at}" for at, each in enumerate(sheets)
    ]
    book = _workbook(source)
    if len(sheets) == 1:
        return _sheet(label if sheets[0].name is None else f"{label} {labels[0]}", sheets[0], book, deadline)
    facts = f"workbook with {len(sheets)} sheets" if sheets and sheets[0].name else f"{len(sheets)} tables"
    entries = [
        entry
        for name, each in zip(labels[:_MOST_SHEETS], sheets, strict=False)
        for entry in _sheet(f"  - {name}", each, book, deadline)
    ]
    if rest := labels[_MOST_SHEETS:]:
        entries.append(_Entry("  - more", some(rest, str)))
    return [_Entry(label, facts), *entries]


def _workbook(source: Source) -> Workbook | None:
    """An xlsx file with its formulas and styles, unless it is too large to load whole."""
    if (
        source.kind != "xlsx"
        or sum(part.file_size for part in ZipFile(source.stream).infolist()) > _MOST_BYTES
    ):
        return None
    try:
        return Workbook(cast(Path, source.stream))
    except TableError:  # `read_table` forgives more.
        return None


def _sheet(label: str, entry: SheetEntry, book: Workbook | None, deadline: float) -> list[_Entry]:
    """The table that `read_table` finds. A workbook's sheet also has its layout, and any other tables."""
    if time.monotonic() > deadline:
        return [_Entry(label, "not profiled")]
    try:
        sheet = entry.load()
        main, _ = _found_table(label, sheet, entry.name, book)
        if entry.name is None:
            return [main]
        areas, facts = blocks(sheet.grid), [main.facts]
        used = Area(
            sheet.grid.numbers[0], min(sheet.grid.columns), sheet.grid.numbers[-1], max(sheet.grid.columns)
        )
        facts.append(f"cells {used}" + " and further down" * (sheet.share_read < 1))
        if len(areas) > 1:
            facts.append(f"blocks {some(areas, str, _MOST_BLOCKS)}")
        if book and (formulas := formula_areas(book.sheet(entry.name))):
            facts.append(f"formulas in {some(formulas, str)}")
        entries = [replace(main, facts="; ".join(facts))]
        for area in areas[:_MOST_BLOCKS] if len(areas) > 1 else ():
            if len(area.rows) > 2 and len(area.columns) > 1:
                part = replace(sheet, grid=sheet.grid.within(area), share_read=1)
                block, header = _found_table(f"    - block {area}", part, entry.name, book)
                if header and header.is_words and not dict(block.columns).keys() <= dict(main.columns).keys():
                    entries.append(block)
    except Exception as error:
        return [_unread(label, error)]
    return entries


def _found_table(
    label: str, sheet: Sheet, name: str | None, book: Workbook | None
) -> tuple[_Entry, Row | None]:
    """The line for the first table on a sheet, and its header's last row. Only a workbook's sheet has a name."""
    notes: list[str] = []
    table = find_table(sheet, Overrides(), notes)
    frame = table.to_frame(Overrides(), notes)
    columns = tuple(
        (column, _type_of(table.body.columns[at], kind, sheet.has_types))
        for (column, kind), at in zip(_columns(frame), table.columns.values(), strict=True)
    )
    rows, place = table.header.rows, "no header found"
    is_sure = not any(note.endswith(UNSURE_HEADER) for note in notes)
    if rows and name is not None:
        header = Area(rows[0].number, min(table.header.names), rows[-1].number, max(table.header.names))
        if book and not is_sure and len(rows) == 1:
            is_sure = is_marked_as_header(book, book.sheet(name), header)
        is_sure = is_sure and not _has_values_in_header(table)
        place = f"header {header}" if is_sure else f"header perhaps {header}"
    facts = _row_count(frame, sheet.share_read, notes) + f"; {place}" * (name is not None)
    return _table(label, facts, columns, is_sure), rows[-1] if rows and is_sure else None


def _table(label: str, facts: str, columns: Columns, has_sure_header: bool) -> _Entry:
    if has_sure_header:
        return _Entry(label, facts, columns)
    return _Entry(label, f"{facts}; columns: {len(columns)}, not named as the first row may be data")


def _has_values_in_header(table: Table) -> bool:
    """As when a form has labels and their values side by side."""
    cells = [(cell, row.texts[at]) for row in table.header.rows for at, cell in row.cells.items()]
    numbers = sum(isinstance(cell, float) and not is_naming(text) for cell, text in cells)
    return 0 < numbers < _LEAST_NUMBERED or any(isinstance(cell, Formula) for cell, _ in cells)


def _type_of(column: Column, kind: str, has_types: bool) -> str:
    """A formula sees what a workbook stores, where `read_table` turns text into numbers and dates."""
    stored = column.stored[column.filled]
    if Stored.FORMULA in stored:
        return "formula"
    if has_types and not len(stored):
        return "empty"
    if not has_types or kind == "text" or Stored.TEXT not in stored:
        return kind
    return f"text (read as {kind})" if (stored == Stored.TEXT).all() else f"{kind} (some cells are text)"


def _row_count(frame: pd.DataFrame, share_read: float, notes: list[str]) -> str:
    rows = f"{len(frame):,} row{'s' * (len(frame) != 1)}"
    if share_read < 1:
        rows = (
            f"about {float(f'{len(frame) / share_read:.2g}'):,.0f} rows (types from the first {len(frame):,})"
        )
    if any(note.startswith("More than one table") for note in notes):
        rows += " in the first of several tables"
    return rows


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
