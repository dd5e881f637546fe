import random
import threading
from pathlib import Path
from types import SimpleNamespace

import formualizer
import pytest
import xlsxwriter

from tests.tables.edit.samples import SHEET, cells, sales
from tests.tables.write.workbooks import assert_sound, formula, notes, part, parts, rewrite_part, saved, value
from toolscript_guest.tables import Formula, edit_workbook
from toolscript_guest.tables.calculation import calculator, engines, formula_values
from toolscript_guest.tables.calculation.dependents import Dependents
from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.excel.values import CellError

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
        ('=IFERROR(VALUE("1,2x"),"no")', "no"),
        ('=YEAR("2024-01-31")+DAYS("2024-03-05","2024-03-01")', 2028),
        ('=COUNTIF(Data!D2:D4,">$15")', 2),
        ('=SUM(SUMIF(Data!A2:A4,{"apple","plum"},Data!D2:D4))', 40),
        ('=UPPER("é ß")&LOWER("É")&SEARCH("é","aÉ")&("é"="É")', "É ßé2TRUE"),
        ('=SUMPRODUCT(--({"É","a"}="é"))', 1),
        ("=CONCAT(1.1*3)&LEN(1.1*3)", "3.33"),
        ("=INT(4.35*100)", 435),
        ('=IFERROR(DATE(Z1,Z2,Z3),"no")&IFERROR(EDATE(1,-2),"no")', "nono"),
        ('=IFERROR(VALUE(Total>5),"no")', "no"),
        ('=IFERROR(Z1^Z2,"no")&IFERROR(POWER(0,0),"no")&2^Z2&Z1^2&POWER(-2,Z1+3)&2^-Data!B3', "nono10-80.25"),
        ("=200%^Data!B3+2^Data!B3^Data!B3", 20),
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
        '=TEXT(A1,"TT.MM.JJJJ")',
        '=IFERROR(A1+"1/2/2020",0)',
        '=IFERROR(A1+"1,5",0)',
        '=IF("é"<"f",A1,0)',
        "=IFERROR(VLOOKUP(A2,A1:A3,1),0)",
        '=SUMPRODUCT(--(A:A=""))',
        "=SUMPRODUCT(IF(A1:A3>2,1,0))",
        "=SUM(A1:A3 A1:A2)",
        "=MOD(A1,0.1)",
        "=SUMPRODUCT(N(OFFSET(A1,{0,1},0)))",
        '=A1+"x"',
        "=A1&123456789012345678",
    ],
)
def test_what_cannot_be_calculated_loses_its_value_and_so_do_its_dependents(text):
    results = after_setting_a1({"B1": (text, 7), "C1": ("=IFERROR(B1,0)", 7), "D1": ("=A1*2", 2)})
    assert results == [None, None, 20]
    assert 'fullCalcOnLoad="1"' in part("book.xlsx", "xl/workbook.xml")
    assert "2 formula(s) can't be calculated here" in notes()


@pytest.mark.parametrize(("text", "result"), [('=LEN("a😀")', None), ('=LEFT("a😀",1)', "a")])
def test_a_result_that_depends_on_the_length_of_an_emoji_is_left_to_excel(text, result):
    with edit_workbook(sales()) as book:
        book.set("Summary", "E1", Formula(text))
    assert value("book.xlsx", "Summary", "E1") == result


def test_a_formula_that_no_edit_reaches_keeps_excels_value():
    assert after_setting_a1({"B1": ("=MYMACRO(A2)", 7), "C1": ("=B1+A1", 8)}) == [7, 17]
    assert "can't" not in notes()


def test_a_number_kept_as_text_counts_in_arithmetic_but_not_in_sumproduct():
    formulas = {"C1": ("=SUMPRODUCT(A1:A3,B1:B3)", 0), "C2": ("=A1*B2", 0), "C3": ("=SUMPRODUCT(A:A,B:B)", 0)}
    assert after_setting_a1(formulas | {"B1": 2, "B2": "1,000", "B3": "7", "B4": 1})[:3] == [20, 10_000, 20]


@pytest.mark.parametrize("held", [(0.05, 1000, 0.05), ("5%", "1,000", "5%"), ("5.0%", 1000, 0.05)])
@pytest.mark.parametrize(
    ("criterion", "total"),
    [('"5%"', 13), ('"<>5%"', 2), ('"=1,000"', 2), ('"$1,000"', 2), ("D1", 13), ("D2", 0)],
)
def test_a_criterion_that_spells_an_amount_is_right_or_absent(held, criterion, total):
    contents = {"C1": (f"=IFERROR(SUMIFS(A1:A3,B1:B3,{criterion}),-1)", 99), "D1": "5%"}
    result = after_setting_a1(contents | {f"B{n}": cell for n, cell in enumerate(held, 1)})[0]
    assert result == total or (result is None and "S!C1" in notes())


