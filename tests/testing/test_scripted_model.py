import asyncio

import anthropic
import pytest

from toolscript.testing import HttpError, Reply, ScriptedModel, call, follow, program

HELLO = [{"role": "user", "content": "Hello"}]
ADD = {"name": "add", "input_schema": {"type": "object"}}


def ask(client, messages=HELLO, **options):
    options = {"model": "claude-sonnet-5-6", "max_tokens": 100} | options
    with client.messages.stream(messages=messages, **options) as stream:
        return stream.get_final_message()


def test_a_list_is_played_in_order_and_then_runs_out():
    model = ScriptedModel([["Adding.", program("print(1)\n" * 50)], lambda request: request.text.upper()])
    first = ask(model.client())
    assert (first.stop_reason, first.content[-1].input) == ("tool_use", {"code": "print(1)\n" * 50})
    assert ask(model.client()).content[-1].text == "HELLO"
    with pytest.raises(anthropic.BadRequestError, match="no more replies"):
        ask(model.client())
    assert [request.body["messages"] for request in model.requests] == [HELLO] * 3


def test_an_async_client_without_streaming():
    client = ScriptedModel(["Hi."]).async_client()
    reply = asyncio.run(client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=HELLO))
    assert reply.content[-1].text == "Hi."


@pytest.fixture(params=["in memory", "on a port"])
def connect(request):
    def client(model):
        if request.param == "in memory":
            return model.client()
        serving = model.serve()
        url = serving.__enter__()
        request.addfinalizer(lambda: serving.__exit__(None, None, None))
        return anthropic.Anthropic(api_key="any", base_url=url)

    return client


def test_each_fault_reaches_the_sdk_as_the_real_one_does(connect):
    faults = [Reply(program("x" * 200), fault=fault) for fault in ("eof", "drop", "error")]
    cut = Reply(program("x" * 200), stop_reason="max_tokens")
    client = connect(ScriptedModel([*faults, cut, HttpError(429), HttpError(529), "At last."]))
    assert ask(client).stop_reason is None
    with pytest.raises(anthropic.APIConnectionError):
        ask(client)
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        ask(client)
    assert ask(client).content[-1].input == {}
    assert ask(client).content[-1].text == "At last."


def test_an_error_in_the_script_is_named():
    with pytest.raises(anthropic.BadRequestError, match="ZeroDivisionError"):
        ask(ScriptedModel(lambda request: 1 / 0).client())


@pytest.mark.parametrize(
    "change",
    [{"system": "New."}, {"tools": [ADD]}, {"opening": "Goodbye"}],
)
def test_thinking_is_bound_to_all_that_came_before(change):
    client = ScriptedModel(lambda request: "Hi.").client()
    later = [ask(client).to_param(), {"role": "user", "content": "More"}]
    assert ask(client, HELLO + later).stop_reason == "end_turn"
    change = dict(change)
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        ask(client, [{"role": "user", "content": change.pop("opening", "Hello")}, *later], **change)


def test_the_oldest_or_newest_thinking_may_be_dropped_but_none_from_between():
    client, messages = ScriptedModel(lambda request: "Hi.").client(), list(HELLO)
    for _ in range(3):
        messages += [ask(client, messages).to_param(), *HELLO]

    def without_thinking(index):
        return [*messages[:index], {"role": "assistant", "content": "Hi."}, *messages[index + 1 :]]

    assert [ask(client, without_thinking(index)).stop_reason for index in (1, 5)] == ["end_turn"] * 2
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        ask(client, without_thinking(3))


def test_a_marked_prefix_is_read_from_the_cache_within_twenty_blocks():
    client = ScriptedModel(lambda request: "Hi.").client()

    def usage(blocks, system="word " * 2000):
        messages = [{"role": "user", "content": [{"type": "text", "text": "more"}] * blocks}]
        return ask(client, messages, system=system, cache_control={"type": "ephemeral"}).usage

    first = usage(1)
    assert first.cache_creation_input_tokens > 2000 and first.cache_read_input_tokens == 0
    assert usage(10).cache_read_input_tokens == first.cache_creation_input_tokens
    assert usage(40).cache_read_input_tokens == 0
    assert usage(1, system="short").cache_creation_input_tokens == 0


@pytest.mark.parametrize(("one_per_turn", "requests"), [(False, 2), (True, 3)])
def test_a_plan_is_followed_together_or_one_call_per_turn(one_per_turn, requests):
    def plan():
        results = yield [call("add", a=1), call("add", a=2)]
        return sum(result.json() for result in results)

    model, messages = ScriptedModel(follow(plan)), list(HELLO)
    options = {"tools": [ADD], "tool_choice": {"type": "auto", "disable_parallel_tool_use": one_per_turn}}
    while (reply := ask(model.client(), messages, **options)).stop_reason == "tool_use":
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": "21"} for use in reply.content[1:]
        ]
        messages += [reply.to_param(), {"role": "user", "content": results}]
    assert (reply.content[-1].text, len(model.requests)) == ("42", requests)
