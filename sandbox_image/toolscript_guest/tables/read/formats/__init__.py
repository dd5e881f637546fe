"""Turns each kind of file into sheets. A format's libraries are imported only when it is read."""

from collections.abc import Callable
from functools import partial

from toolscript_guest.tables.read.formats.delimited import read_text
from toolscript_guest.tables.read.formats.documents import docx_tables, html_tables
from toolscript_guest.tables.read.formats.pdf import pdf_tables
from toolscript_guest.tables.read.formats.workbooks import calamine_sheets, spreadsheetml_sheets, xls_sheets
from toolscript_guest.tables.read.formats.xlsx import xlsx_sheets
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet, SheetEntry
from toolscript_guest.tables.read.source import Source

_WORKBOOKS = {
    "xlsx": xlsx_sheets,
    "xls": xls_sheets,
    "xlsb": calamine_sheets,
    "ods": calamine_sheets,
    "xml": spreadsheetml_sheets,
}
_OTHERS: dict[str, Callable[[Source, Overrides], list[Sheet]]] = {
    "csv": lambda source, overrides: [read_text(source, overrides)],
    "html": html_tables,
    "docx": lambda source, _: docx_tables(source),
    "pdf": lambda source, _: pdf_tables(source),
}


def list_sheets(source: Source, overrides: Overrides) -> list[SheetEntry]:
    """Return a workbook's sheets, a document's tables, or the one sheet of a text file."""
    if source.kind in _WORKBOOKS:
        return _WORKBOOKS[source.kind](source)
    return [SheetEntry(partial(_loaded, sheet)) for sheet in _OTHERS[source.kind](source, overrides)]


def _loaded(sheet: Sheet) -> Sheet:
    return sheet
