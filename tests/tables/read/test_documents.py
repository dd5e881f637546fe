"""Tables in web pages, XML, Word documents, PDFs and archives, whatever the file is called."""

import gzip
import sys
import zipfile
from email.message import EmailMessage
from pathlib import Path

import docx
import pytest
from PIL import Image
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Image as Picture
from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Spacer, Table

from tests.tables.read.files import notes, read_text, rows, save_workbook
from toolscript import Sandbox
from toolscript.tables import TableError, read_table
from toolscript_guest.tables.profile import profile_files

TEXTS = [["code", "item", "price"], ["007", "Oak & ash", "10.50"], ["012", "Café desk", "1,204.25"]]
READ = [["code", "item", "price"], ["007", "Oak & ash", 10.5], ["012", "Café desk", 1204.25]]
OTHER = [["city", "staff"], ["Oslo", "4"], ["Rome", "9"]]
CSV = 'code,item,price\n007,Oak & ash,10.50\n012,Café desk,"1,204.25"\n'.encode()


def cells(table):
    return [list(table), *rows(table)]


def html(grid):
    return (
        "<table>" + "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) for row in grid) + "</table>"
    )


def save_html(*grids, name="t.xls"):
    Path(name).write_text(f"<html><body>{''.join(map(html, grids))}</body></html>", "utf-8")
    return name


def save_docx(*grids, name="t.docx", change=None):
    document = docx.Document()
    for grid in grids:
        document.add_paragraph("The figures follow.")
        table = document.add_table(len(grid), len(grid[0]))
        for row, texts in zip(table.rows, grid, strict=True):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
    if change:
        change(table)
    document.save(name)
    return name


def paragraph(text):
    return Paragraph(text, getSampleStyleSheet()["Normal"])


def save_pdf(*parts, name="t.pdf", **options):
    def margins(canvas, document):
        canvas.drawString(70, 810, "Example Bank")
        canvas.drawString(70, 30, "Printed today")
        canvas.drawString(450, 30, f"Page {document.page}")

    SimpleDocTemplate(name, **options).build(list(parts), onFirstPage=margins, onLaterPages=margins)
    return name


STYLES = {
    "a grid": [("GRID", (0, 0), (-1, -1), 0.5, "black")],
    "no rules": [],
    "rules between rows": [("LINEBELOW", (0, 0), (-1, -1), 0.5, "black")],
    "rules between columns": [
        ("BOX", (0, 0), (-1, -1), 0.5, "black"),
        ("LINEAFTER", (0, 0), (-1, -1), 0.5, "black"),
    ],
    "a boxed header": [("GRID", (0, 0), (-1, 0), 0.5, "black")],
    "stripes": [("ROWBACKGROUNDS", (0, 0), (-1, -1), ["lightgrey", None])],
}


def save_pdf_tables(*grids, style="a grid"):
    parts = [
        (paragraph("The figures follow."), Table(grid, style=STYLES[style]), Spacer(0, 30)) for grid in grids
    ]
    return save_pdf(*(part for each in parts for part in each))


@pytest.mark.parametrize(
    "save", [save_html, save_docx, save_pdf_tables, lambda *grids: save_pdf_tables(*grids, style="no rules")]
)
def test_a_table_is_picked_by_its_position(save):
    name = save(TEXTS, OTHER)
    assert cells(read_table(name)) == READ
    assert "Other tables (pass sheet=): 1" in notes(read_table(name))
    assert rows(read_table(name, 1)) == [["Oslo", 4], ["Rome", 9]]
    assert '  - table 1: 2 rows; columns: "city" text, "staff" integer' in profile_files([name])
    with pytest.raises(TableError, match="from 0 to 1"):
        read_table(name, 2)


def test_a_page_with_a_layout_table_spans_and_a_declared_encoding():
    table = (
        "<table><caption>In thousands</caption><tfoot><tr><td colspan=2>Total<td>12</tfoot>"
        "<thead><tr><th>region<th>city<th>net<br>sales</thead>"
        "<tr><td rowspan=2>Юг<td><b>Со</b>чи<script>x</script><td>5&nbsp;<tr><td>Азов<td>7</table>"
    )
    page = (
        f'<!DOCTYPE html><meta charset="koi8-r"><table><tr><td>{html([["Home", "Help"]])}<td>{table}</table>'
    )
    read = read_text(page.replace("koi8-r", "windows-1251").encode("cp1251"), "t.xls")
    assert cells(read) == [["region", "city", "net sales"], ["Юг", "Сочи", 5], ["Юг", "Азов", 7]]
    assert "figures are in thousands" in notes(read)


