"""A busy or unreachable API is waited for, within a bound."""

import asyncio

import anthropic
import httpx2
import pytest

from tests.agent.shop import add
from toolscript import ModelError, run_program_task
from toolscript.testing import HttpError, Reply, ScriptedModel, call


@pytest.fixture
def pauses(monkeypatch):
    """The agent's pauses, which take no time. The SDK's own take none either."""
    asked, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: asked.append(seconds) or sleep(0))
    monkeypatch.setattr(anthropic.Anthropic, "_calculate_retry_timeout", lambda *_, **__: 0)
    return asked


def task(model, headers=(), is_down=lambda: False, **options):
    """Run against `model` with only these headers, and so with no hint of how long to wait."""

    def handle(request):
        if is_down():
            raise httpx2.ConnectError("refused")
        response = model.respond(request.url.path, request.read())
        sent = {"content-type": response.content_type, **dict(headers)}
        return httpx2.Response(response.status, headers=sent, content=response.chunks)

    http = httpx2.Client(transport=httpx2.MockTransport(handle))
    client = anthropic.Anthropic(
        api_key="any", base_url="http://scripted.invalid", http_client=http, **options
    )
    return run_program_task("Go.", [add], mode="classic", client=client)


@pytest.mark.parametrize("fault", [*map(HttpError, (408, 429, 500, 503, 529)), Reply("Hel", fault="error")])
def test_an_outage_of_twenty_seconds_is_outlasted(pauses, fault):
    result = task(ScriptedModel(lambda request: fault if sum(pauses) < 20 else "Done."))
    assert (result.answer, result.rounds) == ("Done.", 1)


def test_an_outage_that_lasts_ends_the_task_after_about_a_minute(pauses, caplog):
    model = ScriptedModel(lambda request: HttpError(529))
    with pytest.raises(ModelError, match="HTTP 529"):
        task(model)
    assert 45 <= sum(pauses) <= 75 and len(model.requests) == 21 and "Trying again in" in caplog.text


def test_the_pause_is_the_one_that_the_api_asks_for(pauses):
    task(ScriptedModel([*[HttpError(429)] * 3, "Done."]), {"retry-after": "7"})
    assert sum(pauses) == 7


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (HttpError(400), {}),
        (HttpError(429, details={"error_code": "enforced_spend_limit_reached"}), {}),
        (HttpError(429), {"headers": {"retry-after": "3600"}}),
        (HttpError(529), {"headers": {"x-should-retry": "false"}}),
        (HttpError(529), {"max_retries": 0}),
        (HttpError(529), {"is_down": lambda: True}),
    ],
)
def test_nothing_waits_where_waiting_is_no_use_or_not_wanted(pauses, error, options):
    with pytest.raises(ModelError):
        task(ScriptedModel(lambda request: error), **options)
    assert sum(pauses) == 0


def test_a_connection_that_fails_in_the_middle_of_a_task_is_waited_for(pauses):
    model = ScriptedModel([call("add", a=1, b=1), "Two."])
    assert task(model, is_down=lambda: model.requests and sum(pauses) < 10).answer == "Two."
