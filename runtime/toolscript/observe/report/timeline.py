"""Where a task's time went, as bars in lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from toolscript import events as ev

_LANES = ("Model", "Sandbox start", "Programs", "Direct calls", "Approval")


@dataclass(frozen=True, slots=True)
class Bar:
    """`end` is in seconds since the epoch."""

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
