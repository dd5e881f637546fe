"""Times `write_table` beside polars and jetxl. Prints CPU seconds.

python -m benchmarks.writing [--rows 100000 1000000] [--formats csv xlsx]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import jetxl
import numpy as np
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
        report(f"write {kind}", rows, race(jobs, 3 if rows > 200_000 else 7)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="*", choices=["csv", "xlsx"], default=["csv", "xlsx"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for rows in options.rows:
            measure(rows, Path(folder), options.formats)


if __name__ == "__main__":
    main()
