"""Workbooks to edit."""

import xlsxwriter

from tests.tables.write.workbooks import rewrite_part

SHEET = "xl/worksheets/sheet1.xml"


def as_saved_by_excel(path):
    """Excel, unlike XlsxWriter, stands by the values that it saves."""
    rewrite_part(path, "xl/workbook.xml", lambda xml: xml.replace(' fullCalcOnLoad="1"', ""))
    return path


def sales(path="book.xlsx"):
    """A table in Data!A1:D4 with a total in D6, and most things that can be attached to cells."""
    with xlsxwriter.Workbook(path) as book:
        data, summary = book.add_worksheet("Data"), book.add_worksheet("Summary")
        money = book.add_format({"num_format": "#,##0.00", "italic": True})
        data.add_table(
            "A1:D4", {"name": "Sales", "columns": [{"header": h} for h in ("item", "qty", "price", "amount")]}
        )
        for row, item in enumerate(["apple", "pear", "plum"], 2):
            data.write_row(row - 1, 0, [item, row - 1])
            data.write(row - 1, 2, 10, money)
            data.write_formula(row - 1, 3, f"=B{row}*C{row}", money, (row - 1) * 10)
        data.write("A6", "Total")
        data.write_formula("D6", "=SUM(D2:D4)", money, 60)
        data.merge_range("A8:C8", "Source: the till", None)
        data.write_url("A9", "internal:Data!D6", string="Source: see total")
        data.write_comment("B3", "checked")
        data.conditional_format("B2:B4", {"type": "formula", "criteria": "=$B2>2", "format": money})
        data.data_validation("B2:B4", {"validate": "integer", "criteria": ">", "value": 0})
        data.add_sparkline("F3", {"range": "Data!B3:D3"})
        chart = book.add_chart({"type": "column"})
        chart.add_series({"categories": "=Data!$A$2:$A$4", "values": "=Data!$D$2:$D$4"})
        data.insert_chart("H5", chart)
        book.define_name("Total", "=Data!$D$6")
        summary.write_formula("A1", "=Total*2", None, 120)
        summary.write_formula("A2", "=SUM(Sales[qty])", None, 6)
        summary.write_formula("A3", "=Data!B3", None, 2)
    return as_saved_by_excel(path)


def cells(contents, path="book.xlsx"):
    """A sheet "S" of cells by address. A pair is a formula and its saved value."""
    with xlsxwriter.Workbook(path, {"use_future_functions": True}) as book:
        sheet = book.add_worksheet("S")
        for address, content in contents.items():
            if ":" in address:
                sheet.write_array_formula(address, content[0], None, content[1])
            elif isinstance(content, tuple):
                sheet.write_formula(address, content[0], None, content[1])
            else:
                sheet.write(address, content)
    return as_saved_by_excel(path)
