"""The two libraries that calculate, behind one interface. Each gets a bare copy of the cells that it needs."""

import io
import math
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import count, takewhile
from typing import Any, TypeVar
from xml.sax.saxutils import quoteattr
from zipfile import ZipFile

import betteroffice_xlsx
import formualizer

from toolscript_guest.tables.calculation.callbacks import ERRORS, Callbacks
from toolscript_guest.tables.excel.addresses import Area, Position, cell_name, quote_sheet
from toolscript_guest.tables.excel.references import TOKEN, sheet_of
from toolscript_guest.tables.excel.values import CellError, escape_xml, to_scalar
from toolscript_guest.tables.xlsx.cell import Cell, Value
from toolscript_guest.tables.xlsx.package import SPREADSHEET_NAMESPACE
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook, whole

BLANK_SHEET = "toolscript_blank"
"""An empty sheet that every copy has."""

Block = list[list[Value]]
"""A formula's result, as rows. None in it means that the engine has no answer."""

_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_TOO_LONG = "a calculation that failed or took too long"
_STACK_BYTES = 64 << 20

T = TypeVar("T")


class EngineError(Exception):
    """An engine failed on the whole workbook, or took too long."""


@dataclass(slots=True)
class SheetCopy:
    """What an engine needs of a sheet."""

    cells: dict[Position, Cell] = field(default_factory=dict)
    """These replace the sheet's own. Its other formulas become constants."""
    columns: set[range] = field(default_factory=set)
    """The columns that are read. Leaving out the rest saves most of the time and memory."""


@dataclass(frozen=True, slots=True)
class Job:
    """A workbook to calculate, and the results that are wanted from it."""

    file: bytes
    wanted: list[tuple[Sheet, Position, Area | None]]
    """Each formula's sheet and cell, and the area that it fills, or None if it spills."""
    date1904: bool
    now: datetime


class Engine(ABC):
    most_cells: float = math.inf

    def calculate(self, job: Job, deadline: float) -> list[Block]:
        """Return the wanted results.

        Raises:
            EngineError: The engine failed, or was still at work at the `time.monotonic` of the deadline.
        """
        if time.monotonic() >= deadline:
            raise EngineError(_TOO_LONG)
        return _in_thread(lambda: self._calculate(job, deadline), deadline)

    @abstractmethod
    def knows(self, function: str) -> bool:
        """Whether the engine has a function."""

    @abstractmethod
    def _calculate(self, job: Job, deadline: float) -> list[Block]: ...


class _Formualizer(Engine):
    def knows(self, function: str) -> bool:
        return _formualizer_knows(function)

    def _calculate(self, job: Job, deadline: float) -> list[Block]:
        results, has_doubts = self._read(job, deadline, is_other_reading=False)
        if has_doubts:
            others, _ = self._read(job, deadline, is_other_reading=True)
            results = [one if one == other else [[None]] for one, other in zip(results, others, strict=True)]
        return results

    def _read(self, job: Job, deadline: float, is_other_reading: bool) -> tuple[list[Block], bool]:
        config = _formualizer_config(job.date1904, deadline - time.monotonic())
        limits = dict.fromkeys(("max_input_bytes", "max_expanded_bytes", "max_part_bytes"), 2**40)
        book = formualizer.Workbook.from_bytes(job.file, config=config, load_limits=limits)
        book.set_temporal_egress("serial")
        book.set_deterministic_clock(job.now.replace(tzinfo=UTC))
        callbacks = Callbacks(config, is_other_reading)
        callbacks.register(book)
        book.evaluate_all()
        results = []
        for sheet, position, area in job.wanted:
            name = sheet.name
            if not (area and area.is_cell):
                spill = book.inspect_cell(f"{quote_sheet(name)}!{cell_name(*position)}").cell.spill
                area = (
                    Area.of(spill.extent.rpartition("!")[2])
                    if spill and spill.extent
                    else Area(*position, *position)
                )
            results.append(
                [[self._value(book.get_value(name, r, c)) for c in area.columns] for r in area.rows]
            )
        return results, callbacks.has_doubts

    @staticmethod
    def _value(value: Any) -> Value:
        if isinstance(value, dict):
            return CellError(ERRORS[value["kind"]]) if value.get("kind") in ERRORS else None
        return 0 if value is None else _scalar(value)


