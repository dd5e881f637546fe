"""What any release stored opens, whole, in this one."""

import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.durable import sample
from toolscript.cli import main
from toolscript.durable.store import FORMAT
from toolscript.testing import program


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1))
def stored(request, isolated):
    shutil.copytree(Path(__file__).with_name(f"format-{request.param}"), ".", dirs_exist_ok=True)
    sample.ran.clear()


def test_a_finished_task():
    result = sample.task("finished", [], output_type=sample.Total)
    assert (result.stop_reason, result.output, result.rounds) == ("done", sample.Total(Decimal("9.50")), 2)
    assert [path.read_text() for path in result.files] == ["kept"]
    assert result.calls.counts == {"look": 1, "pay": 1} and result.usage.cost > 0
    assert "Decimal('9.50')" in result.programs[0].code and len(result.messages) == 5


def test_a_killed_task_resumes():
    code = f"""from decimal import Decimal
print(open('notes.txt').read()){sample.FIRST}
print(await pay.map([{{'n': n, 'amount': 1}} for n in (2, 3, 4)], return_exceptions=True))
"""
    result = sample.task("killed", [program(code), "Done."])
    kept, first, second = result.programs[-1].stdout.splitlines()
    assert (kept, sample.ran) == ("kept", ["pay 4"])
    assert first == f"{{'day': datetime.date(2026, 1, 31), 'tags': {{'a'}}, 1: ({2**70}, b'x')}} 9.50"
    assert second.count("Decimal('1')") == 2 and "Outcome unknown" in second


def test_a_batch():
    assert [result.answer for result in sample.batch([])] == ["First.", "Second."]


@pytest.mark.parametrize("run_dir", ["finished", "killed"])
def test_the_report(run_dir):
    assert CliRunner().invoke(main, ["report", run_dir]).exit_code == 0
    assert "notes.txt" in Path(run_dir, "report.html").read_text(encoding="utf-8")
