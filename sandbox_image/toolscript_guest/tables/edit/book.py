"""What a program does to an open workbook."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from toolscript_guest.notes import listed, note
from toolscript_guest.tables import view
from toolscript_guest.tables.calculation.calculator import MOST_CELLS_NAMED, Calculator
from toolscript_guest.tables.edit import (
    appending,
    charts,
    column_shifts,
    columns,
    copying,
    layout,
    rules,
    sheet_copies,
    sorting,
    tabs,
)
from toolscript_guest.tables.edit.blocks import (
    block_at,
    continue_number_formats,
    formulas_without_values,
    is_calculated,
    restyle,
    used_part,
)
from toolscript_guest.tables.edit.pivots import refresh_pivots_on_opening
from toolscript_guest.tables.edit.records import Records, find_records
from toolscript_guest.tables.edit.rows import insert_rows
from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.edit.shifting import shift_cells
from toolscript_guest.tables.edit.writing import prepare, write
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import (
    MAX_COLUMNS,
    MAX_ROWS,
    Area,
    Position,
    cell_name,
    column_letters,
)
from toolscript_guest.tables.formula import Formula
from toolscript_guest.tables.read import Overrides, identify
from toolscript_guest.tables.view.cells import cell_value
from toolscript_guest.tables.write.calculating import save_calculated
from toolscript_guest.tables.write.frames import to_frame
from toolscript_guest.tables.xlsx.cell import Value
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.styles import Look
from toolscript_guest.tables.xlsx.workbook import Workbook

_MOST_EDITS_NAMED = 12


class Book:
    """The workbook that `edit_workbook` opens. Sheets go by name, and rows are numbered as in a spreadsheet.

    `add_column`, `append_rows` and `replace_rows` work on the table that `read_table` finds on the sheet,
    and take its `header_row` and `range` overrides. An edit that can't be made safely raises `TableError`
    with the cause, and changes nothing.
    """

    def __init__(self, source: Path, save_as: Path | None) -> None:
        if (kind := identify(source)) != "xlsx":
            raise TableError(f"only xlsx and xlsm can be edited, not {kind}. Use read_table and write_table.")
        self._workbook, self._source, self._save_as = Workbook(source), source, save_as
        self._calculator = Calculator(self._workbook)
        self._edits: list[str] = []
        self._records: dict[tuple[Sheet, str], Records] = {}
        self._appenders: dict[tuple[Sheet, str], appending.Appender] = {}
        """At most one: that of the last edit, if it appended."""
        self._is_open = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Save the workbook, unless the block raised, or changed nothing and has no `save_as`."""
        try:
            if failure is None:
                self._write_appended()
                if self._edits or self._save_as:
                    self._save(self._save_as or self._source)
        finally:
            self._is_open = False

    @property
    def sheets(self) -> list[str]:
        """The names of the sheets of cells, hidden ones too."""
        return [sheet.name for sheet in self._workbook.sheets]

    def get(self, sheet: str | int, cells: str) -> Any:
        """Return a cell's value, or a list of rows for a range. Formulas give their current results.

        An error value comes as a `CellError`.

        Raises:
            TableError: A formula in the range can't be calculated.
        """
        self._write_appended()
        target, area = self._workbook.sheet(sheet), Area.checked(cells)
        rows = self._read(
            target, used_part(target, area), lambda at: cell_value(self._workbook, target.grid.get(*at))
        )
        return rows if ":" in cells else rows[0][0]

    def view(self, sheet: str | int | None = None, cells: str | None = None) -> str:
        """Return the workbook, a sheet or a range as it is now, as text to print. See `view_workbook`."""
        return view.describe(self._calculated(), sheet, cells)

    def picture(self, sheet: str | int, cells: str | None = None) -> bytes:
        """Return a PNG of a sheet or a range as it looks, with its charts."""
        return view.picture(self._calculated(), sheet, cells)

    def formula(self, sheet: str | int, cell: str) -> str | None:
        """Return a cell's formula, such as "=A1+1", or None if it has none."""
        return view.formula(self._calculated(), sheet, cell)

    def find(self, text: str, sheet: str | int | None = None) -> list[str]:
        """Return the cells that hold a text, as in "Data!B2"."""
        return view.find(self._calculated(), text, sheet)

    def evaluate(self, sheet: str | int, formula: str | Formula) -> Any:
        """Return the value that a formula would give on a sheet. Nothing is changed."""
        return view.evaluate(self._calculated(), sheet, formula)

    def set(self, sheet: str | int, cell: str, value: Any) -> None:
        """Set a cell, fill a range with one value or formula, or write rows or a frame from a corner."""
        target = self._sheet(sheet)
        contents = prepare(self._workbook, target, block_at(target, Area.checked(cell), value))
        if contents:
            continue_number_formats(self._workbook, target, contents)
            replaced = _replacing(write(self._workbook, target, contents))
            self._record(
                f"set {target.name}!{Area(*min(contents), *max(contents))}{replaced}", target, contents
            )

    def add_column(
        self, sheet: str | int, name: str, values: Any, *, number_format: str | None = None, **overrides: Any
    ) -> None:
        """Add a column after the table's last, with a value for each row or one `Formula` to fill down."""
        target = self._sheet(sheet)
        old = self._find(target, overrides)
        new = columns.add_column(self._workbook, target, old, str(name), values, number_format)
        place = f"{target.name}!{column_letters(new.area.right)}"
        self._record(f"added column {name!r} as {place}, {len(new.rows):,} rows")
        self._records[target, repr(overrides)] = new

    def append_rows(self, sheet: str | int, rows: Any, **overrides: Any) -> None:
        """Add rows after the last row of data. Totals, charts and rules grow, and formulas fill down."""
        self._check_open()
        target = self._workbook.sheet(sheet)
        if not any(map(target.grid.filled_columns, target.grid.rows)):
            self.set(sheet, "A1", rows)
            return
        is_first = (key := (target, repr(overrides))) not in self._appenders
        if is_first:
            self._write_appended()
        appender = self._appenders.get(key) or appending.Appender(
            self._workbook, target, self._find(target, overrides)
        )
        self._appenders = {key: appender}
        # The first rows go in at once, so that a sheet that can't take any refuses here.
        if appender.add(rows) or is_first:
            self._write_appended()
            self._appenders = {key: appender}

    def replace_rows(self, sheet: str | int, rows: Any, **overrides: Any) -> None:
        """Put new rows in place of all the data. Formula columns that `rows` leaves out stay."""
        target = self._sheet(sheet)
        old = self._find(target, overrides)
        frame = appending.to_rows(rows, old)
        replaced = _replacing(appending.replace_rows(self._workbook, target, old, frame))
        self._record(f"replaced the {len(old.rows):,} row(s) of {target.name} with {len(frame):,}{replaced}")

    def insert_rows(self, sheet: str | int, row: int, count: int = 1) -> None:
        """Insert blank rows above `row`. Between data and its total, ranges that cover the data grow over them."""
        target, (row, count) = self._sheet(sheet), _checked_rows(row, count)
        joined = ", inside the totals below" if insert_rows(self._workbook, target, row, count) else ""
        self._record(f"inserted {count:,} row(s) in {target.name} at row {row}{joined}")

    def delete_rows(self, sheet: str | int, row: int | Iterable[int], count: int = 1) -> None:
        """Delete `count` rows from `row` down, or a list of rows, numbered as they are before the call."""
        target = self._sheet(sheet)
        spans = (_checked_rows(each, count) for each in _as_list(row))
        if rows := sorted(
            {at for first, size in spans for at in range(first, min(first + size, MAX_ROWS + 1))}
        ):
            shift_cells(self._workbook, target, Shift(deleted=rows))
            named = listed(list(map(str, rows)), MOST_CELLS_NAMED)
            self._record(f"deleted row(s) {named} of {target.name}")

    def insert_columns(self, sheet: str | int, column: str, count: int = 1) -> None:
        """Insert blank columns to the left of `column`, such as "C". References follow their cells."""
        target, new = self._sheet(sheet), _checked_columns(column, count)
        column_shifts.insert_columns(self._workbook, target, new.start, len(new))
        self._record(f"inserted {len(new):,} column(s) in {target.name} at {column_letters(new.start)}")

    def delete_columns(self, sheet: str | int, column: str | Iterable[str], count: int = 1) -> None:
        """Delete `count` columns from "C" on, or "C:E", or a list. References to them become #REF!."""
        target = self._sheet(sheet)
        if numbers := sorted({at for each in _as_list(column) for at in _checked_columns(each, count)}):
            column_shifts.delete_columns(self._workbook, target, numbers)
            letters = listed([*map(column_letters, numbers)], MOST_CELLS_NAMED)
            self._record(f"deleted column(s) {letters} of {target.name}")

    def sort(
        self,
        sheet: str | int,
        by: str | Sequence[str],
        descending: bool | Sequence[bool] = False,
        cells: str | None = None,
    ) -> None:
        """Sort rows, which take their formats, formulas and notes along. Blanks go last.

        Args:
            sheet: The sheet.
            by: A heading or a column's letter, or a list of those.
            descending: For all of `by`, or a list with one for each.
            cells: The range to sort, with or without its header. By default, the data of the sheet's table.
        """
        target, keys, directions = self._sheet(sheet), _as_list(by), _as_list(descending)
        if not keys or len(directions) not in (1, len(keys)):
            raise TableError("Give one or more columns to sort by, and one `descending` for all or for each.")
        records = None if cells is not None else self._find(target, {})
        area = sorting.data_area(target, records) if records else used_part(target, Area.checked(cells))
        self._calculator.run()
        area, numbers = sorting.key_columns(self._workbook, target, area, keys, records)
        order = list(zip(numbers, map(bool, directions * len(keys)), strict=False))
        sorting.sort_rows(target, area, order, lambda part: self._stored_values(target, part))
        self._workbook.forget_calculation_order()
        self._record(f"sorted {target.name}!{area} by {', '.join(map(column_letters, numbers))}")

    def copy(
        self,
        sheet: str | int,
        cells: str,
        to: str,
        to_sheet: str | int | None = None,
        *,
        values: bool = False,
    ) -> None:
        """Copy as Excel pastes: formats, merges, rules and links come along, and relative references shift.

        `to` is the new first cell, or a range to fill with copies. With `values`, formulas become their results.
        """
        source, given = self._sheet(sheet), Area.checked(cells)
        target, area = source if to_sheet is None else self._sheet(to_sheet), used_part(source, given)
        if values or source.grid.arrays():
            self._calculator.run()
        results = self._stored_values(source, area) if values else None
        whole, formulas = copying.copy(self._workbook, source, area, target, Area.checked(to), results)
        copying.copy_sizes(source, given, area, target, whole)
        self._record(f"copied {source.name}!{area} to {target.name}!{whole}{_replacing(formulas)}")

    def clear(self, sheet: str | int, cells: str, *, formats: bool = False) -> None:
        """Empty cells, which keep their look. With `formats`, styles, merges and conditional formats go too."""
        target, area = self._sheet(sheet), Area.checked(cells)
        formulas = copying.clear(self._workbook, target, area, formats)
        self._record(f"cleared {target.name}!{cells.strip().upper()}{_replacing(formulas)}")

    def copy_sheet(self, sheet: str | int, name: str) -> None:
        """Add a copy of a sheet at the end, with its own tables, charts, notes and rules."""
        source = self._sheet(sheet)
        self._calculator.run()
        sheet_copies.copy_sheet(self._workbook, source, str(name))
        self._record(f"copied sheet {source.name!r} as {name!r}")

    def add_sheet(self, name: str, table: Any = ()) -> None:
        """Add a sheet at the end: empty, or with a table laid out as `write_table` does."""
        self._check_open()
        self._write_appended()
        frame = to_frame(table)
        tabs.add_sheet(self._workbook, str(name), frame)
        self._record(f"added sheet {name!r} with {len(frame):,} row(s)")

    def rename_sheet(self, sheet: str | int, name: str) -> None:
        """Rename a sheet. References to it follow."""
        target = self._sheet(sheet)
        old = target.name
        tabs.rename_sheet(self._workbook, target, str(name))
        self._record(f"renamed sheet {old!r} to {name!r}")

    def delete_sheet(self, sheet: str | int) -> None:
        """Delete a sheet. References to it become #REF!."""
        target = self._sheet(sheet)
        tabs.delete_sheet(self._workbook, target)
        self._record(f"deleted sheet {target.name!r}")

    def style(
        self,
        sheet: str | int,
        cells: str,
        *,
        width: float | None = None,
        height: float | None = None,
        **look: Any,
    ) -> None:
        """Change some of the look of cells, and keep the rest.

        Args:
            sheet: The sheet.
            cells: A cell or a range.
            width: The width of their columns, in characters.
            height: The height of their rows, in points.
            **look: `bold`, `italic`, `underline`, `wrap`, `size`, `font`, `number_format`, `align`, `valign`,
                `color` and `fill` ("#FFEB9C"), and `border` (True, "thin", "medium", "thick", "double",
                "dashed" or "dotted"). False removes a fill or a border.
        """
        target = self._sheet(sheet)
        area = used_part(target, Area.checked(cells))
        restyle(self._workbook, target, area, Look.checked(look), width, height)
        self._edits.append(f"styled {target.name}!{area}")

    def merge(self, sheet: str | int, cells: str) -> None:
        """Merge a range. Only its first cell may hold anything, so that nothing is lost."""
        target = self._sheet(sheet)
        area = used_part(target, Area.checked(cells))
        layout.merge(target, area)
        self._record(f"merged {target.name}!{area}", target)

    def unmerge(self, sheet: str | int, cells: str) -> None:
        """Split all the merged cells that a range touches. Each value stays in its first cell."""
        target = self._sheet(sheet)
        if count := layout.unmerge(target, Area.checked(cells)):
            self._record(f"unmerged {count:,} range(s) of {target.name}", target)

    def freeze(self, sheet: str | int, cell: str | None = "A2") -> None:
        """Keep in sight the rows above a cell and the columns to its left. None unfreezes."""
        target, corner = self._sheet(sheet), Area.checked("A1" if cell is None else cell)
        if not corner.is_cell:
            raise TableError('Give the first cell that scrolls: "A2" freezes row 1, and "B2" column A too.')
        target.freeze(corner.top - 1, corner.left - 1)
        self._edits.append(f"froze {target.name} at {corner}" if cell else f"unfroze {target.name}")

    def conditional_format(self, sheet: str | int, cells: str, formula: str | Formula, **style: Any) -> None:
        """Add a live rule: cells take `style` where `formula`, written for the first of them, is true.

        `style` is some of `bold`, `italic`, `underline`, `color`, `fill`, `border` and `number_format`.
        """
        target, area = self._sheet(sheet), Area.checked(cells)
        rules.add_conditional_format(self._workbook, target, area, formula, Look.checked(style))
        self._edits.append(f"added a conditional format to {target.name}!{area}")

    def validate(self, sheet: str | int, cells: str, choices: Iterable[Any] | str | Formula) -> None:
        """Give cells a drop-down list: of values, or of those in a range such as "Lists!A2:A9"."""
        target, area = self._sheet(sheet), Area.checked(cells)
        rules.add_validation(self._workbook, target, area, choices)
        self._edits.append(f"added a list of choices to {target.name}!{area}")

    def page_setup(
        self,
        sheet: str | int,
        *,
        landscape: bool | None = None,
        fit_width: bool | None = None,
        paper: str | None = None,
        area: str | None = None,
        repeat_rows: str | None = None,
    ) -> None:
        """Change how a sheet prints. What is not given stays as it is.

        Args:
            sheet: The sheet.
            landscape: Whether pages lie on their side.
            fit_width: Whether to shrink the columns on to one page's width.
            paper: "A3", "A4", "A5", "letter", "legal" or "tabloid".
            area: The range to print.
            repeat_rows: The rows at the top of every page, such as "1:2".
        """
        target = self._sheet(sheet)
        printed, titles = (None if each is None else Area.checked(each) for each in (area, repeat_rows))
        layout.set_up_page(self._workbook, target, landscape, fit_width, paper, printed, titles)
        self._edits.append(f"set up the pages of {target.name}")

    def add_chart(
        self, sheet: str | int, kind: str, data: str, *, title: str | None = None, at: str | None = None
    ) -> None:
        """Chart `data`: a column of labels, then columns of numbers, with their headings. `at` is a cell."""
        target = self._sheet(sheet)
        self._calculator.run()
        corner = charts.add_chart(self._workbook, target, kind, data, title, Area.checked(at) if at else None)
        self._edits.append(f"added a {kind} chart at {target.name}!{cell_name(*corner)}")

    def _calculated(self) -> Workbook:
        self._write_appended()
        self._calculator.run()
        return self._workbook

    def _read(self, sheet: Sheet, area: Area, value_at: Callable[[Position], Any]) -> list[list[Any]]:
        """Return an area's current values. Raises `TableError` if a formula in it has none."""
        if is_calculated(sheet, area):
            self._calculator.run_for(sheet, area)
        rows = [[value_at((r, c)) for c in area.columns] for r in area.rows]
        for (row, column), name in formulas_without_values(sheet, area):
            if name not in self._calculator.outcome.errors:
                cause = self._calculator.outcome.uncalculated.get(name) or "a formula that it reads"
                raise TableError(
                    f"{name} has no value: it can't be calculated here, because of {cause}. Excel will calculate "
                    "it on opening. To use the figure now, work it out in Python."
                )
            rows[row - area.top][column - area.left] = self._calculator.outcome.errors[name]
        return rows

    def _stored_values(self, sheet: Sheet, area: Area) -> list[list[Value]]:
        """As `_read`, with dates as numbers."""
        return self._read(sheet, area, lambda at: self._workbook.value(sheet.grid.get(*at)))

    def _sheet(self, name: str | int) -> Sheet:
        self._check_open()
        self._write_appended()
        return self._workbook.sheet(name)

    def _write_appended(self) -> None:
        appenders, self._appenders = self._appenders, {}
        for key, appender in appenders.items():
            if count := appender.count:
                last_row = appender.records.area.bottom
                appender.write()
                self._record(f"appended {count:,} row(s) to {appender.sheet.name} after row {last_row}")
                self._records[key] = appender.records

    def _check_open(self) -> None:
        if not self._is_open:
            raise TableError(
                "The workbook is closed, so this edit would be lost. Make it inside the with block."
            )

    def _find(self, sheet: Sheet, overrides: dict[str, Any]) -> Records:
        if (sheet, repr(overrides)) in self._records:
            return self._records[sheet, repr(overrides)]
        self._calculator.run()
        return find_records(self._workbook, sheet, Overrides.from_keywords(overrides))

    def _record(self, edit: str, sheet: Sheet | None = None, cells: Iterable[Position] = ()) -> None:
        """`sheet` and `cells` are for an edit that only set those cells."""
        self._edits.append(edit)
        self._records.clear()
        self._calculator.note_edit(sheet, cells)

    def _save(self, path: Path) -> None:
        self._calculator.run()
        has_pivots = refresh_pivots_on_opening(self._workbook)
        save_calculated(self._workbook, path)
        report = f"Edited {path.name}: {listed(self._edits, _MOST_EDITS_NAMED, '; ') or 'nothing changed'}."
        if changed := self._calculator.outcome.changed:
            report += f" {len(changed):,} formula(s) are new or have a new value: {listed(changed, MOST_CELLS_NAMED)}."
        note(report, warns=False)
        self._calculator.outcome.report(path.name)
        if has_pivots:
            note(
                f"In {path.name}, pivot tables keep their old figures until it is opened: they then refresh."
            )


def _replacing(formulas: int) -> str:
    return f" (replacing {formulas:,} formula(s))" if formulas else ""


def _checked_rows(row: Any, count: Any) -> tuple[int, int]:
    numbers = (n for n in (row, count) if isinstance(n, int | np.integer) and not isinstance(n, bool))
    if sum(1 <= number <= MAX_ROWS for number in numbers) < 2:
        raise TableError(f"Give a row number from 1 and a count of at least 1, not {row!r} and {count!r}.")
    return int(row), int(count)


def _checked_columns(column: Any, count: Any) -> range:
    if isinstance(column, str) and re.fullmatch("[A-Za-z]{1,3}(:[A-Za-z]{1,3})?", column):
        span = Area.of(column).columns
        if isinstance(count, int | np.integer) and (count == 1 or (count > 1 and len(span) == 1)):
            span = range(span.start, span.stop + int(count) - 1)
            if span[-1] <= MAX_COLUMNS:
                return span
    raise TableError(
        f'Give a column\'s letter, such as "C", and a count of at least 1, or "C:E"; not {column!r} and {count!r}.'
    )


def _as_list(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]
