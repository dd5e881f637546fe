"""The details of an xlsx sheet.

The sheet's XML is searched with regular expressions: parsing it would take longer than reading the table.
"""

import html
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import fromstring

from toolscript_guest.tables.read.details import Details, shown_unit, zero_pattern
from toolscript_guest.tables.read.formats import check_cells
from toolscript_guest.tables.read.wording import column_index

_ADDRESS = re.compile(rb'\br="([A-Z]{1,3})(\d+)"')
_FAR_RIGHT = re.compile(rb' r="([A-Z]{2,3})\d+"[^>/]*>')
_FORMULA = re.compile(rb"<c ([^>]*)>\s*<f\b[^>]*?(?:/>|>([^<]*)</f>)\s*(?:<v\b[^>/]*>([^<]*)</v>|(<is>))?")
_MERGE = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
_HIDDEN = re.compile(rb'hidden="(?:1|true)"')
_PREFIX = re.compile(rb"<(\w+:)worksheet\b")


def sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's path in the archive, by the sheet's name."""
    links = {
        link.get("Id"): link.get("Target", "")
        for link in fromstring(_read(archive, "_rels/workbook.xml.rels"))
    }
    parts = {}
    for sheet in fromstring(_read(archive, "workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        parts[sheet.get("name", "")] = _path(archive, links.get(link, ""))
    return parts


def xlsx_details(source: Path | IO[bytes], name: str) -> Details:
    with zipfile.ZipFile(source) as archive:
        scan = _Scan(_number_formats(archive))
        for xml in whole_rows(archive, sheet_parts(archive)[name]):
            scan.take(xml)
        settings = _read(archive, "workbook.xml")
    # Libraries that don't calculate save 0 for every formula, and ask for a recalculation on opening.
    if not scan.has_results and re.search(rb'fullCalcOnLoad="(1|true)"', settings):
        scan.details.uncalculated |= scan.zeros
    scan.details.may_be_stale = scan.has_results and b'calcMode="manual"' in settings
    check_cells(scan.height, scan.width)
    return scan.details


def whole_rows(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A sheet's XML in pieces that each end with a row, but for the last."""
    with archive.open(part) as stream:
        rest = bytearray()
        while block := stream.read(1 << 18):
            end = block.rfind(b"row>") + 4
            if end < 4:
                rest += block
            else:
                yield bytes(rest) + block[:end]
                rest = bytearray(block[end:])
        yield bytes(rest)


class _Scan:
    def __init__(self, formats: dict[bytes, str]) -> None:
        self.details = Details()
        self.patterns = {style: pattern for style, code in formats.items() if (pattern := zero_pattern(code))}
        units = {style: unit for style, code in formats.items() if (unit := shown_unit(code))}
        self.units = units if len(set(units.values())) > 1 else {}
        self.zeros: dict[tuple[int, int], str] = {}
        self.has_results = False
        self.height = self.width = 0
        self.prefix: bytes | None = None
        styles = b"|".join(self.patterns | self.units)
        self.styled = re.compile(rb'<c (?=[^>]*?\bs="(%s)")[^>]*?\br="([A-Z]+)(\d+)"[^>/]*>' % styles)

    def take(self, xml: bytes) -> None:
        xml = self._unprefixed(xml)
        self._measure(xml)
        if self.patterns or self.units:
            self._take_styled(xml)
        # One letter is found far faster than a word, and rows lack both.
        if b"f" not in xml and b"h" not in xml:
            return
        if b"<f" in xml:
            self._take_formulas(xml)
        self.details.merges += [(*_place(a, b), *_place(c, d)) for a, b, c, d in _MERGE.findall(xml)]
        self.details.hides_cells |= bool(_HIDDEN.search(xml))

    def _take_styled(self, xml: bytes) -> None:
        found = self.styled.findall(xml)
        self.details.patterns += [
            (*_place(a, b), self.patterns[s]) for s, a, b in found if s in self.patterns
        ]
        for style, letters in {(style, letters) for style, letters, _ in found if style in self.units}:
            self.details.units.setdefault(column_index(letters.decode()), set()).add(self.units[style])

    def _unprefixed(self, xml: bytes) -> bytes:
        if self.prefix is None:
            self.prefix = match[1] if (match := _PREFIX.search(xml, 0, 2000)) else b""
        return (
            xml.replace(b"<" + self.prefix, b"<").replace(b"</" + self.prefix, b"</") if self.prefix else xml
        )

    def _measure(self, xml: bytes) -> None:
        """How far the values reach, since calamine allocates the whole rectangle."""
        last_value = max(xml.rfind(b"</c>"), 0)
        if last := _ADDRESS.search(xml, max(xml.rfind(b"<c ", 0, last_value), 0), last_value):
            self.height = max(self.height, int(last[2]))
        self.width = max(
            [self.width, *(column_index(far.decode()) + 1 for far in set(_FAR_RIGHT.findall(xml)))]
        )

    def _take_formulas(self, xml: bytes) -> None:
        for attributes, formula, value, inline in _FORMULA.findall(xml):
            if inline or value not in (b"", b"0") or b't="str"' in attributes:
                self.has_results = True
            elif address := _ADDRESS.search(attributes):
                text = "=" + (html.unescape(formula.decode(errors="replace")) or "(shared formula)")
                (self.zeros if value else self.details.uncalculated)[_place(*address.groups())] = text


def _place(letters: bytes, row: bytes) -> tuple[int, int]:
    return int(row), column_index(letters.decode())


def _number_formats(archive: zipfile.ZipFile) -> dict[bytes, str]:
    """By style, the formats that the workbook defines itself."""
    if _path(archive, "styles.xml") not in archive.namelist():
        return {}
    styles = fromstring(_read(archive, "styles.xml"))
    formats = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = {each.get("numFmtId"): each.get("formatCode") for each in formats}
    used = (codes.get(style.get("numFmtId")) for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % index: code for index, code in enumerate(used) if code}


def _path(archive: zipfile.ZipFile, target: str) -> str:
    """Where a part is. Writers differ in the case of paths and in their slashes."""
    path = posixpath.normpath(target if target.startswith("xl/") else posixpath.join("xl", target)).lstrip(
        "/"
    )
    return next(
        (name for name in archive.namelist() if name.replace("\\", "/").lower() == path.lower()), path
    )


def _read(archive: zipfile.ZipFile, target: str) -> bytes:
    return archive.read(_path(archive, target))
