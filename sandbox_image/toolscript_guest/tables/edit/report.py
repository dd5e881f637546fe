"""The change report. It names cells and counts them, but shows no values, as those are the user's data."""

from collections.abc import Collection
from itertools import islice

from toolscript_guest.notes import Grave, note
from toolscript_guest.tables.calculation.recalculation import Outcome

_MOST_EDITS = 12
_MOST_CELLS = 6


def report_edits(file: str, edits: list[str], outcome: Outcome) -> None:
    text = f"Edited {file}: {_some(edits, _MOST_EDITS, '; ') or 'nothing changed'}."
    if outcome.changed:
        text += (
            f" {len(outcome.changed):,} formula(s) got a new value: {_some(outcome.changed, _MOST_CELLS)}."
        )
    note(text)


def report_faults(file: str, outcome: Outcome) -> None:
    if errors := [f"{cell} {code}" for cell, code in outcome.errors.items()]:
        note(Grave(f"In {file}, {len(errors):,} formula(s) now give an error: {_some(errors, _MOST_CELLS)}."))
    if cells := outcome.uncalculated:
        causes = dict.fromkeys(filter(None, cells.values()))
        note(
            f"In {file}, {len(cells):,} formula(s) can't be calculated here, because of {_some(causes, 3)}: "
            f"{_some(cells, _MOST_CELLS)}. They have no saved value, and are marked to recalculate on opening."
        )


def _some(items: Collection[str], most: int, separator: str = ", ") -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(islice(items, most)) + more
