"""Separators, encodings, line ends and quotes; JSON and Parquet."""

import csv
import io
import json

import pandas as pd
import pytest

from tests.tables.read.files import notes, read_text, rows
from toolscript_guest.tables import read_table
from toolscript_guest.tables.errors import TableError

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


def test_a_large_file_with_a_title_line_breaks_and_a_total():
    count = 250_000
    lines = "".join(f'{n},"two\nlines {n % 7}",{n % 100}.25\n' for n in range(count))
    total = sum(n % 100 + 0.25 for n in range(count))
    table = read_text(f'"Sales\nreport"\n\nid,text,amount\n{lines}Total,,{total}\n')
    assert (len(table), table["amount"].sum(), table["id"].dtype) == (count, total, "int64")


def test_a_backslash_before_a_separator_escapes_nothing():
    table = read_text('id,folder,title\n1,C:\\temp\\new,plain\n2,C:\\temp\\,"Big" Joe\n')
    assert list(table["folder"]) == ["C:\\temp\\new", "C:\\temp\\"]


def test_guarded_ids_are_unwrapped_where_backslashes_escape_the_quotes():
    table = read_text('id,note\n"=\\"007\\"","say \\"hi\\", ok"\n"=\\"012\\"","x"\n')
    assert list(table["id"]) == ["007", "012"]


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


def test_json_text_reads_as_it_does_from_a_csv():
    names, records = (
        ["sku", "price", "day", "id"],
        [["007", "10.50", "31/01/2024", 1001.0], ["012", "4", "", None]],
    )
    from_json = read_text(json.dumps([dict(zip(names, each, strict=True)) for each in records]), "t.json")
    from_csv = read_text("sku,price,day,id\n007,10.50,31/01/2024,1001.0\n012,4,,\n")
    pd.testing.assert_frame_equal(from_json, from_csv)
    assert rows(from_csv) == [["007", 10.5, "2024-01-31", 1001], ["012", 4, None, None]]
    assert from_csv["id"].dtype == "Int64"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("Larch,1,200,", "More fields than the header in row 4"),
        ("Larch 12,", "Fewer fields than the header in row 4"),
        ('"Larch,1,\nPipe 5",2,', "A cell in row 4 holds lines that look like records"),
    ],
)
def test_a_row_that_does_not_line_up_is_named(line, said):
    assert said in notes(read_text(f"name,n,remark\nAsh,10,\nElm,20,\n{line}\nOak,70,\n"))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "mąka masło jabłka śliwki Łódź Kraków Gdańsk"),
        ("cp1251", "хлеб молоко сахар Москва Казань"),
        ("cp1252", "Muñoz García Málaga Hélène François Søren"),
        ("cp1253", "ψωμί γάλα ζάχαρη Αθήνα Πάτρα"),
        ("cp1254", "şeker yoğurt fındık İstanbul Muğla"),
        ("cp1255", "לחם חלב סוכר ירושלים חיפה"),
        ("cp1256", "خبز حليب سكر القاهرة الرياض"),
        ("cp1257", "Šiauliai Klaipėda Panevėžys Sąskaita Jūratė"),
        ("cp874", "ข้าวสาร น้ำตาล มะม่วง เชียงใหม่"),
        ("cp932", "東京 大阪 りんご コーヒー"),
        ("cp949", "식빵 우유 서울 부산"),
        ("big5", "麵包 牛奶 臺北 高雄"),
        ("gb18030", "面包 牛奶 北京 转账🙂"),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 30_000])
def test_legacy_encodings(encoding, text, plain_rows):
    names = ["plain"] * plain_rows + text.split() * 5
    lines = "".join(f"{name};{n}.50\r\n" for n, name in enumerate(names))
    assert list(read_text(f"name;n\r\n{lines}".encode(encoding))["name"]) == names


