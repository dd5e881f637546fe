"""The details of an xls sheet."""

import io
from pathlib import Path
from typing import IO

from toolscript_guest.tables.read.details import Details, shown_unit, zero_pattern
from toolscript_guest.tables.read.formats import damaged


def xls_details(source: Path | IO[bytes], name: str) -> Details:
    import xlrd

    try:
        with xlrd.open_workbook(source, logfile=io.StringIO(), formatting_info=True, on_demand=True) as book:
            codes = {key: each.format_str or "" for key, each in book.format_map.items()}
            formats = [codes.get(style.format_key, "") for style in book.xf_list]
            patterns, units = list(map(zero_pattern, formats)), list(map(shown_unit, formats))
            details = Details()
            if any(patterns) or len(set(filter(None, units))) > 1:
                for row, cells in enumerate(book.sheet_by_name(name).get_rows(), 1):
                    for at, cell in enumerate(cells):
                        if pattern := patterns[cell.xf_index]:
                            details.patterns.append((row, at, pattern))
                        elif cell.ctype == xlrd.XL_CELL_NUMBER and (unit := units[cell.xf_index]):
                            details.units.setdefault(at, set()).add(unit)
            return details
    except Exception as error:  # xlrd raises whatever its first bad read happens to cause.
        raise damaged(type(error).__name__) from None
