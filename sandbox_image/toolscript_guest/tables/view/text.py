"""A workbook as text that fits a summary: a grid for each sheet, and then its features."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, zip_longest

from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, MAX_ROWS, Area, column_letters
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.view.cells import as_typed, cell_value, value_text
from toolscript_guest.tables.view.features import features
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

MOST_BYTES = 5000
NO_VALUE = "(not calculated)"

_LEAST_FOR_A_SHEET = 600
_MOST_ROWS = 100
"""Unless a range was asked for."""
_MOST_COLUMNS = 40
_MOST_IN_A_GRID = 12
"""With more columns, each value carries its letter, since nobody can count that many bars."""
_HEAD, _TAIL, _MOST_UNUSUAL = 1000, 50, 20
"""Of a longer sheet, only these rows are taken apart."""
_AMBIGUOUS = re.compile(
    r"^$|^[\s=#\"]|\s$|[|\n\r\t\xa0]|^[-+$(]?[\d.,/: -]+[%)]?$|^(?i:true|false)$"
    r"|^\d\d?[- ][A-Za-z]{3}[- ]\d+$"
)
_CONTENT = re.compile(rb"(<v>|<t>|<t [^>]*>)[^<]+")


def describe(book: Workbook, sheet: str | int | None = None, cells: str | None = None) -> str:
    """Return some cells, a sheet or all the sheets as text, in about MOST_BYTES at most."""
    area = Area(1, 1, MAX_ROWS, MAX_COLUMNS) if cells is None else Area.checked(cells)
    chosen = book.sheets if sheet is None and cells is None else [book.sheet(sheet or 0)]
    most = MOST_BYTES // _LEAST_FOR_A_SHEET
    names = [
        f"{name.get('name')} {as_typed(name.text or '')}"
        for name in book.defined_names()
        if not name.get("hidden") and not name.get("name").startswith("_xl")
    ]
    ending = [_line("Names", names, 300)] if names else []
    if chosen[most:]:
        ending.append(_line("More sheets (pass sheet=)", [each.name for each in chosen[most:]], 400))
    views = [_SheetView(book, each, area) for each in chosen[:most]]
    room, texts = MOST_BYTES - sum(map(len, ending)), {}
    # What a short sheet leaves over goes to the longer ones.
    for done, view in enumerate(sorted(views, key=lambda view: len(view.text(MOST_BYTES)))):
        texts[view] = view.text(room // (len(views) - done))
        room -= len(texts[view].encode()) + 2
    return "\n\n".join([*(texts[view] for view in views), *ending])


class _SheetView:
    """An area of one sheet, which can be spelt out in more or less room."""

    def __init__(self, book: Workbook, sheet: Sheet, area: Area) -> None:
        self._book, self._sheet, self._area = book, sheet, area
        rows = sorted(row for row in sheet.grid.rows if area.top <= row <= area.bottom)
        # Formats often run on far below the data.
        while len(rows) > _HEAD and not sheet.grid.filled_columns(rows[-1]):
            rows.pop()
        self._unusual = _unusual_rows(sheet, area)
        read = sorted({*rows[:_HEAD], *self._unusual, *rows[-_TAIL:]})
        self._is_sampled = len(read) < len(rows)
        cells = {
            row: {at: cell for at, cell in sheet.grid.cells_of(row) if area.left <= at <= area.right}
            for row in read
        }
        filled = ((row, {at: c for at, c in each.items() if not c.is_blank}) for row, each in cells.items())
        self._rows = {row: each for row, each in filled if each}
        self._columns = sorted({column for each in self._rows.values() for column in each})
        following = dict(pairwise(rows))
        self._skips = {row: after for row, after in pairwise(read) if following.get(row, after) != after}
        """For a row that is followed by some that weren't read, the next that was."""
        self._features = features(book, sheet, area, cells, lambda row: self._skips.get(row, row + 1))

    def text(self, room: int) -> str:
        title = f"Sheet {json.dumps(self._sheet.name, ensure_ascii=False)}"
        title += " (hidden)" * (self._sheet.entry.get("state", "visible") != "visible")
        if self._rows:
            title += f" {Area(min(self._rows), self._columns[0], max(self._rows), self._columns[-1])}"
        else:
            title += ": no values"
        notes = list(self._notes(room // 2))
        return "\n".join(
            [title, *self._grid(room - sum(len(line.encode()) + 1 for line in (title, *notes))), *notes]
        )

    def _notes(self, room: int) -> Iterator[str]:
        for heading, phrases in self._features.items():
            if room > 0:
                line = _line(heading, phrases, room * 2 // 3 if heading == "Formulas" else room // 3)
                room -= len(line)
                yield line
        if self._is_sampled and self._features.keys() & {"Formulas", "Formats"}:
            yield f"Past the first {_HEAD:,} rows, formulas and formats are from the last and the unusual rows."

    def _grid(self, room: int) -> Iterator[str]:
        if not self._rows:
            return
        columns = self._columns[: min(_MOST_COLUMNS, max(room // 40, 6))]
        longest = max(80, room // len(self._rows))
        lines: dict[int, str] = {}
        room -= 150 + 3 * len(columns)
        for row in self._by_interest():
            line = self._row(row, columns, longest)
            if (room := room - len(line.encode()) - 1) < 0 and len(lines) > 1:
                break
            lines[row] = line
        if len(columns) <= _MOST_IN_A_GRID:
            yield "|".join(["row", *map(column_letters, columns)])
        following = dict(pairwise(self._rows))
        for row, after in pairwise([*sorted(lines), 0]):
            yield lines[row]
            if following.get(row, 0) != after or row in self._skips:
                yield f"… rows {row + 1}-{after - 1 if after else max(self._rows)} not shown"
        if rest := self._columns[len(columns) :]:
            yield f"… columns {column_letters(rest[0])}-{column_letters(rest[-1])} not shown: pass cells="

    def _by_interest(self) -> Iterable[int]:
        rows = list(self._rows)
        unusual = [row for row in self._unusual if row in self._rows and row not in rows[:8]]
        mixed = chain.from_iterable(zip_longest(rows[3:], unusual[:8], rows[:-4:-1]))
        ordered = list(dict.fromkeys([*rows[:3], *filter(None, mixed)]))
        return ordered[:_MOST_ROWS] if self._area.bottom == MAX_ROWS else ordered

    def _row(self, row: int, columns: list[int], longest: int) -> str:
        cells = self._rows[row]
        texts = {at: self._value(cells[at], longest) for at in columns if at in cells}
        if len(columns) > _MOST_IN_A_GRID:
            return "|".join([str(row), *(f"{column_letters(at)}:{text}" for at, text in texts.items())])
        return "|".join([str(row), *(texts.get(at, "") for at in columns if at <= max(texts, default=0))])

    def _value(self, cell: Cell, longest: int) -> str:
        """Text is quoted where it could pass for something else, or has spaces that don't show."""
        value = cell_value(self._book, cell)
        if value is None:
            return NO_VALUE
        text = _cut(value_text(value), longest)
        if isinstance(value, str) and not isinstance(value, CellError) and _AMBIGUOUS.search(text):
            return json.dumps(text, ensure_ascii=False).replace("\xa0", "\\u00a0")
        return text


def _unusual_rows(sheet: Sheet, area: Area) -> list[int]:
    """Return rows whose kinds of cell few others share, such as totals, errors and typed-over formulas.

    Without its values and digits, a row's XML says which cells it has, their types and their formulas.
    """
    sheet.store()
    prefix = f"{sheet.grid.root.prefix}:" if sheet.grid.root.prefix else ""
    xml = sheet.package.read(sheet.part).translate(None, b"0123456789.-")
    xml = xml[: xml.rfind(f"</{prefix}sheetData>".encode())]
    if b'tr"' in xml:  # Cells of the types "str" and "inlineStr" hold their own text.
        xml = _CONTENT.sub(b"", xml)
    shapes, rows = xml.split(f"<{prefix}row".encode())[1:], sorted(sheet.grid.rows)
    if len(shapes) != len(rows):
        return []
    counts = Counter(shapes)
    rare = [
        (counts[shape], row)
        for row, shape in zip(rows, shapes, strict=True)
        if counts[shape] * 20 <= len(rows) and area.top <= row <= area.bottom
    ]
    return [row for _, row in sorted(rare)[:_MOST_UNUSUAL]]


def _line(heading: str, phrases: list[str], room: int) -> str:
    """As many of the phrases as fit, and at least the start of one."""
    shown: list[str] = []
    for phrase in phrases:
        if shown and len(phrase) > room:
            break
        shown.append(_cut(phrase.replace("\n", " "), max(room, 80)))
        room -= len(shown[-1]) + 2
    more = f"; and {len(phrases) - len(shown):,} more" if len(shown) < len(phrases) else ""
    return f"{heading}: {'; '.join(shown)}{more}"


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else (text[:longest].rpartition(" ")[0] or text[:longest]) + "…"
