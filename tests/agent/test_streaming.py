import asyncio
import itertools
import os
import random
import signal
import threading

import pytest

from tests.agent.shop import agent_for, classic
from toolscript import ModelError, UsageError, events, tool
from toolscript.testing import HttpError, Reply, ScriptedModel, call, program

CODE = "for word in ['é\\n', \"😀\", '\\\\']:\n    print(word, await add(1, 2))\n" * 9


def texts(stream, kind, field):
    return [getattr(event, field) for event in stream if isinstance(event, kind)]


@pytest.fixture
def hang():
    """A tool that never returns. `hang.reached` is set once it has been called."""
    reached = threading.Event()

    @tool(effect="read")
    async def hang() -> None:
        reached.set()
        await asyncio.Event().wait()

    hang.reached = reached
    return hang


@pytest.mark.parametrize("client", ["client", "async_client"])
def test_text_and_the_program_arrive_piece_by_piece(client):
    model, heard = ScriptedModel([["Working. " * 20, program(CODE)], "Done."]), []
    with agent_for(model, client=getattr(model, client)(), on_event=heard.append) as agent:
        stream = list(agent.stream("Go."))
    pieces = texts(stream, events.ProgramDelta, "code")
    assert len(pieces) > 5 and "".join(pieces) == CODE
    assert "".join(texts(stream, events.TextDelta, "text")) == "Working. " * 20 + "Done."
    assert "😀 3" in "".join(texts(stream, events.Printed, "text"))
    assert (
        isinstance(stream[0], events.TaskStarted) and stream[-1].result.answer == "Done." and heard == stream
    )


def test_the_events_hold_exactly_what_the_model_saw():
    result, requests = classic([call("add", a=1, b=1), Reply("Tw", fault="eof"), "Two."])
    batches = texts(result.events, events.RequestStarted, "messages")
    assert list(itertools.chain(*batches)) == requests[-1].body["messages"]


def test_a_stream_raises_what_ended_the_task_after_its_last_event():
    seen = []
    with agent_for(ScriptedModel([HttpError(401)]), mode="classic") as agent, pytest.raises(ModelError):
        seen.extend(agent.stream("Go."))
    assert seen[-1].stop_reason == "error"


@pytest.mark.parametrize("then", ["close it", "keep it"])
def test_leaving_a_stream_cancels_the_task_and_the_agent_goes_on(hang, then):
    model, heard = (
        ScriptedModel([program("x = 5\nprint('in')\nawait hang()"), program("print(1)"), "Ok."]),
        [],
    )
    with agent_for(model, [hang], on_event=heard.append) as agent:
        stream = agent.stream("First.")
        next(event for event in stream if isinstance(event, events.Printed))
        if then == "close it":
            stream.close()
        assert agent.run("Second.").programs[0].stdout == "1\n"
    assert texts(heard, events.TaskFinished, "stop_reason") == ["cancelled", "done"]
    assert "did not finish" in model.requests[1].last_result


def test_a_task_goes_on_while_its_stream_is_not_read():
    ended = threading.Event()
    model = ScriptedModel([program("print(await add(1, 2))"), lambda request: request.last_result])

    with agent_for(model, on_event=lambda e: isinstance(e, events.TaskFinished) and ended.set()) as agent:
        stream = agent.stream("Go.")
        next(stream)
        assert ended.wait(60)
        assert list(stream)[-1].result.answer.startswith("3")


def test_ctrl_c_while_waiting_for_an_event_cancels_the_task():
    @tool(effect="read", retries=0)
    async def interrupt() -> None:
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.Event().wait()

    with agent_for(ScriptedModel([call("interrupt"), "Ok."]), [interrupt], mode="classic") as agent:
        with pytest.raises(KeyboardInterrupt):
            list(agent.stream("First."))
        assert "Cancelled" in str(agent.run("Second.").messages)


def test_ctrl_c_as_a_stream_starts_cancels_the_task(hang, monkeypatch):
    start = threading.Thread.start

    def start_and_be_interrupted(thread):
        monkeypatch.setattr(threading.Thread, "start", start)
        start(thread)
        assert hang.reached.wait(60)
        raise KeyboardInterrupt

    with agent_for(ScriptedModel([call("hang"), "Ok."]), [hang], mode="classic") as agent:
        monkeypatch.setattr(threading.Thread, "start", start_and_be_interrupted)
        with pytest.raises(KeyboardInterrupt):
            list(agent.stream("First."))
        assert "Cancelled" in str(agent.run("Second.").messages)


def test_breaking_out_of_astream_cancels_the_task(hang):
    model = ScriptedModel([call("hang"), "Ok."])

    async def main():
        async with agent_for(model, [hang], mode="classic") as agent:
            async for event in agent.astream("First."):
                if isinstance(event, events.ResponseFinished):
                    break
            return await agent.arun("Second.")

    assert asyncio.run(main()).answer == "Ok." and model.requests[1].results[0].is_error


