import os
import re
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from tests.tables.edit.samples import SHEET, cells, sales
from tests.tables.write.workbooks import assert_sound, formula, notes, part, parts, rewrite_part, saved, value
from toolscript_guest.tables import Formula, edit_workbook, write_table
from toolscript_guest.tables.errors import TableError

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")


def test_one_cell_changes_only_what_depends_on_it():
    before = parts(sales())
    with edit_workbook("book.xlsx") as book:
        book.set("Data", "B2", 5)
        assert book.get("Data", "D6") == 100
    after = parts("book.xlsx")
    assert list(after) == list(before)
    changed = {name for name in after if after[name] != before[name]}
    assert changed == {SHEET, "xl/worksheets/sheet2.xml", "xl/workbook.xml", "xl/charts/chart1.xml"}
    assert saved("book.xlsx", "Summary") == [[200], [10], [2]]
    assert "<c:v>50</c:v>" in part("book.xlsx", "xl/charts/chart1.xml")
    assert notes() == (
        "Edited book.xlsx: set Data!B2. 4 formula(s) are new or have a new value: "
        "Data!D2, Data!D6, Summary!A1, Summary!A2."
    )


def test_an_exception_leaves_the_file_as_it_was():
    before = Path(sales()).read_bytes()
    with pytest.raises(ZeroDivisionError), edit_workbook("book.xlsx") as book:
        book.set("Data", "B2", 5)
        book.set("Data", "B3", 1 / 0)
    assert Path("book.xlsx").read_bytes() == before
    assert (os.listdir(), notes()) == (["book.xlsx"], "")
    with pytest.raises(TableError, match="closed"):
        book.set("Data", "B2", 5)


def test_save_as_leaves_the_source_alone():
    before = Path(sales()).read_bytes()
    with edit_workbook("book.xlsx", save_as="new/copy.xlsx") as book:
        book.set("data", "b2", 5)
    assert Path("book.xlsx").read_bytes() == before
    assert value("new/copy.xlsx", "Data", "B2") == 5


def test_text_stays_text_and_cells_keep_their_style():
    with edit_workbook(sales()) as book:
        book.set("Data", "A2", "=1+1")
        book.set("Data", "C2", date(2024, 3, 1))
        book.set("Data", "D3", 2**70)
        book.set("Data", "C4", None)
        assert book.get("Data", "A2:C2") == [["=1+1", 1, datetime(2024, 3, 1)]]
    sheet = openpyxl.load_workbook("book.xlsx")["Data"]
    assert (sheet["A2"].data_type, sheet["D3"].value, sheet["C4"].value) == ("s", str(2**70), None)
    assert (sheet["C2"].number_format, sheet["C2"].font.i) == ("yyyy-mm-dd", True)
    assert "replacing 1 formula" in notes()


def test_blocks_and_ranges():
    with edit_workbook(cells({})) as book:
        book.set("S", "A1", pd.DataFrame({"a": [1, 2]}))
        book.set("S", "B1", ["b", 3, 4])
        book.set("S", "C2:C3", Formula("=A2*B2"))
        book.set("S", "A4:C4", [7, 8, 9])
        book.set("S", "B5", [[5, 6]])
    assert saved("book.xlsx") == [["a", "b", None], [1, 3, 3], [2, 4, 8], [7, 8, 9], [None, 5, 6]]
    assert_sound("book.xlsx")


def test_dates_follow_the_workbooks_calendar():
    with xlsxwriter.Workbook("book.xlsx", {"date_1904": True}) as old:
        old.add_worksheet("S")
    with edit_workbook("book.xlsx") as book:
        book.set("S", "A1:B1", [date(2024, 3, 1), Formula("=YEAR(A1)")])
    assert saved("book.xlsx") == [[date(2024, 3, 1), 2024]]


def test_a_renamed_table_column_is_renamed_in_formulas():
    with edit_workbook(sales()) as book:
        book.set("Data", "B1", "units #")
        book.set("Data", "B2", 11)
    assert formula("book.xlsx", "Summary", "A2") == "=SUM(Sales[units '#])"
    assert value("book.xlsx", "Summary", "A2") == 16
    assert_sound("book.xlsx")


