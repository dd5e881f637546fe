"""What the guides promise beyond their own examples, which `test_docs.py` runs."""

import asyncio
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.test_docs import ROOT, blocks
from toolscript import tool
from toolscript.backends.docker.engine import connect
from toolscript.backends.docker.image import choose_base, ensure_image, make_recipe

GUIDES = ROOT / "docs/guides"


@pytest.mark.docker
def test_the_local_backend_works_in_a_container_with_the_guides_settings(tmp_path):
    """The guide's image needs a registry, so the sandbox's stands in, with this environment's packages mounted."""
    if choose_base(None, engine_is_local=True) is not None:
        pytest.skip("this Python can't be copied into an image")
    guide, recipe = GUIDES / "container.md", make_recipe(None, ())
    with connect() as api:
        ensure_image(api, recipe, lambda event: None)
    Path("app.py").write_text("\n".join(blocks(guide, "python")))
    Path("app.py").chmod(0o644)
    *command, _ = shlex.split(blocks(guide, "sh")[0].replace("\\\n", " "))
    folders = [ROOT / "runtime", ROOT / "sandbox_image", sysconfig.get_path("purelib")]
    command += [f"--volume={folder}:/opt/app/{n}:ro" for n, folder in enumerate(folders)]
    command += [
        "--env=PYTHONPATH=/opt/app/0:/opt/app/1:/opt/app/2",
        f"--volume={tmp_path}/app.py:/app/app.py:ro",
    ]
    done = subprocess.run(
        [*command, "--pull=never", recipe.tag, "python3", "/app/app.py"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout) == (0, "The sandbox is locked.\n"), done.stderr


@pytest.fixture
def converse():
    """Run a program through the pydantic-ai guide's adapter. `talk` gets the agent."""
    names = {}
    exec(blocks(GUIDES / "pydantic-ai.md", "python")[0], names)
    ai = names["ai"]
    from pydantic_ai.models.function import FunctionModel

    async def converse(tools, code, talk):
        def scripted(messages, info):
            first = ai.ToolCallPart("run_python", {"code": code})
            return ai.ModelResponse([first if len(messages) == 1 else ai.TextPart("Done.")])

        programs = names["Programs"](tools)
        async with programs.box:
            options = {"tools": [programs.as_tool()], "output_type": [str, ai.DeferredToolRequests]}
            agent = ai.Agent(FunctionModel(scripted), **options)

            async def answer(result, approved):
                answers = ai.DeferredToolResults(
                    approvals={result.output.approvals[0].tool_call_id: approved}
                )
                return await agent.run(message_history=result.all_messages(), deferred_tool_results=answers)

            await talk(agent, answer)

    return lambda *arguments: asyncio.run(converse(*arguments))


def test_in_pydantic_ai_a_pause_cannot_be_caught_and_a_changed_call_is_asked_about_afresh(converse):
    paid, amounts = [], iter([5, 6])
    pay = tool(lambda amount: paid.append(amount), name="pay", effect="write")
    get_due = tool(lambda: next(amounts), name="get_due")

    async def talk(agent, answer):
        first = await agent.run("Pay.")
        second = await answer(first, True)
        asked = [each["calls"] for result in (first, second) for each in result.output.metadata.values()]
        assert asked == [[{"tool": "pay", "arguments": {"amount": amount}}] for amount in (5, 6)]
        assert (await answer(second, False)).output == "Done."

    converse([pay, get_due], "try:\n    await pay(await get_due())\nexcept Exception:\n    pass", talk)
    assert paid == []


def test_in_pydantic_ai_cancelling_a_run_stops_its_program(converse):
    waiting, stopped = asyncio.Event(), asyncio.Event()

    async def get_never() -> None:
        waiting.set()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    async def talk(agent, answer):
        run = asyncio.create_task(agent.run("Wait."))
        await waiting.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        await asyncio.wait_for(stopped.wait(), 10)

    converse([get_never], "await get_never()", talk)
