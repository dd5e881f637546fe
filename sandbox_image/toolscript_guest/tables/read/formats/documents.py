"""The tables of HTML pages and Word documents."""

import email
import io
import re
from dataclasses import replace
from importlib import import_module
from typing import Any

import lxml.html

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, Area, Position
from toolscript_guest.tables.read.grid import Grid
from toolscript_guest.tables.read.overrides import Overrides
from toolscript_guest.tables.read.sheet import Sheet
from toolscript_guest.tables.read.source import Source, damage_explained
from toolscript_guest.tables.text.numbers import raised
from toolscript_guest.tables.xlsx.package import tag_of

_BREAK = "\u2028"
"""Unicode's line separator. A newline in HTML is only a space."""


def import_extra(module: str, what: str) -> Any:
    """Import a library of the `documents` extra. Raises `TableError` if it isn't installed."""
    try:
        return import_module(module)
    except ImportError:
        raise TableError(f'reading {what} needs an extra: pip install "toolscript[documents]".') from None


def html_tables(source: Source, overrides: Overrides) -> list[Sheet]:
    """Return the tables of a page, apart from those that are empty or only lay out other tables."""
    notes: list[str] = []
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    if source.read().startswith(b"MIME-Version:"):  # A page saved with its pictures, as one file.
        parts = email.message_from_bytes(source.read()).walk()
        pages: Any = (p.get_payload(decode=True) for p in parts if p.get_content_type() == "text/html")
        source = replace(source, stream=io.BytesIO(b"".join(pages).replace(b"</html>", b"") + b"</html>"))
    data = source.utf8(overrides.encoding, notes)
    with damage_explained(lxml.etree.LxmlError):
        page = lxml.html.document_fromstring(data, parser)
    is_open = len(re.findall(rb"(?i)</table\s*>", data)) < len(page.findall(".//table"))
    if is_open and not re.search(rb"(?i)</(body|html)\s*>", data):
        raise TableError("the file looks truncated: an HTML table never ends. Get a fresh copy.")
    _as_shown(page)
    sheets = []
    for table in page.iter("table"):
        rows = table.xpath("(. | thead | tbody | form | tbody/form)/tr") + table.xpath("tfoot/tr")
        if len(rows) > 2 * len(table.findall(".//table")):
            around = table.xpath("caption | preceding-sibling::*[position() < 4] | following-sibling::*[1]")
            captions = [_tidied(each.text_content()) for each in around if each.tag != "table"]
            sheets.append(_html_sheet(rows, notes, captions))
    return [sheet for sheet in sheets if len(sheet.grid)]


def _as_shown(page: Any) -> None:
    """Change a page so that a cell's text doesn't join digits that a browser hides or shows apart."""
    lxml.etree.strip_elements(page, "script", "style", with_tail=False)
    # With "//td//span", libxml2's time would grow with the square of the number of cells.
    for element in page.xpath("descendant::span[@style or @hidden][ancestor::td or ancestor::th]"):
        if "hidden" in element.attrib or re.search(r"(?i)display: *none", element.get("style")):
            element.drop_tree()  # Such as a key for sorting.
    for element in list(page.iter("sup")):
        element.text, element[:] = raised(element.text_content()), []
    for element in page.iter("br", "p", "div", "li", "td", "th", "del", "s", "strike"):
        element.text, element.tail = _BREAK + (element.text or ""), _BREAK + (element.tail or "")


def _html_sheet(rows: list[Any], notes: list[str], captions: list[str]) -> Sheet:
    values, merges = dict[Position, str](), list[Area]()
    taken_until: dict[int, int] = {}
    """By column, the last row of a cell that spans down from above."""
    for number, row in enumerate(rows, 1):
        at = 1
        for cell in row.iterchildren("td", "th"):
            while taken_until.get(at, 0) >= number:
                at += 1
            spans = (cell.get(name, "").strip() for name in ("colspan", "rowspan"))
            width, height = (max(int(span[:7]), 1) if span.isdecimal() else 1 for span in spans)
            values[number, at], width = _tidied(cell.text_content()), min(width, MAX_COLUMNS)
            if height > 1:
                merges.append(Area(number, at, number + height - 1, at + width - 1))
                taken_until |= dict.fromkeys(range(at, at + width), number + height - 1)
            at += width
    return Sheet(Grid.of(values), notes, merges, captions=captions)


def docx_tables(source: Source) -> list[Sheet]:
    """Return the tables of a Word document, as they are with all tracked changes accepted."""
    docx = import_extra("docx", "a Word document")
    with damage_explained(KeyError, ValueError, lxml.etree.LxmlError):
        body = docx.Document(source.stream).element.body
    sheets = []
    for table in body.xpath(".//w:tbl"):
        around = table.xpath("preceding-sibling::w:p[position() < 4] | following-sibling::w:p[1]")
        rows = table.xpath("(w:tr | w:sdt/w:sdtContent/w:tr)[not(w:trPr/w:del)]")
        if len(rows) > 2 * len(table.xpath(".//w:tbl")):
            sheets.append(_docx_sheet(rows, [*map(_docx_text, around)]))
    return [sheet for sheet in sheets if len(sheet.grid)]


def _docx_sheet(rows: list[Any], captions: list[str]) -> Sheet:
    """Word repeats a cell that is merged down in each of its rows."""
    values, tops, merges = dict[Position, str](), dict[int, int](), dict[Position, Area]()
    for number, row in enumerate(rows, 1):
        at = 1 + min(row.grid_before, MAX_COLUMNS)
        for cell in row.xpath("w:tc | w:sdt/w:sdtContent/w:tc"):
            if cell.vMerge == "continue" and at in tops:
                merges[tops[at], at] = Area(tops[at], at, number, at)
            else:
                tops[at], values[number, at] = number, _docx_text(cell)
            at += min(cell.grid_span, MAX_COLUMNS)
    return Sheet(Grid.of(values), merges=sorted(merges.values()), captions=captions)


def _docx_text(element: Any) -> str:
    """python-docx's own `text` leaves out tracked insertions and content controls."""
    parts = element.iter("{*}t", "{*}p", "{*}br", "{*}tab", "{*}noBreakHyphen")
    return _tidied("".join(map(_docx_part, parts)))


def _docx_part(part: Any) -> str:
    if tag_of(part) != "t":
        return "-" if tag_of(part) == "noBreakHyphen" else _BREAK
    alignment = part.getparent().find("{*}rPr/{*}vertAlign")
    is_raised = alignment is not None and "superscript" in alignment.values()
    return raised(part.text or "") if is_raised else part.text or ""


def _tidied(text: str) -> str:
    """With single spaces. Lines are joined, unless 4 above 500 would become the number 4 500."""
    lines = filter(None, (" ".join(line.split()) for line in text.split(_BREAK)))
    return re.sub(r"(?<!\d)\n|\n(?!\d{3}(?!\d))", " ", "\n".join(lines))
