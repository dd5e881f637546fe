import random

import pytest

from tests.tables.edit.samples import SHEET, cells, sales
from tests.tables.write.workbooks import assert_sound, formula, notes, part, rewrite_part, saved, value
from toolscript_guest.tables import Formula, edit_workbook
from toolscript_guest.tables.calculation import recalculation
from toolscript_guest.tables.calculation.dependents import Dependents
from toolscript_guest.tables.excel.addresses import Area

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")

NUMBERS = {"A1": 1, "A2": 2, "A3": 3}


def after_setting_a1(contents, to=10):
    with edit_workbook(cells(NUMBERS | contents)) as book:
        book.set("S", "A1", to)
    return [value("book.xlsx", "S", address.partition(":")[0]) for address in contents]


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("=SUM(Sales[amount])", 60),
        ("=SUM(Sales[[qty]:[price]])", 36),
        ("=ROWS(Sales[#All])+COUNT(Sales)", 13),
        ("=Total+1", 61),
        ("=SUM(Data:Summary!B2)", 1),
        ('=INDIRECT("Total")', 60),
        ("=SUM(OFFSET(Data!B2,0,0,2))", 3),
        ("=SUM(Data!B2:B4*Data!C2:C4)", 60),
        ('=INDEX(Data!D2:D4,MATCH(1,(Data!A2:A4="pear")*(Data!B2:B4=2),0))', 20),
        ("=let(x,Data!B4,y,2,x*y)", 6),
        ('=IFS(Total>5,"a&<b",TRUE,"")', "a&<b"),
        ("=Total>5", True),
        ("=DATE(2024,1,2)", 45293),
        ("=1/0", "#DIV/0!"),
        ("=Z99", 0),
        ('=FLOOR(2.3,0.1)&" "&CEILING(2.31,0.05)', "2.3 2.35"),
        ("=0.1+0.2=0.3", True),
        ("=1.1+2.2-3.3", 0),
        ('="x"&0.1+0.2', "x0.3"),
        ("=SUMPRODUCT(--(LEN(Data!A2:A4)=4),Data!B2:B4)", 5),
        ('=SUMPRODUCT(--ISNUMBER(SEARCH("e",Data!A2:A5)))', 2),
        ("=SUMPRODUCT((MONTH(Data!D2:D4+20)=2)*Data!B2:B4)", 5),
        ("=SUM(ROUND(Data!B2:B4/3,1))", 2),
        ("=LET(x,Data!A2:A4,SUM(LEN(x)))", 13),
        ('=VALUE("1,234.5")', 1234.5),
        ('=IFERROR("($1,000)"*2,0)', -2000),
        ('=IFERROR(VALUE("1,23"),"no")', "no"),
        ('=YEAR("2024-01-31")+DAYS("2024-03-05","2024-03-01")', 2028),
        ('=COUNTIF(Data!D2:D4,">$15")', 2),
        ('=SUM(SUMIF(Data!A2:A4,{"apple","plum"},Data!D2:D4))', 40),
        ('=UPPER("é ß")&LOWER("É")&SEARCH("é","aÉ")&("é"="É")', "É ßé2TRUE"),
        ('=SUMPRODUCT(--({"É","a"}="é"))', 1),
        ("=CONCAT(1.1*3)&LEN(1.1*3)", "3.33"),
        ("=INT(4.35*100)", 435),
        ("=FLOOR.MATH(2.3,0.1)=2.3", True),
        ('=TEXT(-1234.5,"#,##0_);(#,##0)")', "(1,235)"),
    ],
)
def test_a_written_formula_has_its_real_value(text, result):
    with edit_workbook(sales()) as book:
        book.set("Summary", "E1", Formula(text))
    assert value("book.xlsx", "Summary", "E1") == result


@pytest.mark.parametrize(
    "text",
    [
        "=MYMACRO(A1)",
        "=IFERROR(MYMACRO(A1),0)",
        "=IFERROR([1]Rates!A1*A1,0)",
        "=IFERROR(Nope*A1,0)",
        "=A1+C1",
        "=SUMPRODUCT(SUMIF(A1:A3,A1:A2))",
        '=TEXT(A1,"000-0000")',
        '=TEXT(A1,"0.0E+00")',
        "=SUMPRODUCT(ROW(A1:A3))",
        "=LOOKUP(2,1/(A1:A3>2),A1:A3)",
    ],
)
def test_what_cannot_be_calculated_loses_its_value_and_so_do_its_dependents(text):
    results = after_setting_a1({"B1": (text, 7), "C1": ("=IFERROR(B1,0)", 7), "D1": ("=A1*2", 2)})
    assert results == [None, None, 20]
    assert 'fullCalcOnLoad="1"' in part("book.xlsx", "xl/workbook.xml")
    assert "2 formula(s) can't be calculated here" in notes()


