"""How a `Result` looks in a notebook."""

from collections.abc import Iterable

from toolscript.events import Event
from toolscript.observe.report.html import render


def result_html(events: Iterable[Event]) -> str:
    """Return a fragment of HTML with the answer, figures and programs. Its styles touch nothing else."""
    return render("notebook.html", list(events))
