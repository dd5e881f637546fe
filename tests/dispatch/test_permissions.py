import asyncio

import pytest

from toolscript import Permissions, Rule, Sandbox, UsageError, tool
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.tools.catalog import Catalog


class Bank:
    def __init__(self):
        self.done = []
        self.asked = []
        self.tools = [tool(effect="write")(self._pay()), tool(effect="destructive")(self._erase())]

    def _pay(self):
        def pay(n: int) -> int:
            self.done.append(n)
            return n

        return pay

    def _erase(self):
        async def erase(n: int) -> None:
            self.done.append(-n)

        return erase

    def answering(self, answer):
        def approve(requests):
            self.asked.append([request.arguments["n"] for request in requests])
            return answer(requests) if callable(answer) else answer

        return Permissions(approve=approve)

    def directly(self, permissions, *rounds):
        dispatcher = Dispatcher(Catalog(self.tools), permissions)
        dispatcher.open()
        calls = [[(name, {"n": n}) for name, n in calls] for calls in rounds]
        return [outcome for each in calls for outcome in asyncio.run(dispatcher.call_directly(each))]

    def run(self, permissions, code):
        with Sandbox(self.tools, backend="local", permissions=permissions) as box:
            return box.run(code)


@pytest.fixture
def bank():
    return Bank()


@pytest.mark.parametrize(
    "code",
    [
        "await pay.map(range(200))",
        "raise (await pay.map(range(200), return_exceptions=True))[0]",
        "raise (await asyncio.gather(*map(pay, range(200)), return_exceptions=True))[0]",
    ],
)
def test_200_writes_ask_once_and_the_approved_run_in_order(bank, code):
    run = bank.run(bank.answering(lambda requests: [r.arguments["n"] % 10 > 0 for r in requests]), code)
    assert bank.asked == [list(range(200))]
    assert bank.done == [n for n in range(200) if n % 10]
    assert "declined" in run.error.message and "20 denied" in run.summary


def test_one_bad_row_keeps_all_from_running(bank):
    run = bank.run(bank.answering(True), "await pay.map([*range(3000), 'x'])")
    assert "row 3000" in run.error.message
    assert bank.done == bank.asked == []


def test_with_nobody_to_ask_the_error_says_how_to_allow(bank):
    assert "Permissions(allow=['pay'])" in bank.directly(None, [("pay", 1)])[0].error
    assert bank.done == []


def test_always_never_covers_a_destructive_tool(bank):
    bank.directly(bank.answering("always"), [("pay", 1), ("erase", 2)], [("pay", 3), ("erase", 4)])
    assert (bank.asked, sorted(bank.done)) == ([[1, 2], [4]], [-4, -2, 1, 3])


@pytest.mark.parametrize("answer", [False, None, 1, "yes", [True], [], lambda requests: 1 / 0])
def test_anything_else_denies(bank, answer):
    outcomes = bank.directly(bank.answering(answer), [("pay", 1), ("pay", 2)])
    assert all("Denied" in outcome.error for outcome in outcomes)
    assert bank.done == []


def test_an_async_approver(bank):
    async def approve(requests):
        return requests[0].effect == "write"

    bank.directly(Permissions(approve=approve), [("pay", 1)])
    assert bank.done == [1]


def test_deny_wins_and_a_rule_that_raises_lets_nothing_through(bank):
    permissions = Permissions(
        allow=["p*", Rule("erase", when=lambda arguments: 1 / 0)],
        deny=[Rule("pay", when=lambda arguments: 10 / arguments["n"] < 2)],
    )
    bank.directly(permissions, [("pay", "1"), ("pay", 9), ("pay", 0), ("erase", 1)])
    assert bank.done == [1]


def test_an_allowed_write_keeps_its_place_behind_one_that_asks(bank):
    bank.directly(
        Permissions(allow=[Rule("pay", when=lambda arguments: arguments["n"] < 5)], approve=lambda _: True),
        [("pay", 9), ("pay", 1)],
    )
    assert bank.done == [9, 1]


def test_a_rule_must_match_a_tool(bank):
    with pytest.raises(UsageError, match="'pya' matches no tool"):
        bank.directly(Permissions(deny=["pya"]))


def test_a_dry_run_records_and_runs_nothing(bank):
    run = bank.run(Permissions(dry_run=True), "print((await pay.again(1))['dry_run']); await erase(2)")
    assert (bank.done, run.stdout, run.calls.dry_run) == ([], "True\n", 2)
    assert "dry run" in run.summary
    bank.tools.append(tool(name="unsure")(lambda: None))
    with pytest.raises(UsageError, match="unsure"):
        bank.directly(Permissions(dry_run=True))


def test_a_deny_rule_follows_a_tool_that_was_renamed_for_a_clash(bank):
    class Source:
        name, listed = "other", bank.tools[:1]
        open = close = staticmethod(lambda: None)

        def tools(self):
            return self.listed

    bank.tools.append(Source())
    (outcome,) = bank.directly(Permissions(allow="*", deny="pay"), [("other_pay", 1)])
    assert "permission rules" in outcome.error


@pytest.mark.filterwarnings("ignore:coroutine")
def test_a_rule_that_must_be_awaited_allows_nothing(bank):
    async def never(arguments):
        return False

    with pytest.raises(UsageError, match="plain function"):
        Rule("pay", when=never)
    rule = Rule("pay", when=lambda arguments: never(arguments))
    assert "Denied" in bank.directly(Permissions(allow=[rule]), [("pay", 1)])[0].error
    assert bank.done == []


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
def test_an_approver_that_is_cancelled_or_exits_denies(bank, error):
    async def approve(requests):
        raise error

    assert "the approver failed" in bank.directly(Permissions(approve=approve), [("pay", 1)])[0].error
    assert bank.done == []
