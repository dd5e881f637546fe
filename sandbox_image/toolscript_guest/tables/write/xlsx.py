"""Writing a workbook.

XlsxWriter makes the package and its styles, and the sheets are streamed into it here. Its own
cell-by-cell path takes several times as long.
"""

import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from toolscript_guest.notes import note
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import (
    MAX_COLUMNS,
    MAX_ROWS,
    MAX_SHEET_NAME,
    column_letters,
    legal_sheet_name,
)
from toolscript_guest.tables.excel.spelling import FillDown, StoredFormula
from toolscript_guest.tables.excel.values import MAX_TEXT, checked_text, escape_xml, scalar_xml, to_scalar
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.text.shapes import STRING, buffers_of
from toolscript_guest.tables.write.columns import (
    HEADER_COLOR,
    HEADER_FILL,
    deciding_values,
    look_of,
    sheet_frame,
)
from toolscript_guest.tables.write.frames import column_values, row_chunks
from toolscript_guest.tables.write.strings import joined, number_texts, to_arrow, with_the_rest

_HEADER_HEIGHT = 30  # Two lines, so that the filter buttons sit under the headings and hide none.
_NEEDS_CARE = r"[\x00-\x1f\x{fffe}\x{ffff}]|_x|^[\pZ\x85]|[\pZ\x85]$"
"""Text with a control character, an escape of Excel's or space at an end."""
_DAY_OF_1970, _DAY_SECONDS = 25_569, 86_400


class _Styles:
    """The style attribute for each number format that a workbook's cells turn out to need."""

    def __init__(self, book: xlsxwriter.Workbook) -> None:
        self._book = book
        self._attributes: dict[str | None, str] = {None: ""}
        header = {"bold": True, "font_color": HEADER_COLOR, "bg_color": HEADER_FILL, "valign": "top"}
        self.text_header = self._add(header)
        self.number_header = self._add(header | {"align": "right"})

    def attribute(self, number_format: str | None) -> str:
        if number_format not in self._attributes:
            self._attributes[number_format] = self._add({"num_format": number_format})
        return self._attributes[number_format]

    def total(self, number_format: str | None) -> str:
        return self._add({"bold": True, "top": 1, "num_format": number_format or "General"})

    def _add(self, properties: Mapping[str, object]) -> str:
        return f' s="{self._book.add_format(properties)._get_xf_index()}"'


class _Column:
    """Turns one column's values into cell elements."""

    def __init__(self, number: int, name: str, column: pd.Series, given: str | None, styles: _Styles) -> None:
        self.name = name
        self.look = look_of(name, deciding_values(column), given)
        self.has_formulas = self.has_arrays = self.is_totalled = False
        self._letters = column_letters(number)
        self._formulas = FillDown()
        self._styles = styles
        self._style = styles.attribute(self.look.number_format)

    def heading(self) -> str:
        style = self._styles.number_header if self.look.is_numeric else self._styles.text_header
        kind, content = scalar_xml(checked_text(self.name))
        return f'<c r="{self._letters}1"{style}{kind}>{content}</c>'

    def add_total(self, column: pd.Series) -> None:
        """Have the column added up, and make room for the sum. Raises `TableError` unless it is numbers."""
        values = column_values(column.dropna() if column.dtype == object else column.dropna().head(1))
        kinds = int | float | Decimal | timedelta | Formula
        if self.look.holds_long_ids or any(isinstance(v, bool) or not isinstance(v, kinds) for v in values):
            raise TableError(
                f"Column {self.name!r} isn't all numbers, so its total would leave values out. Convert it first."
            )
        self.is_totalled = self.has_formulas = True
        self.look = replace(self.look, width=self.look.width + len(f"{len(column):,}"))

    def total(self, row: int, label: str) -> str:
        """Return its cell in the totals row. SUBTOTAL follows the filter, and Excel keeps it out of sorts."""
        name = f"{self._letters}{row}"
        if self.is_totalled:
            formula = f"SUBTOTAL(109,{self._letters}2:{self._letters}{row - 1})" if row > 2 else "0"
            return f'<c r="{name}"{self._styles.total(self.look.number_format)}><f>{formula}</f></c>'
        kind, content = scalar_xml(label) if label else ("", "")
        return f'<c r="{name}"{self._styles.total(None)}{kind}>{content}</c>'

    def cells(self, column: pd.Series, first_row: int, rows: Any) -> Any:
        """Return the elements as Arrow strings. `rows` are the row numbers as text."""
        array, opening = to_arrow(column), (f'<c r="{self._letters}', rows)
        if pa.types.is_large_string(array.type):
            cells = joined(*opening, '" t="inlineStr"><is><t>', _escaped(array), "</t></is></c>")
        elif pa.types.is_boolean(array.type):
            cells = joined(*opening, '" t="b"><v>', array.cast(pa.int8()).cast(STRING), "</v></c>")
        elif pa.types.is_null(array.type) or self.look.holds_long_ids:
            cells = pa.nulls(len(array))
        else:
            numbers = _serials(array) if pa.types.is_timestamp(array.type) else number_texts(array)
            cells = joined(*opening, f'"{self._style}><v>', numbers, "</v></c>")
        return with_the_rest(cells, column, lambda at, value: self._cell(first_row + at, value))

    def _cell(self, row: int, value: Any) -> str:
        try:
            if isinstance(value, Formula):
                return self._formula_cell(f"{self._letters}{row}", self._formulas.at(row, 0, value))
            scalar, number_format = to_scalar(self.look.fitted([value])[0])
        except TableError as error:
            raise TableError(f"Column {self.name!r}, row {row}: {error}") from None
        kind, content = scalar_xml(scalar)
        style = "" if kind else self._style or self._styles.attribute(number_format)
        return f'<c r="{self._letters}{row}"{style}{kind}>{content}</c>'

    def _formula_cell(self, name: str, formula: StoredFormula) -> str:
        self.has_formulas = True
        self.has_arrays |= formula.is_array
        opening = f' cm="1"><f t="array" ref="{name}">' if formula.is_array else "><f>"
        return f'<c r="{name}"{self._style}{opening}{escape_xml(formula.text)}</f></c>'


