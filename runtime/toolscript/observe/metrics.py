"""A task's figures, counted from its events, and the thresholds at which they raise an alert."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from toolscript import events as ev
from toolscript.observe.text import percent, seconds


@dataclass(frozen=True, slots=True)
class ToolMetrics:
    """One tool's calls in a task.

    Attributes:
        calls: All its calls.
        failed: Those that gave no result, for any reason.
        errors: Those among `failed` in which the tool itself raised or timed out.
        p50: The median latency in seconds, rounded up to the bound of its bucket.
        p99: The 99th percentile, likewise.
        result_bytes: The size of its results.
    """

    calls: int = 0
    failed: int = 0
    errors: int = 0
    p50: float | None = None
    p99: float | None = None
    result_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Metrics:
    """What a task took and how well it went, as `Result.metrics`. A figure with nothing to count is `None`.

    Attributes:
        duration: Seconds from the task's start to its end.
        rounds: Rounds of the model.
        programs: Programs that ran.
        failed_programs: Those that were rejected, raised or were stopped.
        tool_calls: Calls of all tools.
        tool_success_rate: The share of calls that gave a result. Denied and badly made calls count against it.
        tool_error_rate: The share of calls in which the tool itself raised or timed out.
        tool_p50: The median latency of a call, in seconds.
        tool_p99: The 99th percentile of that latency.
        context_use: The largest prompt, as a share of the model's window.
        max_tokens_rate: The share of replies that `max_tokens` cut off.
        prompt_tokens: Tokens read over all requests, cached or not, with those of `ask_model`.
        output_tokens: Tokens written, likewise.
        cache_hit_rate: The share of `prompt_tokens` that came from the cache.
        cost: In US dollars, with that of `ask_model`, or `None` if a model's price isn't known.
        bytes_kept_out: What tools returned to programs, less the summaries that the model read instead.
        tools: The figures of each tool, by name.
    """

    duration: float = 0
    rounds: int = 0
    programs: int = 0
    failed_programs: int = 0
    tool_calls: int = 0
    tool_success_rate: float | None = None
    tool_error_rate: float | None = None
    tool_p50: float | None = None
    tool_p99: float | None = None
    context_use: float = 0
    max_tokens_rate: float | None = None
    prompt_tokens: int = 0
    output_tokens: int = 0
    cache_hit_rate: float | None = None
    cost: float | None = None
    bytes_kept_out: int = 0
    tools: dict[str, ToolMetrics] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Threshold:
    metric: str
    label: str
    limit: float
    show: Callable[[float], str]
    side: str = "over"

    def check(self, metrics: Metrics) -> ev.Alert | None:
        value = getattr(metrics, self.metric)
        if value is None or not (value > self.limit if self.side == "over" else value < self.limit):
            return None
        message = f"{self.label} is {self.show(value)}, {self.side} {self.show(self.limit)}."
        return ev.Alert(self.metric, value, self.limit, message)


_CALL_RATES = (
    _Threshold("tool_success_rate", "Tool success", 0.95, percent, "under"),
    _Threshold("tool_error_rate", "The tool error rate", 0.10, percent),
    _Threshold("tool_p99", "Tool P99 latency", 10, seconds),
)
_REPLY_RATES = (_Threshold("max_tokens_rate", "The share of replies cut off by max_tokens", 0.05, percent),)
_PEAKS = (
    _Threshold("rounds", "The number of rounds", 15, str),
    _Threshold("context_use", "Context use", 0.90, percent),
)

# One early failure is a rate of 100%. Until there are this many samples, a rate waits for the task's end.
_ENOUGH = 20


class Meter:
    """A listener that adds up one task's `Metrics`. Each threshold sends `emit` at most one `Alert`."""

    def __init__(self, emit: ev.Listener | None = None) -> None:
        self._emit = emit
        self._alerted: set[str] = set()
        self._first: float | None = None
        self._last = 0.0
        self._replies: list[ev.ResponseFinished] = []
        self._totals: list[ev.ToolTotals] = []
        self._programs: list[ev.ProgramFinished] = []
        self._in_program = False
        self._bytes_to_programs = 0

    def __call__(self, event: ev.Event) -> None:
        self._last = event.time
        if self._first is None:
            self._first = event.time
        match event:
            case ev.ResponseFinished():
                self._replies.append(event)
            case ev.ProgramStarted():
                self._in_program = True
            case ev.ToolTotals():
                self._totals.append(event)
                self._bytes_to_programs += event.result_bytes if self._in_program else 0
            case ev.ProgramFinished():
                self._in_program = False
                self._programs.append(event)
            case ev.RequestStarted() | ev.TaskFinished():
                self._raise_alerts(ended=isinstance(event, ev.TaskFinished))

    def metrics(self) -> Metrics:
        replies, calls = self._replies, _add_up(self._totals)
        prompt = sum(map(prompt_size, replies))
        costs = [reply.cost for reply in replies if reply.cost is not None]
        summaries = sum(len(program.summary.encode(errors="replace")) for program in self._programs)
        return Metrics(
            duration=0 if self._first is None else self._last - self._first,
            rounds=len({reply.round for reply in replies}),
            programs=len(self._programs),
            failed_programs=sum(program.error is not None for program in self._programs),
            tool_calls=calls.calls,
            tool_success_rate=_share(calls.calls - calls.failed, calls.calls),
            tool_error_rate=_share(calls.errors, calls.calls),
            tool_p50=calls.p50,
            tool_p99=calls.p99,
            context_use=max((prompt_size(reply) / reply.window for reply in replies), default=0),
            max_tokens_rate=_share(sum(reply.stop_reason == "max_tokens" for reply in replies), len(replies)),
            prompt_tokens=prompt,
            output_tokens=sum(reply.output_tokens for reply in replies),
            cache_hit_rate=_share(sum(reply.cache_read_tokens for reply in replies), prompt),
            cost=sum(costs) if costs and len(costs) == len(replies) else None,
            bytes_kept_out=max(0, self._bytes_to_programs - summaries),
            tools=_by_tool(self._totals),
        )

    def _raise_alerts(self, *, ended: bool) -> None:
        if self._emit is None:
            return
        metrics = self.metrics()
        for threshold in (
            *(_CALL_RATES if ended or metrics.tool_calls >= _ENOUGH else ()),
            *(_REPLY_RATES if ended or len(self._replies) >= _ENOUGH else ()),
            *_PEAKS,
        ):
            if threshold.metric not in self._alerted and (alert := threshold.check(metrics)):
                self._alerted.add(threshold.metric)
                self._emit(alert)


