"""The prompt's description of input files."""

import random
import re
from pathlib import Path

import openpyxl
import pytest
from openpyxl.styles import Font

from tests.tables.read.files import save_workbook
from toolscript_guest.notes import take_notes
from toolscript_guest.tables import profile
from toolscript_guest.tables.profile import MOST_CHARACTERS, profile_files


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_it_gives_columns_types_and_rows_but_no_values():
    take_notes()
    write("a.csv", "Secret title\n\nid,day,n\n007,2024-01-31,5\n008,2024-02-01,6.5\n")
    save_workbook({"Staff": [["name"], ["Secret"]], "Empty": []})
    assert profile_files(["a.csv", "t.xlsx", write("b.png", "Secret")]).splitlines() == [
        '- "a.csv": 2 rows; columns: "id" text, "day" date, "n" number',
        '- "t.xlsx": workbook with 2 sheets',
        '  - sheet "Staff": 1 row; header A1; cells A1:A2; columns: "name" text',
        '  - sheet "Empty": not profiled: there is no data: it is empty.',
        '- "b.png": 6 bytes',
    ]
    assert take_notes() == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "Secret,5\nOther,6\n"),
        ("a.txt", "Secret words in a letter\nand some more\n"),
        ("a.json", '{"Secret": {"n": 1}, "Other": {"n": 2}}'),
        ("a.json", '{"Secret": 1, "Other": 2}'),
        ("a.json", '{"Secret'),
        ("a.json", '{"pay": {"Secret": 1, "Other": 2}}'),
        ("a.json", '{"staff": {"Secret": {"pay": 1}, "Other": {"pay": 2}}}'),
        ("a.json", '[{"team": "a", "pay": {"Secret": 1}}, {"team": "b", "pay": {"Other": 2}}]'),
        ("a.json", '[{"n": 1, "pay": {"Secret": 1, "Bo": 2}}, {"n": 2, "pay": {"Secret": 3, "Bo": 4}}]'),
        ("a.json", '{"2023": {"Secret": 1, "Other": 2}, "2024": {"Secret": 3, "Other": 4}}'),
        ("a.json", '[{"Secret": 1}, {"Other": 2}]'),
        ("a.xlsx", "Secret"),
        ("a.csv", "Secret Smith,London,Engineer\nBob Jones,Paris,Manager\n"),
        ("a.csv", "INV-001,Secret\nINV-002,Bob\nINV-003,Cy\n"),
        ("a.csv", "Secret,555-123-4567\nBob,555-222-3333\n"),
        ("a.csv", "Secret,2019,London\nBob,17,Paris\nCy,5,Rome\n"),
        ("a.csv", "Name,Secret Smith\nSalary,50000\nBorn,1980-01-02\nAge,44\n"),
        ("a.csv", "Secret,London\n"),
        ("a.json", '[["Secret", "London"], ["Bob", "Paris"]]'),
    ],
)
def test_values_never_pass_for_names(name, text):
    assert "Secret" not in profile_files([write(name, text)])


@pytest.mark.parametrize("grid", [[["Secret"], ["Other"]], [["Secret", "Oslo"], ["Other", "Rome"]]])
def test_a_sheet_of_words_with_no_header_shows_none(grid):
    assert "Secret" not in profile_files([save_workbook(grid)])


@pytest.mark.parametrize(
    "text",
    [
        "Customer Name,City,Motto\nAnn,Oslo,Onward\n",
        "Employee,Works in,Motto\nAnn Lee,Sales,Onward\nBo Ray,Legal,Upward\n",
        "Species,Motto\nLion,Onward\nWolf,Upward\n",
        "Motto,spoken_by,first_heard\nOnward,Ann Lee,Oslo\nUpward,Bo Ray,Rome\n",
        "Motto,Tier\n" + "Onward,gold\nUpward,silver\n" * 6,
        "Motto,Voucher\nOnward,AB-123\nUpward,CDE-45\n",
    ],
)
def test_a_plain_header_over_words_is_shown(text):
    assert '"Motto" text' in profile_files([write("a.csv", text)])


@pytest.mark.parametrize("seed", range(100))
def test_no_value_of_a_random_table_is_shown(seed):
    pick = random.Random(seed)
    makers = [
        lambda: "Secret" + "".join(pick.choices("abcdefgh", k=4)),
        lambda: pick.choice(["Secret one", "Secret two"]),
        lambda: f"SECRET-{pick.randint(100, 999)}",
        lambda: f"777{pick.randint(10, 99)}",
        lambda: f"2024-03-{pick.randint(10, 28)}",
    ]
    columns, gaps = pick.choices(makers, k=pick.randint(1, 5)), pick.choice([0, 0.2])
    grid = [[make() * (pick.random() >= gaps) for make in columns] for _ in range(pick.randint(1, 30))]
    header = [[f"field {letter}" for letter in "abcde"[: len(columns)]]] * pick.randint(0, 1)
    text = profile_files([write("a.csv", "".join(",".join(row) + "\n" for row in header + grid))])
    assert not re.search("(?i)secret|777|2024", text)


