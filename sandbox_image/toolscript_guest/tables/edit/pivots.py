"""Keeping pivot tables tied to their data. Only a spreadsheet can refresh one."""

from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.excel.references import TOKEN, sheet_of
from toolscript_guest.tables.xlsx.package import Element
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook


def pivot_sources(book: Workbook, sheet: Sheet) -> list[Element]:
    """Return the elements that name this sheet, or a table or named range on it, as a pivot's data."""
    names = {table.name.lower() for table in sheet.tables}
    for name in book.defined_names():
        if any(sheet_of(token).lower() == sheet.name.lower() for token in TOKEN.finditer(name.text or "")):
            names.add(name.get("name").lower())
    caches = map(book.package.tree, book.package.all_of("pivotCacheDefinition"))
    return [
        source
        for cache in caches
        for source in cache.iter("{*}worksheetSource", "{*}rangeSet")
        if source.get("sheet", "").lower() == sheet.name.lower() or source.get("name", "").lower() in names
    ]


def pivot_areas(sheet: Sheet) -> list[Area]:
    """Return the cells that each pivot table on a sheet fills."""
    pivots = map(sheet.package.tree, sheet.package.related(sheet.part, "pivotTable"))
    return [Area.of(pivot.find("{*}location").get("ref")) for pivot in pivots]


def check_outside_pivots(sheet: Sheet, area: Area) -> None:
    for filled in pivot_areas(sheet):
        if filled.overlaps(area):
            raise TableError(f"{sheet.name}!{filled} is a pivot table, whose cells only Excel can change.")


def move_pivot_sources(book: Workbook, sheet: Sheet, shift: Shift) -> None:
    for source in pivot_sources(book, sheet):
        if source.get("ref") and (area := shift.area(Area.of(source.get("ref")), may_grow=True)):
            source.set("ref", str(area))


def refresh_pivots_on_opening(book: Workbook) -> bool:
    """Mark the pivots whose sheet of data changed, and return whether there are any."""
    changed = [sheet for sheet in book.sheets if sheet.is_loaded and sheet.grid.is_changed()]
    sources = [source for sheet in changed for source in pivot_sources(book, sheet)]
    for source in sources:
        source.getroottree().getroot().set("refreshOnLoad", "1")
    return bool(sources)
