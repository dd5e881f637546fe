"""An open workbook: its sheets, names and styles, and the values in its cells."""

from collections.abc import Callable
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import IO, NamedTuple

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, quote_sheet
from toolscript_guest.tables.excel.values import CellError, to_scalar, unescape_controls
from toolscript_guest.tables.xlsx.cell import Cell, Value
from toolscript_guest.tables.xlsx.package import (
    OFFICE_TYPE,
    Element,
    Package,
    add_child,
    child_of,
    parse,
    relation_id,
    remove,
)
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.styles import Styles

WORKBOOK_ORDER = tuple(
    """sheets functionGroups externalReferences definedNames calcPr oleSize customWorkbookViews pivotCaches
    smartTagPr smartTagTypes webPublishing fileRecoveryPr webPublishObjects extLst""".split()  # noqa: SIM905
)
TRUE = ("1", "true")

_OUR_CALC_ID = "1"
"""The version of the calculating program, in a file that was calculated here. Excel recalculates older ones."""


class Edits(NamedTuple):
    """The changes to a workbook that may have put formulas' values out of date."""

    cells: list[tuple[Sheet, int, int]]
    """By sheet, row and column."""
    changed_names: set[str]
    """Defined names whose cells changed, in lower case."""
    has_changed_addresses: bool
    """Cells moved, or a sheet was renamed or deleted, which INDIRECT doesn't follow."""


