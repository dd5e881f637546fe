"""Choosing the formulas to calculate, and saving their results.

Only the formulas that an edit can reach are calculated, so the rest keep the values that Excel gave them.
One whose result is in doubt loses its saved value, and so does all that depends on it.
"""

import gc
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from toolscript_guest.notes import Grave, listed, note
from toolscript_guest.tables.calculation.agreement import Answer, are_equal, calculate
from toolscript_guest.tables.calculation.dependents import Graph
from toolscript_guest.tables.calculation.engines import Block
from toolscript_guest.tables.calculation.formulas import FormulaCell, Place, find_formulas
from toolscript_guest.tables.excel.addresses import Area, Position, cell_name
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.xlsx.cell import Cell, Value
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

MOST_SECONDS = 60
MOST_CELLS_NAMED = 6

_MOST_SPILL_PASSES = 10


@dataclass(slots=True)
class Outcome:
    """What calculating did, with cells named as in "Data!D8". The dicts keep their order."""

    changed: dict[str, None] = field(default_factory=dict)
    errors: dict[str, CellError] = field(default_factory=dict)
    """Formulas that now give an error, whether or not it is saved."""
    uncalculated: dict[str, str] = field(default_factory=dict)
    """Formulas left with no saved value, with the cause where it lies in the formula itself."""

    def report(self, file: str) -> None:
        """Note the errors and the missing values. The notes name cells, and show none of the user's data."""
        if errors := [f"{cell} {code}" for cell, code in self.errors.items()]:
            note(
                Grave(
                    f"In {file}, {len(errors):,} formula(s) now give an error: {listed(errors, MOST_CELLS_NAMED)}."
                )
            )
        if cells := self.uncalculated:
            causes = listed(dict.fromkeys(filter(None, cells.values())), 3)
            note(
                f"In {file}, {len(cells):,} formula(s) can't be calculated here, because of {causes}: "
                f"{listed(cells, MOST_CELLS_NAMED)}. They have no saved value, and are marked to "
                "recalculate on opening."
            )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Many formulas make millions of objects with no cycles, and searching them would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Calculator:
    """Calculates one workbook, as often as it is asked to, and for at most `seconds` each time."""

    def __init__(self, book: Workbook, seconds: float = MOST_SECONDS) -> None:
        self._book, self._seconds = book, seconds
        self.outcome = Outcome()
        self._graph: Graph | None = None
        """That of the last run, while only single cells have been set since."""
        self._out_of_date: set[Place] = set()
        self._set_since: list[Place] = []
        self._has_run = False
        self.has_calculated = False
        """Whether any formula has needed calculating."""

    def run_for(self, sheet: Sheet, area: Area) -> None:
        """Bring an area up to date. A loop that reads some cells and sets others calculates only once."""
        if self._graph:
            self._out_of_date |= self._graph.may_reach(self._set_since)
            self._set_since = []
            is_reached = any((sheet, *position) in self._out_of_date for position in area.positions())
            # A spill that is out of date may grow into anything.
            if not is_reached and self._out_of_date.isdisjoint(self._graph.spills):
                return
        self.run()

    def note_edit(self, sheet: Sheet | None = None, cells: Iterable[Position] = ()) -> None:
        """Take note of an edit. Give `sheet` and `cells` if it only set those cells."""
        places = [(sheet, *position) for position in cells] if sheet and self._graph else []
        self._set_since += places
        if not sheet or any((cell := sheet.grid.get(*at[1:])) and cell.formula is not None for at in places):
            self._graph = None

    @_without_garbage_collection()
    def run(self) -> None:
        """Calculate all that is out of date."""
        book, deadline = self._book, time.monotonic() + self._seconds
        edits, has_lost_sheet = book.take_edits()
        if self._has_run and not (edits or has_lost_sheet or book.broken_names):
            return
        formulas = find_formulas(book)
        doubts_all = book.asks_for_calculation
        edits += [
            at
            for at, each in formulas.items()
            if doubts_all or each.pattern.uses_broken_name or not each.cell.has_value
        ]
        book.forget_broken_names()
        for passes_left in reversed(range(_MOST_SPILL_PASSES)):
            self._graph = graph = Graph(formulas)
            # A spill that changed its size reaches formulas that nothing led to before.
            if not (edits := self._update(graph, edits, has_lost_sheet, deadline if passes_left else 0)):
                break
            formulas, has_lost_sheet = find_formulas(book), False
        self._has_run, self._out_of_date, self._set_since = True, set(), []

    def _update(self, graph: Graph, edits: list[Place], has_lost_sheet: bool, deadline: float) -> list[Place]:
        """Calculate what some changed cells reach, and return the cells that spills took or gave up."""
        formulas = graph.formulas
        searchers = [at for at, each in formulas.items() if each.pattern.searched] if has_lost_sheet else []
        reached = graph.may_reach([*edits, *searchers])
        if not (stale := {at: each for at, each in formulas.items() if at in reached}):
            return []
        answers, self.has_calculated = self._answers(graph, stale, deadline), True
        doubted = [at for at, answer in answers.items() if answer.doubt or not answer.results]
        # A formula that finds its own cells, and still gives Excel's value, was not reached after all.
        moved = [
            at
            for at, each in stale.items()
            if each.pattern.searched and not self._is_as_saved(at, each, answers[at])
        ]
        reached = graph.reach([*edits, *moved])
        withheld = graph.may_reach(reached & graph.reach(doubted)) if doubted else set()
        respilled = []
        for at, formula in stale.items():
            if at in withheld or at in reached:
                respilled += self._save(at, formula, answers[at], is_withheld=at in withheld)
        self._book.mark_calculated(is_complete=not self.outcome.uncalculated)
        return respilled

    def _answers(self, graph: Graph, stale: dict[Place, FormulaCell], deadline: float) -> dict[Place, Answer]:
        # SUBTOTAL skips other subtotals, so those can't be given as constants.
        if any(each.pattern.is_subtotal for each in stale.values()):
            stale = stale | {at: each for at, each in graph.formulas.items() if each.pattern.is_subtotal}
        hopeless = graph.reach(at for at, each in stale.items() if each.pattern.translation.obstacle)
        answers = calculate(self._book, stale, hopeless, graph.may_reach, deadline)
        # Both engines skip an error among the cells that SUMIF adds, where Excel gives the error.
        if summing := {at: each.pattern.summed for at, each in stale.items() if each.pattern.summed}:
            sheets = {sheet for summed in summing.values() for sheet, _ in summed}
            errors = {
                (sheet, at[1])
                for sheet in sheets
                for at, _ in sheet.grid.cells_of_type("e")
                if (sheet, *at) not in stale
            }
            errors |= {(at[0], at[2]) for at, answer in answers.items() if _error_in(answer)}
            for at in (at for at, summed in summing.items() if not errors.isdisjoint(summed)):
                answers[at] = Answer(answers[at].results, "an error in the column that a SUMIF adds")
        return answers

    def _is_as_saved(self, place: Place, formula: FormulaCell, answer: Answer) -> bool:
        sheet, area = place[0], formula.cell.area(place[1:])
        saved = [
            [self._book.value(sheet.grid.get(row, column)) for column in area.columns] for row in area.rows
        ]
        return any(are_equal(saved, result) for result in answer.results)

    def _save(self, place: Place, formula: FormulaCell, answer: Answer, is_withheld: bool) -> list[Place]:
        """Put a result in its cells, and return them if it is a spill whose size changed."""
        (sheet, row, column), outcome, cell = place, self.outcome, formula.cell
        name = f"{sheet.name}!{cell_name(row, column)}"
        block: Block = [[None]] if is_withheld else answer.results[0]
        if cell.array:
            is_changed, respilled = self._save_array(place, cell, block, is_withheld)
        else:
            is_changed, respilled = self._put(sheet, (row, column), cell, block[0][0]), []
        is_told = not is_withheld or answer.doubt.startswith("the error")
        if is_changed or is_withheld:
            outcome.errors.pop(name, None)
            if is_told and (error := _error_in(answer)):
                outcome.errors[name] = error
        if is_withheld:
            outcome.uncalculated[name] = answer.doubt
            outcome.changed.pop(name, None)
        else:
            outcome.uncalculated.pop(name, None)
            if is_changed:
                outcome.changed[name] = None
        return respilled

    def _save_array(
        self, place: Place, cell: Cell, block: Block, is_withheld: bool
    ) -> tuple[bool, list[Place]]:
        sheet, top, left = place
        before = cell.area((top, left))
        after = before if is_withheld else Area(top, left, top + len(block) - 1, left + len(block[0]) - 1)
        values = {(r, c): value for r, row in enumerate(block, top) for c, value in enumerate(row, left)}
        if after != before:
            sheet.grid.put(top, left, cell.with_array(after))
        positions = sorted({*before.positions(), *after.positions()})
        changes = [self._put(sheet, at, sheet.grid.get(*at) or Cell(), values.get(at)) for at in positions]
        return any(changes), [(sheet, *at) for at in positions[1:]] if after != before else []

    def _put(self, sheet: Sheet, position: Position, cell: Cell, value: Value) -> bool:
        """Save a value, and return whether it is a new one."""
        before = self._book.value(cell)
        if type(before) is float and type(value) is float and math.isclose(before, value, rel_tol=4e-15):
            return False
        if is_new := type(before) is not type(value) or before != value:
            sheet.grid.put(*position, cell.with_result(value))
        return is_new


def _error_in(answer: Answer) -> CellError | None:
    values = (value for block in answer.results[:1] for row in block for value in row)
    return next((value for value in values if isinstance(value, CellError)), None)
