"""A workbook among the inputs: its reference, and the parts that another library loses."""

import pytest
import xlsxwriter

from toolscript import Sandbox


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    with xlsxwriter.Workbook(folder / "plan.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["item", "count"])
        sheet.insert_textbox("D2", "Read me")
    with Sandbox([], backend="local", files=[folder / "plan.xlsx"], output_dir=folder / "out") as sandbox:
        yield sandbox


def test_the_reference_comes_with_a_workbook_and_is_otherwise_in_help(sandbox):
    assert ".add_chart(" in sandbox.tool_definition["description"]
    assert ".add_chart(" not in sandbox.describe()["description"]
    assert ".add_chart(" in sandbox.run("help(edit_workbook)").summary


def test_programs_can_view_and_compare(sandbox):
    code = "print(view_workbook('plan.xlsx'), len(compare_workbooks('plan.xlsx', 'plan.xlsx')))"
    assert "1|item|count\nAlso: text box: Read me 0" in sandbox.run(code).summary


def test_parts_that_another_library_dropped_are_named(sandbox):
    summary = sandbox.run("import openpyxl\nopenpyxl.load_workbook('plan.xlsx').save('new.xlsx')").summary
    assert "new.xlsx has lost drawings that the user's plan.xlsx had" in summary
    assert "edit_workbook" in summary


def test_an_edited_or_unrelated_workbook_has_lost_nothing(sandbox):
    code = """
import openpyxl
with edit_workbook('plan.xlsx', save_as='edited.xlsx') as book:
    book.set(0, 'A2', 'bolt')
openpyxl.Workbook().save('other.xlsx')
"""
    summary = sandbox.run(code).summary
    assert "other.xlsx" in summary
    assert "lost" not in summary
