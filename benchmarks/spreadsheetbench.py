"""Run SpreadsheetBench tasks against the live API, and report score, rounds, tokens and cost.

    python benchmarks/spreadsheetbench.py FOLDER [--first 20] [--model NAME] [--backend local]

It needs ANTHROPIC_API_KEY, and costs money. FOLDER holds `tasks/ID/input.xlsx`, `tasks/ID/golden.xlsx` and
`tasks.json`: a list of objects with an `id`, an `instruction`, and an `answer` of [sheet, range] pairs.
The model gets the instruction, the answer's ranges and the input. It never sees the golden file.
"""

import argparse
import datetime
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.datetime import to_excel

from toolscript import ToolscriptError, Usage, run_program_task


@dataclass(frozen=True)
class Outcome:
    """One task's result. `fault` is empty if the answer is right."""

    fault: str
    rounds: int = 0
    usage: Usage = field(default_factory=Usage)
    used_openpyxl: bool = False


def comparable(value: Any) -> Any:
    """Return a value as the benchmark compares it: numbers to two decimals, and dates as day numbers."""
    if isinstance(value, datetime.datetime):
        return round(to_excel(value))
    if isinstance(value, datetime.time):
        return f"{value:%H:%M}"
    try:
        return round(float(value), 2)
    except (TypeError, ValueError):
        return value or None


def faults(answer: list[list[str]], delivered: Path, golden: Path) -> Iterator[str]:
    """Yield each cell of the answer whose saved value is not the golden one."""
    ours, theirs = (openpyxl.load_workbook(path, data_only=True) for path in (delivered, golden))
    for name, cells in answer:
        if name not in ours:
            yield f"there is no sheet {name!r}"
            continue
        left, top, right, bottom = range_boundaries(cells)
        bottom = bottom or max(ours[name].max_row, theirs[name].max_row)
        for row in theirs[name].iter_rows(top, bottom, left, right):
            for wanted in row:
                if comparable(got := ours[name][wanted.coordinate].value) != comparable(wanted.value):
                    yield f"{name}!{wanted.coordinate} is {got!r}, not {wanted.value!r}"


def play(task: dict[str, Any], folder: Path, options: dict[str, Any]) -> Outcome:
    """Give one task to the model, and score the workbook that it delivers."""
    files = folder / "tasks" / task["id"]
    ranges = ", ".join(f"'{sheet}'!{cells}" for sheet, cells in task["answer"])
    request = f"{task['instruction']}\n\nThe answer belongs in {ranges}. Save the workbook as output.xlsx."
    with tempfile.TemporaryDirectory() as outputs:
        result = run_program_task(request, [], files=[files / "input.xlsx"], output_dir=outputs, **options)
        delivered = next((path for path in result.files if path.name == "output.xlsx"), None)
        fault = f"no output.xlsx ({result.stop_reason})"
        if delivered:
            try:
                fault = next(faults(task["answer"], delivered, files / "golden.xlsx"), "")
            except Exception as error:  # A workbook that can't be opened is a wrong answer.
                fault = f"it can't be scored: {error}"
    used_openpyxl = any("openpyxl" in program.code for program in result.programs)
    return Outcome(fault, result.rounds, result.usage, used_openpyxl)


def report(outcomes: list[Outcome]) -> str:
    count, right = len(outcomes), sum(not each.fault for each in outcomes)
    usage = sum((each.usage for each in outcomes), Usage())
    return (
        f"score: {right} of {count} ({right / count:.1%})\n"
        f"rounds: {sum(each.rounds for each in outcomes) / count:.1f} a task\n"
        f"tasks that used openpyxl: {sum(each.used_openpyxl for each in outcomes)}\n"
        f"tokens: {usage.prompt_tokens:,} in, {usage.output_tokens:,} out\n"
        f"cost: {'unknown' if usage.cost is None else f'${usage.cost:.2f}'}"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, help="run only this many tasks")
    parser.add_argument("--model")
    parser.add_argument("--backend")
    given = parser.parse_args(arguments)
    listing = given.folder / "tasks.json"
    if not (listing.is_file() and (tasks := json.loads(listing.read_text("utf-8"))[: given.first])):
        parser.error(f"there are no tasks in {listing}")
    options = {name: value for name in ("model", "backend") if (value := getattr(given, name))}
    outcomes = []
    for task in tasks:
        try:
            outcomes.append(play(task, given.folder, options))
        except ToolscriptError as error:
            outcomes.append(Outcome(f"it failed: {error}"))
        print(f"{task['id']}: {outcomes[-1].fault or 'right'}", flush=True)
    print(report(outcomes))


if __name__ == "__main__":
    main()