def test_styles_change_only_what_is_named():
    with edit_workbook(sales()) as book:
        book.style("Data", "C2:C3", bold=True, color="#9C0006", fill="FFEB9C", align="center", width=20)
        book.style("Data", "B:B", number_format="0.0%", wrap=True)
    sheet = openpyxl.load_workbook("book.xlsx")["Data"]
    cell = sheet["C3"]
    assert (cell.font.b, cell.font.i, cell.font.color.rgb, cell.fill.fgColor.rgb) == (
        1,
        1,
        "FF9C0006",
        "FFFFEB9C",
    )
    assert (cell.value, cell.number_format, cell.alignment.horizontal) == (10, "#,##0.00", "center")
    assert (sheet["C4"].font.b, sheet["B4"].number_format, sheet.column_dimensions["C"].width) == (
        0,
        "0.0%",
        20,
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda book: book.set("Nope", "A1", 1), r"\['Data', 'Summary'\]"),
        (lambda book: book.set("Data", "A0", 1), "not an address"),
        (lambda book: book.set("Data", "XFE1", 1), "not an address"),
        (lambda book: book.set("Data", "XFD1", [[1, 2]]), "past Excel's"),
        (lambda book: book.set("Data", "B8", 1), "Set A8 instead"),
        (lambda book: book.set("Data", "A2", ["ok", "x" * 40000]), "A3.*32,767"),
        (lambda book: book.set("Data", "A2:A4", [1, 2]), "don't fill"),
        (lambda book: book.set("Data", "B1", "item"), "no other column"),
        (lambda book: book.set("Data", "B2", Formula("=1+")), "nothing follows"),
        (lambda book: book.set("Data", "G2", Formula("=1+*2")), "nothing comes before"),
        (lambda book: book.set("Data", "G2", Formula("=2 A1")), "no operator"),
        (lambda book: book.set("Data", "G2", Formula("=VLOOKUP(A1)")), "at least 3 argument"),
        (lambda book: book.set("Data", "G2", Formula("=IF(A1,2,3,4)")), "at most 3 argument"),
        (lambda book: book.set("Data", "G2", Formula("=SUMIFS(B:B,A:A,1,C:C)")), "in pairs"),
        (lambda book: book.set("Data", "G2", Formula("=COUNTIF(YEAR(A2:A4),1)")), "must be a range"),
        (lambda book: book.set("Data", "G2", Formula("=BYROW(B2:C4,SUM)")), r"LAMBDA\(x, SUM"),
        (lambda book: book.set("Data", "G2", Formula("=LET(x1,2,x1)")), "plain name"),
        (lambda book: book.set("Data", "G2", Formula("=A1048577")), "last row"),
        (lambda book: book.set("Data", "G2", Formula("=A0")), "not a cell"),
        (lambda book: book.set("Data", "G2", Formula("={1,2;3}")), "of one length"),
        (lambda book: book.set("Data", "G2", Formula(f'="{"x" * 256}"')), "over 255"),
        (lambda book: book.set("Data", "G2", Formula("=[old.xlsx]S!A1")), "another file"),
        (lambda book: book.set("Data", "G2", Formula("=SUM(Sales[nope])")), "no column 'nope'"),
        (lambda book: book.set("Data", "G2", Formula("=SUM(Nope[qty])")), "no table Nope"),
        (lambda book: book.set("Data", "D2", Formula("=SORT(B2:B4)")), "can't hold a spill"),
        (lambda book: book.add_column("Data", "x", Formula("=B2:B4*2")), "can't hold a spill"),
        (lambda book: book.add_column("Data", "x", 1, number_format='0 "kg'), "not closed"),
        (lambda book: book.style("Data", "A1", number_format="0.00 USD"), "double quotes"),
        (lambda book: book.style("Data", "A1", number_format="{:.2f}"), "Python's"),
        (lambda book: book.style("Data", "A1", number_format="[Purple]0"), "square brackets"),
        (lambda book: book.style("Data", "A1", number_format="0;0;0;0;0"), "four sections"),
        (lambda book: book.style("Data", "A1", fill="red"), "not a colour"),
        (lambda book: book.style("Data", "A1", glow=3), "It takes bold"),
        (lambda book: book.add_column("Data", "x", [1, 2]), "2 values for 3 rows"),
        (lambda book: book.add_column("Data", "QTY", 1), "already"),
        (lambda book: book.append_rows("Data", [{"nope": 1}]), "no column 'nope'"),
        (lambda book: book.append_rows("Data", [{"item": "x" * 40000}]), "32,767"),
        (lambda book: book.delete_rows("Data", 1), "keep its header"),
        (lambda book: book.delete_rows("Data", 2, 3), "replace_rows"),
        (lambda book: book.insert_rows("Data", 0), "from 1"),
        (lambda book: book.insert_rows("Data", 2, 1_048_570), "limit"),
        (lambda book: book.add_sheet("data"), "already"),
        (lambda book: book.add_sheet("New", [{"a": "x" * 40000}]), "32,767"),
        (lambda book: book.rename_sheet("Data", "a/b"), "Try 'a-b'"),
        (lambda book: book.add_chart("Data", "radar", "A1:B4"), "column, bar"),
        (lambda book: book.add_chart("Data", "line", "B1:B4"), "column of labels"),
        (lambda book: book.add_chart("Data", "line", "B1:B4,A1:A4"), "no numbers"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(edit, message):
    before = parts(sales())
    with edit_workbook("book.xlsx", save_as="book.xlsx") as book, pytest.raises(TableError, match=message):
        edit(book)
    after = parts("book.xlsx")
    assert after | {"xl/styles.xml": b""} == before | {"xl/styles.xml": b""}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "truncated"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not csv"),
        (lambda path: path.unlink(), "can't be opened"),
        (lambda path: rewrite_part(path, "xl/workbook.xml", lambda xml: xml[:-9]), "damaged"),
    ],
)
def test_a_bad_file_is_named(damage, message):
    damage(Path(sales()))
    with pytest.raises(TableError, match=f"book.xlsx.*{message}"), edit_workbook("book.xlsx"):
        pass


