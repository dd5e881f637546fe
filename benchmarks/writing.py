"""Writing and editing an xlsx file, beside pandas and openpyxl. Prints CPU seconds.

python benchmarks/writing.py [--rows 200000] [--edit]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from toolscript_guest import tables


def mixed_table(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "account": [f"{number:08d}" for number in random.integers(0, 10**7, rows)],
            "region": random.choice(["North", "South", "East", "West"], rows),
            "memo": [f"Invoice {number} & fees" for number in range(rows)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "quantity": random.integers(1, 500, rows),
            "price": random.uniform(1, 900, rows).round(2),
            "rate": random.random(rows),
            "refund": np.where(random.random(rows) < 0.2, np.nan, random.uniform(0, 50, rows).round(2)),
            "paid": random.random(rows) < 0.5,
        }
    )


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def compare(job: str, ours: Callable[[], object], peer_name: str, peer: Callable[[], object]) -> None:
    our_time, peer_time = seconds(ours), seconds(peer)
    print(f"{job}: {our_time:.2f} s, {peer_name} {peer_time:.2f} s, ratio {our_time / peer_time:.2f}")


def set_cell(path: Path) -> None:
    with tables.edit_workbook(path) as book:
        book.set("Sheet1", "F2", 7)


def set_cell_with_openpyxl(path: Path) -> None:
    book = openpyxl.load_workbook(path)
    book["Sheet1"]["F2"] = 7
    book.save(path.with_name("openpyxl.xlsx"))


def add_formulas(path: Path) -> None:
    with tables.edit_workbook(path) as book:
        book.add_column("Sheet1", "amount", tables.Formula("=F2*G2"))


def measure(rows: int, folder: Path, edit: bool) -> None:
    frame, ours, theirs = mixed_table(rows), folder / "ours.xlsx", folder / "pandas.xlsx"
    compare(
        f"write {rows:,} x 10",
        lambda: tables.write_table(frame, ours),
        "to_excel",
        lambda: frame.to_excel(theirs, index=False),
    )
    if edit:
        compare("  set one cell", lambda: set_cell(ours), "openpyxl", lambda: set_cell_with_openpyxl(ours))
        print(f"  add and calculate a column of formulas: {seconds(lambda: add_formulas(ours)):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--edit", action="store_true", help="also measure edit_workbook")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tables.write_table(mixed_table(10), Path(folder, "warm.xlsx"))
        for rows in (options.rows // 10, options.rows):
            measure(rows, Path(folder), options.edit)


if __name__ == "__main__":
    main()
