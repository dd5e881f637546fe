"""One task in all three modes, side by side."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Unpack

from toolscript.agent.agent import run_program_task
from toolscript.agent.options import AgentOptions
from toolscript.agent.result import Result
from toolscript.errors import UsageError
from toolscript.observe.text import dollars, one_line, seconds
from toolscript.tools.catalog import Catalog

_MODES: dict[str, dict[str, Any]] = {
    "program": {"mode": "program"},
    "parallel": {"mode": "classic"},
    "sequential": {"mode": "classic", "parallel_calls": False},
}
_LABELS = {"program": "program", "parallel": "classic, parallel", "sequential": "classic, one per turn"}
_ROUNDS_FOR_ONE_PER_TURN = 100
_ANSWER_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Comparison:
    """The result of each mode. Printed, it is a table with the answers below."""

    program: Result
    parallel: Result
    sequential: Result

    @property
    def results(self) -> dict[str, Result]:
        return {name: getattr(self, name) for name in _MODES}

    def __str__(self) -> str:
        results = {_LABELS[name]: result for name, result in self.results.items()}
        rows = [["mode", "ended", "rounds", "calls", "tokens in", "tokens out", "cost", "time"]]
        rows += [[label, *_figures(result)] for label, result in results.items()]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        table = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
        if len({str(result) for result in results.values()}) == 1:
            results = {"all three answers": self.program}
        answers = [f"{label}: {_shortened(one_line(str(result)))}" for label, result in results.items()]
        return "\n".join([*table, "", *answers])


def compare_modes(
    task: str, tools: Iterable[Any] = (), *, output_type: Any = None, **options: Unpack[AgentOptions]
) -> Comparison:
    """Run the task as a program, as classic with parallel calls, and as classic with one tool per turn.

    It takes `output_type` and the options of `Agent`, but for `mode` and `parallel_calls`; `max_rounds` is
    100. Every call is made three times, so a tool that writes is a `UsageError` unless `dry_run` is on.
    """
    for name in options.keys() & {"mode", "parallel_calls", "files", "run_dir"}:
        raise UsageError(f"compare_modes takes no {name}: it runs three modes, two of them with no sandbox.")
    tools = list(tools)
    keywords: dict[str, Any] = {"max_rounds": _ROUNDS_FOR_ONE_PER_TURN, "output_type": output_type, **options}
    with closing(Catalog(tools)) as catalog:
        catalog.open()
        writers = [name for name, tool in catalog.tools.items() if tool.writes]
        if writers and not getattr(options.get("permissions"), "dry_run", False):
            raise UsageError(
                f"compare_modes would make every write three times, and these tools write: "
                f"{', '.join(writers)}. Pass permissions=Permissions(dry_run=True)."
            )
        results = {name: run_program_task(task, tools, **keywords, **mode) for name, mode in _MODES.items()}
    return Comparison(**results)


def _figures(result: Result) -> list[str]:
    usage = result.usage
    counts = (result.rounds, result.calls.total, usage.prompt_tokens, usage.output_tokens)
    return [
        result.stop_reason,
        *(f"{n:,}" for n in counts),
        dollars(usage.cost),
        seconds(result.metrics.duration),
    ]


def _shortened(text: str) -> str:
    return text if len(text) <= _ANSWER_CHARACTERS else f"{text[:_ANSWER_CHARACTERS]}…"
