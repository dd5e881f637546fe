"""What the host asks a sandbox about a saved job's files. Files are parsed here, so that the host never does."""

import math
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from toolscript_guest import tables
from toolscript_guest.tables.excel.addresses import cell_name

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TABLES = (*_WORKBOOKS, ".csv", ".tsv", ".parquet", ".json", ".jsonl", ".ndjson")
_TYPES = {"i": "number", "u": "number", "f": "number", "M": "date", "m": "duration", "b": "boolean"}
_MOST_CATEGORIES, _ENOUGH_NUMBERS = 30, 20
_DECIMAL = re.compile(r"(\d+\.\d+(?:e[-+]?\d+)?)")

_reads: list[list[Any]] = []


def watch_reads() -> None:
    """Note the file and the options of each `read_table` from now on."""
    read_table, folder = tables.read_table, Path.cwd()

    def watched(path: Any, sheet: Any = None, **overrides: Any) -> Any:
        frame, file = read_table(path, sheet, **overrides), Path(path).resolve()
        if file.is_relative_to(folder):
            options = {key: _as_data(value) for key, value in {"sheet": sheet, **overrides}.items()}
            read = [file.relative_to(folder).as_posix(), {k: v for k, v in options.items() if v is not None}]
            _reads.extend([read] * (read not in _reads))
        return frame

    tables.read_table = watched


def watched_reads() -> list[list[Any]]:
    return _reads


def _as_data(option: Any) -> Any:
    if isinstance(option, dict):
        return {key: _as_data(value) for key, value in option.items()}
    if isinstance(option, list | tuple | range):
        return list(option)
    return option if isinstance(option, str | int | None) else str(getattr(option, "__name__", option))


def plain_reads(name: str) -> list[dict[str, Any]]:
    """The options that read each table of a file: none for a file of another kind."""
    suffix = Path(name).suffix.lower()
    sheets = list(_sheets(name)) if suffix in _WORKBOOKS else []
    return [{"sheet": sheet} for sheet in sheets] if len(sheets) > 1 else [{}] * (suffix in _TABLES)


def read(name: str, options: dict[str, Any]) -> dict[str, Any] | str:
    """A table's columns with their types, its notes, its categories and its numbers' sizes. Or why it can't be read."""
    try:
        frame = tables.read_table(name, **options)
    except tables.TableError as error:
        return str(error)
    columns, categories, sizes = {}, {}, {}
    for label, cells in frame.items():
        column, values = str(label), cells.dropna()
        kind = columns[column] = _TYPES.get(values.dtype.kind, "text") if len(values) else "blank"
        if kind == "text" and len(texts := values.astype(str).unique()) <= _MOST_CATEGORIES:
            categories[column] = sorted(text[:200] for text in texts)
        # A number that only rises, such as an id, has no usual size.
        elif kind == "number" and not (values.is_unique and values.is_monotonic_increasing):
            amounts = values[values != 0].astype(float).abs()
            if len(amounts) >= _ENOUGH_NUMBERS and math.isfinite(median := amounts.median()):
                sizes[column] = float(f"{median:.2g}")
    notes = frame.attrs["notes"]
    return {"options": options, "columns": columns, "notes": notes, "categories": categories, "sizes": sizes}


def cells_in(text: str, name: str, options: dict[str, Any]) -> dict[str, bool]:
    """The table's texts that `text` holds, and whether each is one of its column's few categories."""
    found: dict[str, bool] = {}
    for _, cells in tables.read_table(name, **options).items():
        values = cells.dropna().astype(str).unique() if cells.dtype.kind not in _TYPES else ()
        for value in filter(text.__contains__, values):
            found[value] = found.get(value) or len(values) <= _MOST_CATEGORIES
    return found


def single_months(name: str, options: dict[str, Any]) -> list[list[int]]:
    """The year and month of each column of dates that keeps to one month."""
    columns = (values.dropna() for _, values in tables.read_table(name, **options).items())
    months = [(dates.dt.year * 100 + dates.dt.month).unique() for dates in columns if dates.dtype.kind == "M"]
    return [list(divmod(int(found[0]), 100)) for found in months if len(found) == 1]


def first_difference(expected: str, actual: str) -> str | None:
    """Where two files' values first differ. Pictures and other files that have no cells or text count as equal."""
    for ours, theirs in zip_longest(_values(expected), _values(actual)):
        if ours is None or theirs is None or ours[0] != theirs[0] or not is_same(ours[1], theirs[1]):
            place: str = (ours or theirs)[0]
            return place
    return None


def is_same(one: Any, other: Any) -> bool:
    """Equal, but for the last digits of floats, which depend on the order of a sum."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float) and float in (type(one), type(other)):
        return math.isclose(one, other, rel_tol=1e-12, abs_tol=1e-8) or (one != one and other != other)
    return bool(one == other)


def _values(name: str) -> Iterator[tuple[str, Any]]:
    """Each place in a file, with its value."""
    suffix = Path(name).suffix.lower()
    if suffix in _WORKBOOKS:
        for number, rows in enumerate(_sheets(name).values(), 1):
            for row, cells in enumerate(rows.to_python(skip_empty_area=False), 1):
                filled = ((column, value) for column, value in enumerate(cells, 1) if value != "")
                yield from ((f"{cell_name(row, at)} of sheet {number}", value) for at, value in filled)
    elif suffix == ".parquet":
        import pyarrow.parquet

        for number, record in enumerate(pyarrow.parquet.read_table(name).to_pylist(), 1):
            yield f"row {number}", record
    elif suffix not in (".pdf", ".svg"):  # These may be text, but hold the time of their making.
        yield from _lines(name)


def _lines(name: str) -> Iterator[tuple[str, Any]]:
    with open(name, "rb") as file:
        if b"\0" in file.read(4096):
            return
    with open(name, encoding="utf-8-sig", errors="surrogateescape") as text:
        for number, line in enumerate(text, 1):
            parts = _DECIMAL.split(line.rstrip("\n"))
            yield f"line {number}", [float(part) if at % 2 else part for at, part in enumerate(parts)]


def _sheets(name: str) -> dict[str, Any]:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_path(name)
    return {sheet: book.get_sheet_by_name(sheet) for sheet in book.sheet_names}
