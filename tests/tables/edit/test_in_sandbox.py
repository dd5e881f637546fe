from tests.tables.edit.samples import sales
from tests.tables.write.workbooks import saved
from toolscript import Sandbox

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
