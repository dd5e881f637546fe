"""Inserting and deleting columns, and deleting scattered rows."""

import openpyxl
import pytest
import xlsxwriter

from tests.tables.edit.samples import SHEET, as_saved_by_excel, cells, sales
from tests.tables.write.workbooks import assert_sound, formula, notes, part, parts, saved, value
from toolscript_guest.tables import TableError, edit_workbook

pytestmark = pytest.mark.filterwarnings("ignore:Sparkline")


def test_everything_follows_an_inserted_column():
    with edit_workbook(sales()) as book:
        book.style("Data", "A1:B1", width=22)
        book.insert_columns("Data", "B", 2)
        book.set("Data", "B1", "code")
    book = assert_sound("book.xlsx")
    data = book["Data"]
    assert data.tables["Sales"].column_names == ["item", "code", "Column2", "qty", "price", "amount"]
    assert (data["F2"].value, data["F6"].value) == ("=D2*E2", "=SUM(F2:F4)")
    assert book.defined_names["Total"].value == "Data!$F$6"
    assert [str(merge) for merge in data.merged_cells.ranges] == ["A8:E8"]
    assert data["D3"].comment.text == "checked"
    assert [(str(r.sqref), r.rules[0].formula) for r in data.conditional_formatting] == [("D2:D4", ["$D2>2"])]
    assert str(data.data_validations.dataValidation[0].sqref) == "D2:D4"
    assert [data.column_dimensions[each].width for each in "ABCD"] == [22] * 4
    assert "Data!$F$2:$F$4" in part("book.xlsx", "xl/charts/chart1.xml")
    assert "<xdr:col>9<" in part("book.xlsx", "xl/drawings/drawing1.xml")
    assert "Column>3<" in part("book.xlsx", "xl/drawings/vmlDrawing1.vml")
    assert "<xm:f>Data!D3:F3</xm:f><xm:sqref>H3<" in part("book.xlsx", SHEET)
    assert saved("book.xlsx", "Summary") == [[120], [6], [2]]


def test_references_to_a_deleted_column_break_and_are_reported():
    with edit_workbook(sales()) as book:
        book.delete_columns("Data", "B")
    data = assert_sound("book.xlsx")["Data"]
    assert data.tables["Sales"].column_names == ["item", "price", "amount"]
    assert (data["C2"].value, formula("book.xlsx", "Summary", "A2")) == ("=#REF!*B2", "=SUM(#REF!)")
    assert not data.conditional_formatting
    assert value("book.xlsx", "Summary", "A1") in (None, "#REF!")
    assert "now give an error" in notes()


def test_what_a_deleted_column_reaches_is_calculated_again():
    numbers = {"A1": 1, "B1": 2, "C1": 4, "D1": 8}
    formulas = {"F2": ("=SUM(A1:D1)", 15), "F3": ("=SUM(1:1)", 15), "F4": ("=COLUMN()", 6)}
    cells(numbers | formulas | {"F5": ('=INDIRECT("B1")', 2), "F6": ("=MYMACRO(D1)", 7)})
    with edit_workbook("book.xlsx") as book:
        book.delete_columns("S", ["A", "C"])
        assert book.get("S", "D2:D6") == [[10], [10], [4], [8], [7]]
    assert formula("book.xlsx", "S", "D2") == "=SUM(A1:B1)"


def test_a_span_of_table_columns_filters_rules_and_panes_shrink():
    with xlsxwriter.Workbook("book.xlsx") as made:
        sheet = made.add_worksheet("S")
        sheet.add_table(
            "A1:C2", {"name": "T", "data": [[1, 2, 4]], "columns": [{"header": h} for h in "abc"]}
        )
        sheet.write_formula("E1", "=SUM(T[[a]:[c]])", None, 7)
        sheet.autofilter("A5:C9")
        sheet.filter_column("C", "x > 1")
        sheet.freeze_panes(1, 2)
        sheet.conditional_format("A6:C9", {"type": "formula", "criteria": "=A6>1"})
    with edit_workbook(as_saved_by_excel("book.xlsx")) as book:
        book.delete_columns("S", "A")
        assert (book.formula("S", "D1"), book.get("S", "D1")) == ("=SUM(T[[b]:[c]])", 6)
    sheet = assert_sound("book.xlsx")["S"]
    assert (sheet.auto_filter.ref, sheet.auto_filter.filterColumn[0].colId) == ("A5:B9", 1)
    assert sheet.freeze_panes == "B2"
    assert [rule.rules[0].formula for rule in sheet.conditional_formatting] == [["A6>1"]]


def test_scattered_rows_go_as_they_would_one_by_one():
    contents = {f"A{row}": row for row in range(1, 11)} | {"B12": ("=SUM(A2:A9)", 44), "C12": ("=A7", 7)}
    with edit_workbook(cells(contents), save_as="at once.xlsx") as book:
        book.delete_rows("S", [9, 2, 3, 5, 3])
    with edit_workbook("book.xlsx") as book:
        for row in (9, 5, 3, 2):
            book.delete_rows("S", row)
    assert part("at once.xlsx", SHEET) == part("book.xlsx", SHEET)
    assert saved("book.xlsx")[-1] == [None, 25, 7]
    assert openpyxl.load_workbook("book.xlsx")["S"]["B8"].value == "=SUM(A2:A5)"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda book: book.delete_columns("Data", "A:D"), "must keep a column"),
        (lambda book: book.insert_columns("Data", "B", 16_383), "past Excel's limit"),
        (lambda book: book.insert_columns("Data", 3), "column's letter"),
        (lambda book: book.delete_rows("Data", [3, 1]), "must keep its header"),
        (lambda book: book.delete_rows("Data", [True, False]), "row number"),
        (lambda book: book.merge("Data", "A6:D6"), "would lose what D6 holds"),
        (lambda book: book.merge("Data", "A2:B2"), "overlaps the table"),
        (lambda book: book.copy("Data", "A2:B2", "C8"), "part of the merged cells"),
        (lambda book: book.copy("Data", "A2:B3", "F1:G3"), "evenly"),
        (lambda book: book.clear("Data", "A1:D4"), "names a column"),
        (lambda book: book.sort("Data", "colour"), "neither a heading nor"),
        (lambda book: book.copy_sheet("Data", "summary"), "already"),
        (lambda book: book.style("Data", "A1", bold=True, border="wavy"), "border must be"),
        (lambda book: book.validate("Data", "B2", ["a,b"]), "Put the choices in cells"),
        (lambda book: book.validate("Data", "B2", "yes"), "not a range"),
        (lambda book: book.conditional_format("Data", "B2", "=B2>", bold=True), "not valid"),
        (lambda book: book.conditional_format("Data", "B2", "=B2>1", size=9), "A rule sets"),
        (lambda book: book.page_setup("Data", landscape=True, paper="B9"), "paper size"),
    ],
)
def test_a_refused_edit_is_not_half_made(edit, message):
    before = parts(sales())
    with edit_workbook("book.xlsx", save_as="after.xlsx") as book, pytest.raises(TableError, match=message):
        edit(book)
    assert parts("after.xlsx") == before
