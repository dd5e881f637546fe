"""Moving what is attached to a sheet's cells when its rows shift: rules, links, notes, pictures and tables."""

import re

from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.excel.addresses import AREA_PATTERN, Area
from toolscript_guest.tables.excel.references import copied
from toolscript_guest.tables.xlsx.package import Element, remove, tag_of
from toolscript_guest.tables.xlsx.sheet import Sheet

_KEEP_THEIR_PLACE = ("dimension", "selection")
_NEVER_GROW = ("mergeCell", "hyperlink", "comment", "threadedComment", "sparkline")
_MAY_BE_EMPTY = ("worksheet", "commentList", "ThreadedComments", "table", "autoFilter")
_ADDRESSES = re.compile(rf"(?>(?:{AREA_PATTERN})(?: +|$))+")
_NOTE_SHAPE = re.compile(rb"<(\w+:)shape\b(?:[^>]*/>|.*?</\1shape>)", re.DOTALL)
_NOTE_ROW = re.compile(rb"(?<=:Row>)\d+")
_NOTE_ANCHOR = re.compile(rb"(?<=:Anchor>)\s*\d[\d,\s-]+")


def rebase_rules(sheet: Sheet, shift: Shift) -> None:
    """A rule's formula is written for its first cell. If that cell is to go, write it for the next."""
    for element, text in _placed(sheet.grid.root):
        tops = [Area.of(each).top for each in text.split()]
        left = [max(a.top, shift.at - shift.by) for a in map(Area.of, text.split()) if shift.area(a)]
        is_rule = tag_of(element) in ("conditionalFormatting", "dataValidation")
        if is_rule and left and shift.row(min(tops)) is None:
            for formula in element.iter("{*}f", "{*}formula", "{*}formula1", "{*}formula2"):
                formula.text = formula.text and copied(formula.text, min(left) - min(tops))


def move_attachments(sheet: Sheet, shift: Shift) -> None:
    package = sheet.package
    for table in sheet.tables:
        if table.has_totals and shift.row(table.area.bottom) is None:
            table.root.set("totalsRowCount", "0")
    parts = package.related(sheet.part, "table", "comments", "threadedComment", "pivotTable", "drawing")
    for root in (sheet.grid.root, *map(package.tree, parts)):
        _move_areas(root, shift)
        _move_anchors(root, shift)
    for page_break in sheet.grid.root.iterfind("{*}rowBreaks/{*}brk"):
        page_break.set("id", str(shift.nearest_row(int(page_break.get("id", 0)) + 1) - 1))
    for part in package.related(sheet.part, "vmlDrawing"):
        package.write(part, _NOTE_SHAPE.sub(lambda shape: _moved_note(shape[0], shift), package.read(part)))


def _placed(root: Element) -> list[tuple[Element, str]]:
    """Return each element that applies to some cells, with their addresses."""
    found = [(each.getparent(), each.text) for each in root.iter("{*}sqref")]
    found += [(each, each.get("sqref") or each.get("ref")) for each in root.iter("{*}*")]
    placed = ((element, text) for element, text in found if text and _ADDRESSES.fullmatch(text))
    return [(element, text) for element, text in placed if tag_of(element) not in _KEEP_THEIR_PLACE]


def _move_areas(root: Element, shift: Shift) -> None:
    for element, text in _placed(root):
        may_grow = tag_of(element) not in _NEVER_GROW and tag_of(root) != "pivotTableDefinition"
        old = [Area.of(each) for each in text.split()]
        new = [moved for area in old if (moved := shift.area(area, may_grow))]
        if new == old:
            continue
        if not new:
            _remove_with_empty_parents(element)
        elif (child := element.find("{*}sqref")) is not None:
            child.text = " ".join(map(str, new))
        else:
            element.set("sqref" if element.get("sqref") else "ref", " ".join(map(str, new)))


def _remove_with_empty_parents(element: Element) -> None:
    if (parent := element.getparent()) is None:
        return
    remove(element)
    if parent.get("count"):
        parent.set("count", str(len(parent)))
    if tag_of(element) == "sparklines" or (len(parent) == 0 and tag_of(parent) not in _MAY_BE_EMPTY):
        _remove_with_empty_parents(parent)


def _move_anchors(root: Element, shift: Shift) -> None:
    """Anchors count rows from 0."""
    for start in root.iterfind(".//{*}from/{*}row"):
        anchor = start.getparent().getparent()
        if anchor.get("editAs") == "absolute":
            continue
        moved = shift.nearest_row(int(start.text) + 1) - 1 - int(start.text)
        for row in (start, *anchor.iterfind("{*}to/{*}row")):
            row.text = str(int(row.text) + moved)


def _moved_note(shape: bytes, shift: Shift) -> bytes:
    anchor, own_row = _NOTE_ANCHOR.search(shape), _NOTE_ROW.search(shape)
    if anchor is None:
        return shape
    numbers = [int(number) for number in anchor[0].split(b",")]
    row = int(own_row[0]) if own_row else numbers[2]
    if own_row and shift.row(row + 1) is None:
        return b""
    moved = shift.nearest_row(row + 1) - 1 - row
    numbers[2], numbers[6] = max(numbers[2] + moved, 0), max(numbers[6] + moved, 0)
    shape = _NOTE_ANCHOR.sub(", ".join(map(str, numbers)).encode(), shape)
    return _NOTE_ROW.sub(str(row + moved).encode(), shape)
