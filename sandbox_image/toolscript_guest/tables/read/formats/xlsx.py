"""xlsx and xlsm workbooks, read in one pass with each cell's value, format and formula."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolscript_guest.tables.errors import TableError, damaged
from toolscript_guest.tables.excel.addresses import Area, Position, column_number
from toolscript_guest.tables.excel.number_formats import BUILT_IN_TIMES
from toolscript_guest.tables.excel.values import escape_xml, unescape_controls
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.read.formats.workbooks import Cells
from toolscript_guest.tables.read.grid import Column, Stored
from toolscript_guest.tables.read.sheet import HIDDEN_CELLS, Sheet, SheetEntry
from toolscript_guest.tables.read.source import Source, damage_explained
from toolscript_guest.tables.text.numbers import raised
from toolscript_guest.tables.text.shapes import STRING, Texts, buffers_of, from_buffers, null_unless
from toolscript_guest.tables.xlsx.package import parse, relation_id

_ATTRIBUTE = re.compile(r"""\s([st])\s*=\s*["']([^"']*)""")
_HIDDEN = r"""\shidden=["'](1|true)"""
_MERGE = re.compile(rb"""<mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_SUM = re.compile(r"(?i)\+?(?:SUM\(|SUBTOTAL\((?:9|109), ?)\$?([A-Z]+)\$?\d+:\$?\1\$?(\d+)\)")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_TYPES = ("n", "s", "b", "e", "str", "inlineStr", "d")
_NUMERIC, _SHARED, _BOOLEAN, _ERROR, _RESULT, _INLINE, _ISO_DATE = range(len(_TYPES))
_STALE = "Some formulas' saved values may be stale: the workbook calculates only on request, or on opening."
_PIECE_BYTES = 1 << 20
_PADDING = b"<" + bytes(16)
_ENDS_NAME = np.isin(np.arange(256), list(b" \t\r\n/>"))
_ENTITIES = {"\r\n": "\n", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'", "&amp;": "&"}
_ROOT = re.compile(rb"<(\w+:)?\w+[\s/>]")
_SUPERSCRIPT = re.compile(rb"(<vertAlign val=.superscript.[^<]*(?:<[^<]*/>\s*)*</rPr>\s*<t\b[^>]*>)([^<&_]*)")
_COMMENT_OR_CDATA = re.compile(rb"(?s)<!--.*?-->|<!\[CDATA\[(.*?)]]>")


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
        for (row, column), text in scan.unsaved.items():
            if (sums := _SUM.fullmatch(text)) and column_number(sums[1]) == column and int(sums[2]) < row:
                totals.append(Area(row, column, row, column))
        date1904 = self._setting("workbookPr", "date1904") in ("1", "true")
        sheet = scan.cells(changes).to_sheet(self._codes, date1904)
        notes = [HIDDEN_CELLS] * scan.hides_cells + [_STALE] * is_stale
        return replace(sheet, notes=notes, merges=scan.merges, total_cells=totals, share_read=share_read)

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
                found = [tags.strings(tags.named(b"si")) for tags in map(_Tags, _pieces(stream, b"si"))]
        return pa.concat_arrays([*found, Texts.of([""]).values])

    @cached_property
    def _codes(self) -> list[str]:
        """The number format of each style."""
        styles = self._tree(part) if (part := self._linked("styles")) else parse("<styleSheet/>")
        codes = {str(number): code for number, code in BUILT_IN_TIMES.items()}
        for each in styles.iterfind("{*}numFmts/{*}numFmt"):
            codes[each.get("numFmtId")] = each.get("formatCode", "")
        return [codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf")] or [""]

    @cached_property
    def _calculated(self) -> Any:
        from toolscript_guest.tables.calculation import formula_values  # It loads the engines.

        return formula_values(cast(Path, self._source.stream))  # It opens a zip, for which a stream will do.


class _Tags:
    """The tags of a piece of XML, found all at once with numpy.

    A sheet has millions of elements, and any XML parser that calls Python for each takes ten times as long. Outside
    comments and CDATA, XML has a "<" only at the start of a tag, so the tags can be found without parsing.
    A tag is known by its index. Methods take and return arrays, with an item for each tag asked about.
    """

    def __init__(self, xml: bytes) -> None:
        if b"!" in xml and b"<!" in xml:
            xml = _COMMENT_OR_CDATA.sub(lambda m: escape_xml((m[1] or b"").decode()).encode(), xml)
        if b"superscript" in xml:
            xml = _SUPERSCRIPT.sub(lambda m: m[1] + raised(m[2].decode()).encode(), xml)
        self.data = np.frombuffer(xml + _PADDING, np.uint8)
        self.starts = np.flatnonzero(self.data == ord("<"))
        """The offset of each tag, and then that of the end."""
        self._initials = self.data[1:].take(self.starts)

    def named(self, name: bytes) -> Any:
        """Return the opening tags of the elements with this name."""
        tags = np.flatnonzero(self._initials == name[0])
        for at, letter in enumerate(name[1:], 2):
            tags = tags[self.data[at:].take(self.starts.take(tags)) == letter]
        return tags[_ENDS_NAME.take(self.data[len(name) + 1 :].take(self.starts.take(tags)))]

    def after(self, tags: Any, marker: bytes, usual: int) -> Any:
        """Return the offset that follows a marker in each tag, or 0. It is looked for at offset `usual` first."""
        starts = self.starts.take(tags)
        found, is_usual = starts + (usual + len(marker)), np.ones(len(tags), bool)
        for at, letter in enumerate(marker, usual):
            is_usual &= self.data[at:].take(starts) == letter
        if len(others := np.flatnonzero(~is_usual)):
            pattern = marker.decode().replace(" ", r"\s")
            offsets = np.array(pc.find_substring_regex(self.rest(tags[others], starts[others]), pattern))
            found[others] = np.where(offsets < 0, 0, starts[others] + offsets + len(marker))
        return found

    def rest(self, tags: Any, offsets: Any) -> Any:
        """Return as Arrow strings what lies between an offset in each tag and the next tag."""
        bounds = np.zeros(2 * len(tags) + 1, np.int64)
        bounds[1::2], bounds[2::2] = offsets, self.starts.take(tags + 1)
        return from_buffers(self.data, bounds).take(np.arange(1, 2 * len(tags), 2))

    def contents(self, tags: Any) -> Any:
        """Return the text, still escaped, of elements that have a name of one letter and no children."""
        offsets, ends = self.after(tags, b">", 2), self.starts.take(tags + 1)
        is_empty = (offsets == 0) | (self.data.take(offsets - 2) == ord("/"))
        return self.rest(tags, np.where(is_empty, ends, offsets))

    def strings(self, owners: Any) -> Any:
        """Return the text of each of a sheet's cells or shared strings: its `t` elements, without phonetics."""
        runs = self.named(b"t")
        runs = runs[~np.isin(runs - 1, self.named(b"rPh"))]
        bounds = np.append(runs.searchsorted(owners), len(runs))
        texts = pa.LargeListArray.from_arrays(bounds, self.contents(runs))
        return _unescaped(pc.binary_join(texts, pa.scalar("", STRING)))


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
        for piece in _pieces(stream, b"row"):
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
        tags = _Tags(xml if xml.endswith(b"</row>") else b"")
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
            texts = _unescaped(tags.contents(formulas[is_unsaved])).to_pylist()
            for cell, text in zip(owners[is_unsaved], texts, strict=True):
                self.unsaved[int(rows[cell]), int(columns[cell])] = text.strip("= ") or "(shared formula)"

    def _places(self, tags: _Tags, row_tags: Any, cells: Any) -> tuple[Any, Any, Any]:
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

    def _values(self, tags: _Tags, cells: Any, types: Any) -> Column:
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
            texts = pc.replace_with_mask(texts, has_text, _unescaped(contents.filter(is_text)))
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


def _addresses(tags: _Tags, offsets: Any) -> tuple[Any, Any, Any]:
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


def _pieces(stream: IO[bytes], name: bytes) -> Iterator[bytes]:
    """Yield XML in pieces that each end with an element of this name, and then the rest.

    The root's namespace prefix, if it has one, is taken off every tag.
    """
    block, rest = stream.read(_PIECE_BYTES), bytearray()
    prefix = (root[1] if (root := _ROOT.search(block)) else None) or b""
    closing = b"</" + prefix + name + b">"
    while True:
        end = at + len(closing) if (at := block.rfind(closing)) >= 0 else 0
        if end or not block:
            piece = b"".join([rest, memoryview(block)[:end]])
            yield piece.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</") if prefix else piece
            rest.clear()
        if not block:
            return
        rest += memoryview(block)[end:]
        block = stream.read(_PIECE_BYTES)


def _unescaped(strings: Any) -> Any:
    """Return Arrow strings with XML's entities, and Excel's escapes such as _x000D_, as what they stand for."""
    strings.validate(full=True)
    raw = buffers_of(strings)[0].tobytes()
    if b"&#" in raw or b"_x" in raw:
        texts = (re.sub(r"&[^;]*;|\r\n", _letter, text) for text in strings.to_pylist())
        return Texts.of(map(unescape_controls, texts)).values
    for entity, letter in _ENTITIES.items():
        if entity.encode() in raw:
            strings = pc.replace_substring(strings, entity, letter)
    return strings


def _letter(entity: re.Match[str]) -> str:
    if not entity[0].startswith("&#"):
        return _ENTITIES.get(entity[0], entity[0])
    digits = entity[0][2:-1]
    return chr(int(digits[1:], 16) if digits.startswith("x") else int(digits))
