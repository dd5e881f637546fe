"""What a sheet has besides its values, as short phrases: formulas, formats, merges, rules and so on."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import TypeVar

from toolscript_guest.tables.excel.addresses import Area, Position, column_letters
from toolscript_guest.tables.excel.references import copied
from toolscript_guest.tables.view.cells import as_typed
from toolscript_guest.tables.xlsx.cell import Cell
from toolscript_guest.tables.xlsx.package import Element
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import TRUE, Workbook

T = TypeVar("T")
Cells = Mapping[int, Mapping[int, Cell]]
"""By row, then column."""

_ATTACHED = {"chart": "chart", "image": "picture", "ctrlProp": "control", "control": "control"}
_ATTACHED |= {"pivotTable": "pivot table"}


def rectangles(
    items: Mapping[Position, T],
    goes_on: Callable[[T, T, int, int], bool] = lambda first, other, down, across: first == other,
    next_row: Callable[[int], int] = lambda row: row + 1,
) -> list[tuple[Area, T]]:
    """Join neighbouring cells into rectangles, each with the item of its first cell.

    `goes_on` says whether an item continues the one that is so many rows up and columns to the left.
    """
    runs: list[tuple[Area, T]] = []
    last: dict[int, int] = {}
    for (row, column), item in sorted(items.items(), key=lambda each: each[0]):
        area, first = runs[last[column]] if column in last else (None, item)
        if area and next_row(area.bottom) == row and goes_on(first, item, row - area.top, 0):
            runs[last[column]] = area._replace(bottom=row), first
        else:
            last[column] = len(runs)
            runs.append((Area(row, column, row, column), item))
    joined: list[tuple[Area, T]] = []
    for run, item in runs:
        area, first = joined[-1] if joined else (None, item)
        is_beside = area and (area.top, area.bottom, area.right + 1) == (run.top, run.bottom, run.left)
        if area and is_beside and goes_on(first, item, 0, run.left - area.left):
            joined[-1] = area._replace(right=run.right), first
        else:
            joined.append((run, item))
    return joined


def spans(numbers: Iterable[int], name: Callable[[int], str] = str) -> list[str]:
    """Return rising numbers as runs, such as "3-7" and "9"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] + 1 == number:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return [name(first) if first == last else f"{name(first)}-{name(last)}" for first, last in runs]


def features(
    book: Workbook, sheet: Sheet, area: Area, cells: Cells, next_row: Callable[[int], int]
) -> dict[str, list[str]]:
    """Return the phrases for an area, by heading. Formulas and formats are those of `cells`."""
    root = sheet.grid.root
    flat = {(row, column): cell for row, each in cells.items() for column, cell in each.items()}
    found = {
        "Formulas": _formulas(sheet, flat, next_row),
        "Tables": (f"{table.name} {table.area}" for table in sheet.tables if table.area.overlaps(area)),
        "Merged": (str(merge) for merge in sheet.merges() if merge.overlaps(area)),
        "Hidden rows": spans(row for row in _hidden_rows(sheet) if row in area.rows),
        "Hidden columns": spans(_hidden_columns(root), column_letters),
        "Filter": (each.get("ref", "") for each in root.iterfind("{*}autoFilter")),
        "Formats": _formats(book, flat, next_row),
        "Conditional formats": _rules(root.iterfind(".//{*}conditionalFormatting/{*}cfRule"), area),
        "Validation": _rules(root.iterfind(".//{*}dataValidation"), area),
        "Comments": _comments(sheet, area),
        "Also": _attachments(sheet),
    }
    return {heading: listed for heading, phrases in found.items() if (listed := list(phrases))}


def _formulas(sheet: Sheet, cells: Mapping[Position, Cell], next_row: Callable[[int], int]) -> Iterator[str]:
    texts = {at: sheet.grid.formula_of(at, cell) for at, cell in cells.items() if cell.formula is not None}
    filled = rectangles(texts, lambda first, other, *offset: copied(first, *offset) == other, next_row)
    for area, text in filled:
        array, spills = (cell := cells[area.top, area.left]).array, cell.spills
        # As in Excel, a formula that could spill and fills one cell looks like any other.
        mark = " (array)" if array and not (spills and array.is_cell) else ""
        yield f"{array if array and area.is_cell else area} {as_typed(text)}{mark}"


