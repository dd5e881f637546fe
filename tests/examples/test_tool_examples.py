"""The examples about tools, run as a user runs them, with no API key."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, typed=""):
    done = subprocess.run([sys.executable, EXAMPLES / name], input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "a scripted model stands in" in done.stdout
    return done.stdout


@pytest.mark.parametrize(
    ("typed", "questions", "rows"),
    [
        ("y\ny\n", 2, {"meetings": 1, "mail": 2, "reminders": 1, "notes": 1}),
        ("", 1, {"meetings": 3, "mail": 0, "reminders": 0, "notes": 0}),
    ],
)
def test_the_assistant_changes_only_what_is_approved(typed, questions, rows):
    printed = run("assistant.py", typed)
    assert printed.count("Allow these 2 calls?") == questions
    assert printed.endswith(f"In the database now: {rows}\n")


def test_the_chain_is_exact():
    assert f"Together: EUR {4120 * 0.92 + 1250 * 1.18 + 315_000 * 0.0061:,.2f}" in run("price_chain.py")


def test_the_sql_analysis_finds_the_growth_and_saves_it(tmp_path):
    assert "Of 20,000 sales, West grew most" in run("sql_analysis.py")
    [saved] = tmp_path.rglob("growth.xlsx")
    assert pd.read_excel(saved, engine="calamine").set_index("region")["growth"].idxmax() == "West"


def test_the_restock_orders_all_but_the_large_order():
    assert "Checked 200 parts and ordered 19. Not ordered: ['P000']" in run("mcp_restock.py")
