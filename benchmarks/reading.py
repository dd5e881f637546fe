"""Times `read_table` beside pandas on one mixed table of ten columns.

python benchmarks/reading.py [--rows 200000] [--formats csv xlsx] [--messy] [--plain] [--openpyxl]
"""

import argparse
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path


def ledger(rows):
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "invoice": [f"INV-{number:07}" for number in range(rows)],
            "date": np.datetime64("2024-01-01") + random.integers(0, 366, rows),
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


def orders(rows):
    """Only ASCII, with times, and with decimals whose text must be checked. pandas reads it faster."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "order_id": np.arange(rows) + 1,
            "placed": np.datetime64("2023-01-01T00:00:00") + random.integers(0, 30_000_000, rows),
            "region": random.choice(["North", "South", "East", "West"], rows),
            "sku": [f"S{number}" for number in random.integers(0, 9999, rows)],
            "qty": random.integers(1, 50, rows),
            "unit": random.uniform(1, 99, rows).round(2),
            "discount": random.random(rows).round(2),
            "email": [f"u{number}@example.com" for number in random.integers(0, 50_000, rows)],
            "status": random.choice(["open", "shipped", "NA"], rows),
            "score": random.normal(size=rows),
        }
    )


def save_messy(table, folder):
    """The table as people save it, and three others. pandas leaves these amounts as text, and the total as a row."""
    dollars = {name: table[name].map("${:,.2f}".format) for name in ("price", "amount")}
    total = f"Total,,,,,{table['quantity'].sum()},,{table['amount'].sum():.2f},,\n"
    texts = {
        "ascii": table.assign(customer=table["customer"].str.removeprefix("Grün & Söhne, ")).to_csv(
            index=False
        ),
        "orders": orders(len(table)).to_csv(index=False),
        "integers": table[["account", "quantity"] * 5].set_axis(list(table), axis=1).to_csv(index=False),
        "month-first": table.to_csv(index=False, date_format="%m/%d/%Y"),
        "line-breaks": table.replace({"note": {"paid in part": "paid\nin part"}}).to_csv(index=False),
        "total": table.to_csv(index=False) + total,
        "currency": table.assign(**dollars).to_csv(index=False),
        "decimal-comma": table.to_csv(index=False, decimal=",", date_format="%d.%m.%Y"),
    }
    for name, text in texts.items():
        path = Path(folder, f"{name}.csv")
        path.write_text(text, encoding="utf-8")
        yield path


def save(table, path):
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_excel(path, index=False, engine="xlsxwriter")


def race(readers, path, rows, repeats):
    """The best wall and CPU seconds of each reader, taking turns so that noise hits them alike."""
    times = {name: [] for name in readers}
    for _ in range(repeats):
        for name, read in readers.items():
            wall, cpu = time.perf_counter(), time.process_time()
            frame = read(path)
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
            assert len(frame) >= rows
    return {name: tuple(map(min, zip(*runs, strict=True))) for name, runs in times.items()}


def report(path, rows, readers):
    best = race(readers, path, rows, 15 if path.suffix == ".csv" else 2)
    wall, cpu = best.pop("read_table")
    print(f"{path.name}, {rows:,} rows: read_table {wall:.3f} s ({cpu:.3f} s of CPU)")
    for name, (peer_wall, peer_cpu) in best.items():
        print(f"  {wall / peer_wall:.2f}x {name} ({cpu / peer_cpu:.2f}x its CPU)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--formats", nargs="+", choices=["csv", "xlsx"], default=["csv", "xlsx"])
    parser.add_argument("--plain", action="store_true", help="as on an install without pyarrow")
    parser.add_argument("--openpyxl", action="store_true", help="also time default read_excel, which is slow")
    parser.add_argument("--messy", action="store_true", help="also CSV files as people save them")
    options = parser.parse_args()
    if options.plain:
        sys.modules["pyarrow"] = None

    import pandas as pd

    from toolscript_guest.tables import read_table

    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    peers = {
        "csv": {"pandas.read_csv": pd.read_csv},
        "xlsx": {"pandas with calamine": partial(pd.read_excel, engine="calamine")},
    }
    if options.openpyxl:
        peers["xlsx"]["pandas with openpyxl"] = partial(pd.read_excel, engine="openpyxl")
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.formats:
            for rows in options.rows:
                path = Path(folder, f"ledger.{kind}")
                save(ledger(rows), path)
                report(path, rows, {"read_table": read_table} | peers[kind])
                for messy in save_messy(ledger(rows), folder) if options.messy and kind == "csv" else ():
                    report(messy, rows, {"read_table": read_table} | peers[kind])


if __name__ == "__main__":
    main()