def measure(events: Iterable[ev.Event]) -> Metrics:
    """Return the metrics of a recorded task."""
    meter = Meter()
    for event in events:
        meter(event)
    return meter.metrics()


def prompt_size(reply: ev.ResponseFinished) -> int:
    """The tokens of the request that this reply answered, cached or not."""
    return reply.input_tokens + reply.cache_read_tokens + reply.cache_write_tokens


def _by_tool(totals: list[ev.ToolTotals]) -> dict[str, ToolMetrics]:
    groups: dict[str, list[ev.ToolTotals]] = {}
    for total in totals:
        groups.setdefault(total.tool, []).append(total)
    return {tool: _add_up(group) for tool, group in groups.items()}


def _add_up(totals: list[ev.ToolTotals]) -> ToolMetrics:
    buckets: Counter[float] = Counter()
    for total in totals:
        buckets.update(dict(total.latencies))
    return ToolMetrics(
        calls=sum(total.calls for total in totals),
        failed=sum(total.failed for total in totals),
        errors=sum(total.errors for total in totals),
        p50=_percentile(buckets, 50),
        p99=_percentile(buckets, 99),
        result_bytes=sum(total.result_bytes for total in totals),
    )


def _percentile(buckets: Counter[float], rank: int) -> float | None:
    total, seen = buckets.total(), 0
    for bound, count in sorted(buckets.items()):
        seen += count
        if count and seen * 100 >= total * rank:
            return bound
    return None


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