@pytest.mark.parametrize(
    "respell",
    [
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: re.sub(r' r="\w+"', "", xml),
        lambda xml: re.sub(r'<c (r="\w+")', r'<c s="0" \1', xml),
        lambda xml: xml.replace('"', "'").replace("><", ">\n <").replace("<row", "<!-- <c r='A1'> --><row"),
        lambda xml: xml.replace("<f>A1+A2</f>", "<f><![CDATA[A1+A2]]></f>"),
    ],
)
def test_every_spelling_of_a_sheet_is_edited_alike(respell):
    rewrite_part(cells({"A1": 1, "B1": ("=A1+A2", 3), "A2": 2}), SHEET, respell)
    with edit_workbook("book.xlsx") as book:
        book.set("S", "A2", 5)
        book.insert_rows("S", 1)
    assert saved("book.xlsx") == [[None, None], [1, 6], [5, None]]
    assert_sound("book.xlsx")


@pytest.mark.parametrize(
    "code",
    [
        "General",
        "0.0x",
        '#,##0.0,,"M"',
        "[Red][<0]0.0%;0",
        "[$€-407] #,##0",
        "[h]:mm:ss.00",
        "0.00E+00",
        "_(* 0_);@",
    ],
)
def test_a_sound_number_format_is_saved(code):
    with edit_workbook(cells({"A1": 1})) as book:
        book.style("S", "A1", number_format=code)
    assert openpyxl.load_workbook("book.xlsx").active["A1"].number_format == code


def test_an_east_asian_date_format_gives_a_date():
    write_table([{"due": date(2025, 3, 15)}], "book.xlsx")
    rewrite_part(
        "book.xlsx", "xl/styles.xml", lambda xml: xml.replace('<xf numFmtId="164"', '<xf numFmtId="31"')
    )
    assert '<xf numFmtId="31"' in part("book.xlsx", "xl/styles.xml")
    with edit_workbook("book.xlsx") as book:
        assert book.get(0, "A2") == datetime(2025, 3, 15)
