"""Choosing the formulas to calculate, and saving their results.

Only the formulas that an edit can reach are calculated, so the rest keep the values that Excel gave them.
One whose result is in doubt loses its saved value, and so does all that depends on it.
"""

import gc
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from toolscript_guest.notes import SeriousNote, listed, note
from toolscript_guest.tables.calculation.agreement import UNSAVED_ERROR, Answer, are_equal, calculate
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


class Outcome:
    """What calculating did, with cells named as in "Data!D8". The dicts keep their order."""

    def __init__(self) -> None:
        self.changed: dict[str, None] = {}
        self.errors: dict[str, CellError] = {}
        """Formulas that now give an error, whether or not it is saved."""
        self.uncalculated: dict[str, str] = {}
        """Formulas left with no saved value, with the cause where it lies in the formula itself."""

    def add_saved(self, name: str, is_new: bool, error: CellError | None) -> None:
        self.uncalculated.pop(name, None)
        if is_new:
            self.changed[name] = None
            self._set_error(name, error)

    def add_withheld(self, name: str, cause: str, error: CellError | None) -> None:
        self.uncalculated[name] = cause
        self.changed.pop(name, None)
        self._set_error(name, error)

    def _set_error(self, name: str, error: CellError | None) -> None:
        self.errors.pop(name, None)
        if error:
            self.errors[name] = error

    def forget_withheld(self) -> None:
        """Call this before they are tried again, as their cells may have moved or been overwritten."""
        self.errors = {name: code for name, code in self.errors.items() if name not in self.uncalculated}
        self.uncalculated = {}

    def report(self, file: str) -> None:
        """Note the errors and the missing values. The notes name cells, and show none of the user's data."""
        if errors := [f"{cell} {code}" for cell, code in self.errors.items()]:
            named = listed(errors, MOST_CELLS_NAMED)
            note(SeriousNote(f"In {file}, {len(errors):,} formula(s) now give an error: {named}."))
        if cells := self.uncalculated:
            causes = listed(dict.fromkeys(filter(None, cells.values())), 3) or "the formulas that they read"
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
        if not sheet or any((cell := sheet.grid.get(*at[1:])) and cell.array for at in places):
            self._graph = None

    @_without_garbage_collection()
    def run(self) -> None:
        """Calculate all that is out of date."""
        deadline, edits = time.monotonic() + self._seconds, self._book.take_edits()
        if self._has_run and not any(edits):
            return
        formulas, doubts_all = find_formulas(self._book), self._book.asks_for_calculation
        changed = edits.cells + [
            at
            for at, (cell, pattern, _) in formulas.items()
            if doubts_all or not cell.has_value or not pattern.names.isdisjoint(edits.changed_names)
        ]
        suspects = [
            at
            for at, each in formulas.items()
            if each.pattern.finds_its_cells and edits.has_changed_addresses
        ]
        self.outcome.forget_withheld()
        for passes_left in reversed(range(_MOST_SPILL_PASSES)):
            self._graph = Graph(formulas)
            # A spill that changed its size reaches formulas that nothing led to before.
            if not (changed := self._update(self._graph, changed, suspects, deadline if passes_left else 0)):
                break
            formulas, suspects = find_formulas(self._book), []
        self._has_run, self._out_of_date, self._set_since = True, set(), []

    def _update(
        self, graph: Graph, changed: list[Place], suspects: list[Place], deadline: float
    ) -> list[Place]:
        """Calculate what some changed cells reach, and return the cells that spills took or gave up."""
        reached = graph.may_reach(changed + suspects)
        if not (stale := {at: each for at, each in graph.formulas.items() if at in reached}):
            return []
        answers, self.has_calculated = self._answers(graph, stale, deadline), True
        # A formula that finds its own cells, and still gives Excel's value, was not reached after all.
        searchers = ((at, each.cell) for at, each in stale.items() if each.pattern.finds_its_cells)
        reached = graph.reach(
            changed + [at for at, cell in searchers if not self._is_as_saved(at, cell, answers[at])]
        )
        doubted = {at: answer for at, answer in answers.items() if answer.doubt or not answer.results}
        spoilt = reached & graph.reach(doubted)
        withheld = graph.may_reach(cell for at in spoilt for cell in _cells_filled(at, answers.get(at)))
        unknown = graph.may_reach(at for at, answer in doubted.items() if answer.doubt != UNSAVED_ERROR)
        respilled = []
        for at, formula in graph.formulas.items():
            if at not in withheld and at not in reached:
                continue
            name, answer = f"{at[0].name}!{cell_name(*at[1:])}", answers.get(at) or Answer(())
            if at in withheld:
                self._save(at, formula.cell, None)
                self.outcome.add_withheld(name, answer.doubt, None if at in unknown else answer.error)
            else:
                is_new, cells = self._save(at, formula.cell, answer.results[0])
                self.outcome.add_saved(name, is_new, answer.error)
                respilled += cells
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
            errors |= {(at[0], at[2]) for at, answer in answers.items() if answer.error}
            for at in (at for at, summed in summing.items() if not errors.isdisjoint(summed)):
                answers[at] = Answer(
                    answers[at].results, "an error in the column that a SUMIF adds (use SUM(IF()))"
                )
        return answers

    def _is_as_saved(self, place: Place, cell: Cell, answer: Answer) -> bool:
        get, area = place[0].grid.get, cell.area(place[1:])
        saved = [[self._book.value(get(row, column)) for column in area.columns] for row in area.rows]
        return any(are_equal(saved, result) for result in answer.results)

    def _save(self, place: Place, cell: Cell, block: Block | None) -> tuple[bool, list[Place]]:
        """Put a result in its cells, or with None empty them.

        Returns whether any value is new, and for a spill that changed its size, its old and new cells.
        """
        sheet, top, left = place
        if not (before := cell.array):
            return self._put(sheet, (top, left), cell, block[0][0] if block else None), []
        after = Area(top, left, top + len(block) - 1, left + len(block[0]) - 1) if block else before
        values = dict(zip(after.positions(), chain.from_iterable(block or []), strict=False))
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


def _cells_filled(place: Place, answer: Answer | None) -> Iterator[Place]:
    """Yield a formula's cell, and those that any engine's result would fill."""
    yield place
    for block in answer.results if answer else ():
        yield from (
            (place[0], r, c) for r, row in enumerate(block, place[1]) for c, _ in enumerate(row, place[2])
        )
