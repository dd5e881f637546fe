"""Finding the values of private columns and fields. The guest looks in input files, and the host in tools' results."""

import ast
import json
import os
import re
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path, PurePath
from typing import Any, TypeGuard
from uuid import UUID

from toolscript_guest.wire.values import table_rows

_LONGEST_NAME = 200
_FIELD_NAME = re.compile(r"[a-z_][a-zA-Z_]*\d?")
"""Under a private name, a key such as `street` names a field. Any other, such as an address, is a value."""
SHORTEST = 4
"""A shorter text isn't hidden: it would match all over."""


class PrivateValues:
    """Collects what stands under any of `names`, which are in lower case, at any depth.

    `texts` has the values by name. `not_text` has the names under which something else stood, such as a number.
    """

    def __init__(self, names: Collection[str]) -> None:
        self.texts: defaultdict[str, set[str]] = defaultdict(set)
        self.not_text: set[str] = set()
        self._names = names

    def add(self, value: Any, under: str | None = None) -> None:
        """Look through a value that stands `under` a private name, or under none."""
        if isinstance(value, str):
            if under is not None:
                self.texts[under].add(value)
            elif value.lstrip()[:1] in ("{", "["):
                with suppress(ValueError, RecursionError):
                    self.add(json.loads(value))
        elif isinstance(value, Mapping):
            if isinstance(columns := value.get("columns"), list):  # a table, as many SQL tools give one
                for rows in filter(_is_list, (value.get("rows"), value.get("data"))):
                    self.add(
                        [dict(zip(map(str, columns), row, strict=False)) for row in rows if _is_list(row)],
                        under,
                    )
            for key, item in value.items():
                if under is not None and isinstance(key, str) and not _FIELD_NAME.fullmatch(key):
                    self.texts[under].add(key)
                self.add(item, under or self._private_name(key))
        elif isinstance(value, list | tuple | set | frozenset):
            for item in value:
                self.add(item, under)
        elif hasattr(value, "columns"):
            self._add_table(value, under)
        elif hasattr(value, "to_list"):  # a Series
            self.add(value.to_list(), under or self._private_name(value.name))
        elif under is not None and isinstance(value, UUID | PurePath):
            self.texts[under].add(str(value))
        elif under is not None and not _is_blank(value):
            self.not_text.add(under)

    def add_column(self, cells: list[str]) -> None:
        """Take all the text below a cell that holds a private name, wherever the sheet's tables begin and end."""
        for row, cell in enumerate(cells):
            if len(cell) <= _LONGEST_NAME and (name := cell.strip().lower()) in self._names:
                self.texts[name].update(text for text in cells[row + 1 :] if text != cell)
                return

    def _add_table(self, table: Any, under: str | None) -> None:
        if not hasattr(table, "iloc"):
            self.add(table_rows(table), under)
            return
        if any(table.index.names):
            table = table.reset_index(allow_duplicates=True)
        for place, name in enumerate(table.columns):
            column, private = table.iloc[:, place], under or self._private_name(name)
            if private or column.dtype == object:
                self.add(column.dropna().to_list(), private)

    def _private_name(self, key: Any) -> str | None:
        """A column from nested JSON, such as `contact.email`, has several names. A repeated name has a number."""
        name = str(key).strip().lower()
        parts = (name, *name.split("."), re.sub(r"[_ ]\(?\d+\)?$", "", name))
        found = next((part for part in parts if part in self._names), None)
        if found is not None:
            self.texts.setdefault(found, set())
        return found


def named_tuples_in(value: Any) -> list[dict[str, Any]]:
    """The fields of the named tuples in a result, as text. Only the containers that keep their form are opened."""
    if hasattr(value, "_asdict"):
        fields = value._asdict()
        return [
            {k: v for k, v in fields.items() if isinstance(v, str)},
            *named_tuples_in(list(fields.values())),
        ]
    items = value.values() if isinstance(value, dict) else value if _is_list(value) else ()
    return [
        found for item in items if isinstance(item, dict | list | tuple) for found in named_tuples_in(item)
    ]


def _is_list(value: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple)


def _is_blank(value: Any) -> bool:
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float) and value != value)
    )


def scan_files(files: list[str], names: list[str]) -> list[Any]:
    """Write what the files hold under `names` to a temporary file, as it may be large. Returns its path and size.

    Its content is JSON: the texts by name, the names that aren't text, and the tables that can't be read.
    """
    found, unreadable = PrivateValues(set(names)), []
    for file in files:
        try:
            _scan_file(Path(file), found)
        except Exception:
            unreadable.append(file)
    texts = {name: list(values) for name, values in found.texts.items()}
    data = json.dumps([texts, list(found.not_text), unreadable], ensure_ascii=False).encode(errors="replace")
    path = os.path.join(tempfile.gettempdir(), "private-values")
    Path(path).write_bytes(data)
    return [path, len(data)]


def _scan_file(file: Path, found: PrivateValues) -> None:
    from toolscript_guest.tables.errors import TableError
    from toolscript_guest.tables.read import Overrides, read_table
    from toolscript_guest.tables.read.formats import list_sheets
    from toolscript_guest.tables.read.source import ARCHIVES, EXTENSIONS, open_source

    with file.open("rb") as stream:
        if stream.read(16) == b"SQLite format 3\0":
            _scan_sqlite(file, found)
            return
    if (extension := file.suffix.lower().lstrip(".")) not in EXTENSIONS and extension not in ARCHIVES:
        return
    if extension == "zip":
        with zipfile.ZipFile(file) as archive, tempfile.TemporaryDirectory() as folder:
            for member in archive.infolist():
                if not member.is_dir() and not member.filename.startswith("__MACOSX"):
                    _scan_file(Path(archive.extract(member, folder)), found)
        return
    with open_source(file) as source:
        if source.kind == "json":
            _scan_json(source.stream.read(), found)
            return
        sheets = [] if source.kind == "parquet" else list_sheets(source, Overrides())
        for number, entry in enumerate(sheets):
            try:
                for column in entry.load().grid.columns.values():
                    found.add_column(column.texts.values.to_pylist())
                found.add(read_table(file, number if len(sheets) > 1 else None, keep_totals=True))
            except TableError as error:
                if "no data" not in str(error):
                    raise
    if not sheets:
        found.add(read_table(file))


def _scan_sqlite(file: Path, found: PrivateValues) -> None:
    import sqlite3

    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?immutable=1", uri=True)) as database:
        database.row_factory = sqlite3.Row
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            quoted = table.replace('"', '""')
            for row in database.execute(f'SELECT * FROM "{quoted}"'):
                found.add(dict(row))


def _scan_json(data: bytes, found: PrivateValues) -> None:
    try:
        found.add(json.loads(data))
    except ValueError:
        for line in filter(bytes.strip, data.splitlines()):
            found.add(json.loads(line))


def fill_in(tree: ast.AST, values: Mapping[str, str]) -> None:
    """Put the real values in the place of their placeholders, in a program's string literals."""
    placeholder = re.compile("|".join(map(re.escape, values)))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = placeholder.sub(lambda found: values[found[0]], node.value)
