"""Calculating formulas with both engines, and finding the results that can be trusted."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from toolscript_guest.tables.calculation.engines import (
    BETTEROFFICE,
    ENGINES,
    Block,
    Engine,
    EngineError,
    Job,
    SheetCopy,
    bare_copy,
)
from toolscript_guest.tables.calculation.formulas import FormulaCell, Pattern, Place
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, Area
from toolscript_guest.tables.excel.references import copied
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.xlsx.cell import Cell, Value
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

UNSAVED_ERROR = "an error that Excel may not give"

_MOST_ROUNDS = 5
_UNROUNDED = re.compile(r"\d\.\d{16}")


class Answer(NamedTuple):
    """What became of one formula."""

    results: tuple[Block, ...]
    """What each engine that was asked gave."""
    doubt: str = ""
    """Why the result can't be saved, if it can't."""

    @property
    def error(self) -> CellError | None:
        """The first error in the result."""
        for row in self.results[0] if self.results else ():
            for value in row:
                if isinstance(value, CellError):
                    return value
        return None


def calculate(
    book: Workbook,
    formulas: Mapping[Place, FormulaCell],
    skipped: set[Place],
    reached_from: Callable[[Iterable[Place]], set[Place]],
    deadline: float,
) -> dict[Place, Answer]:
    """Calculate some formulas, apart from those `skipped`, and take all other cells as they are saved.

    A formula that only one engine calculates is a constant to the other, so they take turns until those settle.
    An answer's doubt is its own: that of the formulas it reads is not carried over.
    """
    now = datetime.now()
    own = {
        engine: {
            at: each
            for at, each in formulas.items()
            if engine in each.pattern.translation.texts and at not in skipped
        }
        for engine in ENGINES
    }
    results: dict[Engine, dict[Place, Block]] = {engine: {} for engine in ENGINES}
    doubts: dict[Place, str] = {}
    waiting, changed = [engine for engine in ENGINES if own[engine]], list[Place]()
    for _ in range(_MOST_ROUNDS * len(ENGINES)):
        if not waiting:
            break
        engine = waiting.pop(0)
        [other] = set(ENGINES) - {engine}
        before = results[engine]
        try:
            job = _job(book, engine, formulas, own[engine], results[other], now)
            results[engine] = dict(zip(own[engine], engine.calculate(job, deadline), strict=True))
        except EngineError as error:
            doubts |= dict.fromkeys(own[engine], str(error))
            own[engine], results[engine] = {}, {}
            continue
        if own[other] and not waiting:
            changed = [
                at
                for at, block in results[engine].items()
                if at not in own[other] and block != before.get(at)
            ]
            waiting = [other] if changed and not reached_from(changed).isdisjoint(own[other]) else []
    if waiting:
        doubts |= dict.fromkeys(
            changed, "a cycle, or a long chain of functions that each engine has only some of"
        )
    answers, is_rounding = {}, book.setting("calcPr", "fullPrecision") in ("0", "false")
    for at, formula in formulas.items():
        blocks = tuple([_filled(found[at], formula.cell) for found in results.values() if at in found])
        answers[at] = Answer(
            blocks,
            doubts.get(at)
            or formula.pattern.translation.obstacle
            or _doubt(formula.pattern, blocks, is_rounding),
        )
    return answers


def _job(
    book: Workbook,
    engine: Engine,
    formulas: Mapping[Place, FormulaCell],
    own: Container[Place],
    given: Mapping[Place, Block],
    now: datetime,
) -> Job:
    copies: defaultdict[Sheet, SheetCopy] = defaultdict(SheetCopy)
    wanted, patterns = [], {}
    for (sheet, row, column), formula in formulas.items():
        cells, area, translation = copies[sheet].cells, formula.cell.array, formula.pattern.translation
        if area:
            cells.update(dict.fromkeys(area.positions(), Cell()))
        if (sheet, row, column) not in own:
            for at, values in enumerate(
                _filled(given.get((sheet, row, column), [[None]]), formula.cell), row
            ):
                cells.update({(at, c): Cell().with_result(value) for c, value in enumerate(values, column)})
            continue
        # Ranges were narrowed in translating, and BetterOffice is more exact on what it takes for an array.
        fills = area if area and not formula.cell.spills else Area(row, column, row, column)
        details = {"t": "array", "ref": str(fills)} if engine is BETTEROFFICE else {}
        cells[row, column] = Cell({}, "", copied(translation.texts[engine], formula.rows_down), details)
        patterns[id(formula.pattern)] = formula.pattern
        if formula.cell.spills:
            copies[sheet].columns.add(range(column, MAX_COLUMNS + 1))
        wanted.append((sheet, (row, column), None if formula.cell.spills else fills))
    for pattern in patterns.values():
        for sheet, area in [*((each.sheet, each.area) for each in pattern.references), *pattern.searched]:
            copies[sheet].columns.add(area.columns)
    return Job(bare_copy(book, copies, engine.most_cells), wanted, book.date1904, now)


def _filled(block: Block, cell: Cell) -> Block:
    """An array formula of the older kind repeats a single result in all of its cells."""
    if not cell.formula_attributes or cell.spills or not (area := cell.array):
        return block
    if len(block) == len(block[0]) == 1:
        return [block[0][:1] * len(area.columns)] * len(area.rows)
    return block if (len(block), len(block[0])) == (len(area.rows), len(area.columns)) else [[None]]


def _doubt(pattern: Pattern, blocks: tuple[Block, ...], is_rounding: bool) -> str:
    """Return why the engines' results for a formula can't be saved, or nothing."""
    if any(None in row for block in blocks for row in block):
        return "a cycle, a blocked spill, or a result that depends on Excel's language or rounding"
    if len(blocks) > 1 and not are_equal(*blocks):
        return "two engines giving different results"
    is_confirmed = len(blocks) > 1 or pattern.translation.is_basic
    for value in (value for block in blocks[:1] for row in block for value in row):
        match value:
            # An engine also gives #VALUE! or #NUM! when it lacks something, and both may lack a conversion.
            case CellError() if (
                not is_confirmed or value == "#VALUE!" or (value == "#NUM!" and len(blocks) == 1)
            ):
                return UNSAVED_ERROR
            case str() if not is_confirmed and _UNROUNDED.search(value):
                return "a number with too many digits in a text"
            case float() if is_rounding:
                return "the workbook's setting to round numbers as they are shown"
            case float() if abs(value) < 1e-8 and any("SUM" in name for name in pattern.functions):
                return "a sum that is zero but for rounding error"
    return ""


def are_equal(one: Block, other: Block) -> bool:
    """Whether two results are the same, apart from rounding error."""

    def is_close(a: Value, b: Value) -> bool:
        if isinstance(a, str | bool | None) or isinstance(b, str | bool | None):
            return type(a) is type(b) and a == b
        return math.isclose(a, b, rel_tol=1e-11, abs_tol=0 if a else 1e-9)

    same_size = (len(one), len(one[0])) == (len(other), len(other[0]))
    return same_size and all(all(map(is_close, a, b)) for a, b in zip(one, other, strict=True))
