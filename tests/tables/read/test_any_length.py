"""A table gives the same cells and notes however many ordinary rows it has."""

import random
import re
from itertools import zip_longest
from pathlib import Path

import pandas as pd
import pytest

from tests.tables.read.files import notes, read_text
from toolscript.tables import TableError, read_table, write_table
from toolscript_guest.tables.read.formats import delimited

USUAL = {
    "count": ["7", "120", "-35"],
    "price": ["10.25", "-3.50", "904.75"],
    "level": ["0.5", "7", "250.01"],
    "cost": ["$1,200.50", "($3.25)", "$8.00"],
    "paid": ["True", "False", "True"],
    "day": ["2024-01-31", "2024-02-29", "2024-12-01"],
    "due": ["01/02/2024", "03/04/2024", "05/06/2024"],
    "moment": ["2024-03-01 10:15:00", "2024-03-02 00:00:00", "2024-03-09 23:59:59"],
    "name": ["Ada", "Größe", "Doe, Jo; Sr"],
    "zip": ["00150", "90210", "10001"],
}
ODD_CELLS = [
    *("", " ", "nan", "inf", "n/a", "-", "#N/A", "tRUE", "1", "-0", "+5", " 5", "0x1F", "1e5", "12E3", "5."),
    *("007", "007.5", "-05", ".5", "1.2.3", "1,5", "€5", "5%", "9" * 15, "1" * 16, "9" * 20, "0." + "1" * 20),
    *("0000-01-01", "2024-02-30", "13/01/2024", "2024-01-01 10", "2024-01-01T10:00Z", "2024-01-01 24:00:00"),
    *("two\nlines", 'a "b"', " Ada", "e\u0301", '="007"', "Total", "Subtotal", "150"),
]
SHORT = 4
LONG = 12_000
"""Times the three usual rows are repeated. This many pass every block size of the reader but the parser's."""


def random_table(pick):
    """A function that makes the table with its usual rows repeated, and a few odd ones in the middle."""
    names = pick.sample(list(USUAL), pick.randint(2, 5))
    usual = [list(row) for row in zip(*(USUAL[name] for name in names), strict=True)]
    odd = [list(pick.choice(usual)) for _ in range(3)]
    for row in pick.sample(odd, pick.randint(1, 3)):
        match pick.randrange(10):
            case 0:
                row.append("extra")
            case 1:
                del row[pick.randrange(len(row)) :]
            case 2:
                row[:] = names
            case _:
                row[pick.randrange(len(row))] = pick.choice(ODD_CELLS)
    top = pick.choice([[], [["Sales report"], []]])
    bottom = pick.choice([[], [[], ["Source: the ledger"]]])
    return lambda repeats: [*top, names, *usual * repeats, *odd, *usual * repeats, *bottom]


def save_csv(grid):
    def field(text):
        return '"' + text.replace('"', '""') + '"' if re.search('[,"\n]', text) else text

    lines = {tuple(row): ",".join(map(field, row)) + "\n" for row in set(map(tuple, grid))}
    Path("t.csv").write_text("".join(lines[tuple(row)] for row in grid), "utf-8")
    return "t.csv"


def save_xlsx(grid):
    """With numbers as numbers, below a blank row."""
    cells = {
        cell: float(cell) if re.fullmatch(r"-?[1-9]\d{0,3}(\.\d+)?", cell) else cell
        for row in grid
        for cell in row
    }
    frame = pd.DataFrame(dict(enumerate(zip_longest(*(map(cells.get, row) for row in grid)))), dtype=object)
    write_table(frame.set_axis([""] * frame.shape[1], axis="columns"), "t.xlsx")
    return "t.xlsx"


def outcome(name, repeats):
    """The rows around the odd ones, and the notes with their row numbers masked."""
    try:
        table = read_table(name)
    except TableError as error:
        return pd.DataFrame(), re.sub(r"\d+", "#", str(error))
    said = re.sub(r"(rows? |A)\d+((, |-)\d+)*( and [\d,]+ more)?", "#", notes(table))
    return table.iloc[3 * (repeats - SHORT) :][: 6 * SHORT + 3].reset_index(drop=True), said


@pytest.mark.parametrize(
    ("save", "seed"), [*((save_csv, seed) for seed in range(120)), *((save_xlsx, seed) for seed in range(8))]
)
def test_cells_and_notes_do_not_depend_on_length(save, seed):
    make = random_table(random.Random(seed))
    (short, short_notes), (long, long_notes) = (outcome(save(make(count)), count) for count in (SHORT, LONG))
    assert long_notes == short_notes
    pd.testing.assert_frame_equal(long[: len(short)], short, check_exact=True)
    assert len(short) or short_notes


def test_cells_of_several_lines_are_whole_across_the_parsers_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1 << 20)
    text = "a long first line\n" * 10 + "and a last"
    table = read_text("text,n,price\n" + f'"{text}",1,2.25\n' * 100_000 + "plain,007,12E3\n")
    assert table["text"].value_counts().to_dict() == {text: 100_000, "plain": 1}
    assert table.iloc[-1].tolist() == ["plain", "007", "12E3"]


@pytest.mark.parametrize("shops", [3, 90])
def test_subtotals_and_totals_of_subtotals_are_left_out_of_any_number_of_groups(shops):
    lines, amounts = ["region,shop,item,amount"], []
    for region in ("North", "South", "West"):
        start = len(amounts)
        for shop in range(shops):
            figures = [10 + (shop * 31 + n * 17) % 90 for n in range(40)] + [25_000, -24_000] * (shop == 1)
            lines += [f"{region},S{shop},item {n},{figure}" for n, figure in enumerate(figures)]
            lines.append(f"{region},S{shop},Subtotal,{sum(figures)}")
            amounts += figures
        lines.append(f"{region} Total,,,{sum(amounts[start:])}")
    table = read_text("\n".join([*lines, *["Web,W,item,15"] * 20, ""]))
    assert list(table["amount"]) == amounts + [15] * 20


@pytest.mark.parametrize("groups", [2, 900])
def test_a_second_table_is_found_below_any_number_of_gaps(groups):
    table = read_text(
        "name,city,n\n"
        + "East\na,x,1\nb,y,2\n\n" * groups
        + "Prices\nproduct,unit,price\nnut,kg,3\nbolt,kg,4\n"
    )
    assert table["n"].sum() == 3 * groups
    assert f"another starts at row {4 * groups + 2}" in notes(table)


@pytest.mark.parametrize("before", [2, 5000])
@pytest.mark.parametrize(
    ("separator", "line", "name"),
    [
        (",", '"say \\"hi\\", then",5', 'say "hi", then'),
        ("\t", '"open\t5', '"open'),
        (",", '"""Ash, Ltd"",5"', "Ash, Ltd"),
        (",", '="007",5', "007"),
    ],
)
def test_odd_quoting_is_found_however_late_it_comes(before, separator, line, name):
    usual = f"plain{separator}1\n"
    table = read_text(f"name{separator}n\n{usual * before}{line}\n{usual}")
    assert table.iloc[before].tolist() == [name, 5] and len(table) == before + 2
