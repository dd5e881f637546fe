"""Workbooks other than xlsx: xls, xlsb, OpenDocument and SpreadsheetML 2003."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import product
from typing import Any

import python_calamine as calamine
from lxml import etree

from toolscript_guest.tables.errors import TableError, damaged
from toolscript_guest.tables.excel.addresses import Area, Position
from toolscript_guest.tables.excel.number_formats import BUILT_IN_TIMES
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.read.formats.cells import Cells
from toolscript_guest.tables.read.grid import Grid, by_position, check_cells
from toolscript_guest.tables.read.sheet import HIDDEN_CELLS, Sheet, SheetEntry
from toolscript_guest.tables.read.source import Source, damage_explained

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_SS = "{urn:schemas-microsoft-com:office:spreadsheet}"


# xls


def xls_sheets(source: Source) -> list[SheetEntry]:
    """Return the sheets of an Excel 97 workbook."""
    import xlrd

    with damage_explained(Exception):  # xlrd raises whatever its first bad read happens to cause.
        book = xlrd.open_workbook(None, io.StringIO(), file_contents=source.read(), formatting_info=True)
    known = BUILT_IN_TIMES | {key: f.format_str for key, f in book.format_map.items() if f.format_str}
    codes = [known.get(style.format_key, "") for style in book.xf_list]

    def value_of(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return CellError(xlrd.error_text_from_code.get(cell.value, "#N/A"))
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def load(sheet: Any) -> Sheet:
        found = by_position(sheet.get_rows())
        cells = Cells.of({at: value_of(c) for at, c in found.items()}, [c.xf_index for c in found.values()])
        merges = [Area(top + 1, left + 1, bottom, right) for top, bottom, left, right in sheet.merged_cells]
        hides_cells = any(each.hidden for each in (*sheet.rowinfo_map.values(), *sheet.colinfo_map.values()))
        return cells.to_sheet(codes or [""], book.datemode, notes=[HIDDEN_CELLS] * hides_cells, merges=merges)

    return [SheetEntry(partial(load, sheet), sheet.name, bool(sheet.visibility)) for sheet in book.sheets()]


# SpreadsheetML 2003


def spreadsheetml_sheets(source: Source) -> list[SheetEntry]:
    """Return the sheets of an XML Spreadsheet 2003."""
    with damage_explained(etree.LxmlError):
        book = etree.fromstring(source.read().lstrip(), etree.XMLParser(resolve_entities=False))
    codes, entries = {"": ""}, []
    for each in book.iterfind(f"{_SS}Styles/{_SS}Style/{_SS}NumberFormat"):
        # Formats also go by names, such as "Fixed" and "Percent", whose letters aren't those of a date.
        code = each.get(_SS + "Format", "")
        codes[each.getparent().get(_SS + "ID")] = "" if re.fullmatch(r"([A-Z][a-z]+\W?)+", code) else code
    for sheet in book.iterfind(_SS + "Worksheet"):
        name, state = sheet.get(_SS + "Name", ""), sheet.findtext("{*}WorksheetOptions/{*}Visible", "")
        entries.append(SheetEntry(partial(_spreadsheetml_sheet, sheet, codes), name, "Hidden" in state))
    return entries


def _spreadsheetml_sheet(sheet: Any, codes: dict[str, str]) -> Sheet:
    values, styles, merges, number = dict[Position, Any](), dict[Position, int](), list[Area](), 0
    indexes = {style: index for index, style in enumerate(codes)}
    with damage_explained(ValueError, OverflowError):
        for row in sheet.iterfind(f"{_SS}Table/{_SS}Row"):
            number, at = int(row.get(_SS + "Index", number + 1)), 0
            for cell in row.iterfind(_SS + "Cell"):
                at = int(cell.get(_SS + "Index", at + 1))
                values[number, at] = _spreadsheetml_value(cell)
                styles[number, at] = indexes.get(cell.get(_SS + "StyleID"), 0)
                if down := int(cell.get(_SS + "MergeDown", 0)):
                    merges.append(Area(number, at, number + down, at))
                at += int(cell.get(_SS + "MergeAcross", 0))
            number += int(row.get(_SS + "Span", 0))
        cells = Cells.of(values, list(styles.values()))
    hides_cells = sheet.find(f"{_SS}Table/*[@{_SS}Hidden='1']") is not None
    return cells.to_sheet(list(codes.values()), notes=[HIDDEN_CELLS] * hides_cells, merges=merges)


def _spreadsheetml_value(cell: Any) -> Any:
    data, formula = cell.find(_SS + "Data"), cell.get(_SS + "Formula", "")
    text, kind = ("", "") if data is None else ("".join(data.itertext()), data.get(_SS + "Type"))
    if not text.strip():
        return Formula(formula) if formula.strip("= ") and kind != "String" else None
    if kind == "DateTime":  # A time alone is on the last day of 1899.
        moment = datetime.fromisoformat(text.strip())
        return moment.time() if moment.year < 1900 else moment
    if kind == "Number" and re.fullmatch(r"\s*[-+]?\d*\.?\d+([eE][-+]?\d+)?\s*", text):
        return float(text)
    return {"Boolean": text.strip() == "1", "Error": CellError(text)}.get(kind, text)


# xlsb and OpenDocument


def calamine_sheets(source: Source) -> list[SheetEntry]:
    """Return the sheets of an xlsb or OpenDocument workbook."""
    with _calamine_explained():
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.read()))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    load, visible = partial(_calamine_sheet, source, book), calamine.SheetVisibleEnum.Visible
    return [SheetEntry(partial(load, each.name), each.name, each.visible != visible) for each in sheets]


def _calamine_sheet(source: Source, book: calamine.CalamineWorkbook, name: str) -> Sheet:
    with _calamine_explained():
        sheet = book.get_sheet_by_name(name, load_merged_cells=source.kind == "xlsb")
        check_cells(sheet.height, sheet.width)
        top, left = sheet.start or (0, 0)
        found = by_position(sheet.to_python(preserve_errors=True, empty_as_none=True), top + 1, left + 1)
        values = {at: CellError(v.value) if type(v) is calamine.CellError else v for at, v in found.items()}
        if source.kind == "ods":
            return _ods_sheet(source, name, values)
    merges = [Area(a + 1, b + 1, c + 1, d + 1) for (a, b), (c, d) in sheet.merged_cell_ranges]
    return Sheet(Grid.of(values), merges=merges, has_types=True)


def _ods_sheet(source: Source, name: str, values: dict[Position, Any]) -> Sheet:
    """Adds what calamine leaves out: merges, the zeros that formats show, and formulas with no value."""
    with zipfile.ZipFile(source.stream) as archive:
        xml = archive.read("content.xml")
    merges = []
    has_any = re.search(rb"<text:p>0\d|table:formula=|number-rows-spanned=", xml)
    for rows, columns, cell in _ods_cells(xml, name) if has_any else ():
        formula = cell.get(_TABLE + "formula", "").removeprefix("of:")
        shown, kind = "".join(cell.itertext()).strip(), cell.get(_OFFICE + "value-type")
        if (span := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
            merges.append(Area(rows[0], columns[0], rows[0] + span - 1, columns[0]))
        is_uncalculated = formula.strip("= ") and not len(cell) and kind is None
        if is_uncalculated or (kind == "float" and re.fullmatch(r"0\d[-\d]*", shown)):
            check_cells(len(rows), len(columns))
            values |= dict.fromkeys(product(rows, columns), Formula(formula) if is_uncalculated else shown)
    hides_cells = bool(re.search(rb'table:visibility="(collapse|filter)"', xml))
    return Sheet(Grid.of(values), [HIDDEN_CELLS] * hides_cells, merges, has_types=True)


def _ods_cells(xml: bytes, name: str) -> Iterator[tuple[range, range, Any]]:
    """Each cell of the sheet, with the rows and columns over which it is repeated."""
    rows = range(1, 1)
    for _, row in etree.iterparse(io.BytesIO(xml), tag=_TABLE + "table-row", resolve_entities=False):
        if next(row.iterancestors(_TABLE + "table")).get(_TABLE + "name") == name:
            rows, columns = _following(rows, row, "rows"), range(1, 1)
            for cell in row:
                columns = _following(columns, cell, "columns")
                yield rows, columns, cell
        row.clear()


def _following(previous: range, element: Any, direction: str) -> range:
    return range(previous.stop, previous.stop + int(element.get(f"{_TABLE}number-{direction}-repeated", 1)))


@contextmanager
def _calamine_explained() -> Iterator[None]:
    try:
        with damage_explained(etree.LxmlError, KeyError, calamine.PasswordError):
            yield
    except calamine.CalamineError as error:
        if "limit" in str(error):
            raise TableError(f"it is too large ({error}). Delete stray cells far from the table.") from None
        raise damaged(error) from None
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # Rust's, which can't be imported and is no Exception.
            raise damaged("its structure is broken") from None
        raise
