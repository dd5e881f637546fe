from pathlib import Path

from tests.cli.driving import SHOP, Session, prices_set, serving
from toolscript.testing import call, program

SET_THREE = """
note = await get_review()
done = await set_price.map([{"sku": s, "price": 9, "note": note} for s in "ABC"], return_exceptions=True)
print(note)
"""


def test_a_person_picks_from_a_batch_and_control_codes_stay_text(monkeypatch):
    script = [program(SET_THREE), lambda request: "Review: " + request.last_result.splitlines()[0]]
    with serving(monkeypatch, script), Session("run", "Raise prices.", *SHOP) as session:
        session.type("y\n")
        session.wait_for("Approve?")
        assert "│ 2 │ 'B' │ 9.0" in session.text
        assert prices_set() == []
        session.type("1,3\n")
        assert session.exit_code() == 0
    assert prices_set() == ["A", "C"]
    assert r"Review: [bold red]x[/] \x1b]0;owned\x07\x1b[2J <b>" in session.text
    assert "noise at import" in session.text
    assert session.screen.title == ""


def test_progress_shows_calls_done_rate_and_time_left_and_then_goes():
    Path("saved.py").write_text(
        "print('Counting')\nsum(await count_stock.map([{'shelf': n} for n in range(10)]))"
    )
    with Session("exec", "saved.py", *SHOP) as session:
        session.wait_for("5 of 10 calls")
        session.wait_for("s left")
        session.wait_for("Counting")
        assert "/s," in session.text
        Path("go").touch()
        assert session.exit_code() == 0
    assert "Counting\n45\n" in session.text
    assert "left" not in session.text


def test_ctrl_c_at_a_question_runs_nothing_and_gives_the_terminal_back():
    Path("saved.py").write_text(SET_THREE)
    with Session("exec", "saved.py", *SHOP) as session:
        session.wait_for("Approve?")
        session.type("\x03")
        assert session.exit_code() == 130
    assert prices_set() == []
    assert session.text.endswith("Interrupted.")
    assert not session.screen.cursor.hidden


def test_ctrl_c_tells_which_calls_were_made():
    Path("saved.py").write_text("await set_price('A', 1)\nprint('Set', 1)\nwhile True: pass")
    with Session("exec", "saved.py", *SHOP, "--allow=set_price") as session:
        session.wait_for("Set 1")
        session.type("\x03")
        assert session.exit_code() == 130
    assert "Before it stopped: 1 call of set_price." in session.text


def test_chat_goes_on_after_ctrl_c(monkeypatch):
    script = [call("set_price", sku="A", price=1), lambda request: "You said: " + request.text[-11:]]
    with serving(monkeypatch, script), Session("chat", *SHOP, "--mode=classic") as session:
        session.wait_for("›")
        session.type("Set it.\n")
        session.wait_for("Approve?")
        session.type("\x03")
        session.wait_for("›", 2)
        session.type("Never mind.\n")
        session.wait_for("You said: Never mind.")
        session.wait_for("›", 3)
        session.type("\x04")
        assert session.exit_code() == 0
    assert prices_set() == []
