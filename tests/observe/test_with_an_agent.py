import json

from tests.observe.test_report import Page
from toolscript import Agent
from toolscript.observe.metrics import measure
from toolscript.observe.report import group_events
from toolscript.observe.stored import event_from_dict, event_to_dict
from toolscript.testing import ScriptedModel, program


def get_rows(count: int) -> list[str]:
    """Return rows."""
    return ["<b>private</b>" * 10] * count


def without_cache_marks(value):
    return json.loads(json.dumps(value), object_hook=lambda d: {k: d[k] for k in d if k != "cache_control"})


def test_each_tasks_report_holds_its_last_request_and_no_data_that_stayed_out(tmp_path):
    model = ScriptedModel(
        [program("rows = await get_rows(1000)"), "Kept.", program("len(rows)"), "A thousand."]
    )
    with Agent([get_rows], client=model.client(), backend="local", system="Be brief.") as agent:
        first, second = agent.run("Fetch them."), agent.run("How many?")

    for result, request in ((first, model.requests[1]), (second, model.requests[3])):
        events = [event_from_dict(json.loads(json.dumps(event_to_dict(event)))) for event in result.events]
        [seen] = group_events(events).conversations
        assert seen.start.system == request.body["system"][0]["text"]
        assert [seen.start.tools, seen.messages] == without_cache_marks(
            [request.body["tools"], request.body["messages"]]
        )
        assert measure(events).prompt_tokens == result.usage.prompt_tokens
        assert result.metrics.rounds == result.rounds == 2

    assert 139_000 < first.metrics.bytes_kept_out < 145_000
    page = Page(first.save_report(tmp_path / "run.html").read_text(encoding="utf-8"))
    assert "rows = await get_rows(1000)" in page.text
    assert "private" not in page.text
    assert "A thousand." in Page(second._repr_html_()).text
