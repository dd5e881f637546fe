from pathlib import Path

import pytest

from tests.cli.driving import Session

TOOLS = """
import pathlib, time
from toolscript import tool

@tool(effect="write", timeout=300)
def transfer() -> None:
    print("Debited", flush=True)
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    pathlib.Path("credited").touch()
"""


@pytest.fixture
def interrupted():
    """The command, after one Ctrl-C in the middle of a write."""
    Path("tools.py").write_text(TOOLS)
    Path("job.py").write_text("await transfer()")
    with Session("exec", "job.py", "--tools=tools.py", "--allow=transfer", "--backend=local") as session:
        session.wait_for("Debited")
        session.type("\x03")
        session.wait_for("Waiting for")
        yield session


def test_ctrl_c_lets_a_write_finish_and_says_so(interrupted):
    Path("go").touch()
    assert interrupted.exit_code() == 130
    assert Path("credited").exists()
    assert "Before it stopped: 1 call of transfer." in interrupted.text


def test_a_second_ctrl_c_leaves_at_once(interrupted):
    interrupted.type("\x03")
    assert interrupted.exit_code() == 130
    assert not Path("credited").exists()
    assert not interrupted.screen.cursor.hidden
