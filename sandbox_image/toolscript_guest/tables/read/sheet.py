"""What every format hands on, and which of a file's sheets or tables is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolscript_guest.tables.errors import TableError
from toolscript_guest.tables.excel.addresses import Area
from toolscript_guest.tables.read.grid import Grid
from toolscript_guest.tables.read.wording import quoted, some
from toolscript_guest.tables.text.vocabulary import words

HIDDEN_CELLS = "The sheet has hidden or filtered rows or columns. They were read too."


@dataclass(frozen=True)
class Sheet:
    """A workbook's sheet, a document's table or a text file: its cells, and what else the file shows."""

    grid: Grid
    notes: Sequence[str] = ()
    merges: Sequence[Area] = ()
    has_types: bool = False
    """Whether cells have types of their own, as in a workbook."""
    likely_decimal: str | None = None
    """The decimal mark to assume where nothing in the cells settles it."""
    units: dict[int, set[str]] = field(default_factory=dict)
    """By column, the currencies or the marks of debit and credit that its cells' formats show."""
    total_cells: Sequence[Area] = ()
    """The cells that the file shows to be totals: an Excel table's totals row, or a SUM with no saved value."""
    captions: Sequence[str] = ()
    """The text around a document's table."""
    field_counts: Any = None
    """For delimited text, how many fields each row has."""
    ends_mid_line: bool = False
    share_read: float = 1
    """Less than 1 if only the start was read."""


@dataclass(frozen=True)
class SheetEntry:
    """A sheet that may not be loaded yet. Only those of a workbook have names."""

    load: Callable[[], Sheet]
    name: str | None = None
    is_hidden: bool = False

    @property
    def label(self) -> str:
        """The name, as a note or an error gives it."""
        return quoted(self.name) + " (hidden)" * self.is_hidden


def choose_sheet(entries: list[SheetEntry], wanted: str | int | None, notes: list[str]) -> Sheet:
    """Load the sheet that is wanted, or else the first that is more than a cover page or a small aside."""
    if not entries:
        raise TableError("there is no data: it holds no table.")
    if entries[0].name is None:
        sheet = _choose_table([entry.load() for entry in entries], wanted, notes)
    else:
        chosen, sheet = _first_with_data(entries) if wanted is None else _named(entries, wanted)
        if len(entries) > 1 and not isinstance(wanted, str):
            others = some([entry.label for entry in entries if entry is not chosen], str)
            notes.append(f"Read sheet {chosen.label}. Other sheets (pass sheet=): {others}.")
    notes += sheet.notes
    return sheet


def _choose_table(tables: list[Sheet], wanted: str | int | None, notes: list[str]) -> Sheet:
    if isinstance(wanted, int) and -len(tables) <= wanted < len(tables):
        return tables[wanted]
    if wanted is not None:
        raise TableError(f"sheet must be the position of a table, from 0 to {len(tables) - 1}.")
    sizes = [len(table.grid) * len(table.grid.columns) for table in tables]
    chosen = next(at for at, size in enumerate(sizes) if size * 4 >= max(sizes))
    if others := [at for at in range(len(tables)) if at != chosen]:
        listed = some(others, lambda at: f"{at} ({len(tables[at].grid):,} rows)")
        notes.append(f"Read table {chosen}. Other tables (pass sheet=): {listed}.")
    return tables[chosen]


def _named(entries: list[SheetEntry], wanted: str | int) -> tuple[SheetEntry, Sheet]:
    if isinstance(wanted, int) and -len(entries) <= wanted < len(entries):
        return entries[wanted], entries[wanted].load()
    alike = [each for each in entries if str(each.name).strip().casefold() == str(wanted).strip().casefold()]
    if not alike:
        labels = some([entry.label for entry in entries], str, 30)
        raise TableError(f"no sheet named {wanted!r}. There are {labels}.")
    chosen = next((entry for entry in alike if entry.name == wanted), alike[0])
    return chosen, chosen.load()


def _first_with_data(entries: list[SheetEntry]) -> tuple[SheetEntry, Sheet]:
    covers: list[tuple[SheetEntry, Sheet]] = []
    for entry in sorted(entries, key=lambda entry: entry.is_hidden):
        if not (covers and entry.is_hidden) and len((sheet := entry.load()).grid):
            if not _is_cover(str(entry.name), sheet.grid):
                return entry, sheet
            covers.append((entry, sheet))
    if not covers:
        raise TableError("there is no data: every sheet is empty.")
    return covers[0]


def _is_cover(name: str, grid: Grid) -> bool:
    if len(grid) > 30 or len(grid.columns) > 2:
        return False
    prose = sum(len(row.first.split()) > 4 for row in grid.each_row())
    is_prose = len(grid.columns) == 1 and (len(grid) == 1 or prose >= len(grid) / 2)
    return is_prose or name.lower() in words("cover")
