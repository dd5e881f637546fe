"""Times `read_table` beside the fastest peer for each kind of file. Prints the best CPU seconds of each.

python -m benchmarks.reading [--rows 100000 1000000] [--formats csv xlsx]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import pandas as pd

from toolscript.tables import read_table

MONEY = ("price", "amount")


def ledger(rows):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "invoice": [f"INV-{number:07}" for number in range(rows)],
            "date": np.datetime64("2024-01-01", "us") + random.integers(0, 366, rows).astype("m8[D]"),
            "customer": random.choice([f"Grün & Söhne, Werk {number}" for number in range(500)], rows),
            "country": random.choice(["DE", "FR", "GB", "US"], rows),
            "account": random.integers(100_000, 999_999, rows),
            "quantity": random.integers(1, 500, rows),
            "price": random.uniform(1, 900, rows).round(2),
            "amount": random.normal(0, 9000, rows).round(2),
            "paid": random.random(rows) < 0.8,
            "note": random.choice(["", "late", "paid in part", "see contract"], rows),
        }
    )


def race(jobs, repeats):
    """Each job's best CPU seconds and its result. They take turns, so that noise hits them alike."""
    times, results = {name: [] for name in jobs}, {}
    for _ in range(repeats):
        for name, job in jobs.items():
            results.pop(name, None)
            began = time.process_time()
            results[name] = job()
            times[name].append(time.process_time() - began)
    return {name: min(seconds) for name, seconds in times.items()}, results


def report(work, rows, times):
    (_, ours), (peer_name, peer) = times.items()
    print(f"{work}, {rows:,} rows: {ours:.3f} s, {peer_name} {peer:.3f} s, {ours / peer:.2f}x")


def read_currency(path):
    """pandas has no option for currency signs, so they are taken off afterwards."""
    frame = pd.read_csv(path, parse_dates=["date"])
    for name in MONEY:
        plain = frame[name].str.replace("$", "").str.replace(",", "")
        frame[name] = plain.astype("float64[pyarrow]").astype(float)
    return frame


def csv_files(table, folder):
    """Each spelling of the table, with the pandas call that reads it right."""
    path = folder / "ledger.csv"
    table.to_csv(path, index=False)
    yield "clean CSV", path, partial(pd.read_csv, parse_dates=["date"])
    european = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}
    table.to_csv(path, index=False, **european)
    yield "decimal commas", path, partial(pd.read_csv, parse_dates=["date"], **european)
    table.assign(**{name: table[name].map("${:,.2f}".format) for name in MONEY}).to_csv(path, index=False)
    yield "currency signs", path, read_currency


def compare(work, path, table, peer_name, peer):
    repeats = max(2, min(15, 3_000_000 // len(table) // (1 if path.suffix == ".csv" else 8)))
    times, frames = race({"ours": partial(read_table, path), peer_name: partial(peer, path)}, repeats)
    for frame in frames.values():
        assert np.array_equal(frame["amount"], table["amount"]) and (frame["date"] == table["date"]).all()
    report(work, len(table), times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=["csv", "xlsx"], default=["csv", "xlsx"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for table in map(ledger, options.rows):
            for work, path, peer in csv_files(table, Path(folder)) if "csv" in options.formats else ():
                compare(work, path, table, "pandas", peer)
            if "xlsx" in options.formats:
                path = Path(folder, "ledger.xlsx")
                table.to_excel(path, index=False, engine="xlsxwriter")  # With shared strings, as Excel saves.
                compare("xlsx", path, table, "fastexcel", read_fastexcel)


def read_fastexcel(path):
    return fastexcel.read_excel(path).load_sheet(0).to_pandas()


if __name__ == "__main__":
    main()
