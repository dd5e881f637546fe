"""Conditional formats and validation lists: adding them, copying them and taking them off cells."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any
from uuid import uuid4

import pandas as pd

from toolscript_guest.tables.edit.attachments import RULES, corner_of, place, placed, rebase
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, quote_sheet
from toolscript_guest.tables.excel.references import TOKEN, sheet_of
from toolscript_guest.tables.excel.spelling import MAX_QUOTED_TEXT, stored_formula
from toolscript_guest.tables.excel.values import as_text, escape_controls, plain
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.xlsx.package import Element, add_child, child_of, remove, tag_of
from toolscript_guest.tables.xlsx.sheet import SHEET_ORDER, Sheet
from toolscript_guest.tables.xlsx.styles import Look
from toolscript_guest.tables.xlsx.workbook import Workbook


def add_conditional_format(
    book: Workbook, sheet: Sheet, area: Area, formula: str | Formula, look: Look
) -> None:
    """Add a rule that comes before those that the sheet has, as a new one does in Excel."""
    text = _rule_formula(book, formula)
    style = book.styles.add_differential(look)
    for rule in sheet.grid.root.iterfind(".//{*}cfRule[@priority]"):
        rule.set("priority", str(int(rule.get("priority")) + 1))
    rules = add_child(sheet.grid.root, "conditionalFormatting", SHEET_ORDER, sqref=area)
    add_child(add_child(rules, "cfRule", type="expression", dxfId=style, priority=1), "formula").text = text


def add_validation(book: Workbook, sheet: Sheet, area: Area, choices: Any) -> None:
    """Give cells a list to choose from, in place of any validation that they have."""
    text = _source(book, choices) if isinstance(choices, str | Formula) else _listed(choices)
    remove_rules(sheet, area, "dataValidation")
    rules = child_of(sheet.grid.root, "dataValidations", SHEET_ORDER)
    rule = add_child(rules, "dataValidation", type="list", allowBlank=1, showErrorMessage=1, sqref=area)
    add_child(rule, "formula1").text = text
    rules.set("count", str(len(rules)))


def _rule_formula(book: Workbook, formula: str | Formula) -> str:
    text = stored_formula(formula if isinstance(formula, Formula) else Formula(formula)).text
    for token in TOKEN.finditer(text):
        if token["columns"] or token[0] == "{":
            raise TableError(
                f"Excel allows no table reference or {{list}} in a rule, and {text[:80]!r} has one. "
                "Name the cells, as in $C2."
            )
        if token["sheet"]:
            book.sheet(sheet_of(token))
    return text


def _source(book: Workbook, choices: str | Formula) -> str:
    """Return the formula of a list that is kept in cells. A range with no $ is held still."""
    text = _rule_formula(book, choices)
    tokens = list(TOKEN.finditer(text))
    if len(tokens) == 1 and tokens[0]["area"]:
        area, name = Area.of(tokens[0]["area"]), sheet_of(tokens[0])
        if len(area.rows) > 1 and len(area.columns) > 1:
            raise TableError(f"The choices must be in one row or one column, and {area} is not.")
        return (
            text if "$" in tokens[0]["area"] else (f"{quote_sheet(name)}!" if name else "") + area.absolute()
        )
    names = {name.get("name").lower() for name in book.defined_names()}
    if not any(token["function"] for token in tokens) and text.lower() not in names:
        raise TableError(
            f'{text[:80]!r} is not a range or a name. Give choices as ["a", "b"] or "Lists!A2:A9".'
        )
    return text


def _listed(choices: Iterable[Any]) -> str:
    values = map(plain, choices) if pd.api.types.is_list_like(choices) else ()
    texts = list(dict.fromkeys(as_text(value) for value in values if value is not None))
    if not texts:
        raise TableError('Give choices as ["a", "b"], or the cells that hold them, as "Lists!A2:A9".')
    joined = ",".join(texts)
    if len(joined) > MAX_QUOTED_TEXT or any("," in text or text.startswith("=") for text in texts):
        raise TableError(
            f'A list in a rule holds {MAX_QUOTED_TEXT} characters, and no choice with a comma or a leading "=". '
            'Put the choices in cells, and give those, as "Lists!A2:A9".'
        )
    return '"' + escape_controls(joined).replace('"', '""') + '"'


def remove_rules(sheet: Sheet, area: Area, *kinds: str) -> None:
    """Take rules of some kinds off an area. They stay on their other cells."""
    for rule, old in placed(sheet.grid.root, *kinds):
        if (new := [piece for each in old for piece in each.without(area)]) != old:
            if new:
                rebase(rule, corner_of(old), corner_of(new))
            place(rule, new)


def copy_rules(source: Sheet, area: Area, target: Sheet, pastes: list[Area], whole: Area) -> None:
    """Give each of `pastes`, which together make `whole`, the rules of `area` in place of its own."""
    copies = []
    for rule, old in placed(source.grid.root, *RULES):
        if parts := [part for each in old if (part := each.within(area))]:
            moves = [(paste.top - area.top, paste.left - area.left) for paste in pastes]
            new = [whole] if parts == [area] else [part.moved(*move) for move in moves for part in parts]
            copy = deepcopy(rule)
            rebase(copy, corner_of(old), corner_of(new))
            place(copy, new)
            copies.append((copy, [*rule.iterancestors()][-2::-1]))
    remove_rules(target, whole, *RULES)
    root = target.grid.root
    priority = max(
        (int(rule.get("priority")) for rule in root.iterfind(".//{*}cfRule[@priority]")), default=0
    )
    for copy, containers in copies:
        if _renumber(copy, priority):
            _attach(root, containers, copy)


def _renumber(rules: Element, after: int) -> bool:
    """Give copied rules their own priorities and ids, and return whether they stand on their own."""
    for rule in rules.findall("{*}cfRule"):
        if not rule.get("priority"):  # It only adds details to a data bar that has its id.
            return False
        rule.set("priority", str(after + int(rule.get("priority"))))
        if rule.get("id"):
            rule.set("id", f"{{{str(uuid4()).upper()}}}")
        for details in rule.findall("{*}extLst"):
            remove(details)
    return True


def _attach(root: Element, containers: list[Element], rule: Element) -> None:
    """Put a rule in a sheet, inside elements like those that held it."""
    parent = root
    for model in (*containers, rule):
        alike = (child for child in parent if child.tag == model.tag and child.get("uri") == model.get("uri"))
        if model is rule or (child := next(alike, None)) is None:
            child = rule if model is rule else parent.makeelement(model.tag, model.attrib, model.nsmap)
            stand_in = add_child(parent, tag_of(model), SHEET_ORDER if parent is root else ())
            parent.replace(stand_in, child)
        if parent.get("count"):
            parent.set("count", str(len(parent)))
        parent = child