def test_a_formula_that_no_edit_reaches_keeps_excels_value():
    assert after_setting_a1({"B1": ("=MYMACRO(A2)", 7), "C1": ("=B1+A1", 8)}) == [7, 17]
    assert "can't" not in notes()


def test_a_number_kept_as_text_counts_in_arithmetic_but_not_in_sumproduct():
    formulas = {"C1": ("=SUMPRODUCT(A1:A3,B1:B3)", 0), "C2": ("=A1*B2", 0), "C3": ("=SUMPRODUCT(A:A,B:B)", 0)}
    assert after_setting_a1(formulas | {"B1": 2, "B2": "1,000", "B3": "7", "B4": 1})[:3] == [20, 10_000, 20]


@pytest.mark.parametrize("held", [(0.05, 1000, 0.05), ("5%", "1,000", "5%")], ids=["numbers", "text"])
def test_a_criterion_that_spells_an_amount_finds_it(held):
    criteria = ['"5%"', '"<>5%"', '"=1,000"', "D1", '"<>"&D1', '"7%"', "D2"]
    contents = {f"B{n}": cell for n, cell in enumerate(held, 1)} | {"D1": "5%"}
    contents |= {f"C{n}": (f"=SUMIFS(A1:A3,B1:B3,{each})", 0) for n, each in enumerate(criteria, 1)}
    with edit_workbook(cells(NUMBERS | contents)) as book:
        book.set("S", "A1", 10)
        assert [row[0] for row in book.get("S", "C1:C7")] == [13, 2, 2, 13, 2, 0, 0]


def test_a_list_of_criteria_finds_amounts_too():
    contents = {"C1": ('=SUM(SUMIF(B1:B3,{"5%",">$1,000",7},A1:A3))', 0), "B1": 0.05, "B2": 2000, "B3": 7}
    assert after_setting_a1(contents)[0] == 15


@pytest.mark.parametrize(("criterion", "count"), [("5%", 3), ("=5%", 3), ("5 %", 3), ("<>5%", 1)])
def test_a_percentage_is_found_however_the_cells_hold_it(criterion, count):
    contents = {
        "C1": (f'=COUNTIF(B1:B4,"{criterion}")+A1', 0),
        "B1": "5.0%",
        "B2": 0.05,
        "B3": "5%",
        "B4": "x",
    }
    assert after_setting_a1(contents, to=0)[0] == count


@pytest.mark.parametrize(
    "text",
    [
        '=SUMIF(B1:B3,"$5",A1:A3)',
        '=IFERROR(SUMIFS(A1:A3,B1:B3,"<>"&B1),0)',
        '=SUM(SUMIF(B1:B3,{"$5","$7"},A1:A3))',
        '=A1:A2*COUNTIF(B1:B3,"$5")',
    ],
)
@pytest.mark.parametrize("sheet", ["S", "Sheet1", "Last"])
def test_a_criterion_over_both_text_and_numbers_is_left_to_the_spreadsheet(text, sheet):
    with edit_workbook(cells(NUMBERS)) as book:
        book.add_sheet("Sheet1")
        book.add_sheet("Last")
        for each in ("S", "Sheet1", "Last"):
            for address, cell in (NUMBERS | {"B1": "$5", "B2": 5, "B3": 7}).items():
                book.set(each, address, cell)
            book.set(each, "C1", Formula(text if each == sheet else "=A2"))
            book.set(each, "D1", Formula("=C1+1"))
            book.set(each, "E1", Formula('=SUMIF(B1:B3,"$7",A1:A3)'))
        for each in ("S", "Sheet1", "Last"):
            assert book.get(each, "C1:E1") == [[None, None, 3] if each == sheet else [2, 3, 3]]
    assert "both as text and as a number" in notes()


def test_a_loop_that_reads_formulas_and_sets_other_cells_calculates_once(monkeypatch):
    runs = []
    find = recalculation._formulas
    monkeypatch.setattr(recalculation, "_formulas", lambda book: runs.append(book) or find(book))
    contents = NUMBERS | {f"B{n}": (f"=A{n}*2", n * 2) for n in (1, 2, 3)} | {"D1": ("=SUM(C1:C3)", 0)}
    with edit_workbook(cells(contents)) as book:
        for row in (1, 2, 3):
            book.set("S", f"C{row}", book.get("S", f"B{row}"))
        assert len(runs) == 1
        assert book.get("S", "D1") == 12
        book.set("S", "A1", Formula("=A3"))
        assert book.get("S", "B1") == 6
        book.set("S", "A3", 5)
        assert book.get("S", "B1") == 10
        book.delete_rows("S", 2)
        assert book.get("S", "D1") == 8


