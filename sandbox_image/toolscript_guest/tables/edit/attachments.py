"""Moving what is attached to a sheet's cells when they move: rules, links, notes, pictures and tables."""

import re
from collections.abc import Callable, Mapping

from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.excel.addresses import AREA_PATTERN, Area, Position, cell_name
from toolscript_guest.tables.excel.references import copied
from toolscript_guest.tables.xlsx.package import Element, remove, tag_of
from toolscript_guest.tables.xlsx.sheet import Sheet

RULES = ("conditionalFormatting", "dataValidation")

_KEEP_THEIR_PLACE = ("dimension", "selection")
_OF_SINGLE_CELLS = ("mergeCell", "hyperlink", "comment", "threadedComment")
_NEVER_GROW = (*_OF_SINGLE_CELLS, "sparkline")
_MAY_BE_EMPTY = ("worksheet", "commentList", "ThreadedComments", "table", "autoFilter")
_ADDRESSES = re.compile(rf"(?>(?:{AREA_PATTERN})(?: +|$))+")
_SHAPE = re.compile(rb"<(\w+:)shape\b(?:[^>]*/>|.*?</\1shape>)", re.DOTALL)
_NOTE_ROW = re.compile(rb"(?<=:Row>)\d+")
_NOTE_COLUMN = re.compile(rb"(?<=:Column>)\d+")
_SHAPE_ANCHOR = re.compile(rb"(?<=:Anchor>)\s*\d[\d,\s-]+")


def placed(root: Element, *tags: str) -> list[tuple[Element, list[Area]]]:
    """Return each element that applies to some cells, with those cells. `tags` keeps only some kinds."""
    found = [(each.getparent(), each.text) for each in root.iter("{*}sqref")]
    found += [(each, each.get("sqref") or each.get("ref")) for each in root.iter("{*}*")]
    return [
        (element, [Area.of(each) for each in text.split()])
        for element, text in found
        if text and (tag_of(element) in tags if tags else tag_of(element) not in _KEEP_THEIR_PLACE)
        if _ADDRESSES.fullmatch(text)
    ]


def place(element: Element, areas: list[Area]) -> None:
    """Make an element apply to other cells. With none left, it is removed."""
    if not areas or (tag_of(element) == "mergeCell" and areas[0].is_cell):
        _remove_with_empty_parents(element)
    elif (child := element.find("{*}sqref")) is not None:
        child.text = " ".join(map(str, areas))
    else:
        element.set("sqref" if element.get("sqref") else "ref", " ".join(map(str, areas)))


def corner_of(areas: list[Area]) -> Position:
    """Return the cell that the formula of a rule on these areas is written for."""
    return min(area.top for area in areas), min(area.left for area in areas)


def rebase(rule: Element, old: Position, new: Position) -> None:
    """Write a rule's formulas for another first cell."""
    for formula in rule.iter("{*}f", "{*}formula", "{*}formula1", "{*}formula2") if new != old else ():
        formula.text = formula.text and copied(formula.text, new[0] - old[0], new[1] - old[1])


def rebase_rules(sheet: Sheet, shift: Shift) -> None:
    """A rule's formula is written for its first cell. If that cell is to go, write it for the next."""
    for rule, areas in placed(sheet.grid.root, *RULES) if shift.deleted else ():
        if kept := [shift.first_kept(area) for area in areas if shift.area(area)]:
            rebase(rule, corner_of(areas), corner_of([Area(*first, *first) for first in kept]))


def move_attachments(sheet: Sheet, shift: Shift) -> None:
    """Move all that is attached to the cells, as rows or columns shift."""
    package = sheet.package
    for table in sheet.tables:
        if table.has_totals and not shift.of_columns and shift.number(table.area.bottom) is None:
            table.root.set("totalsRowCount", "0")
    parts = package.related(sheet.part, "table", "comments", "threadedComment", "pivotTable", "drawing")
    for root in (sheet.grid.root, *map(package.tree, parts)):
        if shift.of_columns:
            _move_filters(root, shift)
        _move_areas(root, shift)
        _move_anchors(root, lambda first, _: shift.nearest_position(first))
    breaks = "{*}colBreaks/{*}brk" if shift.of_columns else "{*}rowBreaks/{*}brk"
    for page_break in sheet.grid.root.iterfind(breaks):
        page_break.set("id", str(shift.nearest(int(page_break.get("id", 0)) + 1) - 1))
    _move_frozen_panes(sheet, shift)
    _move_shapes(sheet, shift.position, shift.nearest_position)


