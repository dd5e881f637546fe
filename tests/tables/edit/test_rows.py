import random
import re

import openpyxl
import pandas as pd
import pytest

from tests.tables.edit.samples import SHEET, cells, sales
from tests.tables.write.workbooks import assert_sound, formula, notes, part, parts, saved, value
from toolscript_guest.tables import Formula, edit_workbook, read_table, write_table
from toolscript_guest.tables.edit import appending
from toolscript_guest.tables.errors import TableError

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")


def attachments():
    assert_sound("book.xlsx")
    book, xml = openpyxl.load_workbook("book.xlsx"), part("book.xlsx", SHEET)
    sheet = book["Data"]
    [rule] = sheet.conditional_formatting
    return {
        "table": sheet.tables["Sales"].ref,
        "name": book.defined_names["Total"].attr_text,
        "merge": str(sheet.merged_cells),
        "rule": (str(rule.sqref), rule.rules[0].formula[0]),
        "validation": str(sheet.data_validations.dataValidation[0].sqref),
        "link": re.search(r'<hyperlink ref="(\w+)" location="(.*?)"', xml).groups(),
        "sparkline": re.findall(r"<xm:(?:f|sqref)>(.*?)<", xml),
        "notes": [cell.coordinate for row in sheet.iter_rows() for cell in row if cell.comment],
        "note rows": re.findall(r"<x:Row>(\d+)", part("book.xlsx", "xl/drawings/vmlDrawing1.vml")),
        "series": re.findall(r"<c:f>(.*?)<", part("book.xlsx", "xl/charts/chart1.xml"))[1],
        "chart row": sheet._charts[0].anchor._from.row + 1,
    }


def test_everything_follows_inserted_rows():
    with edit_workbook(sales()) as book:
        book.insert_rows("Data", 3, 2)
        book.set("Data", "D3", 5)
    assert attachments() == {
        "table": "A1:D6",
        "name": "Data!$D$8",
        "merge": "A10:C10",
        "rule": ("B2:B6", "$B2>2"),
        "validation": "B2:B6",
        "link": ("A11", "Data!D8"),
        "sparkline": ["Data!B5:D5", "F5"],
        "notes": ["B5"],
        "note rows": ["4"],
        "series": "Data!$D$2:$D$6",
        "chart row": 7,
    }
    assert (formula("book.xlsx", "Data", "D6"), formula("book.xlsx", "Summary", "A3")) == (
        "=B6*C6",
        "=Data!B5",
    )
    assert saved("book.xlsx", "Summary") == [[130], [6], [2]]
    assert openpyxl.load_workbook("book.xlsx")["Data"]["D3"].number_format == "#,##0.00"


def test_everything_follows_deleted_rows():
    with edit_workbook(sales()) as book:
        book.delete_rows("Data", 2, 2)
    assert attachments() == {
        "table": "A1:D2",
        "name": "Data!$D$4",
        "merge": "A6:C6",
        "rule": ("B2", "$B2>2"),
        "validation": "B2",
        "link": ("A7", "Data!D4"),
        "sparkline": [],
        "notes": [],
        "note rows": [],
        "series": "Data!$D$2:$D$2",
        "chart row": 3,
    }
    assert "sparklineGroup" not in part("book.xlsx", SHEET)
    assert saved("book.xlsx", "Summary") == [[60], [3], ["#REF!"]]
    assert "Summary!A3 #REF!" in notes()


def test_a_name_that_loses_its_cell_is_an_error_not_a_stale_value():
    with edit_workbook(sales()) as book:
        book.delete_rows("Data", 6)
    assert value("book.xlsx", "Summary", "A1") == "#REF!"


def test_only_references_move():
    text = """=LOG10(A2)&"A2"&SUM(A:A,2:3,'S'!$A$2:A1048576)&1E2&ROW()"""
    with edit_workbook(cells({"A2": 10, "B5": (text, "old")})) as book:
        book.insert_rows("S", 1)
    assert formula("book.xlsx", "S", "B6") == """=LOG10(A3)&"A2"&SUM(A:A,3:4,'S'!$A$3:A1048576)&1E2&ROW()"""
    assert value("book.xlsx", "S", "B6") == "1A2301006"


