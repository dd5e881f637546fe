"""Seeded random edits of workbooks that Excel saved, with LibreOffice as the judge of the values."""

import math
import os
import random
import re
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from openpyxl.formula import Tokenizer

from tests.tables.write.workbooks import notes, parts, through_libreoffice
from toolscript_guest.tables import edit_workbook
from toolscript_guest.tables.calculation.dependents import Graph
from toolscript_guest.tables.calculation.formulas import find_formulas
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.values import CellError
from toolscript_guest.tables.xlsx.workbook import Workbook

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEED = int(os.environ.get("TOOLSCRIPT_EDIT_SEED", "0"))
LAST_ROW = 1_048_576
ADDRESS = re.compile(r"(\$?[A-Z]*\$?)(\d+)(?::(\$?[A-Z]*\$?)(\d+))?")
CHANGING = re.compile(r"\b(TODAY|NOW|RAND\w*|CELL)\(")
CENTURY = 36_525


@pytest.fixture
def sources(public_data):
    paths = sorted((public_data / "workbooks" / "excel-saved").glob("*.xlsx"))
    return random.Random(SEED).sample([path for path in paths if path.stat().st_size < 60_000], 50)


def formulas_of(path):
    """Each formula's text by sheet, row and column, as another library reads it."""
    cells = (
        (sheet.title, cell) for sheet in openpyxl.load_workbook(path) for row in sheet.rows for cell in row
    )
    return {
        (sheet, cell.row, cell.column): getattr(cell.value, "text", cell.value)
        for sheet, cell in cells
        if cell.data_type == "f"
    }


def after_moving(formulas, sheet, row, count):
    """The formulas once `count` rows are inserted at a row, or deleted if it is negative."""

    def new_row(old, if_deleted=None):
        return old if old < row else if_deleted if old < row - count else min(old + count, LAST_ROW)

    def reference(text, home):
        prefix, mark, address = text.rpartition("!")
        match = ADDRESS.fullmatch(address)
        if not match or (prefix.strip("'").replace("''", "'") or home) != sheet or not (match[1] or match[4]):
            return text
        top, bottom = sorted((int(match[2]), int(match[4] or match[2])))
        top, bottom = new_row(top, row), LAST_ROW if bottom == LAST_ROW else new_row(bottom, row - 1)
        ends = f"{match[1]}{top}" + (f":{match[3]}{bottom}" if match[4] else "")
        return prefix + mark + (ends if top <= bottom else "#REF!")

    def moved(text, home):
        tokens = Tokenizer(text).items
        return "=" + "".join(reference(t.value, home) if t.subtype == "RANGE" else t.value for t in tokens)

    places = {at: (at[0], new_row(at[1]) if at[0] == sheet else at[1], at[2]) for at in formulas}
    return {places[at]: moved(text, at[0]) for at, text in formulas.items() if places[at][1]}


def edit_at_random(source, target, rng):
    """Change some numbers, overwrite a formula and move some rows. Return the formulas that should result."""
    expected = formulas_of(source)
    cells = [
        (sheet.title, cell) for sheet in openpyxl.load_workbook(source) for row in sheet.rows for cell in row
    ]
    numbers = [(sheet, cell) for sheet, cell in cells if type(cell.value) in (int, float)]
    formulas = [
        (sheet, cell) for sheet, cell in cells if cell.data_type == "f" and isinstance(cell.value, str)
    ]
    with edit_workbook(source, save_as=target) as book:
        for sheet, cell in rng.sample(numbers, min(len(numbers), 8)) + formulas[:1] * rng.randint(0, 1):
            try:
                book.set(sheet, cell.coordinate, rng.choice(numbers)[1].value if numbers else 1)
            except TableError as error:
                assert re.search("array formula|names a column|merged", str(error))
            else:
                expected.pop((sheet, cell.row, cell.column), None)
        sheet, cell = rng.choice(cells)
        count = rng.choice([-2, -1, 1, 3])
        try:
            (book.insert_rows if count > 0 else book.delete_rows)(sheet, cell.row, abs(count))
        except TableError as error:
            assert re.search("cut through|must keep", str(error))
        else:
            expected = after_moving(expected, sheet, cell.row, count)
    return expected


def test_no_formula_changes_its_meaning(sources):
    def spelt(text):
        return re.sub(r"\s+", " ", text)

    for source in sources:
        expected = edit_at_random(source, "edited.xlsx", random.Random(f"{SEED} {source.name}"))
        found = formulas_of("edited.xlsx")
        assert found.keys() == expected.keys(), source.name
        if "inside the totals" not in notes():
            assert {at: spelt(text) for at, text in found.items()} == {
                at: spelt(text) for at, text in expected.items()
            }, source.name


def differences(ours, theirs):
    """Yield our formulas' cells with both values, where we saved one and LibreOffice has another."""
    for (sheet, *anchor), formula in find_formulas(ours).items():
        for position in formula.cell.area(tuple(anchor)).positions():
            mine = ours.value(sheet.grid.get(*position))
            other = theirs.value(theirs.sheet(sheet.name).grid.get(*position))
            if isinstance(mine, int | float) and isinstance(other, int | float):
                is_same = math.isclose(mine, other, rel_tol=1e-9, abs_tol=1e-9)
            else:
                both_errors = isinstance(mine, CellError) and isinstance(other, CellError)
                is_same = mine is None or both_errors or mine == (other or "")
            yield (sheet, *anchor), formula, None if is_same else (mine, other), mine is not None


def without_references(formula):
    return re.sub(r"\$?[A-Z]{1,3}\$?\d+|#REF!|\d+", "", formula.pattern.text)


def explanation(formula, values, wrong_before):
    """Why LibreOffice is no judge of a formula, if it isn't."""
    text = formula.pattern.text
    if without_references(formula) in wrong_before:
        return "LibreOffice differs from Excel on this formula in the unedited workbook too"
    if CHANGING.search(text):
        return "it depends on the moment or the place"
    if values and values[1] == "#NAME?":
        return "LibreOffice lacks the function"
    if values and "DATE(" in text and values[1] in (values[0] + CENTURY, values[0] + CENTURY - 1):
        return "LibreOffice puts a year under 30 in this century, and Excel in the last"
    return None


def test_saved_values_are_those_of_libreoffice(sources):
    edited = [Path(f"edited-{source.name}") for source in sources]
    for source, target in zip(sources, edited, strict=True):
        edit_at_random(source, target, random.Random(f"{SEED} {source.name}"))
        assert parts(target) != parts(source) or not formulas_of(source)
    judged = through_libreoffice([*sources, *edited], recalculate=True)
    counts, unexplained = Counter(), {}
    for source, target, before, after in zip(sources, edited, judged, judged[len(sources) :], strict=False):
        found = differences(Workbook(source), Workbook(before))
        wrong_before = {without_references(formula) for _, formula, values, _ in found if values}
        ours = Workbook(target)
        found = list(differences(ours, Workbook(after)))
        reasons = {
            at: why for at, formula, values, _ in found if (why := explanation(formula, values, wrong_before))
        }
        reached = Graph({at: formula for at, formula, _, _ in found}).may_reach(reasons)
        for at, formula, values, is_saved in found:
            reason = reasons.get(at) or (at in reached and "it reads a cell that is explained")
            counts["withheld" if not is_saved else (reason or "unexplained") if values else "equal"] += 1
            if values and not reason:
                example = f"{source.name} {at[0].name} {at[1:]}: {formula.pattern.text} gives {values}"
                unexplained[source, without_references(formula)] = example
    print(counts)
    assert not unexplained, "\n".join(unexplained.values())
    assert counts["equal"] > 0.7 * counts.total()
