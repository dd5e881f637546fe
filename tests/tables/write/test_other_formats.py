import csv
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.tables.write.workbooks import notes
from toolscript_guest.tables import Formula, read_table, write_table
from toolscript_guest.tables.errors import TableError

DANGEROUS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-cmd|' /C calc'!A0"]
HARMLESS = ["-5", "+1.5", "-1,234.50", "-1e5", "-", "a=b", "007", 'say "hi", twice', "a\nb", "a\rb"]


def fields(name="out.csv", **options):
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, **options))


def test_a_csv_is_safe_to_open_and_numbers_are_untouched():
    write_table({"=name": [*DANGEROUS, *HARMLESS, -5, -0.1, Decimal("-1.10"), Formula("=A2")]}, "out.csv")
    expected = ["'=name", *(f"'{text}" for text in DANGEROUS), *HARMLESS, "-5", "-0.1", "-1.10", "=A2"]
    assert [field for [field] in fields()] == expected
    assert "In out.csv, 9 text cell(s)" in notes()


def test_raw_changes_nothing():
    write_table({"é": DANGEROUS}, "out.tsv", raw=True)
    assert [field for [field] in fields("out.tsv", delimiter="\t")] == ["é", *DANGEROUS]
    assert Path("out.tsv").read_bytes().startswith("é".encode())
    assert notes() == ""


@pytest.mark.parametrize(("text", "start"), [("Zoe", b"name"), ("Zoë", b"\xef\xbb\xbfname")])
def test_a_byte_order_mark_only_where_excel_needs_one(text, start):
    write_table([{"name": text}], "out.csv")
    assert Path("out.csv").read_bytes().startswith(start)


def test_csv_spells_dates_and_blanks_plainly():
    moments = pd.to_datetime(["2024-01-02 00:00", "2024-01-02 03:04"])
    write_table(pd.DataFrame({"day": moments.normalize(), "at": moments, "n": [2**70, None]}), "out.csv")
    assert fields()[1:] == [
        ["2024-01-02", "2024-01-02 00:00:00", str(2**70)],
        ["2024-01-02", "2024-01-02 03:04:00", ""],
    ]


def test_json_is_strict_and_loses_no_digits():
    row = {"f": 0.1 + 0.2, "n": 2**70, "gap": np.nan, "day": date(2024, 1, 2), "more": {"x": [np.inf]}}
    expected = row | {"gap": None, "day": "2024-01-02", "more": {"x": ["inf"]}}
    write_table([row, row], "out.json")
    write_table([row, row], "out.jsonl")
    assert json.loads(Path("out.json").read_text()) == [expected] * 2
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == [expected] * 2


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "tsv", "parquet", "json", "jsonl"])
def test_read_table_gets_back_what_was_written(suffix):
    frame = pd.DataFrame({"id": ["007", "010"], "name": ["NA", "Zoë"], "amount": [1.5, -2.25], "n": [1, 2]})
    write_table(frame.set_index("id"), f"out.{suffix}")
    assert read_table(f"out.{suffix}").to_dict("list") == frame.to_dict("list")


def test_parquet_keeps_types_and_writes_a_mixed_column_as_text():
    write_table([{"id": 2**60, "mixed": 1}, {"id": None, "mixed": "a"}], "out.parquet")
    assert pl.read_parquet("out.parquet").rows() == [(2**60, "1"), (None, "a")]
    assert "'mixed'" in notes()


def test_nothing_is_dropped_to_fit_a_format():
    frame = pd.DataFrame([[1, 2]], columns=["a", "a"])
    with pytest.raises(TableError, match="Two columns are named 'a'"):
        write_table(frame, "out.json")
    with pytest.raises(TableError, match="2 sheets"):
        write_table({"one": frame, "two": frame}, "out.csv")


def test_bands_and_sparse_columns_come_back_from_parquet():
    write_table(pd.DataFrame({"band": pd.cut([1], [0, 5]), "n": pd.arrays.SparseArray([1.5])}), "out.parquet")
    assert read_table("out.parquet").values.tolist() == [["(0, 5]", 1.5]]


def test_a_negative_duration_reads_as_one():
    write_table(pd.DataFrame({"late": pd.to_timedelta(["-1h"])}), "out.json")
    assert json.loads(Path("out.json").read_text()) == [{"late": "-1:00:00"}]
