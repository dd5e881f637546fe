from pathlib import Path

import pytest

from tests.tables.edit.samples import sales
from tests.tables.write.workbooks import part, saved
from toolscript import Limits, Sandbox

PROGRAM = """
import pandas as pd
pd.DataFrame({"a": ["=1+1"]}).to_excel("pandas.xlsx", index=False)
with edit_workbook("book.xlsx", save_as="edited.xlsx") as book:
    book.append_rows("Data", [{"item": "fig", "qty": 4, "price": 10}])
    book.add_chart("Data", "pie", "A1:B5")
"""


def test_a_program_writes_and_edits_workbooks_under_the_lock(backend):
    with Sandbox([], backend=backend, files=[sales()], output_dir="out") as box:
        run = box.run(PROGRAM)
    assert run.error is None
    assert saved("out/pandas.xlsx") == [["a"], ["=1+1"]]
    assert saved("out/edited.xlsx", "Summary") == [[200], [10], [2]]
    assert "appended 1 row(s) to Data" in run.summary


XLSXWRITER = """
import xlsxwriter
with xlsxwriter.Workbook("x.xlsx") as book:
    sheet = book.add_worksheet()
    sheet.write_row(0, 0, [6, 7, "=A1*B1", "=MYMACRO(A1)"])
    chart = book.add_chart({"type": "bar"})
    chart.add_series({"values": "=Sheet1!$C$1:$C$1"})
    sheet.insert_chart("A3", chart)
"""
OPENPYXL = """
import openpyxl
book = openpyxl.Workbook()
book.active.append([6, 7, "=A1*B1", "=XLOOKUP(6,A1,B1)"])
book.save("o.xlsx")
"""


def test_a_workbook_from_any_library_goes_out_with_right_values_or_none(backend):
    with Sandbox([], backend=backend, output_dir="out") as box:
        first, second = box.run(XLSXWRITER), box.run(OPENPYXL + "1 / 0")
    assert saved("out/x.xlsx") == saved("out/o.xlsx") == [[6, 7, 42]]
    assert "<c:v>42</c:v>" in part("out/x.xlsx", "xl/charts/chart1.xml")
    assert "MYMACRO: Sheet1!D1" in first.summary
    assert "prefix _xlfn." in second.summary
    assert [path.name for path in second.files] == ["o.xlsx"]


def test_copies_of_inputs_and_other_files_go_out_untouched(backend):
    exec(XLSXWRITER, {})
    program = """
import shutil, openpyxl
shutil.copy("x.xlsx", "copy.xlsx")
openpyxl.Workbook().save("plain.xlsx")
shutil.copy("plain.xlsx", "plain.bin")
open("broken.xlsx", "w").write("not a zip")
"""
    with Sandbox([], backend=backend, files=["x.xlsx"], output_dir="out") as box:
        run = box.run(program)
    assert (run.error, run.notes) == (None, [])
    assert Path("out/copy.xlsx").read_bytes() == Path("x.xlsx").read_bytes()
    assert Path("out/plain.xlsx").read_bytes() == Path("out/plain.bin").read_bytes()
    assert Path("out/broken.xlsx").read_text() == "not a zip"


@pytest.mark.parametrize(
    ("fault", "error"), [("time.sleep(600)", None), ("1 / 0", None), ("os._exit(1)", "crashed")]
)
def test_a_workbook_goes_out_with_no_placeholders_if_the_engine_fails(backend, fault, error):
    sabotage = f"""
import os, time
from toolscript_guest.tables.calculation import engines
engines.FORMUALIZER._calculate = lambda *_: {fault}
"""
    with Sandbox([], backend=backend, output_dir="out", policy=False, limits=Limits(timeout=8)) as box:
        run = box.run(sabotage + XLSXWRITER)
        assert box.run("1 + 1").value == "2"
    assert (run.error and run.error.kind) == error
    assert saved("out/x.xlsx") == [[6, 7]]
    assert 'fullCalcOnLoad="1"' in part("out/x.xlsx", "xl/workbook.xml")
    assert "Sheet1!C1" in run.summary
