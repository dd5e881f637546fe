import itertools
import json

import pytest
from pydantic import TypeAdapter

from tests.agent.shop import add, agent_for, classic, run, sent
from toolscript import ModelError, Permissions, UsageError, run_program_task, tool
from toolscript.agent.conversation import Conversation
from toolscript.agent.options import Budget
from toolscript.agent.task import Progress
from toolscript.events import ResponseFinished
from toolscript.testing import HttpError, Reply, ScriptedModel, call, program


def keeps_adding():
    numbers = itertools.count()
    return lambda request: call("add", a=next(numbers), b=1) if request.may_call else "So far, so good."


def test_the_main_job_sends_the_model_only_what_was_printed(backend, tmp_path):
    def get_rows() -> list[dict]:
        return [{"note": "private-note", "amount": n} for n in range(1000)]

    (tmp_path / "rates.csv").write_text("name,rate\nprivate-name,2\n")
    code = (
        "total = sum(row['amount'] for row in await get_rows()) * int(read_table('rates.csv').rate[0])\n"
        "open('total.txt', 'w').write(str(total))\nprint(total)"
    )
    script = [program(code), lambda request: request.last_result]
    result, requests = run(script, [get_rows], backend=backend, files=["rates.csv"], output_dir="out")
    assert "999000" in result.answer and (tmp_path / "out/total.txt").read_text() == "999000"
    assert (result.stop_reason, result.mode, result.backend, result.rounds) == ("done", "program", backend, 2)
    assert [path.name for path in result.files] == ["total.txt"] and result.calls.counts == {"get_rows": 1}
    assert "rates.csv" in requests[0].text and "private" not in sent(requests)


def test_the_first_request_is_plain_and_its_fixed_prompt_is_short():
    _, [request] = run(["Hello."], [])
    assert request.body.keys() == {
        "model",
        "max_tokens",
        "system",
        "tools",
        "messages",
        "stream",
        "cache_control",
    }
    assert request.tool_names == ["run_python"]
    _, [with_stub] = run(["Hello."], [add])
    fixed = with_stub.body["system"][0]["text"] + with_stub.body["tools"][0]["description"]
    assert len(fixed[: fixed.rindex("async def add")]) < 4000


def test_an_agent_keeps_its_conversation_and_variables():
    model = ScriptedModel([program("x = await add(20, 1)"), "Kept.", program("print(x * 2)"), "Doubled."])
    with agent_for(model) as agent:
        agent.run("Keep a number.")
        second = agent.run("Double it.")
    assert second.programs[0].stdout == "42\n" and (second.rounds, second.calls.total) == (2, 0)
    assert len(second.messages) == 8 and "Keep a number." in sent(model.requests[-1:])
    with pytest.raises(UsageError, match="closed"):
        agent.run("More.")


def test_each_request_of_ten_rounds_extends_the_last_and_reads_it_from_the_cache():
    result, requests = classic([*(call("add", a=n, b=1) for n in range(9)), "Done."], system="Rule. " * 900)
    assert len(requests) == result.rounds == 10
    for earlier, later in itertools.pairwise(request.body for request in requests):
        shared = later | {"messages": later["messages"][: len(earlier["messages"])]}
        assert json.dumps(shared) == json.dumps(earlier)
    assert result.metrics.cache_hit_rate > 0.85


def test_the_cache_survives_a_round_of_many_calls():
    many = [call("add", a=n, b=1) for n in range(40)]
    result, _ = classic([many, "Done."], task="Long task. " * 900)
    assert result.usage.cache_read_tokens > 2000


def test_cost_follows_the_list_price_and_an_unknown_price_is_none():
    result, _ = classic([call("add", a=1, b=1), "Two."], system="Rule. " * 900)
    used = result.usage
    dollars = used.cache_write_tokens * 2.5 + used.cache_read_tokens * 0.1 + used.output_tokens * 10
    assert used.cache_read_tokens > 0 and used.cost == pytest.approx((dollars + used.input_tokens * 2) / 1e6)
    assert classic(["Hi."], model="claude-opus-9")[0].usage.cost is None


def test_at_max_rounds_the_model_is_asked_for_its_best_answer_and_tools_go_off_if_it_calls_one():
    result, requests = classic(keeps_adding(), max_rounds=3)
    assert [request.may_call for request in requests] == [True, True, True, True, False]
    assert (result.stop_reason, result.answer, result.calls.total) == ("max_rounds", "So far, so good.", 3)
    assert str(result) == "So far, so good.\n[Not finished: max_rounds.]"


