"""What a model is told about workbooks: with a task that has one, or by `help(edit_workbook)` in a program."""

WORKBOOKS = """\
Working on a workbook:
1. Look first: print(view_workbook(path, sheet=None, cells=None)) shows cells with their addresses, formulas and formats (text that looks like a number or a date is in quotes). A sheet may have several blocks, notes, or examples of the result that is wanted.
2. Edit with edit_workbook alone: openpyxl and pandas lose parts of the file. Keep what the user made, and change only what was asked for. Write a formula where they ask for one; where they ask for a macro, make the changes that it would make, and give its code in your answer.
3. Check in the same program: print book.view of the changed cells, and hold them against the request and its examples. Where the request can be read in two ways, take the one that gives the sheet's own example results. Act on the summary's notes: a formula that gives an error or can't be calculated here needs another form.
with edit_workbook(path, save_as=None) as book:  # saves and recalculates at the end; if the block raises, nothing is saved
  book.sheets; .view(sheet, cells=None); .get(sheet, "B2:C9")  # a value, or rows of values; a formula gives its result, or raises if it has none
  .formula(sheet, "B2"); .find(text, sheet=None); .evaluate(sheet, "=SUM(B:B)"); show(book.picture(sheet, cells=None))
  .set(sheet, "B2", value_or_rows); .set(sheet, "D2:D9", Formula("=B2*C2"))  # filled as in Excel. A plain "=..." stays text. Array formulas need no braces
  .clear(sheet, cells, formats=False); .copy(sheet, cells, to, to_sheet=None, values=False); .sort(sheet, by, descending=False, cells=None)  # copy fills a larger `to`; by: headings or letters
  .insert_rows/.delete_rows(sheet, row, count=1); .delete_rows(sheet, [3, 9, 40]); .insert_columns/.delete_columns(sheet, "C", count=1)  # references follow
  .add_column(sheet, name, values_or_Formula); .append_rows(sheet, df); .replace_rows(sheet, df)  # on read_table's rows; totals follow
  .add_sheet(name, df=()); .copy_sheet(sheet, name); .rename_sheet(old, new); .delete_sheet(name)
  .style(sheet, "A1:C1", bold=, italic=, underline=, color=, fill="#FFEB9C", font=, size=, border="thin", align=, valign=, wrap=, number_format=, width=, height=)
  .merge/.unmerge(sheet, cells); .freeze(sheet, "B2"); .conditional_format(sheet, cells, "=$C2>9", fill=); .validate(sheet, cells, choices); .page_setup(sheet, landscape=, fit_width=, paper=, area=, repeat_rows="1:1")
  .add_chart(sheet, "column|bar|line|pie", "A1:C13" or "Data!A1:A9,D1:D9", title=, at=)  # labels first, with headers
compare_workbooks(old, new) gives a DataFrame of sheet, cell, old, new."""  # noqa: E501