def test_commas_in_names_and_amounts_do_not_split_a_fixed_width_report():
    text = "Name          Debit\nDoe, Jo      200.00\nAsh        5,000.00\nRoe, Al      300.00\n"
    assert rows(read_text(text, "t.txt")) == [["Doe, Jo", 200], ["Ash", 5000], ["Roe, Al", 300]]


@pytest.mark.parametrize(
    ("header", "usual", "line"),
    [
        ("name,amount,remark", "Ash,10,paid", "Larch,1,200"),
        ("name,amount,remark", "Ash,10,", "Larch,1,200"),
        ("name,amount,remark", "Ash,10", "Larch,1,200,000"),
        ("name,amount,remark", "Ash,$10.50,paid", "Larch,-$1,200.50"),
        ("id,amount,remark", "7,310,paid", "8,1,200"),
        ("name,amount,day,remark", "Ash,10,2024-01-31,", "Larch,1,200,2024-01-31"),
        ("name,amount,qty,remark", "Ash,10,3,paid", "Larch,1,200,4"),
        ("name,amount,qty", "Ash,10.50,3", "Larch,1,200.50"),
        ("name,amount,qty", "Ash,10,3", "Larch,1,000"),
        ("name,amount,fee", "Ash,10,3\nElm,20", "Larch,1,200"),
    ],
)
@pytest.mark.parametrize("count", [2, 3000])
def test_a_number_split_at_its_comma_is_named_though_the_fields_add_up(header, usual, line, count):
    before = f"{header}\n" + f"{usual}\n" * count
    row = len(before.splitlines()) + 1
    assert f"row {row}: an unquoted separator" in notes(read_text(f"{before}{line}\n{usual}\n"))


@pytest.mark.parametrize(
    "text",
    [
        "name,qty,price\nAsh,1,200\nElm,2,35\nOak,3,1400\n",
        "name,qty,price\nAsh,1,200\nElm,2,350\nOak,3,free\n",
        "name,qty,price,remark\nAsh,1,200.50,\nElm,2,35,late\nOak,3,14,\n",
        "name,qty,code\nAsh,1,007\nElm,2,130\nOak,3,245\n",
        "name,cost,price\nAsh,90,200.50\nElm,2.25,3.50\nOak,3.75,4.50\n",
        "name,qty,price,discount\nAsh,1,200,\nElm,2,350,5\nOak,3,140,\n",
        "name;qty;room\nAsh;1;200\nElm;2;hall\nOak;3;attic\n",
    ],
)
def test_a_short_number_beside_one_of_three_digits_is_no_fault(text):
    assert "separator" not in notes(read_text(text))


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize("plain_rows", [0, 500])
def test_single_quotes(separator, quoting, plain_rows):
    grid = [["who", "n"], *[["Ash", 1]] * plain_rows, ["a, b; c|d\te", 2], ["O'Neil, 5\" tall", 3], ["", 4]]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quotechar="'", quoting=quoting).writerows(grid)
    table = read_text(text.getvalue())
    assert [list(table), *rows(table.fillna(""))] == grid


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'a', 'b'\n'x, y', '1,200.50'\n", [["x, y", 1200.5]]),
        (
            "'a','b'\n'O'Neil, Jo',1\n'it\\'s',2\n\"d'Arc, J\",3\n",
            [["O'Neil, Jo", 1], ["it's", 2], ["d'Arc, J", 3]],
        ),
        ("'a','b'\n'two\nlines',1\n", [["two\nlines", 1]]),
        (
            "a,n,b\n'90s,1,kids'\n'80s,2,x\nnow,3,y\n",
            [["'90s", 1, "kids'"], ["'80s", 2, "x"], ["now", 3, "y"]],
        ),
        ("a,b\n'007,'x\n'012,'y\n", [["'007", "'x"], ["'012", "'y"]]),
        ("a,b\n\"['x','y,z','w']\",1\n", [["['x','y,z','w']", 1]]),
    ],
)
def test_apostrophes_and_single_quotes(text, expected):
    assert rows(read_text(text)) == expected
