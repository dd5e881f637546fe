"""Outside a program there is no summary, so notes are warnings."""

import warnings

import pytest

from tests.tables.read.files import read_text, save_workbook
from toolscript.tables import Formula, edit_workbook, write_table
from toolscript_guest.notes import take_notes


@pytest.fixture
def as_in_a_program():
    """Overrides the fixture that collects notes."""


def test_each_write_warns_at_the_callers_line_and_nothing_is_kept():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            write_table([{"id": 10**17 + 1}], "t.xlsx")
    assert [(each.filename, "digits" in str(each.message)) for each in caught] == [(__file__, True)] * 2
    assert take_notes() == []


def test_a_withheld_value_is_a_warning():
    name = save_workbook([["n"], [1]])
    with pytest.warns(UserWarning, match="t.xlsx") as caught, edit_workbook(name) as book:
        book.set("Sheet", "B2", Formula('=INFO("osversion")'))
    assert any("can't be calculated" in str(each.message) for each in caught)
    assert {each.filename for each in caught} == {__file__}


def test_reading_warns_only_of_what_bears_on_the_figures():
    with pytest.warns(UserWarning, match=r"t\.csv: Row 1 suggests that figures are in millions") as caught:
        frame = read_text("Sales in millions\n\nshop,amount\nAsh,5\nElm,7\n")
    assert len(caught) == 1 < len(frame.attrs["notes"])
