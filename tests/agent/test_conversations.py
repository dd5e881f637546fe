import re

import pytest

from tests.agent.shop import add, agent_for, classic, run, sent
from toolscript import Permissions, SandboxUnavailable, Tool, tool
from toolscript.backends import choose_backend
from toolscript.events import ConversationStarted
from toolscript.testing import Reply, ScriptedModel, call, program

FAILING = [program(f"{n} / 0") for n in range(3)]


def reasons(result):
    return [event.reason for event in result.events if isinstance(event, ConversationStarted)]


def read_chapter(number: int) -> str:
    return f"chapter {number}: " + "word " * 16_000


def reader(chapters):
    """A model that knows only what its conversation holds."""

    def script(request):
        done = max(map(int, re.findall(r"chapter (\d+):", sent([request]))), default=0)
        if not request.may_call:
            return f"I have read up to chapter {done}: go on."
        return call("read_chapter", number=done + 1) if done < chapters else f"Read {done}."

    return script


def test_results_of_five_times_the_window_are_compacted():
    model = ScriptedModel(reader(50), window=200_000)
    with agent_for(model, [read_chapter], mode="classic", model="claude-haiku-4-5", max_rounds=60) as agent:
        result = agent.run("Read the book.")
    assert (result.answer, result.calls.total, model.rejections) == ("Read 50.", 50, [])
    assert reasons(result).count("compaction") >= 5 and result.metrics.context_use < 0.9
    assert result.messages[0]["content"][0]["text"] == "Read the book."


def test_a_smaller_window_is_learned_from_the_apis_refusal():
    model = ScriptedModel(reader(20), window=70_000)
    with agent_for(model, [read_chapter], mode="classic", max_rounds=40) as agent:
        assert agent.run("Read the book.").answer == "Read 20."
    assert len(model.rejections) <= 2


def test_one_round_larger_than_the_window_is_paged_to_fit():
    everything = [call("read_chapter", number=n) for n in range(50)]
    model = ScriptedModel([everything, "A summary.", "Done."], window=200_000)
    with agent_for(model, [read_chapter], mode="classic", model="claude-haiku-4-5") as agent:
        assert agent.run("Read the book.").answer == "Done."
    assert model.rejections == [] and "read_result" in model.requests[1].last_result


def test_a_task_that_cannot_fit_ends_with_context_and_the_next_one_runs():
    model = ScriptedModel(lambda request: "Fine.", window=5000)
    with agent_for(model, mode="classic") as agent:
        assert [agent.run(task).stop_reason for task in ("word " * 9000, "Short.")] == ["context", "done"]


def test_compaction_carries_the_record_of_writes():
    pay = tool(lambda to: "paid", name="pay", effect="write")
    script = [
        call("pay", to="acme"),
        Reply("Cut", stop_reason="model_context_window_exceeded"),
        "Notes.",
        "Ok.",
    ]
    result, requests = classic(script, [pay], permissions=Permissions(allow=["pay"]))
    assert result.answer == "Ok." and len(requests[-1].body["messages"]) == 1
    assert "Notes." in requests[-1].text and "pay: 1 made" in requests[-1].text


def test_with_no_sandbox_auto_mode_is_classic_and_says_why(no_engine):
    with pytest.warns(RuntimeWarning, match="fell back"):
        result, requests = run([call("add", a=1, b=2), lambda request: request.last_result], backend="docker")
    assert (result.answer, result.mode, result.backend) == ("3", "classic", None)
    assert "Docker" in result.fallback_reason and "run_python" not in sent(requests)


@pytest.mark.parametrize("options", [{"mode": "program"}, {"files": [__file__]}])
def test_program_mode_and_files_never_fall_back(no_engine, options):
    with pytest.raises(SandboxUnavailable):
        run([], backend="docker", **options)


def test_a_sandbox_that_fails_to_start_late_still_falls_back(monkeypatch):
    def start(*arguments):
        raise SandboxUnavailable("The lock failed.")

    monkeypatch.setattr(type(choose_backend("local")), "start", start)
    with pytest.warns(RuntimeWarning, match="The lock failed"):
        result, _ = run([program("1"), call("add", a=1, b=2), "Three."])
    assert (result.stop_reason, result.mode, reasons(result)) == ("done", "classic", ["start", "fallback"])


def test_three_failed_programs_fall_back_and_their_writes_are_not_repeated():
    paid = []
    pay = tool(lambda to: paid.append(to), name="pay", effect="write")
    script = [program("await pay('acme')\n1 / 0"), *FAILING[:2], call("pay", to="acme"), "Paid.", "Hello."]
    model = ScriptedModel(script)
    with agent_for(model, [pay], permissions=Permissions(allow=["pay"])) as agent:
        with pytest.warns(RuntimeWarning, match="Three programs"):
            result = agent.run("Pay the bill.")
        later = agent.run("Say hello.")
    assert paid == ["acme"] and (result.mode, result.backend, len(result.programs)) == ("classic", "local", 3)
    assert "pay: 1 made" in model.requests[3].text and "run_python" not in model.requests[3].tool_names
    assert later.fallback_reason == result.fallback_reason and len(later.messages) == 6


@pytest.mark.parametrize(
    ("script", "options"),
    [
        (FAILING, {"mode": "program"}),
        (FAILING, {"files": [__file__]}),
        ([program("await add.map([{'a': 1, 'b': 1}] * 100)"), *FAILING], {}),
        ([*FAILING[:2], program("1"), FAILING[2]], {}),
    ],
)
def test_failed_programs_do_not_fall_back_where_classic_would_not_help(script, options):
    result, _ = run([*script, "Gave up."], **options)
    assert (result.mode, result.fallback_reason) == ("program", None)


def test_changed_tools_open_a_new_conversation_that_remembers_the_old():
    class Source:
        listed = (tool(add),)

        def tools(self):
            return self.listed

        open = close = tools

    source, model = Source(), ScriptedModel(["It is teal.", "Still teal."])
    with agent_for(model, [source], mode="classic") as agent:
        agent.run("Name a colour.")
        source.listed += (Tool(name="fresh", function=lambda: 1),)
        agent.run("Again.")
    assert "fresh" in model.requests[1].tool_names and "It is teal." in model.requests[1].text
