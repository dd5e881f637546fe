"""A task's events, sorted into the rounds and conversations that a reader looks for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from toolscript import events as ev
from toolscript.observe.text import counted, outcome_unknown

_DRY_RUN = "Dry run: writes were recorded and not made, whatever the answer says."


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
    start: ev.ConversationStarted
    messages: list[dict[str, Any]] = field(default_factory=list)


@dataclass(slots=True)
class Story:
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
                    self.warnings.append(outcome_unknown(event))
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


def tell(events: Iterable[ev.Event]) -> Story:
    story = Story()
    for event in events:
        story.add(event)
    story.warnings += [_uncounted(work) for work in story.programs if work.calls and not work.totals]
    return story


def _uncounted(work: Work) -> str:
    """Totals come at a program's end, so those of a killed one would read as "no write was made"."""
    counts = Counter(call.tool for call in work.calls)
    calls = ", ".join(f"{counted(count, 'call')} of {tool}" for tool, count in counts.items())
    return f"The totals leave out a program that did not finish. It made at least {calls}."
