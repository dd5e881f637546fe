"""Turns each kind of file into sheets."""

from functools import partial

from toolscript_guest.tables.read.formats.delimited import read_text
from toolscript_guest.tables.read.formats.documents import docx_tables, html_tables, pdf_tables
from toolscript_guest.tables.read.formats.workbooks import calamine_sheets, spreadsheetml_sheets, xls_sheets
from toolscript_guest.tables.read.formats.xlsx import xlsx_sheets
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import SheetEntry
from toolscript_guest.tables.read.source import Source


def list_sheets(source: Source, overrides: Overrides) -> list[SheetEntry]:
    """Return a workbook's sheets, a document's tables, or the one sheet of a text file."""
    if source.kind in ("xlsb", "ods"):
        return calamine_sheets(source)
    if source.kind in ("xlsx", "xls", "xml"):
        return {"xlsx": xlsx_sheets, "xls": xls_sheets, "xml": spreadsheetml_sheets}[source.kind](source)
    if source.kind in ("docx", "pdf"):
        sheets = docx_tables(source) if source.kind == "docx" else pdf_tables(source)
    else:
        sheets = html_tables(source, overrides) if source.kind == "html" else [read_text(source, overrides)]
    return [SheetEntry(partial(sheets.__getitem__, at)) for at in range(len(sheets))]
