"""Finding the table. Each layout is read as a CSV and as a workbook; "/" ends a row."""

import random
import re

import pytest

from tests.tables.read.files import notes, read_text, rows, save_workbook
from toolscript_guest.tables import read_table


@pytest.fixture(params=["csv", "xlsx"])
def read(request):
    def cell(text):
        return float(text) if re.fullmatch(r"-?[\d.]+", text) else text or None

    def read(layout, **overrides):
        lines = [line.strip() for line in layout.split(" /")]
        if request.param == "csv":
            return read_text("\n".join(lines) + "\n", **overrides)
        return read_table(save_workbook([list(map(cell, line.split(","))) for line in lines]), **overrides)

    return read


TABLE = "name,city,amount / Ann,Oslo,10 / Bo,Rome,25 / Cy,Bern,40"
DATA = [["Ann", "Oslo", 10], ["Bo", "Rome", 25], ["Cy", "Bern", 40]]


@pytest.mark.parametrize(
    "above",
    [
        "Sales report",
        "Sales report / Period 2024 / ",
        "Sales report,,Printed today / ",
        "Sales report,,Printed today",
        "Account,12345 / Currency,EUR / ",
        "Account:,12345 / Owner:,Ann",
        "Account,Checking / Opening,100 / Closing,175 / ",
        "Owner,Ann / Branch,North",
        "# Exported: 2024-01-01 / # by Ann, with care",
        "2024 / ",
        "2024",
        "Report,2024-01-31,page 1 / ",
        "Who,,What",
        ",Sales report",
        " / ".join(f"key{n},value{n}" for n in range(20)) + " / ",
    ],
)
def test_rows_above_the_header_are_left_out_with_a_note(read, above):
    table = read(f"{above} / {TABLE}")
    assert (list(table), rows(table)) == (["name", "city", "amount"], DATA)
    assert "above the header" in notes(table)


@pytest.mark.parametrize(
    "below",
    [
        "Total,,75",
        " / Grand Total:,,75",
        ",Summe,75",
        "Total,,75 / Average,,25",
        "Total,,99",
        "Total,,",
        "Total (3 items),,75",
        "Total sales,,75",
        "Source: the ledger",
        " / All figures are in euros and unaudited",
        "Total,,75 /  / Prepared by:,Ann",
        "(3 rows)",
        " / product,price / nut,3 / bolt,4",
        " / Returns / name,reason,amount / Di,late,5 / Ed,torn,6",
    ],
)
def test_rows_below_the_table_are_left_out_with_a_note(read, below):
    table = read(f"{TABLE} / {below}")
    assert rows(table) == DATA
    assert re.search("Left out|More than one table", notes(table))


@pytest.mark.parametrize(
    "last",
    [
        "Total,Paris,12",
        "Total,,12",
        "Total Wine & More,Paris,75",
        "TotalEnergies,,12",
        "Total Fitness,,75",
        "Café Total,,75",
        "Copyright Agency Ltd",
        "*NSYNC",
        "Di,Riga,75",
        "Di,,75",
        "Max,,40",
        "Di",
        " / Di",
        " / Di,Riga,pending / Ed,Graz,5",
        "Source One Ltd,,",
        "The Royal Society for the Protection of Birds",
    ],
)
def test_a_row_that_may_be_data_is_kept(read, last):
    table = read(f"{TABLE} / {last}")
    assert list(table["name"][:4]) == ["Ann", "Bo", "Cy", last.strip(" /").split(",")[0]]


@pytest.mark.parametrize("total", [",,980", "Yhteensä,,980", ",,980 /  / Source: the ledger"])
def test_a_total_needs_no_known_label_when_its_sum_is_no_chance(read, total):
    assert len(read(f"{TABLE} / Di,Riga,900 / Ed,Graz,5 / {total}")) == 5


def test_a_whole_record_is_kept_even_if_it_is_called_total_and_adds_up(read):
    table = read("who,city,day,n / a,Oslo,2024-01-01,10 / b,Rome,2024-01-02,20 / Total,Paris,2024-01-03,30")
    assert len(table) == 3
    assert "Kept row 4" in notes(table)


def test_subtotals_and_their_grand_total_are_left_out(read):
    table = read(
        "region,item,n / East,a,1 / East,b,2 / East Total,,3 / West,a,7 / West Total,,7 /"
        " North,a,4 / North,b,5 / Subtotal,,9 / Grand Total,,19"
    )
    assert list(table["n"]) == [1, 2, 7, 4, 5]


def test_a_total_above_its_rows_is_left_out(read):
    assert rows(read("name,n / Total,12 / a,5 / b,7")) == [["a", 5], ["b", 7]]


