"""Reconcile a bank's export with a ledger, and list what doesn't agree.

    python examples/reconcile_bank.py

The bank writes semicolons, decimal commas and Windows-1252, with the invoice number somewhere in a line of
text. The ledger is a workbook with a title, debit and credit columns, and a row of totals.
"""

import random
import tempfile
from datetime import date, timedelta
from pathlib import Path

import openpyxl
from stand_in import run_example

TASK = (
    "Reconcile bank.csv with ledger.xlsx by invoice number. Save reconciliation.xlsx with the invoices whose "
    "amounts differ and the entries that only one side has, and show that these explain the whole difference."
)

PROGRAM = """\
bank, ledger = read_table("bank.csv"), read_table("ledger.xlsx")
bank["Invoice"] = bank["Text"].str.extract(r"(?i)INV[- ]?(\\d{5})", expand=False).fillna(bank["Text"])
bank["Bank"] = (bank["Amount"] * 100).round()
ledger["Ledger"] = ((ledger["Debit"].fillna(0) - ledger["Credit"].fillna(0)) * 100).round()

# An invoice may be paid in parts, or twice, so each side is summed before they are compared.
both = bank.groupby("Invoice")[["Bank"]].sum().join(ledger.groupby("Invoice")[["Ledger"]].sum(), how="outer")
both["Difference"] = both["Bank"].fillna(0) - both["Ledger"].fillna(0)
assert both["Difference"].sum() == bank["Bank"].sum() - ledger["Ledger"].sum()

both = (both / 100).reset_index()
sheets = {
    "Amounts differ": both.dropna().query("Difference != 0"),
    "Only in the bank": both[both["Ledger"].isna()],
    "Only in the ledger": both[both["Bank"].isna()],
}
write_table(sheets, "reconciliation.xlsx")
print(f"{both['Difference'].eq(0).sum()} invoices agree. Bank less ledger: {both['Difference'].sum():,.2f}")
for title, rows in sheets.items():
    print(f"{title}: {len(rows)}, making {rows['Difference'].sum():,.2f}")
"""


def make_entries():
    """The ledger's entries and the bank's, each as day, invoice number and cents."""
    chance = random.Random(0)
    booked, paid = [], [(date(2026, 3, 31), None, -1250)]
    for number in range(1, 601):
        day, invoice = date(2026, 3, 1) + timedelta(number // 22), f"{number:05}"
        cents = chance.randint(1_000, 900_000) * chance.choice([1, 1, -1])
        booked.append((day, invoice, cents))
        # It is paid in full, in parts, less a fee, twice, or not yet.
        ways = [[cents], [500, cents - 500], [cents - 1500], [cents, cents], []]
        [payments] = chance.choices(ways, [90, 5, 2, 1, 2])
        paid += [(day + timedelta(chance.randrange(4)), invoice, part) for part in payments]
    return booked, sorted(paid, key=lambda entry: entry[0])


def save_bank(paid, path):
    chance = random.Random(1)
    lines = ["Account;0012345678", "Period;March 2026", "", "Booked;Text;Amount"]
    for day, invoice, cents in paid:
        text = chance.choice(["Überweisung INV-{}", "inv {} Müller", "SEPA/INV{}/März"]).format(invoice)
        amount = f"{cents / 100:_.2f}".replace(".", ",").replace("_", ".")
        lines.append(f"{day:%d.%m.%Y};{text if invoice else 'Account fee'};{amount}")
    path.write_text("\n".join([*lines, ""]), encoding="cp1252", newline="\r\n")


def save_ledger(booked, path):
    book = openpyxl.Workbook()
    rows = [[day, invoice, *([c / 100, None] if c > 0 else [None, -c / 100])] for day, invoice, c in booked]
    totals = ["Total", None, *(sum(row[at] or 0 for row in rows) for at in (2, 3))]
    for row in [["Cash book, March 2026"], [], ["Date", "Invoice", "Debit", "Credit"], *rows, totals]:
        book.active.append(row)
    book.save(path)


def main():
    booked, paid = make_entries()
    with tempfile.TemporaryDirectory() as folder:
        bank, ledger = Path(folder, "bank.csv"), Path(folder, "ledger.xlsx")
        save_bank(paid, bank)
        save_ledger(booked, ledger)
        run_example(TASK, [], files=[bank, ledger], scripted_program=PROGRAM)


if __name__ == "__main__":
    main()
