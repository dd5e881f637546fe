"""What a user's type checker sees. Each line that ends in `# error` must be reported, and no other."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from toolscript import AgentOptions, Tool, ToolOptions
from toolscript.agent.options import Options

SAMPLE = """
from dataclasses import dataclass
from typing import assert_type

from toolscript import Agent, Sandbox, run_batch, run_program_task, tool


@dataclass
class Total:
    amount: float


@tool(effect="write")
def refund(order: int) -> str:
    return "paid"


@tool
async def get_order(order: int) -> Total:
    return Total(1)


class Bank:
    @tool(effect="read")
    def balance(self, account: str) -> float:
        return 1


async def main(agent: Agent) -> None:
    assert_type(refund(1), str)
    assert_type(await get_order(1), Total)
    assert_type(Bank().balance("a"), float)
    assert_type(run_program_task("Go.", [refund, get_order], output_type=Total, max_rounds=3).output, Total)
    assert_type((await agent.arun("Go.", output_type=list[Total])).output, list[Total])
    refund("one")  # error
    Bank().balance(1)  # error
    tool(refund, efect="write")  # error
    tool(effect="writes")  # error
    Agent(modle="claude-sonnet-5-6")  # error
    Agent(mode="fast")  # error
    Sandbox(limit=None)  # error
    run_program_task("Go.", max_round=3)  # error
    run_batch(["Go."], max_cost="1")  # error
    print(agent.run("Go.", output_type=Total).output.total)  # error
"""


@pytest.mark.parametrize(
    "checker", [["mypy", "--strict", "--config-file="], ["pyright", "--pythonpath", sys.executable]]
)
def test_a_checker_reports_exactly_the_mistakes(checker):
    Path("sample.py").write_text(SAMPLE)
    run = subprocess.run(
        [sys.executable, "-m", *checker, "sample.py"], capture_output=True, text=True, check=False
    )
    reported = {int(line) for line in re.findall(r"sample\.py:(\d+)[:\d]*[: -]+error", run.stdout)}
    marked = {n for n, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("# error")}
    assert reported == marked, run.stdout + run.stderr


def test_the_typed_options_are_those_that_are_accepted():
    assert AgentOptions.__optional_keys__ == {field.name for field in dataclasses.fields(Options)}
    assert ToolOptions.__optional_keys__ == inspect.signature(Tool).parameters.keys() - {"function"}
