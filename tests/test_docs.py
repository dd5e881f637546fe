"""Every Python block in the docs runs, and every link between pages leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import toolscript
from toolscript import Sandbox
from toolscript.testing import ScriptedModel

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, fence):
    return re.findall(rf"^```{fence}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def pages_with(fence):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, fence)], ids=lambda page: page.name)


@pages_with("python")
def test_the_examples_run(page, monkeypatch):
    Path("page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    with ScriptedModel(lambda request: "Done.").serve() as url:  # for an example that passes no client
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pages_with("python program")
def test_the_programs_run(page):
    with Sandbox() as box:
        for code in blocks(page, "python program"):
            run = box.run(code)
            assert run.error is None, run.summary


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in toolscript.__all__ if not re.search(rf"`{name}\b", reference)] == []
    assert all(getattr(toolscript, name) for name in toolscript.__all__)
