"""A sheet's rows, each kept as the text of its XML. As elements, the same cells would take ten times the memory.

A row's text is what stands between `<row r="` and `</row>`, so it starts with a number, which its cells' addresses
repeat. That number is only a label. When rows move it stays, and it is put right on saving.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from lxml import etree

from toolscript_guest.tables.errors import damaged
from toolscript_guest.tables.excel.addresses import Area, Position, column_letters, column_number
from toolscript_guest.tables.excel.references import copied
from toolscript_guest.tables.xlsx.cell import ATTRIBUTE, Cell, attributes_xml
from toolscript_guest.tables.xlsx.package import Element, parse, serialize, tag_of

_ROW_START, _CELL_START = '<row r="', '<c r="'
_CELL = re.compile(r'<c r="([A-Z]+)')
_ADDRESS = re.compile(r'(<c r="[A-Z]+)\d+')
_FORMULA = re.compile(r"<f\b[^>]*?(?:/>|>[^<]*</f>)")
_FORMULA_START = re.compile(r"<f[ />]")
_STYLE = re.compile(r' s="\d+"(?=[^<>]*></?(?:[vfc]|is|row)\b)')
_SPANS = re.compile(r' spans="[^"]*"')
_UTF8 = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:<\?xml (?![^>]*encoding=.(?!utf-8))[^>]*>)?\s*(?=<\w)", re.IGNORECASE
)
_UNUSUAL_SPACING = (("'", "='"), ("\n", '"\n'), ("\t", '"\t'), ("\r", "\r"), ("=", " ="))
_UNUSUAL_TAG = re.compile(r'<(?:[!?]|c(?! r="[A-Z])[\s/>]|row(?! r="\d))')


class Grid:
    """The cells of one sheet.

    Raises:
        TableError: The XML is damaged.
    """

    def __init__(self, xml: bytes) -> None:
        try:
            root, self._rows = _split(xml) or _normalised(xml)
        except (etree.XMLSyntaxError, ValueError) as error:
            raise damaged(error) from None
        self.root = root
        """The sheet's XML apart from its rows."""
        self._root_before = serialize(root)
        self._changed_columns: set[int] = set()
        self._has_moved = self._has_changed_rows = False
        self._formula_rows: set[int] | None = None
        self._arrays: dict[Position, Cell] | None = None
        self._shared: dict[str, tuple[Position, str]] | None = None

    @property
    def rows(self) -> Iterable[int]:
        """The numbers of the rows that the file holds, in no order. Some may have no cells."""
        return self._rows.keys()

    def xml(self) -> bytes | None:
        """Return the whole sheet, or None if it is as it was."""
        is_root_changed = serialize(self.root) != self._root_before
        if not (self.is_changed() or self._has_changed_rows or is_root_changed):
            return None
        self._root_before = b""  # What is stored now differs from the original, even if a change is undone.
        self._update_dimension()
        data = self.root.find("{*}sheetData")
        data.text = marker = "\ue000rows\ue000"
        before, _, after = serialize(self.root).partition(marker.encode())
        data.text = None
        rows = self._rows
        if self._has_moved:
            rows = self._rows = {number: _relabelled(text, number) for number, text in rows.items()}
        elements = _elements(rows)
        if data.prefix:
            elements = (re.sub(r"(</?)(?=\w+[\s/>])", rf"\1{data.prefix}:", xml) for xml in elements)
        return b"".join([before, *map(str.encode, elements), after])

    def _update_dimension(self) -> None:
        if (dimension := self.root.find("{*}dimension[@ref]")) is None or not self._rows:
            return
        area = Area.of(dimension.get("ref"))
        if area.is_cell:  # Some writers always say A1.
            area = self.extent()
        columns = [area.left, area.right, *self._changed_columns]
        dimension.set("ref", str(Area(min(self._rows), min(columns), max(self._rows), max(columns))))

    def extent(self) -> Area:
        """Return the smallest area that holds every cell, blank ones with a style too."""
        filled = {number: text for number, text in self._rows.items() if _CELL_START in text}
        if not filled:
            return Area(1, 1, 1, 1)
        left = min(_column_at(text, text.find(_CELL_START)) for text in filled.values())
        right = max(_column_at(text, text.rfind(_CELL_START)) for text in filled.values())
        return Area(min(filled), left, max(filled), right)

    def get(self, row: int, column: int) -> Cell | None:
        text = self._rows.get(row, "")
        start = text.find(_CELL_START + column_letters(column) + text[: text.find('"') + 1])
        return _cell_at(text, start) if start >= 0 else None

    def put(self, row: int, column: int, cell: Cell) -> None:
        self._rows[row] = _with_cell(self._rows.get(row) or f'{row}">', column, cell)
        self._changed_columns.add(column)
        if self._formula_rows is not None and cell.formula is not None:
            self._formula_rows.add(row)
        if self._arrays is not None:
            self._arrays.pop((row, column), None)
            if cell.formula_attributes and cell.array:
                self._arrays[row, column] = cell

    def move_rows(self, new_number: Callable[[int], int | None]) -> None:
        """Renumber the rows, dropping those that get None."""
        self._rows = {new: text for row, text in self._rows.items() if (new := new_number(row))}
        self._has_moved, self._formula_rows, self._arrays = True, None, None

    def move_columns(self, new_number: Callable[[int], int | None]) -> None:
        """Renumber the columns, which keep their order, dropping those that get None."""

        @cache
        def opening(letters: str) -> str:
            new = new_number(column_number(letters))
            return _CELL_START + column_letters(new) if new else ""

        for number, text in self._rows.items():
            row, *pieces = _CELL.split(text)
            cells = zip(map(opening, pieces[::2]), pieces[1::2], strict=True)
            self._rows[number] = _SPANS.sub("", row) + "".join(start + rest for start, rest in cells if start)
        self._has_moved, self._formula_rows, self._arrays = True, None, None
        self._changed_columns = set(filter(None, map(new_number, self._changed_columns)))
        for dimension in self.root.iterfind("{*}dimension"):
            dimension.set("ref", str(self.extent()))

    def is_changed(self, columns: range | None = None) -> bool:
        """Whether any cell has changed, or any in some columns."""
        return self._has_moved or any(
            columns is None or column in columns for column in self._changed_columns
        )

    def cells_of(self, row: int) -> Iterator[tuple[int, Cell]]:
        """Yield a row's cells, each with its column."""
        text = self._rows.get(row, "")
        for match in _CELL.finditer(text):
            yield column_number(match[1]), _cell_at(text, match.start())

    def filled_columns(self, row: int) -> list[int]:
        return [column for column, cell in self.cells_of(row) if not cell.is_blank]

    def cells_of_type(self, kind: str) -> Iterator[tuple[Position, Cell]]:
        """Yield the cells with a type attribute, such as "e" for an error."""
        mark = f' t="{kind}"'
        for row in [row for row, text in self._rows.items() if mark in text]:
            yield from (
                ((row, at), cell) for at, cell in self.cells_of(row) if cell.attributes.get("t") == kind
            )

    def formulas(self, marked: str = "<f") -> Iterator[tuple[Position, Cell]]:
        """Yield each cell with a formula, as it is stored, from the rows whose XML holds `marked`."""
        if self._formula_rows is None:
            self._formula_rows = {row for row, text in self._rows.items() if "<f" in text}
        for row in sorted(row for row in self._formula_rows if marked in self._rows[row]):
            text = self._rows[row]
            for match in _FORMULA_START.finditer(text):
                start = text.rfind(_CELL_START, 0, match.start())
                yield (row, _column_at(text, start)), _cell_at(text, start)

    def arrays(self) -> list[tuple[Position, Area, Cell]]:
        """Return each array formula's cell, and the area that it fills."""
        if self._arrays is None:
            self._arrays = {position: cell for position, cell in self.formulas(' ref="') if cell.array}
        return [(position, area, cell) for position, cell in self._arrays.items() if (area := cell.array)]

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
        marked = self.formulas(' t="shared"')
        shared = [(at, cell) for at, cell in marked if cell.formula_attributes.get("t") == "shared"]
        # All the texts are worked out first, since the first cell stops being their source once it is changed.
        for position, cell, formula in [(at, cell, self.formula_of(at, cell)) for at, cell in shared]:
            if formula:
                self.put(*position, cell._replace(formula=formula, formula_attributes={}))

    def values_xml(self, columns: Iterable[range], replaced: Mapping[Position, Cell]) -> str:
        """Return the rows' XML for some columns' values, with no styles or formulas, and other cells put in."""
        numbers = set().union(*columns)
        letters = "|".join(map(column_letters, numbers)) if len(numbers) < 100 else "[A-Z]+"
        wanted = re.compile(rf'<c r="(?:{letters})\d+"(?:[^>]*/>|.*?</c>)', re.DOTALL)
        rows = {}
        for number, text in self._rows.items() if numbers else ():
            if cells := "".join(wanted.findall(_relabelled(text, number) if self._has_moved else text)):
                rows[number] = f'{number}">{_FORMULA.sub("", cells) if "<f" in cells else cells}'
        for (number, column), cell in replaced.items():
            rows[number] = _with_cell(rows.get(number) or f'{number}">', column, cell)
        return _STYLE.sub("", "".join(_elements(rows)))

    def row_attributes(self, row: int) -> dict[str, str]:
        """Return a row's height, style and so on."""
        opening = self._rows.get(row, "").partition(">")[0]
        return dict(ATTRIBUTE.findall(opening)) if " " in opening else {}

    def add_row(self, row: int, attributes: Mapping[str, str]) -> None:
        """Add a row with no cells, unless the sheet has that row."""
        self._rows.setdefault(row, _opening(row, attributes))

    def set_row_attributes(self, row: int, attributes: Mapping[str, str]) -> None:
        """Replace a row's height, style and so on."""
        label, _, rest = self._rows.get(row, f'{row}">').partition('"')
        kept = {key: value for key, value in attributes.items() if key != "spans"}
        self._rows[row] = _opening(int(label), kept) + rest.partition(">")[2]
        self._has_changed_rows = True

    def has_hidden_rows(self) -> bool:
        marked = (row for row, text in self._rows.items() if ' hidden="' in text)
        return any(self.row_attributes(row).get("hidden") in ("1", "true") for row in marked)