def test_a_total_that_disagrees_says_so(read):
    assert "do NOT match" in notes(read(f"{TABLE} / Total,,99"))


def test_totals_can_be_kept(read):
    assert len(read(f"{TABLE} / Total,,75", keep_totals=True)) == 4


def test_a_label_in_a_column_of_numbers_does_not_make_it_text(read):
    assert rows(read("id,n / 1,5 / 2,7 / Total,12")) == [[1, 5], [2, 7]]


def test_repeated_titles_and_headers_are_left_out(read):
    assert rows(read(f"Report / {TABLE} /  / Report / {TABLE}")) == DATA + DATA


@pytest.mark.parametrize(
    ("layout", "columns", "count"),
    [
        ("region,2022,2023 / East,5,6 / West,7,8", ["region", "2022", "2023"], 2),
        ("Sales /  / region,2022,2023 / East,5,6 / West,7,8", ["region", "2022", "2023"], 2),
        ("item,2024-01-31,2024-02-29 / a,5,6", ["item", "2024-01-31", "2024-02-29"], 1),
        (",a,b / x,1,2 / y,3,4", ["column_A", "a", "b"], 2),
        (",a / x,1 / y,3", ["column_A", "a"], 2),
        ("a,b / 1,2,3,4,5 / 6,7,8,9,10", ["a", "b", "column_C", "column_D", "column_E"], 2),
        ("a,b,c,d,e / 1 / 2,3 / 4,5,6,7,8", list("abcde"), 3),
        ("a,b,c / x,, / y,, / z,,", list("abc"), 3),
        ("name,city / Ann,Oslo / Bo,Rome", ["name", "city"], 2),
        ("name,city /  / Ann,Oslo / Bo,Rome", ["name", "city"], 2),
        ("Staff /  / name,city / Ann,Oslo / Bo,Rome", ["name", "city"], 2),
        ("name,n / Ann,pending / Bo,2 / Cy,3", ["name", "n"], 3),
        ("name,n / Ann,1 /  / Bo,pending / Cy,3 / Di,4", ["name", "n"], 4),
        ("name,,n / Ann,x,pending / Bo,y,2 / Cy,z,3", ["name", "column_B", "n"], 3),
        ("Account,123 / Period,2024 /  / day,n / 2024-01-01,5 / 2024-01-02,6", ["day", "n"], 2),
        ("Ids /  / id / 1 / 2", ["id"], 2),
        ("name / Ann / Bo / Cy", ["name"], 3),
        ("a,a,a_2 / 1,2,3", ["a", "a_3", "a_2"], 1),
        ("Ann,Oslo,10 / Bo,Rome,25", ["column_A", "column_B", "column_C"], 2),
        ("Ann,,10 / Bo,Rome,25 / Cy,Bern,4", ["column_A", "column_B", "column_C"], 3),
        ("Ann,2020,2021 / Bo,2019,2023", ["column_A", "column_B", "column_C"], 2),
        ("ann@example.com / bo@example.com", ["column_A"], 2),
        (
            ",Plan,,Actual, / item,Q1,Q2,Q1,Q2 / a,1,2,3,4 / b,5,6,7,9",
            ["item", "Plan Q1", "Plan Q2", "Actual Q1", "Actual Q2"],
            2,
        ),
        (
            "item,2023,,2024, / ,Q1,Q2,Q1,Q2 / a,1,2,3,4 / b,5,6,7,9",
            ["item", "2023 Q1", "2023 Q2", "2024 Q1", "2024 Q2"],
            2,
        ),
        ("item,Sales, / ,net,gross / a,1,2 / b,5,6", ["item", "Sales net", "Sales gross"], 2),
        ("item,mass / ,- / a,1 / b,5", ["item", "mass"], 2),
        ("item,mass / ----,---- / a,1 / b,5", ["item", "mass"], 2),
        ("item,mass,price / ,kg,EUR / a,1,2 / b,5,6", ["item", "mass", "price"], 2),
    ],
)
def test_the_header_is_found(read, layout, columns, count):
    table = read(layout)
    assert (list(table), len(table)) == (columns, count)


def test_a_second_table_is_read_with_the_range_that_the_note_gives(read):
    layout = f"{TABLE} /  / Prices / product,price / nut,3 / bolt,4"
    [area] = re.findall(r'range="(.+?)"', notes(read(layout)))
    assert rows(read(layout, range=area)) == [["nut", 3], ["bolt", 4]]


def test_tables_side_by_side_are_noted(read):
    layout = "a,b,,c,d / 1,2,,x,4 / 5,6"
    assert "side by side" in notes(read(layout))
    assert rows(read(layout, range="D1:E9")) == [["x", 4]]


