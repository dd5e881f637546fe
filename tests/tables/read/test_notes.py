"""What would make a figure wrong is said, once, and before the routine notes."""

import pytest

from tests.tables.read.files import notes, read_text, rows, save_workbook
from toolscript_guest.notes import SeriousNote, note, take_notes
from toolscript_guest.tables import read_table

TABLE = "name,city,n\nAnn,Oslo,10\nBo,Rome,25\n"


@pytest.mark.parametrize(
    ("title", "scale"),
    [
        *((title, "thousands") for title in ("EUR '000", "$000s", "(000)", "k€", "in TEUR", "In thousands")),
        *((title, "millions") for title in ("$m", "(in millions)", "EUR mn", "Mio. EUR", "£M")),
        ("USD bn", "billions"),
        ("Rs. in lakhs", "lakhs"),
        *(
            (title, None)
            for title in ("Year 2000", "Orders over 10 000", "Over $5m", "USD March", "A 2 million loan")
        ),
    ],
)
@pytest.mark.parametrize("layout", ["{}\n\n" + TABLE, TABLE + "\nNote: {}\n"])
def test_a_scale_that_is_left_out_is_said(layout, title, scale):
    table = read_text(layout.format(title))
    assert list(table["n"]) == [10, 25]
    assert f"figures are in {scale}" in notes(table) if scale else "figures" not in notes(table)


def test_merged_labels_need_no_filling():
    def merge(sheet):
        sheet.merge_cells("A2:A3")
        sheet.merge_cells("A4:A5")

    grid = [["region", "n"], ["N", 1], [None, 5], ["S", 9], [None, 2]]
    assert "ffill" in notes(read_table(save_workbook(grid)))
    assert "ffill" not in notes(read_table(save_workbook(grid, merge)))


def test_ids_that_lost_their_zeros_are_said():
    grid = [["centre", "n"], ["0200", 1], [200, 5], [1200, 9]]
    for table in (read_table(save_workbook(grid)), read_text("centre,n\n0200,1\n200,5\n1200,9\n")):
        assert list(table["centre"]) == ["0200", "200", "1200"]
        assert "row 3 may have lost their leading zeros" in notes(table)
    assert not notes(read_text("centre,n\n0200,1\n12000,5\nA1,9\n"))


def test_day_numbers_are_said():
    assert "may be dates" in notes(read_text("id,Placed\na,45306\nb,45342\n"))
    assert not notes(read_text("id,Placed\na,3\nb,45342\n"))


@pytest.mark.parametrize("label", ["Total", "Together", None])
@pytest.mark.parametrize("amounts", [(3, 4), ("=B2*2", "=B3*2")])
def test_a_sum_with_no_saved_value_is_a_total(label, amounts):
    grid = [["name", "n", "due"], ["a", 1, amounts[0]], ["b", 2, amounts[1]], [label, None, "=SUM(C2:C3)"]]
    table = read_table(save_workbook(grid))
    assert list(table["name"]) == ["a", "b"] and table["due"].dtype == "int64"
    assert "Left out row 4: totals" in notes(table)


def test_a_running_sum_is_no_total():
    grid = [["name", "n", "so far"], *([name, 5, f"=SUM(B2:B{row})"] for row, name in enumerate("abc", 2))]
    assert len(read_table(save_workbook(grid))) == 3


def test_a_leading_space_goes_only_if_it_belongs_to_the_separator():
    assert rows(read_text("k,v\n1, a \n2,b\n")) == [[1, " a "], [2, "b"]]
    spaced = read_text('k, v\n1, "a, b"\n2, c\n')
    assert rows(spaced) == [[1, "a, b"], [2, "c"]]
    assert "Spaces follow the separators" in notes(spaced)


def test_sheets_with_one_note_share_a_line():
    take_notes()
    book = save_workbook(dict.fromkeys(["Jan", "Feb", "Mar"], ([], ["name", "n"], ["a", 1])))
    for sheet in ("Jan", "Feb", "Mar"):
        read_table(book, sheet)
    assert take_notes() == ["t.xlsx [Jan, Feb, Mar]: The header is row 2."]


def test_one_wrong_total_in_forty_files_comes_first():
    take_notes()
    for month in range(40):
        total = 999 if month == 20 else 35 + 7 * month
        table = read_text("Sales\n" + TABLE + "Cy,Bern,7\n" * month + f"Total,,{total}\n", f"{month}.csv")
        assert set(map(type, table.attrs["notes"])) == {str}
    wrong, titles, totals = take_notes()
    assert wrong.startswith("20.csv: Left out row 25: totals that do NOT match")
    assert titles.startswith("0.csv, 1.csv, 2.csv, 3.csv and 36 more: Left out row 1")
    assert "and 35 more" in totals and "The rows vary" in totals


def test_routine_notes_are_bounded_and_leave_room_for_a_serious_one():
    take_notes()
    for count in range(1000):
        note(f"Routine {count}.")
    note(SeriousNote("Wrong."))
    lines = take_notes()
    assert (lines[0], len(lines)) == ("Wrong.", 202)
