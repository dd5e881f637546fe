"""A sheet's rows.

Each is kept as one string of the XML that lxml writes for it, which is regular enough to search.
As elements, the same cells would take ten times the memory.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from lxml import etree

from toolscript_guest.tables.errors import damaged
from toolscript_guest.tables.excel.addresses import Area, Position, cell_name, column_letters, column_number
from toolscript_guest.tables.excel.references import copied
from toolscript_guest.tables.xlsx.cell import ATTRIBUTE, ROW, Cell
from toolscript_guest.tables.xlsx.package import Element, serialize, tag_of

_CELL_START = '<c r="'
_CELL = re.compile(rf'<c r="([A-Z]+){ROW}"')
_ADDRESSED = re.compile(r'<c\b([^>]*?) r="([A-Z]+)\d+"')
_LEADING_ADDRESS = re.compile(r'(<c r="[A-Z]+)\d+')
_FORMULA = re.compile(r"<f\b[^>]*?(?:/>|>[^<]*</f>)")
_STYLE = re.compile(r' s="\d+"(?=[^<>]*>)')
_FORMULA_START = re.compile(r"<f[ />]")


class Grid:
    def __init__(self, xml: bytes) -> None:
        self.rows: dict[int, str] = {}
        self.row_attributes: dict[int, str] = {}
        self._changed_columns: set[int] = set()
        self._has_moved = False
        self._arrays: dict[Position, Cell] | None = None
        self._shared: dict[str, tuple[Position, str]] | None = None
        try:
            self.root = self._load(xml)
            """The sheet's XML apart from its rows."""
        except (etree.XMLSyntaxError, ValueError) as error:
            raise damaged(error) from None
        self._root_before = serialize(self.root)

    def _load(self, xml: bytes) -> Element:
        events = etree.iterparse(
            io.BytesIO(xml), tag="{*}row", remove_comments=True, remove_pis=True, resolve_entities=False
        )
        number = 0
        for _, row in events:
            parent = row.getparent()
            if tag_of(parent) == "sheetData":
                number = int(row.get("r") or number + 1)
                self._keep(number, row)
                row.clear()
                if row.getprevious() is not None:
                    del parent[0]
        if (data := events.root.find("{*}sheetData")) is None:
            raise ValueError("a sheet has no cells")
        data.clear()
        return events.root

    def _keep(self, number: int, row: Element) -> None:
        opening, _, cells = etree.tostring(row, encoding="unicode", with_tail=False).partition(">")
        cells = cells[: cells.rfind("<")]
        if row.prefix:
            cells = cells.replace(f"<{row.prefix}:", "<").replace(f"</{row.prefix}:", "</")
        if cells.count(_CELL_START) == len(row):
            # Splitting and joining is several times as fast as a substitution with a group in it.
            pieces = _LEADING_ADDRESS.split(cells)
            pieces[1::2] = [piece + ROW for piece in pieces[1::2]]
            cells = "".join(pieces)
        elif _add_missing_addresses(number, row):
            return self._keep(number, row)
        else:
            cells = _ADDRESSED.sub(rf'<c r="\2{ROW}"\1', cells)
        inherited = {f"xmlns:{prefix}" if prefix else "xmlns" for prefix in row.getparent().nsmap}
        attributes = [
            pair for pair in ATTRIBUTE.findall(opening) if pair[0] not in {"r", "spans", *inherited}
        ]
        self.rows[number] = self.rows.get(number, "") + cells
        self.row_attributes[number] = "".join(f' {key}="{value}"' for key, value in attributes)
        return None

    def xml(self) -> bytes | None:
        """Return the whole sheet, or None if it is as it was."""
        if not self.is_changed() and serialize(self.root) == self._root_before:
            return None
        if (dimension := self.root.find("{*}dimension")) is not None:
            dimension.set("ref", str(self.extent()))
        data = self.root.find("{*}sheetData")
        data.text = marker = "\ue000rows\ue000"
        before, _, after = serialize(self.root).partition(marker.encode())
        data.text = None
        rows = (self.row_xml(number, self.rows[number]) for number in sorted(self.rows))
        if data.prefix:
            rows = (re.sub(r"(</?)(?=\w+[\s/>])", rf"\1{data.prefix}:", row) for row in rows)
        return b"".join([before, *(row.encode() for row in rows), after])

    def row_xml(self, number: int, cells: str) -> str:
        return (
            f'<row r="{number}"{self.row_attributes.get(number, "")}>{cells.replace(ROW, str(number))}</row>'
        )

    def extent(self) -> Area:
        """Return the smallest area that holds every cell, blank ones with a style too."""
        filled = {number: cells for number, cells in self.rows.items() if _CELL_START in cells}
        if not filled:
            return Area(1, 1, 1, 1)
        left = min(_column_at(cells, cells.find(_CELL_START)) for cells in filled.values())
        right = max(_column_at(cells, cells.rfind(_CELL_START)) for cells in filled.values())
        return Area(min(filled), left, max(filled), right)

    def get(self, row: int, column: int) -> Cell | None:
        cells = self.rows.get(row, "")
        start = cells.find(f'{_CELL_START}{column_letters(column)}{ROW}"')
        return None if start < 0 else Cell.parse(cells[start : _end_of(cells, start)])

    def put(self, row: int, column: int, cell: Cell) -> None:
        self.rows[row] = with_cell(self.rows.get(row, ""), column, cell)
        self._changed_columns.add(column)
        if self._arrays is not None:
            self._arrays.pop((row, column), None)
            if cell.array:
                self._arrays[row, column] = cell

    def move_rows(self, new_number: Callable[[int], int | None]) -> None:
        """Renumber the rows, dropping those that get None."""
        self.rows = {new: cells for row, cells in self.rows.items() if (new := new_number(row))}
        self.row_attributes = {
            new: xml for row, xml in self.row_attributes.items() if (new := new_number(row))
        }
        self._has_moved, self._arrays = True, None

    def is_changed(self, columns: range | None = None) -> bool:
        return self._has_moved or any(
            columns is None or column in columns for column in self._changed_columns
        )

    def arrays(self) -> list[tuple[Position, Area, Cell]]:
        """Return each array formula's cell, and the area that it fills."""
        if self._arrays is None:
            self._arrays = {position: cell for position, cell in self.formulas(' ref="') if cell.array}
        return [(position, area, cell) for position, cell in self._arrays.items() if (area := cell.array)]

    def cells_of(self, row: int) -> Iterator[tuple[int, Cell]]:
        cells = self.rows.get(row, "")
        for match in _CELL.finditer(cells):
            yield column_number(match[1]), Cell.parse(cells[match.start() : _end_of(cells, match.start())])

    def filled_columns(self, row: int) -> list[int]:
        return [column for column, cell in self.cells_of(row) if not cell.is_blank]

    def formulas(self, marked: str = "<f") -> Iterator[tuple[Position, Cell]]:
        """Yield each cell with a formula, as it is stored, from the rows whose XML holds `marked`."""
        for row, cells in list(self.rows.items()):
            if marked in cells:
                for match in _FORMULA_START.finditer(cells):
                    start = cells.rfind(_CELL_START, 0, match.start())
                    yield (row, _column_at(cells, start)), Cell.parse(cells[start : _end_of(cells, start)])

    def formula_of(self, position: Position, cell: Cell) -> str:
        """Return a cell's own formula, also where the file shares one text among many cells."""
        if cell.formula or cell.formula_attributes.get("t") != "shared":
            return cell.formula or ""
        if self._shared is None:
            self._shared = {
                first.formula_attributes["si"]: (at, first.formula)
                for at, first in self.formulas(' t="shared"')
                if first.formula and "si" in first.formula_attributes
            }
        if (shared := self._shared.get(cell.formula_attributes.get("si", ""))) is None:
            return ""
        (row, column), formula = shared
        return copied(formula, position[0] - row, position[1] - column)

    def unshare_formulas(self) -> None:
        """Give each cell its own text, before the cell that holds a shared one moves or changes."""
        shared = (
            each for each in self.formulas(' t="shared"') if each[1].formula_attributes.get("t") == "shared"
        )
        # All the texts are worked out first, since the first cell stops being their source once it is changed.
        for position, cell, formula in [(at, cell, self.formula_of(at, cell)) for at, cell in shared]:
            if formula:
                self.put(*position, replace(cell, formula=formula, formula_attributes={}))

    def cells_of_type(self, kind: str) -> Iterator[tuple[Position, Cell]]:
        """Yield the cells with a type attribute, such as "e" for an error."""
        for row in [row for row, cells in self.rows.items() if f' t="{kind}"' in cells]:
            yield from (
                ((row, at), cell) for at, cell in self.cells_of(row) if cell.attributes.get("t") == kind
            )

    def constants_xml(self, columns: Iterable[range], replaced: Mapping[Position, Cell]) -> str:
        """Return the XML of some columns' values, with no styles or formulas, and with other cells put in."""
        numbers = set().union(*columns)
        letters = "|".join(map(column_letters, numbers)) if len(numbers) < 100 else "[A-Z]+"
        wanted = re.compile(rf'<c r="(?:{letters}){ROW}"(?:[^>]*/>|.*?</c>)', re.DOTALL)
        rows = (
            {number: "".join(wanted.findall(cells)) for number, cells in self.rows.items()} if numbers else {}
        )
        for number, cells in rows.items():
            if "<f" in cells:
                rows[number] = _FORMULA.sub("", cells)
        for (number, column), cell in replaced.items():
            rows[number] = with_cell(rows.get(number, ""), column, cell)
        xml = "".join(
            [f'<row r="{at}">{rows[at].replace(ROW, str(at))}</row>' for at in sorted(rows) if rows[at]]
        )
        return _STYLE.sub("", xml)

    def row_attribute(self, row: int, name: str) -> str | None:
        attributes = self.row_attributes.get(row, "")
        return dict(ATTRIBUTE.findall(attributes)).get(name) if f' {name}="' in attributes else None

    def has_hidden_rows(self) -> bool:
        return any(self.row_attribute(row, "hidden") in ("1", "true") for row in self.row_attributes)


def with_cell(cells: str, column: int, cell: Cell) -> str:
    """Return a row's XML with one cell replaced, or added in its place."""
    start = cells.find(f'{_CELL_START}{column_letters(column)}{ROW}"')
    if start >= 0:
        return cells[:start] + cell.xml(column) + cells[_end_of(cells, start) :]
    last = cells.rfind(_CELL_START)
    if last < 0 or _column_at(cells, last) < column:
        return cells + cell.xml(column)
    start = next(match.start() for match in _CELL.finditer(cells) if column_number(match[1]) > column)
    return cells[:start] + cell.xml(column) + cells[start:]


def _end_of(cells: str, start: int) -> int:
    end = cells.find(_CELL_START, start + 1)
    return len(cells) if end < 0 else end


def _column_at(cells: str, start: int) -> int:
    return column_number(cells[start + len(_CELL_START) : cells.index(ROW, start)])


def _add_missing_addresses(number: int, row: Element) -> bool:
    """A cell may leave its address out, and then follows the one before it."""
    column, added = 0, False
    for cell in row.iterfind("{*}c"):
        column = Area.of(cell.get("r")).left if cell.get("r") else column + 1
        if not cell.get("r"):
            cell.set("r", cell_name(number, column))
            added = True
    return added
