import json
import re
import threading

import pytest

from tests.agent.shop import add, agent_for, classic, picture, run
from toolscript import Image, Tool, tool
from toolscript.testing import Reply, ScriptedModel, call

WEB_SEARCH = {"type": "web_search_20260318", "name": "web_search"}
SEARCHING = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "rates"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}


def last_results(request):
    return request.body["messages"][-1]["content"]


def test_parallel_calls_run_together_and_are_answered_in_order():
    together = threading.Barrier(3)

    @tool(effect="read")
    def meet(number: int) -> int:
        together.wait(10)
        return number

    _, requests = classic([[call("meet", number=n) for n in range(3)], "Met."], [meet])
    assert [result.text for result in requests[-1].results] == ["0", "1", "2"]


def test_one_tool_per_turn_holds_even_if_the_model_sends_two():
    result, requests = classic([[call("add", a=1, b=1), call("add", a=2, b=2)], "Ok."], parallel_calls=False)
    assert not requests[0].parallel and result.calls.total == 1
    assert "one tool per turn" in requests[-1].last_result


def test_failures_go_back_as_errors():
    def broken() -> int:
        raise Exception

    _, requests = classic([[call("broken"), call("add", a="x", b=1), call("absent")], "Oh."], [add, broken])
    assert [result.is_error for result in requests[-1].results] == [True] * 3


def test_a_large_result_is_paged_and_nothing_is_lost():
    text = "".join(f"{n}é漢 " for n in range(40_000))

    def script(request):
        if not request.results:
            return call("dump")
        more = re.search(r"call (\w+) with (\{.*\})\.\]$", request.last_result)
        return call(more[1], **json.loads(more[2])) if more else "Read."

    _, requests = classic(script, [tool(lambda: text, name="dump")])
    pages = [result.text.split("\n[Shown")[0] for result in requests[-1].results]
    assert "".join(pages) == text and len(pages) == 5 and max(len(page.encode()) for page in pages) <= 100_000


def test_a_users_tool_keeps_a_name_that_the_agent_would_use():
    names = ["read_result", "run_python", "docs.find"]
    tools = [tool(lambda name=name: name, name=name) for name in names]
    _, requests = classic([lambda request: [call(name) for name in request.tool_names[:3]], "Ok."], tools)
    assert [result.text for result in requests[-1].results] == names and len(requests[0].tool_names) == 4


def test_callers_decides_where_a_tool_is_offered():
    tools = [add, *(tool(lambda: 1, name=f"for_{who}", callers=who) for who in ("program", "direct", "both"))]
    script = [[call("for_direct"), call("for_program")], "Ok."]
    for mode, offered in [
        ("program", ["run_python", "for_direct", "for_both", "read_result"]),
        ("classic", ["add", "for_direct", "for_both", "read_result"]),
    ]:
        _, requests = run(script, tools, mode=mode)
        assert requests[0].tool_names == offered
        assert [result.is_error for result in requests[-1].results] == [False, True]


def test_program_mode_refuses_a_direct_call_of_a_tool_that_it_did_not_offer():
    result, requests = run([call("add", a=1, b=1), "Ok."])
    assert result.calls.total == 0 and "from a program" in requests[-1].last_result


def test_a_strict_tool_is_declared_strict():
    _, [request] = classic(["Ok."], [tool(add, strict=True)])
    assert request.body["tools"][0]["strict"] is True


def test_a_paused_server_tool_is_sent_back_with_its_container():
    script = [Reply(SEARCHING, stop_reason="pause_turn", container="box_1"), [FOUND, "It is ", "1.1."]]
    result, requests = classic(script, [WEB_SEARCH])
    assert requests[0].body["tools"] == [WEB_SEARCH] and result.answer == "It is 1.1."
    assert (
        requests[1].body["container"] == "box_1"
        and requests[1].body["messages"][-1]["content"][-1] == SEARCHING
    )


@pytest.mark.parametrize(
    "pending", [Reply(SEARCHING, stop_reason="pause_turn"), [SEARCHING, call("add", a=1, b=1)]]
)
def test_a_pending_server_tool_survives_a_limit_and_a_new_task(pending):
    model = ScriptedModel([pending, Reply([], stop_reason="refusal"), "Next."])
    with agent_for(model, [add, WEB_SEARCH], mode="classic", max_rounds=1) as agent:
        assert [agent.run(task).stop_reason for task in ("First.", "Second.")] == ["max_rounds", "done"]
    assert model.rejections == [] and "First." in model.requests[-1].text


def test_a_client_run_tool_type_is_declared_as_it_is():
    definition = {"type": "memory_20250818", "name": "memory"}
    memory = Tool(definition=definition, function=lambda **given: f"{given['command']} {given['path']}")
    _, requests = run([call("memory", command="view", path="/memories"), "Empty."], [memory])
    assert definition in requests[0].body["tools"] and requests[1].last_result == "view /memories"


def test_toolset_steps_run_in_order_and_stop_at_a_failure():
    steps = []

    def computer(action, **arguments):
        steps.append(action)
        return Image(picture(4, 4)) if action == "screenshot" else 1 / 0

    reply = [call(step) | {"toolset_name": "computer"} for step in ("screenshot", "left_click", "type")]
    _, requests = classic(
        [reply, "Ok."], [Tool(definition={"type": "computer_toolset_20260801"}, function=computer)]
    )
    results = last_results(requests[-1])
    assert steps == ["screenshot", "left_click"] and results[0]["content"][0]["type"] == "image"
    assert [(r["toolset_name"], "is_error" in r) for r in results] == [
        ("computer", f) for f in (False, True, True)
    ]


def test_past_the_budget_classic_mode_finds_tools_by_search():
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    tools = [
        Tool(
            name=f"get_{n}",
            description=f"Fetch a record of kind {n}.",
            input_schema=schema,
            function=lambda id: id,
        )
        for n in range(600)
    ]
    tools.append(tool(lambda: "Rain.", name="weather.forecast", description="Tomorrow's weather."))

    def use_first_match(request):
        return call(last_results(request)[0]["content"][0]["tool_name"])

    result, requests = classic([call("search_tools", query="weather"), use_first_match, "Wet."], tools)
    assert requests[-1].last_result == "Rain." and result.usage.prompt_tokens < 3000
    assert requests[0].body["tools"] == requests[-1].body["tools"]
