"""Workbooks: what number formats make of their cells, and the readers of xls, xlsb, ods and SpreadsheetML 2003."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
import python_calamine as calamine
from lxml import etree

from toolscript_guest.tables.errors import TableError, damaged
from toolscript_guest.tables.excel.addresses import Area, Position
from toolscript_guest.tables.excel.number_formats import BUILT_IN_TIMES, shown_as
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.read.grid import Column, Grid, Stored, by_position, check_cells
from toolscript_guest.tables.read.sheet import HIDDEN_CELLS, Sheet, SheetEntry
from toolscript_guest.tables.read.source import Source, damage_explained
from toolscript_guest.tables.text.numbers import MONEY
from toolscript_guest.tables.text.shapes import Texts
from toolscript_guest.tables.xlsx.package import parse

_UNIT = re.compile(rf"({MONEY}|(?<![A-Za-z])(?:Dr|Cr|DR|CR)\b)")
_SYMBOLS = {"EUR": "€", "USD": "$", "GBP": "£"}
_DAY = 86_400_000
_LAST_DAY = 2_958_466
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_SS = "{urn:schemas-microsoft-com:office:spreadsheet}"


@dataclass(frozen=True)
class Cells:
    """A sheet's cells in any order, as arrays."""

    rows: Any
    columns: Any
    styles: Any
    values: Column

    @classmethod
    def of(cls, values: Mapping[Position, Any], styles: Any) -> Self:
        """Make cells from Python values by row and column."""
        rows, columns = np.array(list(values), np.int32).reshape(-1, 2).T
        return cls(rows, columns, np.asarray(styles, np.int32), Column.of(values.values()))

    def to_sheet(self, codes: Sequence[str], date1904: bool = False, **facts: Any) -> Sheet:
        """Lay the cells out as their formats show them. Styles index `codes`, and `facts` go to the `Sheet`."""
        styles = np.where(self.styles < len(codes), self.styles, 0)
        shown = _as_shown(self.values, styles, codes, date1904)
        units = _shown_units(shown, self.columns, styles, codes)
        return Sheet(Grid.of_cells(self.rows, self.columns, shown), has_types=True, units=units, **facts)


def _as_shown(cells: Column, styles: Any, codes: Sequence[str], date1904: bool) -> Column:
    stored, texts, numbers = cells.stored.copy(), cells.texts, cells.numbers.copy()
    is_number = stored == Stored.NUMBER
    shown = np.array([Stored[shown_as(code).upper()] for code in codes], np.uint8).take(styles)
    timed = np.flatnonzero(is_number & (shown != Stored.NUMBER))
    timed = timed[abs(numbers[timed]) < _LAST_DAY]
    stored[timed], numbers[timed] = _as_times(numbers[timed], shown[timed], date1904)
    patterns = [_zero_pattern(code) for code in codes]
    if any(patterns):
        is_padded = np.array(list(map(bool, patterns))).take(styles) & is_number & (numbers >= 0)
        is_padded &= (numbers == np.floor(numbers)) & np.isfinite(numbers)
        pairs = zip(numbers[is_padded].tolist(), styles[is_padded].tolist(), strict=True)
        ids = Texts.of([_padded(int(number), patterns[style]) for number, style in pairs])
        stored[is_padded] = Stored.TEXT
        texts = Texts(pc.replace_with_mask(texts.values, is_padded, ids.values))
    return Column(stored, texts, numbers)


def _shown_units(cells: Column, columns: Any, styles: Any, codes: Sequence[str]) -> dict[int, set[str]]:
    """By column, the currencies, or the Dr and Cr, that formats show, if the workbook has several."""
    units, found = [_unit(code) for code in codes], dict[int, set[str]]()
    if len(set(units) - {""}) > 1:
        pairs = (columns.astype(np.int64) * len(codes) + styles)[cells.stored == Stored.NUMBER]
        for column, style in (divmod(pair, len(codes)) for pair in np.unique(pairs).tolist()):
            found.setdefault(column, set()).update(filter(None, [units[style]]))
    return found


def _as_times(days: Any, shown: Any, date1904: bool) -> tuple[Any, Any]:
    """How day numbers are `Stored` under formats of dates and times, and their values."""
    milliseconds = np.rint(days * _DAY)
    is_off_clock = (days < 0) | ((days >= 1) & (days < 366))
    is_duration = (shown == Stored.DURATION) | ((shown == Stored.TIME) & is_off_clock)
    stored = np.where(milliseconds < _DAY, np.where(days < 0, Stored.NUMBER, Stored.TIME), Stored.DATE)
    stored[is_duration] = Stored.DURATION
    day_of_1970 = 24_107 if date1904 else 25_569 - (days < 60)  # Excel counts a 29 February 1900.
    values = np.where(stored == Stored.DATE, milliseconds - day_of_1970 * _DAY, milliseconds)
    return stored, np.where(stored == Stored.NUMBER, days, values)


def _zero_pattern(code: str) -> str:
    """The pattern of a format that makes ids, such as 00000 or "INV-"0000, or else nothing."""
    first = re.sub(r"\[[^]]*\]|_.", "", code.split(";")[0])
    is_padding = re.fullmatch(r'(?:"[^"0]*"|\\[^0])*0(?:0|\\?[- /]|\\\.|"[- /.]")*0', first)
    return re.sub(r'["\\]', "", first) if is_padding else ""


def _padded(number: int, pattern: str) -> str:
    places = pattern.count("0")
    digits = f"{number:0{places}}"
    if places == len(pattern):
        return digits
    spare = len(digits) - places + 1
    parts = iter([digits[:spare], *digits[spare:]])
    return "".join(next(parts) if letter == "0" else letter for letter in pattern)


def _unit(code: str) -> str:
    first = code.split(";")[0]
    found = re.search(r"\[\$([^]-]+)", first) or _UNIT.search(re.sub(r'\[[^]]*\]|[_*].|["\\]', "", first))
    return _SYMBOLS.get(found[1].strip(), found[1].strip()) if found else ""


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
    book, codes, entries = parse(source.read().lstrip()), {"": ""}, []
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
            rows = range(rows.stop, rows.stop + int(row.get(_TABLE + "number-rows-repeated", 1)))
            columns = range(1, 1)
            for cell in row:
                count = int(cell.get(_TABLE + "number-columns-repeated", 1))
                columns = range(columns.stop, columns.stop + count)
                yield rows, columns, cell
        row.clear()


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