def test_appended_rows_join_totals_charts_and_rules():
    with edit_workbook(sales()) as book:
        book.append_rows("Data", [{"item": "fig", "qty": 4, "price": 10}])
        book.append_rows("Data", [["kiwi", 5, 10]])
    found = attachments()
    assert (found["table"], found["series"], found["validation"]) == ("A1:D6", "Data!$D$2:$D$6", "B2:B6")
    assert (formula("book.xlsx", "Data", "D6"), formula("book.xlsx", "Data", "D8")) == (
        "=B6*C6",
        "=SUM(D2:D6)",
    )
    assert saved("book.xlsx", "Summary") == [[300], [15], [2]]
    assert openpyxl.load_workbook("book.xlsx")["Data"]["C6"].font.i


def test_appending_keeps_running_totals_and_widens_shares():
    frame = pd.DataFrame({"n": [1, 3]}).assign(
        run=Formula("=SUM(A$2:A2)"), share=Formula("=A2/SUM($A$2:$A$3)")
    )
    write_table(frame, "book.xlsx")
    with edit_workbook("book.xlsx") as book:
        book.append_rows("Sheet1", [{"n": 4}])
    assert saved("book.xlsx")[1:] == [[1, 1, 0.125], [3, 4, 0.375], [4, 8, 0.5]]
    assert openpyxl.load_workbook("book.xlsx").active.auto_filter.ref == "A1:C4"


@pytest.mark.parametrize("counts", [[1], [2], [3], [6], [1, 4], [0]])
def test_replacing_the_data_keeps_the_workbook_working(counts):
    sales()
    for count in counts:
        with edit_workbook("book.xlsx") as book:
            book.replace_rows("Data", pd.DataFrame({"item": "new", "qty": range(1, count + 1), "price": 2}))
    assert saved("book.xlsx", "Summary")[:2] == [[2 * count * (count + 1)], [count * (count + 1) / 2]]
    assert f'ref="A1:D{max(count, 1) + 1}"' in part("book.xlsx", "xl/tables/table1.xml")
    assert_sound("book.xlsx")


def test_a_new_column_joins_the_table():
    with edit_workbook(sales()) as book:
        book.add_column("Data", "tax", Formula("=[@amount]/10"), number_format="0.0")
        book.set("Summary", "B1", Formula("=SUM(Sales[tax])"))
    assert attachments()["table"] == "A1:E4"
    assert formula("book.xlsx", "Data", "E3") == "=Sales[[#This Row],[amount]]/10"
    assert value("book.xlsx", "Summary", "B1") == 6


def test_a_new_column_lines_up_with_the_rows_that_read_table_gives():
    rows = {"B3": "item", "C3": "n", "B4": "a", "C4": 5, "B6": "b", "C6": 1, "B7": "c", "C7": 3}
    cells({"A1": "Stock report", **rows, "B8": "Total", "C8": ("=SUM(C4:C7)", 9)})
    frame = read_table("book.xlsx").sort_values("n")
    with edit_workbook("book.xlsx") as book:
        book.add_column("S", "upper", frame["item"].str.upper())
        book.add_column("S", "double", Formula("=C4*2"))
    expected = [["upper", "double"], ["A", 10], [None, None], ["B", 2], ["C", 6], [None, None]]
    assert [row[3:] for row in saved("book.xlsx")[2:]] == expected


def test_a_new_column_joins_the_filter_and_the_headers_look():
    write_table([{"day": pd.Timestamp("2024-01-02")}], "book.xlsx")
    with edit_workbook("book.xlsx") as book:
        book.add_column("Sheet1", "n", [3])
    sheet = openpyxl.load_workbook("book.xlsx").active
    assert (sheet.auto_filter.ref, sheet["B1"].font.b, sheet["B2"].value) == ("A1:B2", True, 3)