def test_a_page_saved_as_one_file():
    message = EmailMessage()
    message.set_content(html(TEXTS), "html", cte="quoted-printable")
    assert cells(read_text(b"MIME-Version: 1.0\n" + message.as_bytes(), "t.xls")) == READ


def test_spreadsheetml_with_gaps_formats_and_sheets():
    space = "urn:schemas-microsoft-com:office:spreadsheet"
    text = f"""<?xml version="1.0"?><Workbook xmlns="{space}" xmlns:ss="{space}">
    <Styles><Style ss:ID="z"><NumberFormat ss:Format="000"/></Style>
    <Style ss:ID="f"><NumberFormat ss:Format="Fixed"/></Style></Styles>
    <Worksheet ss:Name="Empty"/><Worksheet ss:Name="Orders"><Table>
    <Row ss:Index="2">{"".join(f'<Cell><Data ss:Type="String">{n}</Data></Cell>' for n in ("id", "day", "n"))}</Row>
    <Row><Cell ss:StyleID="z"><Data ss:Type="Number">7</Data></Cell>
    <Cell ss:Index="3" ss:StyleID="f"><Data ss:Type="Number">1.5</Data></Cell></Row>
    <Row><Cell/><Cell><Data ss:Type="DateTime">2024-01-31T00:00:00.000</Data></Cell>
    <Cell><Data ss:Type="Number">4</Data></Cell></Row></Table></Worksheet></Workbook>"""
    assert rows(read_text(text, "t.xls")) == [["007", None, 1.5], [None, "2024-01-31", 4]]
    assert "The header is row 2" in notes(read_table("t.xls", "Orders"))


def test_merged_cells_and_tracked_changes_in_word():
    def change(table):
        table.cell(1, 0).merge(table.cell(2, 0))
        old = table.cell(1, 1).paragraphs[0]._p
        namespace = docx.oxml.ns.nsdecls("w")
        old.append(docx.oxml.parse_xml(f"<w:del {namespace}><w:r><w:delText>9</w:delText></w:r></w:del>"))
        old.append(docx.oxml.parse_xml(f"<w:ins {namespace}><w:r><w:t>5</w:t></w:r></w:ins>"))

    name = save_docx([["region", "n"], ["East", "1"], ["", "2"]], change=change)
    assert rows(read_table(name)) == [["East", 15], ["East", 2]]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("repeats_header", [True, False])
def test_a_statement_over_several_pages(style, repeats_header):
    records = [
        [f"2024-03-{1 + n % 28:02}", f"Payment {n}" + "\nsecond line" * (n % 7 == 3), *pair]
        for n in range(70)
        for pair in [(f"{n * 31.25 + 1:,.2f}", "")[:: 1 if n % 9 else -1]]
    ]
    right = [("ALIGN", (2, 1), (-1, -1), "RIGHT"), ("VALIGN", (0, 0), (-1, -1), "TOP")]
    header = ["Date", "Description", "Debit", "Credit"]
    table = Table(
        [header, *records], [80, 150, 90, 90], style=STYLES[style] + right, repeatRows=int(repeats_header)
    )
    read = read_table(
        save_pdf(paragraph("Statement for March"), Spacer(0, 20), table, paragraph("Thank you."))
    )
    amounts = [[float(text.replace(",", "")) if text else None for text in each[2:]] for each in records]
    expected = [
        [day, text.replace("\n", " "), *pair] for (day, text, *_), pair in zip(records, amounts, strict=True)
    ]
    assert cells(read) == [header, *expected]


def test_a_sheet_printed_without_rules():
    """Numbers stand to the right of their names and touch the next text, and the total is wider than any."""
    style = [(side, (0, 0), (-1, -1), 1) for side in ("LEFTPADDING", "RIGHTPADDING")]
    grid = [["qty", "item"], *([str(900 + n), f"Oak shelf {n}"] for n in range(130))]
    table = Table([*grid, ["125385", "Total"]], [44, 90], style=[*style, ("ALIGN", (0, 1), (0, -1), "RIGHT")])
    assert cells(read_table(save_pdf(table))) == [grid[0], *([int(n), item] for n, item in grid[1:])]


