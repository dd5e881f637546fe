"""Copying a whole sheet, with its tables, charts, notes, rules and names."""

import re
from copy import deepcopy
from itertools import count
from uuid import uuid4

from toolscript_guest.tables.edit.rewriting import rewrite_sheet, rewrite_tree
from toolscript_guest.tables.edit.tabs import check_name
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import quote_sheet
from toolscript_guest.tables.excel.references import TOKEN, Token, replace_group, sheet_of
from toolscript_guest.tables.xlsx.package import Element, Package, child_of
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import WORKBOOK_ORDER, Workbook

_SHARED = ("image", "hdphoto", "pivotCacheDefinition")
_ONLY_EXCEL_COPIES = {
    "slicer": "slicers",
    "timeline": "a timeline",
    "queryTable": "a query",
    "control": "ActiveX controls",
    "tableSingleCells": "an XML map",
}
_ASKS_FOR_SHEET = re.compile(r"\b(?:CELL|SHEETS?|INDIRECT)\(", re.IGNORECASE)


def copy_sheet(book: Workbook, sheet: Sheet, name: str) -> None:
    """Add a copy at the end. What referred to the sheet's own cells refers, in the copy, to the copy's."""
    check_name(book, name)
    package = book.package
    for kind, words in _ONLY_EXCEL_COPIES.items():
        if package.all_of(kind, below=sheet.part):
            raise TableError(
                f"Sheet {sheet.name!r} has {words}, which only Excel can copy. Use add_sheet, then copy its cells."
            )
    sheet.store()
    copy = book.add_sheet(name, package.read(sheet.part))
    package.copy_relations(sheet.part, copy.part, _SHARED)
    _drop_identity(copy.grid.root)
    _renew_comment_ids(package, copy)
    tables = _rename_tables(book, copy)

    def renamed(token: Token) -> str:
        if sheet_of(token).lower() == sheet.name.lower():
            return replace_group(token, "sheet", quote_sheet(name))
        group = "table" if token["table"] else "name"
        table = tables.get((token[group] or "").lower())
        return replace_group(token, group, table) if table else token[0]

    def rewrite(formula: str, *_: object) -> str:
        return TOKEN.sub(renamed, formula)

    rewrite_sheet(copy, rewrite)
    for part in package.all_of("chart", "chartEx", below=copy.part):
        rewrite_tree(package.tree(part), None, rewrite)
        copy.mark_chart_new(part)
    # As in Excel, the copy gets its own version of each name for the sheet's cells. The sheet's own come last.
    own, scope = str(book.entries().index(sheet.entry)), str(book.entries().index(copy.entry))
    names = [each for each in book.defined_names() if not each.get("localSheetId") and each.text]
    names = [each for each in names if rewrite(each.text) != each.text]
    names += [each for each in book.defined_names() if each.get("localSheetId") == own]
    for original in {each.get("name").lower(): each for each in names}.values():
        element = deepcopy(original)
        element.set("localSheetId", scope)
        element.text = rewrite(element.text or "")
        child_of(book.root, "definedNames", WORKBOOK_ORDER).append(element)
    copy.mark_edited(at for at, cell in copy.grid.formulas() if _ASKS_FOR_SHEET.search(cell.formula or ""))


def _drop_identity(root: Element) -> None:
    """Remove what no two sheets or tables may share. Edits to one of two selected tabs would go to both."""
    for element in (root, *root.iterfind("{*}sheetPr"), *root.iterfind("{*}sheetViews/*")):
        for key in list(element.attrib):
            if key in ("codeName", "tabSelected") or key.endswith("}uid"):
                del element.attrib[key]


def _renew_comment_ids(package: Package, sheet: Sheet) -> None:
    threads = package.related(sheet.part, "threadedComment")
    ids = {old for part in threads for old in re.findall(rb' id="(\{[^"]+)"', package.read(part))}
    new = {old: f"{{{str(uuid4()).upper()}}}".encode() for old in ids}
    for part in threads + package.related(sheet.part, "comments") if ids else ():
        package.write(
            part, re.sub(rb"\{[\w-]{36}\}", lambda old: new.get(old[0], old[0]), package.read(part))
        )


def _rename_tables(book: Workbook, sheet: Sheet) -> dict[str, str]:
    """Give a sheet's tables free names and ids. Return the new names by the old, in lower case."""
    renamed = {}
    for table in sheet.tables:
        others = [other for each in book.sheets for other in each.tables]
        taken = {other.name.lower() for other in others} | {
            n.get("name").lower() for n in book.defined_names()
        }
        name = next(f"{table.name}_{n}" for n in count(2) if f"{table.name}_{n}".lower() not in taken)
        renamed[table.name.lower()] = name
        number = max(int(other.root.get("id")) for other in others) + 1
        table.root.attrib.update({"id": str(number), "name": name, "displayName": name})
        _drop_identity(table.root)
    return renamed
