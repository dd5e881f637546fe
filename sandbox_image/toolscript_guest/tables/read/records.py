"""JSON, JSON Lines and Parquet: files that name and type their own columns."""

import json
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.body import Body
from toolscript_guest.tables.read.cells import as_texts
from toolscript_guest.tables.read.columns import check_typed_names, typed_frame
from toolscript_guest.tables.read.encoding import to_utf8, undecodable
from toolscript_guest.tables.read.formats import MOST_UNPACKED, damaged
from toolscript_guest.tables.read.grid import head_of, table_of
from toolscript_guest.tables.read.header import find_header
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.parsing import Habits, parse_iso
from toolscript_guest.tables.read.text import TEXT, Survey
from toolscript_guest.tables.read.wording import quoted, some

ONE_OBJECT = "The file holds one object, which became one row."
_MOST_PARQUET_CELLS = 500_000_000


def read_json(data: bytes, key: str | int | None, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    try:
        text = str(to_utf8(memoryview(data), overrides.encoding, notes), "utf-8")
    except UnicodeError:
        raise undecodable("utf-8") from None
    records = _records(_documents(text), key, notes)
    if not records:
        raise TableError("there is no data: it holds an empty list.")
    if all(isinstance(record, list) for record in records):
        return _from_rows(records, overrides, notes)
    flat = [_flattened(record) if isinstance(record, dict) else {"value": record} for record in records]
    names = dict.fromkeys(name for record in flat for name in record)
    if len(names) * len(flat) > max(len(data) * 10, 1_000_000):
        raise TableError("its records share too few keys to make a table. Use json.load.")
    try:
        columns = {name: _typed([each.get(name) for each in flat], name, overrides, notes) for name in names}
    except UnicodeError:
        raise damaged("a string holds half a character") from None
    return _with_types(pd.DataFrame(columns), overrides, notes)


def read_parquet(file: Path, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    parquet = open_parquet(file)
    facts = parquet.metadata
    unpacked = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
    if unpacked > 2 * MOST_UNPACKED or facts.num_rows * facts.num_columns > _MOST_PARQUET_CELLS:
        raise TableError(
            f"it unpacks past the limit of 2 GB or {_MOST_PARQUET_CELLS:,} cells. Query it with duckdb."
        )
    try:
        table = parquet.read()
    except (OSError, ValueError) as error:
        raise damaged(error) from None
    frame = table.to_pandas(date_as_object=False)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and name in frame and str(column.type).startswith(("int", "uint", "bool")):
            frame[name] = pd.array(
                column.to_pylist()
            )  # pandas would make floats of them, and round long ids.
    return _with_types(frame.reset_index(drop=not any(frame.index.names)), overrides, notes)


def open_parquet(file: Path) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise TableError('reading Parquet needs pyarrow: pip install "toolscript[data]".') from None
    try:
        return pyarrow.parquet.ParquetFile(file)
    except (OSError, ValueError) as error:
        raise damaged(error) from None


def _with_types(frame: pd.DataFrame, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    if overrides.range or overrides.header_row is not None:
        raise TableError("this format names its own columns. Leave header_row and range out.")
    check_typed_names(list(frame.columns), overrides)
    numbered = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    asked = {name: _uniform(numbered[name]) for name in frame.columns if overrides.type_of(name)}
    surveyed = {name: (column, Survey()) for name, column in asked.items()}
    for name, column in typed_frame(surveyed, overrides, Habits(likely_decimal="."), notes).items():
        frame[name] = column
    return frame


def _uniform(column: pd.Series) -> pd.Series:
    return as_texts(column) if column.dtype == object else column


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
    if not documents:
        raise TableError("the file is empty. Export it again.")
    return documents


def _records(documents: list[Any], key: str | int | None, notes: list[str]) -> list[Any]:
    [top, *more] = documents
    if more or not isinstance(top, dict):
        return top if isinstance(top, list) and not more else documents
    if _is_split(top):
        return [dict(zip(top["columns"], row, strict=True)) for row in top["data"]]
    lists = {name: value for name, value in _flattened(top).items() if isinstance(value, list)}
    tables = [
        name for name, value in lists.items() if value and all(isinstance(each, dict) for each in value)
    ]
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
        if all(
            label.isdigit() for column in top.values() for label in column
        ):  # As DataFrame.to_json writes.
            labels = dict.fromkeys(label for column in top.values() for label in column)
            return [{name: column.get(label) for name, column in top.items()} for label in labels]
        notes.append('Each top-level key became a row, named in the column "_key".')
        return [{"_key": name, **record} for name, record in top.items()]
    notes.append(ONE_OBJECT)
    return [top]


def _is_split(top: dict[str, Any]) -> bool:
    """Whether it is like {"columns": ["a", "b"], "data": [[1, 2]]}."""
    names, rows = top.get("columns"), top.get("data")
    if not (isinstance(names, list) and isinstance(rows, list) and all(type(name) is str for name in names)):
        return False
    return all(isinstance(row, list) and len(row) == len(names) == len(set(names)) for row in rows)


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Nested objects become columns such as "address.city", unless such a name is taken."""
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        inner = (
            {f"{name}.{key}": each for key, each in _flattened(value).items()} if type(value) is dict else {}
        )
        flat |= inner if inner and record.keys().isdisjoint(inner) else {name: value}
    return flat


def _typed(values: list[Any], name: str, overrides: Overrides, notes: list[str]) -> Any:
    """JSON has its own types, so strings stay strings. Only dates, which it lacks, are recognised."""
    types = set(map(type, values)) - {type(None)}
    known = [value for value in values if value is not None]
    has_blanks = len(known) < len(values)
    if types <= {str}:
        text = pd.array(values, dtype=TEXT)
        codes, distinct = text.factorize()
        days = parse_iso(pd.Series(distinct)) if known and not overrides.type_of(name) else None
        return days.values.take(codes, allow_fill=True) if days else text
    if types == {bool}:
        return pd.Series(values, dtype="boolean" if has_blanks else bool)
    if types == {int} and max(map(abs, known)) < 2**63:
        return pd.Series(values, dtype="Int64" if has_blanks else "int64")
    if types <= {int, float} and all(type(value) is float or abs(value) <= 2**53 for value in known):
        return pd.Series(values, dtype=float)
    if len(types) > 1 and len(notes) < 12:
        notes.append(f"Column {quoted(name)}: its values are of mixed types, and were left as they are.")
    return pd.Series(values, dtype=object)


def _from_rows(rows: list[list[Any]], overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    cells = [[json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in row] for row in rows]
    header = find_header(head_of(cells, overrides.area), overrides, notes)
    columns = (pd.Series(column[header.start - 1 :], dtype=object) for column in zip_longest(*cells))
    body = Body.of(dict(enumerate(columns)), header.start, overrides.area)
    return table_of(body, header, overrides, notes, Habits(likely_decimal=".", has_types=True))
