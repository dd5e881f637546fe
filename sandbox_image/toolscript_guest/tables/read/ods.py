"""The details of an OpenDocument sheet."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, iterparse

from toolscript_guest.tables.read.details import Details
from toolscript_guest.tables.read.formats import check_cells

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_WORTH_PARSING = re.compile(rb"<text:p>0\d|table:formula=|number-rows-spanned=")


def ods_details(source: Path | IO[bytes], name: str) -> Details:
    with zipfile.ZipFile(source) as archive:
        xml = archive.read("content.xml")
    details = Details(hides_cells=bool(re.search(rb'table:visibility="(collapse|filter)"', xml)))
    if _WORTH_PARSING.search(xml):
        for rows, columns, cell in _cells(xml, name):
            _take(details, rows, columns, cell)
    return details


def _take(details: Details, rows: range, columns: range, cell: Element) -> None:
    shown, formula = "".join(cell.itertext()).strip(), cell.get(_TABLE + "formula")
    if (span := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
        details.merges.append((rows[0], columns[0], rows[0] + span - 1, columns[0]))
    if formula and not len(cell) and cell.get(_OFFICE + "value-type") is None:
        check_cells(len(rows), len(columns))
        details.uncalculated |= dict.fromkeys(product(rows, columns), formula.removeprefix("of:"))
    elif cell.get(_OFFICE + "value-type") == "float" and re.fullmatch(r"0\d[-\d]*", shown):
        check_cells(len(rows), len(columns))
        details.patterns += product(rows, columns, [re.sub(r"\d", "0", shown)])


def _cells(xml: bytes, name: str) -> Iterator[tuple[range, range, Element]]:
    """Each cell of the sheet, with the rows and columns over which it is repeated."""
    is_wanted, rows = False, range(1, 1)
    for event, element in iterparse(io.BytesIO(xml), ("start", "end")):
        if element.tag == _TABLE + "table" and event == "start":
            is_wanted = element.get(_TABLE + "name") == name
        elif element.tag == _TABLE + "table-row" and event == "end":
            if is_wanted:
                rows, columns = _following(rows, element, "rows"), range(0)
                for cell in element:
                    columns = _following(columns, cell, "columns")
                    yield rows, columns, cell
            element.clear()


def _following(previous: range, element: Element, direction: str) -> range:
    return range(previous.stop, previous.stop + int(element.get(f"{_TABLE}number-{direction}-repeated", 1)))
