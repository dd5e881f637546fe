"""Which formulas a change reaches, in time that grows with the number of references, not their size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from toolscript_guest.tables.calculation.formulas import FormulaCell, Place
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.xlsx.sheet import Sheet

_Block = tuple[Sheet, int, int]
"""A sheet, a level and a number: the 2**level rows from row number * 2**level."""


class Dependents:
    """Each distinct range is filed under the few aligned blocks of rows that make it up."""

    def __init__(self) -> None:
        self._of_cell: defaultdict[Place, list[Place]] = defaultdict(list)
        self._of_range: dict[tuple[Sheet, Area], list[Place]] = {}
        self._ranges: defaultdict[_Block, list[Area]] = defaultdict(list)
        self._levels: defaultdict[Sheet, set[int]] = defaultdict(set)

    def add(self, sheet: Sheet, area: Area, dependent: Place) -> None:
        if area.is_cell:
            self._of_cell[sheet, area.top, area.left].append(dependent)
            return
        if (sheet, area) not in self._of_range:
            self._of_range[sheet, area] = []
            for level, number in _blocks(area.top, area.bottom + 1):
                self._ranges[sheet, level, number].append(area)
                self._levels[sheet].add(level)
        self._of_range[sheet, area].append(dependent)

    def reached_from(self, changes: Iterable[Place]) -> set[Place]:
        """Return the changed places, and all that depend on them at any remove."""
        reached = set(changes)
        if not (self._of_cell or self._of_range):
            return reached
        waiting = list(reached)
        searched: set[tuple[_Block, int]] = set()
        hit: set[tuple[Sheet, Area]] = set()
        while waiting:
            sheet, row, column = place = waiting.pop()
            found = list(self._of_cell.get(place, ()))
            for level in self._levels[sheet]:
                block = sheet, level, row >> level
                if block in self._ranges and (block, column) not in searched:
                    searched.add((block, column))
                    for area in self._ranges[block]:
                        if area.left <= column <= area.right and (sheet, area) not in hit:
                            hit.add((sheet, area))
                            found += self._of_range[sheet, area]
            new = set(found) - reached
            reached |= new
            waiting += new
        return reached


class Graph:
    """The links between a workbook's formulas, which are only worked out if they are needed."""

    def __init__(self, formulas: dict[Place, FormulaCell]) -> None:
        self.formulas = formulas
        self.spills = {at for at, formula in formulas.items() if formula.cell.spills}

    def reach(self, changes: Iterable[Place]) -> set[Place]:
        """Return some changed places, and the formulas that refer to them at any remove."""
        reached = set(changes)
        is_all = not reached or reached >= self.formulas.keys()
        return reached if is_all else self._references.reached_from(reached)

    def may_reach(self, changes: Iterable[Place]) -> set[Place]:
        """As `reach`, with the formulas that work out their own references, and so may read those places."""
        reached = self.reach(changes)
        while more := self._searches.reached_from(reached) - reached:
            reached |= self.reach(more)
        return reached

    @cached_property
    def _references(self) -> Dependents:
        dependents = Dependents()
        for place, formula in self.formulas.items():
            for reference in formula.pattern.references:
                dependents.add(reference.sheet, reference.moved_down(formula.rows_down), place)
            for position in formula.cell.array.positions()[1:] if formula.cell.array else ():
                dependents.add(place[0], Area(*place[1:], *place[1:]), (place[0], *position))
        return dependents

    @cached_property
    def _searches(self) -> Dependents:
        dependents = Dependents()
        for place, formula in self.formulas.items():
            for sheet, area in formula.pattern.searched:
                dependents.add(sheet, area, place)
        return dependents


def _blocks(start: int, end: int) -> Iterator[tuple[int, int]]:
    level = 0
    while start < end:
        if start & 1:
            yield level, start
            start += 1
        if end & 1:
            end -= 1
            yield level, end
        start, end, level = start >> 1, end >> 1, level + 1
