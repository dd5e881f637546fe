"""Audit a team's expenses, as a program and as classic tool calls, and compare the cost.

    python examples/expense_audit.py

With ANTHROPIC_API_KEY set, Claude does the work. Without it, a scripted model stands in: the sandbox, the
tools and the data are still real, and the answer is what the program printed.
"""

import logging
import random
import sys
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from stand_in import choose_client, show_progress

from toolscript import Sandbox, SandboxUnavailable, ToolscriptError, compare_modes, tool
from toolscript.testing import call, follow, program

TASK = "Who went over their travel budget in Q3, and by how much? Count approved travel expenses only."

PURCHASES = {
    "travel": ["Airline ticket", "Rail ticket", "Hotel stay", "Car hire"],
    "meals": ["Team lunch", "Client dinner"],
    "equipment": ["Monitor", "Software licence"],
}


@dataclass
class Employee:
    id: str
    role: str


@dataclass
class Expense:
    id: str
    date: str
    category: Literal["travel", "meals", "equipment"]
    description: str
    amount_cents: int
    currency: str
    status: Literal["approved", "pending", "rejected"]
    receipt: str


@tool(effect="read")
def get_team() -> list[Employee]:
    """Return everyone on the team."""
    return [Employee(f"E{number:02}", "engineer" if number % 4 else "sales") for number in range(1, 21)]


@tool(effect="read")
def get_expenses(employee_id: str, quarter: Literal["Q1", "Q2", "Q3", "Q4"]) -> list[Expense]:
    """Return one employee's expense lines for a quarter."""
    chance = random.Random(f"{employee_id} {quarter}")
    return [make_expense(chance, f"{employee_id}-{quarter}-{line:03}", quarter) for line in range(100)]


@tool(effect="read")
def get_travel_budget_cents(employee_id: str) -> int:
    """Return one employee's travel budget for a quarter."""
    return random.Random(employee_id).choice([600_000, 800_000, 1_000_000])


def make_expense(chance, expense_id, quarter):
    category = chance.choice(list(PURCHASES))
    return Expense(
        id=expense_id,
        date=f"2026-{3 * int(quarter[1]) - chance.randrange(3):02}-{chance.randint(1, 28):02}",
        category=category,
        description=chance.choice(PURCHASES[category]),
        amount_cents=chance.randint(1_000, 45_000),
        currency="USD",
        status=chance.choices(["approved", "pending", "rejected"], [8, 1, 1])[0],
        receipt=f"receipts/{expense_id}.pdf",
    )


TOOLS = [get_team, get_expenses, get_travel_budget_cents]

# All that follows, up to main(), stands in for Claude when there is no key.

PROGRAM = """\
ids = [employee["id"] for employee in await get_team()]
expenses = await get_expenses.map([{"employee_id": id, "quarter": "Q3"} for id in ids])
budgets = await get_travel_budget_cents.map([{"employee_id": id} for id in ids])
over = []
for id, lines, budget in zip(ids, expenses, budgets):
    spent = sum(x["amount_cents"] for x in lines if (x["category"], x["status"]) == ("travel", "approved"))
    if spent > budget:
        over.append(f"{id} by ${(spent - budget) / 100:,.2f}")
print("Over budget:", "; ".join(over))
"""


def by_program():
    [run] = yield [program(PROGRAM)]
    return next((line for line in run.text.splitlines() if line.startswith("Over budget:")), run.text)


def by_direct_calls():
    """Classic mode at its best: all that can go in one round does."""
    [team] = yield [call("get_team")]
    ids = [employee["id"] for employee in team.json()]
    results = yield [
        *(call("get_expenses", employee_id=id, quarter="Q3") for id in ids),
        *(call("get_travel_budget_cents", employee_id=id) for id in ids),
    ]
    over = []
    for id, lines, budget in zip(ids, results[: len(ids)], results[len(ids) :], strict=True):
        travel = [x for x in lines.json() if (x["category"], x["status"]) == ("travel", "approved")]
        if (excess := sum(x["amount_cents"] for x in travel) - budget.json()) > 0:
            over.append(f"{id} by ${excess / 100:,.2f}")
    return f"Over budget: {'; '.join(over)}"


def script(request):
    return follow(by_program if "run_python" in request.tool_names else by_direct_calls)


def main():
    client = choose_client(script)
    # One tool per turn takes over 15 rounds by design, which would raise an alert.
    logging.getLogger("toolscript.events").setLevel(logging.ERROR)
    print(f"Task: {TASK}\n", flush=True)
    with suppress(SandboxUnavailable), Sandbox(on_event=show_progress):
        pass  # The first start builds the image, which is no part of a task's time.
    comparison = compare_modes(TASK, TOOLS, client=client, on_event=show_progress)
    result = comparison.program
    for run in result.programs:
        print(f"The program, run in the {result.backend} sandbox:\n\n{textwrap.indent(run.code, '    ')}")
    print(f"{result}\n\n{comparison}\n")
    ratio = comparison.parallel.usage.prompt_tokens / result.usage.prompt_tokens
    print(f"Classic mode with parallel calls read {ratio:.1f} times as many tokens as the program did.")
    if client is not None:
        print("With the scripted model, tokens and cost are estimated from the real requests' sizes.")


if __name__ == "__main__":
    try:
        main()
    except ToolscriptError as error:
        sys.exit(f"error: {error}")
