"""How a column's values are typed."""

import pytest

from tests.tables.read.files import notes, read_text, rows
from toolscript_guest.notes import note, take_notes
from toolscript_guest.tables.errors import TableError


def column(*values, separator=";", **overrides):
    lines = "".join(f'k{n}{separator}"{value}"\n' for n, value in enumerate(values))
    table = read_text(f"key{separator}v\n{lines}", **overrides)
    return [row[1] for row in rows(table)], notes(table)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "-2", "", " 3 "], [1, -2, None, 3]),
        (["1,234.50", "7"], [1234.5, 7]),
        (["1.234,50", "1.000"], [1234.5, 1000]),
        (["1 234,5", "1\u202f000,25"], [1234.5, 1000.25]),
        (["1'234.50", "12,34,567.00"], [1234.5, 1234567]),
        (["(12.50)", "3.25-", "−4.5", "+1"], [-12.5, -3.25, -4.5, 1]),
        (["$1,234", "($5.25)", "-$3", "$-4", "$ -"], [1234, -5.25, -3, -4, 0]),
        (["12,50 €", "1.000,00 €"], [12.5, 1000]),
        (["12.5%", "7%"], [0.125, 0.07]),
        (["1.5e3", "2E-2", ".5", "0.125"], [1500, 0.02, 0.5, 0.125]),
        (["１２", "3"], [12, 3]),
        (["1", "#N/A", "#DIV/0!"], [1, None, None]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-01-31", "2024-02-01 10:30"], ["2024-01-31", "2024-02-01 10:30:00"]),
        (["31/01/2024", "1/2/2024"], ["2024-01-31", "2024-02-01"]),
        (["1/31/24 12:05 AM", "2/1/24 5:00 PM"], ["2024-01-31 00:05:00", "2024-02-01 17:00:00"]),
        (["31.01.2024", "2024/02/01"], ["2024-01-31", "2024-02-01"]),
        (["31-Jan-24", "Feb 1, 2024", "3. März 2024"], ["2024-01-31", "2024-02-01", "2024-03-03"]),
        (["2024年1月31日", "9999-12-31"], ["2024-01-31", "9999-12-31"]),
        (
            ["2024-01-01T12:00+01:00", "2024-07-01T12:00+02:00"],
            ["2024-01-01 11:00:00+00:00", "2024-07-01 10:00:00+00:00"],
        ),
        (["DE", " DE ", " FR"], ["DE", "DE", " FR"]),
        (["é", "e\u0301"], ["é", "é"]),
    ],
)
def test_spellings_are_read(texts, values):
    assert column(*texts)[0] == values


@pytest.mark.parametrize(
    "texts",
    [
        ["007", "12"],
        ["1234567890123456", "1"],
        ["+4915112345678", "+33612345678"],
        ["12E345", "1E5"],
        ["NA", "null", "None"],
        ["1.2.10", "1.3.11"],
        ["192.168.1.1", "10.0.0.1"],
        ["192.168.100.200", "10.100.200.250"],
        ["555 1234", "12-34"],
        ["5²", "6²"],
        ["1_000", "inf"],
    ],
)
def test_text_that_resembles_values_stays_text(texts):
    assert column(*texts)[0] == texts


@pytest.mark.parametrize(
    ("texts", "hint"),
    [
        (["1,234", "2,500"], "decimal="),
        (["1.234", "2.500"], "decimal="),
        (["1,5", "2.5"], "marks disagree"),
        (["$5", "€6"], "currencies"),
        (["5%", "6"], "percentages"),
        (["01/02/2024", "03/04/2024"], "date_order="),
        (["24/01/31", "24/02/15"], "date_order="),
        (["31/01/2024", "01/31/2024"], "one order"),
        (["2024-02-30", "2024-01-01"], "row 2"),
        (["1", "2", "about 3"], "row 4"),
        (["1", "2", "n/a"], "types="),
    ],
)
def test_a_column_in_doubt_stays_text_and_says_why(texts, hint):
    values, said = column(*texts)
    assert values == texts
    assert hint in said


