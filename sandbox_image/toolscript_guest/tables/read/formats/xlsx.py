"""xlsx and xlsm workbooks, read in one pass with each cell's value, format and formula."""

import posixpath
import re
import tempfile
import zipfile
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.tables.errors import TableError, damaged
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, Area, Position, column_letters
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.read.formats.number_formats import BUILT_IN, as_shown, shown_units
from toolscript_guest.tables.read.formats.tags import Tags, pieces, unescaped
from toolscript_guest.tables.read.grid import Column, Grid, Stored
from toolscript_guest.tables.read.sheet import HIDDEN_CELLS, Sheet, SheetEntry
from toolscript_guest.tables.read.source import Source, damage_explained
from toolscript_guest.tables.text.shapes import Texts, buffers_of, null_unless
from toolscript_guest.tables.xlsx.package import parse, relation_id

_ATTRIBUTE = re.compile(r"""\s([st])\s*=\s*["']([^"']*)""")
_HIDDEN = r"""\shidden=["'](1|true)"""
_MERGE = re.compile(rb"""<mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_SUM = re.compile(r"(?i)=\+?(?:SUM\(|SUBTOTAL\((?:9|109), ?)\$?([A-Z]+)\$?\d+:\$?\1\$?(\d+)\)")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TYPES = ("n", "s", "b", "e", "str", "inlineStr", "d")
_NUMERIC, _SHARED, _BOOLEAN, _ERROR, _RESULT, _INLINE, _ISO_DATE = range(len(_TYPES))
_STALE = "Some formulas' saved values may be stale: the workbook calculates only on request, or on opening."


def xlsx_sheets(source: Source) -> list[SheetEntry]:
    """Return the sheets of an xlsx or xlsm workbook."""
    with damage_explained(KeyError):
        book = _Workbook(source)
        return [
            SheetEntry(partial(book.load, name, part), name, is_hidden)
            for name, part, is_hidden in book.sheets()
        ]


@dataclass(frozen=True)
class _Cells:
    """A sheet's cells in the order of the file, as arrays."""

    rows: Any
    columns: Any
    styles: Any
    values: Column

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        arrays = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("rows", "columns", "styles")
        )
        rows, columns, styles = arrays
        return cls(rows, columns, styles, Column.joined([part.values for part in parts]))

    def updated(self, values: dict[Position, Any]) -> Self:
        """With these values in place of those in the file. A cell keeps its style."""
        rows, columns = np.array(list(values), np.int64).reshape(-1, 2).T
        old, new = (
            self.rows.astype(np.int64) * (MAX_COLUMNS + 1) + self.columns,
            rows * (MAX_COLUMNS + 1) + columns,
        )
        is_replaced = np.isin(old, new)
        known = pd.Series(self.styles[is_replaced], old[is_replaced])
        styles = known[~known.index.duplicated()].reindex(new, fill_value=0).to_numpy()
        kept = np.flatnonzero(~is_replaced)
        rest = type(self)(self.rows[kept], self.columns[kept], self.styles[kept], self.values[kept])
        return self.joined([rest, type(self)(rows, columns, styles, Column.of(values.values()))])


