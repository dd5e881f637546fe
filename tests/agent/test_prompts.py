"""The agent's own words, as they reach the model. After changing one: UPDATE_SNAPSHOTS=1 pytest this file."""

import os
from pathlib import Path

from tests.agent.shop import add, agent_for, classic, run
from toolscript import Permissions, Tool, tool
from toolscript.testing import Reply, ScriptedModel, call, program

SNAPSHOT = Path(__file__).with_name("prompts.snapshot.txt")


def conversations():
    yield (
        "A typed task with a chosen tool",
        run([program("finish(await add(1, 1))")], output_type=int, tool_choice="add")[1],
    )
    yield "A typed task in classic mode", classic(["Two.", call("finish", value=2)], output_type=int)[1]
    yield "A loop", classic([call("add", a=1, b=1)] * 5 + ["Stuck."], system="The user's own words.")[1]

    pay = tool(lambda to: "paid", name="pay", effect="write")
    script = [call("pay", to="x"), Reply("Cut", stop_reason="model_context_window_exceeded"), "Notes.", "Ok."]
    yield "Compaction", classic(script, [pay], permissions=Permissions(allow=["pay"]))[1]

    model = ScriptedModel([Reply([], stop_reason="refusal"), "2"])
    with agent_for(model, [add], mode="classic") as agent:
        agent.run("First.")
        agent.run("Second.", output_type=int)
    yield "A task after an unfinished one", model.requests

    many = [
        Tool(name=f"t{n}", description="word " * 99, input_schema={}, function=lambda: 1) for n in range(99)
    ]
    yield "Many tools", classic(["Ok."], many)[1]


def words(request):
    yield from (f"system: {block['text']}" for block in request.body["system"])
    for offered in request.body["tools"]:
        if offered["name"] in ("read_result", "search_tools", "finish"):
            yield f"tool {offered['name']}: {offered['description']}"
    for message in request.body["messages"]:
        if message["role"] == "user":
            yield from (f"user: {block['text']}" for block in message["content"] if block["type"] == "text")


def test_the_prompts_match_their_snapshot():
    text = "".join(
        f"# {title}\n" + "\n".join(dict.fromkeys(line for r in requests for line in words(r))) + "\n\n"
        for title, requests in conversations()
    )
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text(text, encoding="utf-8")
    assert text == SNAPSHOT.read_text(encoding="utf-8")
