"""The run report: one HTML page that needs no other file and makes no request."""

from collections.abc import Iterable

from toolscript.events import Event
from toolscript.observe.report.html import render


def render_report(events: Iterable[Event]) -> str:
    """Return the page for one task's events, which may stop short of its end."""
    return render("report.html", list(events))
