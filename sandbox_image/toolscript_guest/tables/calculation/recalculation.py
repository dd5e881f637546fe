"""Choosing the formulas to calculate, and saving their results."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from toolscript_guest.tables.calculation.dependents import Dependents, Place, Reach
from toolscript_guest.tables.calculation.engine import Engine, EngineError, Source, parses
from toolscript_guest.tables.calculation.resolving import Resolved, Resolver
from toolscript_guest.tables.excel.addresses import Area, Position, cell_name
from toolscript_guest.tables.xlsx.cell import Cell, ErrorValue, Value
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import TRUE, Workbook


@dataclass(slots=True)
class Outcome:
    """What calculating did, with cells named as in "Data!D8". The dicts keep their order."""

    changed: dict[str, None] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """Formulas that now give an error, and didn't before."""
    uncalculated: dict[str, str] = field(default_factory=dict)
    """Formulas left with no saved value, with the cause where it lies in the formula itself."""


@dataclass(frozen=True, slots=True)
class _Formula:
    sheet: Sheet
    position: Position
    cell: Cell
    resolved: Resolved

    @property
    def area(self) -> Area:
        return self.cell.array or Area(*self.position, *self.position)


class Calculator:
    """Calculates one workbook, as often as it is asked to."""

    def __init__(self, book: Workbook) -> None:
        self._book = book
        self.outcome = Outcome()
        # Libraries that write a placeholder for each result ask for this, and manual mode leaves old ones.
        self._doubts_saved_values = (
            book.setting("calcPr", "fullCalcOnLoad") in TRUE or book.setting("calcPr", "calcMode") == "manual"
        )
        self._has_run = False
        self._reach: Reach | None = None

    def run_for(self, sheet: Sheet, area: Area) -> None:
        """Bring an area up to date. A loop that reads some cells and sets others calculates only once."""
        if self._reach is None or self._reach.touches(sheet, area):
            self.run(keep_links=True)

    def expect(self, sheet: Sheet, cells: Iterable[Position]) -> None:
        """Take note that some cells were set, and that nothing else changed."""
        if self._reach:
            places = [(sheet, row, column) for row, column in cells]
            self._reach.add(places)
            if any((cell := sheet.grid.get(row, column)) and cell.array for _, row, column in places):
                self.forget_links()

    def forget_links(self) -> None:
        self._reach = None

    def run(self, keep_links: bool = False) -> None:
        book = self._book
        edits = [(sheet, *position) for sheet in book.sheets for position in sheet.edited]
        has_edits = bool(edits or book.broken_names or book.has_lost_sheet_name)
        if self._has_run and not has_edits:
            return
        self.forget_links()
        formulas = _formulas(book)
        dependents = _dependents(formulas)
        doubted = [place for place, formula in formulas.items() if self._is_doubted(formula, has_edits)]
        reached = dependents.reached_from([*edits, *doubted])
        if stale := {place: formula for place, formula in formulas.items() if place in reached}:
            self._calculate(stale, formulas, dependents)
        if keep_links:
            always = [place for place, formula in formulas.items() if formula.resolved.reads_anywhere]
            self._reach = Reach(dependents, always, {at for at, each in formulas.items() if each.cell.spills})
        for sheet in book.sheets:
            sheet.edited.clear()
        book.broken_names.clear()
        book.has_lost_sheet_name = False
        self._has_run, self._doubts_saved_values = True, False

    def _is_doubted(self, formula: _Formula, has_edits: bool) -> bool:
        resolved, saved = formula.resolved, formula.cell.saved
        if saved is None or resolved.uses_broken_name or (resolved.reads_anywhere and has_edits):
            return True
        return self._doubts_saved_values and (not resolved.obstacle or saved == "0")

    def _calculate(
        self, stale: dict[Place, _Formula], every: dict[Place, _Formula], dependents: Dependents
    ) -> None:
        causes = {place: cause for place, formula in stale.items() if (cause := _obstacle(formula))}
        live = {place: formula for place, formula in stale.items() if place not in causes}
        # SUBTOTAL skips other subtotals and A1# needs its spill, so those can't become constants.
        needed = [
            f for f in every.values() if (f.resolved.is_subtotal or f.cell.spills) and not f.resolved.obstacle
        ]
        try:
            engine = Engine(self._book, _sources(self._book, [*live.values(), *needed]))
            results = {place: _results(engine, formula) for place, formula in live.items()}
            causes |= engine.doubts
        except EngineError as error:
            results, causes = {}, dict.fromkeys(stale, f"the engine's error: {error}")
        causes |= {
            place: "a cycle, a blocked spill or a form that the engine lacks"
            for place, found in results.items()
            if not found
        }
        spills = [(place[0], *at) for place, found in results.items() if len(found) > 1 for at in found]
        guessing = (
            [place for place, formula in stale.items() if formula.resolved.reads_anywhere] if causes else []
        )
        unknown = dependents.reached_from([*causes, *guessing])
        for place, formula in stale.items():
            self._save(formula, {} if place in unknown else results[place], causes.get(place, ""))
        # Excel recalculates on opening what an older version of itself saved.
        self._book.set_calculation("calcId", "0")
        if causes:
            self._book.set_calculation("fullCalcOnLoad", "1")
        self._follow_spills(spills, stale, every, dependents)

    def _follow_spills(
        self,
        spills: list[Place],
        done: dict[Place, _Formula],
        every: dict[Place, _Formula],
        dependents: Dependents,
    ) -> None:
        """A spill that grew reaches formulas that nothing led to before."""
        reached = dependents.reached_from(spills)
        if any(place in reached and place not in done for place in every):
            every = _formulas(self._book)
            stale = {place: formula for place, formula in every.items() if place in reached or place in done}
            self._calculate(stale, every, _dependents(every))

    def _save(self, formula: _Formula, results: dict[Position, Value], cause: str) -> None:
        sheet, outcome, cell = formula.sheet, self.outcome, formula.cell
        name = f"{sheet.name}!{cell_name(*formula.position)}"
        if results and cell.spills:
            cell = cell.with_array(Area(*formula.position, *max(results)))
        for position in {*formula.area.positions(), *results} if cell.array else (formula.position,):
            old = cell if position == formula.position else sheet.grid.get(*position) or Cell()
            before, after = self._book.value(old), results.get(position)
            if not _is_same(before, after) or (old is cell and cell != formula.cell):
                sheet.grid.put(*position, old.with_result(after))
                if after is not None:
                    outcome.changed[name] = None
                    outcome.errors.pop(name, None)
                if isinstance(after, ErrorValue):
                    outcome.errors[name] = after.code
        if results:
            outcome.uncalculated.pop(name, None)
        else:
            outcome.uncalculated[name] = cause