@pytest.mark.parametrize(
    ("texts", "overrides", "values"),
    [
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234", "1,234"], {"separator": ",", "decimal": "."}, [1.234, 1234]),
        (["01/02/2024"], {"date_order": "mdy"}, ["2024-01-02"]),
        (["24/01/31"], {"date_order": "ymd"}, ["2024-01-31"]),
        (["007", "n/a"], {"types": {"v": int}}, [7, None]),
        (["1.50", " 2"], {"types": "text"}, ["1.50", " 2"]),
        (["45322", "20240201"], {"types": {"v": "date"}}, ["2024-01-31", "2024-02-01"]),
        (["yes", "N"], {"types": {"v": "boolean"}}, [True, False]),
    ],
)
def test_overrides_settle_it(texts, overrides, values):
    assert column(*texts, **overrides)[0] == values


@pytest.mark.parametrize(("text", "kind"), [("1.5", "integer"), ("abc", "number"), ("01/02/2024", "date")])
def test_a_forced_type_never_blanks_or_guesses(text, kind):
    with pytest.raises(TableError, match=f'column "v" can\'t be {kind}'):
        column(text, types={"v": kind})


def test_another_column_shows_the_decimal_mark():
    assert rows(read_text("n;price\n1.000;2,50\n")) == [[1000, 2.5]]


def test_a_version_is_not_a_number():
    assert rows(read_text("version,n\n1.1,1\n1.10,2\n")) == [["1.1", 1], ["1.10", 2]]


def test_notes_reach_the_summary_without_values():
    take_notes()
    column("1", "2", "secret")
    assert take_notes() == ['t.csv: Column "v": kept as text: not all numbers (see row 4).']


@pytest.mark.parametrize(
    ("amounts", "read"),
    [
        (["$350.000", "$42.500"], None),
        (["350.000", "42.500", "900"], None),
        (["$3.459", "$3.510"], [3.459, 3.51]),
        (["1.125", "2"], [1.125, 2]),
        (["1.500", "0"], [1.5, 0]),
    ],
)
def test_points_that_may_group_thousands_stay_text_beside_a_column_of_decimals(amounts, read):
    table = read_text("rate,v\n" + "".join(f"1.5,{amount}\n" for amount in amounts))
    assert list(table["v"]) == (read or amounts)
    assert ("decimal=" in notes(table)) == (read is None)


def test_an_assumed_point_in_money_is_told():
    assert 'read with decimal="."' in notes(read_text("item,monto\na,350.000\nb,42.500\n"))


@pytest.mark.parametrize(
    ("text", "is_doubtful"),
    [
        ("item,v\na,350.000\nb,1.200\nc,42.500\n", True),
        ("item,amount\na,18.995\nb,1.200\n", True),
        ("item,v\na,18.995\nb,1.200\n", False),
        ("item,v\na,0.500\nb,1.200\n", False),
        ("rate,v\n1.5,350.000\n2.5,1.200\n", False),
    ],
)
def test_points_that_nothing_proves_bear_on_the_figures_if_they_look_like_thousands(text, is_doubtful):
    take_notes()
    note("Routine.")
    assert read_text(text)["v" if ",v" in text else "amount"][1] == 1.2
    assert ("may group thousands" in take_notes()[0]) == is_doubtful


def test_a_dash_in_place_of_cents_is_no_minus():
    assert column("950,-", "1.200,-- €", "-30,–", "4,50")[0] == [950, 1200, -30, 4.5]
    assert column("1'200.50", "Fr. 950.–", "3'400.-")[0] == [1200.5, 950, 3400]
    assert column("950,-", "12,-")[0] == [950, 12]
    assert column("4,5,-", "1,-,5")[0] == ["4,5,-", "1,-,5"]
