"""Editing an xlsx file, beside wolfxl and ironcalc. Prints the least CPU seconds of a few turns each.

python -m benchmarks.editing [--rows 100000] [--repeats 3]
"""

import argparse
import gc
import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ironcalc
import wolfxl
from python_calamine import CalamineWorkbook

from benchmarks.writing import mixed_table
from toolscript.tables import Formula, edit_workbook, write_table

Job = Callable[[Path, Path], None]


def set_cell(source: Path, target: Path) -> None:
    with edit_workbook(source, save_as=target) as book:
        book.set("Sheet1", "F2", 7)


def set_cell_with_wolfxl(source: Path, target: Path) -> None:
    book = wolfxl.load_workbook(str(source), modify=True)
    book["Sheet1"]["F2"] = 7
    book.save(str(target))


def add_formulas(source: Path, target: Path) -> None:
    with edit_workbook(source, save_as=target) as book:
        book.add_column("Sheet1", "amount", Formula("=F2*G2"))


def add_formulas_with_ironcalc(rows: int) -> Job:
    def job(source: Path, target: Path) -> None:
        model = ironcalc.load_from_xlsx(str(source), "en", "UTC")
        for row in range(2, rows + 2):
            model.set_user_input(0, row, 11, f"=F{row}*G{row}")
        model.evaluate()
        model.save_to_xlsx(str(target))

    return job


def compare(work: str, source: Path, jobs: dict[str, Job], column: int, repeats: int) -> None:
    """Time our job and the peer's in turns, and check that they save the same numbers in a column."""
    seconds, totals = dict.fromkeys(jobs, math.inf), []
    for name, job in list(jobs.items()) * repeats:
        target = source.with_name(f"{name}.xlsx")
        target.unlink(missing_ok=True)
        gc.collect()
        start = time.process_time()
        job(source, target)
        seconds[name] = min(seconds[name], time.process_time() - start)
    for name in jobs:
        saved = CalamineWorkbook.from_path(source.with_name(f"{name}.xlsx"))
        rows = saved.get_sheet_by_index(0, load_merged_cells=False).to_python()
        totals.append(sum(row[column] for row in rows[1:]))
    if not math.isclose(*totals):
        raise AssertionError(f"The results differ: {totals}")
    (_, ours), (peer, theirs) = seconds.items()
    print(f"{work}: {ours:.2f} s, {peer} {theirs:.2f} s, ratio {ours / theirs:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.xlsx")
        write_table(mixed_table(options.rows), source)
        print(f"{options.rows:,} x 10")
        jobs = {"toolscript": set_cell, "wolfxl": set_cell_with_wolfxl}
        compare("  set one cell", source, jobs, 5, options.repeats)
        jobs = {"toolscript": add_formulas, "ironcalc": add_formulas_with_ironcalc(options.rows)}
        compare("  add and calculate a column of formulas", source, jobs, 10, options.repeats)


if __name__ == "__main__":
    main()
