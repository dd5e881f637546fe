"""What a person at the command line must get or be told, whatever the model's answer says."""

import io
import json
from pathlib import Path

import pytest

from tests.cli.driving import SHOP, prices_set, serving, toolscript
from toolscript import Calls
from toolscript import events as ev
from toolscript.cli.progress import Progress
from toolscript.cli.results import save_pictures, show_effects
from toolscript.cli.terminal import Terminal
from toolscript.testing import HttpError, call, program

SHOW = "from PIL import Image\nshow(Image.new('RGB', (3, 2)))\n"


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("import os; os._exit(1)", 1)])
def test_exec_gives_all_of_a_long_output(ending, code):
    source = "import sys\ntext = '\\n'.join(f'é{n}' for n in range(300_000))\n"
    source += f"print(text)\nprint(text, file=sys.stderr)\n{ending}"
    done = toolscript("exec", "-", "--backend=local", stdin=source)
    text = "".join(f"é{n}\n" for n in range(300_000))
    assert (done.returncode, done.stdout == text, text in done.stderr) == (code, True, True)
    assert not Path("toolscript-output").exists()


def test_output_past_what_the_sandbox_keeps_is_no_success():
    done = toolscript("exec", "-", "--backend=local", "--disk-mb=32", stdin="print('x' * 3_000_000)")
    assert done.returncode == 1
    assert "Write it to a file" in done.stderr


def test_exec_saves_a_picture_beside_the_files():
    done = toolscript("exec", "-", "--backend=local", "--json", stdin=SHOW + "open('a.txt', 'w').close()")
    result = json.loads(done.stdout)
    [picture], [file] = result["pictures"], result["files"]
    assert Path(picture).parent == Path(file).parent
    assert Path(picture).read_bytes().startswith(b"\x89PNG")


def test_pictures_overwrite_nothing_and_are_saved_once():
    Path("picture.png").write_bytes(b"mine")
    for _ in range(2):
        saved = save_pictures([b"one", b"two"], Path(), [])
        assert [path.name for path in saved] == ["picture-2.png", "picture-3.png"]
    assert Path("picture.png").read_bytes() == b"mine"


def test_run_says_when_it_resumes_and_when_it_had_finished(monkeypatch):
    command = ["run", "Set.", *SHOP, "--allow=set_price", "--run-dir=job"]
    with serving(monkeypatch, [program(SHOW + "await set_price('A', 1)"), HttpError(400), "Set."]):
        runs = [toolscript(*command) for _ in range(3)]
    said = [("Resumed at round 2" in run.stderr, "Nothing ran" in run.stderr) for run in runs]
    assert said == [(False, False), (True, False), (False, True)]
    assert prices_set() == ["A"]
    assert [path.name for path in Path("job/outputs").iterdir()] == ["picture.png"]


def test_a_denied_write_is_named_after_an_answer_that_hides_it(monkeypatch):
    with serving(monkeypatch, [call("set_price", sku="A", price=1), "All set."]):
        done = toolscript("run", "Set.", *SHOP, "--mode=classic")
    assert "set_price: 1 failed. The first, (sku='A'" in done.stderr


def test_each_write_with_an_unknown_outcome_is_named():
    log = [ev.ToolCalled("pay", f"to={n}", "unknown", "Timed out.", 1) for n in (1, 2)]
    show_effects(Terminal(io.StringIO(), said := io.StringIO()), [], Calls({"pay": 2}, {"pay": 2}, log))
    assert "Check pay(to=1)" in said.getvalue()
    assert "Check pay(to=2)" in said.getvalue()


def test_the_rate_leaves_out_earlier_work_and_the_wait_for_approval(monkeypatch):
    monkeypatch.setattr("toolscript.cli.progress._SECONDS_BETWEEN_LOG_LINES", 0)
    progress = Progress(Terminal(io.StringIO(), said := io.StringIO()))
    progress(ev.ApprovalRequested({"pay": 100}, time=30))
    progress(ev.ApprovalDecided(100, 0, time=90))
    progress(ev.ToolProgress("pay", 40, 0, 100, 92, time=92))
    assert said.getvalue() == "pay: 40 of 100 calls, 20/s, 3.0 s left\n"


@pytest.mark.parametrize(("allow", "code"), [([], 1), (["--allow=set_price"], 0)])
def test_exec_fails_if_its_writes_were_denied_though_the_program_caught_that(allow, code):
    source = (
        "await set_price.map([{'sku': s, 'price': await get_price(s)} for s in 'AB'], return_exceptions=True)"
    )
    done = toolscript("exec", "-", *SHOP, *allow, stdin=source)
    assert (done.returncode, "set_price was denied" in done.stderr) == (code, bool(code))
