"""Writing out a finished task or program, as text or as JSON, and saving its pictures."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from toolscript import Calls, Execution, Limits, Result
from toolscript.cli.terminal import Terminal, plain
from toolscript.dispatch.stats import shorten
from toolscript.errors import UsageError
from toolscript.jobs.file import Job
from toolscript.observe.metrics import Metrics
from toolscript.observe.text import counted, dollars, one_line, outcome_unknown, seconds
from toolscript.sandbox.files import numbered
from toolscript.sandbox.outputs import Outputs
from toolscript.tools.describe.json_values import is_table, rows_of

_PENDING_SHOWN = 20


def show_result(terminal: Terminal, result: Result, pictures: list[Path]) -> None:
    """Write a task's answer to stdout, and its files and figures to stderr."""
    terminal.result(result.answer, result_data(result) | {"pictures": pictures})
    show_effects(terminal, result.files + pictures, result.calls)
    for path in result.unfinished_files:
        terminal.say(plain(f"A program that failed wrote {path} last, so it may be incomplete.", "yellow"))
    if result.job:
        terminal.say(plain(one_line(f"Saved the job. Run it with: {_job_command(result.job)}"), "green"))
    if result.pending:
        _show_pending(terminal, result)
    elif result.stop_reason != "done":
        terminal.say(plain(f"The task is not done: it stopped at {result.stop_reason}.", "bold red"))
    usage = result.usage
    figures = [
        counted(result.rounds, "round"),
        _call_count(result.calls),
        counted(usage.prompt_tokens + usage.output_tokens, "token"),
        f"cost {dollars(usage.cost)}",
        seconds(result.metrics.duration),
        f"{result.mode} mode" + (f" on {result.backend}" if result.backend else ""),
    ]
    terminal.say(plain(" · ".join(figures), "dim"))


def _job_command(path: Path) -> str:
    """The command that runs a saved job, with a stand-in for each later file."""
    words = ["toolscript exec", shlex.quote(str(path))]
    with suppress(OSError, ValueError, UsageError):  # The user may have edited it since an earlier run.
        if job := Job.parse(path.read_text(encoding="utf-8-sig")):
            words += [f"--file {shlex.quote(f'NEW_{Path(each.name).name}')}" for each in job.inputs]
            words += ["and this task's --tools, --mcp-config and --allow"] * bool(job.tools)
    return " ".join(words)


def _show_pending(terminal: Terminal, result: Result) -> None:
    terminal.say(plain(f"Paused, with {counted(len(result.pending), 'call')} to approve:", "bold yellow"))
    for request in result.pending[:_PENDING_SHOWN]:
        terminal.say(plain(one_line(f"  {request.tool}({shorten(request.arguments)})"), "dim"))
    advice = (
        "To go on, give the same task without --later: on a terminal to be asked, or with --allow or --deny."
    )
    terminal.say(plain(advice, "yellow"))


def show_calls_made(terminal: Terminal, metrics: Metrics) -> None:
    """List the calls of work that was cut short, since they are not undone."""
    for name, tool in metrics.tools.items():
        if made := tool.calls - tool.failed:
            terminal.say(plain(f"Before it stopped: {counted(made, 'call')} of {one_line(name)}.", "yellow"))


def show_execution(terminal: Terminal, run: Execution, backend: str, pictures: list[Path]) -> None:
    """Write what a program printed and returned to stdout, and all else to stderr."""
    returned = json.dumps(run.output, ensure_ascii=False) if run.finished else run.value
    printed = [text.removesuffix("\n") + "\n" for text in (run.stdout, returned) if text]
    data = execution_data(run) | {"output": run.output, "backend": backend, "pictures": pictures}
    terminal.result("".join(printed), data)
    if run.stderr:
        terminal.say(plain(run.stderr.rstrip()))
    for note in run.notes:
        terminal.say(plain(f"Note: {note}", "yellow"))
    show_effects(terminal, run.files + pictures, run.calls)
    if run.error:
        trace = run.error.traceback.rstrip().removesuffix(run.error.message)
        terminal.say(
            plain(f"{trace.rstrip()}\nFailed ({run.error.kind}): {run.error.message}".lstrip(), "red")
        )
    terminal.say(plain(f"{_call_count(run.calls)} · {seconds(run.duration)} · on {backend}", "dim"))


