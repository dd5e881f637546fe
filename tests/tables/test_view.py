"""Looking at workbooks: as text, as a picture, cell by cell, and beside another."""

import io
from datetime import datetime

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation
from PIL import Image

from toolscript.tables import CellError, TableError, compare_workbooks, edit_workbook, view_workbook
from toolscript_guest.tables import view
from toolscript_guest.tables.xlsx.workbook import Workbook


def sales(path, rows=4, **cells):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Sales"
    sheet.append(["item", "count", "double"])
    for row in range(2, rows + 2):
        sheet.append([f"item {row}", row, f"=B{row}*2"])
    sheet["A1"].font, sheet["A1"].fill = Font(bold=True), PatternFill("solid", fgColor="FFFF00")
    sheet.row_dimensions[3].hidden = True
    sheet.merge_cells("E1:F1")
    sheet.add_data_validation(DataValidation("list", formula1='"a,b"', sqref="G2"))
    for address, value in cells.items():
        sheet[address] = value
    book.save(path)
    return path


def test_a_view_has_values_a_filled_formula_once_and_the_features(tmp_path):
    text = view_workbook(sales(tmp_path / "a.xlsx", A4="007", A5=datetime(2024, 3, 1)))
    assert 'Sheet "Sales" A1:C5\nrow|A|B|C\n1|item|count|double\n2|item 2|2|4\n' in text
    assert '4|"007"|4|8\n5|2024-03-01|5|10\nFormulas: C2:C5 =B2*2\n' in text
    for phrase in ("Merged: E1:F1", "Hidden rows: 3", "A1 bold fill #FFFF00", 'G2 list ="a,b"'):
        assert phrase in text


def test_a_long_sheet_shows_its_ends_and_its_unusual_rows(tmp_path):
    path = sales(tmp_path / "a.xlsx", rows=3000, C1700=5)
    text = view_workbook(path)
    assert len(text) < 4200
    for line in ("2|item 2|2|4", "1700|item 1700|1700|5", "3001|item 3001|3001|6002"):
        assert line in text.splitlines()
    assert view_workbook(path, "Sales", "B900:B901").splitlines()[1:4] == ["row|B", "900|900", "901|901"]


def test_formula_find_evaluate_and_picture(tmp_path):
    book = Workbook(sales(tmp_path / "a.xlsx"))
    assert [view.formula(book, "Sales", cell) for cell in ("C3", "B3", "Z9")] == ["=B3*2", None, None]
    assert view.find(book, "ITEM 3") == ["Sales!A3"]
    assert view.evaluate(book, "Sales", "=SUM(B:Z)") == 42
    assert view.evaluate(book, "Sales", "=B2:B3+1") == [[3], [4]]
    assert isinstance(view.evaluate(book, "Sales", "=1/0"), CellError)
    assert not book.sheet("Sales").grid.is_changed()
    small, large = (Image.open(io.BytesIO(view.picture(book, "Sales", at))) for at in ("A1:B2", "A:C"))
    assert small.width < large.width


def test_comparing_lists_changed_values_and_formulas(tmp_path):
    old, new = sales(tmp_path / "a.xlsx"), sales(tmp_path / "b.xlsx", B2=7, C3="=B3*3", A5=None)
    assert compare_workbooks(old, new).to_numpy().tolist() == [
        ["Sales", "B2", 2, 7],
        ["Sales", "C2", 4, 14],
        ["Sales", "C3", "=B3*2", "=B3*3"],
        ["Sales", "A5", "item 5", None],
    ]
    assert compare_workbooks(old, old).empty


def test_what_is_not_a_workbook_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    with pytest.raises(TableError, match="Use read_table"):
        view_workbook(tmp_path / "a.csv")


def test_a_picture_has_the_chart_beside_the_cells(tmp_path):
    file = openpyxl.load_workbook(sales(tmp_path / "a.xlsx"))
    chart = BarChart()
    chart.add_data(Reference(file.active, 3, 2, 3, 5))
    file.active.add_chart(chart, "H2")
    file.active["A1"].fill = PatternFill()
    for row in range(2, 6):
        file.active.cell(row, 3, row)
    file.save(tmp_path / "a.xlsx")
    drawn = Image.open(io.BytesIO(view.picture(Workbook(tmp_path / "a.xlsx"), "Sales"))).convert("RGB")
    assert sum(count for count, color in drawn.getcolors(1 << 24) if max(color) - min(color) > 50) > 5000


def test_a_view_shows_borders_and_alignment_and_only_the_rules_of_its_cells():
    sales("book.xlsx")
    with edit_workbook("book.xlsx") as book:
        book.style("Sales", "A2", border="thin", align="center", wrap=True)
        book.validate("Sales", "A3", ["1", "2"])
        assert "border center wrap" in book.view("Sales", "A2")
        assert "Validation" not in book.view("Sales", "A2") and "Validation" in book.view("Sales", "A3")
