"""Writing a workbook.

XlsxWriter makes the package and its styles, and the sheets are streamed into it here. Its own
cell-by-cell path takes several times as long.
"""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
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
from toolscript_guest.tables.excel.values import checked_text, escape_xml, scalar_xml, to_scalar
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.write.columns import HEADER_COLOR, HEADER_FILL, look_of, sheet_frame
from toolscript_guest.tables.write.frames import chunks_of, columns_of

_HEADER_HEIGHT = 30  # Two lines, so that the filter buttons sit under the headings and hide none.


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

    def _add(self, properties: Mapping[str, object]) -> str:
        return f' s="{self._book.add_format(properties)._get_xf_index()}"'


class _Column:
    """Turns one column's values into cell elements."""

    def __init__(self, number: int, name: str, values: list[Any], given: str | None, styles: _Styles) -> None:
        self.name = name
        self.look = look_of(name, values, given)
        self.has_formulas = self.has_arrays = False
        self._letters = column_letters(number)
        self._formulas = FillDown()
        self._styles = styles
        self._style = styles.attribute(self.look.number_format)

    def heading(self) -> str:
        style = self._styles.number_header if self.look.is_numeric else self._styles.text_header
        kind, content = scalar_xml(checked_text(self.name))
        return f'<c r="{self._letters}1"{style}{kind}>{content}</c>'

    def cells(self, first_row: int, values: list[Any]) -> list[str]:
        letters, style, cell = self._letters, self._style, self._cell
        return [
            # Ordinary numbers are most cells, and skipping the calls for them halves the time.
            f'<c r="{letters}{row}"{style}><v>{value!r}</v></c>'
            if type(value) in (int, float) and -1e15 < value < 1e15
            else cell(row, value)
            for row, value in enumerate(self.look.fitted(values), first_row)
        ]

    def _cell(self, row: int, value: Any) -> str:
        if value is None:
            return ""
        try:
            if isinstance(value, Formula):
                return self._formula_cell(f"{self._letters}{row}", self._formulas.at(row, 0, value))
            scalar, number_format = to_scalar(value)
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


def write_xlsx(sheets: Mapping[str, pd.DataFrame], path: Path, formats: Mapping[str, str]) -> bool:
    """Write one sheet for each frame, and return whether any cell is a formula."""
    for name, frame in sheets.items():
        check_size(name, frame)
    skeleton = io.BytesIO()
    book = xlsxwriter.Workbook(skeleton, {"in_memory": True})
    styles = _Styles(book)
    has_formulas = False
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=2) as package:
        for number, (name, frame) in enumerate(sheets.items(), 1):
            named = enumerate(zip(frame.columns, columns_of(frame), strict=True), 1)
            columns = [_Column(at, head, values, formats.get(head), styles) for at, (head, values) in named]
            may_pass_2_gb = frame.size > 20_000_000
            with package.open(f"xl/worksheets/sheet{number}.xml", "w", force_zip64=may_pass_2_gb) as part:
                for piece in _sheet_xml(frame, columns, is_selected=number == 1):
                    part.write(piece.encode())
            _declare_sheet(book, name, columns, len(frame))
            has_formulas |= any(column.has_formulas for column in columns)
        book.close()
        with ZipFile(skeleton) as rest:
            for name in rest.namelist():
                if not name.startswith("xl/worksheets/"):
                    package.writestr(name, rest.read(name))
    return has_formulas


def check_size(name: str, frame: pd.DataFrame) -> None:
    rows, columns = frame.shape
    if rows >= MAX_ROWS or columns > MAX_COLUMNS:
        raise TableError(
            f"Sheet {name!r} would have {rows:,} rows and {columns:,} columns, and Excel holds "
            f"{MAX_ROWS - 1:,} under a header and {MAX_COLUMNS:,}. Write a .csv or .parquet file, "
            "or split the table over several sheets."
        )


def _sheet_xml(frame: pd.DataFrame, columns: list[_Column], is_selected: bool) -> Iterator[str]:
    opening, closing = sheet_frame([column.look for column in columns], len(frame), is_selected)
    yield opening
    yield f'<row r="1" ht="{_HEADER_HEIGHT}" customHeight="1">{"".join(column.heading() for column in columns)}</row>'
    for offset, chunk in chunks_of(frame):
        cells = [column.cells(offset + 2, values) for column, values in zip(columns, chunk, strict=True)]
        rows = enumerate(zip(*cells, strict=True), offset + 2)
        yield "".join([f'<row r="{number}">{"".join(row)}</row>' for number, row in rows])
    yield closing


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