@pytest.mark.parametrize("parallel_calls", [True, False])
def test_the_requests_for_a_summary_and_a_last_answer_read_the_history_from_the_cache(parallel_calls):
    def get_page(number: int) -> str:
        return "word " * 16_000

    def script(request):
        return "So far." if request.results and request.text else call("get_page", number=next(numbers))

    numbers, options = itertools.count(), {"model": "claude-haiku-4-5", "parallel_calls": parallel_calls}
    result, _ = classic(script, [get_page], max_rounds=12, **options)
    replies = [event for event in result.events if isinstance(event, ResponseFinished)]
    pairs = [
        (before, reply) for before, reply in itertools.pairwise(replies) if reply.stop_reason == "end_turn"
    ]
    assert len(pairs) == 2 and result.answer == "So far."
    for before, reply in pairs:
        assert reply.cache_read_tokens == before.cache_read_tokens + before.cache_write_tokens > 0


@pytest.mark.parametrize(
    "arguments", ['{"a": NaN, "b": 1}', '{"a": 1, "b": 1', "{'a': 1}", '{"a": "x\ny"}', "[1]"]
)
def test_a_call_whose_json_is_invalid_runs_nothing_and_the_model_is_told(arguments):
    reply = [call("add", a=1, b=1), call("add") | {"input": arguments}]
    result, requests = classic([reply, call("add", a=2, b=2), "Four."])
    assert "arguments for add were not a valid JSON object" in requests[1].text
    assert (result.answer, result.calls.total) == ("Four.", 1)
    with pytest.raises(ModelError, match="'add' were not valid JSON"):
        classic(lambda request: reply)


def test_a_call_in_the_last_answer_does_not_run():
    result, _ = classic([call("add", a=n, b=1) for n in range(3)], max_rounds=1)
    assert result.calls.total == 1 and result.messages[-1]["role"] == "user"


def test_max_cost_stops_a_task_and_a_shared_budget_stops_the_next():
    result, requests = classic(keeps_adding(), max_cost=0.003)
    assert result.stop_reason == "max_cost" and 1 < len(requests) < 10 and not requests[-1].may_call
    budget = Budget(0.003)
    first, _ = classic(keeps_adding(), max_cost=budget)
    second, requests = classic(keeps_adding(), max_cost=budget)
    assert budget.spent == pytest.approx(first.usage.cost) and (second.stop_reason, requests) == (
        "max_cost",
        [],
    )


@pytest.mark.parametrize("cycle", [[1], [1, 2]])
def test_a_model_that_repeats_itself_is_told_and_then_stopped(cycle):
    numbers = itertools.cycle(cycle)
    result, requests = classic(lambda r: call("add", a=next(numbers), b=1) if r.may_call else "Stuck.")
    assert (result.stop_reason, result.answer) == ("loop", "Stuck.")
    assert ["You are repeating" in request.text for request in requests[-5:-1]] == [False, True, True, False]


def test_a_repeated_program_is_a_loop_but_repeats_inside_one_and_polling_are_not():
    ticks = itertools.count()

    def poll() -> int:
        return next(ticks)

    assert classic([call("poll")] * 8 + ["Ready."], [poll])[0].stop_reason == "done"
    model = ScriptedModel([program("for _ in range(50): await add(1, 1)"), "Done."] + [program("1")] * 7)
    with agent_for(model) as agent:
        assert [agent.run(task).stop_reason for task in ("First.", "Second.")] == ["done", "loop"]


@pytest.mark.parametrize("ending", [{"fault": "eof"}, {"fault": "drop"}, {"fault": "error"}])
def test_a_broken_reply_runs_nothing_and_is_asked_again(ending):
    broken = Reply([call("add", a=1, b=1), call("add", a=2, b=2)], **ending)
    result, requests = classic([broken, "Fine."])
    assert (result.answer, result.calls.total, result.rounds) == ("Fine.", 0, 1)
    assert requests[0].body == requests[1].body
    with pytest.raises(ModelError, match=r"again later|connection to the API failed") as failure:
        classic([broken] * 4)
    assert failure.value.result.calls.total == 0 and failure.value.result.usage.prompt_tokens > 0


@pytest.mark.parametrize("stop_reason", ["schema_enforcement_failed", "a_new_reason"])
def test_a_reply_with_a_doubtful_stop_reason_runs_nothing(stop_reason):
    result, _ = classic([Reply(call("add", a=1, b=1), stop_reason=stop_reason), "Fine."])
    assert (result.answer, result.calls.total) == ("Fine.", 0)


