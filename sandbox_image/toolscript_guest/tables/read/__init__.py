"""`read_table`: find the table in a file, lose nothing, and say what was decided."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from toolscript_guest.notes import note
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.delimited import read_delimited
from toolscript_guest.tables.read.formats import WORKBOOKS, identify
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.records import read_json, read_parquet
from toolscript_guest.tables.read.workbook import read_workbook

__all__ = ["read_table"]


def read_table(
    path: str | os.PathLike[str], sheet: str | int | None = None, **overrides: Any
) -> pd.DataFrame:
    """Return the table in a csv, tsv, txt, xlsx, xlsm, xlsb, xls, ods, parquet, json or jsonl file.

    What was decided or noticed is in `.attrs["notes"]`. `sheet` is a name, or a position from 0.
    The overrides are `header_row` (as numbered in a spreadsheet; a list for stacked rows; False for
    none), `range` ("B4:F90"), `types` ({"zip": "text"}), `date_order` ("dmy", "mdy", "ymd"),
    `decimal` ("." or ","), `encoding`, `separator`, `format` and `keep_totals`. Raises `TableError`.
    """
    file, notes = Path(path), list[str]()
    try:
        frame = _read(file, sheet, Overrides.from_keywords(overrides), notes)
    except TableError as error:
        raise TableError(f"{file.name}: {error}") from None
    except OSError as error:
        raise TableError(f"{file}: can't be opened: {error.strerror}. Check the path.") from None
    frame.attrs["notes"] = [str(text) for text in notes]
    for text in notes:
        note(text, file.name, None if sheet is None else str(sheet))
    return frame


def _read(file: Path, sheet: str | int | None, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    kind = identify(file, overrides.format)
    if kind in WORKBOOKS:
        return read_workbook(file, kind, sheet, overrides, notes)
    if kind == "json":
        return read_json(file.read_bytes(), sheet, overrides, notes)
    if sheet not in (None, 0):
        raise TableError(f"a {kind} file has no sheets. Leave `sheet` out.")
    if kind == "parquet":
        return read_parquet(file, overrides, notes)
    return read_delimited(file, overrides, notes)
