"""What happens during a task, as one stream behind streaming, progress, metrics, traces and the report.

Every field is plain JSON data, except `TaskFinished.result`, so that a stream can be stored and replayed.
"""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from toolscript.errors import UsageError


@dataclass(frozen=True, slots=True)
class Event:
    """The root of all events. `time` is in seconds since the epoch."""

    time: float = field(default_factory=time.time, kw_only=True)


Listener = Callable[[Event], object]


def check_listener(on_event: object) -> None:
    """Raise `UsageError` unless this is None or a plain function. Nothing would await an async one."""
    is_async = inspect.iscoroutinefunction(on_event) or inspect.iscoroutinefunction(type(on_event).__call__)
    if on_event is not None and (is_async or not callable(on_event)):
        raise UsageError(
            f"on_event must be a plain function of one event (async code reads astream), not {on_event!r}."
        )


@dataclass(frozen=True, slots=True)
class TaskStarted(Event):
    """The first event of a task. `files` are its inputs."""

    task: str
    model: str
    files: list[str]


@dataclass(frozen=True, slots=True)
class ConversationStarted(Event):
    """A new prompt prefix: `reason` is "start", "fallback" or "compaction"."""

    mode: str
    reason: str
    system: Any
    tools: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class RequestStarted(Event):
    """`messages` holds only those that no earlier request of this conversation held."""

    round: int
    messages: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class TextDelta(Event):
    """A piece of the model's prose."""

    text: str


@dataclass(frozen=True, slots=True)
class ProgramDelta(Event):
    """A piece of the program that the model is writing."""

    code: str


@dataclass(frozen=True, slots=True)
class ResponseFinished(Event):
    """One reply. The prompt's size is the sum of the input and cache tokens; `window` is its limit."""

    round: int
    stop_reason: str | None
    content: list[dict[str, Any]]
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost: float | None
    window: int
    duration: float


@dataclass(frozen=True, slots=True)
class ImageBuildProgress(Event):
    """A step of building the Docker image, which happens on first use."""

    message: str


@dataclass(frozen=True, slots=True)
class SandboxStarted(Event):
    """A sandbox is ready. `duration` is the seconds that its start took."""

    backend: str
    duration: float


@dataclass(frozen=True, slots=True)
class ProgramStarted(Event):
    """A program is about to run."""

    code: str


@dataclass(frozen=True, slots=True)
class Printed(Event):
    """Text that the running program printed. A flood is thinned out."""

    text: str


@dataclass(frozen=True, slots=True)
class ToolProgress(Event):
    """One tool's calls in the running program or round, a few times a second. `done` includes `failed`."""

    tool: str
    done: int
    failed: int
    total: int
    elapsed: float


@dataclass(frozen=True, slots=True)
class ToolCalled(Event):
    """One finished call. `arguments` and `error` are shortened text.

    `outcome` is "ok", "failed", "denied", "reused", "already_done", "dry_run", "cancelled" or "unknown". A
    program's first calls and first failures are sent; a listener whose `each_call` attribute is true gets
    them all.
    """

    tool: str
    arguments: str
    outcome: str
    error: str | None
    duration: float


@dataclass(frozen=True, slots=True)
class ToolTotals(Event):
    """All of one tool's calls in a program or round that has ended.

    `latencies` has pairs of an upper bound in seconds and the number of calls in that bucket. `errors`
    counts the calls in `failed` that ran and raised or timed out; the rest were refused or badly called.
    """

    tool: str
    calls: int
    failed: int
    errors: int
    latencies: list[tuple[float, int]]
    result_bytes: int


@dataclass(frozen=True, slots=True)
class ApprovalRequested(Event):
    """The number of waiting calls, by tool."""

    calls: dict[str, int]


@dataclass(frozen=True, slots=True)
class ApprovalDecided(Event):
    """The approver has answered. Calls that were put off are in neither count."""

    approved: int
    denied: int


@dataclass(frozen=True, slots=True)
class ProgramFinished(Event):
    """`error` is the kind of failure, or None. `images` are PNG files in base64."""

    summary: str
    error: str | None
    duration: float
    files: list[str]
    images: list[str]


@dataclass(frozen=True, slots=True)
class FellBack(Event):
    """The task has moved to classic mode."""

    reason: str


@dataclass(frozen=True, slots=True)
class Alert(Event):
    """A metric crossed its threshold."""

    metric: str
    value: float
    threshold: float
    message: str


@dataclass(frozen=True, slots=True)
class TaskFinished(Event):
    """The last event of a task, also of one that an error ended. `result` is its `Result`."""

    answer: str
    stop_reason: str
    mode: str
    backend: str | None
    files: list[str]
    result: Any = field(default=None, repr=False, compare=False)
