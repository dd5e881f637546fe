"""JSON, JSON Lines and Parquet: files that name their own columns."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.values import MAX_DIGITS, as_text
from toolscript_guest.tables.read.columns import typed_frame
from toolscript_guest.tables.read.grid import Column, Grid, by_position
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.source import MOST_UNPACKED, Source, damage_explained, decoded
from toolscript_guest.tables.read.table import find_table
from toolscript_guest.tables.read.wording import quoted, some

ONE_OBJECT = "The file holds one object, which became one row."
_MOST_CELLS = 500_000_000


def read_json(source: Source, key: str | int | None, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    """Return the records of a JSON or JSON Lines file. `key` names the list to read, if there are several."""
    text = decoded(source.utf8(overrides.encoding, notes))
    records = _records(_documents(text), key, notes)
    if not records:
        raise TableError("there is no data: it is empty, or holds an empty list.")
    with damage_explained(UnicodeError):  # An escape may spell half a character.
        if all(isinstance(record, list) for record in records):
            cells = {at: _as_cell(value) for at, value in by_position(records).items()}
            sheet = Sheet(Grid.of(cells), likely_decimal=".")
            return find_table(sheet, overrides, notes).to_frame(overrides, notes)
        flat = [_flattened(record) if isinstance(record, dict) else {"value": record} for record in records]
        names = dict.fromkeys(name for record in flat for name in record)
        if len(names) * len(flat) > max(len(text) * 10, 1_000_000):
            raise TableError("its records share too few keys to make a table. Use json.load.")
        columns = {n: _json_column([each.get(n) for each in flat], overrides.type_of(n)) for n in names}
        return _finished(columns, len(flat), overrides, notes)


def read_parquet(source: Source, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    """Return a Parquet file's table. A column keeps the file's own type unless another is asked for."""
    parquet = open_parquet(source)
    facts = parquet.metadata
    unpacked = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    if unpacked > 2 * MOST_UNPACKED or facts.num_rows * facts.num_columns > _MOST_CELLS:
        raise TableError(f"it unpacks past the limit of 2 GB or {_MOST_CELLS:,} cells. Query it with duckdb.")
    with damage_explained(OSError, ValueError):
        table = parquet.read()
    frame = table.to_pandas(date_as_object=False)
    columns = dict(frame.reset_index(drop=not any(frame.index.names)).items())
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in columns and overrides.type_of(name):
            columns[name] = Column.of(column.to_pylist())
        elif name in columns and column.null_count and str(column.type).startswith(("int", "uint", "bool")):
            columns[name] = pd.array(column.to_pylist())  # pandas would make floats, and round long ids.
    return _finished(columns, len(frame), overrides, notes)


def open_parquet(source: Source) -> Any:
    """Return a `ParquetFile`, of which only the schema and the counts have been read."""
    with damage_explained(OSError, ValueError):
        return pyarrow.parquet.ParquetFile(source.stream)


def _finished(columns: Mapping[str, Any], count: int, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    """Each `Column` gets its type as in any other file. The other columns are finished arrays."""
    if overrides.range or overrides.header_row is not None:
        raise TableError("this format names its own columns. Leave header_row and range out.")
    rows = np.arange(1, count + 1)
    return typed_frame(columns, rows, Sheet(Grid(rows, {}), likely_decimal="."), overrides, notes)


def _json_column(values: list[Any], wanted: str | None) -> Any:
    """Lists and objects stay as they are, and so do whole numbers that are too long for a spreadsheet's cell."""
    types = set(map(type, values)) - {type(None)}
    if types & {list, dict}:
        if not wanted:
            return pd.Series(values, dtype=object)
        values = list(map(_as_cell, values))
    if types == {int} and not wanted and (most := max(abs(each or 0) for each in values)) >= 10**MAX_DIGITS:
        return pd.Series(values, dtype=object if most >= 2**63 else "Int64" if None in values else "int64")
    return Column.of(values)


def _as_cell(value: Any) -> Any:
    return as_text(value) if isinstance(value, list | dict) else value


def _documents(text: str) -> list[Any]:
    """One JSON document, or many after each other."""
    decoder, documents, at = json.JSONDecoder(), [], 0
    try:
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
            document, at = decoder.raw_decode(text, at)
            documents.append(document)
    except json.JSONDecodeError as error:
        raise TableError(f"truncated, mislabelled or not valid JSON: {error}. Get a fresh copy.") from None
    except (RecursionError, ValueError):
        raise TableError("its JSON is nested too deeply, or holds an endless number.") from None
    return documents


def _records(documents: list[Any], key: str | int | None, notes: list[str]) -> list[Any]:
    [top, *more] = documents or [[]]
    if more or not isinstance(top, dict):
        return top if isinstance(top, list) and not more else documents
    match top:
        case {"columns": [*names], "data": [*rows]} if all(type(name) is str for name in names):
            if all(isinstance(row, list) and len(row) == len(names) == len(set(names)) for row in rows):
                return [dict(zip(names, row, strict=True)) for row in rows]
    lists = {name: value for name, value in _flattened(top).items() if isinstance(value, list)}
    tables = [name for name, items in lists.items() if set(map(type, items)) == {dict}]
    if isinstance(key, str) and key not in lists:
        raise TableError(f"no list is named {key!r}. There are: {some(list(lists))}.")
    if tables or isinstance(key, str):
        name = key if isinstance(key, str) else max(tables, key=lambda name: len(lists[name]))
        others = [other for other in tables if other != name]
        more_tables = f" Other tables (pass sheet=): {some(others)}." if others else ""
        notes.append(f"Read the list {quoted(name)}, and nothing around it.{more_tables}")
        return lists[name]
    if top and top.keys() == lists.keys() and len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if top and all(isinstance(value, dict) for value in top.values()):
        if all(label.isdigit() for column in top.values() for label in column):  # As `to_json` writes it.
            labels = dict.fromkeys(label for column in top.values() for label in column)
            return [{name: column.get(label) for name, column in top.items()} for label in labels]
        notes.append('Each top-level key became a row, named in the column "_key".')
        return [{"_key": name, **record} for name, record in top.items()]
    notes.append(ONE_OBJECT)
    return [top]


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Nested objects become columns such as "address.city", unless such a name is taken."""
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        inner = {f"{name}.{key}": v for key, v in _flattened(value).items()} if type(value) is dict else {}
        flat |= inner if inner and record.keys().isdisjoint(inner) else {name: value}
    return flat