class _BetterOffice(Engine):
    most_cells = 1_000_000  # It takes over a kilobyte for each.

    def knows(self, function: str) -> bool:
        return _betteroffice_knows(function)

    def _calculate(self, job: Job, deadline: float) -> list[Block]:
        book = betteroffice_xlsx.Workbook.open(job.file)
        now, _ = to_scalar(job.now, job.date1904)
        summary = book.recalculate(now_serial=float(now))
        # It doesn't say which formulas it gave up on, but leaves these in them.
        suspect = [[["#NUM!"]]] * bool(summary.limited) + [[[""]], [[0]]] * bool(summary.cycles)
        results: list[Block] = []
        for sheet, position, area in job.wanted:
            area = area or self._spill(book, sheet, position)
            block = [
                [self._value(book.value(sheet.name, cell_name(r, c))) for c in area.columns]
                for r in area.rows
            ]
            results.append([[None]] if block in suspect else block)
        return results

    @staticmethod
    def _spill(book: betteroffice_xlsx.Workbook, sheet: Sheet, anchor: Position) -> Area:
        """The engine doesn't say where a spill ends. It runs over filled cells that are free in the real sheet."""
        cell = sheet.grid.get(*anchor)
        before = cell and cell.array

        def is_spilled(position: Position) -> bool:
            cell = sheet.grid.get(*position)
            is_free = not cell or cell.is_blank or bool(before and before.holds(*position))
            return is_free and book.value(sheet.name, cell_name(*position)) is not None

        row, column = anchor
        below = list(takewhile(is_spilled, ((at, column) for at in count(row + 1))))
        beside = list(takewhile(is_spilled, ((row, at) for at in count(column + 1))))
        return Area(row, column, row + len(below), column + len(beside))

    @staticmethod
    def _value(value: Any) -> Value:
        if isinstance(value, betteroffice_xlsx.CellError):
            return CellError(value.code) if value.code in ERRORS.values() else None
        return _scalar(value)


FORMUALIZER: Engine = _Formualizer()
BETTEROFFICE: Engine = _BetterOffice()
ENGINES = (FORMUALIZER, BETTEROFFICE)


def _scalar(value: Any) -> Value:
    if isinstance(value, float):
        return whole(value) if math.isfinite(value) else CellError("#NUM!")
    return value if isinstance(value, int | str) else None


def _formualizer_config(date1904: bool, seconds: float) -> formualizer.WorkbookConfig:
    settings = formualizer.EvaluationConfig()
    settings.enable_parallel = False  # Its pool would start a thread for each of the machine's cores.
    settings.cycle_detection = "runtime"  # As in Excel, a branch that is not taken makes no cycle.
    settings.date_system = "1904" if date1904 else "1900"
    settings.max_eval_time_ms = max(int(seconds * 1000), 1)
    return formualizer.WorkbookConfig(eval_config=settings)


@cache
def _formualizer_knows(function: str) -> bool:
    """The engine has no list of its functions, but it refuses to let one be redefined."""
    try:
        formualizer.Workbook(config=_formualizer_config(False, 1)).register_function(function, int)
    except RuntimeError:
        return True
    return False


@cache
def _betteroffice_knows(function: str) -> bool:
    cell = f'<row r="1"><c r="A1"><f t="array" ref="A1">{escape_xml(function)}(1)</f></c></row>'
    result = betteroffice_xlsx.Workbook.open_recalculated(_package({"S": cell})).value(0, "A1")
    return result is not None and str(result) != "#NAME?"


