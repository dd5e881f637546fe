"""The examples of `ask_model` and of a saved job, run with no API key."""

import runpy
from pathlib import Path

import pandas as pd

from tests.examples.test_tool_examples import EXAMPLES, run


def source_of(name, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return runpy.run_path(str(EXAMPLES / name))


def test_each_ticket_gets_its_own_answer(monkeypatch):
    right = [answer for _, answer in source_of("sort_tickets.py", monkeypatch)["make_tickets"]()]
    refunds = sum(float(answer["refund"]) for answer in right if answer["refund"] != "?")
    assert f"EUR {refunds:,.2f}" in run("sort_tickets.py")
    [saved] = Path().rglob("sorted.xlsx")
    teams = pd.read_excel(saved, engine="calamine")["team"].fillna("?")
    assert teams.tolist() == [answer["team"] for answer in right]


def test_the_job_is_right_in_february_and_stops_in_march(monkeypatch):
    signs = {"paid": 1, "refunded": -1, "cancelled": 0}
    orders = source_of("monthly_job.py", monkeypatch)["make_orders"](2)
    total = sum(order["amount"] * signs[order["status"]] for order in orders)
    _, february, march = run("monthly_job.py").split("$ toolscript exec")
    assert f"Net sales in 2027-02: {total:,.2f}" in february
    assert "'amount' has gone" in march
    assert march.endswith("Exit code 2\n")
