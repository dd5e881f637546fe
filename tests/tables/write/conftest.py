import pytest

from toolscript_guest.notes import take_notes


@pytest.fixture(autouse=True)
def no_earlier_notes():
    take_notes()
