"""A task's events, sorted into the rounds and conversations that a reader looks for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from toolscript import events as ev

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
    return story
