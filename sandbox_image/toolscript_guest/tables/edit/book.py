"""What a program does to an open workbook."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from toolscript_guest.notes import listed, note
from toolscript_guest.tables.calculation.calculator import MOST_CELLS_NAMED, Calculator
from toolscript_guest.tables.edit import appending, charts, columns, tabs
from toolscript_guest.tables.edit.blocks import (
    block_at,
    continue_number_formats,
    formulas_without_values,
    is_calculated,
    python_value,
    restyle,
    used_part,
)
from toolscript_guest.tables.edit.pivots import refresh_pivots_on_opening
from toolscript_guest.tables.edit.records import Records, find_records
from toolscript_guest.tables.edit.rows import insert_rows, shift_rows
from toolscript_guest.tables.edit.shift import Shift
from toolscript_guest.tables.edit.writing import prepare, write
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import MAX_ROWS, Area, Position, cell_name, column_letters
from toolscript_guest.tables.read import Overrides, identify
from toolscript_guest.tables.write.calculating import save_calculated
from toolscript_guest.tables.write.frames import to_frame
from toolscript_guest.tables.xlsx.sheet import Sheet
from toolscript_guest.tables.xlsx.workbook import Workbook

_MOST_EDITS_NAMED = 12


class Book:
    """An open workbook. A sheet is given by its name, and rows are numbered as in a spreadsheet.

    `add_column`, `append_rows` and `replace_rows` work on the table that `read_table` finds on the sheet,
    and take its `header_row` and `range` overrides.
    """

    def __init__(self, source: Path, target: Path) -> None:
        if (kind := identify(source)) != "xlsx":
            raise TableError(f"only xlsx and xlsm can be edited, not {kind}. Use read_table and write_table.")
        self._workbook, self._target = Workbook(source), target
        self._calculator = Calculator(self._workbook)
        self._edits: list[str] = []
        self._records: dict[tuple[Sheet, str], Records] = {}
        self._appenders: dict[tuple[Sheet, str], appending.Appender] = {}
        """At most one: that of the last edit, if it appended."""
        self._is_open = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Save the workbook, unless the block raised."""
        try:
            if failure is None:
                self._save(self._target)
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
        used = used_part(target, area)
        if is_calculated(target, used):
            self._calculator.run_for(target, used)
        rows = [[python_value(self._workbook, target, (r, c)) for c in used.columns] for r in used.rows]
        for (row, column), name in formulas_without_values(target, used):
            if name not in self._calculator.outcome.errors:
                cause = self._calculator.outcome.uncalculated.get(name) or "a formula that it reads"
                raise TableError(
                    f"{name} has no value: it can't be calculated here, because of {cause}. Excel will calculate "
                    "it on opening. To use the figure now, work it out in Python."
                )
            rows[row - used.top][column - used.left] = self._calculator.outcome.errors[name]
        return rows if ":" in cells else rows[0][0]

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

    def delete_rows(self, sheet: str | int, row: int, count: int = 1) -> None:
        """Delete `count` rows, from `row` down."""
        target, (row, count) = self._sheet(sheet), _checked_rows(row, count)
        shift_rows(self._workbook, target, Shift(row, -count))
        self._record(f"deleted {count:,} row(s) of {target.name} from row {row}")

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

    def style(self, sheet: str | int, cells: str, *, width: float | None = None, **look: Any) -> None:
        """Change `bold`, `italic`, `color`, `fill`, `number_format`, `align`, `wrap` or the columns' `width`."""
        target = self._sheet(sheet)
        area = used_part(target, Area.checked(cells))
        restyle(self._workbook, target, area, look, width)
        self._edits.append(f"styled {target.name}!{area}")

    def add_chart(
        self, sheet: str | int, kind: str, data: str, *, title: str | None = None, at: str | None = None
    ) -> None:
        """Chart `data`: a column of labels, then columns of numbers, with their headings. `at` is a cell."""
        target = self._sheet(sheet)
        self._calculator.run()
        corner = charts.add_chart(self._workbook, target, kind, data, title, Area.checked(at) if at else None)
        self._edits.append(f"added a {kind} chart at {target.name}!{cell_name(*corner)}")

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
        self._write_appended()
        self._calculator.run()
        has_pivots = refresh_pivots_on_opening(self._workbook)
        save_calculated(self._workbook, path)
        report = f"Edited {path.name}: {listed(self._edits, _MOST_EDITS_NAMED, '; ') or 'nothing changed'}."
        if changed := self._calculator.outcome.changed:
            report += f" {len(changed):,} formula(s) got a new value: {listed(changed, MOST_CELLS_NAMED)}."
        note(report)
        self._calculator.outcome.report(path.name)
        if has_pivots:
            note(
                f"In {path.name}, pivot tables keep their old figures until it is opened: they then refresh."
            )


def _replacing(formulas: int) -> str:
    return f" (replacing {formulas:,} formula(s))" if formulas else ""


def _checked_rows(row: Any, count: Any) -> tuple[int, int]:
    if not all(isinstance(number, int | np.integer) and 1 <= number <= MAX_ROWS for number in (row, count)):
        raise TableError(f"Give a row number from 1 and a count of at least 1, not {row!r} and {count!r}.")
    return int(row), int(count)
