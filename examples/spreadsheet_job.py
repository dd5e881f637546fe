"""Total any workbook or CSV file, and get a workbook back.

    python examples/spreadsheet_job.py [FILE]

With no file, it makes up an export of orders. The model sees the names of the columns, and no rows.
"""

import random
import sys
import tempfile
from pathlib import Path

from stand_in import run_example

TASK = (
    "Total this file's amounts and quantities, overall and by each column that groups the rows. "
    "Save totals.xlsx, with the overall figures first and then a sheet for each grouping."
)

PROGRAM = """\
import os
import re

[name] = os.listdir()
table = read_table(name)
label = re.compile(r"(?i)(^|[ _])(id|no|code|zip|fips|year|category|class)$")
amounts = [column for column in table.select_dtypes("number") if not label.search(column)]
table[amounts] = table[amounts].astype(float)

overall = [("Rows", len(table)), *table[amounts].sum().items()]
sheets = {"Totals": [{"Figure": figure, "Total": total} for figure, total in overall]}
for column in table.select_dtypes("str"):
    if amounts and 1 < table[column].nunique() <= min(100, len(table) / 2):
        title = re.sub(r"[^\\w ]", " ", f"{len(sheets)} By {column}")[:31]
        sheets[title] = table.groupby(column, dropna=False)[amounts].sum().reset_index()
write_table(sheets, "totals.xlsx")
for figure, total in overall:
    print(f"{figure}: {total:,.2f}".removesuffix(".00"))
"""


def make_orders(path):
    """An export with a title, padded ids, the region NA, amounts in accounting style and a last row of totals."""
    chance = random.Random(0)
    lines, units, cents = ["Orders, first quarter", "", "Order no,Region,Product,Units,Amount"], 0, 0
    for number in range(1, 2001):
        region, product = chance.choice(["NA", "EMEA", "APAC"]), chance.choice(["Desk", "Chair", "Lamp"])
        count = chance.randint(1, 20) if chance.random() < 0.95 else -1
        amount = count * chance.randint(2_000, 60_000)
        spelt = f"${amount / 100:,.2f}" if amount > 0 else f"(${-amount / 100:,.2f})"
        lines.append(f'{number:06},{region},{product},{count},"{spelt}"')
        units, cents = units + count, cents + amount
    path.write_text("\n".join([*lines, f'Total,,,{units},"${cents / 100:,.2f}"', ""]), encoding="utf-8")
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        file = sys.argv[1] if len(sys.argv) > 1 else make_orders(Path(folder, "orders.csv"))
        run_example(TASK, [], files=[file], scripted_program=PROGRAM)


if __name__ == "__main__":
    main()