def test_header_row_overrides_what_would_be_found(read):
    assert list(read(TABLE, header_row=2)) == ["Ann", "Oslo", "10"]
    assert list(read(TABLE, header_row=[1, 2])) == ["name Ann", "city Oslo", "amount 10"]
    assert len(read(TABLE, header_row=False)) == 4


@pytest.mark.parametrize("seed", range(150))
def test_no_row_of_a_plain_table_is_ever_lost(seed):
    pick = random.Random(seed)
    makers = [
        lambda: str(pick.randint(0, 9)),
        lambda: f"{pick.uniform(-50, 900):.2f}",
        lambda: f"2024-03-{pick.randint(10, 28)}",
        lambda: pick.choice(["Ann", "Bo", "Max", "Total Wine", "Notes Ltd", "NA", "Sum Ting"]),
        lambda: pick.choice(["3", "4", "17", "pending", "n/a"]),
    ]
    columns = pick.choices(makers, k=pick.randint(2, 6))
    gaps = pick.choice([0, 0.1, 0.5])
    grid = [[make() * (pick.random() >= gaps) for make in columns] for _ in range(pick.randint(1, 25))]
    names = [f"field {letter}" for letter in "abcdef"[: len(columns)]]
    table = read_text("".join(",".join(row) + "\n" for row in [names, *grid]))
    assert (list(table), len(table)) == (names, sum(map(any, grid)))


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("item,qty,amount\na,1,100\nb,2,250\nc,1,50\nNet,,400\nVAT,,80\nGross,,480\n", "rows 5, 7"),
        ("region,amount\nAll regions,425\nNorth,100\nSouth,250\nWest,75\n", "row 2"),
        ("region,amount\nEast,300.4\nWest,200.3\nNorth,400.2\nAll regions,901\n", "row 5"),
        ("item,amount\nSales,1000\nServices,400\nRefunds,250\nNet,1150\n", "row 5"),
        ("code,item,amount\n1,Sales,1000\n2,Services,400\n3,Refunds,250\n4,Net income,1150\n", "row 5"),
        ("who,memo,amount\nA,a,49.99\nB,b,49.99\nC,c,49.99\nA,d,19.99\nB,e,29.99\nD,,200\n", "row 7"),
    ],
)
def test_a_sum_with_no_word_for_a_total_is_kept_and_named(text, row):
    table = read_text(text)
    assert len(table) == text.count("\n") - 1
    assert f"Kept {row}, which may be totals" in notes(table)


WIDE = "region,q1,q2,q3,q4,q5,q6 / East,1,2,3,4,5,6 / West,4,5,6,7,8,9 / North,2,2,2,2,2,2"


def test_a_ledger_above_a_short_wider_table_is_the_one_read(read):
    ledger = " / ".join(f"2024-01-{day:02},{day}.5" for day in range(1, 21))
    table = read(f"date,amount / {ledger} /  / region,q1,q2,q3 / East,1,2,3 / West,4,5,6")
    assert (list(table), len(table)) == (["date", "amount"], 20)
    assert 'another starts at row 23. Pass range="A23:D"' in notes(table)


@pytest.mark.parametrize(
    ("above", "area", "names"),
    [
        ("Sales / item,amount / rent,5 / food,6", "A2:B4", ["item", "amount"]),
        ("Payee,Paid / Ann,5 / Bob,6 / Cy,7", "A1:B4", ["Payee", "Paid"]),
        ("day,who,paid / 2024-01-01,Ann,5", "A1:C2", ["day", "who", "paid"]),
    ],
)
def test_a_table_above_the_main_one_is_named_with_its_range(read, above, area, names):
    table = read(f"{above} /  / {WIDE}")
    [note] = [note for note in table.attrs["notes"] if "More than one table" in note]
    assert f'range="{area}"' in note
    assert list(read(f"{above} /  / {WIDE}", range=area)) == names


def test_a_long_summary_does_not_displace_a_longer_table(read):
    summary = " / ".join(f"kind {n},{n * 101 + 7}" for n in range(55))
    table = read(f"category,amount / {summary} /  / {WIDE}" + " / South,1,5,9,2,6,3" * 200)
    assert len(table) == 203 and 'range="A1:B56"' in notes(table)


@pytest.mark.parametrize(
    "above",
    [
        "Customer name,Acme Company / Account Number,12345678 / Opening balance,100.50",
        "Report,Sales,Currency,USD / Year,2024,Page,1",
    ],
)
def test_export_details_are_not_called_a_table(read, above):
    table = read(f"{above} /  / {WIDE}")
    assert len(table) == 3 and "More than one table" not in notes(table)
