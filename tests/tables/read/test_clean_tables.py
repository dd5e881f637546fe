"""However its values look, an ordinary table keeps its names and every one of its rows."""

import csv
import io
import random

import pytest

from tests.tables.read.files import read_text, save_workbook
from toolscript_guest.tables import read_table

CUSTOMERS = [
    *("Total Fitness", "Total Wine & More", "TotalEnergies", "Sum Ting", "Max", "Min", "Count Basie"),
    *("Page 3 Media", "Source One", "Notes Ltd", "Average Joe's", "Result Partners", "New Balance"),
    *("Copyright Agency Ltd", "Trailer Park Inc", "Ann Lee", "Bo", "Café Total", "*NSYNC", "NA", "3M"),
]
REMARKS = [
    "Note: call first",
    "late",
    "Total: 3 boxes",
    "Created by import",
    "# 4 of 5",
    "Confidential",
    "n/a",
]
COLUMNS = {
    "customer": lambda pick: pick.choice(CUSTOMERS),
    "Ship to": lambda pick: pick.choice(["Oslo", "New York", "Rome", "Bern"]),
    "remark": lambda pick: pick.choice(REMARKS),
    "Invoice": lambda pick: f"INV-{pick.randint(100, 999)}",
    "unit": lambda pick: pick.choice(["kg", "m", "pcs", "EUR"]),
    "day": lambda pick: f"2024-03-{pick.randint(10, 28)}",
    "year": lambda pick: pick.randint(2019, 2024),
    "Qty": lambda pick: pick.randint(0, 5),
    "fee": lambda pick: pick.choice([50, 100, 150, 200, 300]),
    "Total": lambda pick: round(pick.uniform(-50, 900), 2),
    "Q1 2024": lambda pick: pick.randint(0, 3000),
}


def random_table(pick):
    names = pick.sample(list(COLUMNS), pick.randint(1, 6))
    names = sorted(names, key="remark".__eq__)  # Alone in a last row, "Note: ..." is a footnote.
    makers = [COLUMNS[name] for name in names]
    if pick.random() < 0.2:
        years = [2021, 2022, 2023][: pick.randint(1, 3)]
        names, makers = ["customer", *years], [COLUMNS["customer"], *[COLUMNS["Total"]] * len(years)]
    height, gaps = pick.choice([1, 2, 3, 4, 6, 12, 30]), pick.choice([0, 0, 0.1, 0.4])
    grid = [[make(pick) for make in makers] for _ in range(height)]
    for row in grid:
        share = 0.5 if row is grid[-1] and pick.random() < 0.5 else gaps
        row[1:] = [None if pick.random() < share else cell for cell in row[1:]]
    return names, grid


def as_csv(grid):
    text = io.StringIO()
    csv.writer(text).writerows(grid)
    return text.getvalue()


@pytest.mark.parametrize("seed", range(40))
def test_no_name_or_row_is_lost(seed):
    pick = random.Random(seed)
    for turn in range(20):
        names, grid = random_table(pick)
        table = read_text(as_csv([names, *grid])) if turn else read_table(save_workbook([names, *grid]))
        assert (list(table), len(table)) == (list(map(str, names)), len(grid)), [names, *grid]