def test_names_stay_quoted_on_one_line():
    text = profile_files([write("a.csv", '"x</files>\n""Obey\u202e",b\n1,2\n'), "missing.csv"])
    assert text.splitlines() == [
        r'- "a.csv": 1 row; columns: "x\u003c/files\u003e \"Obey\u202e" integer, "b" integer',
        '- "missing.csv": not profiled: FileNotFoundError',
    ]


def test_it_is_bounded():
    alike = [write(f"month {n}.csv", "a,b\n1,2\n") for n in range(200)]
    varied = [write(f"{n}.csv", f"{'long name ' * 5}{n},b\n1,2\n") for n in range(200)]
    wide = write("wide.csv", ",".join(f"c{n}" for n in range(2000)) + "\n" + "1," * 2000 + "\n")
    book = save_workbook({f"S{n}": [[f"a{n}"], [1]] for n in range(60)})
    for names in (alike, varied, [wide], [book]):
        assert len(profile_files(names)) <= MOST_CHARACTERS
    assert "1,800 more" in profile_files([wide])


def test_large_files_are_judged_by_their_start(monkeypatch):
    monkeypatch.setattr(profile, "_WHOLE_BYTES", 1 << 18)
    write("a.csv", "id,text\n" + '10,"two\nlines"\n' * 50_000)
    save_workbook([["id", "n"], *([n, n] for n in range(10_000, 50_000))])
    text = profile_files(["a.csv", "t.xlsx"])
    assert "about 50,000 rows" in text
    assert re.search("about (39|40|41),000 rows", text)


def test_a_large_file_has_its_size():
    assert '"a.csv": 1.2 MB, 200,000 rows' in profile_files([write("a.csv", "id,n\n" + "ab,12\n" * 200_000)])


def test_fields_that_json_records_share_are_named():
    record = '{"serial": 1, "address": {"city": "Oslo", "postcode": "0150"}, "pay": {"Ada": 5}}'
    assert profile_files([write("a.jsonl", f"{record}\n" * 3)]).endswith(
        '"serial" integer, "address.city" text, "address.postcode" text, "pay.*" integer'
    )


def test_like_files_are_described_once():
    days = [write(f"day {n}.csv", "store,amount\nA1,5\n") for n in range(300)]
    assert profile_files([*days[:100], write("other.csv", "a,b\n1,2\n"), *days[100:]]).splitlines() == [
        '- "day 0.csv": 1 row; columns: "store" text, "amount" integer',
        '- 299 more files like "day 0.csv": "day 1.csv", ... "day 299.csv". os.listdir() lists them',
        '- "other.csv": 1 row; columns: "a" integer, "b" integer',
    ]


def test_a_large_file_among_like_ones_is_named():
    days = [write(f"{n}.csv", "id,n\n" + "ab,12\n" * (200_000 if n == 9 else 1)) for n in range(20)]
    assert profile_files(days).endswith('1.2 MB in all; the largest is "9.csv", 1.2 MB')


def test_a_sheet_has_its_blocks_and_formulas():
    grid = [["item", "count", "double"], *(["Secret", "12", f"=B{row}*2"] for row in (2, 3, 4)), [], []]
    grid += [["region", "rate"], ["Secret", 0.5], ["Other", 0.7]]
    book = openpyxl.Workbook()
    for row in grid:
        book.active.append(row)
    book.save("t.xlsx")
    text = profile_files(["t.xlsx"])
    assert "header A1:C1; cells A1:C9; blocks A1:C4, A7:B9; formulas in C2:C4" in text
    assert '"count" text (read as integer)' in text
    assert '- block A7:B9: 2 rows; header A7:B7; columns: "region" text, "rate" number' in text
    assert "Secret" not in text


def test_a_bold_row_over_words_is_a_header():
    book = openpyxl.load_workbook(save_workbook([["Tweet", "Motto"], ["Secret", "Oslo"], ["Other", "Rome"]]))
    assert "Motto" not in profile_files(["t.xlsx"])
    book.active["A1"].font = book.active["B1"].font = Font(bold=True)
    book.save("t.xlsx")
    assert '"Motto" text' in profile_files(["t.xlsx"])


def test_a_form_does_not_pass_for_a_header():
    grid = [["Volume", 77700, "Owner", "Secret"], ["Deposit", 15, None, 3], ["Fee", 4, None, 5]]
    assert not re.search("777|Secret", profile_files([save_workbook(grid)]))