def reorder_attachments(sheet: Sheet, new_rows: Mapping[int, int], columns: range) -> None:
    """Move the merges, links, notes and pictures that lie within one row, as some columns' rows are sorted."""

    def moved(first: Position, last: Position | None = None) -> Position:
        row, column = first
        is_within = column in columns and (last is None or last[0] == row)
        return (new_rows.get(row, row), column) if is_within else first

    parts = sheet.package.related(sheet.part, "comments", "threadedComment", "drawing")
    for root in (sheet.grid.root, *map(sheet.package.tree, parts)):
        for element, (area, *_) in placed(root, *_OF_SINGLE_CELLS):
            if (row := moved(area[:2], area[2:])[0]) != area.top:
                place(element, [area._replace(top=row, bottom=row)])
        _move_anchors(root, lambda first, last: moved(first, last) if last else first)
    _move_shapes(sheet, moved, lambda first: first)


def _move_areas(root: Element, shift: Shift) -> None:
    for element, old in placed(root):
        may_grow = tag_of(element) not in _NEVER_GROW and tag_of(root) != "pivotTableDefinition"
        new = [moved for area in old if (moved := shift.area(area, may_grow))]
        if new != old:
            place(element, new)


def _remove_with_empty_parents(element: Element) -> None:
    if (parent := element.getparent()) is None:
        return
    remove(element)
    if parent.get("count"):
        parent.set("count", str(len(parent)))
    if tag_of(element) == "sparklines" or (len(parent) == 0 and tag_of(parent) not in _MAY_BE_EMPTY):
        _remove_with_empty_parents(parent)


def _move_filters(root: Element, shift: Shift) -> None:
    """A filter counts its columns from its own first."""
    for criteria in root.findall(".//{*}autoFilter[@ref]/{*}filterColumn"):
        left = Area.of(criteria.getparent().get("ref")).left
        if column := shift.number(left + int(criteria.get("colId"))):
            criteria.set("colId", str(column - shift.nearest(left)))
        else:
            remove(criteria)


def _move_frozen_panes(sheet: Sheet, shift: Shift) -> None:
    key = "xSplit" if shift.of_columns else "ySplit"
    for pane in sheet.grid.root.findall(f"{{*}}sheetViews/*/{{*}}pane[@{key}]"):
        view = pane.getparent()
        rows, columns = (int(float(pane.get(name, 0))) for name in ("ySplit", "xSplit"))
        top, left = Area.of(view.get("topLeftCell") or cell_name(1, 1))[:2]
        frozen = Area(top, left, top + rows - 1, left + columns - 1)
        if pane.get("state", "").startswith("frozen") and shift.span(frozen) and shift.resizes(frozen):
            count = len(shift.span(moved)) if (moved := shift.area(frozen)) else 0
            sheet.freeze(*((rows, count) if shift.of_columns else (count, columns)))


def _move_anchors(root: Element, move: Callable[[Position, Position | None], Position]) -> None:
    """`move` takes the first and last cells under a picture, and gives its new first. Anchors count from 0."""
    for start in root.iterfind(".//{*}from[{*}row]"):
        anchor = start.getparent()
        if anchor.get("editAs") == "absolute":
            continue
        ends = [(end.find("{*}row"), end.find("{*}col")) for end in (start, *anchor.iterfind("{*}to"))]
        first, *last = [(int(row.text) + 1, int(column.text) + 1) for row, column in ends]
        new = move(first, last[0] if last else None)
        for row, column in ends if new != first else ():
            row.text = str(int(row.text) + new[0] - first[0])
            column.text = str(int(column.text) + new[1] - first[1])


def _move_shapes(
    sheet: Sheet,
    move_note: Callable[[Position], Position | None],
    move_control: Callable[[Position], Position],
) -> None:
    """Move the boxes of notes and form controls. Their VML counts from 0, and is often not well-formed XML."""

    def moved(match: re.Match[bytes]) -> bytes:
        shape = match[0]
        if (anchor := _SHAPE_ANCHOR.search(shape)) is None:
            return shape
        numbers = [int(number) for number in anchor[0].split(b",")]
        row, column = _NOTE_ROW.search(shape), _NOTE_COLUMN.search(shape)
        old = (int(row[0]) + 1, int(column[0]) + 1) if row and column else (numbers[2] + 1, numbers[0] + 1)
        new = move_note(old) if row and column else move_control(old)
        if new is None or new == old:
            return shape if new else b""
        for at, axis in ((0, 1), (2, 0), (4, 1), (6, 0)):
            numbers[at] = max(numbers[at] + new[axis] - old[axis], 0)
        shape = _SHAPE_ANCHOR.sub(", ".join(map(str, numbers)).encode(), shape)
        return _NOTE_COLUMN.sub(b"%d" % (new[1] - 1), _NOTE_ROW.sub(b"%d" % (new[0] - 1), shape))

    for part in sheet.package.related(sheet.part, "vmlDrawing"):
        sheet.package.write(part, _SHAPE.sub(moved, sheet.package.read(part)))
