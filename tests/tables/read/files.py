"""Small files for the tests, written into the current folder."""

import zipfile
from pathlib import Path

import openpyxl
import pandas as pd

from toolscript_guest.tables import read_table


def read_text(text, name="t.csv", **overrides):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(name, **overrides)


def save_workbook(sheets, change=None, name="t.xlsx"):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, grid in (sheets if isinstance(sheets, dict) else {"Sheet": sheets}).items():
        sheet = book.create_sheet(title)
        for row in grid:
            sheet.append(row)
    if change:
        change(book.worksheets[0])
    book.save(name)
    return name


def rewrite_part(name, part, change):
    with zipfile.ZipFile(name) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for each, data in (parts | {part: change(parts[part])}).items():
            archive.writestr(each, data)


def plain(value):
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return None if pd.isna(value) else value


def rows(frame):
    return [[plain(value) for value in row] for row in frame.astype(object).to_numpy().tolist()]


def notes(frame):
    return "\n".join(frame.attrs["notes"])
