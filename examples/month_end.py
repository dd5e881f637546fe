"""Refresh a month-end workbook from a tool, and add a chart.

    python examples/month_end.py

The workbook keeps its formulas, formats and rules, and is recalculated. The original isn't changed.
"""

import random
import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import xlsxwriter
from stand_in import run_example

from toolscript import tool

TASK = (
    "Roll close.xlsx forward to March 2026: replace the postings, set the month in Summary!B2, and chart "
    "budget against actual on that sheet. Save it as close-2026-03.xlsx, and say who is over budget."
)

PROGRAM = """\
from datetime import date

import pandas as pd

postings = pd.DataFrame(await get_postings(2026, 3)).rename(columns=str.title)
with edit_workbook("close.xlsx", save_as="close-2026-03.xlsx") as book:
    book.replace_rows("Postings", postings)
    book.set("Summary", "B2", date(2026, 3, 1))
    book.add_chart("Summary", "column", "A4:C9", title="Budget and actual, March 2026", at="A12")
    *departments, total = book.get("Summary", "A5:D10")
assert abs(total[2] - postings["Amount"].sum()) < 0.005, "the summary misses some postings"
print(f"{len(postings)} postings, {total[2]:,.2f} in all")
print("Over budget:", "; ".join(f"{name} by {-left:,.2f}" for name, _, _, left in departments if left < 0))
"""

BUDGETS = {"Sales": 60_000, "Support": 45_000, "Research": 70_000, "Finance": 50_000, "Facilities": 55_000}


@dataclass
class Posting:
    date: date
    department: str
    account: str
    amount: float


@tool(effect="read")
def get_postings(year: int, month: int) -> list[Posting]:
    """Return a month's postings from the general ledger."""
    chance = random.Random(f"{year} {month}")
    days = sorted(date(year, month, chance.randint(1, 28)) for _ in range(80 * month))
    return [
        Posting(
            day, chance.choice([*BUDGETS]), f"0{chance.randint(400, 499)}", chance.randint(1, 220_000) / 100
        )
        for day in days
    ]


def make_workbook(path):
    """February's close: a summary whose formulas add up a sheet of postings."""
    postings = get_postings(2026, 2)
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        summary, sheet = book.add_worksheet("Summary"), book.add_worksheet("Postings")
        heading = book.add_format(
            {"bold": True, "font_color": "white", "bg_color": "#1F3864", "align": "center"}
        )
        money = book.add_format({"num_format": "#,##0.00"})
        sheet.set_column("A:D", 14)
        sheet.write_row("A1", ["Date", "Department", "Account", "Amount"], heading)
        for row, posting in enumerate(postings, 1):
            sheet.write_row(row, 0, [posting.date, posting.department, posting.account])
            sheet.write(row, 3, posting.amount, money)

        summary.set_column("A:D", 18)
        summary.fit_to_pages(1, 1)
        summary.write("A1", "Month-end close", book.add_format({"bold": True, "font_size": 14}))
        summary.write_row("A2", ["Month", date(2026, 2, 1)], book.add_format({"num_format": "mmmm yyyy"}))
        summary.write_row("A4", ["Department", "Budget", "Actual", "Left"], heading)
        last = len(postings) + 1
        for row, (name, budget) in enumerate(BUDGETS.items(), 5):
            actual = f"=SUMIF(Postings!$B$2:$B${last},A{row},Postings!$D$2:$D${last})"
            summary.write_row(f"A{row}", [name, budget, actual, f"=B{row}-C{row}"], money)
        total = book.add_format({"num_format": "#,##0.00", "bold": True, "top": 1})
        summary.write_row("A10", ["Total", *(f"=SUM({column}5:{column}9)" for column in "BCD")], total)
        red = book.add_format({"font_color": "#C00000"})
        summary.conditional_format("D5:D10", {"type": "cell", "criteria": "<", "value": 0, "format": red})
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        workbook = make_workbook(Path(folder, "close.xlsx"))
        run_example(TASK, [get_postings], files=[workbook], scripted_program=PROGRAM)


if __name__ == "__main__":
    main()
