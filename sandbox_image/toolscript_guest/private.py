"""Finding the values of private columns and fields. The guest looks in input files, and the host in tools' results."""

import ast
import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from toolscript_guest.wire.values import table_rows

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
            for key, item in value.items():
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

    if (extension := file.suffix.lower().lstrip(".")) not in EXTENSIONS and extension not in ARCHIVES:
        return
    with open_source(file) as source:
        if source.kind == "json":
            _scan_json(source.stream.read(), found)
            return
        count = 1 if source.kind in ("csv", "parquet") else len(list_sheets(source, Overrides()))
    for sheet in range(count):
        try:
            found.add(read_table(file, sheet if count > 1 else None, keep_totals=True))
        except TableError as error:
            if "no data" not in str(error):
                raise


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
