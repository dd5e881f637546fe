import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from tests.tables.write.workbooks import formula, part, saved
from toolscript_guest.tables import Formula, write_table
from toolscript_guest.tables.errors import TableError


@pytest.fixture(params=["xlsxwriter", "openpyxl"])
def engine(request, monkeypatch):
    """Guards the writers for one test only: others use them to make their samples."""
    from toolscript_guest.tables import to_excel

    for writer in (to_excel.XlsxWriter, to_excel.OpenpyxlWriter):
        for name in ("_value_with_fmt", "_write_cells", "close"):
            monkeypatch.setattr(writer, name, getattr(writer, name))
    to_excel.guard_excel_writers.cache_clear()
    to_excel.guard_excel_writers()
    return request.param


def test_text_stays_text(engine):
    texts = ["=1+1", "{=A1}", "#N/A", "http://example.com/" + "x" * 3000, "007"]
    pd.DataFrame({"=head": texts}, index=["=index"] * 5).to_excel("out.xlsx", engine=engine)
    assert saved("out.xlsx") == [[None, "=head"], *(["=index", text] for text in texts)]
    assert "<f" not in part("out.xlsx", "xl/worksheets/sheet1.xml").replace("<fo", "")


def test_nothing_is_cut(engine):
    pd.DataFrame({"id": [4111111111111111111]}).to_excel("out.xlsx", engine=engine, index=False)
    assert saved("out.xlsx")[1] == ["4111111111111111111"]
    with pytest.raises(TableError, match="32,767"):
        pd.DataFrame({"memo": ["x" * 40000]}).to_excel("out.xlsx", engine=engine)
    with pytest.raises(TableError, match="1,048,576 rows"):
        pd.DataFrame({"a": [1, 2]}).to_excel("out.xlsx", engine=engine, startrow=1_048_574)


def test_formulas_that_are_meant_get_real_values(engine):
    with pd.ExcelWriter("out.xlsx", engine=engine) as writer:
        pd.DataFrame({"a": [4], "b": [Formula("=A2*2")]}).to_excel(writer, index=False)
        if engine == "xlsxwriter":
            writer.sheets["Sheet1"].write("C2", "=B2+1")
        else:
            writer.sheets["Sheet1"]["C2"] = "=B2+1"
    assert formula("out.xlsx", "Sheet1", "B2") == "=A2*2"
    assert saved("out.xlsx")[1] == [4, 8, 9]


@pytest.mark.parametrize("first", ["import pandas", "from toolscript_guest.tables import write_table"])
def test_installing_is_light_and_takes_effect_on_import(first):
    program = f"""
import sys
from toolscript_guest.library_defaults import install
install(); install()
assert not {{"pandas", "numpy", "openpyxl", "xlsxwriter"}} & set(sys.modules)
{first}
sys.modules["pandas"].DataFrame({{"a": ["=1+1"]}}).to_excel("out.xlsx", index=False)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert saved("out.xlsx") == [["a"], ["=1+1"]]


def test_a_formula_for_a_whole_column_is_filled_down(engine):
    pd.DataFrame({"a": [1, 2], "b": Formula("=A2*2")}).to_excel("out.xlsx", engine=engine, index=False)
    assert saved("out.xlsx")[1:] == [[1, 2], [2, 4]]


def test_odd_values_are_written_as_write_table_does(engine):
    values = [datetime(1900, 1, 1), date(1850, 1, 1), datetime.max, np.float32(0.1), "bell\a", "_x0041_"]
    frame = pd.DataFrame({"a": pd.Series(values, dtype=object)})
    frame.to_excel("out.xlsx", engine=engine, index=False)
    write_table(frame, "ours.xlsx")
    assert saved("out.xlsx") == saved("ours.xlsx")


def test_text_stays_text_in_stacked_headings_and_through_a_styler(engine):
    labels = pd.MultiIndex.from_tuples([("=a", "=b"), ("=a", "=c")], names=["=d", "=e"])
    styler = pd.DataFrame("=1+1", labels, labels).style.set_properties(color="red")
    styler.to_excel("out.xlsx", engine=engine)
    assert "<f>" not in part("out.xlsx", "xl/worksheets/sheet1.xml")
    assert saved("out.xlsx")[-1][-1] == "=1+1"