def _split(xml: bytes) -> tuple[Element, dict[int, str]] | None:
    """Part a sheet into its rows and the rest, if its XML is spelt as nearly all writers spell it."""
    if not (declaration := _UTF8.match(xml)):
        return None
    text, start = xml.decode(), len(declaration[0].decode())
    # Looking for one character is many times as fast, and usually settles it.
    is_spaced = any(
        text.find(key, start) > 0 and text.find(mark, start) > 0 for key, mark in _UNUSUAL_SPACING
    )
    if is_spaced or _UNUSUAL_TAG.search(text, start):
        return None
    before, *texts = text.split(_ROW_START)
    if not texts or not before.endswith("<sheetData>") or "</sheetData>" not in texts[-1]:
        return None
    texts[-1], _, after = texts[-1].partition("</sheetData>")
    rows = {
        int(row[: row.index('"')]): row[:-6] if row.endswith("</row>") else _unclosed(row) for row in texts
    }
    return (parse(f"{before[start:]}</sheetData>{after}"), rows) if len(rows) == len(texts) else None


def _unclosed(row: str) -> str:
    return row.rpartition("</row>")[0] or row.rstrip().removesuffix("/>") + ">"


def _normalised(xml: bytes) -> tuple[Element, dict[int, str]]:
    """Parse a sheet with prefixes, comments, missing addresses and the like, and spell its rows as usual."""
    events = etree.iterparse(
        io.BytesIO(xml), tag="{*}row", remove_comments=True, remove_pis=True, resolve_entities=False
    )
    rows: dict[int, str] = {}
    number = 0
    for _, row in events:
        if tag_of(parent := row.getparent()) != "sheetData":
            continue
        number = int(row.get("r") or number + 1)
        _put_addresses_first(number, row)
        opening, _, cells = etree.tostring(row, encoding="unicode", with_tail=False).partition(">")
        cells = cells[: cells.rfind("<")]
        if row.prefix:
            cells = cells.replace(f"<{row.prefix}:", "<").replace(f"</{row.prefix}:", "</")
        known = {"r", *(f"xmlns:{prefix}" if prefix else "xmlns" for prefix in parent.nsmap)}
        attributes = {key: value for key, value in ATTRIBUTE.findall(opening) if key not in known}
        rows[number] = (rows.get(number) or _opening(number, attributes)) + cells
        row.clear()
        if row.getprevious() is not None:
            del parent[0]
    if (data := events.root.find("{*}sheetData")) is None:
        raise ValueError("a sheet has no cells")
    data.clear()
    return events.root, rows


