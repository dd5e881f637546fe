"""What the table helpers decided or noticed during a program, on its way to the summary."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

_MOST_NOTES = 200
"""Of the grave ones, and of the others."""
_MOST_NAMES, _MOST_GRAVE_NAMES = 4, 40
_ROWS = re.compile(r"\brows? \d+(?:(?:-|, )\d+)*(?: and [\d,]+ more)?")


class Grave(str):
    """A note that means wrong figures for whoever misses it."""


@dataclass
class _Joined:
    text: str
    sheets: dict[str, dict[str, None]] = field(default_factory=dict)
    """By file, in the order of reading."""
    rows_vary: bool = False

    def line(self, most_names: int) -> str:
        files = [
            f"{file} [{listed(sheets, most_names)}]" if sheets else file
            for file, sheets in self.sheets.items()
        ]
        source = f"{listed(files, most_names)}: " if files else ""
        return source + self.text + " (The rows vary: these are the first table's.)" * self.rows_vary


_grave: dict[str, _Joined] = {}
_routine: dict[str, _Joined] = {}


def note(text: str, file: str | None = None, sheet: str | None = None) -> None:
    """Put a line in the running program's summary. Files and sheets with the same note share the line."""
    is_grave = isinstance(text, Grave)
    notes = _grave if is_grave else _routine
    key = _ROWS.sub("rows", text) if file and not is_grave else text
    if key not in notes and len(notes) >= _MOST_NOTES:
        key = text = 'More notes were left out: see each table\'s `.attrs["notes"]`.'
        file = None
    joined = notes.setdefault(key, _Joined(text))
    joined.rows_vary |= text != joined.text
    if file:
        joined.sheets.setdefault(file, {}).update({sheet: None} if sheet else {})


def take_notes() -> list[str]:
    """Return the notes so far, the grave ones first, and forget them."""
    lines = [joined.line(_MOST_GRAVE_NAMES) for joined in _grave.values()]
    lines += [joined.line(_MOST_NAMES) for joined in _routine.values()]
    _grave.clear()
    _routine.clear()
    return lines


def listed(items: Collection[str], most: int, separator: str = ", ") -> str:
    """Return the first few items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(islice(items, most)) + more