@pytest.mark.parametrize("seed", range(8))
def test_sums_stay_right_through_any_run_of_row_edits(seed):
    rng, column = random.Random(seed), list(range(1, 13))
    contents = {f"A{row}": number for row, number in enumerate(column, 1)}
    with edit_workbook(cells(contents | {"B20": ("=SUM(A1:A12)", 78)})) as book:
        total_row = 20
        for _ in range(6):
            row = rng.randint(2, len(column))
            if rng.random() < 0.5:
                book.insert_rows("S", row)
                book.set("S", f"A{row}", 100)
                column.insert(row - 1, 100)
            else:
                book.delete_rows("S", row)
                del column[row - 1]
            total_row = len(column) + 8
            if rng.random() < 0.3:
                assert book.get("S", f"B{total_row}") == sum(column)
    assert value("book.xlsx", "S", f"B{total_row}") == sum(column)


def test_an_unlabelled_sum_and_remarks_are_not_data():
    rows = {"A1": "item", "B1": "n", "C1": "m", "A2": "a", "B2": 1, "C2": 1, "A3": "b", "B3": 2, "C3": 1}
    cells(rows | {"B5": ("=SUM(B2:B3)", 3), "A7": "ok"})
    with edit_workbook("book.xlsx") as book:
        book.append_rows("S", [["c", 4, 1]])
        book.add_column("S", "double", Formula("=B2*2"))
    assert [row[3] for row in saved("book.xlsx")] == ["double", 2, 4, 8, None, None, None, None]
    assert value("book.xlsx", "S", "B6") == 7


def test_rows_can_be_appended_under_a_bare_header():
    write_table(pd.DataFrame(columns=["item", "n"]), "book.xlsx")
    with edit_workbook("book.xlsx") as book:
        book.replace_rows(0, [{"n": 1, "item": "a"}, {"n": 2, "item": "b"}])
    assert saved("book.xlsx") == [["item", "n"], ["a", 1], ["b", 2]]


def test_a_formula_for_all_the_new_rows_is_filled_down_past_the_old_ones():
    rows = pd.DataFrame({"item": list("abcde"), "qty": range(1, 6), "price": 2, "amount": Formula("=B2*C2")})
    with edit_workbook(sales()) as book:
        book.replace_rows("Data", rows)
    assert [row[3] for row in saved("book.xlsx")[1:8]] == [2, 4, 6, 8, 10, None, 30]


def test_a_loop_of_appends_equals_one_call_and_moves_the_formulas_twice(monkeypatch):
    rows = [{"item": f"n{n}", "qty": n, "price": 2} for n in range(20)]
    with edit_workbook(sales("once.xlsx")) as book:
        book.append_rows("Data", rows)
    shifts, shift_cells = [], appending.shift_cells
    monkeypatch.setattr(appending, "shift_cells", lambda *given: shifts.append(shift_cells(*given)))
    with edit_workbook(sales()) as book:
        for row in rows:
            book.append_rows("Data", [row])
        with pytest.raises(TableError, match="no column 'colour'"):
            book.append_rows("Data", [{"colour": "red"}])
    assert len(shifts) == 2
    assert parts("book.xlsx")[SHEET] == parts("once.xlsx")[SHEET]


def test_appended_rows_are_there_for_the_next_call():
    with edit_workbook(sales()) as book:
        for qty in (4, 5):
            book.append_rows("Data", [{"item": "fig", "qty": qty, "price": 1}])
        book.append_rows("Data", [{"item": "lime", "qty": 6, "amount": Formula("=B7*100")}])
        book.append_rows("Data", [{"item": "date", "qty": 7}])
        assert book.get("Data", "D5:D10") == [[4], [5], [600], [700], [None], [1369]]


def test_the_report_says_when_new_rows_replace_formulas_by_values():
    rows = read_table(sales()).head(3)
    with edit_workbook("book.xlsx") as book:
        book.replace_rows("Data", rows)
    assert "(replacing 3 formula(s))" in notes()


