"""A large text file has its columns converted whole, and gives the same table as a small one."""

import random
from contextlib import contextmanager
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.tables.read.files import notes, read_text, rows
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.read import body, casts, fields
from toolscript_guest.tables.read.fixed_width import DIGITS, fixed_width_dates, fixed_width_numbers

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
    *("", " ", '""', "nan", "NaN", "inf", "n/a", "-", "TRUE", "tRUE", "1", "-0", "+5", " 5", "0x1F", "1e5"),
    *("007", "00", "-05", "00.5", "008.45", "-0.5", ".5", "-.5", "1.2.3", "0000-01-01"),
    *("9" * 15, "1" * 16, "9" * 19, "9" * 20, "1" * 16 + ".5", "0." + "1" * 20),
    *("2024-01-01 10", "2024-01-01T10:00", "2024-01-01", "2024-01-01 24:00:00", "2024-01-01 10:00:60"),
    *(
        "today",
        "NaT",
        "2024",
        "2024-01",
        "2024-01-01 10:00:00.",
        "2024-01-01 10:00:00.25",
        "2024-01-01-10:00",
    ),
    *("2024-02-30", "2024-01-01T10:00:00Z", "2024-01-01 10:00:00.123456789", '"12"', 'a"b', '"a"b', '"open'),
    *('"two\nlines"', '"a\n\nb"', '"ends\n"', '"cr\rhere"'),
]
NUMBERS_AMONG_AMOUNTS = ("007", "008.45", "00", "-05", "00.5", "1e5")
"""In a large file."""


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
                row[at] = "" if cell in NUMBERS_AMONG_AMOUNTS and names[at : at + 1] == ["price"] else cell
    ending = pick.choice(["\n", "\r\n"])
    return ending.join(map(separator.join, grid)) + pick.choice(["", ending, ending * 2])


def outcome(text):
    try:
        return read_text(text)
    except TableError as error:
        return str(error)


def assert_alike_when_large(text, monkeypatch):
    general = outcome(text)
    for by_arrow, halved in product((casts.CASTS, {}), (range(0), range(1 << 30))):
        with monkeypatch.context() as patch:
            patch.setattr(fields, "FAST_FROM", 0)
            patch.setattr(fields, "CASTS", by_arrow)
            patch.setattr(fields, "_BETTER_HALVED", halved)
            fast = outcome(text)
        if isinstance(general, str) or isinstance(fast, str):
            assert str(fast) == str(general)
        else:
            pd.testing.assert_frame_equal(fast, general, check_exact=True)
            assert notes(fast) == notes(general)


@pytest.fixture
def cast_plans(monkeypatch):
    """The plans by which columns were converted whole."""
    seen = set()

    @contextmanager
    def casting(columns, plans):
        with casts.casting(columns, plans) as converted:
            yield converted
        seen.update(plans[at] for at in converted)

    monkeypatch.setattr(body, "casting", casting)
    return seen


@pytest.mark.parametrize("seed", range(6))
def test_seeded_files(seed, cast_plans, monkeypatch):
    pick = random.Random(seed)
    for _ in range(25):
        assert_alike_when_large(a_file(pick), monkeypatch)
    assert cast_plans == set(casts.CASTS)


@pytest.mark.parametrize("name", ["count", "level", "day", "moment"])
def test_each_odd_cell_deep_in_a_column(name, monkeypatch):
    pick = random.Random(0)
    cells = [COLUMNS[name](pick) for _ in range(140)]
    for cells[115] in ODD_CELLS:
        assert_alike_when_large(f"{name},n\n" + "".join(f"{cell},x\n" for cell in cells), monkeypatch)


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
def test_a_lone_cell_of_two_lines_is_whole_wherever_the_file_is_cut(ending, monkeypatch):
    monkeypatch.setattr(fields, "FAST_FROM", 0)
    for place in range(130, 170):
        grid = [[f"a long first line{ending}second" if n == place else "plain", n] for n in range(300)]
        assert rows(read_text("text,n\n" + "".join('"{}",{}\n'.format(*row) for row in grid))) == grid


@pytest.mark.parametrize("odd", ["2024-02-30", "2024-02-01 25:00", ""])
def test_an_odd_date_among_thousands(odd, monkeypatch):
    half = "2024-01-31,1\n" * 2000
    assert_alike_when_large(f"day,n\n{half}{odd},2\n{half}", monkeypatch)


@pytest.mark.parametrize(
    "text",
    [
        "day,who,n\n" + "".join(f"{2000 + n}-01-31,Ada,1\n" + ",Bo,2\n" * 3 for n in range(50)),
        "group,who,n\n" + "".join(f"{n},Ada,1\n" + ",Bo,2\n" * 3 for n in range(50)),
        "who;rate;weight\n" + "Ada;1.25;1.100\n" * 200,
        "who,rate,weight,size\n" + 'Ada,1.25,"1,100","1,5"\n' * 200,
        "who,n\n" + "Ada,3\n" * 200 + "Total,600.00\n",
    ],
    ids=["dates over groups", "numbers over groups", "a proven point", "two marks", "a total with cents"],
)
def test_a_converted_column_still_tells_of_the_table(text, monkeypatch):
    assert_alike_when_large(text, monkeypatch)


def test_dates_are_converted_without_arrow_too():
    texts = ["2024-02-29", "", "1999-12-31T23:59", "2024-01-31 10:00:07", "0001-01-01 00:00:00.25"]
    np.testing.assert_array_equal(fixed_width_dates(np.array(texts, "S")), np.array(texts, "M8[us]"))


def test_a_rare_code_keeps_its_zeros_among_those_that_look_like_decimals():
    codes = [f"{100 + n % 900}.{n % 9 + 1}" for n in range(20_000)]
    codes[3], codes[9_000] = "38.9", "008.45"
    text = "diagnosis,n\n" + "".join(f"{code},1\n" for code in codes)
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


def test_a_null_byte_as_the_separator():
    assert read_text(
        "a\0b\n" + "1\0002\n" * 20_000, separator="\0", encoding="utf-8", format="csv"
    ).shape == (20_000, 2)


def test_the_table_can_be_changed(cast_plans, monkeypatch):
    monkeypatch.setattr(fields, "FAST_FROM", 0)
    table = read_text("n,x,day,paid\n" + "1,2.5,2024-01-31,true\n" * 200)
    table.iloc[0] = [5, 0.5, pd.Timestamp("2020-01-01"), False]
    assert cast_plans and table.iloc[0].tolist() == [5, 0.5, pd.Timestamp("2020-01-01"), False]
