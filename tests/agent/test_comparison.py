"""Six kinds of task, each in all three modes: equal answers, equal effects, and the size of the requests."""

import re
import runpy
from pathlib import Path

import pytest

from toolscript import Permissions, UsageError, compare_modes, run_program_task, tool
from toolscript.testing import ScriptedModel, call, follow, program

AUDIT = Path(__file__).parents[2] / "examples" / "expense_audit.py"
MODES = [{"mode": "program"}, {"mode": "classic"}, {"mode": "classic", "parallel_calls": False}]


class Shop:
    def __init__(self):
        self.refunded = []
        reads = [self.get_order, self.get_customer, self.list_orders, self.get_stock]
        self.tools = [*(tool(read, effect="read") for read in reads), tool(self.refund, effect="write")]

    def get_order(self, id: int) -> dict:
        lines = [{"sku": f"unseen-{id}-{line}", "quantity": line} for line in range(60)]
        return {"id": id, "customer": id % 7, "cents": id * 150, "lines": lines}

    def get_customer(self, id: int) -> dict:
        return {"id": id, "city": f"City {id * 3}"}

    def list_orders(self, page: int) -> dict:
        orders = [self.get_order(id) for id in range(page * 10, page * 10 + 10)]
        return {"orders": orders, "next": page + 1 if page < 4 else None}

    def get_stock(self, shelf: int) -> int:
        if shelf % 3 == 0:
            raise LookupError("No such shelf.")
        return shelf * 10

    def refund(self, id: int, cents: int) -> str:
        self.refunded.append((id, cents))
        return "refunded"


def lookup():
    [order] = yield [call("get_order", id=4)]
    return order.json()["cents"]


def chain():
    [order] = yield [call("get_order", id=12)]
    [customer] = yield [call("get_customer", id=order.json()["customer"])]
    return customer.json()["city"]


def fan_out():
    orders = yield [call("get_order", id=id) for id in range(15)]
    return sum(order.json()["cents"] for order in orders)


def paginated_total():
    total, number = 0, 0
    while number is not None:
        [page] = yield [call("list_orders", page=number)]
        total, number = total + sum(order["cents"] for order in page.json()["orders"]), page.json()["next"]
    return total


def writes():
    [page] = yield [call("list_orders", page=1)]
    due = [order for order in page.json()["orders"] if order["customer"] == 3]
    return len((yield [call("refund", id=order["id"], cents=order["cents"]) for order in due]))


def failing_tools():
    results = yield [call("get_stock", shelf=shelf) for shelf in range(9)]
    return sum(r.json() for r in results if not r.is_error), sum(r.is_error for r in results)


PROGRAMS = {
    lookup: "answer = (await get_order(4))['cents']",
    chain: "answer = (await get_customer((await get_order(12))['customer']))['city']",
    fan_out: "answer = sum(o['cents'] for o in await get_order.map([{'id': n} for n in range(15)]))",
    paginated_total: """
answer, number = 0, 0
while number is not None:
    page = await list_orders(number)
    answer, number = answer + sum(order['cents'] for order in page['orders']), page['next']""",
    writes: """
due = [order for order in (await list_orders(1))['orders'] if order['customer'] == 3]
answer = len([await refund(order['id'], order['cents']) for order in due])""",
    failing_tools: """
results = await get_stock.map([{'shelf': n} for n in range(9)], return_exceptions=True)
good = [result for result in results if not isinstance(result, ToolError)]
answer = sum(good), len(results) - len(good)""",
}


def model_for(plan):
    def by_program():
        [run] = yield [program(f"{PROGRAMS[plan]}\nprint(f'<{{answer}}>')")]
        return re.search("<(.*)>", run.text)[1]

    return ScriptedModel(lambda request: follow(by_program if "run_python" in request.tool_names else plan))


@pytest.mark.parametrize(
    ("plan", "answer", "refunded", "rounds", "program_is_smaller"),
    [
        (lookup, "600", [], [2, 2, 2], False),
        (chain, "City 15", [], [2, 3, 3], True),
        (fan_out, "15750", [], [2, 2, 16], True),
        (paginated_total, "183750", [], [2, 6, 6], True),
        (writes, "2", [(10, 1500), (17, 2550)], [2, 3, 4], True),
        (failing_tools, "(270, 3)", [], [2, 2, 10], False),
    ],
)
def test_all_modes_give_the_same_answer_and_effects(plan, answer, refunded, rounds, program_is_smaller):
    results, sizes = [], []
    for mode in MODES:
        shop, model = Shop(), model_for(plan)
        options = {"client": model.client(), "backend": "local", "permissions": Permissions(allow=["refund"])}
        result = run_program_task("Do it.", shop.tools, **options, **mode)
        assert (result.answer, result.stop_reason, shop.refunded) == (answer, "done", refunded)
        assert mode["mode"] == "classic" or "unseen" not in str(model.requests[-1].body)
        results.append(result)
        sizes.append(sum(request.size for request in model.requests))
    assert [result.rounds for result in results] == rounds
    assert all(
        (r.calls.counts, r.calls.failures) == (result.calls.counts, result.calls.failures) for r in results
    )
    assert (sizes[0] < sizes[1]) == program_is_smaller, sizes


def test_compare_modes_refuses_writes_unless_they_are_a_dry_run():
    shop, model = Shop(), model_for(writes)
    with pytest.raises(UsageError, match=r"these tools write: refund\. Pass"):
        compare_modes("Do it.", shop.tools, client=model.client(), permissions=Permissions(allow=["refund"]))
    assert model.requests == []
    options = {"client": model.client(), "backend": "local", "permissions": Permissions(dry_run=True)}
    comparison = compare_modes("Do it.", shop.tools, **options)
    assert [result.calls.dry_run for result in comparison.results.values()] == [
        2,
        2,
        2,
    ] and shop.refunded == []
    assert re.search(r"classic, one per turn +done +4 +3 ", str(comparison)) and "Dry run" in str(comparison)


def test_the_audits_requests_are_twenty_times_smaller_as_a_program(monkeypatch):
    monkeypatch.syspath_prepend(AUDIT.parent)
    audit = runpy.run_path(str(AUDIT))
    model = ScriptedModel(audit["script"])
    comparison = compare_modes(audit["TASK"], audit["TOOLS"], client=model.client(), backend="local")
    excess = {
        employee.id: -audit["get_travel_budget_cents"](employee.id)
        + sum(
            line.amount_cents
            for line in audit["get_expenses"](employee.id, "Q3")
            if line.category == "travel" and line.status == "approved"
        )
        for employee in audit["get_team"]()
    }
    expected = "; ".join(f"{id} by ${cents / 100:,.2f}" for id, cents in excess.items() if cents > 0)
    assert expected and {r.answer for r in comparison.results.values()} == {f"Over budget: {expected}"}
    as_program, as_parallel = model.requests[:2], model.requests[2:5]
    assert [result.rounds for result in comparison.results.values()] == [2, 3, 42]
    assert sum(request.size for request in as_parallel) >= 20 * sum(request.size for request in as_program)
    assert "receipts/" not in str(as_program[-1].body)