def _put_addresses_first(number: int, row: Element) -> None:
    """A cell may leave its address out, and then follows the one before it."""
    column = 0
    for cell in row.iterfind("{*}c"):
        column = column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
        if cell.items()[:1] != [("r", address := f"{column_letters(column)}{number}")]:
            others = [(key, value) for key, value in cell.items() if key != "r"]
            cell.attrib.clear()
            cell.attrib.update([("r", address), *others])


def _opening(number: int, attributes: Mapping[str, str]) -> str:
    return f'{number}"{attributes_xml(attributes)}>'


def _elements(rows: Mapping[int, str]) -> Iterator[str]:
    return (f"{_ROW_START}{rows[number]}</row>" for number in sorted(rows))


def _relabelled(text: str, number: int) -> str:
    label, rest = text.split('"', 1)
    if label == (new := str(number)):
        return text
    # Splitting and joining is several times as fast as a substitution with a group in it.
    pieces = _ADDRESS.split(rest)
    pieces[1::2] = [piece + new for piece in pieces[1::2]]
    return f'{new}"{"".join(pieces)}'


def _with_cell(text: str, column: int, cell: Cell) -> str:
    """Return a row's text with one cell replaced, or added in its place."""
    address = column_letters(column) + text[: text.index('"')]
    if (start := text.find(f'{_CELL_START}{address}"')) >= 0:
        end = text.find(_CELL_START, start + 1)
        return text[:start] + cell.xml(address) + (text[end:] if end > 0 else "")
    if " spans=" in text[: (end := text.index(">"))]:  # It says which columns the row has.
        text = _SPANS.sub("", text[:end]) + text[end:]
    last = text.rfind(_CELL_START)
    if last < 0 or _column_at(text, last) < column:
        return text + cell.xml(address)
    start = next(match.start() for match in _CELL.finditer(text) if column_number(match[1]) > column)
    return text[:start] + cell.xml(address) + text[start:]


def _cell_at(text: str, start: int) -> Cell:
    end = text.find(_CELL_START, start + 1)
    return Cell.parse(text[start:end] if end > 0 else text[start:])


def _column_at(text: str, start: int) -> int:
    start += len(_CELL_START)
    return column_number(text[start : text.index('"', start)].rstrip("0123456789"))
