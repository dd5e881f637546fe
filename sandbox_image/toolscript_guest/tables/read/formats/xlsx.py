"""xlsx and xlsm workbooks, read in one pass with each cell's value, format and formula."""

import posixpath
import re
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.tables.errors import TableError, damaged
from toolscript_guest.tables.excel.addresses import Area, Position, column_letters
from toolscript_guest.tables.excel.number_formats import BUILT_IN_TIMES
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.read.formats.cells import Cells
from toolscript_guest.tables.read.formats.tags import Tags, pieces, unescaped
from toolscript_guest.tables.read.grid import Column, Stored
from toolscript_guest.tables.read.sheet import HIDDEN_CELLS, Sheet, SheetEntry
from toolscript_guest.tables.read.source import Source, damage_explained
from toolscript_guest.tables.text.shapes import Texts, buffers_of, null_unless
from toolscript_guest.tables.xlsx.package import parse, relation_id

_ATTRIBUTE = re.compile(r"""\s([st])\s*=\s*["']([^"']*)""")
_HIDDEN = r"""\shidden=["'](1|true)"""
_MERGE = re.compile(rb"""<mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_SUM = re.compile(r"(?i)\+?(?:SUM\(|SUBTOTAL\((?:9|109), ?)\$?([A-Z]+)\$?\d+:\$?\1\$?(\d+)\)")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TYPES = ("n", "s", "b", "e", "str", "inlineStr", "d")
_NUMERIC, _SHARED, _BOOLEAN, _ERROR, _RESULT, _INLINE, _ISO_DATE = range(len(_TYPES))
_STALE = "Some formulas' saved values may be stale: the workbook calculates only on request, or on opening."


def xlsx_sheets(source: Source) -> list[SheetEntry]:
    """Return the sheets of an xlsx or xlsm workbook."""
    with damage_explained(KeyError):
        return list(_Workbook(source).sheets())


class _Workbook:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._archive = zipfile.ZipFile(source.stream)
        # Writers differ in the case of paths and in their slashes.
        self._parts = {part.filename.replace("\\", "/").lower(): part for part in self._archive.infolist()}
        self._root = self._tree("xl/workbook.xml")
        self._links = {link[0]: link[1:] for link in self._links_in("xl/_rels/workbook.xml.rels")}

    def sheets(self) -> Iterator[SheetEntry]:
        for sheet in self._root.iterfind("{*}sheets/{*}sheet"):
            name, (kind, part) = sheet.get("name", ""), self._links.get(relation_id(sheet), ("", ""))
            if kind == "worksheet":
                is_hidden = sheet.get("state", "visible") != "visible"
                yield SheetEntry(partial(self._load, name, part), name, is_hidden)

    def _load(self, name: str, part: str) -> Sheet:
        asks_to_calculate = self._setting("calcPr", "fullCalcOnLoad") in ("1", "true")
        with damage_explained(KeyError, ValueError, IndexError), self._archive.open(self._parts[part]) as xml:
            scan = _Scan(self._strings, asks_to_calculate)
            share_read = scan.read(xml, self._parts[part].file_size, self._source.most_bytes)
            totals = list(self._totals_rows(part))
        is_stale = scan.has_results and self._setting("calcPr", "calcMode") == "manual"
        changes: dict[Position, Any] = scan.dates | {at: Formula(text) for at, text in scan.unsaved.items()}
        if self._source.calculates and (scan.unsaved or (scan.has_results and asks_to_calculate)):
            calculated = self._calculated.get(name, {})
            changes |= {at: value for at, value in calculated.items() if value is not None}
            is_stale |= not calculated.keys() <= changes.keys()
        totals += [Area(*at, *at) for at, text in scan.unsaved.items() if _sums_above(text, *at)]
        return scan.cells(changes).to_sheet(
            self._codes,
            date1904=self._setting("workbookPr", "date1904") in ("1", "true"),
            notes=[HIDDEN_CELLS] * scan.hides_cells + [_STALE] * is_stale,
            merges=scan.merges,
            total_cells=totals,
            share_read=share_read,
        )

    def _totals_rows(self, sheet_part: str) -> Iterator[Area]:
        """The totals row of each Excel table on a sheet that has one."""
        links = "{}/_rels/{}.rels".format(*posixpath.split(sheet_part))
        for _, kind, part in self._links_in(links) if links in self._parts else ():
            table = self._tree(part).attrib if kind == "table" and part in self._parts else {}
            if table.get("totalsRowCount", "0") != "0":
                area = Area.of(table.get("ref", ""))
                yield area._replace(top=area.bottom)

    def _links_in(self, part: str) -> Iterator[tuple[str, str, str]]:
        """The id of each link in a part that lists them, with the kind and the name of the part that it leads to."""
        for link in self._tree(part).iterfind("{*}Relationship"):
            path = unquote(link.get("Target", "")).replace("\\", "/").lower()
            path = posixpath.normpath(path if path.startswith("xl/") else posixpath.join(part, "../..", path))
            yield link.get("Id"), link.get("Type", "").rpartition("/")[2], path.lstrip("/")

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
        codes = {str(number): code for number, code in BUILT_IN_TIMES.items()}
        for each in styles.iterfind("{*}numFmts/{*}numFmt"):
            codes[each.get("numFmtId")] = each.get("formatCode", "")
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
        self._strings, self._asks_to_calculate = strings, asks_to_calculate
        self._last_row = 0
        self._parts: list[Cells] = []
        self.unsaved: dict[Position, str] = {}
        """The formulas that have no value, or only a placeholder."""
        self.dates: dict[Position, Any] = {}
        """The few cells that are saved as ISO dates."""
        self.merges: list[Area] = []
        self.has_results = self.hides_cells = False

    def read(self, stream: IO[bytes], size: int, most_bytes: int | None) -> float:
        """Read a sheet of this size, or only the start of a far longer one. Return the share that was read."""
        piece, done = b"", 0
        for piece in pieces(stream, b"row"):
            self._take(piece)
            if most_bytes and most_bytes < (done := done + len(piece)) < size / 2:
                return done / size
        if not re.search(rb"</worksheet|<worksheet[^<]*/>", piece):
            raise damaged("a sheet ends early")
        self.merges = [Area.of(area.decode()) for area in _MERGE.findall(piece)]
        return 1

    def cells(self, changes: dict[Position, Any]) -> Cells:
        """Return all the cells, with some values changed. A changed cell keeps its style."""
        cells = _joined(self._parts)
        if not changes:
            return cells
        old = pd.MultiIndex.from_arrays([cells.rows, cells.columns])
        places = pd.MultiIndex.from_tuples(changes).get_indexer(old)
        styles, kept = np.zeros(len(changes) + 1), np.flatnonzero(places < 0)
        styles[places] = cells.styles
        rest = Cells(cells.rows[kept], cells.columns[kept], cells.styles[kept], cells.values[kept])
        return _joined([rest, Cells.of(changes, styles[:-1])])

    def _take(self, xml: bytes) -> None:
        tags = Tags(xml if xml.endswith(b"</row>") else b"")
        row_tags, cells = tags.named(b"row"), tags.named(b"c")
        if b"h" in xml:
            lines = np.union1d(row_tags, tags.named(b"col"))
            hidden = pc.match_substring_regex(tags.rest(lines, tags.starts.take(lines)), _HIDDEN)
            self.hides_cells |= bool(hidden.true_count)
        rows, columns, attributes = self._places(tags, row_tags, cells)
        distinct = [dict(_ATTRIBUTE.findall(tag.split(">")[0])) for tag in attributes.dictionary.to_pylist()]
        codes = attributes.indices.to_numpy()
        styles = np.array([int(each.get("s") or 0) for each in distinct], np.int32).take(codes)
        types = np.array([_TYPES.index(each.get("t") or "n") for each in distinct], np.uint8).take(codes)
        values = self._values(tags, cells, types)
        self._parts.append(Cells(rows, columns, styles, values))

        for cell in np.flatnonzero((types == _ISO_DATE) & (values.stored > 0)):
            [text] = values.values([cell])
            parsed = datetime.fromisoformat(text) if "-" in text[:5] else time.fromisoformat(text)
            self.dates[int(rows[cell]), int(columns[cell])] = parsed.replace(tzinfo=None)
        if len(formulas := tags.named(b"f")):
            owners = cells.searchsorted(formulas) - 1
            is_unsaved = (values.stored[owners] == Stored.BLANK) & ~np.isin(types[owners], (_RESULT, _INLINE))
            if self._asks_to_calculate:  # Libraries that don't calculate save 0 for every formula.
                is_unsaved |= (values.stored[owners] == Stored.NUMBER) & (values.numbers[owners] == 0)
            self.has_results |= not is_unsaved.all()
            texts = unescaped(tags.contents(formulas[is_unsaved])).to_pylist()
            for cell, text in zip(owners[is_unsaved], texts, strict=True):
                self.unsaved[int(rows[cell]), int(columns[cell])] = text.strip("= ") or "(shared formula)"

    def _places(self, tags: Tags, row_tags: Any, cells: Any) -> tuple[Any, Any, Any]:
        """Each cell's row and column, and its other attributes. A row or cell with no address follows the last."""
        offsets = tags.after(cells, b" r=", 2)
        rows, columns, ends = _addresses(tags, offsets)
        numbers = _counted_on(_addresses(tags, tags.after(row_tags, b" r=", 4))[0], self._last_row)
        self._last_row = int(numbers[-1]) if len(numbers) else self._last_row
        if not (rows.all() and columns.all()):
            owners = row_tags.searchsorted(cells) - 1
            is_first = np.diff(owners, prepend=-1) > 0
            rows = np.where(rows, rows, numbers[owners])
            columns = _counted_on(np.where(columns, columns, is_first), 0)
        starts = tags.starts.take(cells)
        # Without its address, which nearly always comes first, a tag is one of only a few.
        attributes = tags.rest(cells, np.where(offsets == starts + 5, ends, starts))
        return rows, columns, attributes.dictionary_encode()

    def _values(self, tags: Tags, cells: Any, types: Any) -> Column:
        found = tags.named(b"v")
        owners, contents = cells.searchsorted(found) - 1, tags.contents(found)
        is_filled = np.diff(buffers_of(contents)[1]) > 0
        is_numeric = is_filled & (types.take(owners) <= _BOOLEAN)
        try:
            parsed = null_unless(contents, is_numeric).cast(pa.float64())
        except pa.ArrowInvalid:  # Careless writers leave out the type of a text, or pad a number.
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
        stored[has_number & (types == _NUMERIC)] = Stored.NUMBER
        stored[has_number & (types == _BOOLEAN)] = Stored.BOOLEAN
        return Column(stored.astype(np.uint8), Texts(texts), numbers)


def _joined(parts: list[Cells]) -> Cells:
    arrays = zip(*((part.rows, part.columns, part.styles) for part in parts), strict=True)
    rows, columns, styles = map(np.concatenate, arrays)
    return Cells(rows, columns, styles, Column.joined([part.values for part in parts]))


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


def _sums_above(formula: str, row: int, column: int) -> bool:
    match = _SUM.fullmatch(formula)
    return bool(match and match[1].upper() == column_letters(column) and int(match[2]) < row)
