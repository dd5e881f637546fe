"""CPU time of `view_workbook` beside `read_table`, on 200,000 rows."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import xlsxwriter

from toolscript.tables import read_table, view_workbook

ROWS = 200_000


def save(path: Path, has_formulas: bool) -> None:
    with xlsxwriter.Workbook(path) as book:
        book.calc_on_load = False  # The formulas' values are saved, as Excel saves them.
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["order", "region", "count", "price", "total"])
        for row in range(1, ROWS + 1):
            sheet.write_row(row, 0, [f"order {row}", f"region {row % 9}", row % 50, row / 4])
            if has_formulas:
                sheet.write_formula(row, 4, f"=C{row + 1}*D{row + 1}", None, row % 50 * row / 4)
            else:
                sheet.write_number(row, 4, row % 50 * row / 4)


def seconds(job: Callable[[Path], object], path: Path) -> float:
    began = time.process_time()
    job(path)
    return time.process_time() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for has_formulas in (False, True):
            save(path := Path(folder, "orders.xlsx"), has_formulas)
            view, read = (min(seconds(job, path) for _ in range(3)) for job in (view_workbook, read_table))
            print(
                f"formulas: {has_formulas}; view_workbook {view:.2f} s, read_table {read:.2f} s: {view / read:.2f}×"
            )
