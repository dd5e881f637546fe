import asyncio
import json
import os
import subprocess
import sys
import threading

import anthropic
import httpx2
import pytest

from tests.agent.shop import add, classic
from toolscript import ModelError, UsageError, arun_program_task, run_program_task
from toolscript.agent.pricing import facts_of
from toolscript.events import SandboxStarted
from toolscript.testing import HttpError, ScriptedModel, call, program


@pytest.fixture
def no_profile(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.mark.parametrize("client", [lambda: None, anthropic.Anthropic, anthropic.AsyncAnthropic])
def test_no_key_is_an_error_before_any_sandbox_starts(no_profile, monkeypatch, client):
    monkeypatch.setattr("toolscript.Sandbox.prepare", lambda box: pytest.fail("A sandbox was started."))
    with pytest.raises(UsageError, match="Set ANTHROPIC_API_KEY"):
        run_program_task("Go.", [add], client=client())


def test_a_bad_key_and_an_unknown_model_each_get_one_clear_line():
    with pytest.raises(ModelError, match=r"^The API refused the key\. Check ANTHROPIC_API_KEY.*\\x1b.*$"):
        classic([HttpError(401, "invalid\n\x1b[2J key")])
    with pytest.raises(ModelError, match="doesn't know the model claude-sonet"):
        classic([], model="claude-sonet")


def test_the_client_comes_from_the_environment_and_is_imported_while_the_sandbox_starts():
    code = (
        "import sys, toolscript\n"
        "prepare = toolscript.Sandbox.prepare\n"
        "toolscript.Sandbox.prepare = lambda box: print('anthropic' in sys.modules) or prepare(box)\n"
        "print(toolscript.run_program_task('Go.', backend='local').programs[0].stdout)"
    )
    with ScriptedModel([program("print(6 * 7)"), "Done."]).serve() as url:
        environment = os.environ | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "any"}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["False", "42"], "")


def test_the_sandbox_starts_while_the_first_request_is_in_flight():
    started = threading.Event()
    model = ScriptedModel(lambda request: f"Started: {started.wait(60)}")

    def listen(event):
        if isinstance(event, SandboxStarted):
            started.set()

    assert (
        run_program_task("Go.", client=model.client(), backend="local", on_event=listen).answer
        == "Started: True"
    )


def test_a_sync_client_does_not_block_the_loop():
    asked, loop_ran = threading.Event(), threading.Event()
    model = ScriptedModel(lambda request: asked.set() or f"The loop ran: {loop_ran.wait(30)}")

    async def main():
        task = asyncio.create_task(arun_program_task("Go.", client=model.client(), mode="classic"))
        await asyncio.to_thread(asked.wait)
        loop_ran.set()
        return await task

    assert asyncio.run(main()).answer == "The loop ran: True"


def test_the_blocking_form_works_inside_a_running_loop():
    async def notebook_cell():
        return classic([call("add", a=1, b=1), "Two."])[0].answer

    assert asyncio.run(notebook_cell()) == "Two."


def test_one_async_client_serves_several_blocking_tasks():
    with ScriptedModel(lambda request: request.text).serve() as url:
        client = anthropic.AsyncAnthropic(api_key="any", base_url=url, max_retries=0, timeout=10)
        answers = [run_program_task(task, client=client, mode="classic").answer for task in "abc"]
    assert answers == ["a", "b", "c"]


def test_a_cloud_client_needs_no_anthropic_key():
    model, paths = ScriptedModel(["Hello."]), []

    def vertex(request):
        paths.append(request.url.path)
        assert "cache_control" not in json.loads(request.read())
        body = request.read().replace(b'"anthropic_version":"', b'"model":"claude-haiku-4-5","speed":"')
        response = model.respond("/v1/messages", body)
        return httpx2.Response(response.status, headers=response.headers, content=response.chunks)

    transport = httpx2.Client(transport=httpx2.MockTransport(vertex))
    client = anthropic.AnthropicVertex(
        region="global", project_id="p", access_token="t", http_client=transport
    )
    result = run_program_task("Go.", client=client, mode="classic", model="claude-haiku-4-5@20251001")
    assert result.answer == "Hello." and result.usage.cost > 0 and "claude-haiku-4-5@20251001" in paths[0]
    assert model.requests[0].body["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize(
    ("model", "window", "priced"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000, True),
        ("anthropic.claude-sonnet-5-6", 1_000_000, True),
        ("claude-sonnet-5-20260101", 1_000_000, True),
        ("my-deployment", 200_000, False),
    ],
)
def test_a_model_is_known_by_its_cloud_id_too(model, window, priced):
    assert (facts_of(model).window, facts_of(model).price is not None) == (window, priced)


def test_model_options_pass_as_they_are():
    options = {"metadata": {"user_id": "7"}, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    _, [request] = classic(["Hi."], model_options=options)
    assert options.items() <= request.body.items()
    beta = {"betas": ["context-management-2025-06-27"], "context_management": {"edits": []}}
    assert classic([call("add", a=1, b=1), "Hi."], model_options=beta)[1][1].body["context_management"] == {
        "edits": []
    }
    with pytest.raises(ModelError, match="temperature"):
        classic([], model_options={"temperature": 0})


def test_a_client_whose_methods_are_wrapped_works():
    client = ScriptedModel(["Hello."]).client()
    stream = client.messages.stream
    client.messages.stream = lambda *arguments, **keywords: stream(*arguments, **keywords)
    assert run_program_task("Go.", client=client, mode="classic").answer == "Hello."
