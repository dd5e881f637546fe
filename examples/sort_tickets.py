"""Sort 5,000 support tickets and pull out the refunds that they ask for, with judgement on each row.

    python examples/sort_tickets.py

The program calls `ask_model`, so the tickets go to a small model, many to a request, and never enter the task's
conversation. With no key, a script that knows how the tickets were made up plays that model too.
"""

import csv
import json
import random
import sys
import tempfile
from pathlib import Path

from stand_in import choose_client, show_progress

from toolscript import ToolscriptError, run_program_task
from toolscript.testing import program

ROW_MODEL = "claude-haiku-5-5"
TASK = "Give each ticket to billing, bug or sales, with any refund that it asks for. Save sorted.xlsx."

PROGRAM = """\
import pandas as pd

tickets = read_table("tickets.csv")
answers = await ask_model(
    "Which team should take this support ticket, and how many euros does it ask to have refunded?",
    tickets["text"],
    returns={"team": ["billing", "bug", "sales"], "refund": float},
)
tickets = tickets.join(pd.DataFrame([answer or {} for answer in answers]))
write_table(tickets, "sorted.xlsx")
print(tickets["team"].fillna("unsorted").value_counts().to_dict())
print(f"Refunds asked for: EUR {tickets['refund'].sum():,.2f}")
"""

# Keywords would get these wrong: "invoice" is in a bug, and "crashed" in a matter for billing.
TEXTS = [
    ("billing", "You took {amount} euros twice for {product}. Please send one back."),
    ("billing", "Since my laptop crashed I can't find the receipt for {product}. Could you resend it?"),
    ("billing", "I cancelled {product} in time and still paid. I'd like my €{amount} returned."),
    ("bug", "The invoice page of {product} goes white when I press Export."),
    ("bug", "{product} logs me out every few minutes. I don't want a refund, just a fix."),
    ("sales", "We're growing to {amount} seats. Is there a better price for {product}?"),
    ("sales", "No problem at all, but does {product} come with a plan for schools?"),
    ("?", "Out of office until Monday."),
    ("?", ""),
]


def make_tickets():
    """Each ticket's text, and the right answer for it."""
    chance = random.Random(1)
    for team, template in chance.choices(TEXTS, [6, 4, 4, 8, 8, 4, 4, 1, 1], k=5000):
        amount, product = chance.randint(10, 99), chance.choice(["Ledger", "Payroll", "Planner", "Vault"])
        refund = str(amount) if team == "billing" and "{amount}" in template else "?"
        yield template.format(amount=amount, product=product), {"team": team, "refund": refund}


def script(request):
    if request.body["model"] == ROW_MODEL:
        right = dict(make_tickets())
        return json.dumps({key: right[text] for key, text in json.loads(request.text).items()})
    return request.last_result if request.results else program(PROGRAM)


def main():
    client = choose_client(script)
    print(f"Task: {TASK}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tickets.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = ([f"T-{number}", text] for number, (text, _) in enumerate(make_tickets(), 1))
            csv.writer(file).writerows([["ticket", "text"], *rows])
        try:
            result = run_program_task(
                TASK, files=[path], row_model=ROW_MODEL, max_cost=1, client=client, on_event=show_progress
            )
        except ToolscriptError as error:
            sys.exit(f"error: {error}")
    print(f"{result}\n\nIn all: {result.calls.total} requests to {ROW_MODEL}, and ${result.usage.cost:.4f}.")


if __name__ == "__main__":
    main()
