"""How a sheet is laid out on the screen and on paper: merged cells and printing."""

from toolscript_guest.tables.edit.attachments import place, placed
from toolscript_guest.tables.edit.pivots import check_outside_pivots
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, cell_name
from toolscript_guest.tables.xlsx.package import add_child, child_of
from toolscript_guest.tables.xlsx.sheet import SHEET_ORDER, Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_PAPERS = {"letter": 1, "tabloid": 3, "legal": 5, "a3": 8, "a4": 9, "a5": 11}


def merge(sheet: Sheet, area: Area) -> None:
    """Merge cells, of which only the first may hold anything. Merges inside the area become part of it."""
    if area.is_cell:
        raise TableError(f'{area} is one cell. Give the range to merge, as in "A1:D1".')
    check_outside_pivots(sheet, area)
    obstacles = [(f"the table {table.name}", table.area) for table in sheet.tables]
    obstacles += [("an array formula", filled) for _, filled, _ in sheet.grid.arrays()]
    obstacles += [("other merged cells", other) for other in sheet.merges() if not area.covers(other)]
    for name, other in obstacles:
        if other.overlaps(area):
            raise TableError(f"{sheet.name}!{area} can't be merged, as it overlaps {name} ({other}).")
    for row in area.rows:
        for column in sheet.grid.filled_columns(row):
            if column in area.columns and (row, column) != (area.top, area.left):
                raise TableError(
                    f"Merging {sheet.name}!{area} would lose what {cell_name(row, column)} holds. Clear it first."
                )
    unmerge(sheet, area)
    add_merge(sheet, area)


def add_merge(sheet: Sheet, area: Area) -> None:
    merges = child_of(sheet.grid.root, "mergeCells", SHEET_ORDER)
    add_child(merges, "mergeCell", ref=area)
    merges.set("count", str(len(merges)))


def unmerge(sheet: Sheet, area: Area) -> int:
    """Split the merged cells that an area touches, and return how many merges there were."""
    merges = [
        element for element, (cells, *_) in placed(sheet.grid.root, "mergeCell") if cells.overlaps(area)
    ]
    for element in merges:
        place(element, [])
    return len(merges)


def set_up_page(
    book: Workbook,
    sheet: Sheet,
    landscape: bool | None,
    fit_width: bool | None,
    paper: str | None,
    area: Area | None,
    repeat_rows: Area | None,
) -> None:
    """Change how a sheet prints. None leaves a thing as it is."""
    if paper is not None and str(paper).lower() not in _PAPERS:
        raise TableError(f"{paper!r} is not a paper size. Use one of {', '.join(_PAPERS)}.")
    root = sheet.grid.root
    setup = child_of(root, "pageSetup", SHEET_ORDER)
    if landscape is not None:
        setup.set("orientation", "landscape" if landscape else "portrait")
    if paper is not None:
        setup.set("paperSize", str(_PAPERS[paper.lower()]))
    if fit_width is not None:
        child_of(child_of(root, "sheetPr", SHEET_ORDER), "pageSetUpPr").set(
            "fitToPage", f"{bool(fit_width):d}"
        )
        setup.attrib.update({"fitToWidth": "1", "fitToHeight": "0"})
    if area:
        book.define_name("_xlnm.Print_Area", sheet, area.absolute())
    if repeat_rows:
        book.define_name("_xlnm.Print_Titles", sheet, f"${repeat_rows.top}:${repeat_rows.bottom}")
