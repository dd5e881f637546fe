"""The one function from text to numbers, and the one from text to dates."""

import random
import re

import pandas as pd
import pytest

from toolscript_guest.tables.text.dates import to_dates
from toolscript_guest.tables.text.numbers import to_numbers
from toolscript_guest.tables.text.shapes import Texts

SPELT = {
    "-1,234.5": -1234.5,
    "(7)": -7,
    "kr. 5.5-": -5.5,
    "1\u202f000 EUR": 1000,
    "$ -": 0,
    "12.5%": 0.125,
    "−1e−2": -0.01,
    "１２": 12,
    ".5": 0.5,
    "9" * 20: 1e20,
    **dict.fromkeys(["", "x", "12E3", "1,5", "5²", "1e+2%"]),
}


def test_a_number_reads_the_same_alone_and_beside_any_other():
    for first in SPELT:
        for second in SPELT:
            assert to_numbers(Texts.of([first, second]), ".").to_pylist() == [SPELT[first], SPELT[second]]


def test_dates_say_what_they_leave_open():
    dates = to_dates(Texts.of(["01/02/2024", "soon", "", "3 März 2024"]))
    assert list(dates.values) == [pd.Timestamp("2024-02-01"), pd.NaT, pd.NaT, pd.Timestamp("2024-03-03")]
    assert dates.orders == ("dmy", "mdy")


@pytest.mark.parametrize("count", [0, 1, 60_000])
def test_shapes_keep_only_the_zeros_that_start_a_number(count):
    pick = random.Random(count)
    values = ["".join(pick.choices("0009.é", k=pick.randrange(8))) for _ in range(count)]
    found = {at: group.shape for group in Texts.of(values).groups() for at in group.positions}
    assert found == {at: re.sub(r"9|(?<=\d)0", "1", value) for at, value in enumerate(values)}
