"""The calculating itself, which formualizer does on a bare copy of the workbook."""

import io
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from xml.sax.saxutils import quoteattr
from zipfile import ZipFile

import formualizer

from toolscript_guest.tables.calculation.extras import ERRORS, add_extras, engine_settings
from toolscript_guest.tables.excel.addresses import Area, Position, cell_name, column_letters, quote_sheet
from toolscript_guest.tables.excel.references import TOKEN, sheet_of
from toolscript_guest.tables.excel.values import escape_xml, unescape_controls
from toolscript_guest.tables.xlsx.cell import ROW, Cell, ErrorValue, Value
from toolscript_guest.tables.xlsx.grid import with_cell
from toolscript_guest.tables.xlsx.package import SPREADSHEET_NAMESPACE
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook, whole

_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_FORMULA = re.compile(r"<f\b[^>]*?(?:/>|>[^<]*</f>)")
_NO_LIMIT = 2**40


class EngineError(Exception):
    """The engine gave up on the whole workbook."""


@dataclass(slots=True)
class Source:
    """What the engine needs of a sheet."""

    cells: dict[Position, Cell] = field(default_factory=dict)
    """These replace the sheet's own. Its other formulas become constants."""
    columns: set[int] = field(default_factory=set)
    """The columns that are read. Leaving out the rest saves most of the memory."""
    is_whole: bool = False


@cache
def knows_function(name: str) -> bool:
    """The engine has no list of its functions, but it refuses to let one be redefined."""
    try:
        formualizer.Workbook(config=engine_settings(False)).register_function(name, int)
    except RuntimeError:
        return True
    return False


def parses(formula: str) -> bool:
    try:
        formualizer.parse(f"={formula}")
    except (formualizer.ParserError, formualizer.TokenizerError):
        return False
    return True


class Engine:
    def __init__(self, book: Workbook, sources: Mapping[Sheet, Source]) -> None:
        config = engine_settings(book.date1904)
        limits = dict.fromkeys(("max_input_bytes", "max_expanded_bytes", "max_part_bytes"), _NO_LIMIT)
        try:
            self._book = formualizer.Workbook.from_bytes(
                _bare_copy(book, sources), config=config, load_limits=limits
            )
            self._book.set_temporal_egress("serial")
            doubted = add_extras(self._book, config)
            self._book.evaluate_all()
        except (OSError, RuntimeError, ValueError, formualizer.ExcelEvaluationError) as error:
            raise EngineError(str(error)[:100]) from None
        self.doubts = {
            (book.sheets[sheet - 1], row, column): "a criterion that cells hold both as text and as a number"
            for sheet, row, column in doubted
        }
        """The formulas whose results are wrong, each with the cause."""

    def value(self, sheet: Sheet, position: Position) -> Value:
        """Return a result, or None if there is none to trust."""
        value: Any = self._book.get_value(sheet.name, *position)
        if isinstance(value, dict):
            return ErrorValue(ERRORS[value["kind"]]) if value.get("kind") in ERRORS else None
        if isinstance(value, float):
            return whole(value) if math.isfinite(value) else ErrorValue("#NUM!")
        if isinstance(value, str):
            return unescape_controls(value)
        return 0 if value is None else value if isinstance(value, int) else None

    def extent(self, sheet: Sheet, position: Position) -> Area:
        """Return the cells that a formula's result fills."""
        spill = self._book.inspect_cell(f"{quote_sheet(sheet.name)}!{cell_name(*position)}").cell.spill
        return (
            Area.of(spill.extent.rpartition("!")[2]) if spill and spill.extent else Area(*position, *position)
        )


def _bare_copy(book: Workbook, sources: Mapping[Sheet, Source]) -> bytes:
    """With no styles, dates stay plain numbers, and nothing else in the file can upset the engine."""
    file = io.BytesIO()
    relations = [("worksheet", f"worksheets/sheet{number}.xml") for number in range(1, len(book.sheets) + 1)]
    with ZipFile(file, "w") as package:
        for sheet, (_, name) in zip(book.sheets, relations, strict=True):
            rows = "".join(_rows(book, sheet, sources[sheet])) if sheet in sources else ""
            xml = f'<worksheet xmlns="{SPREADSHEET_NAMESPACE}"><sheetData>{rows}</sheetData></worksheet>'
            package.writestr(f"xl/{name}", xml)
        for part in book.package.related(book.part, "sharedStrings"):
            package.writestr("xl/sharedStrings.xml", book.package.read(part))
            relations.append(("sharedStrings", "sharedStrings.xml"))
        package.writestr("xl/workbook.xml", _workbook_xml(book))
        package.writestr("xl/_rels/workbook.xml.rels", _relations_xml(relations))
        package.writestr("_rels/.rels", _relations_xml([("officeDocument", "xl/workbook.xml")]))
    return file.getvalue()


def _rows(book: Workbook, sheet: Sheet, source: Source) -> Iterator[str]:
    letters = "|".join(map(column_letters, source.columns))
    wanted = re.compile(rf'<c r="(?:{letters}){ROW}"[^>]*?(?:/>|>.*?</c>)', re.DOTALL)
    rows = {
        number: _FORMULA.sub("", cells if source.is_whole else "".join(wanted.findall(cells)))
        for number, cells in sheet.grid.rows.items()
    }
    for number in [number for number, cells in rows.items() if ' t="d"' in cells]:
        for column, cell in sheet.grid.cells_of(number):
            if cell.attributes.get("t") == "d":
                rows[number] = with_cell(rows[number], column, Cell().with_result(book.value(cell)))
    for (number, column), cell in source.cells.items():
        rows[number] = with_cell(rows.get(number, ""), column, cell)
    return (
        f'<row r="{number}">{rows.pop(number).replace(ROW, str(number))}</row>' for number in sorted(rows)
    )


def _workbook_xml(book: Workbook) -> str:
    sheets = "".join(
        f'<sheet name={quoteattr(sheet.name)} sheetId="{number}" r:id="rId{number}"/>'
        for number, sheet in enumerate(book.sheets, 1)
    )
    return (
        f'<workbook xmlns="{SPREADSHEET_NAMESPACE}" xmlns:r="{_RELATIONS}">'
        f'<workbookPr date1904="{book.date1904:d}"/><sheets>{sheets}</sheets>'
        f"<definedNames>{''.join(_named_ranges(book))}</definedNames></workbook>"
    )


def _named_ranges(book: Workbook) -> Iterator[str]:
    """Formulas arrive with their names spelt out, but INDIRECT may still ask for one."""
    scopes = {
        str(book.entries().index(sheet.entry)): f' localSheetId="{at}"'
        for at, sheet in enumerate(book.sheets)
    }
    for name in book.defined_names():
        token, scope = TOKEN.fullmatch(name.text or ""), scopes.get(name.get("localSheetId"), "")
        if (
            token
            and token["area"]
            and book.find(sheet_of(token))
            and not name.get("name").startswith("_xlnm.")
        ):
            yield f"<definedName name={quoteattr(name.get('name'))}{scope}>{escape_xml(name.text)}</definedName>"


def _relations_xml(relations: list[tuple[str, str]]) -> str:
    elements = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(relations, 1)
    )
    return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{elements}</Relationships>'
