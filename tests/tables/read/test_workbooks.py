"""What only workbooks have: sheets, formats, formulas, errors and merges."""

import random
import re
import shutil
import subprocess
from datetime import date, time, timedelta

import pytest
import xlsxwriter

from tests.tables.read.files import notes, rewrite_part, rows, save_workbook
from toolscript_guest.tables import read_table
from toolscript_guest.tables.errors import TableError

GRID = [["id", "n"], [7, 1.5], [12345, 2]]
SHEET = "xl/worksheets/sheet1.xml"


def formatted(pattern):
    def change(sheet):
        sheet["A2"].number_format = sheet["A3"].number_format = pattern

    return change


def test_hidden_empty_and_cover_sheets_are_passed_over():
    sheets = {"Lists": GRID, "Empty": [], "Notes": [["See the next sheet"]], "Data": [["a"], [1]]}
    table = read_table(save_workbook(sheets, lambda sheet: setattr(sheet, "sheet_state", "hidden")))
    assert rows(table) == [[1]]
    assert (
        notes(table) == 'Read sheet "Data". Other sheets (pass sheet=): "Lists" (hidden), "Empty", "Notes".'
    )
    assert len(read_table("t.xlsx", "lists")) == len(read_table("t.xlsx", 0)) == 2
    with pytest.raises(TableError, match='There are "Lists"'):
        read_table("t.xlsx", "Missing")


@pytest.mark.parametrize(
    ("pattern", "ids"),
    [
        ("00000", ["00007", "12345"]),
        (r"00\-00", ["00-07", "123-45"]),
        ('"INV-"000', ["INV-007", "INV-12345"]),
        ("0.00", [7, 12345]),
    ],
)
def test_zeros_that_a_format_shows_are_kept(pattern, ids):
    assert list(read_table(save_workbook(GRID, formatted(pattern)))["id"]) == ids


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_zeros_and_errors_in_other_formats(kind, tmp_path):
    save_workbook([*GRID, [None, "=1/0"]], formatted("000000"))
    profile = f"-env:UserInstallation={tmp_path.as_uri()}/office"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", kind, "t.xlsx"], check=True, capture_output=True
    )
    table = read_table(f"t.{kind}")
    assert rows(table) == [["000007", 1.5], ["012345", 2], [None, None]]
    assert "error" in notes(table).lower()


def test_formulas_without_results_are_calculated():
    def as_date(sheet):
        sheet["C2"].number_format = "yyyy-mm-dd"

    table = read_table(save_workbook([["a", "b", "day"], [1, "=A2*2", "=DATE(2024,1,31)"], [2, 5]], as_date))
    assert rows(table) == [[1, 2, "2024-01-31"], [2, 5, None]]
    assert not notes(table)


def test_a_formula_that_can_not_be_calculated_stays_as_its_text():
    table = read_table(save_workbook([["a", "b"], [1, "=OURS(A2)"], [2, 5]]))
    assert rows(table) == [[1, "=OURS(A2)"], [2, "5"]]
    assert "no saved value" in notes(table) and "B2" in notes(table)


def test_placeholder_zeros_are_not_results():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        sheet.write_row(1, 0, [4, "=A2*2"])
    assert rows(read_table("t.xlsx")) == [[4, 8]]


def test_results_saved_under_manual_calculation_are_doubted():
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.set_calc_mode("manual")
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 4])
        sheet.write_formula(2, 0, "=A2*2", None, 6)
    table = read_table("t.xlsx")
    assert rows(table) == [[4], [6]]
    assert "stale" in notes(table)


def test_a_totals_row_of_uncalculated_formulas_is_left_out():
    table = read_table(save_workbook([["who", "n"], ["a", 1], ["b", 2], ["Total", "=SUM(B2:B3)"]]))
    assert rows(table) == [["a", 1], ["b", 2]]


def test_error_cells_are_named():
    table = read_table(save_workbook([["a", "b"], [1, "#N/A"], [2, 5]]))
    assert rows(table) == [[1, None], [2, 5]]
    assert "B2" in notes(table)


def test_a_merged_label_is_repeated_but_a_merged_amount_is_not():
    def merge(sheet):
        sheet.merge_cells("A2:A3")
        sheet.merge_cells("C2:C3")

    table = read_table(save_workbook([["region", "item", "fee"], ["East", "a", 5], [None, "b"]], merge))
    assert rows(table) == [["East", "a", 5], ["East", "b", None]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([1.5, "2,5", " "], [1.5, 2.5, None]),
        ([12, "007"], ["12", "007"]),
        ([1, "A2", 3], ["1", "A2", "3"]),
        ([date(2024, 1, 31), "2024-02-01"], ["2024-01-31", "2024-02-01"]),
        ([date(2024, 1, 31), 5], ["2024-01-31", "5"]),
        ([True, None], [True, None]),
        ([time(9, 30)], [time(9, 30)]),
    ],
)
def test_cells_of_several_types(cells, values):
    table = read_table(save_workbook([["key", "v"], *(["k", cell] for cell in cells)]))
    assert [row[1] for row in rows(table)] == values


