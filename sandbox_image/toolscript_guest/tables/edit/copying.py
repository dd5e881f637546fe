"""Copying and clearing ranges, as Excel's Paste and Clear do."""

from collections.abc import Iterator
from copy import deepcopy

from toolscript_guest.tables.edit.attachments import place, placed
from toolscript_guest.tables.edit.blocks import check_cell_count
from toolscript_guest.tables.edit.layout import add_merge, unmerge
from toolscript_guest.tables.edit.pivots import check_outside_pivots
from toolscript_guest.tables.edit.rules import copy_rules, remove_rules
from toolscript_guest.tables.edit.writing import Content, check_writable, style_at, write
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_COLUMNS, MAX_ROWS, Area, Position
from toolscript_guest.tables.excel.references import TOKEN, pasted
from toolscript_guest.tables.excel.spelling import StoredFormula
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.xlsx.cell import Cell, Value
from toolscript_guest.tables.xlsx.package import child_of, relation_id
from toolscript_guest.tables.xlsx.sheet import SHEET_ORDER, Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_BLANK = (None, None)


def clear(book: Workbook, sheet: Sheet, area: Area, formats: bool) -> int:
    """Empty cells, and return how many formulas they held. With `formats`, their look goes too."""
    check_outside_pivots(sheet, area)
    contents: dict[Position, Content] = {
        position: _BLANK for position, cell in _cells_in(sheet, area) if formats or not cell.is_blank
    }
    formulas = write(book, sheet, contents, dict.fromkeys(contents, 0) if formats else None)
    if formats:
        remove_rules(sheet, area, "conditionalFormatting")
        unmerge(sheet, area)
    _remove_links(sheet, area)
    return formulas


def copy(
    book: Workbook, source: Sheet, area: Area, target: Sheet, to: Area, values: list[list[Value]] | None
) -> tuple[Area, int]:
    """Paste an area at a corner, or over and over to fill a range. With `values`, those replace its formulas.

    Returns the cells that were pasted over, and how many formulas they held.
    """
    whole, pastes = _pastes(area, to)
    check_outside_pivots(target, whole)
    _check_merges(source, area)
    _check_merges(target, whole)
    cells = _source_cells(source, area, values)
    contents: dict[Position, Content] = {position: _BLANK for position, _ in _cells_in(target, whole)}
    styles = dict.fromkeys(contents, 0)
    headers = [table.area._replace(bottom=table.area.top) for table in target.tables if table.has_header]
    moves = [(paste.top - area.top, paste.left - area.left) for paste in pastes]
    for down, across in moves:
        for (row, column), cell in cells.items():
            position = row + down, column + across
            is_heading = cell.formula is None and any(header.holds(*position) for header in headers)
            contents[position] = (book.value(cell), None) if is_heading else _content(cell, down, across)
            styles[position] = cell.style
    merges = [merge.moved(*move) for merge in source.merges() if area.covers(merge) for move in moves]
    arrays = [each.array for each in contents.values() if isinstance(each, Cell) and each.array]
    for table in target.tables:
        if any(table.area.overlaps(each) and not each.is_cell for each in merges + arrays):
            raise TableError(
                f"The table {table.name} can't hold merged cells or an array formula of several."
            )
    check_writable(target, contents)
    unmerge(target, whole)
    formulas = write(book, target, contents, styles)
    for merge in merges:
        add_merge(target, merge)
    copy_rules(source, area, target, pastes, whole)
    _copy_links(source, area, target, moves, whole)
    return whole, formulas


def copy_sizes(source: Sheet, given: Area, area: Area, target: Sheet, whole: Area) -> None:
    """Whole columns bring their widths, and whole rows their heights. `area` is the used part of `given`."""
    if len(given.rows) == MAX_ROWS:
        settings = [source.column_settings(column) for column in area.columns]
        widths = [None if each is None else each.get("width") for each in settings]
        for at, column in enumerate(whole.columns):
            if width := widths[at % len(widths)]:
                target.set_width(column, float(width))
    if len(given.columns) == MAX_COLUMNS:
        heights = [source.grid.row_attributes(row).get("ht") for row in area.rows]
        for at, row in enumerate(whole.rows):
            if height := heights[at % len(heights)]:
                target.set_height(row, float(height))


