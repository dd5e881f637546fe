"""A file that can't be read gets an error with its name and the cause, and is left as it was."""

import gzip
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.tables.read.files import read_text, rewrite_part, save_workbook
from toolscript_guest.tables import read_table
from toolscript_guest.tables.errors import TableError

GRID = [["a", "b"], [1, 2]]
ENCRYPTED = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600) + "EncryptedPackage".encode("utf-16-le")


def refuses(name, cause, **overrides):
    before = Path(name).read_bytes()
    with pytest.raises(TableError, match=cause) as caught:
        read_table(name, **overrides)
    assert str(caught.value).startswith(name)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.csv", b"", "empty"),
        ("t.xlsx", b"", "empty"),
        ("t.csv", b"\xef\xbb\xbf\r\n,,\n ", "empty"),
        ("t.json", b"[]", "empty"),
        ("t.xlsx", ENCRYPTED, "encrypted"),
        ("t.xlsx", b"Session expired, please sign in", 'mislabelled.*format="csv"'),
        ("t.xls", b"<html><table><tr><td>1", "HTML"),
        ("t.csv", b"%PDF-1.7", "damaged"),
        ("t.xls", b"<html><body>Please sign in</body></html>", "no table"),
        ("t.csv.gz", gzip.compress(b"a,b\n1,2\n" * 99)[:-9], "truncated"),
        ("t.csv.gz", gzip.compress(bytes(110 << 20), 1), "past the limit of 100 MB"),
        ("t.gz", gzip.compress(gzip.compress(b"a,b\n")), "archive inside"),
        ("t.csv", random.Random(0).randbytes(5000), "binary"),
        ("t.json", b"a,b\n1,2\n", "not valid JSON"),
        ("t.jsonl", b'{"a": 1}\n{"a": ', "truncated"),
        ("t.json", b"[" * 100_000, "nested"),
        ("t.csv", b'a,b\n1,"cut sh', "row 2.*truncated"),
        ("t.csv", b"a,b,c\n1,2,3\n4,5,6\n7,8", "truncated"),
        ("t.csv", b'a,b\n1,"x\n2,y\n3,"z"\n', "stray quote in row 2"),
        ("t.csv", "a,b\n1,2\n".encode("utf-16")[:-1], "truncated"),
        ("t.xls", ENCRYPTED[:500], "damaged"),
        ("t.parquet", b"PAR1\x15" + bytes(50), "truncated"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_bad_files(name, data, cause):
    Path(name).write_bytes(data)
    refuses(name, cause)


def test_a_truncated_workbook():
    file = Path(save_workbook(GRID))
    file.write_bytes(file.read_bytes()[:-100])
    refuses("t.xlsx", "truncated")


def test_a_truncated_sheet_in_a_whole_archive():
    grid = [*GRID, [3, 4]]
    rewrite_part(save_workbook(grid), "xl/worksheets/sheet1.xml", lambda xml: xml[: xml.index(b'<row r="3"')])
    refuses("t.xlsx", "truncated")


def test_a_small_file_that_unpacks_to_a_great_deal():
    with zipfile.ZipFile(save_workbook(GRID), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(110 << 20))
    refuses("t.xlsx", "unpacks to 110 MB, past the limit of 100 MB")


@pytest.mark.parametrize("corner", ["XFD1048576", "CA1000000"])
def test_a_stray_cell_in_a_far_corner(corner):
    refuses(save_workbook(GRID, lambda sheet: sheet.__setitem__(corner, 1)), "past the limit")


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"skiprows": 2}, "header_row"),
        ({"header_row": 0}, "counts from 1"),
        ({"header_row": 9}, "no data|blank row"),
        ({"range": "9"}, "B4:F90"),
        ({"types": {"c": "text"}}, "no such column"),
        ({"types": {"a": "money"}}, "not a column type"),
        ({"encoding": "klingon"}, "no encoding"),
        ({"date_order": "dym"}, "dmy"),
        ({"sheet": "x"}, "no sheets"),
    ],
)
def test_bad_overrides(overrides, cause):
    read_text("a,b\n1,2\n")
    refuses("t.csv", cause, **overrides)


def test_a_missing_file():
    with pytest.raises(TableError, match=r"nowhere\.csv.*No such file"):
        read_table("nowhere.csv")


@pytest.mark.parametrize("seed", range(8))
def test_any_text_gives_a_table_or_a_table_error(seed):
    pick = random.Random(seed)
    pieces = [
        *',,,,;\n\n\n\r" ',
        "a",
        "b",
        "1",
        "2.5",
        "Total",
        "2024-01-31",
        "2024",
        "#N/A",
        "é",
        "-",
        "Note:",
    ]
    tables = 0
    for _ in range(60):
        with suppress(TableError):
            tables += read_text("".join(pick.choices(pieces, k=pick.randint(1, 60)))).columns.is_unique
    assert tables > 10


@pytest.mark.parametrize(
    ("asked", "advice"),
    [
        ("out/report.csv", "Did you mean 'report.csv'"),
        ("Reports.csv", "Did you mean 'report.csv'"),
        ("orders.csv", "Did you mean 'data/orders.csv'"),
        ("staff.xlsx", "Check the path"),
    ],
)
def test_a_missing_file_gets_the_nearest_name(asked, advice):
    Path("data").mkdir()
    for name in ("report.csv", "data/orders.csv"):
        Path(name).write_text("a,b\n1,2\n")
    with pytest.raises(TableError, match=advice):
        read_table(asked)
