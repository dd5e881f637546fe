"""Merge 40 monthly files whose headers drift, and lose no row or column.

    python examples/merge_months.py

Over the years columns were renamed, moved and added, and the files went from CSV to workbooks. The model
sees each file's column names in the prompt, and decides which of them mean the same.
"""

import csv
import random
import tempfile
from datetime import date
from pathlib import Path

import openpyxl
from stand_in import run_example

TASK = (
    "Merge these monthly sales files into merged.xlsx, with one name for each column and a column for the "
    "source file. Add a sheet with each file's row count and total."
)

PROGRAM = """\
import os

import pandas as pd

same = {"day": "date", "order date": "date", "store no": "store", "shop": "store", "qty": "units"}
same |= {"quantity": "units", "net sales": "amount", "amount (eur)": "amount"}
months = {}
for name in sorted(os.listdir()):
    month = read_table(name).rename(columns=str.lower).rename(columns=same)
    assert {"date", "store", "units", "amount"} <= set(month), f"{name} has {list(month)}"
    months[name] = month.assign(source=name)

merged = pd.concat(months.values(), ignore_index=True)
checks = merged.groupby("source", as_index=False).agg(rows=("source", "size"), amount=("amount", "sum"))
write_table({"Sales": merged, "Files": checks}, "merged.xlsx")
print(f"{len(months)} files, {len(merged):,} rows, {merged['amount'].sum():,.2f} in all")
print("Not in every file:", [c for c in merged if not all(c in month for month in months.values())])
"""

# Each serves for ten months.
HEADERS = [
    {"day": "Date", "store": "Store", "units": "Qty", "amount": "Amount"},
    {"store": "Store No", "day": "Day", "amount": "Amount (EUR)", "units": "Quantity"},
    {"day": "DATE ", "store": "Shop", "units": "Units", "amount": "Net  Sales"},
    {"day": "Order Date", "channel": "Channel", "store": "Store", "units": "Units", "amount": "Net Sales"},
]


def make_sales(month):
    chance = random.Random(month)
    return [
        {
            "day": date(2023 + month // 12, month % 12 + 1, chance.randint(1, 28)),
            "store": f"{chance.randint(1, 60):03}",
            "channel": chance.choice(["web", "till"]),
            "units": chance.randint(1, 40),
            "amount": chance.randint(500, 300_000) / 100,
        }
        for _ in range(chance.randint(150, 250))
    ]


def spelt_in_german(value):
    if isinstance(value, date):
        return f"{value:%d.%m.%Y}"
    return f"{value:.2f}".replace(".", ",") if isinstance(value, float) else value


def save_month(month, folder):
    header, sales = HEADERS[month // 10], make_sales(month)
    rows = [list(header.values()), *([sale[field] for field in header] for sale in sales)]
    path = Path(folder, f"sales-{sales[0]['day']:%Y-%m}.{'csv' if month < 20 else 'xlsx'}")
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        total = ["Total", *[None] * (len(header) - 2), sum(sale["amount"] for sale in sales)]
        for row in [["Monthly sales"], [], *rows, total]:
            book.active.append(row)
        book.save(path)
        return path
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        if month < 10:
            csv.writer(file).writerows(rows)
        else:
            csv.writer(file, delimiter=";").writerows(map(spelt_in_german, row) for row in rows)
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        files = [save_month(month, folder) for month in range(40)]
        run_example(TASK, [], files=files, scripted_program=PROGRAM)


if __name__ == "__main__":
    main()
