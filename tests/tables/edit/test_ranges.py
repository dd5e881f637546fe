"""Sorting, copying and clearing, and the look of a sheet."""

from pathlib import Path

import pytest
import xlsxwriter

from tests.tables.edit.samples import as_saved_by_excel, cells, sales
from tests.tables.write.workbooks import (
    assert_same_values,
    assert_sound,
    notes,
    part,
    saved,
    through_libreoffice,
)
from toolscript_guest.tables import Formula, TableError, edit_workbook, read_table, write_table

pytestmark = pytest.mark.filterwarnings("ignore:Sparkline")


def test_sorted_rows_keep_their_formats_formulas_and_notes():
    with edit_workbook(sales()) as book:
        book.style("Data", "A2", bold=True, height=40)
        book.sort("Data", "item", descending=True)
        book.sort("Data", "amount", cells="A3:D4")
    data = assert_sound("book.xlsx")["Data"]
    assert [row[:4] for row in saved("book.xlsx")[1:4]] == [
        ["plum", 3, 10, 30],
        ["apple", 1, 10, 10],
        ["pear", 2, 10, 20],
    ]
    assert (data["D3"].value, data["A3"].font.b, data.row_dimensions[3].height) == ("=B3*C3", True, 40)
    assert data["B4"].comment.text == "checked"


@pytest.mark.parametrize(
    ("descending", "expected"),
    [(False, [2, 10, "a", "B", "é", "f", True, None]), (True, [True, "f", "é", "B", "a", 10, 2, None])],
)
def test_the_order_is_excels_in_a_block_with_no_header(descending, expected):
    column = {f"C{row}": each for row, each in enumerate([10, "B", None, True, "f", "a", 2, "é"], 7)}
    with edit_workbook(cells(column | {"E7": "beside"})) as book:
        book.sort("S", "C", descending, cells="C7:C14")
        assert (book.get("S", "C7:C14"), book.get("S", "E7")) == ([[each] for each in expected], "beside")


def test_sorting_by_several_keys_keeps_each_rows_results_and_a_running_total():
    with edit_workbook(cells({"H1": 10})) as book:
        book.set("S", "A7", [["team", "n", "scaled", "running"], ["b", 1], ["a", 2], ["b", 3]])
        for row in (8, 9, 10):
            book.set("S", f"C{row}", Formula(f"=B{row}*H1"))
        book.set("S", "D8", Formula("=B8"))
        book.set("S", "D9:D10", Formula("=D8+B9"))
        book.sort("S", ["team", "n"], [False, True], cells="A7:D10")
        assert book.get("S", "A8:D10") == [["a", 2, 20, 2], ["b", 3, 30, 5], ["b", 1, 10, 6]]
        book.set("S", "C10", Formula("=B9"))
        with pytest.raises(TableError, match="C10 reads other rows"):
            book.sort("S", "n", cells="A7:D10")


def test_a_copy_is_what_excel_pastes():
    with edit_workbook(sales()) as book:
        book.copy("Data", "A1:D9", "C11", "Summary")
        book.copy("Data", "D2", "A20")
        book.copy("Data", "D2:D4", "F20", values=True)
        book.copy("Data", "D2", "G20:G21")
    book = assert_sound("book.xlsx")
    data, pasted = book["Data"], book["Summary"]
    assert (pasted["F12"].value, pasted["F12"].number_format) == ("=D12*E12", "#,##0.00")
    assert saved("book.xlsx", "Summary")[15][5] == 60
    assert [str(merge) for merge in pasted.merged_cells.ranges] == ["C18:E18"]
    assert [(str(r.sqref), r.rules[0].formula) for r in pasted.conditional_formatting] == [
        ("D12:D14", ["$B12>2"])
    ]
    assert str(pasted.data_validations.dataValidation[0].sqref) == "D12:D14"
    assert pasted["C19"].hyperlink.location == "Data!D6"
    assert [data[at].value for at in ("A20", "F22", "G21")] == ["=#REF!*#REF!", 30, "=E21*F21"]