def test_max_tokens_is_raised_within_a_bound_but_never_past_the_users_own():
    cut = Reply(["Half an", call("add", a=1, b=1)], stop_reason="max_tokens")
    result, requests = classic([cut] * 3)
    assert [request.body["max_tokens"] for request in requests] == [16_000, 32_000, 64_000]
    assert (result.stop_reason, result.answer, result.calls.total) == ("max_tokens", "Half an", 0)
    result, requests = classic([Reply("Half", stop_reason="max_tokens")], model_options={"max_tokens": 5})
    assert (result.stop_reason, requests[0].body["max_tokens"]) == ("max_tokens", 5)


def test_a_refusal_is_discarded_and_the_agent_goes_on():
    model = ScriptedModel([Reply(["Sure", call("add", a=1, b=1)], stop_reason="refusal"), [], "Yes."])
    with agent_for(model, mode="classic") as agent:
        refused, empty, last = (agent.run(task) for task in ("One.", "Two.", "Three."))
    assert (refused.stop_reason, refused.answer, refused.calls.total) == ("refusal", "", 0)
    assert (empty.stop_reason, last.answer) == ("done", "Yes.") and "Sure" not in sent(model.requests)


def test_an_api_error_carries_the_partial_result():
    with pytest.raises(ModelError, match="HTTP 529") as failure:
        classic([call("add", a=1, b=1), *[HttpError(529)] * 21])
    partial = failure.value.result
    assert (partial.stop_reason, partial.rounds, partial.calls.total) == ("error", 1, 1)


def test_odd_programs_and_text_still_make_valid_requests():
    programs = ["raise Exception()", "x = 1", r"print('\ud800')", "   "]
    script = [*map(program, programs), call("run_python"), [" ", call("nonesuch")], "Bad \udc80 text"]
    result, requests = run(script, task="Bad \ud800 task", system="Bad \udfff system")
    assert [found.is_error for found in requests[-1].results] == [True, False, False, False, True, True]
    assert result.answer == r"Bad \udc80 text"


def test_a_dry_run_is_said_in_the_result(caplog):
    made = []
    send = tool(lambda to: made.append(to), name="send", effect="write")
    result, requests = classic([call("send", to="x"), "Sent."], [send], permissions=Permissions(dry_run=True))
    assert made == [] and result.dry_run and "Dry run" in requests[-1].last_result
    assert str(result) == "Sent.\n[Dry run. Writes recorded and not made: 1.]"
    assert "Begin your answer by saying so" in requests[0].text and "Dry run" in caplog.text


def test_a_tasks_state_is_json_data(monkeypatch):
    from toolscript.agent import runner

    tasks, run_loop = [], runner.run_loop
    monkeypatch.setattr(runner, "run_loop", lambda task: tasks.append(task) or run_loop(task))
    classic([call("add", a=1, b=1), "Two."])
    state, adapter = (tasks[0].progress, tasks[0].conversation), TypeAdapter(tuple[Progress, Conversation])
    assert adapter.validate_json(adapter.dump_json(state)) == state and state[0].rounds == 2


def test_a_result_makes_a_report_and_a_notebook_view(tmp_path):
    result, _ = classic([call("add", a=1, b=1), "The sum is <b>two</b>."])
    for page in (result.save_report(tmp_path / "run.html").read_text(), result._repr_html_()):
        assert "The sum is &lt;b&gt;two" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_round": 3}, "Did you mean 'max_rounds'"),
        ({"temperature": 0}, "model_options"),
        ({"mode": "fast"}, "mode must be"),
        ({"max_rounds": 0}, "max_rounds must be"),
        ({"max_cost": float("nan")}, "max_cost must be"),
        ({"max_cost": 1, "model": "claude-opus-9"}, "no price is known"),
        ({"client": "key"}, "client must be"),
        ({"model_options": {"tools": []}}, "can't hold 'tools'"),
        ({"tool_choice": "subtract"}, "matches no tool"),
        ({"output_type": ScriptedModel}, "output_type can't be"),
        ({"files": ["absent.csv"]}, "does not exist"),
        ({"files": [__file__], "mode": "classic"}, "classic mode has none"),
        ({"task": " "}, "A task is text"),
    ],
)
def test_a_bad_option_is_a_clear_error_before_any_request(options, message):
    model = ScriptedModel([])
    with pytest.raises(UsageError, match=message):
        run_program_task(
            **{"task": "Go.", "tools": [add], "client": model.client(), "backend": "local"} | options
        )
    assert model.requests == []


def test_an_answer_given_beside_the_last_call_outlasts_an_empty_ending():
    result, _ = classic([["It is two.", call("add", a=1, b=1)], []])
    assert (result.answer, result.stop_reason) == ("It is two.", "done")
