"""Counting calls, in memory that doesn't grow with their number."""

import math
import reprlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from toolscript.events import ToolCalled, ToolTotals

LOGGED_PER_TOOL = 200
_LOG_LENGTH = 2000
QUICK = 0.001


class _Repr(reprlib.Repr):
    def repr_bytes(self, value: bytes, level: int) -> str:
        return self.repr_instance(value[:100], level)


_repr = _Repr()
_repr.maxstring = _repr.maxother = 80
_repr.maxlevel = 3


@dataclass(slots=True)
class Calls:
    """The tool calls of a program or a task.

    `counts` and `failures` are by tool, and leave out calls that were cancelled before they began. `log` has
    the first calls and the first failures of each tool. `dry_run` counts writes recorded and not run.
    """

    counts: dict[str, int] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)
    log: list[ToolCalled] = field(default_factory=list, repr=False)
    dry_run: int = 0

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def add(self, other: "Calls") -> None:
        for mine, theirs in ((self.counts, other.counts), (self.failures, other.failures)):
            for name, count in theirs.items():
                mine[name] = mine.get(name, 0) + count
        room = max(_LOG_LENGTH - len(self.log), 0)
        # A person must look into each of these, so they stay however long the log is.
        self.log += other.log[:room] + [call for call in other.log[room:] if call.outcome == "unknown"]
        self.dry_run += other.dry_run


class Tally:
    """One tool's calls in one round. A quick success costs one addition."""

    def __init__(self) -> None:
        self.submitted = 0
        self.expected = 0
        self.ok = 0
        self.others: Counter[str] = Counter()
        self.never_began = 0
        self.errors = 0
        self.first_error: str | None = None
        self.result_bytes = 0
        self._slow: Counter[float] = Counter()

    @property
    def calls(self) -> int:
        return self.ok + self.others.total()

    @property
    def failed(self) -> int:
        return self.others["failed"] + self.others["denied"] + self.others["unknown"]

    def add_slow(self, seconds: float) -> None:
        scale = 10 ** (1 - math.floor(math.log10(seconds)))  # round up to two digits
        self._slow[math.ceil(seconds * scale) / scale] += 1

    def totals(self, tool: str) -> ToolTotals:
        quick = self.ok + self.errors - self._slow.total()
        latencies = ([(QUICK, quick)] if quick > 0 else []) + sorted(self._slow.items())
        return ToolTotals(tool, self.calls, self.failed, self.errors, latencies, self.result_bytes)


def shorten(arguments: dict[str, Any]) -> str:
    """Arguments as they would be typed, cut to a line."""
    return ", ".join(f"{key!s:.100}={_short(value)}" for key, value in islice(arguments.items(), 12))[:400]


def _short(value: Any) -> str:
    try:
        return _repr.repr(value)
    except ValueError:  # an int of more digits than Python will print
        return "…"
