"""What a task gives back."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from toolscript.dispatch.permissions import ApprovalRequest
from toolscript.dispatch.stats import Calls
from toolscript.events import Event
from toolscript.observe.metrics import Metrics
from toolscript.sandbox.execution import Execution

OutputT = TypeVar("OutputT", default=Any)
Mode = Literal["program", "classic"]
StopReason = Literal[
    "done",
    "max_rounds",
    "max_cost",
    "max_tokens",
    "loop",
    "refusal",
    "context",
    "error",
    "cancelled",
    "paused",
]


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens, and their `cost` in US dollars at list prices: `None` where the model's price isn't known."""

    input_tokens: int = 0
    """Prompt tokens that were neither read from the cache nor written to it."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            sum(costs) if costs else None,
        )

    def added_to(self, metrics: Metrics) -> Metrics:
        """A task's metrics, with this usage that its events don't hold."""
        if not self.prompt_tokens:
            return metrics
        prompt = metrics.prompt_tokens + self.prompt_tokens
        cached = (metrics.cache_hit_rate or 0) * metrics.prompt_tokens + self.cache_read_tokens
        return replace(
            metrics,
            prompt_tokens=prompt,
            output_tokens=metrics.output_tokens + self.output_tokens,
            cache_hit_rate=cached / prompt,
            cost=None if metrics.cost is None or self.cost is None else metrics.cost + self.cost,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(Generic[OutputT]):
    """One task's answer, and the record of how it was reached."""

    answer: str
    """The model's last words."""
    output: OutputT = field(repr=False)
    """An instance of the task's `output_type`. It is `None` without one, or if the task ended before giving it."""
    files: list[Path]
    """The files that programs wrote."""
    unfinished_files: list[Path]
    """Those of `files` that a failed program wrote last."""
    stop_reason: StopReason
    """Only a finished task has "done". "error" and "cancelled" mark a partial result."""
    mode: Mode
    """The mode that the task ended in."""
    backend: str | None
    """What ran the programs, or `None` if there was no sandbox."""
    fallback_reason: str | None
    """Why the task moved to classic mode, if it did."""
    dry_run: bool
    """Writes were recorded and not run, whatever the answer says. `calls.dry_run` counts them."""
    rounds: int
    """The number of the model's replies."""
    usage: Usage
    """Tokens and cost, with those of `ask_model` and of saving a job."""
    calls: Calls
    """The tool calls."""
    programs: list[Execution] = field(repr=False)
    """Each program, with what came of it."""
    metrics: Metrics = field(repr=False)
    """Times, sizes and rates."""
    messages: list[dict[str, Any]] = field(repr=False)
    """The conversation as it now stands, in the form of the Messages API."""
    events: list[Event] = field(repr=False)
    """What the report is made from."""
    pending: list[ApprovalRequest] = field(default_factory=list, repr=False)
    """The calls that wait for approval, if the task is "paused"."""
    job: Path | None = None
    """Where `save_job` saved the job. If it is `None` although a job was asked for, a warning has said why."""

    def __str__(self) -> str:
        """The answer, with what a reader must know before trusting it."""
        lines = [self.answer]
        if self.stop_reason != "done":
            lines.append(f"[Not finished: {self.stop_reason}.]")
        if self.dry_run:
            lines.append(f"[Dry run. Writes recorded and not made: {self.calls.dry_run}.]")
        return "\n".join(filter(None, lines))

    def save_report(self, path: str | PathLike[str]) -> Path:
        """Write the run report, one self-contained HTML page."""
        from toolscript.observe.report import render_report

        Path(path).write_text(
            render_report(self.events, self.metrics), encoding="utf-8", errors="backslashreplace"
        )
        return Path(path)

    def _repr_html_(self) -> str:
        from toolscript.observe.report import result_html

        return result_html(self.events, self.metrics)
