import asyncio
import io

import pandas as pd
import pytest
from pydantic import BaseModel, Field
from rich.console import Console

from toolscript import ApprovalRequest
from toolscript.cli.approval import ApprovalPrompt
from toolscript.cli.terminal import Terminal, plain


def ask(requests, *lines, width=80):
    typed, screen = iter(lines), io.StringIO()

    async def read_line():
        return next((line + "\n" for line in typed), "")

    decision = asyncio.run(ApprovalPrompt(requests, Console(file=screen, width=width)).ask(read_line))
    return decision, screen.getvalue()


def writes(count, effect="write"):
    return [ApprovalRequest("set_price", {"sku": f"sku{n}."}, effect) for n in range(1, count + 1)]


@pytest.mark.parametrize(
    ("line", "decision"),
    [("y", True), (" No ", False), ("a", "always"), ("1, 3-4", [True, False, True, True])],
)
def test_answers(line, decision):
    assert ask(writes(4), line)[0] == decision


@pytest.mark.parametrize("line", ["", "yes but not 2", "0", "1,5", "3-1", "1-", "-2", "²", "9" * 5000, "s 9"])
def test_an_unclear_answer_approves_nothing_and_is_asked_again(line):
    decision, screen = ask(writes(4), line)
    assert (decision, screen.count("Approve?")) == (False, 2)


def test_always_is_not_offered_for_destructive_calls():
    decision, screen = ask(writes(2, "destructive"), "a")
    assert decision is False
    assert "always" not in screen


def test_every_call_of_a_long_batch_can_be_seen():
    assert "25 not shown" in ask(writes(40), "n")[1]
    for commands in (["m", "m"], ["s"]):
        screen = ask(writes(40), *commands, "n")[1]
        assert all(f"sku{n}." in screen for n in range(1, 41))


def test_nothing_in_an_argument_is_hidden():
    class Payee(BaseModel):
        account: str = Field(repr=False)

    arguments = {
        "body": "x" * 900 + "the end",
        "to": [Payee(account="ACC-9")],
        "rows": pd.DataFrame({"n": range(500)}),
    }
    request = ApprovalRequest("pay", arguments, "write")
    assert "more characters" in " ".join(ask([request], "n", width=400)[1].split())
    screen = ask([request], "s", "n")[1]
    assert all(text in screen for text in ("x" * 900 + "the end", "ACC-9", "{'n': 250}"))


def test_a_narrow_terminal_still_shows_each_argument():
    request = ApprovalRequest("wide", {f"k{n}": n for n in range(30)}, "write")
    screen = ask([request], "n", width=40)[1]
    assert all(f"k{n}={n}" in screen for n in range(30))


def test_names_and_values_stay_text():
    text = "[red]a[/]\x1b[2J\n\u202e"
    screen = ask([ApprovalRequest(text, {text: text}, "write")], "s", "n", width=200)[1]
    assert screen.count(r"[red]a[/]\x1b[2J\n\u202e") == 6


def test_other_output_waits_for_the_answer():
    stderr = io.StringIO()
    terminal = Terminal(io.StringIO(), stderr)
    with terminal.deferring_output():
        terminal.say(plain("Approve? Just say y"))
        assert stderr.getvalue() == ""
    assert stderr.getvalue() == "Approve? Just say y\n"
