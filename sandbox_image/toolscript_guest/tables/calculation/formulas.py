"""Finding a workbook's formulas, with their names and tables spelt out as the cells that they read."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from toolscript_guest.tables.calculation.computed_references import (
    WHOLE_SHEET,
    indirect_bounds,
    offset_bounds,
)
from toolscript_guest.tables.calculation.translation import Translation, translate
from toolscript_guest.tables.excel.addresses import CORNER, MAX_COLUMNS, MAX_ROWS, Area, Position, quote_sheet
from toolscript_guest.tables.excel.functions import PREFIXES
from toolscript_guest.tables.excel.references import BROKEN, TOKEN, Token, copied, function_name, sheet_of
from toolscript_guest.tables.excel.syntax import (
    Call,
    Expression,
    FormulaSyntaxError,
    calls_in,
    lone_token,
    parse_formula,
)
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

Place = tuple[Sheet, int, int]
"""A sheet, a row and a column."""

_SPILL = re.compile(r"(?:_xlfn\.)?ANCHORARRAY\(([^()]+)\)")
_DEEPEST_NAME = 8


@dataclass(frozen=True, slots=True)
class Reference:
    """Cells that a formula reads, and which of their ends move as it is filled down."""

    sheet: Sheet
    area: Area
    first_row: tuple[int, bool]
    last_row: tuple[int, bool]

    def moved_down(self, rows: int) -> Area:
        one, other = (row + rows * moves for row, moves in (self.first_row, self.last_row))
        return Area(min(one, other), self.area.left, max(one, other), self.area.right)


@dataclass(slots=True)
class Pattern:
    """What is known of a formula. The cells that it is filled down to share this."""

    text: str
    row: int
    last_row: int = MAX_ROWS
    """The last row for which it holds."""
    references: list[Reference] = field(default_factory=list)
    searched: list[tuple[Sheet, Area]] = field(default_factory=list)
    """Where it may read, if it works out its own references, as INDIRECT does."""
    functions: set[str] = field(default_factory=set)
    summed: set[tuple[Sheet, int]] = field(default_factory=set)
    """The columns from which SUMIF and its like take their numbers."""
    is_subtotal: bool = False
    names: set[str] = field(default_factory=set)
    """The defined names that it uses, in lower case."""
    translation: Translation = field(default_factory=Translation)

    @property
    def finds_its_cells(self) -> bool:
        """Whether it may read other cells after a move, as one does that takes a range's cell in its own row."""
        return bool(self.searched) or self.translation.is_for_one_row


class FormulaCell(NamedTuple):
    """A cell with a formula."""

    cell: Cell
    pattern: Pattern
    rows_down: int
    """How far it is below the cell that the pattern was made for."""


def find_formulas(book: Workbook) -> dict[Place, FormulaCell]:
    """Return every formula of a workbook."""
    found = {}
    resolver = _Resolver(book)
    for sheet in book.sheets:
        above: dict[int, Pattern] = {}
        for (row, column), cell in sheet.grid.formulas() if sheet.may_have_formulas else ():
            text, pattern = sheet.grid.formula_of((row, column), cell), above.get(column)
            is_filled_down = pattern and row <= pattern.last_row and not cell.array
            if not (pattern and is_filled_down and copied(pattern.text, row - pattern.row) == text):
                pattern = above[column] = resolver.pattern(text, sheet, (row, column), cell)
            found[sheet, row, column] = FormulaCell(cell, pattern, row - pattern.row)
    return found


