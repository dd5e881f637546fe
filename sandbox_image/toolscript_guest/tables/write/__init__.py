"""`write_table`: a table as a finished file, in which text stays text."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from toolscript_guest.notes import note
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.number_formats import check_number_format
from toolscript_guest.tables.write.delimited import write_delimited
from toolscript_guest.tables.write.frames import to_sheets
from toolscript_guest.tables.write.records import write_json, write_parquet
from toolscript_guest.tables.write.replacing import replacing
from toolscript_guest.tables.write.xlsx import write_xlsx

__all__ = ["write_table"]

_SUFFIXES = (".xlsx", ".csv", ".tsv", ".parquet", ".json", ".jsonl")


def write_table(
    data: Any,
    path: str | os.PathLike[str],
    *,
    formats: Mapping[str, str] | None = None,
    totals: Sequence[str] = (),
    raw: bool = False,
) -> None:
    """Write a table in the format that the path's suffix names: xlsx, csv, tsv, parquet, json or jsonl.

    Args:
        data: A pandas or polars frame, a list of dicts, or for xlsx a dict of those by sheet name.
        path: The file to write. If writing fails, a file that was there stays as it was.
        formats: Excel number formats by column name, such as `{"share": "0.0%"}`.
        totals: Columns to add up in a live row under the data, in xlsx.
        raw: Write a CSV or TSV file for a machine: no guard against formulas, and no byte order mark.

    Raises:
        TableError: The data doesn't fit the format.
    """
    if not isinstance(path, str | os.PathLike):
        raise TableError('The table comes first and the path second: write_table(df, "out.xlsx").')
    target = Path(path)
    try:
        if target.suffix.lower() not in _SUFFIXES:
            raise TableError(f"The name must end in one of {', '.join(_SUFFIXES)}.")
        sheets = to_sheets(data)
        has_formulas = False
        with replacing(target) as draft:
            if target.suffix.lower() == ".xlsx":
                has_formulas = _write_workbook(sheets, draft, formats or {}, totals)
            elif len(totals):
                raise TableError("Only .xlsx holds a live totals row. Use that, or leave `totals` out.")
            else:
                _write_single(sheets, draft, target.name, raw)
        if has_formulas:  # The file is in place first, so that it outlasts a crash of the engine.
            # Imported late, as the engines are heavy and most tables have no formulas.
            from toolscript_guest.tables.write.calculating import save_formula_values

            save_formula_values(target)
    except TableError as error:
        raise TableError(f"Can't write {target.name}. {error}") from None


def _write_workbook(
    sheets: dict[str, pd.DataFrame], path: Path, formats: Mapping[str, str], totals: Sequence[str]
) -> bool:
    """Returns whether any cell is a formula."""
    formats = {str(name): code for name, code in formats.items()}
    names = [name for frame in sheets.values() for name in frame.columns]
    for code in formats.values():
        check_number_format(code)
    totalled = set(map(str, totals if pd.api.types.is_list_like(totals) else [totals]))
    for option, given in (("formats", set(formats)), ("totals", totalled)):
        if unknown := given.difference(names):
            raise TableError(f"`{option}` names {sorted(unknown)}, but the columns are {names[:30]}.")
    return write_xlsx(sheets, path, formats, totalled)


def _write_single(sheets: dict[str, pd.DataFrame], path: Path, name: str, raw: bool) -> None:
    if len(sheets) > 1:
        raise TableError(f"Only .xlsx holds {len(sheets)} sheets. Use that, or write a file for each.")
    [frame] = sheets.values()
    match path.suffix.lower():
        case ".csv" | ".tsv" as suffix:
            if guarded := write_delimited(frame, path, "," if suffix == ".csv" else "\t", raw):
                note(
                    f"In {name}, {guarded:,} text cell(s) that a spreadsheet would run as a formula got a "
                    "leading apostrophe. Pass raw=True if the file is for a machine."
                )
        case ".parquet":
            write_parquet(frame, path)
        case suffix:
            write_json(frame, path, as_lines=suffix == ".jsonl")
