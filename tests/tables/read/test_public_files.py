"""Messy and public files, against the `expected.json` beside them."""

import json

import pytest

from tests.tables.read.files import notes, rows
from toolscript_guest.tables import read_table


def expected(folder):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def test_messy_files(public_data):
    folder = public_data / "sheets" / "messy"
    answers = expected(folder)
    for name, case in answers["files"].items():
        table = read_table(folder / name)
        if case["expect"] == "refuse":
            assert table[case["column"]].map(type).eq(str).all(), name
            assert "date_order=" in notes(table), name
            continue
        right = answers["tables"][case["table"]]
        assert list(table)[:7] == right["columns"][:7], name
        assert rows(table) == right["rows"], name
        assert all(
            cell in notes(table) or f"row {cell[1:]}" in notes(table) for cell in case.get("cells", [])
        )


def test_public_tables(public_data):
    folder = public_data / "sheets" / "public"
    for name, case in expected(folder)["files"].items():
        if case["kind"] == "report":
            assert "header" in notes(read_table(folder / name)), name
        if case["kind"] != "table":
            continue
        table = read_table(folder / name, case["sheet"])
        assert (list(table), len(table)) == (case["columns"], case["rows"]), name
        for cell in case["cells"]:
            value = rows(table[[cell["column"]]])[cell["row"]][0]
            assert cell["value"] in (value, str(value)), name
        for column, total in case["sums"].items():
            assert table[column].sum() == pytest.approx(total), name


def test_public_files_of_odd_cells(public_data):
    folder = public_data / "sheets" / "public"
    dates = [row[0] for row in rows(read_table(folder / "calamine__date.ods"))]
    assert dates == ["2021-01-01", "2021-01-01 10:10:10", "10:10:10", "10:10:10.123456"]
    assert rows(read_table(folder / "calamine__date_1904.xlsx"))[0][0] == "2021-01-01"
    assert "A1, A2, A3, A4, A5, A6, A7" in notes(read_table(folder / "calamine__errors.xlsx"))
    skipped = read_table(folder / "csvkit__test_skip_lines.xlsx")
    assert "The header is row 4" in notes(skipped) and skipped["column_H"].count() == 1
