"""A task's events as HTML: the run report, and a `Result` in a notebook.

The events are grouped into rounds and a timeline, which the templates show. Every value is escaped. The report
is one page that needs no other file and makes no request.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from toolscript import events as ev
from toolscript.observe import text
from toolscript.observe.metrics import Metrics, measure, prompt_size
from toolscript.version import __version__

_DRY_RUN = "Dry run: writes were recorded and not made, whatever the answer says."
_LANES = ("Model", "Sandbox start", "Programs", "Direct calls", "Approval")


def render_report(events: Iterable[ev.Event], metrics: Metrics | None = None) -> str:
    """Return the page for one task's events, which may stop short of its end.

    Without `metrics`, the figures are counted from the events, which don't hold what `ask_model` used.
    """
    return _render("report.html", list(events), metrics)


def result_html(events: Iterable[ev.Event], metrics: Metrics | None = None) -> str:
    """Return a fragment of HTML with the answer, figures and programs. Its styles touch nothing else."""
    return _render("notebook.html", list(events), metrics)


def _render(template: str, events: Sequence[ev.Event], metrics: Metrics | None) -> str:
    page = _environment().get_template(template)
    return page.render(
        record=group_events(events),
        metrics=metrics or measure(events),
        timeline=timeline(events),
        version=__version__,
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("toolscript.observe"),
        autoescape=True,
        finalize=_escape_control_codes,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": text.counted,
        "dollars": text.dollars,
        "percent": text.percent,
        "seconds": text.seconds,
        "size": text.size,
        "number": "{:,}".format,
        "prompt_size": prompt_size,
        "highlighted_lines": _highlighted_lines,
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
        "date": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC",
    }
    return environment


def _escape_control_codes(value: object) -> object:
    return value if isinstance(value, Markup) else text.visible(str(value))


def _highlighted_lines(code: str) -> list[Markup]:
    html = highlight(text.visible(code), PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.splitlines()]


@dataclass(slots=True)
class Work:
    """One program, or the direct calls of one round (then `code` is `None`)."""

    code: str | None
    end: ev.ProgramFinished | None = None
    totals: list[ev.ToolTotals] = field(default_factory=list)
    calls: list[ev.ToolCalled] = field(default_factory=list)
    approvals: list[ev.ApprovalDecided] = field(default_factory=list)


@dataclass(slots=True)
class Round:
    """One reply and the work that it asked for."""

    reply: ev.ResponseFinished | None
    work: list[Work] = field(default_factory=list)


@dataclass(slots=True)
class Conversation:
    """One prompt prefix, and the messages that were sent after it."""

    start: ev.ConversationStarted
    messages: list[dict[str, Any]] = field(default_factory=list)


@dataclass(slots=True)
class TaskRecord:
    """A task's events, grouped into its rounds and conversations."""

    start: ev.TaskStarted | None = None
    end: ev.TaskFinished | None = None
    warnings: list[str] = field(default_factory=list)
    rounds: list[Round] = field(default_factory=list)
    conversations: list[Conversation] = field(default_factory=list)

    @property
    def programs(self) -> list[Work]:
        return [work for round_ in self.rounds for work in round_.work if work.code is not None]

    def add(self, event: ev.Event) -> None:
        match event:
            case ev.TaskStarted():
                if self.start is not None:
                    self.warnings.append("The task was interrupted, and then resumed.")
                self.start, self.end = event, None
            case ev.ConversationStarted():
                self.conversations.append(Conversation(event))
            case ev.RequestStarted() if self.conversations:
                self.conversations[-1].messages += event.messages
            case ev.ResponseFinished():
                self.rounds.append(Round(event))
            case ev.ProgramStarted():
                self._round().work.append(Work(event.code))
            case ev.ToolCalled():
                self._work().calls.append(event)
                if event.outcome == "dry_run" and _DRY_RUN not in self.warnings:
                    self.warnings.append(_DRY_RUN)
                if event.outcome == "unknown":
                    self.warnings.append(text.outcome_unknown(event))
            case ev.ToolTotals():
                self._work().totals.append(event)
            case ev.ApprovalDecided():
                self._work().approvals.append(event)
            case ev.ProgramFinished():
                self._work().end = event
            case ev.FellBack():
                self.warnings.append(f"Fell back to classic mode: {event.reason}")
            case ev.Alert():
                self.warnings.append(event.message)
            case ev.TaskFinished():
                self.end = event

    def _round(self) -> Round:
        if not self.rounds:
            self.rounds.append(Round(None))
        return self.rounds[-1]

    def _work(self) -> Work:
        work = self._round().work
        if not work or work[-1].end is not None:
            work.append(Work(None))
        return work[-1]


def group_events(events: Iterable[ev.Event]) -> TaskRecord:
    record = TaskRecord()
    for event in events:
        record.add(event)
    record.warnings += [
        _unfinished_warning(work) for work in record.programs if work.calls and not work.totals
    ]
    return record


def _unfinished_warning(work: Work) -> str:
    """Totals come at a program's end, so those of a killed one would read as "no write was made"."""
    counts = Counter(call.tool for call in work.calls)
    calls = ", ".join(f"{text.counted(count, 'call')} of {tool}" for tool, count in counts.items())
    return f"The totals leave out a program that did not finish. It made at least {calls}."


@dataclass(frozen=True, slots=True)
class Bar:
    """One span of time in a lane of the timeline. `end` is in seconds since the epoch."""

    lane: str
    label: str
    end: float
    duration: float
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Timeline:
    start: float
    duration: float
    lanes: dict[str, list[Bar]]


def timeline(events: Sequence[ev.Event]) -> Timeline | None:
    """Where the task's time went, or None if nothing took any."""
    bars = list(_bars(events))
    start = min([event.time for event in events] + [bar.end - bar.duration for bar in bars], default=0)
    duration = max((event.time for event in events), default=0) - start
    if not bars or duration <= 0:
        return None
    lanes = {lane: [bar for bar in bars if bar.lane == lane] for lane in _LANES}
    return Timeline(start, duration, {lane: found for lane, found in lanes.items() if found})


def _bars(events: Sequence[ev.Event]) -> Iterator[Bar]:
    in_program, asked = False, None
    for event in events:
        match event:
            case ev.ResponseFinished():
                yield Bar("Model", f"Round {event.round}", event.time, event.duration)
            case ev.SandboxStarted():
                yield Bar("Sandbox start", event.backend, event.time, event.duration)
            case ev.ProgramStarted():
                in_program = True
            case ev.ProgramFinished():
                in_program = False
                yield Bar("Programs", event.error or "ok", event.time, event.duration, bool(event.error))
            case ev.ToolCalled() if not in_program:
                yield Bar("Direct calls", event.tool, event.time, event.duration, bool(event.error))
            case ev.ApprovalRequested():
                asked = event.time
            case ev.ApprovalDecided() if asked is not None:
                label = f"{event.approved:,} approved, {event.denied:,} denied"
                yield Bar("Approval", label, event.time, event.time - asked)
