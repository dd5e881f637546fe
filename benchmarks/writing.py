"""Times `write_table` beside polars and jetxl, and editing beside openpyxl. Prints CPU seconds.

python -m benchmarks.writing [--rows 100000 1000000] [--formats csv xlsx] [--edit]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jetxl
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa

from benchmarks.reading import race, report
from toolscript import tables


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


def measure(rows: int, folder: Path, formats: list[str]) -> None:
    """Each peer gets the table in its own type, made outside the timing."""
    frame = mixed_table(rows)
    in_polars, in_arrow = pl.from_pandas(frame), pa.Table.from_pandas(frame).combine_chunks()
    peers = {
        "csv": {"polars": lambda: in_polars.write_csv(folder / "peer.csv")},
        "xlsx": {"jetxl": lambda: jetxl.write_sheet_arrow(in_arrow, str(folder / "peer.xlsx"))},
    }
    for kind in formats:
        jobs = {"ours": partial(tables.write_table, frame, folder / f"ours.{kind}")} | peers[kind]
        report(f"write {kind}", rows, race(jobs, 3 if rows > 200_000 else 7)[0], goal=2)


def measure_edits(rows: int, path: Path) -> None:
    tables.write_table(mixed_table(rows), path)
    compare(
        f"set one cell of {rows:,} rows",
        lambda: set_cell(path),
        "openpyxl",
        lambda: set_cell_with_openpyxl(path),
    )
    print(f"add and calculate a column of {rows:,} formulas: {seconds(lambda: add_formulas(path)):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="*", choices=["csv", "xlsx"], default=["csv", "xlsx"])
    parser.add_argument("--edit", action="store_true", help="also edit_workbook, at 20,000 and 200,000 rows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for rows in options.rows:
            measure(rows, Path(folder), options.formats)
        for rows in (20_000, 200_000) if options.edit else ():
            measure_edits(rows, Path(folder, "edited.xlsx"))


if __name__ == "__main__":
    main()
