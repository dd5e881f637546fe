"""Adding a chart, and keeping the values that charts hold a copy of up to date.

XlsxWriter draws the chart in a scratch workbook, and its parts are then grafted onto the real one.
"""

import io
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile

import xlsxwriter
from lxml import etree

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area, Position, quote_sheet
from toolscript_guest.tables.excel.references import TOKEN, sheet_of
from toolscript_guest.tables.excel.values import escape_controls, escape_xml
from toolscript_guest.tables.xlsx.package import (
    OFFICE_TYPE,
    SPREADSHEET_NAMESPACE,
    Element,
    add_child,
    parse,
    remove,
    serialize,
)
from toolscript_guest.tables.xlsx.sheet import SHEET_ORDER, Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

KINDS = ("column", "bar", "line", "pie", "area", "scatter")
_SIZE = {"cx": 600 * 9525, "cy": 340 * 9525}  # Pixels, in a drawing's units. It fits a portrait page.
_COLUMNS_COVERED, _ROWS_COVERED = 10, 19
_MOST_SERIES = 255
_TITLE = "Chart title"


@dataclass(frozen=True, slots=True)
class _Column:
    """A heading and the cells under it."""

    sheet: Sheet
    area: Area

    @property
    def heading(self) -> Area:
        return self.area._replace(bottom=self.area.top)

    @property
    def cells(self) -> Area:
        return self.area._replace(top=self.area.top + 1)

    def formula(self, area: Area) -> str:
        return f"={quote_sheet(self.sheet.name)}!{area.absolute()}"


def add_chart(
    book: Workbook, sheet: Sheet, kind: str, data: str, title: str | None, at: Area | None
) -> Position:
    """Add a chart and return the cell of its top left corner."""
    if kind not in KINDS:
        raise TableError(f"{kind!r} is not a kind of chart. Use one of {', '.join(KINDS)}.")
    if etree.QName(book.root).namespace != SPREADSHEET_NAMESPACE:
        raise TableError("A chart can't be added to a Strict Open XML file. Save it as an ordinary workbook.")
    columns = _columns(book, sheet, data)
    if kind == "pie" and len(columns) > 2:
        raise TableError('A pie shows one column of numbers. Pick it as in "A1:A9,D1:D9".')
    corner = (at.top, at.left) if at else _free_corner(sheet)
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as scratch:
        chart = _drawn(book, scratch.add_chart({"type": kind}), kind, columns, title)
        scratch.add_worksheet().insert_chart(corner[0] - 1, corner[1] - 1, chart)
    with ZipFile(file) as parts:
        xml = parts.read("xl/charts/chart1.xml").decode()
        xml = xml.replace(f"<a:t>{_TITLE}<", f"<a:t>{escape_xml(escape_controls(title or ''))}<")
        _graft(sheet, xml.encode(), parse(parts.read("xl/drawings/drawing1.xml")))
    return corner


def _columns(book: Workbook, sheet: Sheet, data: str) -> list[_Column]:
    tokens = [token for token in TOKEN.finditer(str(data).removeprefix("=")) if token[0] != ","]
    columns = []
    for token in tokens:
        sheet = book.sheet(sheet_of(token)) if token["sheet"] else sheet
        area = Area.checked(token["area"] or data)
        area = area._replace(bottom=min(area.bottom, sheet.grid.extent().bottom))
        columns += [_Column(sheet, area._replace(left=at, right=at)) for at in area.columns]
    heights = {len(column.area.rows) for column in columns}
    if not 2 <= len(columns) <= _MOST_SERIES + 1 or len(heights) > 1 or min(heights) < 2:
        raise TableError(
            f"{data!r} can't be charted. Give a column of labels, then columns of numbers, each with its "
            'heading and all of one height: "A1:C13", or "Data!A1:A13,D1:D13".'
        )
    for column in columns[1:]:
        if not any(type(value) in (int, float) for value in book.values(column.sheet, column.cells)):
            raise TableError(
                f'{column.sheet.name}!{column.cells} holds no numbers. Pick columns as in "A1:A9,D1:D9".'
            )
    return columns