def test_sumif_over_an_error_is_left_to_the_spreadsheet():
    contents = {"C1": ('=SUMIF(A1:A3,">0",B1:B3)', 1), "B1": ("=1/(A1-10)", 1), "B2": 5}
    assert after_setting_a1(contents)[:2] == [None, "#DIV/0!"]


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("=SUMPRODUCT(--(D1:D2=D1))", 1),
        ("=SUMPRODUCT(--(D1:D2>D1))", 0),
        ('=IFERROR(AGGREGATE(15,6,B1:B4/(A1:A4="a"),2),"x")', 30),
        ('=TEXTJOIN(",",,IF(A1:A4="a",B1:B4,""))', "10,30"),
        ("=COUNTIF(C1:C3,-C1)", 2),
        ('=SUM(ROW(INDIRECT("1:3")))', 6),
        ('=MATCH(35,IF(A1:A4="a",B1:B4),1)', 3),
        ('=MONTH("July"&1)', 7),
        ('=DATEVALUE("1JUN2021")', 44348),
        ("=SUM(SEQUENCE(,4))", 10),
        ("=LEN(TRIM(E1))", 2),
        ('=SMALL(IF(A1:A4="a",ROW(A1:A4)),2)', 3),
        ("=SUMPRODUCT(ROW(A1:A3))", 6),
        ("=ROWS(F$1:F1)", 1),
        ('=LOOKUP(2,1/(A1:A4="a"),B1:B4)', 30),
        ("=SUMPRODUCT(1/COUNTIF(A1:A4,A1:A4))", 3),
        ('=SUMPRODUCT((A1:A6<>"")/COUNTIF(A1:A6,A1:A6&""))', 3),
        ("=SUM(B1:INDEX(B1:B4,2))", 30),
        ('=SUM(VLOOKUP("b",A1:C4,{2,3},0))', 20),
        ('=TEXT(930,"00\\:00")', "09:30"),
        ('=TEXT("0405","00\\:00")', "04:05"),
        ("=SUM(MMULT(TRANSPOSE(B1:B2),B1:B2))", 500),
        ('=VLOOKUP("b*",A1:B4,2,0)', 20),
        ("=VLOOKUP(25,B:C,2)", 0),
        ('=XLOOKUP("a",A1:A4,B1:B4,,,-1)', 30),
        ('=INDEX(A:A,65536)&"."', "."),
        ('=OR(A1={"x","a"})', True),
        ("=COUNTA(UNIQUE(D1:D4))", 3),
        ('=COUNTIF(B1:B4,"<2020-01-02")', 4),
        ('=ROUND(1.005*COUNTIF(A1:A4,"b"),2)', 1.01),
        ("=ROUND(IRR({-100,60,60}),4)", 0.1307),
        ('=COUNT(MATCH("z",A1:A4,0))&LEFT(TRUE)', "0T"),
        ('=IFERROR(AGGREGATE(15,6,ROW(A1:A9)/(A1:A4="a"),2),"")', 3),
        ('=SUM(IF(A1:A3="a",B1:C3))', 45),
        ("=SMALL(B1:B4,5)", "#NUM!"),
        ("=REDUCE(0,B1:B4,LAMBDA(a,b,a+b))", 100),
    ],
)
def test_everyday_idioms_have_excels_value(text, result):
    rows = [["a", 10, 0, 0.8784722222222222, "x\xa0"], ["b", 20, 0, 0.5], ["a", 30, 5], ["c", 40]]
    contents = {
        f"{letter}{n}": cell
        for n, row in enumerate(rows, 1)
        for letter, cell in zip("ABCDE", row, strict=False)
    }
    with edit_workbook(cells(contents)) as book:
        book.set("S", "F1", Formula(text))
    assert value("book.xlsx", "S", "F1") == result


def test_the_engines_take_turns_on_functions_that_only_one_has():
    chain = ["=ROUND(SLN(A1*10,10,5),0)", "=SUM(MMULT(B1:B1,A2:A2))", "=SLN(B2,0,4)", "=B3+COUNTIF(B1:B3,9)"]
    assert after_setting_a1({f"B{n}": (text, 0) for n, text in enumerate(chain, 1)}) == [18, 36, 9, 10]


def test_get_refuses_a_formula_with_no_value_and_marks_an_error():
    with edit_workbook(cells(NUMBERS)) as book:
        book.set("S", "B1", [Formula("=MYMACRO(A1)"), Formula("=1/0"), Formula('="x"+1'), "#N/A"])
        with pytest.raises(TableError, match=r"S!B1 has no value.*MYMACRO"):
            book.get("S", "A1:B2")
        found = [row[0] for row in book.get("S", "B2:B4")]
    assert found == ["#DIV/0!", "#VALUE!", "#N/A"]
    assert [isinstance(each, CellError) for each in found] == [True, True, False]
    assert value("book.xlsx", "S", "B3") is None
    assert "S!B3 #VALUE!" in notes()


def test_a_formula_that_finds_its_own_cells_keeps_its_value_until_they_change():
    contents = {"B1": ('=INDIRECT("A"&2)', 2), "C1": ("=MYMACRO(B1)", 7), "D1": ("=OFFSET(A2,-1,0)", 1)}
    assert after_setting_a1(contents) == [2, 7, 10]


