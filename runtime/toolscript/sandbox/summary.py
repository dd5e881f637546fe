"""The summary: all that the model learns of a program, within a budget."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from toolscript.dispatch.pipeline import Pipeline
from toolscript.prompts import prompt
from toolscript.sandbox.execution import ProgramError
from toolscript.sandbox.outputs import Fetched
from toolscript.sandbox.report import Printout, Report
from toolscript.sandbox.services import Services
from toolscript.tools.content import encodable

BYTES_PER_TOKEN = 3
"""Fewer than prose has, since programs mostly print numbers and tables."""

# A header with the gap that pandas or polars leaves for the columns that it hides.
_CUT_TABLE = re.compile(r"(?m)^ .{0,200}\w  \.\.\. +[A-Za-z]|┆ … ┆.{0,200}\n│ ---".encode())

_OUTCOMES = {
    "failed": "failed",
    "denied": "denied",
    "unknown": "with outcome unknown",
    "cancelled": "cancelled while running",
    "dry_run": "recorded and NOT run (dry run)",
    "already_done": "NOT run (AlreadyDone)",
}
_REUSED_WRITE = "already made, so NOT repeated: saved results were returned"
_REUSED_READ = "answered with an earlier result (.again gets a new one)"
_REPEATED = "equal to an earlier program's, and run again"


@dataclass(frozen=True, slots=True)
class Facts:
    """All that is known about a program that has ended."""

    report: Report
    error: ProgramError | None
    pipelines: list[Pipeline]
    shapes: dict[str, str]
    fetched: Fetched
    services: Services
    reusable_writes: int
    variables_lost: bool


def summarize(facts: Facts, tokens: int) -> str:
    """Short parts come whole, and long ones share the rest of the budget evenly."""
    report = facts.report
    parts: list[tuple[str, str, Printout | None]] = [
        ("", report.stdout.text(), report.stdout),
        ("Last expression: ", report.value or "", None),
        ("stderr:\n", report.stderr.text(), report.stderr),
        ("", _error(facts.error), None),
        ("Notes:\n", "\n".join(f"- {note}" for note in report.notes), None),
        ("Tool calls:\n", "\n".join(_calls(facts)), None),
        ("", "\n".join(_files(facts)), None),
        ("", "\n".join(_state(facts)), None),
    ]
    texts = [(encodable(title + text.rstrip()).encode(), rest) for title, text, rest in parts if text.strip()]
    room = _fair_share([len(text) + 2 for text, _ in texts], tokens * BYTES_PER_TOKEN) - 2
    return (
        "\n\n".join(_fit(text, room, rest) for text, rest in texts) or "The program ran and printed nothing."
    )


def _fair_share(sizes: list[int], budget: int) -> int:
    for place, size in enumerate(sorted(sizes)):
        if size > (share := budget // (len(sizes) - place)):
            return share
        budget -= size
    return max(sizes, default=0)


def _fit(text: bytes, room: int, printout: Printout | None) -> str:
    if len(text) <= room:
        return text.decode()
    gap = "\n[… cut …]\n"
    if printout is not None:
        where = f" A program can read the rest in {printout.path[:80]}" if printout.path else ""
        gap = f"\n[… cut: {printout.size:,} bytes in all.{where} …]\n"
    half = max(room - len(gap.encode()), 2) // 2
    head, tail = text[:half].decode(errors="ignore"), text[-half:].decode(errors="ignore")
    # A number cut in two would read as another number, so cut at a line's end where there is one.
    return (head.rpartition("\n")[0] or head) + gap + (tail.partition("\n")[2] or tail)


def _error(error: ProgramError | None) -> str:
    if error is None:
        return ""
    if error.kind == "rejected":
        return f"The program was rejected, and nothing ran:\n{error.message}"
    if error.kind == "exception" and error.traceback and error.message in error.traceback:
        return error.traceback
    return f"{error.traceback}\nError ({error.kind}): {error.message}".strip()


def _calls(facts: Facts) -> Iterator[str]:
    for pipeline in sorted(facts.pipelines, key=lambda each: not each.stats.failed):  # a cut takes the middle
        stats, alias = pipeline.stats, pipeline.alias
        reused = _REUSED_WRITE if pipeline.tool.may_write else _REUSED_READ
        counts = [
            (stats.outcomes[status], words) for status, words in (*_OUTCOMES.items(), ("reused", reused))
        ]
        counts += [(stats.repeated, _REPEATED), (stats.never_started, "more never started")]
        parts = [_counted(stats.calls, "call"), *(f"{count:,} {words}" for count, words in counts if count)]
        yield f"- {alias}: {', '.join(parts)}"
        if stats.first_error and not (facts.error and stats.first_error in facts.error.message):
            yield f"  first failure: {stats.first_error[:300]}{'…' * (len(stats.first_error) > 300)}"
        if alias in facts.shapes:
            yield f"  returns {facts.shapes[alias]}"


def _files(facts: Facts) -> Iterator[str]:
    fetched = facts.fetched
    if fetched.saved:
        flag = " by a program that failed, so perhaps incomplete" if facts.error else ""
        names = (
            name if path.as_posix().endswith(f"/{name}") else f"{name} (the user has it as {path.name})"
            for name, path in fetched.saved.items()
        )
        yield f"Files written{flag}: {_listed(names, len(fetched.saved))}"
    if fetched.refused:
        names = (ascii(name[:80]) for name in fetched.refused)
        yield f"Not given to the user, as the name is hidden or unsafe: {_listed(names, len(fetched.refused))}"
    if fetched.problem and not (facts.error and facts.error.message == fetched.problem):
        yield fetched.problem


def _state(facts: Facts) -> Iterator[str]:
    if facts.variables_lost:
        yield prompt("variables_lost")
    if facts.reusable_writes:
        yield (
            f"Kept: {_counted(facts.reusable_writes, 'finished write')}. In your next program an equal call gets its "
            "saved result and is not repeated, so it is safe to run this again, edited. "
            "To really repeat one: await tool.again(...)"
        )
    if facts.report.unawaited > 0 and not facts.error:
        yield f"Never awaited, so not run: {_counted(facts.report.unawaited, 'tool call')}."
    if _CUT_TABLE.search(facts.report.stdout.head, 0, 10_000):
        yield "A printed table lost columns. One that is the last expression keeps them."
    if facts.services.images:
        yield f"Shown: {_counted(len(facts.services.images), 'picture')}."
    if facts.services.finished:
        yield (
            "finish() was ignored, as the program then failed."
            if facts.error
            else "finish() took the output."
        )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _listed(names: Iterable[str], count: int) -> str:
    shown = [name for name, _ in zip(names, range(20), strict=False)]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")
