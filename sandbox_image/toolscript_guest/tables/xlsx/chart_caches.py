"""The copies of cells' values that charts hold. Viewers that don't calculate draw a chart from those."""

from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.excel.references import TOKEN, sheet_of
from toolscript_guest.tables.excel.values import escape_controls
from toolscript_guest.tables.xlsx.cell import Value
from toolscript_guest.tables.xlsx.package import Element, add_child, remove, tag_of
from toolscript_guest.tables.xlsx.workbook import Workbook


def refresh_chart_caches(book: Workbook) -> None:
    """Copy the values again for new charts, and for those whose columns changed."""
    new = {part for sheet in book.sheets for part in sheet.new_charts}
    for part in book.package.all_of("chart"):
        for cache in list(book.package.tree(part).iter("{*}numCache", "{*}strCache")):
            token = TOKEN.fullmatch(cache.getparent().findtext("{*}f") or "")
            sheet = book.find(sheet_of(token)) if token and token["area"] else None
            if token and sheet and sheet.is_loaded:
                area = Area.of(token["area"])
                if part in new or sheet.grid.is_changed(area.columns):
                    _refill(cache, book.values(sheet, area))


def _refill(cache: Element, values: list[Value]) -> None:
    points = {
        str(at): escape_controls(str(value))
        for at, value in enumerate(values)
        if value is not None and (tag_of(cache) == "strCache" or type(value) in (int, float))
    }
    if points == {point.get("idx"): point.findtext("{*}v") for point in cache.iterfind("{*}pt")}:
        return
    for old in list(cache.iterchildren("{*}ptCount", "{*}pt", "{*}extLst")):
        remove(old)
    add_child(cache, "ptCount", val=len(values))
    for at, text in points.items():
        add_child(add_child(cache, "pt", idx=at), "v").text = text