class Workbook:
    """An xlsx or xlsm file, read into memory. A sheet's cells are parsed when they are first needed.

    Raises:
        TableError: The file is damaged.
    """

    def __init__(self, path: Path) -> None:
        self.package = Package(path)
        self.part = self.package.related("", "officeDocument")[0]
        self.root = self.package.tree(self.part)
        parts = {each.id: each.part for each in self.package.relations(self.part) if each.kind == "worksheet"}
        self.sheets = [
            Sheet(self.package, entry, parts[relation_id(entry)])
            for entry in self.entries()
            if relation_id(entry) in parts
        ]
        self.date1904 = self.setting("workbookPr", "date1904") in TRUE
        self._changed_names: set[str] = set()
        self._has_changed_addresses = False

    def entries(self) -> list[Element]:
        """Return the element of every tab, charts included."""
        return list(self.root.iterfind("{*}sheets/{*}sheet"))

    def defined_names(self) -> list[Element]:
        return list(self.root.iterfind("{*}definedNames/{*}definedName"))

    def setting(self, section: str, name: str) -> str | None:
        element = self.root.find("{*}" + section)
        return None if element is None else element.get(name)

    @property
    def asks_for_calculation(self) -> bool:
        """Whether its saved values may be placeholders, as XlsxWriter's are, or out of date."""
        if self.setting("calcPr", "calcId") == _OUR_CALC_ID:
            return False
        is_unfinished = {self.setting("calcPr", name) for name in ("calcOnSave", "calcCompleted")} & {
            "0",
            "false",
        }
        return self.setting("calcPr", "fullCalcOnLoad") in TRUE or bool(is_unfinished)

    def mark_calculated(self, is_complete: bool) -> None:
        """Record that every saved value is current. If some are missing, ask to be calculated on opening."""
        settings = child_of(self.root, "calcPr", WORKBOOK_ORDER)
        settings.set("calcId", _OUR_CALC_ID)
        settings.attrib.pop("fullCalcOnLoad", None)
        if not is_complete:
            settings.set("fullCalcOnLoad", "1")

    def take_edits(self) -> Edits:
        """Return the edits since the last call."""
        cells = [(sheet, *position) for sheet in self.sheets for position in sheet.take_edits()]
        edits = Edits(cells, self._changed_names, self._has_changed_addresses)
        self._changed_names, self._has_changed_addresses = set(), False
        return edits

    def mark_addresses_changed(self) -> None:
        self._has_changed_addresses = True

    def mark_name_changed(self, name: str) -> None:
        self._changed_names.add(name.lower())

    def add_sheet(self, name: str, xml: bytes) -> Sheet:
        """Add a sheet at the end."""
        content_type = f"{OFFICE_TYPE}.spreadsheetml.worksheet+xml"
        relation = self.package.add(self.part, "worksheet", "xl/worksheets/sheet{}.xml", content_type, xml)
        number = max(int(entry.get("sheetId")) for entry in self.entries()) + 1
        entry = add_child(self.root.find("{*}sheets"), "sheet", name=name, sheetId=number)
        self.package.point(entry, relation)
        self.sheets.append(Sheet(self.package, entry, relation.part))
        return self.sheets[-1]

    def rename_sheet(self, sheet: Sheet, name: str) -> None:
        """Rename a sheet's tab. Formulas that refer to it are not changed."""
        sheet.entry.set("name", name)
        self._has_changed_addresses = True

    def remove_sheet(self, sheet: Sheet) -> None:
        """Remove a sheet, its parts and its own names. Formulas that refer to it are not changed."""
        # Names and views refer to sheets by position.
        position = self.entries().index(sheet.entry)
        for name in self.defined_names():
            if (scope := int(name.get("localSheetId", -1))) == position:
                remove(name)
            elif scope > position:
                name.set("localSheetId", str(scope - 1))
        for names in self.root.findall("{*}definedNames"):
            if len(names) == 0:
                remove(names)
        remove(sheet.entry)
        visible = [
            at for at, entry in enumerate(self.entries()) if entry.get("state", "visible") == "visible"
        ]
        for view in self.root.iterfind("{*}bookViews/{*}workbookView"):
            for key in {"activeTab", "firstSheet"} & set(view.keys()):
                tab = int(view.get(key)) - (int(view.get(key)) > position)
                view.set(key, str(tab if tab in visible else visible[0]))
        self.sheets.remove(sheet)
        self.package.drop(self.part, sheet.part)
        self._has_changed_addresses = True

    def find(self, name: str) -> Sheet | None:
        return next((sheet for sheet in self.sheets if sheet.name.lower() == name.lower()), None)

    def sheet(self, name: str | int) -> Sheet:
        """Return a sheet by name, or by position from 0."""
        if isinstance(name, int) and -len(self.sheets) <= name < len(self.sheets):
            return self.sheets[name]
        if sheet := self.find(str(name)):
            return sheet
        raise TableError(
            f"There is no sheet named {name!r}. The sheets are {[s.name for s in self.sheets][:30]}."
        )

    @cached_property
    def styles(self) -> Styles:
        return Styles(self.package, self.part)

    @cached_property
    def _shared_string(self) -> Callable[[int], str]:
        """Gives a string by its number. Most are never asked for, so none is put together before."""
        parts = self.package.related(self.part, "sharedStrings")
        items = [item for part in parts for item in parse(self.package.read(part)).iterchildren("{*}si")]
        return cache(lambda number: _text_of(items[number]))

    def value(self, cell: Cell | None) -> Value:
        if cell is None or (saved := cell.saved) is None:
            return None
        match cell.attributes.get("t"):
            case "s":
                return self._shared_string(int(saved))
            case "inlineStr" if saved.startswith("<is"):
                return _text_of(parse(saved))
            case "str" | "inlineStr":
                return unescape_controls(saved)
            case "b":
                return saved in TRUE
            case "e":
                return CellError(saved)
            case "d":
                return to_scalar(datetime.fromisoformat(saved).replace(tzinfo=None), self.date1904)[0]
        return whole(float(saved))

    def values(self, sheet: Sheet, area: Area) -> list[Value]:
        """Return the values of an area, row by row, as far down as the sheet goes."""
        area = area._replace(bottom=min(area.bottom, max(sheet.grid.rows, default=1)))
        return [self.value(sheet.grid.get(*position)) for position in area.positions()]

    def define_name(self, name: str, sheet: Sheet, cells: str) -> None:
        """Set one of the names that Excel keeps for a sheet, such as its print area."""
        names, scope = child_of(self.root, "definedNames", WORKBOOK_ORDER), self.entries().index(sheet.entry)
        for old in names.findall(f"*[@name='{name}'][@localSheetId='{scope}']"):
            remove(old)
        element = add_child(names, "definedName", name=name, localSheetId=scope)
        element.text = f"{quote_sheet(sheet.name)}!{cells}"
        if name == "_xlnm._FilterDatabase":
            element.set("hidden", "1")

    def forget_calculation_order(self) -> None:
        """Drop Excel's list of formula cells. Excel rebuilds it, but calls a wrong one damage."""
        for part in self.package.related(self.part, "calcChain"):
            self.package.drop(self.part, part)

    def save(self, target: Path | IO[bytes], compress: bool = True) -> None:
        for sheet in self.sheets:
            sheet.store()
        self.package.save(target, compress)


def whole(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def _text_of(item: Element) -> str:
    runs = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    return unescape_controls("".join(run.text or "" for run in runs))
