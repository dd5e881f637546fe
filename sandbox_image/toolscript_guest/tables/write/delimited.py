"""Writing CSV and TSV files."""

import codecs
import csv
import io
import re
from datetime import datetime, time
from pathlib import Path
from typing import Any

import pandas as pd

from toolscript_guest.notes import note
from toolscript_guest.tables.excel.values import as_text
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.write.frames import chunks_of, column_values

# A sign before nothing but digits and separators is a number, or a dash that stands for "none".
_RUNS_AS_FORMULA = re.compile(r"(?![-+][$€£]?[\d.,]*(?:[eE][-+]?\d+)?%?\Z)(?:[\t\r]|\s*[-+=@＝＋－＠])")
_WRITTEN_AS_IS = (int, float, bool, type(None))


class _Guard:
    """Puts an apostrophe before text that a spreadsheet would run, and sees whether any text isn't ASCII."""

    def __init__(self) -> None:
        self.count = 0
        self.is_ascii = True

    def __call__(self, text: str) -> str:
        self.is_ascii = self.is_ascii and text.isascii()
        if _RUNS_AS_FORMULA.match(text):
            self.count += 1
            return "'" + text
        return text


def write_delimited(frame: pd.DataFrame, path: Path, separator: str, raw: bool) -> None:
    guard = _Guard()
    protect = str if raw else guard
    only_dates = [_has_only_dates(column) for _, column in frame.items()]

    def field(value: Any, is_date: bool) -> str:
        if isinstance(value, datetime):
            return str(value.date() if is_date else value)
        return value.text if isinstance(value, Formula) else protect(as_text(value))

    body = io.BytesIO()
    with io.TextIOWrapper(body, "utf-8", "backslashreplace", newline="", write_through=True) as text:
        writer = csv.writer(text, delimiter=separator)
        writer.writerow(map(protect, frame.columns))
        for _, chunk in chunks_of(frame):
            fields = [
                [
                    v if type(v) in _WRITTEN_AS_IS else protect(v) if type(v) is str else field(v, day)
                    for v in vs
                ]
                for vs, day in zip(chunk, only_dates, strict=True)
            ]
            writer.writerows(zip(*fields, strict=True))
        with path.open("wb") as file:
            # Without the mark, Excel reads the file in the machine's legacy encoding.
            file.write(b"" if guard.is_ascii else codecs.BOM_UTF8)
            file.write(body.getbuffer())
    if guard.count:
        note(
            f"In {path.name}, {guard.count:,} text cell(s) that a spreadsheet would run as a formula got a "
            "leading apostrophe. Pass raw=True if the file is for a machine."
        )


def _has_only_dates(column: pd.Series) -> bool:
    if column.dtype.kind not in "MO" or isinstance(column.dtype, pd.StringDtype):
        return False
    midnight = time()
    moments = (value for value in column_values(column) if isinstance(value, datetime))
    return all(moment.tzinfo is None and moment.time() == midnight for moment in moments)