def test_a_copy_may_overlap_its_source_and_carry_a_spill():
    with edit_workbook(cells({"A1": 1, "A2": 2, "A3": 3})) as book:
        book.set("S", "B1", Formula("=A1:A2*2"))
        book.copy("S", "A1:B3", "C1")
        book.copy("S", "C1:C3", "C2")
    assert_sound("book.xlsx")
    assert [row[2:] for row in saved("book.xlsx")] == [[1, 2], [1, 2], [2, None], [3, None]]


def test_clearing_keeps_the_look_unless_asked():
    with edit_workbook(sales()) as book:
        book.clear("Data", "C2")
        book.clear("Data", "B3:C3", formats=True)
        assert book.get("Summary", "A1") == 60
    data = assert_sound("book.xlsx")["Data"]
    assert [(data[at].value, data[at].font.i) for at in ("C2", "C3")] == [(None, True), (None, False)]
    assert [str(rule.sqref) for rule in data.conditional_formatting] == ["B2 B4"]


def test_a_copied_sheet_stands_on_its_own():
    with edit_workbook(sales()) as book:
        book.set("Data", "F1", Formula("=SUM(Sales[qty])+Total"))
        book.copy_sheet("Data", "March")
        book.set("March", "B2", 5)
        assert [book.get(name, "F1") for name in ("Data", "March")] == [66, 110]
    book = assert_sound("book.xlsx")
    assert list(book["March"].tables) == ["Sales_2"]
    assert book["March"]["B3"].comment.text == "checked"
    assert not book["March"].sheet_view.tabSelected
    assert "'March'!$D$2:$D$4" in part("book.xlsx", "xl/charts/chart2.xml")
    assert "March" not in part("book.xlsx", "xl/charts/chart1.xml")
    assert_same_values("book.xlsx", through_libreoffice(["book.xlsx"], recalculate=True)[0])


def test_links_out_of_the_file_come_along():
    with xlsxwriter.Workbook("book.xlsx") as made:
        made.add_worksheet("S").write_url("A1", "https://example.com/")
        made.add_worksheet("T")
    with edit_workbook(as_saved_by_excel("book.xlsx")) as book:
        book.copy("S", "A1", "B2", "T")
    assert assert_sound("book.xlsx")["T"]["B2"].hyperlink.target == "https://example.com/"


def test_styles_merges_panes_rules_and_printing():
    with edit_workbook(sales()) as book:
        book.style(
            "Data", "C2", border="medium", size=14, font="Arial", underline=True, valign="top", height=30
        )
        book.unmerge("Data", "B8")
        book.merge("Data", "A11:D12")
        book.freeze("Data", "B2")
        book.conditional_format("Data", "A2:D4", "=$D2>15", fill="#FFEB9C", bold=True)
        book.validate("Data", "B2", ["yes", 'say "no"'])
        book.validate("Summary", "B1:B3", "Data!A2:A4")
        book.page_setup("Data", landscape=True, fit_width=True, paper="A4", area="A1:D6", repeat_rows="1:1")
    book = assert_sound("book.xlsx")
    data = book["Data"]
    cell, font = data["C2"], data["C2"].font
    assert (font.sz, font.name, font.u, font.i, font.scheme) == (14, "Arial", "single", True, None)
    assert (cell.border.top.style, cell.alignment.vertical, data.row_dimensions[2].height) == (
        "medium",
        "top",
        30,
    )
    assert ([str(merge) for merge in data.merged_cells.ranges], data.freeze_panes) == (["A11:D12"], "B2")
    [rule] = data.conditional_formatting["A2:D4"]
    assert (rule.formula, rule.priority, rule.dxf.fill.bgColor.rgb) == (["$D2>15"], 1, "FFFFEB9C")
    lists = {str(each.sqref): each.formula1 for each in data.data_validations.dataValidation}
    assert lists == {"B3:B4": "0", "B2": '"yes,say ""no"""'}
    assert book["Summary"].data_validations.dataValidation[0].formula1 == "'Data'!$A$2:$A$4"
    assert (data.page_setup.orientation, data.page_setup.paperSize) == ("landscape", 9)
    assert (data.print_area, data.print_title_rows) == ("'Data'!$A$1:$D$6", "$1:$1")


