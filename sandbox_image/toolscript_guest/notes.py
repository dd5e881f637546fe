"""What the table helpers decided or noticed. In a program it goes to the summary, and elsewhere it is a warning."""

import inspect
import re
import traceback
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

_MOST_NOTES = 200
"""Of the serious ones, and of the others."""
_MOST_NAMES, _MOST_SERIOUS_NAMES = 4, 40
_ROWS = re.compile(r"\brows? \d+(?:(?:-|, )\d+)*(?: and [\d,]+ more)?")


class SeriousNote(str):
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


_serious: dict[str, _Joined] = {}
_routine: dict[str, _Joined] = {}
_is_collecting = False


@contextmanager
def collecting_notes() -> Iterator[None]:
    """Keep this process's notes for `take_notes` during the block, in place of issuing warnings."""
    global _is_collecting
    _is_collecting = True
    try:
        yield
    finally:
        _is_collecting = False
        take_notes()


def note(text: str, file: str | None = None, sheet: str | None = None, *, warns: bool = True) -> None:
    """Put a line in the running program's summary, or outside a program issue a `UserWarning`.

    `file` and `sheet` name the table that was read, and tables with the same note share a line.
    With `warns=False`, a note outside a program is dropped.
    """
    if not _is_collecting:
        if warns:
            source = f"{file} [{sheet}]" if sheet else file
            _warn(f"{source}: {text}" if file else text)
        return
    is_serious = isinstance(text, SeriousNote)
    notes = _serious if is_serious else _routine
    key = _ROWS.sub("rows", text) if file and not is_serious else text
    if key not in notes and len(notes) >= _MOST_NOTES:
        key = text = 'More notes were left out: see each table\'s `.attrs["notes"]`.'
        file = None
    joined = notes.setdefault(key, _Joined(text))
    joined.rows_vary |= text != joined.text
    if file:
        joined.sheets.setdefault(file, {}).update({sheet: None} if sheet else {})


def take_notes() -> list[str]:
    """Return the notes so far, the serious ones first, and forget them."""
    lines = [joined.line(_MOST_SERIOUS_NAMES) for joined in _serious.values()]
    lines += [joined.line(_MOST_NAMES) for joined in _routine.values()]
    _serious.clear()
    _routine.clear()
    return lines


def listed(items: Collection[str], most: int, separator: str = ", ") -> str:
    """Return the first few items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(islice(items, most)) + more


def _warn(text: str) -> None:
    """Warn at the user's own line. `warnings.warn` would remember every text, and drop one that comes again."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] not in (__package__, "contextlib"):
            warnings.warn_explicit(text, UserWarning, frame.f_code.co_filename, line, module)
            return