@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("=SUMPRODUCT(SUBTOTAL(9,OFFSET(A1,ROW(A1:A3)-1,1)))", "B9", "C2"),
        ("=SUMPRODUCT(N(OFFSET(A1,1,{0,1})))", "Z2", "A3"),
        ("""=SUMPRODUCT(SUMIF(INDIRECT("'"&{"S","S"}&"'!B2:C"&A3),1))""", "C9", "D2"),
        ('=MYMACRO(ROW(INDIRECT("1:"&A3)))', "A3", "B2"),
    ],
)
def test_an_edit_beyond_where_a_formula_can_look_leaves_its_value(text, near, far):
    for cell, expected in ((far, 7), (near, None)):
        with edit_workbook(cells(NUMBERS | {"H20": (text, 7)})) as book:
            book.set("S", cell, 5)
        assert value("book.xlsx", "S", "H20") == expected


def test_a_second_edit_keeps_the_values_that_the_first_left():
    after_setting_a1({"B1": ("=MYMACRO(A1)", 7), "B2": ("=MYMACRO(A2)", 8)})
    with edit_workbook("book.xlsx") as book:
        book.set("S", "A3", 0)
    assert [value("book.xlsx", "S", cell) for cell in ("B1", "B2")] == [None, 8]


@pytest.mark.parametrize("fault", ["panic", "hang"])
def test_an_edit_is_saved_without_values_if_an_engine_fails(monkeypatch, fault):
    released = threading.Event()

    def broken(*_, **__):
        if fault == "hang":
            released.wait()
        raise SystemExit  # Like a panic in Rust, it is not an Exception.

    monkeypatch.setattr(formualizer, "Workbook", SimpleNamespace(from_bytes=broken))
    monkeypatch.setattr(engines.FORMUALIZER, "knows", lambda _: True)
    monkeypatch.setattr(calculator.Calculator.__init__, "__defaults__", (0.2,))
    assert after_setting_a1({"B1": ("=A1*2", 2), "B2": ("=A2*2", 4)}) == [None, 4]
    released.set()
    assert "S!B1" in notes()


def test_formula_values_gives_trusted_values_and_leaves_the_file_alone():
    before = parts(cells(NUMBERS | {"B1": ("=A1+A2", ""), "B2": ("=MYMACRO()", ""), "B3": ("=MYMACRO()", 5)}))
    assert formula_values(Path("book.xlsx")) == {"S": {(1, 2): 3, (2, 2): None, (3, 2): 5}}
    assert parts("book.xlsx") == before


def test_a_loop_that_reads_formulas_and_sets_other_cells_calculates_once(monkeypatch):
    runs = []
    find = calculator.find_formulas
    monkeypatch.setattr(calculator, "find_formulas", lambda book: runs.append(book) or find(book))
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
    with edit_workbook("book.xlsx", save_as="book.xlsx") as book:
        assert book.get("S", "B1") == 4
    assert value("book.xlsx", "S", "C1") is None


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


def test_readers_of_a_spill_that_has_no_value_have_none():
    with edit_workbook(cells(NUMBERS | {"D1": ("=B3*2", 0)})) as book:
        book.set("S", "B1", Formula('=IF(A1:A3>1,A1:A3,"x"+1)'))
    assert saved("book.xlsx") == [[1], [2], [3]]


def test_a_formula_that_is_overwritten_leaves_the_notes():
    with edit_workbook(cells(NUMBERS)) as book:
        book.set("S", "B1", Formula('="x"+1'))
        assert book.get("S", "B1") == "#VALUE!"
        book.set("S", "B1", 1)
    assert "formula(s) " not in notes().replace("replacing 1 formula(s)", "")


def test_a_table_column_as_xlsxwriter_spells_it_is_calculated():
    with xlsxwriter.Workbook("book.xlsx") as book:
        columns = [{"header": "a"}, {"header": "b"}, {"header": "c", "formula": "=[@a]*[@b]"}]
        book.add_worksheet("S").add_table("A1:C3", {"data": [[1, 2], [3, 4]], "columns": columns})
    assert formula_values(Path("book.xlsx")) == {"S": {(2, 3): 2, (3, 3): 12}}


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
        book.set("S", "B1", 0)
        book.set("S", "A3", 10)
        assert book.get("S", "B3") == 20
    assert [formula("book.xlsx", "S", f"B{n}") for n in (1, 2, 3)] == [0, "=A2*2", "=A3*2"]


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


def test_a_formula_that_reads_the_cell_in_its_own_row_is_calculated_when_it_moves():
    with xlsxwriter.Workbook("book.xlsx") as made:
        made.calc_on_load = False
        made.add_worksheet("Data").write_column("A1", [1, 2, 3])
        made.add_worksheet("S").write_formula("A1", "=Data!A1:A3*10", None, 10)
    with edit_workbook("book.xlsx") as book:
        book.insert_rows("S", 1)
    assert value("book.xlsx", "S", "A2") == 20