class _Workbook:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._archive = zipfile.ZipFile(source.stream)
        # Writers differ in the case of paths and in their slashes.
        self._parts = {part.filename.replace("\\", "/").lower(): part for part in self._archive.infolist()}
        self._root = self._tree("xl/workbook.xml")
        self._links = {
            link.get("Id"): (link.get("Type", "").rpartition("/")[2], _part_name(link.get("Target", "")))
            for link in self._tree("xl/_rels/workbook.xml.rels").iterfind("{*}Relationship")
        }

    def sheets(self) -> list[tuple[str, str, bool]]:
        """The name and part of each sheet of cells, and whether it is hidden."""
        found = (
            (each, *self._links[relation_id(each)])
            for each in self._root.iterfind("{*}sheets/{*}sheet")
            if relation_id(each)
        )
        return [
            (sheet.get("name", ""), part, sheet.get("state", "visible") != "visible")
            for sheet, kind, part in found
            if kind == "worksheet"
        ]

    def load(self, name: str, part: str) -> Sheet:
        with damage_explained(KeyError, ValueError, IndexError):
            scan = _Scan(self._strings, self._setting("calcPr", "fullCalcOnLoad") in ("1", "true"))
            share_read = self._scan(part, scan)
        cells, unsaved = _Cells.joined(scan.parts), scan.unsaved
        is_stale = scan.has_results and self._setting("calcPr", "calcMode") == "manual"
        changes: dict[Position, Any] = scan.dates | {at: Formula(text) for at, text in unsaved.items()}
        if self._source.calculates and (unsaved or (scan.has_results and scan.asks_to_calculate)):
            calculated = self._calculated.get(name, {})
            changes |= {at: value for at, value in calculated.items() if value is not None}
            is_stale |= any(value is None and at not in unsaved for at, value in calculated.items())
        cells = cells.updated(changes) if changes else cells
        styles = np.where(cells.styles < len(self._codes), cells.styles, 0)
        shown = as_shown(
            cells.values, styles, self._codes, self._setting("workbookPr", "date1904") in ("1", "true")
        )
        return Sheet(
            Grid.of_cells(cells.rows, cells.columns, shown),
            [HIDDEN_CELLS] * scan.hides_cells + [_STALE] * is_stale,
            scan.merges,
            has_types=True,
            units=shown_units(shown, cells.columns, styles, self._codes),
            sum_rows=sorted({row for (row, at), text in unsaved.items() if _sums_above(text, row, at)}),
            share_read=share_read,
        )

    def _scan(self, part: str, scan: "_Scan") -> float:
        """Returns the share of the sheet that was read."""
        size, most = self._parts[part].file_size, self._source.most_bytes
        with self._archive.open(self._parts[part]) as stream:
            piece, done = b"", 0
            for piece in pieces(stream, b"row"):
                scan.take(piece)
                if most and most < (done := done + len(piece)) < size / 2:
                    return done / size
        if not piece.rstrip().endswith((b"</worksheet>", b"/>")):
            raise damaged("a sheet ends early")
        scan.finish(piece)
        return 1

    def _tree(self, part: str) -> Any:
        return parse(self._archive.read(self._parts[part]))

    def _setting(self, element: str, name: str) -> str | None:
        return next((each.get(name) for each in self._root.iterfind("{*}" + element)), None)

    def _linked(self, kind: str) -> str | None:
        parts = [*(part for each, part in self._links.values() if each == kind), f"xl/{kind.lower()}.xml"]
        return next((part for part in parts if part in self._parts), None)

    @cached_property
    def _strings(self) -> Any:
        """The shared strings, and then an empty one."""
        found = []
        if part := self._linked("sharedStrings"):
            if self._source.most_bytes and self._parts[part].file_size > 50 * self._source.most_bytes:
                raise TableError("its texts are too large to read in part.")
            with self._archive.open(self._parts[part]) as stream:
                found = [tags.strings(tags.named(b"si")) for tags in map(Tags, pieces(stream, b"si"))]
        return pa.concat_arrays([*found, Texts.of([""]).values])

    @cached_property
    def _codes(self) -> list[str]:
        """The number format of each style."""
        if not (part := self._linked("styles")):
            return [""]
        styles = self._tree(part)
        codes = {str(number): code for number, code in BUILT_IN.items()}
        codes |= {
            each.get("numFmtId"): each.get("formatCode", "")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        return [codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf")] or [""]

    @cached_property
    def _calculated(self) -> Any:
        from toolscript_guest.tables.calculation import formula_values  # It loads the engines.

        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "book.xlsx")
            copy.write_bytes(self._source.read())
            return formula_values(copy)


class _Scan:
    """Collects a sheet's cells, and what else bears on them, from the pieces of its XML."""

    def __init__(self, strings: Any, asks_to_calculate: bool) -> None:
        self._strings, self.asks_to_calculate = strings, asks_to_calculate
        self._last_row = 0
        self.parts: list[_Cells] = []
        self.unsaved: dict[Position, str] = {}
        """The formulas that have no value, or only a placeholder."""
        self.dates: dict[Position, Any] = {}
        """The few cells that are saved as ISO dates."""
        self.merges: list[Area] = []
        self.has_results = self.hides_cells = False

    def take(self, xml: bytes) -> None:
        """Read whole rows."""
        tags = Tags(xml if xml.endswith(b"</row>") else b"")
        row_tags, cells = tags.named(b"row"), tags.named(b"c")
        if b"h" in xml:
            lines = np.union1d(row_tags, tags.named(b"col"))
            hidden = pc.match_substring_regex(tags.rest(lines, tags.starts.take(lines)), _HIDDEN)
            self.hides_cells |= bool(hidden.true_count)
        rows, columns, attributes = self._places(tags, row_tags, cells)
        distinct = [
            dict(_ATTRIBUTE.findall(each.partition(">")[0])) for each in attributes.dictionary.to_pylist()
        ]
        codes = attributes.indices.to_numpy()
        styles = np.array([int(each.get("s") or 0) for each in distinct], np.int32).take(codes)
        types = np.array([_TYPES.index(each.get("t") or "n") for each in distinct], np.uint8).take(codes)
        values = self._values(tags, cells, types)
        self.parts.append(_Cells(rows, columns, styles, values))

        def place(cell: Any) -> Position:
            return int(rows[cell]), int(columns[cell])

        for cell in np.flatnonzero((types == _ISO_DATE) & (values.stored > 0)):
            [text] = values.values([cell])
            parsed = datetime.fromisoformat(text) if "-" in text[:5] else time.fromisoformat(text)
            self.dates[place(cell)] = parsed.replace(tzinfo=None)
        if len(formulas := tags.named(b"f")):
            owners = cells.searchsorted(formulas) - 1
            is_unsaved = (values.stored[owners] == Stored.BLANK) & ~np.isin(types[owners], (_RESULT, _INLINE))
            if self.asks_to_calculate:  # Libraries that don't calculate save 0 for every formula.
                is_unsaved |= (values.stored[owners] == Stored.NUMBER) & (values.numbers[owners] == 0)
            self.has_results |= not is_unsaved.all()
            texts = unescaped(tags.contents(formulas[is_unsaved])).to_pylist()
            for cell, text in zip(owners[is_unsaved], texts, strict=True):
                self.unsaved[place(cell)] = f"={text.strip('= ') or '(shared formula)'}"

    def finish(self, xml: bytes) -> None:
        """Read what follows the rows."""
        self.merges = [Area.of(area.decode()) for area in _MERGE.findall(xml)]

    def _places(self, tags: Tags, row_tags: Any, cells: Any) -> tuple[Any, Any, Any]:
        """Each cell's row and column, and its other attributes. A row or cell with no address follows the last."""
        offsets = tags.after(cells, b" r=", 2)
        rows, columns, ends = _addresses(tags, offsets)
        numbers = _counted_on(_addresses(tags, tags.after(row_tags, b" r=", 4))[0], self._last_row)
        self._last_row = int(numbers[-1]) if len(numbers) else self._last_row
        if not (rows.all() and columns.all()):
            owners = row_tags.searchsorted(cells) - 1
            is_first = np.diff(owners, prepend=-1) > 0
            rows, columns = (
                np.where(rows, rows, numbers[owners]),
                _counted_on(np.where(columns, columns, is_first), 0),
            )
        starts = tags.starts.take(cells)
        # Without its address, which nearly always comes first, a tag is one of only a few.
        return (
            rows,
            columns,
            tags.rest(cells, np.where(offsets == starts + 5, ends, starts)).dictionary_encode(),
        )

    def _values(self, tags: Tags, cells: Any, types: Any) -> Column:
        found = tags.named(b"v")
        owners, contents = cells.searchsorted(found) - 1, tags.contents(found)
        is_filled = np.diff(buffers_of(contents)[1]) > 0
        is_numeric = is_filled & (types.take(owners) <= _BOOLEAN)
        try:
            parsed = null_unless(contents, is_numeric).cast(pa.float64())
        except (
            pa.ArrowInvalid
        ):  # Careless writers leave out the type of a text, or put spaces around a number.
            contents = pc.ascii_trim_whitespace(contents)
            is_numeric &= np.array(pc.match_substring_regex(contents, _NUMBER))
            parsed = null_unless(contents, is_numeric).cast(pa.float64())
        numbers, has_number = np.zeros(len(cells)), np.zeros(len(cells), bool)
        numbers[owners], has_number[owners] = parsed.to_numpy(zero_copy_only=False), is_numeric
        is_shared = has_number & (types == _SHARED)
        if (numbers[is_shared] >= len(self._strings) - 1).any():
            raise damaged("a shared string is missing")
        texts = self._strings.take(np.where(is_shared, numbers, len(self._strings) - 1).astype(np.int64))
        if (is_text := is_filled & ~is_numeric).any():
            has_text = np.zeros(len(cells), bool)
            has_text[owners[is_text]] = True
            texts = pc.replace_with_mask(texts, has_text, unescaped(contents.filter(is_text)))
        if (types == _INLINE).any():
            spelt = tags.strings(cells)
            texts = pc.if_else(pc.equal(spelt, ""), texts, spelt)
        has_text = np.diff(buffers_of(texts)[1]) > 0
        stored = np.where(has_text, np.where(types == _ERROR, Stored.ERROR, Stored.TEXT), Stored.BLANK)
        stored = np.where(
            has_number & ~is_shared, np.where(types == _BOOLEAN, Stored.BOOLEAN, Stored.NUMBER), stored
        )
        return Column(stored.astype(np.uint8), Texts(texts), numbers)


def _addresses(tags: Tags, offsets: Any) -> tuple[Any, Any, Any]:
    """The row and column of the quoted address at each offset, or 0 for what it lacks, and where it ends."""
    at, parts = offsets + 1, []
    for first, count, base, value in ((ord("A"), 3, 26, 1), (ord("0"), 8, 10, 0)):
        number, goes_on = np.zeros(len(at), np.int32), offsets > 0
        for _ in range(count):
            digits = tags.data.take(at) - np.uint8(first)
            goes_on &= digits < base
            if not goes_on.any():
                break
            number = np.where(goes_on, number * base + (digits + np.uint8(value)), number)
            at += goes_on
        parts.append(number)
    return parts[1], parts[0], at


def _counted_on(numbers: Any, before: int) -> Any:
    """With one more than the previous number in place of each 0."""
    numbers = np.append(before, numbers)
    positions = np.arange(len(numbers))
    known = np.maximum.accumulate(np.where(numbers, positions, 0))
    return (numbers[known] + positions - known)[1:]


def _part_name(target: str) -> str:
    path = unquote(target).replace("\\", "/").lower()
    return posixpath.normpath(path if path.startswith("xl/") else posixpath.join("xl", path)).lstrip("/")


def _sums_above(formula: str, row: int, column: int) -> bool:
    match = _SUM.fullmatch(formula)
    return bool(match and match[1].upper() == column_letters(column) and int(match[2]) < row)
