import os
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from tests.tables.write.workbooks import (
    assert_same_values,
    assert_sound,
    formula,
    notes,
    part,
    saved,
    through_libreoffice,
)
from toolscript_guest.tables import Formula, write_table
from toolscript_guest.tables.errors import TableError

TEXTS = [
    "=1+1",
    "+SUM(A1)",
    "-2",
    "@x",
    "{=A1}",
    "#N/A",
    "007",
    "NA",
    " pad ",
    "a\nb",
    "<&>",
    "😀",
    "_x0041_",
]
TEXTS += ["http://example.com/" + "x" * 3000, "bell\x07", "a\r\nb"]
VALUES = [
    (True, True),
    (np.int64(7), 7),
    (np.float32(0.1), 0.1),
    (0.1 + 0.2, 0.1 + 0.2),
    (1e300, 1e300),
    (999_999_999_999_999, 999_999_999_999_999),
    (Decimal("12.30"), 12.3),
    (date(2024, 2, 29), date(2024, 2, 29)),
    (date(1900, 1, 15), date(1900, 1, 15)),
    (pd.Timestamp("2024-01-02 03:04:05"), datetime(2024, 1, 2, 3, 4, 5)),
    (time(13, 30), time(13, 30)),
    (timedelta(hours=30), timedelta(hours=30)),
    (UUID(int=1), str(UUID(int=1))),
    ({"a": [1, None]}, '{"a": [1, null]}'),
    (pd.Period("2024-03"), "2024-03"),
    *((blank, None) for blank in (None, np.nan, pd.NA, pd.NaT, Decimal("NaN"))),
]


def column(values):
    write_table([{"n": 1, "v": value} for value in values], "out.xlsx")
    return [row[1] for row in saved("out.xlsx")[1:]]


def test_a_sheet_looks_finished():
    frame = pd.DataFrame({"customer": ["A long customer name, Ltd"], "day": [pd.Timestamp("2024-03-01")]})
    write_table(frame.assign(year=2024, amount=1234567.5, share=0.25), "out.xlsx", formats={"share": "0.0%"})
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:E2")
    assert all(cell.font.b and cell.fill.fill_type == "solid" for cell in sheet[1])
    assert [cell.number_format for cell in sheet[2]] == ["General", "yyyy-mm-dd", "0", "#,##0.00", "0.0%"]
    assert sheet.column_dimensions["A"].width > 25
    assert sheet.column_dimensions["D"].width > len("1,234,567.50")
    assert_sound("out.xlsx")


def test_text_stays_text():
    assert column(TEXTS) == TEXTS
    write_table([{"=1+1": "=2+2"}], "out.xlsx")
    assert "<f" not in part("out.xlsx", "xl/worksheets/sheet1.xml")


def test_values_keep_their_types():
    assert column([given for given, _ in VALUES]) == [expected for _, expected in VALUES]
    assert notes() == ""


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (2**70, str(2**70)),
        (Decimal("1234567890.1234567"), "1234567890.1234567"),
        (float("inf"), "inf"),
        (date(1850, 1, 1), "1850-01-01"),
        (datetime(2024, 1, 1, tzinfo=UTC), "2024-01-01T00:00:00+00:00"),
    ],
)
def test_what_excel_cannot_hold_is_text_with_a_note(given, text):
    assert column([given]) == [text]
    assert "as text" in notes()


def test_one_long_id_makes_the_whole_column_text():
    write_table(pd.DataFrame({"id": pd.array([5, None, 4111111111111111], "Int64"), "n": 1}), "out.xlsx")
    assert [row[0] for row in saved("out.xlsx")] == ["id", "5", None, "4111111111111111"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"memo": "x" * 32768}], r"out.xlsx.*'memo', row 2.*32,767"),
        ([{"memo": "😀" * 16384}], "32,767"),
        (pd.DataFrame({"a": np.zeros(1_048_576, "int8")}), "1,048,575 under a header"),
        (pd.DataFrame(np.zeros((1, 16385))), "16,384"),
        ([[1, 2]], "not a table"),
        ([{"f": Formula("=SUM(A1;A2)")}], "commas"),
        ([{"f": Formula("=SUM(A1")}], "never closed"),
        ([{"f": Formula("=B{row}*2")}], "name real cells"),
        ([{"f": Formula("=IF(A1='x',1,2)")}], "double quotes"),
    ],
)
def test_a_refusal_leaves_the_old_file(data, message):
    Path("out.xlsx").write_text("old")
    with pytest.raises(TableError, match=message):
        write_table(data, "out.xlsx")
    assert os.listdir() == ["out.xlsx"]
    assert Path("out.xlsx").read_text() == "old"


def test_mistaken_calls_say_the_fix():
    with pytest.raises(TableError, match="table comes first"):
        write_table("out.xlsx", pd.DataFrame())
    with pytest.raises(TableError, match="must end in"):
        write_table([], "out.xls")
    with pytest.raises(TableError, match="columns are"):
        write_table([{"a": 1}], "out.xlsx", formats={"b": "0"})


