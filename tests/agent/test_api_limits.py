"""What the Messages API bounds, bills and refuses."""

from types import SimpleNamespace

import anthropic
import pytest
from pydantic import BaseModel, field_validator

from tests.agent.shop import add, classic, run
from toolscript import ModelError, Tool, ToolDefinitionError, run_program_task
from toolscript.agent.pricing import facts_of
from toolscript.agent.reply import Reader
from toolscript.testing import Reply, ScriptedModel, call, program


def strict_tools(count, schema, *, required):
    shape = {"type": "object", "properties": {"a": schema, "b": schema}, "required": required}
    return [Tool(name=f"t{n}", input_schema=shape, function=add, strict=True) for n in range(count)]


@pytest.mark.parametrize("mode", ["auto", "classic"])
@pytest.mark.parametrize(
    ("most", "schema", "required", "words"),
    [
        (20, {"type": "string"}, ["a", "b"], "20 strict tools"),
        (12, {"type": "string"}, [], "24 optional"),
        (8, {"anyOf": [{"type": "string"}, {"type": "null"}]}, ["a", "b"], "16 union"),
    ],
)
def test_too_many_strict_tools_are_an_error_before_any_request(mode, most, schema, required, words):
    assert classic(["Ok."], strict_tools(most, schema, required=required))[0].answer == "Ok."
    model, tools = ScriptedModel([]), strict_tools(most + 1, schema, required=required)
    with pytest.raises(ToolDefinitionError, match=words):
        run_program_task("Go.", tools, client=model.client(), mode=mode, backend="local")
    assert model.requests == []


def test_strict_tools_that_only_programs_call_have_no_limit():
    assert run(["Ok."], strict_tools(30, {"type": "string"}, required=[]), mode="program")[0].answer == "Ok."


def test_a_task_with_more_tools_than_classic_mode_takes_stays_a_program(monkeypatch):
    monkeypatch.setattr("toolscript.agent.modes._MOST_DEFERRED_TOOLS", 0)
    result, _ = run([*(program(f"{n} / 0") for n in range(3)), "Ok."], [add])
    assert (result.mode, result.answer) == ("program", "Ok.")


def test_the_program_is_asked_for_as_it_is_written():
    assert run(["Ok."])[1][0].body["tools"][0]["eager_input_streaming"] is True


@pytest.mark.parametrize("budget", [16_000, 100_000])
def test_max_tokens_leaves_room_for_a_thinking_budget(budget):
    options = {"thinking": {"type": "enabled", "budget_tokens": budget}}
    assert classic(["Ok."], model="claude-sonnet-4-6", model_options=options)[0].answer == "Ok."


def test_cache_marks_on_tools_never_make_too_many():
    kinds = ("web_search", "web_fetch", "code_execution")
    tools = [{"type": f"{kind}_1", "name": kind, "cache_control": {"type": "ephemeral"}} for kind in kinds]
    assert classic(["Ok."], tools)[0].answer == "Ok."


def test_a_container_keeps_its_id_beside_the_users_settings():
    script = [Reply(call("add", a=1, b=1), container="box_1"), "Ok."]
    _, requests = classic(script, model_options={"container": {"skills": []}})
    assert [r.body["container"] for r in requests] == [{"skills": []}, {"skills": [], "id": "box_1"}]


def test_a_reply_that_the_server_timed_out_is_not_asked_for_again():
    with pytest.raises(ModelError, match="server_timeout"):
        classic([Reply(call("add", a=1, b=1), stop_reason="server_timeout"), "Unreached."])


def test_server_side_steps_are_billed_and_only_the_last_is_the_context():
    def step(kind, tokens):
        return {"type": kind, "input_tokens": tokens, "output_tokens": 0}

    steps = [step("compaction", 200_000), step("message", 20_000), step("message", 30_000)]
    usage = step("message", 50_000) | {"iterations": steps, "server_tool_use": {"web_search_requests": 3}}
    message = anthropic.types.beta.BetaMessage.construct(content=[], usage=usage)
    reader = Reader()
    reader.take(
        SimpleNamespace(type="message_start"), SimpleNamespace(current_message_snapshot=message), print
    )
    reply = reader.reply(facts_of("claude-sonnet-5-6").price)
    assert (reply.usage.input_tokens, reply.prompt_tokens) == (250_000, 30_000)
    assert reply.usage.cost == pytest.approx(0.53)


def test_a_validator_that_raises_its_own_error_goes_back_to_the_model():
    class Code(BaseModel):
        text: str

        @field_validator("text")
        @classmethod
        def look_up(cls, text):
            return {"a": "A"}[text]

    result, requests = classic([call("finish", text="b"), call("finish", text="a")], output_type=Code)
    assert "KeyError" in requests[1].last_result and result.output.text == "A"