def test_placeholder_zeros_are_not_believed():
    cells(NUMBERS | {"B1": ("=A2*2", 0), "C1": ("=MYMACRO()", 0)})
    rewrite_part(
        "book.xlsx", "xl/workbook.xml", lambda xml: xml.replace("<calcPr", '<calcPr fullCalcOnLoad="1"')
    )
    with edit_workbook("book.xlsx") as book:
        assert book.get("S", "B1:C1") == [[4, None]]


def test_a_subtotal_still_skips_subtotals_that_did_not_change():
    assert after_setting_a1({"A4": ("=SUBTOTAL(9,A2:A3)", 5), "A5": ("=SUBTOTAL(9,A1:A4)", 6)}) == [5, 15]


def test_a_subtotal_over_hidden_rows_is_left_to_excel():
    cells(NUMBERS | {"B1": ("=SUBTOTAL(109,A1:A3)", 4)})
    rewrite_part("book.xlsx", SHEET, lambda xml: xml.replace('<row r="2"', '<row r="2" hidden="1"'))
    with edit_workbook("book.xlsx") as book:
        book.set("S", "A1", 10)
    assert value("book.xlsx", "S", "B1") is None


def test_an_ordinary_formula_takes_one_cell_of_a_range():
    assert after_setting_a1({"B1": ("=A1:A3*2", 2), "C2": ("=A1:A3", 2)}) == [20, 2]
    assert value("book.xlsx", "S", "B2") is None


def test_fixed_arrays_fill_exactly_their_cells():
    after_setting_a1({"B1:B2": ("{=A1:A3*2}", 2), "C1:C1": ("{=SUM(A1:A3*1)}", 6), "D1": ("=B2+C1", 0)})
    assert saved("book.xlsx") == [[10, 20, 15, 19], [2, 4, None, None], [3, None, None, None]]


def test_a_spill_grows_and_shrinks_and_its_readers_follow():
    with edit_workbook(cells(NUMBERS | {"D1": ("=B3*2", 0)})) as book:
        book.set("S", "B1", Formula("=FILTER(A1:A3,A1:A3>0)"))
        book.set("S", "C1", Formula("=SUM(B1#)"))
    assert saved("book.xlsx") == [[1, 1, 6, 6], [2, 2, None, None], [3, 3, None, None]]
    with edit_workbook("book.xlsx") as book:
        book.set("S", "A1", 0)
    assert saved("book.xlsx") == [[0, 2, 5, 0], [2, 3, None, None], [3, None, None, None]]
    assert 'ref="B1:B2"' in part("book.xlsx", SHEET)
    assert_sound("book.xlsx")


def test_a_spill_never_overwrites_a_cell():
    with edit_workbook(cells(NUMBERS | {"B3": "mine"})) as book:
        book.set("S", "B1", Formula("=SORT(A1:A3)"))
    assert [row[1] for row in saved("book.xlsx")] == [None, None, "mine"]


def test_shared_formulas_survive_the_loss_of_their_first_cell():
    def share(xml):
        xml = xml.replace("<f>A1*2</f>", '<f t="shared" ref="B1:B3" si="0">A1*2</f>')
        return xml.replace("<f>A2*2</f>", '<f t="shared" si="0"/>').replace(
            "<f>A3*2</f>", '<f t="shared" si="0"/>'
        )

    rewrite_part(cells(NUMBERS | {f"B{n}": (f"=A{n}*2", n * 2) for n in (1, 2, 3)}), SHEET, share)
    with edit_workbook("book.xlsx") as book:
        book.set("S", "A3", 10)
        assert book.get("S", "B3") == 20
        book.set("S", "B1", 0)
    assert formula("book.xlsx", "S", "B3") == "=A3*2"


def test_new_errors_are_reported():
    after_setting_a1({"B1": ("=1/A1", 1)}, to=0)
    assert "S!B1 #DIV/0!" in notes()


@pytest.mark.parametrize("seed", range(5))
def test_dependents_agree_with_a_plain_search(seed):
    rng = random.Random(seed)

    def area():
        rows, columns = sorted(rng.choices(range(1, 70), k=2)), sorted(rng.choices(range(1, 40), k=2))
        return Area(rows[0], columns[0], rows[1], min(columns[1], columns[0] + 2))

    reads = {("S", rng.randint(1, 70), rng.randint(1, 40)): area() for _ in range(60)}
    dependents = Dependents()
    for place, read in reads.items():
        dependents.add("S", read, place)
    start = ("S", *next(iter(reads.values()))[:2])
    expected = {start}
    for _ in reads:
        expected |= {place for place, read in reads.items() if any(read.holds(*at[1:]) for at in expected)}
    assert dependents.reached_from([start]) == expected


def test_sumif_follows_cells_past_the_end_of_its_last_argument():
    with edit_workbook(cells(NUMBERS | {"B3": 1, "C1": ('=SUMIF(A1:A3,">"&MIN(0,1),B1)', 1)})) as book:
        book.set("S", "B3", 7)
    assert value("book.xlsx", "S", "C1") == 7