def test_the_print_area_takes_in_a_new_column():
    made = openpyxl.Workbook()
    for row in (["item", "qty"], ["fig", 1], ["lime", 2]):
        made.active.append(row)
    made.active.print_area = "A1:B3"
    made.save("book.xlsx")
    with edit_workbook("book.xlsx") as book:
        book.add_column(0, "price", [3, 4])
    assert openpyxl.load_workbook("book.xlsx").active.print_area.endswith("$A$1:$C$3")


def test_totals_take_the_number_formats_above_them_but_not_those_of_dates_or_counts():
    frame = pd.DataFrame({"day": [pd.Timestamp("2024-01-01")], "n": [1], "sum": [1.25], "share": [0.5]})
    write_table(frame, "book.xlsx", formats={"share": "0%"})
    with edit_workbook("book.xlsx") as book:
        book.set(0, "A3", [[1, 1.5, Formula("=SUM(C2)"), 0.25]])
    totals = openpyxl.load_workbook("book.xlsx").active[3]
    assert [cell.number_format for cell in totals] == ["General", "General", "#,##0.00", "0%"]


def test_a_chart_has_its_own_size_whatever_the_columns_under_it():
    write_table(pd.DataFrame({"item": ["x" * 50], "qty": [1]}), "book.xlsx")
    with edit_workbook("book.xlsx") as book:
        book.add_chart(0, "column", "A1:B2", at="A4")
    [chart] = openpyxl.load_workbook("book.xlsx").active._charts
    assert chart.anchor.ext.cx / chart.anchor.ext.cy == pytest.approx(16 / 9, rel=0.02)


@pytest.mark.parametrize(("row", "total"), [(5, "=SUM(D2:D5)"), (6, "=SUM(D2:D6)"), (7, "=SUM(D2:D4)")])
def test_a_row_inserted_between_the_data_and_its_total_is_counted(row, total):
    with edit_workbook(sales()) as book:
        book.insert_rows("Data", row)
        book.set("Data", f"D{row}", 1)
    assert formula("book.xlsx", "Data", "D7" if row < 7 else "D6") == total
    assert value("book.xlsx", "Summary", "A1") == (122 if row < 7 else 120)
    assert ("inside the totals" in notes()) == (row < 7)
    assert_sound("book.xlsx")


def test_a_table_column_of_formulas_is_declared_as_one():
    def declared():
        columns = openpyxl.load_workbook("book.xlsx")["Data"].tables["Sales"].tableColumns
        return [
            column.calculatedColumnFormula and column.calculatedColumnFormula.attr_text
            for column in columns[3:]
        ]

    with edit_workbook(sales()) as book:
        book.add_column("Data", "tax", Formula("=[@amount]/5"))
        book.set("Data", "D2:D4", Formula("=B2*C2*2"))
    assert declared() == ["B2*C2*2", "Sales[[#This Row],[amount]]/5"]
    with edit_workbook("book.xlsx") as book:
        book.set("Data", "E2", [1, 2, 3])
    assert declared() == ["B2*C2*2", None]


def test_rows_can_be_appended_where_there_is_no_header():
    with edit_workbook(
        cells({"A1": 1, "B1": 2, "C1": ("=A1+B1", 3), "A2": 3, "B2": 4, "C2": ("=A2+B2", 7)})
    ) as book:
        book.append_rows("S", [[5, 6]])
        with pytest.raises(TableError, match="No header"):
            book.add_column("S", "d", 1)
        book.add_sheet("Empty")
        book.append_rows("Empty", [{"item": "a", "n": 1}])
        book.append_rows("Empty", [{"n": 2, "item": "b"}])
    assert saved("book.xlsx") == [[1, 2, 3], [3, 4, 7], [5, 6, 11]]
    assert saved("book.xlsx", "Empty") == [["item", "n"], ["a", 1], ["b", 2]]


def test_write_table_refuses_a_number_format_that_excel_would_repair():
    with pytest.raises(TableError, match="double quotes"):
        write_table([{"a": 1}], "book.xlsx", formats={"a": "0 days"})
