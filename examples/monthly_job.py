"""Save a task as a job, run it on next month's export with no model, and see it stop on a changed one.

    python examples/monthly_job.py

With no key, the scripted model's first job holds January's dates. The check sends that back.
"""

import csv
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from stand_in import choose_client, show_progress

from toolscript import ToolscriptError, run_program_task
from toolscript.testing import program

TASK = "Give the month's net sales by region, without cancelled orders, and save them as regions.xlsx."

LOOK = """\
orders = read_table("orders-2027-01.csv")
print(orders["status"].unique().tolist(), orders["date"].min(), orders["date"].max())
"""

JOB = """\
orders = read_table("orders-2027-01.csv")
(month,) = orders["date"].dt.to_period("M").unique()
unknown = set(orders["status"]) - {"paid", "refunded", "cancelled"}
assert not unknown, f"Unknown status: {unknown}"
assert orders["amount"].notna().all(), "An order has no amount."

orders["net"] = orders["amount"] * orders["status"].map({"paid": 1, "refunded": -1, "cancelled": 0})
regions = orders.groupby("region", as_index=False)["net"].sum().round(2)
write_table(regions, "regions.xlsx")
print(f"Net sales in {month}: {regions['net'].sum():,.2f}")
"""

FIXED_TO_JANUARY = JOB.replace("(month,) =", "orders = orders[orders['date'] < '2027-02-01']\n(month,) =")


def make_orders(month):
    chance = random.Random(month)
    for number in range(chance.randint(1800, 2200)):
        yield {
            "order": f"{month:02}-{number:05}",
            "date": f"2027-{month:02}-{chance.randint(1, 28):02}",
            "region": chance.choice(["North", "South", "East", "West"]),
            "status": chance.choices(["paid", "refunded", "cancelled"], [90, 4, 6])[0],
            "amount": chance.randint(500, 40_000) / 100,
        }


def save_export(folder, month, amount="amount"):
    path = Path(folder, f"orders-2027-{month:02}.csv")
    with path.open("w", newline="", encoding="utf-8") as file:
        header = ["order", "date", "region", "status", amount]
        csv.writer(file).writerows([header, *(order.values() for order in make_orders(month))])
    return path


def execute(job, export):
    print(f"\n$ toolscript exec {job.name} --file {export.name}", flush=True)
    command = [sys.executable, "-m", "toolscript.cli", "exec", job, "--file", export]
    print(f"Exit code {subprocess.run(command, stderr=subprocess.STDOUT).returncode}")


def main():
    task = [program(LOOK), program(JOB), lambda request: request.last_result]
    client = choose_client([*task, program(FIXED_TO_JANUARY), program(JOB)])
    print(f"Task: {TASK}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        files, job = [save_export(folder, 1)], Path("toolscript-output", "monthly.py")
        try:
            result = run_program_task(TASK, files=files, save_job=job, client=client, on_event=show_progress)
        except ToolscriptError as error:
            sys.exit(f"error: {error}")
        if result.job is None:
            sys.exit("No job was saved.")
        print(f"{result}\n\nThe job, {job}:\n\n{job.read_text(encoding='utf-8')}", end="")
        execute(job, save_export(folder, 2))
        execute(job, save_export(folder, 3, amount="amount_with_vat"))


if __name__ == "__main__":
    main()
