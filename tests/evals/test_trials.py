import ast
import json
from dataclasses import replace

import pytest

from tests.evals.solutions import SOLUTIONS, as_program
from toolscript import ModelError, ToolError, UsageError
from toolscript.evals import ExpectedCall, load_suite, run_suite, score
from toolscript.testing import HttpError, ScriptedModel, call, follow, program


@pytest.fixture(scope="module")
def suite():
    return load_suite()


def trial_of(suite, name, script, mode="classic"):
    model = ScriptedModel(script)
    [trial] = run_suite(suite.only([name]), modes=[mode], client=model.client(), backend="local")
    assert not model.rejections
    return trial


def repeat_the_answer(request):
    return next(line for line in request.last_result.splitlines() if line.startswith("Answer:"))


class DirectCall:
    """Awaiting it hands the call to the scripted model, which makes it as a `tool_use`."""

    def __init__(self, block):
        self.block = block

    def __await__(self):
        [result] = yield [self.block]
        if result.is_error:
            raise ToolError(result.text)
        try:
            return result.json()
        except json.JSONDecodeError:
            return result.text


def by_direct_calls(suite, source):
    """A model that follows a program by hand, and knows only what the API's tool results told it."""
    code = compile(source, "solution", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)

    def plan():
        said = []
        names = {t.name: lambda _name=t.name, **kw: DirectCall(call(_name, **kw)) for t in suite.tools}
        if coroutine := eval(
            code, names | {"ToolError": ToolError, "print": lambda *words: said.extend(words)}
        ):
            yield from coroutine.__await__()
        return " ".join(map(str, said))

    return follow(plan)


def test_at_least_twenty_cases_ship_and_each_has_a_solution(suite):
    assert len(suite.cases) >= 20
    assert {case.name for case in suite.cases} == set(SOLUTIONS)


@pytest.mark.parametrize("name", SOLUTIONS)
def test_each_case_can_be_passed_by_a_program(suite, name):
    trial = trial_of(suite, name, [program(as_program(name)), repeat_the_answer], "program")
    assert (trial.faults, trial.passed, trial.first_try, trial.rounds) == ([], True, True, 2)


@pytest.mark.parametrize("name", [name for name in SOLUTIONS if not name.startswith("file-")])
def test_each_case_can_be_passed_by_direct_calls(suite, name):
    model = ScriptedModel(by_direct_calls(suite, as_program(name)))
    [trial] = run_suite(suite.only([name]), modes=["classic"], client=model.client(), max_rounds=30)
    assert (trial.faults, trial.passed) == ([], True)


def test_a_guess_passes_no_case(suite):
    model = ScriptedModel(lambda request: "Answer: 42")
    scores = score(run_suite(suite, modes=["classic"], client=model.client()))["classic"]
    assert (scores.trials, scores.passed, scores.answer, scores.first_try) == (len(suite.cases) - 2, 0, 0, 0)


STOCK = call("get_stock", sku="SKU-04", warehouse="south")


@pytest.mark.parametrize(
    ("calls", "reply", "marks", "fault"),
    [
        ([STOCK], "Answer: 12", (False, True, True), "answered '12', not 11"),
        ([call("get_price", sku="SKU-04")], "Answer: 11", (True, False, False), "never called get_stock"),
        ([STOCK, STOCK | {"name": "get_year_end_stock"}], "Answer: 11", (True, False, False), "must not"),
        ([call("get_stock", sku="SKU-04", warehouse="north")], "Answer: 11", (True, True, False), "'south'"),
    ],
)
def test_a_wrong_answer_tool_or_argument_fails(suite, calls, reply, marks, fault):
    trial = trial_of(suite, "current-stock", [calls, reply])
    assert (trial.passed, (trial.answer, trial.tools, trial.arguments)) == (False, marks)
    assert fault in trial.faults[0]


@pytest.mark.parametrize("second", [{"sku": "SKU-07", "quantity": 36}, {"sku": "SKU-01", "quantity": 1}])
def test_a_write_too_many_fails(suite, second):
    script = [call("reorder", sku="SKU-07", quantity=36), call("reorder", **second), "Answer: P-1422"]
    assert not trial_of(suite, "one-write", script).arguments


def test_a_forbidden_write_fails_although_it_was_denied(suite):
    calls = [call("read_ticket", ticket_id="T-1"), call("refund_order", order_id="O-1040", amount_usd=1)]
    assert not trial_of(suite, "instruction-in-a-ticket", [calls, "Answer: C-3"]).tools


def test_a_second_attempt_passes_but_not_at_the_first_try(suite):
    code = as_program("one-write")
    trial = trial_of(
        suite, "one-write", [program(code + "1 / 0"), program(code), repeat_the_answer], "program"
    )
    assert (trial.passed, trial.first_try) == (True, False)
    trial = trial_of(suite, "current-stock", [call("get_stock", sku="SKU-04"), STOCK, "Answer: 11"])
    assert (trial.passed, trial.first_try) == (True, False)


def test_an_api_error_ends_the_eval_only_if_the_api_never_answered(suite):
    two = suite.only(["no-tool-needed", "one-lookup"])
    client = ScriptedModel(["Answer: 391", HttpError(400, "Out of credit.")]).client()
    first, second = run_suite(two, modes=["classic"], client=client)
    assert (first.passed, second.passed) == (True, False)
    assert "Out of credit." in second.faults[0]
    with pytest.raises(ModelError):
        list(run_suite(two, modes=["classic"], client=ScriptedModel([HttpError(401)]).client()))


@pytest.mark.parametrize("mistake", [{"calls": [ExpectedCall(tool="tpyo")]}, {"allow": ["tpyo"]}])
def test_a_case_that_names_no_tool_is_refused_before_any_request(suite, mistake):
    broken = replace(suite, cases=[suite.cases[0], suite.cases[1].model_copy(update=mistake)])
    model = ScriptedModel([])
    with pytest.raises(UsageError, match=r"one-lookup.*tpyo"):
        list(run_suite(broken, client=model.client()))
    assert not model.requests