def _drawn(book: Workbook, chart: Any, kind: str, columns: list[_Column], title: str | None) -> Any:
    labels, *series = columns
    for column in series:
        chart.add_series(
            {
                "name": column.formula(column.heading),
                "name_data": [""],
                "categories": labels.formula(labels.cells),
                "categories_data": [_sample(book, labels)],
                "values": column.formula(column.cells),
                "values_data": [0],
                "gap": 60,
                "data_labels": {"percentage": True} if kind == "pie" else None,
            }
        )
    # XlsxWriter would take a title that looks like a reference for one, so the text goes in afterwards.
    chart.set_title({"name": _TITLE, "name_font": {"size": 13}} if title else {"none": len(series) > 1})
    chart.set_legend({"position": "bottom"} if len(series) > 1 or kind == "pie" else {"none": True})
    if kind != "pie":
        label_axis, value_axis = (
            (chart.set_y_axis, chart.set_x_axis) if kind == "bar" else (chart.set_x_axis, chart.set_y_axis)
        )
        top_down = {"reverse": True, "crossing": "max"} if kind == "bar" else {}
        label_axis({"num_format": _format(book, labels), "label_position": "low", **top_down})
        gridlines = {"visible": True, "line": {"color": "#D9D9D9"}}
        value_axis({"num_format": _format(book, series[0]), "major_gridlines": gridlines})
    return chart


def _sample(book: Workbook, column: _Column) -> str | int:
    """Tells XlsxWriter whether the labels are text or numbers. The real values are filled in on saving."""
    return "text" if any(isinstance(value, str) for value in book.values(column.sheet, column.cells)) else 0


def _format(book: Workbook, column: _Column) -> str:
    cell = column.sheet.grid.get(column.cells.top, column.cells.left)
    return book.styles.number_format(cell.style if cell else 0)


def _free_corner(sheet: Sheet) -> Position:
    """Return a cell to the right of the data, and under any picture or chart that is there."""
    extent = sheet.grid.extent()
    row, column = 2, extent.right + 2 if sheet.grid.rows else 2
    for part in sheet.package.related(sheet.part, "drawing"):
        for start in sheet.package.tree(part).iter("{*}from"):
            end = start.getparent().find("{*}to")
            edge = start if end is None else end
            bottom, right = (int(edge.findtext("{*}" + tag)) + 1 for tag in ("row", "col"))
            if end is None:
                bottom, right = bottom + _ROWS_COVERED, right + _COLUMNS_COVERED
            if right >= column and int(start.findtext("{*}col")) < column + _COLUMNS_COVERED:
                row = max(row, bottom + 2)
    return row, column


def _graft(sheet: Sheet, chart: bytes, drawing: Element) -> None:
    package, anchor = sheet.package, drawing[0]
    remove(anchor)
    _fix_size(anchor)
    if not package.related(sheet.part, "drawing"):
        name, content_type = "xl/drawings/drawing{}.xml", f"{OFFICE_TYPE}.drawing+xml"
        relation = package.add(sheet.part, "drawing", name, content_type, serialize(drawing))
        package.point(add_child(sheet.grid.root, "drawing", SHEET_ORDER), relation)
    part = package.related(sheet.part, "drawing")[0]
    root = package.tree(part)
    number = max((int(shape.get("id")) for shape in root.iter("{*}cNvPr")), default=1) + 1
    anchor.find(".//{*}cNvPr").attrib.update({"id": str(number), "name": f"Chart {number}"})
    relation = package.add(
        part, "chart", "xl/charts/chart{}.xml", f"{OFFICE_TYPE}.drawingml.chart+xml", chart
    )
    package.point(anchor.find(".//{*}chart"), relation)
    root.append(anchor)
    sheet.mark_chart_new(relation.part)


def _fix_size(anchor: Element) -> None:
    """Tied to a second cell, a chart would stretch with the real sheet's column widths."""
    anchor.tag = etree.QName(etree.QName(anchor).namespace, "oneCellAnchor").text
    anchor.attrib.clear()
    anchor.replace(anchor.find("{*}to"), add_child(anchor, "ext", **_SIZE))
