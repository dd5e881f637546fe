"""The spreadsheet examples, run as a user runs them, against sums worked out with no table helpers."""

import csv
import hashlib
import importlib
import subprocess
import sys
import zipfile
from collections import Counter
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from toolscript import Sandbox

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def run(name, *arguments):
    """What the example printed, and the workbook that it saved."""
    done = subprocess.run([sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "a scripted model stands in" in done.stdout
    saved = list(Path("toolscript-output").rglob("*.xlsx"))
    assert len(saved) == 1, done.stdout
    return done.stdout, saved[0]


def records(path, sheet):
    book = CalamineWorkbook.from_path(path)
    names, *rows = book.get_sheet_by_name(sheet or book.sheet_names[0], load_merged_cells=False).to_python()
    return [dict(zip(names, row, strict=True)) for row in rows]


def pairs(path, sheet, key, value):
    return {row[key]: row[value] for row in records(path, sheet)}


def test_the_index_lists_every_example():
    index = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    assert [path.name for path in EXAMPLES.glob("*.py") if f"({path.name})" not in index] == []


def test_the_job_totals_its_own_sample(load):
    lines = load("spreadsheet_job").make_orders(Path("o.csv")).read_text().splitlines()
    orders = list(csv.reader(lines[3:-1]))
    expected = Counter()
    for _, region, _, _, amount in orders:
        expected[region] += float(amount.replace("(", "-").translate(dict.fromkeys(map(ord, "$,)"))))
    printed, saved = run("spreadsheet_job.py")
    assert pairs(saved, "1 By Region", "Region", "Amount") == pytest.approx(expected, abs=0.001)
    assert (
        f"Rows: 2,000\nUnits: {sum(int(x[3]) for x in orders):,}\nAmount: {expected.total():,.2f}" in printed
    )


def test_the_job_totals_a_public_workbook(public_data):
    source = public_data / "sheets/public/csvkit__ne_1033_data.xlsx"
    names, *rows = openpyxl.load_workbook(source).active.values
    columns, by_county = dict(zip(names, zip(*rows, strict=True), strict=True)), Counter()
    for county, cost in zip(columns["county"], columns["total_cost"], strict=True):
        by_county[county] += cost
    expected = {name: sum(columns[name]) for name in ("quantity", "acquisition_cost", "total_cost")}
    _, saved = run("spreadsheet_job.py", source)
    assert pairs(saved, "Totals", "Figure", "Total") == pytest.approx({"Rows": 1036} | expected, abs=0.001)
    assert pairs(saved, "1 By county", "county", "total_cost") == pytest.approx(by_county, abs=0.001)


def test_the_reconciliation_lists_every_difference(load):
    booked, paid = load("reconcile_bank").make_entries()
    bank, ledger = Counter(), {invoice: cents for _, invoice, cents in booked}
    for _, invoice, cents in paid:
        bank[invoice or "Account fee"] += cents
    expected = {
        "Amounts differ": {key for key in bank.keys() & ledger if bank[key] != ledger[key]},
        "Only in the bank": bank.keys() - ledger,
        "Only in the ledger": ledger.keys() - bank,
    }
    printed, saved = run("reconcile_bank.py")
    for sheet, keys in expected.items():
        differences = {key: (bank[key] - ledger.get(key, 0)) / 100 for key in keys}
        assert pairs(saved, sheet, "Invoice", "Difference") == differences != {}
    assert f"Bank less ledger: {(bank.total() - sum(ledger.values())) / 100:,.2f}" in printed


def test_every_order_is_enriched_or_has_an_error(load):
    example = load("enrich_orders")
    _, *orders = csv.reader(example.make_orders(Path("o.csv")).read_text().splitlines())
    printed, saved = run("enrich_orders.py")
    enriched = records(saved, None)
    assert len(enriched) == 100_000
    for row, (order, typed, amount) in zip(enriched, orders, strict=True):
        known = example.CUSTOMERS.get(typed.strip())
        found = [known.segment, known.country] if known else ["", ""]
        assert list(row.values())[:5] == [order, typed.strip(), float(amount), *found]
        assert bool(row["error"]) == (known is None)
    assert f"get_customer: {len({typed.strip() for _, typed, _ in orders} - {''}):,} calls" in printed


def test_the_merge_has_every_row_of_every_month(load):
    example = load("merge_months")
    expected = [
        (sale["day"], sale["store"], sale["units"], sale["amount"], sale["channel"] if month >= 30 else "")
        for month in range(40)
        for sale in example.make_sales(month)
    ]
    _, saved = run("merge_months.py")
    merged = records(saved, "Sales")
    assert [(x["date"], x["store"], x["units"], x["amount"], x["channel"]) for x in merged] == expected
    assert pairs(saved, "Files", "source", "rows") == Counter(row["source"] for row in merged)
    assert len(records(saved, "Files")) == 40


def test_the_month_end_is_recalculated_and_charted(load):
    example, spent = load("month_end"), Counter()
    for posting in example.get_postings(2026, 3):
        spent[posting.department] += posting.amount
    printed, saved = run("month_end.py")
    summary = openpyxl.load_workbook(saved, data_only=True)["Summary"]
    actual = {row[0].value: row[2].value for row in summary["A5:C10"]}
    assert actual == pytest.approx({**spent, "Total": spent.total()}, abs=0.001)
    assert summary["B2"].value == datetime(2026, 3, 1)
    assert len(records(saved, "Postings")) == 240
    assert openpyxl.load_workbook(saved)["Summary"]["C5"].value.startswith("=SUMIF(")
    assert summary.conditional_formatting
    with zipfile.ZipFile(saved) as archive:
        assert b"barChart" in archive.read("xl/charts/chart1.xml")
    over = [f"{name} by {spent[name] - b:,.2f}" for name, b in example.BUDGETS.items() if spent[name] > b]
    assert over
    assert f"Over budget: {'; '.join(over)}\n" in printed


MILLION_ROWS = """\
sales = read_table("sales.csv")
sales["cents"] = (sales["amount"] * 100).round().astype(int)
write_table(sales, "checked.csv")
write_table(sales.groupby("region", as_index=False)["cents"].sum(), "totals.xlsx")
"""


def test_a_million_rows_fit_the_default_limits(backend):
    source, regions, cents = Path("sales.csv"), ["NA", "EMEA", "APAC"], Counter()
    with source.open("w", encoding="utf-8") as file:
        file.write("id,day,region,customer,country,account,units,amount,paid,note\n")
        for n in range(1_000_000):
            region, amount = regions[n % 3], n * 7919 % 900_000
            cents[region] += amount
            file.write(
                f'{n:08},2026-03-{n % 28 + 1:02},{region},"Grün, Werk {n % 5000}",DE,{100_000 + n % 977},'
                f"{n % 50},{Decimal(amount).scaleb(-2)},true,see contract\n"
            )
    before = hashlib.sha256(source.read_bytes()).digest()
    with Sandbox([], backend=backend, files=[source], output_dir="out") as box:
        job = box.run(MILLION_ROWS)
    assert job.error is None, job.summary
    assert pairs("out/totals.xlsx", None, "region", "cents") == cents
    assert Path("out/checked.csv").read_bytes().count(b"\n") == 1_000_001
    assert hashlib.sha256(source.read_bytes()).digest() == before
