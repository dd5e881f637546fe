"""Counting calls, in memory that doesn't grow with their number."""

import math
import reprlib
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from toolscript.events import ToolCalled, ToolProgress, ToolTotals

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

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Calls":
        """Rebuild one from its fields, as a `run_dir` stores them."""
        return replace(cls(**stored), log=[ToolCalled(**call) for call in stored["log"]])

    def add(self, other: "Calls") -> None:
        for mine, theirs in ((self.counts, other.counts), (self.failures, other.failures)):
            for name, count in theirs.items():
                mine[name] = mine.get(name, 0) + count
        room = max(_LOG_LENGTH - len(self.log), 0)
        # A person must look into each of these, so they stay however long the log is.
        self.log += other.log[:room] + [call for call in other.log[room:] if call.outcome == "unknown"]
        self.dry_run += other.dry_run


class ToolStats:
    """One tool's calls in one round. `outcomes` counts the calls that were started, by status."""

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.outcomes: Counter[str] = Counter()
        self.never_started = 0
        self.repeated = 0
        """Calls that ran although a clean program had made an equal one."""
        self.first_error: str | None = None
        self._submitted = self._expected = self._errors = self._result_bytes = 0
        self._slow: Counter[float] = Counter()
        self._reported = 0

    @property
    def calls(self) -> int:
        return self.outcomes.total()

    @property
    def failed(self) -> int:
        return self.outcomes["failed"] + self.outcomes["denied"] + self.outcomes["unknown"]

    def expect(self, calls: int) -> None:
        """Count, for the progress alone, calls that are about to be submitted."""
        self._expected = max(self._expected, self._submitted) + calls

    def add_submitted(self, calls: int) -> None:
        self._submitted += calls

    def add_never_started(self, calls: int) -> None:
        self.never_started += calls

    def add_repeated(self) -> None:
        self.repeated += 1

    def add_successes(self, calls: int, result_bytes: int) -> None:
        self.outcomes["ok"] += calls
        self._result_bytes += result_bytes

    def add_other(self, status: str, error: str | None, *, tool_raised: bool) -> None:
        self.outcomes[status] += 1
        self._errors += tool_raised
        self.first_error = self.first_error or error

    def add_slow(self, seconds: float) -> None:
        scale = 10 ** (1 - math.floor(math.log10(seconds)))  # round up to two digits
        self._slow[math.ceil(seconds * scale) / scale] += 1

    def progress(self, elapsed: float) -> ToolProgress | None:
        """The event for now, unless nothing has changed since the last one."""
        total = max(self._submitted, self._expected)
        if self.calls + total == self._reported:
            return None
        self._reported = self.calls + total
        return ToolProgress(self.tool, self.calls, self.failed, total, elapsed)

    def totals(self) -> ToolTotals:
        quick = self.outcomes["ok"] + self._errors - self._slow.total()
        latencies = ([(QUICK, quick)] if quick > 0 else []) + sorted(self._slow.items())
        return ToolTotals(self.tool, self.calls, self.failed, self._errors, latencies, self._result_bytes)


def shorten(arguments: dict[str, Any]) -> str:
    """Arguments as they would be typed, cut to a line."""
    return ", ".join(f"{key!s:.100}={_short(value)}" for key, value in islice(arguments.items(), 12))[:400]


def _short(value: Any) -> str:
    try:
        return _repr.repr(value)
    except ValueError:  # an int of more digits than Python will print
        return "…"
