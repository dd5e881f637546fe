"""Adding, renaming and deleting sheets."""

from typing import Any

import pandas as pd
from lxml import etree

from toolscript_guest.tables.edit.pivots import pivot_sources
from toolscript_guest.tables.edit.rewriting import rewrite_formulas
from toolscript_guest.tables.edit.writing import prepare, write
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, Position, legal_sheet_name, quote_sheet
from toolscript_guest.tables.excel.references import BROKEN, TOKEN, Token, replace_group, sheet_of
from toolscript_guest.tables.write.columns import (
    HEADER_COLOR,
    HEADER_FILL,
    ColumnLook,
    look_of,
    sheet_frame,
)
from toolscript_guest.tables.write.frames import columns_of
from toolscript_guest.tables.write.xlsx import check_size
from toolscript_guest.tables.xlsx.package import SPREADSHEET_NAMESPACE
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.styles import Look
from toolscript_guest.tables.xlsx.workbook import Workbook


def add_sheet(book: Workbook, name: str, frame: pd.DataFrame) -> None:
    check_name(book, name)
    check_size(name, frame)
    columns = list(columns_of(frame))
    looks = [look_of(heading, values) for heading, values in zip(frame.columns, columns, strict=True)]
    xml = "".join(sheet_frame(looks, len(frame), is_selected=False))
    xml = xml.replace(SPREADSHEET_NAMESPACE, etree.QName(book.root).namespace)
    sheet = book.add_sheet(name, xml.encode())
    try:
        for column, (heading, values, look) in enumerate(zip(frame.columns, columns, looks, strict=True), 1):
            _fill_column(book, sheet, column, heading, values, look)
    except TableError:
        book.remove_sheet(sheet)
        raise
    for element in sheet.grid.root.iterfind("{*}autoFilter"):
        book.define_name("_xlnm._FilterDatabase", sheet, Area.of(element.get("ref")).absolute())


def _fill_column(
    book: Workbook, sheet: Sheet, column: int, name: str, values: list[Any], look: ColumnLook
) -> None:
    cells = enumerate([name, *look.fitted(values)], 1)
    contents = prepare(book, sheet, (((row, column), value) for row, value in cells if value is not None))
    header = Look(
        bold=True, color=HEADER_COLOR, fill=HEADER_FILL, align="center" if look.is_numeric else None
    )
    style = book.styles.changed(0, Look(number_format=look.number_format)) if look.number_format else 0
    write(
        book, sheet, contents, dict.fromkeys(contents, style) | {(1, column): book.styles.changed(0, header)}
    )


def rename_sheet(book: Workbook, sheet: Sheet, name: str) -> None:
    old = sheet.name
    if name.lower() != old.lower():
        check_name(book, name)

    def renamed(token: Token) -> str:
        ends = sheet_of(token).split(":")
        if old.lower() not in map(str.lower, ends):
            return token[0]
        names = ":".join(name if end.lower() == old.lower() else end for end in ends)
        return replace_group(token, "sheet", quote_sheet(names))

    for source in pivot_sources(book, sheet):
        if source.get("sheet"):
            source.set("sheet", name)
    rewrite_formulas(book, lambda formula, *_: TOKEN.sub(renamed, formula))
    book.rename_sheet(sheet, name)


def delete_sheet(book: Workbook, sheet: Sheet) -> None:
    others = [entry for entry in book.entries() if entry is not sheet.entry]
    if all(entry.get("state", "visible") != "visible" for entry in others):
        raise TableError("A workbook must keep a visible sheet. Add the new one first.")
    if book.package.related(sheet.part, "slicer", "timeline") or (
        book.package.related(sheet.part, "pivotTable") and book.package.all_of("slicerCache", "timelineCache")
    ):
        raise TableError(f"Sheet {sheet.name!r} is tied to slicers, so only Excel can delete it safely.")
    order = [entry.get("name").lower() for entry in book.entries()]
    tables = {table.name.lower() for table in sheet.tables}

    def without(token: Token, home: Sheet | None, position: Position | None) -> str:
        first, is_span, last = sheet_of(token).lower().partition(":")
        if is_span and first in order and last in order:
            spanned = [
                entry.get("name") for entry in book.entries()[order.index(first) : order.index(last) + 1]
            ]
            if sheet.name in spanned and len(spanned) > 1:
                spanned.remove(sheet.name)
                if home and position:
                    home.mark_edited([position])
                return replace_group(
                    token, "sheet", quote_sheet(":".join(dict.fromkeys(spanned[:1] + spanned[-1:])))
                )
        is_gone = first == sheet.name.lower() or (token["table"] or token["name"] or "").lower() in tables
        return BROKEN if is_gone else token[0]

    rewrite_formulas(book, lambda formula, home, at: TOKEN.sub(lambda t: without(t, home, at), formula))
    book.remove_sheet(sheet)
    book.forget_calculation_order()


def check_name(book: Workbook, name: str) -> None:
    if name != legal_sheet_name(name):
        raise TableError(f"Excel doesn't allow the sheet name {name!r}. Try {legal_sheet_name(name)!r}.")
    if name.lower() in (entry.get("name").lower() for entry in book.entries()):
        raise TableError(f"There is a sheet {name!r} already. Use replace_rows on it, or another name.")
