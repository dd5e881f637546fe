"""The only tests that call the real API. They run when TOOLSCRIPT_LIVE_KEY holds a key."""

import os
from pathlib import Path

import anthropic
import pytest

from toolscript import Agent, run_program_task

KEY = os.environ.get("TOOLSCRIPT_LIVE_KEY")

pytestmark = pytest.mark.skipif(not KEY, reason="TOOLSCRIPT_LIVE_KEY is not set")


def get_sales(region: str) -> list[int]:
    """Return the amounts of a region's sales. The regions are north and south."""
    return {"north": [1203, 3411, 568], "south": [977, 15]}[region]


@pytest.fixture
def options():
    with anthropic.Anthropic(api_key=KEY) as client:
        yield {"client": client, "max_cost": 0.5}


@pytest.mark.parametrize("mode", ["program", "classic"])
def test_tools_and_typed_output(mode, options):
    result = run_program_task(
        "Total both regions' sales.", [get_sales], mode=mode, output_type=int, **options
    )
    assert (result.stop_reason, result.output) == ("done", 6174)


def test_a_file_and_a_second_task_in_one_conversation(options):
    Path("ledger.csv").write_text("account,amount\nrent,900\nfood,45\nfood,30\n")
    with Agent(**options) as agent:
        first = agent.run("Write the totals by account to totals.xlsx.", files=["ledger.csv"])
        second = agent.run("What was the total for food?")
    assert [path.name for path in first.files] == ["totals.xlsx"]
    assert "75" in second.answer