def test_a_block_that_only_looks_saves_nothing():
    before = Path(sales()).read_bytes()
    with edit_workbook("book.xlsx") as book:
        assert "apple" in book.view("Data")
        assert (book.find("pear"), book.formula("Data", "D2")) == (["Data!A3"], "=B2*C2")
        assert book.evaluate("Data", "=MAX(D2:D4)") == 30
        assert book.picture("Data").startswith(b"\x89PNG")
        book.delete_rows("Data", [])
    assert (Path("book.xlsx").read_bytes(), notes()) == (before, "")


def test_a_totals_row_is_live_and_is_not_read_as_data():
    rows = [{"item": "a", "qty": 1, "amount": 1.5}, {"item": "b", "qty": 2, "amount": 2.25}]
    write_table(rows, "book.xlsx", totals=["amount"])
    assert assert_sound("book.xlsx").active.auto_filter.ref == "A1:C3"
    assert saved("book.xlsx")[-1] == ["Total", None, 3.75]
    assert len(read_table("book.xlsx")) == 2
    with edit_workbook("book.xlsx") as book:
        book.append_rows(0, [{"item": "c", "qty": 1, "amount": 4}])
        book.sort(0, "amount", descending=True)
    assert [row[2] for row in saved("book.xlsx")[1:]] == [4, 2.25, 1.5, 7.75]
    for name, column, message in [
        ("a.xlsx", "item", "isn't all numbers"),
        ("a.xlsx", "x", "columns are"),
        ("a.csv", "qty", "Only .xlsx"),
    ]:
        with pytest.raises(TableError, match=message):
            write_table(rows, name, totals=[column])


def sheet_of_rows(*rows):
    with xlsxwriter.Workbook("book.xlsx") as made:
        sheet = made.add_worksheet("S")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return "book.xlsx"


@pytest.mark.parametrize(
    ("rows", "by", "area", "cause"),
    [
        ([["n", "v"], ["c", 3], ["a", 1], ["Total", "=SUM($B$2:$B$3)"]], "v", "A1:B4", "cells that it reads"),
        ([["n", "v", None, "code"], ["c", 1, None, "x"], ["a", 2], ["b", 3]], "v", None, "blank column C"),
        (
            [["v", "sum"], [3, "=SUM($A$2:A2)"], [1, "=SUM($A$2:A3)"], [2, "=SUM($A$2:A4)"]],
            "sum",
            "A1:B4",
            "order",
        ),
    ],
)
def test_a_sort_that_would_scramble_the_sheet_is_refused(rows, by, area, cause):
    with edit_workbook(sheet_of_rows(*rows)) as book, pytest.raises(TableError, match=cause):
        book.sort("S", by, descending=True, cells=area)


def test_a_copy_of_a_tables_total_names_the_table():
    with xlsxwriter.Workbook("book.xlsx") as made:
        columns = [{"header": "q", "total_function": "sum"}]
        options = {"name": "Sales", "data": [[1], [2]], "total_row": True, "columns": columns}
        made.add_worksheet("S").add_table("A1:A4", options)
    with edit_workbook("book.xlsx") as book:
        book.copy("S", "A4", "D9")
        assert (book.formula("S", "D9"), book.get("S", "D9")) == ("=SUBTOTAL(109,Sales[q])", 3)


def test_each_row_can_have_its_own_choices():
    with edit_workbook(sheet_of_rows(["a", "b"], ["c", "d"])) as book:
        book.validate("S", "C1:C2", "=$A1:$B1")
    assert "<formula1>$A1:$B1</formula1>" in part("book.xlsx", "xl/worksheets/sheet1.xml")
