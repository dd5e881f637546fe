"""Every kind of edit, on workbooks that people posted with their questions.

A seeded sample is edited by default, and all of them with TOOLSCRIPT_ALL_WORKBOOKS=1.
"""

import os
import random
import re
from collections import Counter

import openpyxl
import pytest
from lxml import etree
from openpyxl.utils import get_column_letter as letter
from openpyxl.worksheet.cell_range import CellRange

from tests.tables.write.workbooks import assert_sound, notes, parts, saved, through_libreoffice
from toolscript_guest.tables import TableError, edit_workbook

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FEATURES = ("mergeCell", "cfRule", "dataValidation", "hyperlink", "tableColumn", "filterColumn", "comment")
FEATURES += ("control", "sparkline", "definedName", "from", "ser")
UNSAFE = (
    "cut through|must keep|break up|reads other rows|only Excel|part of the merged|blank rows|array formula"
)
UNSAFE += "|filled by one formula|has no value|names a column|into or out of|can't hold merged|that it reads"


def edit_in_every_way(source, target, name, rows, columns):
    """Undo each edit of the sheet's own cells, and make the rest on a copy. Return the edits that were refused."""
    refused = []

    def made(edit, *arguments, **options):
        try:
            edit(*arguments, **options)
        except TableError as error:
            if not re.search(UNSAFE, str(error)):
                raise
            refused.append(edit.__name__)
            return False
        return True

    middle, last, free = letter(columns // 2 + 1), letter(columns), letter(columns + 2)
    with edit_workbook(source, save_as=target) as book:
        if made(book.insert_columns, name, middle, 2):
            book.delete_columns(name, middle, 2)
        book.insert_rows(name, 1)
        book.delete_rows(name, [1])
        if not made(book.copy_sheet, name, "Copy"):
            book.add_sheet("Copy")
            made(book.copy, name, f"A1:{last}{rows}", "A1", "Copy")
        made(book.sort, "Copy", middle, descending=True, cells=f"A2:{last}{rows + 1}")
        made(book.copy, "Copy", f"A1:{last}{min(rows, 30)}", f"A{rows + 10}")
        made(book.insert_columns, "Copy", "B")
        made(book.delete_columns, "Copy", ["A", letter(columns // 2 + 2)])
        made(book.delete_rows, "Copy", [3, 5, 9])
        made(book.clear, "Copy", "B4:C6")
        book.unmerge("Copy", "A1:C3")
        book.merge("Copy", f"A{rows + 50}:C{rows + 50}")
        book.style(
            "Copy", "A1:C3", border=True, size=12, font="Arial", underline=True, valign="top", height=20
        )
        book.freeze(name, "B2")
        book.conditional_format(name, f"A1:{last}{rows}", "=$A1>5", fill="#FFEB9C", bold=True)
        book.validate(name, f"{free}{rows + 2}", ["yes", "no"])
        book.page_setup(name, landscape=True, fit_width=True, area=f"A1:{last}{rows}", repeat_rows="1:1")
    return refused


def contents(sheet):
    """Each cell's constant or formula, and its note. What an array formula spills is a result, and left out."""
    spilled = {at for area in sheet.array_formulae.values() for at in list(CellRange(area).cells)[1:]}
    return {
        at: (getattr(cell.value, "text", cell.value), cell.comment and cell.comment.text)
        for at, cell in sheet._cells.items()
        if at not in spilled and (cell.value is not None or cell.comment)
    }


def look(cell):
    return repr((cell.font, cell.fill, cell.border, cell.alignment, cell.number_format))


def values(path, name):
    rows = enumerate(saved(path, name), 1)
    return {(r, c): value for r, row in rows for c, value in enumerate(row, 1) if value not in (None, "")}


def features(xml):
    return Counter(
        etree.QName(e).localname for e in etree.fromstring(xml).iter(*("{*}" + f for f in FEATURES))
    )


def check(source, target):
    original = openpyxl.load_workbook(source)
    sheet = max(original.worksheets, key=lambda each: len(contents(each)))
    rows, columns = (max(numbers) for numbers in zip((2, 2), *contents(sheet), strict=True))
    refused = edit_in_every_way(source, target, sheet.title, rows, columns)
    report, edited = notes(), assert_sound(target)
    before, after = parts(source), parts(target)
    for name in before.keys() - {"xl/calcChain.xml"}:
        if name.endswith(".xml"):
            assert not features(before[name]) - features(after[name]), name
        elif not name.endswith((".rels", ".vml")):
            assert after[name] == before[name], name
    # A file may ask to be calculated, so its values are compared with those of a copy with no edits.
    with edit_workbook(source, save_as="unedited.xlsx"):
        pass
    for old in original.worksheets:
        new = edited[old.title]
        for at, (content, comment) in contents(old).items():
            cell = new.cell(*at)
            assert (getattr(cell.value, "text", cell.value), cell.comment and cell.comment.text) == (
                content,
                comment,
            )
            assert cell._style == old.cell(*at)._style or look(cell) == look(old.cell(*at))
        assert set(map(str, new.merged_cells.ranges)) == set(map(str, old.merged_cells.ranges))
        assert widths(new) == widths(old)
        was, now = values("unedited.xlsx", old.title), values(target, old.title)
        assert now.keys() >= was.keys() or "can't be calculated" in report
        if not any(re.search(r"RAND|NOW\(|TODAY\(", str(each[0])) for each in contents(old).values()):
            same = {at: pytest.approx(v) if type(v) is float else v for at, v in was.items() if at in now}
            assert {at: now[at] for at in same} == same
    return refused


def widths(sheet):
    spans = (span for span in sheet.column_dimensions.values() if span.min)
    return {at: (span.width, span.hidden) for span in spans for at in range(span.min, min(span.max, 500) + 1)}


@pytest.mark.timeout(3600)
def test_all_edits_leave_a_sound_workbook_that_has_lost_nothing(public_data):
    sources = sorted((public_data / "workbooks" / "tasks").glob("*/input.xlsx"))
    if not os.environ.get("TOOLSCRIPT_ALL_WORKBOOKS"):
        sources = random.Random(1).sample([path for path in sources if path.stat().st_size < 50_000], 8)
    failures, refused, targets = {}, Counter(), [f"{source.parent.name}.xlsx" for source in sources]
    for source, target in zip(sources, targets, strict=True):
        try:
            refused.update(check(source, target))
        except Exception as error:
            failures[target] = repr(error)[:500]
    print(f"{len(sources)} workbooks; edits refused: {dict(refused)}")
    assert not failures
    assert max(refused.values(), default=0) < len(sources) / 2
    for target, opened in zip(targets, through_libreoffice(targets), strict=True):
        assert "Copy" in openpyxl.load_workbook(opened, read_only=True).sheetnames, target