def _pastes(area: Area, to: Area) -> tuple[Area, list[Area]]:
    """Return all the cells to paste over, and the place of each copy."""
    height, width = len(area.rows), len(area.columns)
    down, across = (
        1 if len(span) in (1, limit) else len(span) / size
        for span, size, limit in ((to.rows, height, MAX_ROWS), (to.columns, width, MAX_COLUMNS))
    )
    if down % 1 or across % 1:
        raise TableError(f"Copies of {area} don't fill {to} evenly. Give only its first cell.")
    whole = Area(to.top, to.left, to.top + int(down) * height - 1, to.left + int(across) * width - 1)
    if whole.bottom > MAX_ROWS or whole.right > MAX_COLUMNS:
        raise TableError(f"The copy would run past Excel's {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns.")
    check_cell_count(whole)
    corners = ((row, column) for row in whole.rows[::height] for column in whole.columns[::width])
    return whole, [area.moved(row - area.top, column - area.left) for row, column in corners]


def _cells_in(sheet: Sheet, area: Area) -> Iterator[tuple[Position, Cell]]:
    for row in [row for row in sheet.grid.rows if row in area.rows]:
        yield from (((row, at), cell) for at, cell in sheet.grid.cells_of(row) if at in area.columns)


def _check_merges(sheet: Sheet, area: Area) -> None:
    for merge in sheet.merges():
        if merge.overlaps(area) and not area.covers(merge):
            raise TableError(
                f"{sheet.name}!{area} takes in only part of the merged cells {merge}. Take all, or unmerge them."
            )


def _source_cells(sheet: Sheet, area: Area, values: list[list[Value]] | None) -> dict[Position, Cell]:
    """Return the cells to paste: formulas with their own text and no result, and the rest as constants."""
    grid, cells = sheet.grid, dict(_cells_in(sheet, area))
    for position in area.positions() if sheet.column_styles else ():
        if position not in cells and (style := style_at(sheet, *position)):
            cells[position] = Cell.holding(None, style)
    for (row, column), cell in cells.items():
        if cell.formula is not None and values is None:
            details = cell.formula_attributes if cell.array else {}
            text = _with_table_named(grid.formula_of((row, column), cell), sheet, (row, column))
            cells[row, column] = Cell(cell.attributes, "", text, details)
        elif values is not None and (cell.formula is not None or cell.attributes.get("t") == "str"):
            cells[row, column] = _constant(values[row - area.top][column - area.left], cell.style)
    for anchor, filled, cell in grid.arrays() if values is None else ():
        if not (part := filled.within(area)):
            continue
        if not cell.formula or not (cell.spills or part == filled) or not (anchor in cells or cell.has_value):
            raise TableError(
                f"{sheet.name}!{filled} is filled by one formula, which can't be copied like this. "
                "Copy all of it, or pass values=True."
            )
        if anchor in cells:
            cells |= {at: Cell.holding(None, cells[at].style) for at in part.positions()[1:] if at in cells}
            cells[anchor] = cells[anchor].with_array(Area(*anchor, *anchor) if cell.spills else filled)
    return cells


def _with_table_named(formula: str, sheet: Sheet, position: Position) -> str:
    """Inside a table, [qty] is enough. A copy elsewhere needs Sales[qty]."""
    name = next((table.name for table in sheet.tables if table.area.holds(*position)), "")
    if not name:
        return formula
    return TOKEN.sub(lambda token: name * bool(token["columns"] and not token["table"]) + token[0], formula)


def _constant(value: Value, style: int) -> Cell:
    if isinstance(value, CellError):
        return Cell.holding(None, style).with_result(value)
    return Cell.holding(value, style)


def _content(cell: Cell, down: int, across: int) -> Content:
    if cell.formula is None:
        return _BLANK if cell.is_blank else cell
    formula = pasted(cell.formula, down, across)
    if cell.array:
        return cell._replace(formula=formula).with_result(None).with_array(cell.array.moved(down, across))
    return StoredFormula(formula, is_array=False)


def _remove_links(sheet: Sheet, area: Area) -> None:
    for link, (cells, *_) in placed(sheet.grid.root, "hyperlink"):
        if area.covers(cells):
            place(link, [])


def _copy_links(source: Sheet, area: Area, target: Sheet, moves: list[Position], whole: Area) -> None:
    links = [
        (link, cells) for link, (cells, *_) in placed(source.grid.root, "hyperlink") if area.covers(cells)
    ]
    _remove_links(target, whole)
    for link, cells in links:
        for move in moves:
            copy = deepcopy(link)
            for key in [key for key in copy.attrib if key.endswith("}uid")]:
                del copy.attrib[key]
            place(copy, [cells.moved(*move)])
            if relation_id(link) and target is not source:
                target.package.point(copy, target.package.share(source.part, relation_id(link), target.part))
            child_of(target.grid.root, "hyperlinks", SHEET_ORDER).append(copy)
