"""A large text file goes through one of three parsers, and which one never shows."""

import random

import numpy as np
import pandas as pd
import pytest

from tests.tables.read.files import notes, read_text, rows
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read import fields, lines
from toolscript_guest.tables.read.casts import DIGITS, fixed_width_numbers

COLUMNS = {
    "count": lambda pick: str(pick.randint(-999, 10**6)),
    "price": lambda pick: f"{pick.uniform(-900, 900):.2f}",
    "level": lambda pick: pick.choice([f"{pick.uniform(0, 900):.2f}", "0.5", "7"]),
    "paid": lambda pick: pick.choice(["True", "False"]),
    "day": lambda pick: f"2024-{pick.randint(1, 12):02}-{pick.randint(1, 28):02}",
    "moment": lambda pick: f"2024-03-{pick.randint(1, 28):02} 10:{pick.randint(0, 59):02}:00",
    "name": lambda pick: pick.choice(["Ada", "Größe", "NA", '"Doe, Jo; Sr"', '"5"" pipe"', ""]),
    "zip": lambda pick: f"{pick.randint(0, 9999):05}",
}
ODD_CELLS = [
    *(
        "",
        " ",
        '""',
        "007",
        "-0",
        "+5",
        "0x1F",
        "1e5",
        "nan",
        "NaN",
        "inf",
        "n/a",
        "1" * 16,
        "1",
        "TRUE",
        "tRUE",
        "0000-01-01",
        "-0.5",
        "008.45",
        "1.2.3",
        "-",
    ),
    *("2024-02-30", "2024-01-01T10:00:00Z", "2024-01-01 10:00:00.123456789", '"12"', 'a"b', '"a"b', '"open'),
    *('"two\nlines"', '"a\n\nb"', '"ends\n"', '"cr\rhere"'),
]


def a_file(pick):
    names, separator = pick.sample(list(COLUMNS), pick.randint(2, 6)), pick.choice(",;\t|")
    grid = [names, *([COLUMNS[name](pick) for name in names] for _ in range(260))]
    for _ in range(pick.randint(0, 3)):
        row = grid[pick.choice([pick.randrange(130, 240), -1])]
        match pick.randrange(8):
            case 0:
                row.append("extra")
            case 1:
                del row[pick.randrange(len(names)) :]
            case _ if row:
                at, cell = pick.randrange(len(row)), pick.choice(ODD_CELLS)
                # Among amounts, these are numbers in a large file.
                row[at] = "" if cell in ("007", "008.45", "1e5") and names[at : at + 1] == ["price"] else cell
    ending = pick.choice(["\n", "\r\n"])
    return ending.join(map(separator.join, grid)) + pick.choice(["", ending, ending * 2])


def outcome(text):
    try:
        return read_text(text)
    except TableError as error:
        return str(error)


@pytest.fixture
def by_arrow(monkeypatch):
    """Cuts files into many blocks, and lists for each reading whether Arrow's parser gave the table."""
    answers, read_lines = [], lines.read_lines
    monkeypatch.setattr(lines, "_SMALLEST_BLOCK", 256)
    monkeypatch.setattr(lines, "_BLOCKS", 1000)
    monkeypatch.setattr(lines, "read_lines", lambda *given: answers.append(got := read_lines(*given)) or got)
    return answers


@pytest.mark.parametrize("seed", range(6))
def test_seeded_files(seed, by_arrow, monkeypatch):
    pick = random.Random(seed)
    for text in (a_file(pick) for _ in range(25)):
        with monkeypatch.context() as patch:
            general = outcome(text)
            patch.setattr(fields, "FAST_FROM", 0)
            fast = [outcome(text)]
            patch.setattr(fields, "_looks_even", lambda *given: False)
            fast.append(outcome(text))
        for table in fast:
            if isinstance(general, str) or isinstance(table, str):
                assert str(table) == str(general)
            else:
                pd.testing.assert_frame_equal(table, general, check_exact=True)
                assert notes(table) == notes(general)
    assert any(by_arrow)


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
def test_a_lone_cell_of_two_lines_is_whole_wherever_a_block_ends(ending, by_arrow, monkeypatch):
    monkeypatch.setattr(fields, "FAST_FROM", 0)
    for place in range(130, 170):
        grid = [[f"a long first line{ending}second" if n == place else "plain", n] for n in range(200)]
        assert rows(read_text("text,n\n" + "".join('"{}",{}\n'.format(*row) for row in grid))) == grid
    assert by_arrow == [None] * 40


@pytest.mark.parametrize("is_even", [True, False], ids=["Arrow", "pandas"])
def test_a_rare_code_keeps_its_zeros_among_those_that_look_like_decimals(is_even):
    codes = [f"{100 + n % 900}.{n % 9 + 1}" for n in range(20_000)]
    codes[3], codes[9_000] = "38.9", "008.45"
    text = "diagnosis,n,note\n" + "".join(f"{code},1{',' * is_even}\n" for code in codes)
    assert read_text(text)["diagnosis"].tolist() == codes


@pytest.mark.parametrize(
    "odd", ["", "-0.25", "0", "1234567.1234567", "008.45", "-01.5", "1.2.3", "12E3", ".5", "-", "1" * 16]
)
def test_decimals_are_read_exactly_without_arrow_too(odd):
    texts = ["250.01", "0.1", "7", odd]
    numbers = fixed_width_numbers(np.array(texts, DIGITS), with_points=True)
    if odd in ("", "-0.25", "0", "1234567.1234567"):
        np.testing.assert_array_equal(numbers, [float(text or "nan") for text in texts])
    else:
        assert numbers is None


def test_rows_below_a_range_have_no_say_in_its_types():
    table = read_text("a,b\n" + "1,2\n" * 20_000 + "5.5,2\n", range="A1:B100")
    assert table.dtypes.tolist() == ["int64", "int64"]


def test_a_separator_that_arrow_refuses():
    assert read_text(
        "a\0b\n" + "1\0002\n" * 20_000, separator="\0", encoding="utf-8", format="csv"
    ).shape == (20_000, 2)


def test_the_table_can_be_changed(by_arrow, monkeypatch):
    monkeypatch.setattr(fields, "FAST_FROM", 0)
    table = read_text("n,x,day,paid\n" + "1,2.5,2024-01-31,true\n" * 200)
    table.iloc[0] = [5, 0.5, pd.Timestamp("2020-01-01"), False]
    assert by_arrow[0] and table.iloc[0].tolist() == [5, 0.5, pd.Timestamp("2020-01-01"), False]
