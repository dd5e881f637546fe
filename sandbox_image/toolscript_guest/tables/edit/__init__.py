"""`edit_workbook`: change some of a workbook, and keep all the rest."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from toolscript_guest.tables.errors import TableError

if TYPE_CHECKING:
    from toolscript_guest.tables.edit.book import Book

__all__ = ["edit_workbook"]


@contextmanager
def edit_workbook(
    path: str | os.PathLike[str], save_as: str | os.PathLike[str] | None = None
) -> Iterator["Book"]:
    """Open an xlsx or xlsm file, and save it with its formulas recalculated when the block ends.

    If the block raises, nothing is saved; nor if it changes nothing and has no `save_as`.
    With `save_as`, the file at `path` is never changed.

    Raises:
        TableError: The file can't be edited, or an edit is refused.
    """
    source, target = Path(path), Path(save_as or path)
    if target.suffix.lower() != source.suffix.lower():
        raise TableError(f"save_as must end in {source.suffix}, as Excel won't open the file under another.")
    from toolscript_guest.tables.edit.book import Book

    try:
        book = Book(source, target if save_as else None)
    except TableError as error:
        raise TableError(f"{source.name}: {error}") from None
    except OSError as error:
        raise TableError(f"{source}: can't be opened: {error.strerror}. Check the path.") from None
    with book:
        yield book
