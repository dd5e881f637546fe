"""Read, write and edit tables in your own process, with the same functions that programs get.

No sandbox is involved, so a file is parsed with your process's rights. Give untrusted files to a `Sandbox`.
"""

from toolscript_guest.tables import (
    Book,
    CellError,
    Formula,
    TableError,
    compare_workbooks,
    edit_workbook,
    read_table,
    view_workbook,
    write_table,
)

__all__ = [
    "Book",
    "CellError",
    "Formula",
    "TableError",
    "compare_workbooks",
    "edit_workbook",
    "read_table",
    "view_workbook",
    "write_table",
]
