import re
from datetime import date

import openpyxl
import pytest

from tests.tables.edit.samples import cells, sales
from tests.tables.write.workbooks import (
    assert_same_values,
    assert_sound,
    formula,
    part,
    parts,
    rewrite_part,
    saved,
    through_libreoffice,
)
from toolscript_guest.tables import Formula, edit_workbook
from toolscript_guest.tables.edit.charts import KINDS
from toolscript_guest.tables.errors import TableError

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")


def test_a_new_sheet_looks_finished():
    with edit_workbook(sales()) as book:
        book.add_sheet("New", [{"day": date(2024, 1, 2), "text": "=1+1", "f": Formula("=Total")}])
        book.add_sheet("Empty")
        assert book.sheets == ["Data", "Summary", "New", "Empty"]
    assert saved("book.xlsx", "New") == [["day", "text", "f"], [date(2024, 1, 2), "=1+1", 60]]
    sheet = openpyxl.load_workbook("book.xlsx")["New"]
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet["A1"].font.b) == ("A2", "A1:C2", True)
    assert_sound("book.xlsx")


def test_references_follow_a_renamed_sheet():
    with edit_workbook(sales()) as book:
        book.rename_sheet("Data", "Jo's data")
        book.set("Jo's data", "B3", 5)
    assert formula("book.xlsx", "Summary", "A3") == "='Jo''s data'!B3"
    assert saved("book.xlsx", "Summary") == [[180], [9], [5]]
    assert not any(b"Data!" in data for data in parts("book.xlsx").values())


def test_a_deleted_sheet_takes_its_parts_and_leaves_errors_not_stale_values():
    with edit_workbook(sales()) as book:
        book.delete_sheet("Data")
        with pytest.raises(TableError, match="visible sheet"):
            book.delete_sheet("Summary")
    assert saved("book.xlsx") == [["#REF!"]] * 3
    assert not [name for name in parts("book.xlsx") if re.search("chart|drawing|table|comments|sheet1", name)]
    assert_sound("book.xlsx")


@pytest.mark.parametrize("kind", KINDS)
def test_a_chart_is_added_beside_the_others(kind):
    with edit_workbook(sales()) as book:
        book.add_chart("Data", kind, "A1:A4,D1:D4", title="=Data!A1 <&>")
        book.add_chart("Summary", kind, "Data!A1:B4", at="C2")
        book.set("Data", "B2", 7)
    assert_sound("book.xlsx")
    sheets = openpyxl.load_workbook("book.xlsx")
    old, new = sorted(sheets["Data"]._charts, key=lambda chart: chart.title is not None)
    assert new.anchor._from.row > old.anchor.to.row
    assert new.title.tx.rich.p[0].r[0].t == "=Data!A1 <&>"
    assert sheets["Summary"]._charts[0].anchor._from.col == 2
    cached = re.findall("<c:v>(.*?)<", part("book.xlsx", "xl/charts/chart2.xml"))
    assert cached == ["amount", "apple", "pear", "plum", "70", "20", "30"]


def test_libreoffice_calculates_the_same_values_after_every_kind_of_edit():
    with edit_workbook(sales()) as book:
        book.append_rows("Data", [{"item": "fig", "qty": 4, "price": 2.5}])
        book.add_column("Data", "tax", Formula("=ROUND([@amount]*0.19,2)"))
        book.insert_rows("Data", 1, 2)
        book.delete_rows("Data", 4)
        book.add_sheet(
            "New", [{"f": Formula('=SUMIF(Data!A:A,"p*",Data!E:E)'), "g": Formula("=MAX(Sales[qty]*2)")}]
        )
        book.rename_sheet("Data", "My data")
        book.style("New", "A2", bold=True)
        book.add_chart("New", "line", "'My data'!A3:B6")
    assert saved("book.xlsx", "New")[1] == [pytest.approx(9.5), 8]
    [theirs] = through_libreoffice(["book.xlsx"], recalculate=True)
    assert_same_values("book.xlsx", theirs)
    assert len(openpyxl.load_workbook(theirs)["New"]._charts) == 1


def test_a_strict_workbook_stays_strict():
    def strict(xml):
        xml = xml.replace(
            "schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"
        )
        old = "schemas.openxmlformats.org/officeDocument/2006/relationships"
        return xml.replace(old, "purl.oclc.org/ooxml/officeDocument/relationships")

    for name in parts(cells({"A1": 1, "B1": ("=A1*2", 2)})):
        rewrite_part("book.xlsx", name, strict)
    with edit_workbook("book.xlsx") as book:
        book.set("S", "A1", 4)
        book.add_sheet("New", [{"f": Formula("=S!B1+1")}])
    assert saved("book.xlsx", "New") == [["f"], [9]]
    assert not any(b"spreadsheetml/2006" in data for data in parts("book.xlsx").values())


def test_a_deleted_sheet_leaves_no_type_declared_for_its_relations():
    kind = "application/vnd.openxmlformats-package.relationships+xml"
    declared = f'<Override PartName="/xl/worksheets/_rels/sheet1.xml.rels" ContentType="{kind}"/></Types>'
    rewrite_part(sales(), "[Content_Types].xml", lambda xml: xml.replace("</Types>", declared))
    with edit_workbook("book.xlsx") as book:
        book.delete_sheet("Data")
    assert_sound("book.xlsx")


def test_a_new_sheets_filter_has_the_name_that_excel_keeps_for_it():
    with edit_workbook(sales()) as book:
        book.add_sheet("New", [{"a": 1, "b": 2}])
    name = """<definedName name="_xlnm._FilterDatabase" localSheetId="2" hidden="1">'New'!$A$1:$B$2<"""
    assert name in part("book.xlsx", "xl/workbook.xml")
