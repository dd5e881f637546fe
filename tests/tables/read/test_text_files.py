"""Separators, encodings, line ends and quotes, and the fast path for large files."""

import csv
import io
import json
import random
import subprocess
import sys

import pandas as pd
import pytest

from tests.tables.read.files import notes, read_text, rows
from toolscript_guest.tables import read_table
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read import fields

GRID = [["id", "who", "n"], ["01", 'Müller; "Jo", Café', 5], ["02", "Größe\nzwei | drei", 7], ["03", "NA", 9]]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_every_way_of_saving_reads_the_same(separator, ending, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC).writerows(GRID)
    table = read_text(text.getvalue().encode(encoding))
    assert [list(table), *rows(table)] == GRID
    assert ("cp1252" in notes(table)) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sep=:\na:b\n1:2\n", [[1, 2]]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("Name, first;Sum, net\nDoe, Jo;2,5\n", [["Doe, Jo", 2.5]]),
        ("a,b\nx;y;z,1\nu;v;w,2\n", [["x;y;z", 1], ["u;v;w", 2]]),
        ("amount\n1,5\n2,25\n", [[1.5], [2.25]]),
        ("name\nDoe, Jo\nAnn\nBo\n", [["Doe, Jo"], ["Ann"], ["Bo"]]),
        ('a, b\nx, "y, z"\n', [["x", "y, z"]]),
        ("a,b\n1,2,\n3,4,\n", [[1, 2], [3, 4]]),
        ("a,b,c\n1,2\n3,4,5\n", [[1, 2, None], [3, 4, 5]]),
        ('a,b\n5" pipe,1\n', [['5" pipe', 1]]),
        ('a,b\n"say \\"hi\\", then",1\n', [['say "hi", then', 1]]),
        ('a,b\n"C:\\dir\\",1\n', [["C:\\dir\\", 1]]),
        ('a,b\n="007",1\n', [["007", 1]]),
        ("a,b\n1,2\n\x1a", [[1, 2]]),
        ('a\tb\n"Big" shop\t1\n"open\t2\n', [['"Big" shop', 1], ['"open', 2]]),
        ("a,b\n", []),
        ("a,b", []),
    ],
)
def test_dialects(text, expected):
    assert rows(read_text(text)) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(encoding):
    table = read_text(("a,b\n" + "plain,1\n" * 100_000 + "Café,2\n").encode(encoding))
    assert table["a"].iloc[-1] == "Café"


def test_a_late_change_of_encoding_is_an_error():
    with pytest.raises(TableError, match="encoding="):
        read_text(("a,b\n" + "Café,1\n" * 100_000).encode() + b"Caf\xe9,2\n")


def test_the_encoding_can_be_stated():
    assert rows(read_text("a,b\nМосква,1\n".encode("cp1251"), encoding="cp1251")) == [["Москва", 1]]


@pytest.mark.parametrize("before", [3, 500, 2**17, 2**18])
def test_a_long_row_loses_nothing(before):
    table = read_text("a,b\n" + "x,1\n" * before + "y,2,extra\nz,3\n")
    assert rows(table.tail(2)) == [["y", 2, "extra"], ["z", 3, None]]
    assert f"More fields than the header in row {before + 2}" in notes(table)


LATE = [
    "007",
    "-0",
    "+5",
    " 5",
    "1.5",
    "1e5",
    "n/a",
    "",
    "inf",
    "nan",
    "1" * 16,
    "1" * 30,
    "1,5",
    "-",
    "x",
    " ",
]


@pytest.mark.parametrize("late", LATE)
def test_the_fast_path_agrees_with_the_general_one(late, monkeypatch):
    pick = random.Random(late)
    lines = [
        f"{pick.randint(-999, 10**9)};{pick.uniform(-9, 9):.2f};{pick.random() < 0.5};w" for _ in range(150)
    ]
    text = "\n".join(
        ["i;f;b;t", *lines, f"{late};{'1.5' if late in ('007', '1e5') else late};{late};w", *lines[:3], ""]
    )
    general = read_text(text)
    monkeypatch.setattr(fields, "FAST_FROM", 0)
    fast = read_text(text)
    pd.testing.assert_frame_equal(fast, general, check_exact=True)
    assert notes(fast) == notes(general)


