from pathlib import Path

import pytest

from toolscript import UsageError
from toolscript.evals import Case, Scores, load_suite, missed_thresholds
from toolscript.evals.checks import answer_faults

CASE = '[[case]]\nname = "a"\ntask = "Add."\nanswer = 2\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[case]\n", "line 1"),
        ('[{"task": "Add."}]', "TOML"),
        ("", "case: Field required"),
        (CASE + CASE.replace("answer", "anwser"), "case 2, anwser: Extra"),
        (CASE.replace("2", "true"), "case 1, answer: .* text, a number"),
        (CASE.replace("2", "[]"), "case 1, answer"),
        (CASE + 'calls = [{ tool = "x", times = -1 }]', "case 1, calls 1, times"),
        (CASE + CASE, "2 cases are named 'a'"),
        (CASE + 'files = ["gone.csv"]', "gone.csv"),
        ('tools = "gone.py"\n' + CASE, "gone.py"),
    ],
)
def test_a_malformed_case_file_says_where(text, message):
    Path("cases.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_suite("cases.toml")


def test_a_glob_that_matches_no_case_is_an_error():
    assert [case.name for case in load_suite().only(["one-*"]).cases] == ["one-lookup", "one-write"]
    with pytest.raises(UsageError, match="'tpyo'"):
        load_suite().only(["one-*", "tpyo"])


@pytest.mark.parametrize(
    ("wanted", "right", "wrong"),
    [
        (
            1234.5,
            ["1234.50", "$1,234.5", "**1234.5**."],
            ["1234", "-1234.5", "12,34.5", "1234.5 or 7", "nan"],
        ),
        (-3, ["-3", "-$3.00"], ["3", "-30", ""]),
        (0.5, ["0.5"], ["5", "0.55"]),
        ("New Zealand", ["new  zealand.", "`New Zealand`"], ["not New Zealand", "New Zealand, Peru"]),
        ("007", ["007"], ["7"]),
        (["E-1", "E-12"], ["E-12, E-1", "e-1,e-12."], ["E-12", "E-1, E-1", "E-1, E-12, E-2"]),
    ],
)
def test_answers_are_compared_whole(wanted, right, wrong):
    case = Case(name="a", task="?", answer=wanted)
    assert [given for given in right + wrong if not answer_faults(case, f"So.\n**Answer:** {given}")] == right


def test_only_the_last_answer_line_counts():
    case = Case(name="a", task="?", answer=2, tolerance=0.1)
    assert not answer_faults(case, "Answer: 3\nNo, wait.\nAnswer: 2.1")
    assert answer_faults(case, "Answer: 2\nAnswer: 3")
    assert answer_faults(case, "It is 2.")


def test_thresholds_hold_in_each_mode():
    scores = {
        "program": Scores(10, 0.9, 1, 1, 1, 1, 2, 900, None),
        "classic": Scores(10, 0.8, 1, 1, 1, 1, 6, 9, 1),
    }
    assert missed_thresholds(scores, {"passed": 0.8}, {"rounds": 6}) == []
    assert missed_thresholds(scores, {"passed": 0.9}, {"rounds": 5, "cost": 1}) == [
        "program mode: cost is not known",
        "classic mode: passed is 0.8, under 0.9",
        "classic mode: rounds is 6, over 5",
    ]
