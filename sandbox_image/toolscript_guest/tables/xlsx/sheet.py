"""One sheet of cells, and the Excel tables on it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, Area, Position, cell_name
from toolscript_guest.tables.excel.references import table_specifiers
from toolscript_guest.tables.excel.values import unescape_controls
from toolscript_guest.tables.xlsx.grid import Grid
from toolscript_guest.tables.xlsx.package import Element, Package, add_child, child_of, remove

SHEET_ORDER = tuple(
    """sheetPr dimension sheetViews sheetFormatPr cols sheetData sheetCalcPr sheetProtection protectedRanges
    scenarios autoFilter sortState dataConsolidate customSheetViews mergeCells phoneticPr conditionalFormatting
    dataValidations hyperlinks printOptions pageMargins pageSetup headerFooter rowBreaks colBreaks
    customProperties cellWatches ignoredErrors smartTags drawing legacyDrawing legacyDrawingHF
    drawingHF picture oleObjects controls AlternateContent webPublishItems tableParts extLst""".split()  # noqa: SIM905
)
# Starting at a letter that is rare in XML makes the search ten times as fast.
_MENTIONS_CELLS = re.compile(rb"f(?:(?<=[<:]f)(?:ormula[12]?)?|(?<=cf)vo)[\s/>]")


@dataclass(frozen=True, slots=True)
class ExcelTable:
    """A range that was formatted as a table, with its name and its columns."""

    root: Element

    @property
    def name(self) -> str:
        return str(self.root.get("displayName") or self.root.get("name"))

    @property
    def area(self) -> Area:
        return Area.of(self.root.get("ref"))

    @property
    def has_header(self) -> bool:
        return bool(self.root.get("headerRowCount") != "0")

    @property
    def has_totals(self) -> bool:
        return bool(self.root.get("totalsRowCount", "0") != "0")

    @property
    def body(self) -> Area:
        area = self.area
        return area._replace(top=area.top + self.has_header, bottom=area.bottom - self.has_totals)

    @property
    def columns(self) -> list[Element]:
        return list(self.root.iterfind("{*}tableColumns/{*}tableColumn"))

    @property
    def column_names(self) -> list[str]:
        return [unescape_controls(column.get("name")) for column in self.columns]

    def part(self, specifiers: str, row: int) -> Area | None:
        """Return the cells that a reference such as "[[#This Row],[Price]]" means in a row, if there are any."""
        whole, body = self.area, self.body
        parts = {
            "#all": whole.rows,
            "#data": body.rows,
            "#headers": range(whole.top, body.top),
            "#totals": range(body.bottom + 1, whole.bottom + 1),
            "#this row": range(row, row + (row in body.rows)),
        }
        items = table_specifiers(specifiers)
        spans = [parts[item] for item in items if item in parts] or [body.rows]
        wanted = [item for item in items if item not in parts]
        names = [name.lower() for name in self.column_names]
        if not all(spans) or not set(wanted) <= set(names):
            return None
        columns = [whole.left + names.index(name) for name in wanted] or [whole.left, whole.right]
        return Area(
            min(span[0] for span in spans), min(columns), max(span[-1] for span in spans), max(columns)
        )


class Sheet:
    """A worksheet of a workbook. `part` is the name of its XML in the package."""

    def __init__(self, package: Package, entry: Element, part: str) -> None:
        self.package = package
        self.entry = entry
        """Its element in the workbook's list of sheets."""
        self.part = part
        self._edited: set[Position] = set()
        self.new_charts: list[str] = []
        """The parts of the charts that were added, whose copies of the values are still to be filled in."""

    @property
    def name(self) -> str:
        return str(self.entry.get("name"))

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.package.read(self.part))

    @property
    def is_loaded(self) -> bool:
        return "grid" in vars(self)

    @property
    def may_have_formulas(self) -> bool:
        """False spares a large sheet of plain data from being loaded."""
        return self.is_loaded or self._mentions_cells

    @cached_property
    def _mentions_cells(self) -> bool:
        xml = self.package.read(self.part)
        return bool(_MENTIONS_CELLS.search(xml)) or b"location=" in xml

    @cached_property
    def tables(self) -> list[ExcelTable]:
        return [ExcelTable(self.package.tree(part)) for part in self.package.related(self.part, "table")]

    def merges(self) -> list[Area]:
        return [Area.of(merge.get("ref")) for merge in self.grid.root.iterfind("{*}mergeCells/{*}mergeCell")]

    @cached_property
    def column_styles(self) -> list[tuple[range, int]]:
        spans = self.grid.root.iterfind("{*}cols/{*}col[@style]")
        return [(range(int(s.get("min")), int(s.get("max")) + 1), int(s.get("style"))) for s in spans]

    def column_settings(self, column: int) -> Element | None:
        spans = self.grid.root.iterfind("{*}cols/{*}col")
        return next((span for span in spans if int(span.get("min")) <= column <= int(span.get("max"))), None)

    def set_width(self, column: int, width: float, style: int = 0) -> None:
        """Set a column's width, and with `style` that of the cells which the file lacks."""
        columns = child_of(self.grid.root, "cols", SHEET_ORDER)
        span = self.column_settings(column)
        if span is None:
            span = add_child(columns, "col", min=column, max=column)
        for first, last in ((int(span.get("min")), column - 1), (column + 1, int(span.get("max")))):
            if first <= last:
                add_child(columns, "col").attrib.update({**span.attrib, "min": str(first), "max": str(last)})
        span.attrib.update({"min": str(column), "max": str(column), "width": str(width), "customWidth": "1"})
        if style:
            span.set("style", str(style))
            vars(self).pop("column_styles", None)
        columns[:] = sorted(columns, key=lambda each: int(each.get("min")))

    def set_height(self, row: int, height: float) -> None:
        self.grid.set_row_attributes(
            row, self.grid.row_attributes(row) | {"ht": str(height), "customHeight": "1"}
        )

    def freeze(self, rows: int, columns: int) -> None:
        """Keep so many of the first rows and columns in sight. With none, nothing is frozen."""
        views = child_of(self.grid.root, "sheetViews", SHEET_ORDER)
        view = views[0] if len(views) else add_child(views, "sheetView", workbookViewId=0)
        for old in list(view.iterchildren("{*}pane", "{*}selection")):
            remove(old)
        view.attrib.pop("topLeftCell", None)
        if splits := {key: count for key, count in (("xSplit", columns), ("ySplit", rows)) if count}:
            active = ("bottom" if rows else "top") + ("Right" if columns else "Left")
            first = cell_name(rows + 1, columns + 1)
            view.insert(
                0, add_child(view, "pane", **splits, topLeftCell=first, activePane=active, state="frozen")
            )

    def mark_edited(self, positions: Iterable[Position]) -> None:
        """Record cells whose readers must be calculated again."""
        self._edited.update(positions)

    def take_edits(self) -> set[Position]:
        """Return the cells marked since the last call."""
        edited, self._edited = self._edited, set()
        return edited

    def move_rows(self, new_number: Callable[[int], int | None]) -> None:
        """Renumber the rows, dropping those that get None."""
        self.grid.move_rows(new_number)
        self._edited = {(new, column) for row, column in self._edited if (new := new_number(row))}

    def move_columns(self, new_number: Callable[[int], int | None]) -> None:
        """Renumber the columns, with their widths and styles, dropping those that get None."""
        self.grid.move_columns(new_number)
        self._edited = {(row, new) for row, column in self._edited if (new := new_number(column))}
        vars(self).pop("column_styles", None)
        for columns in self.grid.root.findall("{*}cols"):
            for span in list(columns):
                remove(span)
                old = range(int(span.get("min")), min(int(span.get("max")), MAX_COLUMNS) + 1)
                numbers = enumerate(filter(None, map(new_number, old)))
                for _, run in groupby(numbers, key=lambda pair: pair[1] - pair[0]):
                    kept = [number for _, number in run]
                    add_child(columns, "col").attrib.update(
                        {**span.attrib, "min": str(kept[0]), "max": str(kept[-1])}
                    )
            if len(columns) == 0:
                remove(columns)

    def mark_chart_new(self, part: str) -> None:
        self.new_charts.append(part)

    def clear_results(self, area: Area) -> None:
        """Take the saved values out of the cells that a formula fills."""
        for position in area.positions():
            if (cell := self.grid.get(*position)) and cell.content:
                self.grid.put(*position, cell.with_result(None))
                self._edited.add(position)

    def store(self) -> None:
        """Put the sheet's changes in the package."""
        if self.is_loaded and (xml := self.grid.xml()) is not None:
            self.package.write(self.part, xml)