def test_a_large_file_with_a_title_line_breaks_and_a_total():
    count = 250_000
    lines = "".join(f'{n},"two\nlines {n % 7}",{n % 100}.25\n' for n in range(count))
    total = sum(n % 100 + 0.25 for n in range(count))
    table = read_text(f'"Sales\nreport"\n\nid,text,amount\n{lines}Total,,{total}\n')
    assert (len(table), table["amount"].sum(), table["id"].dtype) == (count, total, "int64")


@pytest.mark.parametrize("seed", range(30))
def test_cells_of_several_lines_are_whole_wherever_the_file_is_cut(seed, monkeypatch):
    pick = random.Random(seed)
    texts = ["plain", "two\nlines", "a\n1,looks like a record,2.5\nb"]
    grid = [[n, pick.choice(texts), n + 0.25] for n in range(pick.randint(20, 200))]
    monkeypatch.setattr(fields, "FAST_FROM", 0)
    assert rows(read_text("id,text,n\n" + "".join('{},"{}",{}\n'.format(*row) for row in grid))) == grid


def test_a_backslash_before_a_separator_escapes_nothing():
    table = read_text('id,folder,title\n1,C:\\temp\\new,plain\n2,C:\\temp\\,"Big" Joe\n')
    assert list(table["folder"]) == ["C:\\temp\\new", "C:\\temp\\"]


def test_guarded_ids_are_unwrapped_where_backslashes_escape_the_quotes():
    table = read_text('id,note\n"=\\"007\\"","say \\"hi\\", ok"\n"=\\"012\\"","x"\n')
    assert list(table["id"]) == ["007", "012"]


def test_it_works_without_pyarrow():
    expected = rows(read_text("id,who,n,day\n" + "01,é,5,2024-01-31\n02, é ,,\n03, ,7,2024-02-01\n" * 3000))
    program = (
        "import sys, json; sys.modules['pyarrow'] = None\n"
        "from toolscript_guest.tables import read_table\n"
        "table = read_table('t.csv').astype({'day': 'str'}).astype(object)\n"
        "print(json.dumps(table.where(table.notna(), None).to_numpy().tolist()))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", program])) == expected


@pytest.mark.parametrize(
    "text",
    [
        '[{"id": "01", "n": 9007199254740993}, {"id": "2"}]',
        '{"id": "01", "n": 9007199254740993}\n\n{"id": "2", "n": null}\n',
        '{"count": 2, "result": {"items": [{"id": "01", "n": 9007199254740993}, {"id": "2"}]}}',
        '{"id": ["01", "2"], "n": [9007199254740993, null]}',
        '{"id": {"0": "01", "1": "2"}, "n": {"0": 9007199254740993, "1": null}}',
        '{"columns": ["id", "n"], "data": [["01", 9007199254740993], ["2", null]]}',
    ],
)
def test_json_layouts(text):
    assert rows(read_text(text, "t.json")) == [["01", 9007199254740993], ["2", None]]


def test_json_nesting_dates_and_rows():
    table = read_text('[{"at": {"city": "NA"}, "day": "2024-01-31", "n": "5"}]', "t.json", types={"n": int})
    assert (list(table), table["day"].dtype.kind, rows(table)) == (
        ["at.city", "day", "n"],
        "M",
        [["NA", "2024-01-31", 5]],
    )
    assert rows(read_text('[["a", "b"], ["x", 1], ["y"]]', "t.json")) == [["x", 1], ["y", None]]


def test_parquet_keeps_long_integers_beside_blanks():
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.table({"id": ["01", "2"], "n": [2**53 + 1, None]}), "t.parquet")
    assert rows(read_table("t.parquet")) == [["01", 2**53 + 1], ["2", None]]
