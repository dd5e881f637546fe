from dataclasses import dataclass
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from tests.agent.shop import add, agent_for, classic, run, sent
from toolscript import tool
from toolscript.testing import ScriptedModel, call, program

other = tool(lambda: 1, name="other")


class Invoice(BaseModel):
    number: str
    due: date


@dataclass
class Row:
    id: int
    label: str


INVOICE = Invoice(number="A1", due=date(2027, 1, 31))


@pytest.mark.parametrize(
    ("choice", "forced"), [("any", {"type": "any"}), ("add", {"type": "tool", "name": "add"})]
)
def test_a_choice_is_forced_for_the_first_round_only(choice, forced):
    _, requests = classic([call("add", a=1, b=1), "Two."], tool_choice=choice, model="claude-sonnet-4-6")
    assert [request.body.get("tool_choice") for request in requests] == [forced, None]


@pytest.mark.parametrize(
    "options", [{}, {"model": "claude-haiku-4-5", "model_options": {"thinking": {"type": "enabled"}}}]
)
def test_where_forcing_is_rejected_the_model_is_told_and_held_to_it(options):
    script = ["No need.", call("other"), call("add", a=1, b=1), "Two."]
    result, requests = classic(script, [add, other], tool_choice="add", **options)
    assert "must call add" in requests[0].text and "must call add" in requests[1].text
    assert (result.answer, result.calls.counts) == ("Two.", {"add": 1})


def test_a_chosen_tool_is_verified_inside_programs():
    result, requests = run([program("1"), "Done.", program("await add(1, 1)"), "Two."], tool_choice="add")
    assert result.answer == "Two." and "add from a program" in requests[2].text


def test_an_output_does_not_end_a_task_before_its_chosen_tool_has_run():
    script = [program("finish(0)"), program("finish(await add(1, 1))")]
    assert run(script, tool_choice="add", output_type=int)[0].output == 2


def test_with_choice_none_no_call_of_the_first_reply_runs():
    result, requests = classic([call("add", a=1, b=1), "Two."], tool_choice="none")
    assert [request.may_call for request in requests] == [False, True] and result.calls.total == 0


def test_finish_returns_20000_rows_that_never_pass_through_context():
    bad = "finish([{'id': 'secret-' + 'id', 'label': 'x'}])"
    good = "import pandas as pd\nfinish(pd.DataFrame({'id': range(20_000), 'label': 'hid' + 'den'}))"
    result, requests = run([program(bad), program(good)], output_type=list[Row])
    assert result.stop_reason == "done" and result.output == [Row(n, "hidden") for n in range(20_000)]
    assert "0.id" in requests[1].last_result and "secret-id" not in sent(requests)
    assert "hidden" not in str(result.messages)


def test_classic_mode_takes_the_output_from_a_tool_and_reports_what_is_wrong():
    script = [call("finish", number="A1", due="soon"), call("finish", number="A1", due="2027-01-31")]
    result, requests = classic(script, output_type=Invoice)
    assert (result.stop_reason, result.output) == ("done", INVOICE) and "due:" in requests[1].last_result
    assert classic([call("finish", value=[{"id": 1, "label": "a"}])], output_type=list[Row])[0].output == [
        Row(1, "a")
    ]


@pytest.mark.parametrize("mode", ["program", "classic"])
def test_plain_extraction_needs_no_tools_and_prose_is_not_done(mode):
    script = ["It is invoice A1.", f"```json\n{INVOICE.model_dump_json()}\n```"]
    result, _ = run(script, [], mode=mode, output_type=Invoice)
    assert (result.stop_reason, result.output, result.rounds) == ("done", INVOICE, 2)


def test_a_task_with_no_valid_output_is_never_done():
    result, _ = classic(lambda request: "I refuse to use JSON.", output_type=Invoice, max_rounds=2)
    assert (result.stop_reason, result.output) == ("max_rounds", None)


def test_each_task_of_a_conversation_has_its_own_output_type():
    script = [call("finish", value=7), INVOICE.model_dump_json(), call("finish", value=8), "Plain."]
    model = ScriptedModel(script)
    with agent_for(model, mode="classic") as agent:
        outputs = [agent.run("Go.", output_type=kind).output for kind in (int, Invoice, None)]
    assert outputs == [7, INVOICE, None] and '"due"' in model.requests[1].text
    assert model.requests[0].body["tools"] == model.requests[-1].body["tools"]


def test_a_recursive_output_type_with_keywords_of_its_own_makes_a_valid_tool():
    class Leaf(BaseModel):
        kind: Literal["leaf"]

    class Branch(BaseModel):
        kind: Literal["branch"]
        child: "Leaf | Branch" = Field(discriminator="kind", json_schema_extra={"x-order": 1})

    tree = {"kind": "branch", "child": {"kind": "leaf"}}
    assert classic([call("finish", value=tree)], output_type=Branch)[0].output == Branch(**tree)