def _formats(book: Workbook, cells: Mapping[Position, Cell], next_row: Callable[[int], int]) -> Iterator[str]:
    look = cache(lambda style: look_of(book, style))
    looks = {at: look(cell.style) for at, cell in cells.items() if cell.style and look(cell.style)}
    areas: dict[str, list[str]] = {}
    for area, text in rectangles(looks, next_row=next_row):
        areas.setdefault(text, []).append(str(area))
    for text, places in areas.items():
        yield f"{','.join(places[:6])}{',…' * (len(places) > 6)} {text}"


def look_of(book: Workbook, style: int) -> str:
    """Return a style in a few words, such as "0.0% bold fill #FFFF00", or none for a plain one."""
    code = book.styles.number_format(style)
    root = book.package.tree(book.package.related(book.part, "styles")[0])

    def item(section: str, number: str | int) -> Element:
        return root.find(f"{{*}}{section}/*[{int(number) + 1}]")

    words = [] if code == "General" else [code.partition(";")[0]]
    if (entry := item("cellXfs", style)) is None:
        return " ".join(words)
    if (font := item("fonts", entry.get("fontId", 0))) is not None:
        for tag, word in (("b", "bold"), ("i", "italic"), ("strike", "struck")):
            words += [word for each in font.iterfind("{*}" + tag) if each.get("val", "1") in TRUE]
        colors = map(_color, font.iterfind("{*}color[@rgb]"))
        words += [f"color {color}" for color in colors if color != "#000000"]
    if (fill := item("fills", entry.get("fillId", 0))) is not None:
        colors = map(_color, fill.iterfind("{*}patternFill[@patternType='solid']/{*}fgColor"))
        words += [f"fill {color}" for color in colors]
    if (border := item("borders", entry.get("borderId", 0))) is not None:
        words += ["border"] * any(side.get("style", "none") != "none" for side in border)
    for alignment in entry.iterfind("{*}alignment"):
        words += {alignment.get("horizontal", "general")} - {"general"}
        words += ["wrap"] * (alignment.get("wrapText") in TRUE)
    return " ".join(words)


def _color(color: Element) -> str:
    if rgb := color.get("rgb"):
        return f"#{rgb[-6:]}"
    return f"theme{color.get('theme')}" if color.get("theme") else f"index{color.get('indexed', '')}"


def _hidden_rows(sheet: Sheet) -> list[int]:
    rows = sorted(sheet.grid.rows) if sheet.grid.has_hidden_rows() else []
    return [row for row in rows if sheet.grid.row_attributes(row).get("hidden") in TRUE]


def _hidden_columns(root: Element) -> Iterator[int]:
    for span in root.iterfind("{*}cols/{*}col"):
        if span.get("hidden") in TRUE:
            yield from range(int(span.get("min")), int(span.get("max")) + 1)


def _rules(rules: Iterable[Element], area: Area) -> Iterator[str]:
    for rule in rules:
        owner = rule.getparent() if rule.tag.endswith("cfRule") else rule
        place = owner.get("sqref") or owner.findtext("{*}sqref") or ""
        if any(Area.of(part).overlaps(area) for part in place.split()):
            formulas = rule.iter("{*}formula", "{*}formula1", "{*}formula2", "{*}f")
            texts = (as_typed(each.text) for each in formulas if each.text)
            yield " ".join(filter(None, [place, rule.get("type"), rule.get("operator"), *texts]))


def _comments(sheet: Sheet, area: Area) -> Iterator[str]:
    for part in sheet.package.related(sheet.part, "comments"):
        for comment in sheet.package.tree(part).iterfind("{*}commentList/{*}comment"):
            if Area.of(comment.get("ref")).overlaps(area):
                yield f"{comment.get('ref')} {''.join(comment.itertext())}"


def _attachments(sheet: Sheet) -> Iterator[str]:
    package = sheet.package
    drawings = package.related(sheet.part, "drawing")
    kinds = [_ATTACHED.get(each.kind) for part in (sheet.part, *drawings) for each in package.relations(part)]
    yield from (f"{kinds.count(kind)} {kind}(s)" for kind in dict.fromkeys(kinds) if kind)
    for part in drawings:
        for box in package.tree(part).iter("{*}txBody"):
            if text := " ".join(each.text or "" for each in box.iter("{*}t")).strip():
                yield f"text box: {text}"
    for pane in sheet.grid.root.iterfind("{*}sheetViews/{*}sheetView/{*}pane[@state='frozen']"):
        yield f"frozen {pane.get('ySplit', 0)} row(s), {pane.get('xSplit', 0)} column(s)"