def test_sheet_names_are_made_legal_and_distinct():
    names = ["Q1/Q2", "Q1:Q2", "x" * 40, 2024, "History"]
    write_table({name: [{"a": 1}] for name in names} | {"none": pd.DataFrame()}, "folder/out.xlsx")
    expected = ["Q1-Q2", "Q1-Q2 (2)", "x" * 31, "2024", "History_", "none"]
    assert openpyxl.load_workbook("folder/out.xlsx").sheetnames == expected
    assert "'Q1/Q2'" in notes()


SALES = pd.DataFrame({"region": ["N", "S", "N"], "year": [1, 1, 2], "amount": [1, 2, 4]})


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (SALES.groupby("region").amount.sum(), [["region", "amount"], ["N", 5], ["S", 2]]),
        (SALES[SALES.amount == 2], [["region", "year", "amount"], ["S", 1, 2]]),
        (SALES[["amount"]].agg(["max"]), [["index", "amount"], ["max", 4]]),
        (SALES.set_index("year", drop=False)[["year"]].head(1), [["year"], [1]]),
        (SALES.groupby("year").agg({"amount": ["sum"]}), [["year", "amount sum"], [1, 3], [2, 4]]),
        (SALES.groupby("year").agg({"year": "count"}), [["year (index)", "year"], [1, 2], [2, 1]]),
        (SALES.groupby(["region", "year"]).sum().head(1), [["region", "year", "amount"], ["N", 1, 1]]),
        (SALES[["year", "year"]].head(1), [["year", "year"], [1, 1]]),
        (SALES.head(0), [["region", "year", "amount"]]),
        ({"a": [1], "b": ["x"]}, [["a", "b"], [1, "x"]]),
        ([{"a": 10**15 - 1}, {"b": 2}], [["a", "b"], [10**15 - 1, None], [None, 2]]),
    ],
)
def test_every_shape_of_table_keeps_its_labels(data, expected):
    write_table(data, "out.xlsx")
    assert saved("out.xlsx") == expected


def test_polars_columns_of_every_type():
    frame = pl.DataFrame(
        {"d": [Decimal("1.50")], "t": [time(9)], "l": [[1]], "n": [None], "day": [date(2024, 1, 2)]}
    )
    write_table(
        frame.lazy().with_columns(c=pl.lit("x", pl.Categorical), f=pl.lit(0.1, pl.Float32)), "out.xlsx"
    )
    assert saved("out.xlsx")[1] == [1.5, time(9), "[1]", None, date(2024, 1, 2), "x", 0.1]


def test_rows_stay_in_order_across_chunks():
    write_table(pd.DataFrame(np.arange(120_000).reshape(-1, 20)), "out.xlsx")
    assert np.array_equal(np.ravel(saved("out.xlsx")[1:]), np.arange(120_000))


def write_formulas():
    lines = SALES.assign(double=Formula("=C2*2"), share=Formula("=D2/sum($D$2:$D$4)"))
    totals = ["SUM(Lines!D2:D4)", 'XLOOKUP("S",Lines!A:A,Lines!D:D)', 'MAX(IF(Lines!A2:A4="S",Lines!C2:C4))']
    write_table({"Lines": lines, "Totals": [{"f": Formula(text)} for text in totals]}, "formulas.xlsx")


def test_formulas_fill_down_and_have_real_values():
    write_formulas()
    assert formula("formulas.xlsx", "Lines", "E4") == "=D4/SUM($D$2:$D$4)"
    assert formula("formulas.xlsx", "Totals", "A3").startswith("=_xlfn.XLOOKUP(")
    assert [row[3] for row in saved("formulas.xlsx")] == ["double", 2, 4, 8]
    assert saved("formulas.xlsx", "Totals") == [["f"], [14], [4], [2]]
    assert_sound("formulas.xlsx")


def test_libreoffice_sees_the_same_values():
    write_table(SALES.assign(f=Formula("=C2/SUM(C:C)"), day=date(2024, 1, 2), text="=1+1"), "formulas.xlsx")
    column(TEXTS[:-1] + [given for given, expected in VALUES if expected != date(1900, 1, 15)])
    files = ["formulas.xlsx", "out.xlsx"]
    for ours, theirs in zip(files, through_libreoffice(files, recalculate=True), strict=True):
        assert_same_values(ours, theirs)


def test_a_formula_is_filled_down_also_above_a_row_of_totals():
    frame = pd.DataFrame({"qty": [1, 2], "double": Formula("=A2*2")})
    frame.loc[2] = [None, Formula("=SUM(B2:B3)")]
    write_table(frame, "out.xlsx")
    assert [row[1] for row in saved("out.xlsx")[1:]] == [2, 4, 6]


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        (pd.arrays.SparseArray([1.5]), 1.5),
        (np.array([1.5], dtype=np.longdouble), 1.5),
        ([datetime.max], datetime(9999, 12, 31, 23, 59, 59)),
        (np.array(["12000-01-01"], dtype="M8[s]"), "12000-01-01 00:00:00"),
    ],
)
def test_rare_types_keep_their_values(column, cell):
    write_table(pd.DataFrame({"a": column}), "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["A2"].value == cell


def test_a_series_keeps_keys_that_are_whole_numbers():
    write_table(pd.Series({2023: 5, 2024: 6}), "out.xlsx")
    assert saved("out.xlsx") == [["index", "value"], [2023, 5], [2024, 6]]
