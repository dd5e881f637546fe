"""Workbooks that Excel and other programs saved."""

import shutil

import pytest
from lxml import etree

from tests.tables.write.workbooks import (
    assert_same_values,
    assert_sound,
    notes,
    part,
    parts,
    saved,
    through_libreoffice,
)
from toolscript_guest.tables import Formula, edit_workbook, read_table
from toolscript_guest.tables.errors import TableError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def workbooks(public_data):
    found = sorted((public_data / "sheets").rglob("*.xls[xm]"))
    assert found
    return found


def without_values(xml, cell):
    """A sheet's elements, apart from one cell, formulas' results and hints about the sheet's size."""
    root = etree.fromstring(xml)
    etree.strip_elements(root, "{*}dimension")
    etree.strip_attributes(root, "spans")
    for element in root.findall(f".//{{*}}c[@r='{cell}']"):
        element.getparent().remove(element)
    for element in root.iterfind(".//{*}c[{*}f]"):
        etree.strip_elements(element, "{*}v")
        element.attrib.pop("t", None)
    empty_rows = [row for row in root.iter("{*}row") if len(row) == 0 and row.keys() == ["r"]]
    return [(e.tag, dict(e.attrib), (e.text or "").strip()) for e in root.iter() if e not in empty_rows]


def test_editing_one_cell_loses_nothing(workbooks):
    for source in workbooks:
        with edit_workbook(source, save_as=source.name) as book:
            book.set(0, "ZZ1", "edited")
        before, after = parts(source), parts(source.name)
        assert list(after) == list(before)
        for name in before:
            if name.startswith("xl/worksheets/sheet") and source.name != "rich.xlsm":
                assert without_values(after[name], "ZZ1") == without_values(before[name], "ZZ1"), source
            elif not name.startswith(
                ("xl/worksheets/sheet", "xl/workbook.xml", "xl/pivotCache/pivotCacheDef")
            ):
                assert after[name] == before[name], (source, name)
        assert "can't be calculated" not in notes()


def test_rows_inserted_and_deleted_again_leave_the_values_as_they_were(workbooks):
    # One formula in that file intersects ranges, which is left for a spreadsheet to calculate.
    for source in (path for path in workbooks if path.name != "calamine__errors.xlsx"):
        with edit_workbook(source, save_as=f"once-{source.name}") as book:
            names = book.sheets
        with edit_workbook(source, save_as=source.name) as book:
            for name in names:
                book.insert_rows(name, 1, 3)
        with edit_workbook(source.name) as book:
            for name in names:
                book.delete_rows(name, 1, 3)
        for name in names:
            assert saved(source.name, name) == saved(f"once-{source.name}", name), (source, name)


def test_a_macro_workbook_is_recalculated_and_keeps_everything(public_data):
    source = public_data / "sheets" / "rich.xlsm"
    with edit_workbook(source, save_as="rich.xlsm") as book:
        book.set("Data", "B2", 9)
    sheet = "xl/worksheets/sheet1.xml"
    assert without_values(parts("rich.xlsm")[sheet], "B2") == without_values(parts(source)[sheet], "B2")
    assert saved("rich.xlsm", "Summary")[0][0] == 230
    assert [row[2] for row in saved("rich.xlsm", "Summary")] == [2, 3, 4, 5, 9]
    assert_sound("rich.xlsm")


def test_pivots_follow_their_data_and_refresh_on_opening(public_data):
    path = shutil.copyfile(public_data / "sheets" / "public" / "calamine__pivots.xlsx", "pivots.xlsx")
    with edit_workbook(path) as book:
        book.append_rows("DataSheet", [{"Id": 11, "Value": 5}])
    cache = part(path, "xl/pivotCache/pivotCacheDefinition1.xml")
    assert 'refreshOnLoad="1"' in cache
    assert "pivot tables" in notes()
    assert len(read_table(path, "DataSheet")) == 11


def test_libreoffice_opens_them_all_with_the_same_values(public_data):
    folder = public_data / "sheets"
    names = ["any_sheets.xlsx", "vba.xlsm", "inventory-table.xlsx", "temperature-in-middle.xlsx"]
    sources = [folder / "rich.xlsm", *(folder / "public" / f"calamine__{name}" for name in names)]
    for source in sources:
        with edit_workbook(source, save_as=source.name) as book:
            book.set(0, "B2", 9)
    ours = [source.name for source in sources]
    rich, *others = through_libreoffice(ours)
    for mine, theirs in zip(ours[1:], others, strict=True):
        assert_same_values(mine, theirs)
    # Its other sheet has SORT, which LibreOffice lacks before 24.8.
    assert saved(rich, "Data")[:8] == saved("rich.xlsm", "Data")[:8]


def test_a_spill_shares_its_metadata_with_pictures_in_cells(public_data):
    source = public_data / "sheets" / "public" / "calamine__pictures_in_cell_and_over_cell.xlsx"
    with edit_workbook(source, save_as="pictures.xlsx") as book:
        book.set(0, "Z1", Formula("=SEQUENCE(3)"))
        assert book.get(0, "Z1:Z3") == [[1], [2], [3]]
    root = etree.fromstring(parts("pictures.xlsx")["xl/metadata.xml"])
    assert [kind.get("name") for kind in root[0]] == ["XLRICHVALUE", "XLDAPR"]
    assert [root.find(f"{{*}}{name}Metadata//{{*}}rc").get("t") for name in ("value", "cell")] == ["1", "2"]


def test_new_columns_and_rows_line_up_with_what_read_table_reads(workbooks):
    # These hold no table of records, or more than one.
    others = ("rich", "any_sheets", "date_1904", "errors.xlsx", "pictures", "vba", "smungs", "skip_lines")
    for source in (path for path in workbooks if not any(word in path.name for word in others)):
        with edit_workbook(source, save_as=source.name) as book:
            sheet = {"hidden_first.xlsx": 1, "calamine__pivots.xlsx": "DataSheet"}.get(source.name, 0)
        if not saved(source.name, sheet):
            with pytest.raises(TableError), edit_workbook(source.name) as book:
                book.add_column(sheet, "position", [])
            continue
        before = read_table(source.name, sheet)
        with edit_workbook(source.name) as book:
            book.add_column(sheet, "position", range(len(before)))
            book.append_rows(sheet, before.tail(1).assign(position=len(before)))
        after = read_table(source.name, sheet)
        assert after["position"].tolist() == list(range(len(before) + 1)), source
        assert after.iloc[:-1, :-1].astype(str).equals(before.astype(str)), source


def test_rows_join_an_excel_table_whatever_lies_below_it(public_data):
    with edit_workbook(public_data / "sheets" / "rich.xlsm", save_as="rich.xlsm") as book:
        book.append_rows("Data", [{"item": "new", "qty": 6, "price": 10}])
    assert saved("rich.xlsm", "Data")[6][:4] == ["new", 6, 10, 60]
    assert [row[2] for row in saved("rich.xlsm", "Summary")] == [1, 2, 3, 4, 5, 6]
    assert saved("rich.xlsm", "Summary")[0][0] == 210