def result_data(result: Result) -> dict[str, Any]:
    return {
        "answer": result.answer,
        "stop_reason": result.stop_reason,
        "pending": [
            {"id": r.id, "tool": r.tool, "arguments": json_data(r.arguments)} for r in result.pending
        ],
        "files": result.files,
        "unfinished_files": result.unfinished_files,
        "job": result.job,
        "mode": result.mode,
        "backend": result.backend,
        "fallback_reason": result.fallback_reason,
        "dry_run": result.dry_run,
        "rounds": result.rounds,
        "usage": asdict(result.usage),
        "calls": _calls_data(result.calls),
        "metrics": asdict(result.metrics),
        "programs": [execution_data(run) for run in result.programs],
    }


def execution_data(run: Execution) -> dict[str, Any]:
    return {
        "code": run.code,
        "stdout": run.stdout,
        "stderr": run.stderr,
        "value": run.value,
        "error": run.error and asdict(run.error),
        "notes": run.notes,
        "calls": _calls_data(run.calls),
        "files": run.files,
        "duration": run.duration,
        "summary": run.summary,
    }


def json_data(value: Any) -> Any:
    """What a program gave to `finish`, as JSON data."""

    def other(item: Any) -> Any:
        return rows_of(item) if is_table(item) else repr(item)

    return json.loads(to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=other))


def _calls_data(calls: Calls) -> dict[str, Any]:
    return {
        "total": calls.total,
        "counts": calls.counts,
        "failures": calls.failures,
        "dry_run": calls.dry_run,
    }


def show_effects(terminal: Terminal, files: list[Path], calls: Calls) -> None:
    """List the files written and the calls that failed or were only recorded. An answer may leave them out."""
    for path in files:
        terminal.say(plain(f"Wrote {one_line(str(path))}", "green"))
    _show_failures(terminal, calls)
    if calls.dry_run:
        terminal.say(plain(f"Dry run: {counted(calls.dry_run, 'write')} recorded, and none run.", "yellow"))
        recorded = [call for call in calls.log if call.outcome == "dry_run"]
        for call in recorded:
            terminal.say(plain(one_line(f"  {call.tool}({call.arguments})"), "dim"))
        if len(recorded) < calls.dry_run:
            terminal.say(plain(f"  and {calls.dry_run - len(recorded):,} more", "dim"))


def _show_failures(terminal: Terminal, calls: Calls) -> None:
    for tool, count in calls.failures.items():
        logged = (call for call in calls.log if call.tool == tool and call.error)
        first = next((f" The first, ({call.arguments}): {call.error}" for call in logged), "")
        terminal.say(plain(one_line(f"{tool}: {count:,} failed.{first}"), "yellow"))
    for call in calls.log:
        if call.outcome == "unknown":
            terminal.say(plain(one_line(outcome_unknown(call)), "bold yellow"))


def _call_count(calls: Calls) -> str:
    failed = sum(calls.failures.values())
    return counted(calls.total, "tool call") + (f" ({failed:,} failed)" if failed else "")


def save_pictures(images: Sequence[bytes], output_dir: Path | None, files: Sequence[Path]) -> list[Path]:
    """Write PNG files into `output_dir`, else beside `files`, else into a new output folder."""
    if not images:
        return []
    beside = os.path.commonpath([path.parent for path in files]) if files else None
    folder = Outputs(output_dir or beside, Limits()).folder
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / name for name in numbered("picture.png"))
    return [_save(image, paths) for image in images]


def _save(image: bytes, paths: Iterator[Path]) -> Path:
    """Take the next path that is free, or that has this picture from an earlier run."""
    while True:
        path = next(paths)
        try:
            with path.open("xb") as file:
                file.write(image)
        except FileExistsError:
            if not path.is_file() or path.read_bytes() != image:
                continue
        return path
