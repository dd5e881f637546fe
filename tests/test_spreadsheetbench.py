"""The SpreadsheetBench runner, against the scripted model."""

import json

from benchmarks.spreadsheetbench import main
from toolscript.tables import write_table
from toolscript.testing import ScriptedModel, program

CODE = """
with edit_workbook("input.xlsx", save_as="output.xlsx") as book:
    book.set("Data", "A3", Formula("=A2*2"))
"""


def test_it_scores_right_wrong_and_missing_answers(tmp_path, monkeypatch, capsys):
    goldens = {"a": 8, "b": 9, "c": 8}
    for name, value in goldens.items():
        (folder := tmp_path / "tasks" / name).mkdir(parents=True)
        write_table({"Data": [{"n": 4}]}, folder / "input.xlsx")
        write_table({"Data": [{"n": 4}, {"n": value}]}, folder / "golden.xlsx")
    tasks = [{"id": name, "instruction": "Double it.", "answer": [["Data", "A3"]]} for name in goldens]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    model = ScriptedModel([program(CODE), "Done.", program(CODE), "Done.", "I can't."])
    with model.serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted")
        main([str(tmp_path), "--backend", "local"])
    assert capsys.readouterr().out.splitlines()[:5] == [
        "a: right",
        "b: Data!A3 is 8, not 9",
        "c: no output.xlsx (done)",
        "score: 1 of 3 (33.3%)",
        "rounds: 1.7 a task",
    ]
    first = model.requests[0].body
    assert ".add_chart(" in json.dumps(first["messages"])
    assert ".add_chart(" not in json.dumps([first["system"], first["tools"]])
