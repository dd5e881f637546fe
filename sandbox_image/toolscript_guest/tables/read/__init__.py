"""`read_table`: find the table in a file, lose nothing, and say what was decided.

A file passes through these stages, in this order, whatever its size:

1. `source` finds what the file really is, and unpacks it.
2. `formats` turns it into sheets, each a `grid` of cells, and `sheet` picks one.
3. `header` finds the rows of names.
4. `rows` and `totals` leave out what isn't data.
5. `columns` gives each column its type.

`table` runs stages 3 to 5. JSON and Parquet name their own columns, so `records` takes them straight to stage 5.
"""

import difflib
import os
from glob import escape, glob
from pathlib import Path
from typing import IO, Any

import pandas as pd

from toolscript_guest.notes import SeriousNote, note
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read.formats import list_sheets
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.records import read_json, read_parquet
from toolscript_guest.tables.read.sheet import choose_sheet
from toolscript_guest.tables.read.source import Source, identify, open_source
from toolscript_guest.tables.read.table import Table, find_table

__all__ = ["Overrides", "find_layout", "identify", "read_table"]


def read_table(
    path: str | os.PathLike[str], sheet: str | int | None = None, **overrides: Any
) -> pd.DataFrame:
    """Return the table in a file. What was decided or noticed is in the frame's `.attrs["notes"]`.

    Args:
        path: Delimited or fixed-width text, a workbook (xlsx, xlsm, xlsb, xls, ods, SpreadsheetML), JSON,
            Parquet, HTML, docx or PDF, alone or in a .gz or .zip file. The content decides, not the extension.
        sheet: A sheet's name or its position from 0, the position of a table in a document, the key of a list
            in JSON, or the name of a file in a zip archive.
        **overrides: `header_row` (as numbered in a spreadsheet; a list for stacked rows; False for none),
            `range` ("B4:F90"), `types` ({"zip": "text"}), `date_order` ("dmy", "mdy", "ymd"), `decimal`
            ("." or ","), `encoding`, `separator`, `format` and `keep_totals`.

    Raises:
        TableError: The file is missing, empty, damaged, encrypted or too large, or an override doesn't fit it.
    """
    file, notes = Path(path), list[str]()
    try:
        stated = Overrides.from_keywords(overrides)
        with open_source(file, sheet, stated.format) as source:
            frame = _read(source, None if source.is_chosen_member else sheet, stated, notes)
    except TableError as error:
        raise TableError(f"{file.name}: {error}") from None
    except OSError as error:
        near = _near_path(file) if isinstance(error, FileNotFoundError) else None
        advice = f"Did you mean {near!r}?" if near else "Check the path."
        raise TableError(f"{file}: can't be opened: {error.strerror}. {advice}") from None
    frame.attrs["notes"] = [str(text) for text in notes]
    for text in notes:
        note(text, file.name, None if sheet is None else str(sheet), warns=isinstance(text, SeriousNote))
    return frame


def _near_path(missing: Path) -> str | None:
    """The existing file with the closest name, in the same folder, the current one or one just below that."""
    patterns = ("*/*", "*", os.path.join(escape(os.path.dirname(missing)), "*"))
    found = (path for pattern in patterns for path in glob(pattern) if os.path.isfile(path))
    paths = {os.path.basename(path).casefold(): path for path in found}
    names = difflib.get_close_matches(missing.name.casefold(), paths, n=1, cutoff=0.75)
    return paths[names[0]] if names else None


def _read(source: Source, wanted: str | int | None, overrides: Overrides, notes: list[str]) -> pd.DataFrame:
    if source.kind == "json":
        return read_json(source, wanted, overrides, notes)
    if wanted not in (None, 0) and source.kind in ("csv", "parquet"):
        raise TableError(f"a {source.kind} file has no sheets. Leave `sheet` out.")
    if source.kind == "parquet":
        return read_parquet(source, overrides, notes)
    sheet = choose_sheet(list_sheets(source, overrides), wanted, notes)
    return find_table(sheet, overrides, notes).to_frame(overrides, notes)


def find_layout(xlsx: IO[bytes], sheet: str, overrides: Overrides) -> Table:
    """Return where `read_table` finds the table on a sheet, without calculating any formula.

    Raises `TableError` if the sheet is empty or the overrides don't fit it.
    """
    sheets = list_sheets(Source(xlsx, "xlsx", calculates=False), overrides)
    return find_table(choose_sheet(sheets, sheet, []), overrides, [])
