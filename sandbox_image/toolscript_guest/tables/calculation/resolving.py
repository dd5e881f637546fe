"""What a formula reads, and its text in the plain terms that the engine handles well."""

import re
from dataclasses import dataclass, field

from toolscript_guest.tables.calculation.adapting import BeyondEngineError, adapted
from toolscript_guest.tables.calculation.engine import knows_function
from toolscript_guest.tables.excel.addresses import AREA_PATTERN, MAX_ROWS, Area, Position, quote_sheet
from toolscript_guest.tables.excel.references import (
    BROKEN,
    TOKEN,
    Token,
    copied,
    function_name,
    rewrite_areas,
    sheet_of,
)
from toolscript_guest.tables.xlsx.sheet import ExcelTable, Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_READ_ANYWHERE = frozenset({"INDIRECT", "OFFSET", "ANCHORARRAY"})
_SKIP_HIDDEN_ROWS = frozenset({"SUBTOTAL", "AGGREGATE"})
_NEED_THE_FILE = frozenset({"CELL", "FORMULATEXT", "INFO", "ISFORMULA", "SHEET", "SHEETS"})
_SPECIFIER = re.compile(r"\[((?:'.|[^\[\]'])*)\]")
_SHEET = r"(?:(?:'(?:[^']|'')+'|[\w.]+)!)?"
_CRITERION = r'(?:[^,()"]|"[^"]*"|\([^()]*\))*'
_SUMIF = re.compile(
    rf"((?:SUM|AVERAGE)IF\({_SHEET}({AREA_PATTERN}),{_CRITERION},\s*{_SHEET})({AREA_PATTERN})\)"
)
_DEEPEST_NAME = 8


@dataclass(slots=True)
class Resolved:
    text: str = ""
    areas: list[tuple[Sheet, Area]] = field(default_factory=list)
    obstacle: str = ""
    """Why the engine can't calculate it, if it can't."""
    reads_anywhere: bool = False
    """It works out which cells to read, so any edit may reach it."""
    is_subtotal: bool = False
    uses_broken_name: bool = False


class Resolver:
    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._sheets = {sheet.name.lower(): sheet for sheet in book.sheets}
        self._tables = {table.name.lower(): (sheet, table) for sheet in book.sheets for table in sheet.tables}
        tabs = {str(at): entry.get("name").lower() for at, entry in enumerate(book.entries())}
        self._names = {
            (tabs.get(name.get("localSheetId"), ""), name.get("name").lower()): name.text or BROKEN
            for name in book.defined_names()
        }
        self._hides_rows: dict[Sheet, bool] = {}

    def resolve(self, formula: str, sheet: Sheet, position: Position, is_array: bool) -> Resolved:
        found = Resolved(obstacle="" if formula else "a what-if table")
        found.text = self._text(_SUMIF.sub(_in_full, formula), _Context(sheet, position, found))
        if is_array or "SUMPRODUCT" in found.text.upper():
            found.text = _with_columns_cut(found)
        try:
            found.text = adapted(found.text, position[0], is_array)
        except BeyondEngineError as error:
            found.obstacle = found.obstacle or str(error)
        if found.is_subtotal and any(self._has_hidden_rows(source) for source, _ in found.areas):
            found.obstacle = "SUBTOTAL over hidden rows"
        return found

    def _has_hidden_rows(self, sheet: Sheet) -> bool:
        if sheet not in self._hides_rows:
            self._hides_rows[sheet] = sheet.grid.has_hidden_rows()
        return self._hides_rows[sheet]

    def _text(self, formula: str, context: "_Context") -> str:
        return TOKEN.sub(lambda token: self._token(token, context), formula)

    def _token(self, token: Token, context: "_Context") -> str:
        found = context.found
        if token["sign"] or token["number"] or token["text"]:
            found.reads_anywhere |= token[0] == ":"
            return token[0]
        if token["sheet"] and "[" in sheet_of(token):
            found.obstacle = "a link to another workbook"
            return token[0]
        if token["error"]:
            return token["error"]
        if token["function"]:
            _note_function(token, found)
            return token[0]
        return self._area(token, context) if token["area"] else self._named(token, context)

    def _area(self, token: Token, context: "_Context") -> str:
        area = Area.of(token["area"])
        if not token["sheet"]:
            context.found.areas.append((context.sheet, area))
            return token[0]
        first, _, last = sheet_of(token).lower().partition(":")
        if first not in self._sheets or (last or first) not in self._sheets:
            context.found.obstacle = f"the missing sheet {sheet_of(token)!r}"
            return token[0]
        sheets = [self._sheets[first]]
        if last:
            start, end = sorted(self._book.sheets.index(self._sheets[name]) for name in (first, last))
            sheets = self._book.sheets[start : end + 1]
        context.found.areas += [(sheet, area) for sheet in sheets]
        return ",".join(f"{quote_sheet(sheet.name)}!{token['area']}" for sheet in sheets)

    def _named(self, token: Token, context: "_Context") -> str:
        name = (token["name"] or token["table"] or "").lower()
        if name in ("true", "false") or name.startswith("_xlpm."):
            return token[0]
        if name in self._tables or not name:
            return self._table_area(token, name, context)
        scope = (sheet_of(token) or context.sheet.name).lower()
        definition = self._names.get((scope, name)) or self._names.get(("", name))
        if definition is None or context.depth > _DEEPEST_NAME:
            context.found.obstacle = f"the unknown name {token[0][:40]}"
            return token[0]
        context.found.uses_broken_name |= name in self._book.broken_names
        # A name's relative references are written as seen from A1.
        definition = copied(definition, context.position[0] - 1, context.position[1] - 1)
        text = self._text(
            definition, _Context(context.sheet, context.position, context.found, context.depth + 1)
        )
        return text if TOKEN.fullmatch(text) else f"({text})"

    def _table_area(self, token: Token, name: str, context: "_Context") -> str:
        around = ((context.sheet, t) for t in context.sheet.tables if t.area.holds(*context.position))
        sheet, table = self._tables.get(name) or next(around, (None, None))
        area = table and _part_of_table(table, token["columns"] or "", context.position[0])
        if not (sheet and area):
            context.found.obstacle = f"the table reference {token[0][:40]}"
            return token[0]
        context.found.areas.append((sheet, area))
        return f"{quote_sheet(sheet.name)}!{area}"


