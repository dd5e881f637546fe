"""Enrich 100,000 orders through a tool on the host, with a column that says which lookups failed.

    python examples/enrich_orders.py

The tool is called once for each distinct customer. No order is dropped, and no row reaches the model.
"""

import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

from stand_in import run_example

from toolscript import tool

TASK = (
    "Add each customer's segment and country to orders.csv, and save it as enriched.xlsx. "
    "Keep every order, and where a lookup fails, give the reason in a column named error."
)

PROGRAM = """\
import pandas as pd

orders = read_table("orders.csv")
orders["customer_id"] = orders["customer_id"].str.strip()
ids = orders[["customer_id"]].dropna().drop_duplicates()
results = await get_customer.map(ids, return_exceptions=True)
found = pd.DataFrame([{"error": str(r)} if isinstance(r, Exception) else r for r in results], ids["customer_id"])

enriched = orders.merge(found[["segment", "country", "error"]], on="customer_id", how="left", validate="m:1")
enriched.loc[enriched["customer_id"].isna(), "error"] = "The order has no customer id."
assert len(enriched) == len(orders) and enriched["amount"].sum() == orders["amount"].sum()
write_table(enriched, "enriched.xlsx")
print(f"{len(enriched):,} orders, {len(ids):,} lookups, {enriched['error'].count():,} orders with an error")
"""


@dataclass
class Customer:
    segment: str
    country: str


def make_customers():
    chance = random.Random(0)
    return {
        f"{number:06}": Customer(chance.choice(["retail", "trade"]), chance.choice(["DE", "NA", "US"]))
        for number in range(5000)
        if chance.random() < 0.98
    }


CUSTOMERS = make_customers()


@tool(effect="read")
def get_customer(customer_id: str) -> Customer:
    """Look up one customer by their six-digit id."""
    if customer_id not in CUSTOMERS:
        raise LookupError(f"There is no customer {customer_id}.")
    return CUSTOMERS[customer_id]


def make_orders(path):
    """Some ids have a stray space, some are missing, and some are of customers who have left."""
    chance = random.Random(1)
    lines = ["order,customer_id,amount"]
    for number in range(100_000):
        customer = f"{chance.randrange(5000):06}"
        [typed] = chance.choices([customer, f"{customer} ", ""], [990, 8, 2])
        lines.append(f"A-{number},{typed},{chance.randint(100, 90_000) / 100:.2f}")
    path.write_text("\n".join([*lines, ""]), encoding="utf-8")
    return path


def main():
    with tempfile.TemporaryDirectory() as folder:
        orders = make_orders(Path(folder, "orders.csv"))
        run_example(TASK, [get_customer], files=[orders], scripted_program=PROGRAM)


if __name__ == "__main__":
    main()
