import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from tests.observe.recorded import HOSTILE, finished, reply, task_with, totals
from toolscript import events as ev
from toolscript.observe.report import render_report, result_html
from toolscript.observe.text import visible


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def shape(self):
        """The elements and their attributes' names, apart from the spans that colour code."""
        return [(tag, list(attributes)) for tag, attributes in self.elements if tag != "span"]


@pytest.mark.parametrize("render", [render_report, result_html])
def test_markup_and_control_codes_stay_text(render):
    html = render(task_with(HOSTILE))
    assert Page(html).shape() == Page(render(task_with("x"))).shape()
    assert Page(html).text.count(visible(HOSTILE)) >= 4
    assert html.replace("\n", "").isprintable()


def test_a_killed_program_shows_its_calls_and_the_write_to_check():
    start = ev.TaskStarted("Pay.", "claude-test", [])
    calls = [ev.ToolCalled("pay", f"to={n}", "ok" if n else "unknown", None, 1) for n in range(3)]
    killed = [start, reply(1, "tool_use"), ev.ProgramStarted(""), *calls]
    text = Page(render_report(killed)).text
    assert "It made at least 3 calls of pay." in text
    assert "Check pay(to=0)" in text
    assert "resumed" not in text
    assert "resumed" in Page(render_report([*killed, start, finished()])).text


def test_an_input_is_not_said_to_have_been_read():
    events = [
        ev.TaskStarted("Sum it.", "a model", ["damaged.xlsx"]),
        ev.TaskFinished("", "done", "program", None, []),
    ]
    assert ">Given</span> <code>damaged.xlsx" in render_report(events)


def test_text_cannot_leave_an_attribute():
    def page(text):
        call = ev.ToolCalled(text, "", "ok", None, 1, time=1)
        return Page(render_report([call, ev.ProgramStarted(""), ev.ProgramFinished("", text, 1, [], [text])]))

    assert page('" onload="alert(1)').shape() == page("x").shape()


def test_the_page_names_nothing_outside_itself():
    html = render_report([*task_with("x")[:8], ev.ProgramFinished("", None, 1, [], ["AAAA"], time=103)])
    links = [values[name] for _, values in Page(html).elements for name in ("src", "href") if name in values]
    assert links == ["data:,", "data:image/png;base64,AAAA"]
    assert not re.search(r"url\(|@import|<script|https?:", html)


def test_the_page_has_all_that_the_model_saw():
    tool = {"name": "lookup", "description": "Finds it.", "input_schema": {"title": "the schema"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "\n  a long result " + "9" * 50_000}
    events = [
        ev.ConversationStarted("program", "start", [{"type": "text", "text": "first system"}], [tool]),
        ev.RequestStarted(1, [{"role": "user", "content": [result, {"type": "novel", "it": "odd block"}]}]),
        ev.ConversationStarted("classic", "fallback", "second system", []),
        ev.RequestStarted(2, [{"role": "user", "content": "the task again"}]),
    ]
    text = Page(render_report(events)).text
    seen = [
        "first system",
        "Finds it.",
        "the schema",
        result["content"],
        "odd block",
        "second system",
        "again",
    ]
    assert sorted(seen, key=text.rindex) == seen


def test_a_sample_of_calls_says_that_it_is_one():
    calls = [ev.ToolCalled("lookup", "n=1", "ok", None, 0.1)] * 3
    text = Page(render_report([reply(), *calls, totals(12_000), finished()])).text
    assert "3 of 12,000 calls" in text


@pytest.mark.parametrize("render", [render_report, result_html])
def test_a_dry_run_is_marked(render):
    calls = [ev.ToolCalled("refund", "", "dry_run", None, 0)] * 2
    assert render([reply(), *calls, finished("Refunded both.")]).count("Dry run") == 1


def test_a_task_cut_short_at_any_point_has_a_page():
    events = task_with("x")
    for count in range(len(events)):
        assert "unfinished" in Page(render_report(events[:count])).text


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_builds_no_element_from_a_tools_text(tmp_path):
    path = tmp_path / "report.html"
    path.write_text(render_report(task_with("</title></style></samp></pre>" + HOSTILE)), encoding="utf-8")
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}/u",
    ]
    built = subprocess.run(
        ["chromium", *options, "--dump-dom", path.as_uri()], capture_output=True, check=True
    )
    page = Page(built.stdout.decode())
    assert not {"script", "img"} & {tag for tag, _ in page.elements}
    assert page.text.count(visible(HOSTILE)) >= 10