def _in_thread(work: Callable[[], T], deadline: float) -> T:
    """Do native work where the caller can stop waiting for it, and with a stack deep enough for long chains."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:  # A panic in Rust is not an Exception.
            result.set_exception(EngineError(f"a failure of the engine ({type(error).__name__})"))

    usual = threading.stack_size(_STACK_BYTES)
    try:
        threading.Thread(target=run, name="calculation", daemon=True).start()
    finally:
        threading.stack_size(usual)
    try:
        return result.result(max(deadline - time.monotonic(), 0))
    except TimeoutError:
        raise EngineError(_TOO_LONG) from None


def bare_copy(book: Workbook, copies: Mapping[Sheet, SheetCopy], most_cells: float) -> bytes:
    """Return a workbook of only these cells. With no styles, dates stay numbers and nothing can upset an engine.

    Raises:
        EngineError: There are more than `most_cells`.
    """
    sheets = dict.fromkeys((sheet.name for sheet in book.sheets), "")
    for sheet, copy in copies.items():
        dates = {at: Cell().with_result(book.value(cell)) for at, cell in sheet.grid.cells_of_type("d")}
        sheets[sheet.name] = sheet.grid.values_xml(copy.columns, dates | copy.cells)
    if sum(xml.count("<c ") for xml in sheets.values()) > most_cells:
        raise EngineError(f"its size, as they read over {most_cells:,} cells")
    strings = b"".join(map(book.package.read, book.package.related(book.part, "sharedStrings")[:1]))
    has_strings = any(' t="s"' in xml for xml in sheets.values())
    return _package(
        sheets | {BLANK_SHEET: ""}, strings if has_strings else b"", book.date1904, _named_ranges(book)
    )


def _named_ranges(book: Workbook) -> str:
    """Formulas arrive with their names spelt out, but INDIRECT may still ask for one."""
    scopes = {
        str(book.entries().index(sheet.entry)): f' localSheetId="{at}"'
        for at, sheet in enumerate(book.sheets)
    }
    elements = []
    for name in book.defined_names():
        token, scope = TOKEN.fullmatch(name.text or ""), scopes.get(name.get("localSheetId"), "")
        if (
            token
            and token["area"]
            and book.find(sheet_of(token))
            and not name.get("name").startswith("_xlnm.")
        ):
            elements.append(
                f"<definedName name={quoteattr(name.get('name'))}{scope}>{escape_xml(name.text)}</definedName>"
            )
    return "".join(elements)


def _package(
    sheets: Mapping[str, str], strings: bytes = b"", date1904: bool = False, names: str = ""
) -> bytes:
    """Return an xlsx file, given the XML of each sheet's rows."""

    def relations(targets: list[tuple[str, str]]) -> str:
        elements = "".join(
            f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
            for number, (kind, target) in enumerate(targets, 1)
        )
        return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{elements}</Relationships>'

    def plain_returns(xml: bytes) -> bytes:
        """Only one of the engines reads Excel's spelling of a carriage return, and XML's of a line's end."""
        return re.sub(b"_x000[Dd]_", b"&#13;", xml.replace(b"\r\n", b"\n"))

    file, entries, parts = io.BytesIO(), "", []
    with ZipFile(file, "w") as package:
        for number, (name, rows) in enumerate(sheets.items(), 1):
            xml = f'<worksheet xmlns="{SPREADSHEET_NAMESPACE}"><sheetData>{rows}</sheetData></worksheet>'
            package.writestr(f"xl/worksheets/sheet{number}.xml", plain_returns(xml.encode()))
            parts.append(("worksheet", f"worksheets/sheet{number}.xml"))
            entries += f'<sheet name={quoteattr(name)} sheetId="{number}" r:id="rId{number}"/>'
        if strings:
            package.writestr("xl/sharedStrings.xml", plain_returns(strings))
            parts.append(("sharedStrings", "sharedStrings.xml"))
        package.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{SPREADSHEET_NAMESPACE}" xmlns:r="{_RELATIONS}"><workbookPr date1904="{date1904:d}"/>'
            f"<sheets>{entries}</sheets><definedNames>{names}</definedNames></workbook>",
        )
        package.writestr("xl/_rels/workbook.xml.rels", relations(parts))
        package.writestr("_rels/.rels", relations([("officeDocument", "xl/workbook.xml")]))
    return file.getvalue()
