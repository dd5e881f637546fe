"""Analyse a database through the ready-made, read-only SQL tools, and get a spreadsheet back.

    python examples/sql_analysis.py

The rows go from the database to the program. The model sees only what the program prints.
"""

import random
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from stand_in import run_example

from toolscript_tools import sql_tools

TASK = (
    "Which region's sales grew most from the first half of 2026 to the second? Save a table as growth.xlsx."
)

PROGRAM = """\
import pandas as pd

rows = await sql_query(
    "SELECT region, day, cents FROM sales JOIN stores ON stores.id = store WHERE day LIKE :year",
    {"year": "2026-%"},
)
sales = pd.DataFrame(rows)
sales["half"] = sales["day"].lt("2026-07").map({True: "first", False: "second"})
table = sales.pivot_table("cents", "region", "half", aggfunc="sum") / 100
table["growth"] = table["second"] / table["first"] - 1
write_table(table.reset_index(), "growth.xlsx")
print(f"Of {len(sales):,} sales, {table['growth'].idxmax()} grew most: {table['growth'].max():.1%}")
"""


def make_database(path):
    """Make up a year of sales, in which the West has a good second half."""
    chance = random.Random(0)
    stores = dict(enumerate(["North", "South", "East", "West"] * 3))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE stores (id INTEGER PRIMARY KEY, region TEXT)")
        database.execute("CREATE TABLE sales (store INTEGER REFERENCES stores (id), day TEXT, cents INTEGER)")
        database.executemany("INSERT INTO stores VALUES (?, ?)", stores.items())
        for _ in range(20_000):
            store, month = chance.randrange(len(stores)), chance.randint(1, 12)
            most = 12_000 if stores[store] == "West" and month > 6 else 9_000
            sale = [store, f"2026-{month:02}-{chance.randint(1, 28):02}", chance.randint(500, most)]
            database.execute("INSERT INTO sales VALUES (?, ?, ?)", sale)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sales.db")
        make_database(path)
        run_example(TASK, sql_tools(path), scripted_program=PROGRAM)


if __name__ == "__main__":
    main()
