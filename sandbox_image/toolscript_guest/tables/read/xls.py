"""The details of an xls sheet."""

import io
from pathlib import Path
from typing import IO

from toolscript_guest.tables.read.details import Details, zero_pattern
from toolscript_guest.tables.read.formats import damaged


def xls_details(source: Path | IO[bytes], name: str) -> Details:
    import xlrd

    try:
        with xlrd.open_workbook(source, logfile=io.StringIO(), formatting_info=True, on_demand=True) as book:
            formats = {key: zero_pattern(each.format_str or "") for key, each in book.format_map.items()}
            patterns = [formats.get(style.format_key) for style in book.xf_list]
            if not any(patterns):
                return Details()
            rows = enumerate(book.sheet_by_name(name).get_rows(), 1)
            cells = ((row, at, patterns[cell.xf_index]) for row, each in rows for at, cell in enumerate(each))
            return Details([(row, at, pattern) for row, at, pattern in cells if pattern])
    except Exception as error:  # xlrd raises whatever its first bad read happens to cause.
        raise damaged(type(error).__name__) from None