def _formulas(book: Workbook) -> dict[Place, _Formula]:
    resolver, found = Resolver(book), {}
    for sheet in book.sheets:
        for position, cell in sheet.grid.formulas() if sheet.may_have_formulas else ():
            text = sheet.grid.formula_of(position, cell)
            resolved = resolver.resolve(text, sheet, position, is_array=cell.array is not None)
            resolved.reads_anywhere |= not text
            found[sheet, position[0], position[1]] = _Formula(sheet, position, cell, resolved)
    return found


def _dependents(formulas: dict[Place, _Formula]) -> Dependents:
    dependents = Dependents()
    for place, formula in formulas.items():
        for sheet, area in formula.resolved.areas:
            dependents.add(sheet, area, place)
        for position in formula.area.positions()[1:] if formula.cell.array else ():
            dependents.add(
                formula.sheet, Area(*formula.position, *formula.position), (formula.sheet, *position)
            )
    return dependents


def _obstacle(formula: _Formula) -> str:
    return formula.resolved.obstacle or (
        "" if parses(formula.resolved.text) else "a formula that doesn't parse"
    )


def _sources(book: Workbook, formulas: Iterable[_Formula]) -> dict[Sheet, Source]:
    sources: defaultdict[Sheet, Source] = defaultdict(Source)
    for formula in formulas:
        for sheet in book.sheets if formula.resolved.reads_anywhere else ():
            sources[sheet].is_whole = True
        for sheet, read in formula.resolved.areas:
            sources[sheet].columns.add(read.left)
            sources[sheet].is_whole |= read.left != read.right
        own, text = sources[formula.sheet], formula.resolved.text
        if area := formula.cell.array:
            own.is_whole = True
            own.cells |= dict.fromkeys(area.positions(), Cell())
            if not formula.cell.spills:
                # An array formula of the older kind fills only its own cells, however large its result.
                text = f"TAKE({text},{len(area.rows)},{len(area.columns)})"
        own.cells[formula.position] = Cell(formula=text)
    return dict(sources)


def _results(engine: Engine, formula: _Formula) -> dict[Position, Value]:
    """Return the value of each cell that the formula fills, or nothing if the engine's can't be trusted."""
    sheet, position, resolved = formula.sheet, formula.position, formula.resolved
    if not formula.cell.array and not resolved.reads_anywhere and all(a.is_cell for _, a in resolved.areas):
        value = engine.value(sheet, position)
        return {} if value is None else {position: value}
    extent = engine.extent(sheet, position)
    if extent != formula.area and not formula.cell.spills:
        return {}
    results = {at: engine.value(sheet, at) for at in extent.positions()}
    return {} if None in results.values() else results


def _is_same(before: Value, after: Value) -> bool:
    if type(before) in (int, float) and type(after) in (int, float):
        return math.isclose(before, after, rel_tol=4e-15)  # type: ignore[arg-type]
    return type(before) is type(after) and before == after