def test_a_scan_is_refused_and_a_scanned_page_is_named():
    Image.new("L", (40, 60), 200).save("page.png")
    Image.open("page.png").save("scan.pdf")
    with pytest.raises(TableError, match=r"scan.*OCR"):
        read_table("scan.pdf")
    mixed = save_pdf(Table(TEXTS, style=STYLES["a grid"]), PageBreak(), Picture("page.png", 400, 600))
    assert "Page 2 is a scan" in notes(read_table(mixed))


def test_a_pdf_with_a_password_or_no_table():
    with pytest.raises(TableError, match="encrypted"):
        read_table(save_pdf(Table(TEXTS), encrypt="secret"))
    with pytest.raises(TableError, match="no table"):
        read_table(save_pdf(paragraph("Only a letter. " * 90)))


def test_the_missing_extra_is_named(monkeypatch):
    name = save_pdf_tables(TEXTS)
    monkeypatch.setitem(sys.modules, "pdfplumber", None)
    with pytest.raises(TableError, match=r"toolscript\[documents\]"):
        read_table(name)


def save_zip(members):
    with zipfile.ZipFile("t.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return "t.zip"


def test_archives():
    book = Path(save_workbook({"First": READ, "Second": OTHER})).read_bytes()
    assert cells(read_text(gzip.compress(CSV), "t.csv")) == READ
    assert (
        cells(read_table(save_zip({"a/t.csv": CSV, "__MACOSX/a/._t.csv": "x", "README.txt": "Hello"})))
        == READ
    )
    assert list(read_table(save_zip({"t.xlsx": book}), "Second")) == OTHER[0]
    with pytest.raises(TableError, match=r'sheet=: "a/t.csv", "b.xlsx"'):
        read_table(save_zip({"a/t.csv": CSV, "b.xlsx": book}))
    assert cells(read_table("t.zip", "t.csv")) == cells(read_table("t.zip", "b.xlsx")) == READ


def test_the_content_decides_the_format():
    assert cells(read_table(save_workbook(READ, name="t.csv"))) == READ
    assert cells(read_text(CSV, "t.xlsx")) == READ
    assert rows(read_text('[{"a": 1}]', "t.txt")) == [[1]]
    assert list(read_text("<p>,b\n1,2\n", format="csv")) == ["<p>", "b"]


@pytest.mark.parametrize("backend", ["local", pytest.param("docker", marks=pytest.mark.docker)])
def test_documents_are_read_in_a_sandbox(backend):
    files = [save_pdf_tables(TEXTS), save_docx(TEXTS), save_html(TEXTS)]
    with Sandbox([], files=files, backend=backend, output_dir="out") as box:
        run = box.run(f"print([float(read_table(name).price.sum()) for name in {files}])")
    assert run.stdout.strip() == str([1214.75] * 3), run.summary


def with_amount(amount):
    return [["item", "amount"], ["Oak", "30"], ["Ash", "45"], ["Elm", amount]]


@pytest.mark.parametrize(
    ("markup", "read"),
    [
        ("12<sup><a href='#n'>1</a></sup>", "12¹"),
        ("<span style='display: none'>0012</span>12", 12),
        ("<del>12</del>10", "12 10"),
        ("4<br>500", "4\n500"),
        ("<p>4\n 500</p>", 4500),
    ],
)
def test_digits_that_a_page_shows_apart_are_not_joined(markup, read):
    assert read_table(save_html(with_amount(markup)))["amount"][2] == read


@pytest.mark.parametrize("kind", ["docx", "a grid", "no rules"])
def test_a_raised_footnote_mark_is_no_digit(kind):
    def mark(table):
        table.cell(3, 1).paragraphs[0].add_run("10").font.superscript = True

    if kind == "docx":
        name = save_docx(with_amount("12"), change=mark)
    else:
        name = save_pdf(Table(with_amount(paragraph("12<super>10</super>")), [90, 90], style=STYLES[kind]))
    table = read_table(name)
    assert list(table["amount"]) == ["30", "45", "12¹⁰"]
    assert "not all numbers (see row 4)" in notes(table)