def test_dates_that_a_spreadsheet_half_converted_are_flagged():
    table = read_table(save_workbook([["key", "day"], ["a", date(2024, 2, 1)], ["b", "13/01/2024"]]))
    assert "swapped" in notes(table)
    assert table["day"].dtype.kind != "M"


def test_a_huge_declared_size_does_no_harm():
    rewrite_part(save_workbook(GRID), SHEET, lambda xml: xml.replace(b'ref="A1:B3"', b'ref="A1:XFD1048576"'))
    assert rows(read_table("t.xlsx")) == GRID[1:]


def test_a_negative_time_is_a_duration():
    table = read_table(save_workbook([["hours", "who"], [2.5 / 24, "a"], [-3 / 24, "b"]], formatted("h:mm")))
    assert list(table["hours"]) == [timedelta(hours=2.5), timedelta(hours=-3)]


def test_an_east_asian_date_format_is_known_by_its_number():
    name = save_workbook([["due", "n"], [45731, 1], [45732, 2]], formatted("0.00"))
    rewrite_part(name, "xl/styles.xml", lambda xml: xml.replace(b'numFmtId="2"', b'numFmtId="31"'))
    assert [row[0] for row in rows(read_table(name))] == ["2025-03-15", "2025-03-16"]


SHEET_XML = """<?xml version="1.0"?>
<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>
<row r="1"><c r="A1" t="inlineStr"><is><t>who</t></is></c><c r="B1" t="str"><v>n</v></c></row>
<row r="2"><c r="A2" t="inlineStr"><is><r><t xml:space="preserve">A &amp;lt; </t></r><r><t>é>!</t></r>
<rPh sb="0" eb="1"><t>sound</t></rPh></is></c><c r="B2"><f>1+1</f><v>2</v></c><c r="C2" s="0"/></row>
<row r="3"><c r="A3" t="str"><v>b</v></c><c r="B3" t="n"><v>-1.5E-2</v></c></row>
</sheetData></worksheet>"""
RESPELLINGS = {
    "as it is": str,
    "no addresses": lambda xml: re.sub(r' r="\w+"', "", xml),
    "no row numbers": lambda xml: re.sub(r' r="\d+"', "", xml),
    "addresses last": lambda xml: re.sub(r'( r="\w+")([^>/]*)', r"\2\1", xml),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "a prefix": lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "line breaks": lambda xml: xml.replace("><", ">\n <").replace(" r=", "\nr=").replace("<v>2", "<v> 2"),
    "comments": lambda xml: xml.replace("<row", '<!-- <c r="A1"><v>9</v></c> --><row'),
    "CDATA": lambda xml: xml.replace("A &amp;lt; ", "<![CDATA[A &lt; ]]>"),
    "escapes": lambda xml: xml.replace("é", "&#xE9;").replace(">b<", ">_x0062_<"),
}


@pytest.mark.parametrize("name", RESPELLINGS)
def test_any_spelling_of_a_sheets_xml_reads_the_same(name):
    rewrite_part(save_workbook(GRID), SHEET, lambda _: RESPELLINGS[name](SHEET_XML).encode())
    table = read_table("t.xlsx")
    assert [list(table), *rows(table)] == [["who", "n"], ["A &lt; é>!", 2], ["b", -0.015]]


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_sheet_gives_a_table_or_a_table_error(seed):
    pick, refused = random.Random(seed), 0
    for _ in range(60):
        xml = bytearray(SHEET_XML.encode())
        at = pick.randrange(len(xml))
        xml[at : at + pick.choice([0, 1, 30, 900])] = pick.choice(
            [b"", b"<", b"9999999", b"\xff", b"<v>", b"-"]
        )
        rewrite_part(save_workbook(GRID), SHEET, lambda _, xml=xml: xml)
        try:
            read_table("t.xlsx")
        except TableError:
            refused += 1
    assert 0 < refused < 60


@pytest.mark.parametrize("function", ["sum", "average", "count"])
@pytest.mark.parametrize("label", ["Total", ""])
def test_an_excel_tables_totals_row_is_left_out(function, label):
    data = [["a", 10], ["b", 20]]
    columns = [{"header": "item", "total_string": label}, {"header": "n", "total_function": function}]
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet().add_table("B2:C5", {"data": data, "total_row": True, "columns": columns})
    table = read_table("t.xlsx")
    assert rows(table) == data
    assert "Left out row 5" in notes(table)
    assert len(read_table("t.xlsx", keep_totals=True)) == 3


@pytest.mark.parametrize("overrides", [{}, {"range": "A1:B5"}])
def test_a_total_beside_the_table_takes_no_record_with_it(overrides):
    grid = [["item", "n", None, "fee"], ["a", 1, None, 5], ["b", 7, None, 6], ["c", 3, None, "=SUM(D2:D3)"]]
    assert list(read_table(save_workbook([*grid, ["d", 9]]), **overrides)["item"]) == ["a", "b", "c", "d"]


def test_a_raised_footnote_mark_is_no_digit():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["amount", 30, 45])
        sheet.write_rich_string("A4", "12", book.add_format({"font_script": 1}), "1")
    assert list(read_table("t.xlsx")["amount"]) == ["30", "45", "12¹"]
