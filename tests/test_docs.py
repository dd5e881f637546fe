"""The docs' examples run and print what the docs say, the site builds, and links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import toolscript
from toolscript import Sandbox
from toolscript.testing import ScriptedModel

ROOT = Path(__file__).parents[1]
OUTSIDE_THE_SITE = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md"]
PAGES = [*OUTSIDE_THE_SITE, *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, fence):
    return re.findall(rf"^```{fence}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def pages_with(fence):
    return each_of([page for page in PAGES if blocks(page, fence)])


def output_of(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def installed_commands(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pages_with("(?:python|sh run|text output)")
def test_the_examples_run(page, monkeypatch):
    Path("page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    with ScriptedModel(lambda request: "Done.").serve() as url:  # for an example that passes no client
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        printed = output_of(sys.executable, "page.py")
        printed += "".join(output_of("sh", "-ec", commands) for commands in blocks(page, "sh run"))
    for expected in blocks(page, "text output"):
        assert expected in printed


@pages_with("python program")
def test_the_programs_run(page):
    with Sandbox() as box:
        for code in blocks(page, "python program"):
            run = box.run(code)
            assert run.error is None, run.summary


def test_the_site_builds_and_its_reference_has_every_public_name(tmp_path):
    """A strict build also fails on a broken link or anchor, and on a page that the navigation leaves out."""
    output_of("mkdocs", "build", "--strict", "--config-file", ROOT / "mkdocs.yml", "--site-dir", tmp_path)
    reference = "".join(page.read_text(encoding="utf-8") for page in tmp_path.glob("reference/*.html"))
    documented = set(re.findall(r'<h2 id="toolscript\.(?:\w+\.)?(\w+)"', reference))
    assert set(toolscript.__all__) - documented == set()
    assert all(getattr(toolscript, name) for name in toolscript.__all__)


@each_of(OUTSIDE_THE_SITE)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_architecture_page_has_every_package():
    [_, tree] = blocks(ROOT / "docs/concepts/architecture.md", "text")
    packages = [*ROOT.glob("runtime/*/*/__init__.py"), *ROOT.glob("sandbox_image/*/*/__init__.py")]
    assert {path.parent.name for path in packages} == set(re.findall(r"^    (\w+)/", tree, re.M))