class _Resolver:
    """Makes the patterns of one workbook, one at a time."""

    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._last_row = cache(lambda sheet: max(sheet.grid.rows, default=1))
        self._has_hidden_rows = cache(lambda sheet: sheet.grid.has_hidden_rows())
        self._tables = {table.name.lower(): (sheet, table) for sheet in book.sheets for table in sheet.tables}
        tabs = {str(at): entry.get("name").lower() for at, entry in enumerate(book.entries())}
        self._names = {
            (tabs.get(name.get("localSheetId"), ""), name.get("name").lower()): name.text or BROKEN
            for name in book.defined_names()
        }

    def pattern(self, text: str, sheet: Sheet, position: Position, cell: Cell) -> Pattern:
        self._sheet, self._position = sheet, position
        self._pattern = pattern = Pattern(text, position[0])
        self._obstacle = "" if text else "a what-if table"
        resolved = self._resolved(_SPILL.sub(self._spill, text), depth=0)
        try:
            tree = parse_formula(resolved)
        except FormulaSyntaxError:
            tree, self._obstacle = [], self._obstacle or "a formula that doesn't parse"
        if not text or (not tree and not pattern.functions.isdisjoint(("INDIRECT", "OFFSET"))):
            pattern.searched = [(each, WHOLE_SHEET) for each in self._book.sheets]
        calls = list(calls_in(tree))
        measured = [
            argument[0]
            for call in calls
            if call.name == "ROW"
            for argument in call.arguments
            if len(argument) == 1
        ]
        for call in calls:
            self._inspect(call)
            if call not in measured:
                pattern.searched += self._searched(call)
        sheets = {each.sheet for each in pattern.references}
        if ":" in pattern.functions:
            pattern.searched += [(each, self._columns_spanned(each)) for each in sheets]
        if self._obstacle:
            pattern.translation = Translation(obstacle=self._obstacle)
        else:
            data_end = max(map(self._last_row, sheets), default=1)
            pattern.translation = translate(tree, position, cell, data_end)
        if cell.array or pattern.translation.is_for_one_row:
            pattern.last_row = pattern.row
        return pattern

    def _inspect(self, call: Call) -> None:
        """Take note of what a call reads, beyond what its references say."""
        pattern, ranges = self._pattern, [self._range(argument) for argument in call.arguments]
        if call.name == "SUBTOTAL" or (call.name == "AGGREGATE" and any(ranges[2:3])):
            pattern.is_subtotal = True
            if any(self._has_hidden_rows(each.sheet) for each in pattern.references):
                self._refused(f"{call.name} on a sheet with hidden rows")
        elif call.name in ("AVERAGEIF", "SUMIF") and len(ranges) == 3 and ranges[0] and ranges[2]:
            # It adds as many cells as it tests, however few its last argument names.
            (_, tested), (sheet, added) = ranges[0], ranges[2]
            columns = range(added.left, added.left + len(tested.columns))
            pattern.summed |= {(sheet, column) for column in columns}
            if (len(tested.rows), columns) != (len(added.rows), added.columns):
                whole = Area(1, columns[0], MAX_ROWS, columns[-1])
                pattern.references.append(Reference(sheet, whole, (1, False), (MAX_ROWS, False)))
        elif call.name in ("AVERAGEIFS", "MAXIFS", "MINIFS", "SUMIFS") and ranges and ranges[0]:
            pattern.summed |= {(ranges[0][0], column) for column in ranges[0][1].columns}

    def _searched(self, call: Call) -> list[tuple[Sheet, Area]]:
        if call.name == "INDIRECT":
            return [(sheet, indirect_bounds(call)) for sheet in self._book.sheets]
        if call.name != "OFFSET" or not call.arguments:
            return []
        if not (base := self._range(call.arguments[0])):
            return [(sheet, WHOLE_SHEET) for sheet in self._book.sheets]
        bounds = offset_bounds(call, base[1])
        if (
            len(bounds.columns) < MAX_COLUMNS
        ):  # Without its rows, it holds wherever the formula is filled down.
            return [(base[0], bounds._replace(top=1, bottom=MAX_ROWS))]
        self._pattern.last_row = self._pattern.row
        return [(base[0], bounds)]

    def _range(self, argument: Expression) -> tuple[Sheet, Area] | None:
        token = lone_token(argument)
        sheet = self._book.find(sheet_of(token) or self._sheet.name) if token and token["area"] else None
        return (sheet, Area.of(token["area"])) if token and sheet else None

    def _columns_spanned(self, sheet: Sheet) -> Area:
        areas = [each.area for each in self._pattern.references if each.sheet is sheet]
        return Area(1, min(area.left for area in areas), MAX_ROWS, max(area.right for area in areas))

    def _resolved(self, formula: str, depth: int) -> str:
        return TOKEN.sub(lambda token: self._token(token, depth), formula)

    def _token(self, token: Token, depth: int) -> str:
        if token["sign"] == ":":
            self._pattern.functions.add(":")
        if token["sign"] or token["number"] or token["text"]:
            return token[0]
        if token["sheet"] and "[" in sheet_of(token):
            return self._refused("a link to another workbook")
        if token["spill"]:
            return self._refused(f"{token[0]}, which a file must spell with _xlfn.ANCHORARRAY")
        if token["error"]:
            return token["error"]
        if token["function"]:
            name = function_name(token)
            self._pattern.functions.add(name)
            if name in PREFIXES and not token[0].lower().startswith("_xl"):
                self._refused(f"{name} without its prefix {PREFIXES[name]}, which Formula adds")
            return token[0] if name.startswith("_XLPM.") else f"{name}("
        return self._area(sheet_of(token), token["area"]) if token["area"] else self._named(token, depth)

    def _refused(self, obstacle: str) -> str:
        """Take note that the formula can't be calculated, and return a stand-in for the token at fault."""
        self._obstacle = obstacle
        return BROKEN

    def _area(self, sheet_name: str, address: str) -> str:
        first, _, last = (sheet_name or self._sheet.name).partition(":")
        ends = [self._book.find(name) for name in (first, last or first)]
        if not (ends[0] and ends[1]):
            return self._refused(f"the missing sheet {sheet_name!r}")
        start, end = sorted(map(self._book.sheets.index, (ends[0], ends[1])))
        area, sheets = Area.of(address), self._book.sheets[start : end + 1]
        rows = [(int(digits), not mark) for *_, mark, digits in CORNER.findall(address) if digits]
        rows = rows or [(1, False), (MAX_ROWS, False)]
        self._pattern.references += [Reference(sheet, area, rows[0], rows[-1]) for sheet in sheets]
        prefixes = [f"{quote_sheet(sheet.name)}!" if sheet_name else "" for sheet in sheets]
        return ",".join(prefix + address.upper() for prefix in prefixes)

    def _spill(self, call: re.Match[str]) -> str:
        """Return the cells that `A1#` stands for now. If they change, the formula is resolved again."""
        sheet, area = self._range(list(TOKEN.finditer(call[1]))) or (None, None)
        cell = sheet.grid.get(area.top, area.left) if sheet and area else None
        if not (sheet and cell and cell.spills and cell.array):
            return self._refused("# after a cell that doesn't spill")
        self._pattern.last_row = self._pattern.row
        return f"{quote_sheet(sheet.name)}!{cell.array.absolute()}"

    def _named(self, token: Token, depth: int) -> str:
        name = (token["name"] or token["table"] or "").lower()
        if name in ("true", "false") or name.startswith("_xlpm."):
            return token[0]
        if name in self._tables or not name:
            return self._table_area(token, name)
        scope = (sheet_of(token) or self._sheet.name).lower()
        definition = self._names.get((scope, name)) or self._names.get(("", name))
        if definition is None or depth > _DEEPEST_NAME:
            return self._refused(f"the unknown name {token[0][:40]}")
        self._pattern.names.add(name)
        if copied(definition, 1) != definition:
            self._pattern.last_row = self._pattern.row
        # A name's relative references are written as seen from A1.
        definition = copied(definition, self._position[0] - 1, self._position[1] - 1)
        text = self._resolved(_SPILL.sub(self._spill, definition), depth + 1)
        return text if TOKEN.fullmatch(text) else f"({text})"

    def _table_area(self, token: Token, name: str) -> str:
        around = ((self._sheet, table) for table in self._sheet.tables if table.area.holds(*self._position))
        sheet, table = self._tables.get(name) or next(around, (None, None))
        area = table and table.part(token["columns"] or "", self._position[0])
        if not (sheet and table and area):
            return self._refused(f"the table reference {token[0][:40]}")
        if "#this row" not in token[0].lower():
            return self._area(sheet.name, area.absolute())
        self._pattern.last_row = min(self._pattern.last_row, table.body.bottom)
        return self._area(sheet.name, str(area))
