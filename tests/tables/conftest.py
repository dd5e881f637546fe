import pytest

from toolscript_guest.notes import collecting_notes


@pytest.fixture(autouse=True)
def as_in_a_program():
    with collecting_notes():
        yield