def write_xlsx(
    sheets: Mapping[str, pd.DataFrame], path: Path, formats: Mapping[str, str], totals: Collection[str]
) -> bool:
    """Write one sheet for each frame, and return whether any cell is a formula."""
    for name, frame in sheets.items():
        check_size(name, frame, has_totals=any(head in totals for head in frame.columns))
    skeleton = io.BytesIO()
    book = xlsxwriter.Workbook(skeleton, {"in_memory": True})
    styles = _Styles(book)
    has_formulas = False
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as package:
        for number, (name, frame) in enumerate(sheets.items(), 1):
            named = enumerate(frame.items(), 1)
            columns = [_Column(at, head, values, formats.get(head), styles) for at, (head, values) in named]
            for column, (head, values) in zip(columns, frame.items(), strict=True):
                if head in totals:
                    column.add_total(values)
            may_pass_2_gb = frame.size > 20_000_000
            with package.open(f"xl/worksheets/sheet{number}.xml", "w", force_zip64=may_pass_2_gb) as part:
                part.writelines(_sheet_xml(frame, columns, is_selected=number == 1))
            _declare_sheet(book, name, columns, len(frame))
            has_formulas |= any(column.has_formulas for column in columns)
        book.close()
        with ZipFile(skeleton) as rest:
            for name in rest.namelist():
                if not name.startswith("xl/worksheets/"):
                    package.writestr(name, rest.read(name))
    return has_formulas


def check_size(name: str, frame: pd.DataFrame, has_totals: bool = False) -> None:
    """Raise `TableError` if a frame doesn't fit on a sheet."""
    rows, columns = len(frame) + has_totals, len(frame.columns)
    if rows >= MAX_ROWS or columns > MAX_COLUMNS:
        raise TableError(
            f"Sheet {name!r} would have {rows:,} rows and {columns:,} columns, and Excel holds "
            f"{MAX_ROWS - 1:,} under a header and {MAX_COLUMNS:,}. Write a .csv or .parquet file, "
            "or split the table over several sheets."
        )


def _sheet_xml(frame: pd.DataFrame, columns: list[_Column], is_selected: bool) -> Iterator[bytes]:
    has_totals = any(column.is_totalled for column in columns)
    opening, closing = sheet_frame([column.look for column in columns], len(frame), is_selected, has_totals)
    headings = "".join(column.heading() for column in columns)
    yield f'{opening}<row r="1" ht="{_HEADER_HEIGHT}" customHeight="1">{headings}</row>'.encode()
    for offset, chunk in row_chunks(frame):
        rows = pa.array(np.arange(len(chunk[0])) + offset + 2).cast(STRING)
        cells = [
            column.cells(values, offset + 2, rows) for column, values in zip(columns, chunk, strict=True)
        ]
        yield buffers_of(joined('<row r="', rows, '">', *cells, "</row>"))[0].data
    if has_totals:
        row, labelled = len(frame) + 2, next((column for column in columns if not column.is_totalled), None)
        totals = "".join(column.total(row, "Total" if column is labelled else "") for column in columns)
        yield f'<row r="{row}">{totals}</row>'.encode()
    yield closing.encode()


def _escaped(texts: Any) -> Any:
    """As `escape_xml`, with a null for a text that needs more than that."""
    is_long = pc.greater(pc.binary_length(texts), MAX_TEXT // 2)
    texts = pc.if_else(pc.or_(is_long, pc.match_substring_regex(texts, _NEEDS_CARE)), None, texts)
    data = buffers_of(texts)[0].tobytes()
    for letter in "&<>":
        if letter.encode() in data:
            texts = pc.replace_substring(texts, letter, escape_xml(letter))
    return texts


def _serials(moments: Any) -> Any:
    """Excel's day numbers, as text."""
    seconds = pc.add(moments.cast(pa.int64()), _DAY_OF_1970 * _DAY_SECONDS)
    return pc.divide(seconds.cast(pa.float64()), _DAY_SECONDS).cast(STRING)


def _declare_sheet(book: xlsxwriter.Workbook, name: str, columns: list[_Column], rows: int) -> None:
    """Add a stand-in for a sheet, which makes XlsxWriter write what the real one needs in other parts."""
    sheet = book.add_worksheet(_free_name(name, {taken.lower() for taken in book.sheetnames}))
    if columns:
        sheet.autofilter(0, 0, rows, len(columns) - 1)
        sheet.repeat_rows(0)
    if any(column.has_arrays for column in columns):
        sheet.write_dynamic_array_formula("A1", "=0")


def _free_name(wanted: str, taken: set[str]) -> str:
    name = legal = legal_sheet_name(wanted)
    count = 1
    while name.lower() in taken:
        count += 1
        name = f"{legal[: MAX_SHEET_NAME - 3 - len(str(count))]} ({count})"
    if name != wanted:
        note(f"Excel doesn't allow the sheet name {wanted!r} here, so it is {name!r}.")
    return name
