"""Changing formulas wherever a workbook keeps them: cells, rules, names, charts, tables and controls."""

import re
from collections.abc import Callable
from html import unescape

from toolscript_guest.tables.excel.addresses import Position
from toolscript_guest.tables.excel.references import BROKEN
from toolscript_guest.tables.excel.values import escape_xml
from toolscript_guest.tables.xlsx.package import Element
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

Rewrite = Callable[[str, Sheet | None, Position | None], str]
"""Takes a formula, the sheet that its bare references mean, and its cell if it has one."""

_TAGS = ("f", "formula", "formula1", "formula2", "calculatedColumnFormula", "totalsRowFormula", "sqref")
_ATTRIBUTES = ("location", "textlink", "fmlaLink", "fmlaRange", "linkedCell", "listFillRange")
_VML_FORMULA = re.compile(rb"(<\w+:Fmla(?:Link|Range)>)([^<]+)")


def rewrite_formulas(book: Workbook, rewrite: Rewrite) -> None:
    """Replace every formula of a workbook by what `rewrite` gives for it."""
    for sheet in book.sheets:
        rewrite_sheet(sheet, rewrite)
    for part in book.package.all_of("chart", "chartEx"):
        rewrite_tree(book.package.tree(part), None, rewrite)
    for name in book.defined_names():
        before, name.text = name.text or "", rewrite(name.text or "", None, None)
        if name.text.count(BROKEN) > before.count(BROKEN):
            book.mark_name_changed(name.get("name"))


def rewrite_sheet(sheet: Sheet, rewrite: Rewrite) -> None:
    """Rewrite the formulas of a sheet's cells, rules, tables, shapes and controls."""
    package = sheet.package
    roots = [package.tree(part) for part in package.related(sheet.part, "table", "drawing", "ctrlProp")]
    if sheet.may_have_formulas:
        _rewrite_cells(sheet, rewrite)
        roots.append(sheet.grid.root)
    for root in roots:
        rewrite_tree(root, sheet, rewrite)
    _rewrite_controls(sheet, rewrite)


def _rewrite_cells(sheet: Sheet, rewrite: Rewrite) -> None:
    grid = sheet.grid
    formulas = ((position, grid.formula_of(position, cell)) for position, cell in grid.formulas())
    changes = [(at, old, new) for at, old in formulas if (new := rewrite(old, sheet, at)) != old]
    if changes:
        grid.unshare_formulas()
    for position, old, new in changes:
        if cell := grid.get(*position):
            grid.put(*position, cell._replace(formula=new))
        if new.count(BROKEN) > old.count(BROKEN):
            sheet.mark_edited([position])


def rewrite_tree(root: Element, sheet: Sheet | None, rewrite: Rewrite) -> None:
    # In a chart, sqref holds a formula. On a sheet it says where a rule applies.
    for element in root.iter(*("{*}" + tag for tag in _TAGS if tag != "sqref" or sheet is None)):
        if element.text and element.text.strip():
            element.text = rewrite(element.text, sheet, None)
    for name in _ATTRIBUTES:
        for element in root.iterfind(f".//*[@{name}]"):
            element.set(name, rewrite(element.get(name), sheet, None))
        if root.get(name):
            root.set(name, rewrite(root.get(name), sheet, None))
    for limit in root.iterfind(".//{*}cfvo[@val]"):
        limit.set("val", rewrite(limit.get("val"), sheet, None))


def _rewrite_controls(sheet: Sheet, rewrite: Rewrite) -> None:
    def rewritten(match: re.Match[bytes]) -> bytes:
        return match[1] + escape_xml(rewrite(unescape(match[2].decode()), sheet, None)).encode()

    # Excel's VML is often not well-formed XML.
    for part in sheet.package.related(sheet.part, "vmlDrawing"):
        sheet.package.write(part, _VML_FORMULA.sub(rewritten, sheet.package.read(part)))