@dataclass(frozen=True, slots=True)
class _Context:
    sheet: Sheet
    position: Position
    found: Resolved
    depth: int = 0


def _in_full(call: re.Match[str]) -> str:
    """SUMIF adds as many cells as it tests, however few its last argument names."""
    tested, added = Area.of(call[2]), Area.of(call[3])
    bottom, right = min(added.top + len(tested.rows) - 1, MAX_ROWS), added.left + len(tested.columns) - 1
    full = added._replace(bottom=bottom, right=right)
    return call[0] if full == added else f"{call[1]}{full})"


def _with_columns_cut(found: Resolved) -> str:
    """The engine ends each whole column at its own last cell, so that two of them wouldn't line up."""
    sheets = [sheet for sheet, area in found.areas if len(area.rows) == MAX_ROWS]
    if len(sheets) < 2:
        return found.text
    last = max(max(sheet.grid.rows, default=1) for sheet in set(sheets))

    def cut(token: Token) -> str:
        area = Area.of(token["area"])
        return str(area._replace(bottom=max(last, 2))) if len(area.rows) == MAX_ROWS else token["area"]

    return rewrite_areas(found.text, cut)


def _note_function(token: Token, found: Resolved) -> None:
    name = function_name(token)
    found.reads_anywhere |= name in _READ_ANYWHERE
    found.is_subtotal |= name in _SKIP_HIDDEN_ROWS
    is_opaque = name in _NEED_THE_FILE or (name == "INDIRECT" and "[" in token.string)
    if is_opaque or not (name.startswith("_XLPM.") or knows_function(name)):
        found.obstacle = f"the function {name[:40]}"


def _part_of_table(table: ExcelTable, specifiers: str, row: int) -> Area | None:
    whole, body = table.area, table.body
    parts = {
        "#all": whole.rows,
        "#data": body.rows,
        "#headers": range(whole.top, body.top),
        "#totals": range(body.bottom + 1, whole.bottom + 1),
        "#this row": range(row, row + (row in body.rows)),
    }
    items = [item.lower() for item in _SPECIFIER.findall(specifiers) if item]
    spans = [parts[item] for item in items if item in parts] or [body.rows]
    wanted = [re.sub("'(.)", r"\1", item) for item in items if item not in parts]
    names = [name.lower() for name in table.column_names]
    if not all(spans) or not set(wanted) <= set(names):
        return None
    columns = [whole.left + names.index(name) for name in wanted] or [whole.left, whole.right]
    return Area(min(span[0] for span in spans), min(columns), max(span[-1] for span in spans), max(columns))
