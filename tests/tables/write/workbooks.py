"""Looking at a saved workbook with readers that had no part in writing it."""

import posixpath
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from lxml import etree
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange
from python_calamine import CalamineWorkbook

from toolscript_guest.notes import take_notes

SHEET_ELEMENTS = re.findall(
    r"\w+",
    """sheetPr dimension sheetViews sheetFormatPr cols sheetData sheetProtection autoFilter sortState mergeCells
    phoneticPr conditionalFormatting dataValidations hyperlinks printOptions pageMargins pageSetup headerFooter
    rowBreaks colBreaks ignoredErrors drawing legacyDrawing tableParts extLst""",
)


def notes():
    return "\n".join(take_notes())


def parts(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def part(path, name):
    return parts(path)[name].decode()


def rewrite_part(path, name, change):
    contents = parts(path)
    contents[name] = change(contents[name].decode()).encode()
    with ZipFile(path, "w") as archive:
        for each, data in contents.items():
            archive.writestr(each, data)


def saved(path, sheet=0):
    """The saved values of a sheet, as rows from A1, with None for blanks and error codes as text."""
    book = CalamineWorkbook.from_path(path)
    name = sheet if isinstance(sheet, str) else book.sheet_names[sheet]
    found = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = found.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    return [[getattr(value, "value", value) for value in row] for row in rows]


def value(path, sheet, cell):
    return openpyxl.load_workbook(path, data_only=True)[sheet][cell].value


def formula(path, sheet, cell):
    found = openpyxl.load_workbook(path)[sheet][cell].value
    return getattr(found, "text", found)


def assert_sound(path):
    """Check the things for which Excel would offer to repair a file, and return it as openpyxl reads it."""
    contents = parts(path)
    trees = {
        name: etree.fromstring(data) for name, data in contents.items() if name.endswith((".xml", ".rels"))
    }
    for override in trees["[Content_Types].xml"].iter("{*}Override"):
        assert override.get("PartName")[1:] in contents
    for name, tree in trees.items():
        for relation in tree.iter("{*}Relationship"):
            target = posixpath.join("/", posixpath.dirname(posixpath.dirname(name)), relation.get("Target"))
            assert relation.get("TargetMode") == "External" or posixpath.normpath(target)[1:] in contents
        if name.startswith("xl/worksheets/sheet"):
            numbers = [int(row.get("r")) for row in tree.iterfind("{*}sheetData/{*}row")]
            assert numbers == sorted(set(numbers))
            for row in tree.iterfind("{*}sheetData/{*}row"):
                cells = [re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r")).groups() for cell in row]
                assert cells == sorted(set(cells), key=lambda cell: (len(cell[0]), cell[0]))
                assert all(number == row.get("r") for _, number in cells)
            _assert_sound_layout(tree)
    tables = [tree for name, tree in trees.items() if name.startswith("xl/tables/table")]
    assert len({t.get("id") for t in tables}) == len({t.get("displayName") for t in tables}) == len(tables)
    names = [
        (name.get("name"), name.get("localSheetId"))
        for name in trees["xl/workbook.xml"].iter("{*}definedName")
    ]
    assert len(set(names)) == len(names)
    book = openpyxl.load_workbook(path)
    for sheet in book.worksheets:
        for table in sheet.tables.values():
            headings = [str(cell.value) for cell in sheet[table.ref][0]]
            assert len(headings) == len(table.column_names)
            assert table.headerRowCount == 0 or headings == [unescape(name) for name in table.column_names]
    return book


def _assert_sound_layout(sheet):
    tags = [etree.QName(child).localname for child in sheet]
    ranks = [SHEET_ELEMENTS.index(tag) for tag in tags if tag in SHEET_ELEMENTS]
    assert ranks == sorted(ranks)
    for tag in ("cols", "mergeCells", "dataValidations", "hyperlinks", "conditionalFormatting"):
        for element in sheet.iter("{*}" + tag):
            assert len(element) == int(element.get("count", len(element))) > 0, tag
    spans = [(int(span.get("min")), int(span.get("max"))) for span in sheet.iter("{*}col") if span.get("min")]
    assert all(a[0] <= a[1] < b[0] <= b[1] <= 16_384 for a, b in pairwise(spans))
    merged = [cell for merge in sheet.iter("{*}mergeCell") for cell in CellRange(merge.get("ref")).cells]
    assert len(set(merged)) == len(merged)


def through_libreoffice(paths, recalculate=False):
    """Open and save the files with LibreOffice. With `recalculate`, it gets no saved values to rely on."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    folder = Path("libreoffice").resolve()
    (folder / "in").mkdir(parents=True)
    copies = [shutil.copy(path, folder / "in" / f"{at}{Path(path).suffix}") for at, path in enumerate(paths)]
    for copy in copies if recalculate else ():
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, parts(copy)):
            rewrite_part(copy, name, lambda xml: re.sub(r"(</f>|<f [^>]*/>)<v>[^<]*</v>", r"\1", xml))
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", folder]
    for start in range(0, len(copies), 200):  # LibreOffice ignores the files after about the 250th.
        subprocess.run([*command, *copies[start : start + 200]], check=True, capture_output=True, timeout=600)
    return [folder / f"{at}.xlsx" for at in range(len(paths))]


def assert_same_values(ours, theirs):
    def cells(path, sheet):
        rows = enumerate(saved(path, sheet), 1)
        return {(r, c): v for r, row in rows for c, v in enumerate(row, 1) if v not in (None, "")}

    for sheet in openpyxl.load_workbook(ours, read_only=True).worksheets:
        mine, other = cells(ours, sheet.title), cells(theirs, sheet.title)
        expected = {at: pytest.approx(v, rel=1e-12) if type(v) is float else v for at, v in other.items()}
        assert mine == expected, f"{ours} {sheet.title}"