def test_a_cancelled_round_keeps_its_finished_results_and_a_busy_agent_says_so(hang):
    model = ScriptedModel([[call("quick"), call("hang")], "Ok."])

    async def quick():
        return 7

    async def main():
        async with agent_for(model, [hang, quick], mode="classic") as agent:
            first = asyncio.create_task(agent.arun("First."))
            await asyncio.to_thread(hang.reached.wait)
            with pytest.raises(UsageError, match="is running a task"):
                await agent.arun("Meanwhile.")
            first.cancel()
            await asyncio.wait([first])
            await agent.arun("Second.")

    asyncio.run(main())
    assert [(r.text[:9], r.is_error) for r in model.requests[1].results] == [
        ("7", False),
        ("Cancelled", True),
    ]


def test_ctrl_c_during_a_request_leaves_a_usable_agent():
    released = threading.Event()

    def slow_reply(request):
        os.kill(os.getpid(), signal.SIGINT)
        released.wait(30)
        return call("add", a=1, b=1)

    with agent_for(ScriptedModel([slow_reply, "Ok."]), mode="classic") as agent:
        with pytest.raises(KeyboardInterrupt):
            agent.run("First.")
        released.set()
        result = agent.run("Second.")
    assert (result.answer, result.calls.total) == ("Ok.", 0) and "was stopped" in str(result.messages)


class Chaos:
    """A model that goes wrong at random, and knows which of its calls were sent whole."""

    def __init__(self, seed):
        self.chance, self.whole, self.ran = random.Random(seed), set(), []
        self._numbers = itertools.count()

    async def mark(self, number: int = -1, note: str = "") -> str:
        self.ran.append(number)
        await asyncio.sleep(0)
        return "x" * self.chance.choice([0, 10, 30_000])

    def __call__(self, request):
        numbers = [next(self._numbers) for _ in range(self.chance.randint(1, 3))]
        calls = [call("mark", number=number, note="." * 80) for number in numbers]
        if "run_python" in request.tool_names:
            calls = [program(f"await mark({n})\n" + self.chance.choice(["", "1 / 0"])) for n in numbers]
        cuts = ["max_tokens", "refusal", "model_context_window_exceeded", "schema_enforcement_failed"]
        step = self.chance.choice(
            [
                *[calls] * 10,
                *(Reply(calls, fault=fault) for fault in ("eof", "drop", "error")),
                *(Reply(calls, stop_reason=reason) for reason in cuts),
                *(HttpError(429), HttpError(529), HttpError(400), call("unknown"), "Done.", " ", []),
            ]
        )
        if step is calls and request.may_call:
            self.whole.update(numbers)
        return step


@pytest.mark.filterwarnings("ignore:toolscript fell back")
@pytest.mark.parametrize(
    ("seed", "mode"), [*((n, "classic") for n in range(16)), *((n, "auto") for n in range(4))]
)
def test_under_random_faults_no_request_is_invalid_and_no_unfinished_call_runs(seed, mode):
    chaos, chance = Chaos(seed), random.Random(-seed)
    model = ScriptedModel(chaos, window=30_000)
    client = model.async_client() if seed % 2 else model.client()
    running, countdown = None, 0

    def cancel_at_random(event):
        nonlocal countdown
        countdown -= 1
        if countdown == 0:
            running.get_loop().call_soon_threadsafe(running.cancel)

    async def main():
        nonlocal running, countdown
        options = {"client": client, "mode": mode, "max_rounds": 5, "on_event": cancel_at_random}
        async with agent_for(model, [chaos.mark], **options) as agent:
            for _ in range(8):
                countdown = chance.randint(1, 40)
                running = asyncio.create_task(agent.arun("Go."))
                await asyncio.wait([running])
                assert running.cancelled() or isinstance(running.exception(), ModelError | None)

    asyncio.run(main())
    assert [reason for reason in model.rejections if "too long" not in reason] == []
    assert chaos.ran and set(chaos.ran) <= chaos.whole and len(set(chaos.ran)) == len(chaos.ran)


def test_a_tool_that_runs_its_own_agent_is_told_that_it_is_busy():
    model = ScriptedModel([call("delegate"), lambda request: request.last_result])
    with agent_for(model, [tool(lambda: agent.run("Inner."), name="delegate")], mode="classic") as agent:
        assert "is running a task" in agent.run("Outer.").answer


def test_an_async_listener_is_refused():
    async def listen(event):
        pass

    with pytest.raises(UsageError, match="astream"):
        classic([], on_event=listen)
