"""What the table helpers decided or noticed during a program, on its way to the summary."""

_MOST = 200
_notes: dict[str, None] = {}


def note(text: str) -> None:
    """Put one line in the running program's summary. Equal lines appear once."""
    if len(_notes) < _MOST:
        _notes[text] = None
    else:
        _notes['More notes were left out: see each table\'s `.attrs["notes"]`.'] = None


def take_notes() -> list[str]:
    """Return the notes so far, and forget them."""
    notes = list(_notes)
    _notes.clear()
    return notes
