"""A batch at a terminal: its file of tasks, its progress and its results."""

import json
import time
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from toolscript import Result, Usage
from toolscript.batch.tasks import folder_name
from toolscript.cli.options import read_lines
from toolscript.cli.progress import Progress
from toolscript.cli.results import result_data, save_pictures, show_effects
from toolscript.cli.terminal import Terminal, error_data, plain
from toolscript.errors import ModelError, UsageError
from toolscript.observe.text import counted, dollars, one_line, seconds


def read_tasks(path: Path) -> list[str | dict[str, Any]]:
    """A line that begins with a brace or is one quoted string is JSON. Blank lines are skipped."""
    tasks = []
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        try:
            tasks += [json.loads(line) if line.startswith(("{", '"')) else line] if line else []
        except ValueError as error:
            if line.startswith("{"):
                raise UsageError(f"Line {number} of the tasks is not valid JSON: {error}.") from None
            tasks.append(line)
    if not tasks:
        raise UsageError("There are no tasks. Write one on each line.")
    return tasks


class BatchProgress(Progress):
    """Writes each result once those before it are written, and shows how far the batch is."""

    def __init__(self, terminal: Terminal, total: int, output_dir: Path | None, run_dir: Path | None) -> None:
        super().__init__(terminal)
        self.done = 0
        self._total = total
        self._output_dir = output_dir
        self._run_dir = run_dir
        self._ended = 0
        self._usage = Usage()
        self._unwritten: dict[int, Result | Exception] = {}
        self._next = 0

    def __exit__(self, *exception: object) -> None:
        """Results that wait behind an interrupted task are paid for, so they are written too."""
        super().__exit__(*exception)
        for index in sorted(self._unwritten):
            self._write(index)
        if self._ended:
            self._terminal.say(Text(f"{self._figures()} · {seconds(time.monotonic() - self._began)}", "dim"))

    def add(self, index: int, outcome: Result | Exception) -> None:
        self._ended += 1
        self.done += isinstance(outcome, Result) and outcome.stop_reason == "done"
        if result := _result_of(outcome):
            self._usage += result.usage
        self._unwritten[index] = outcome
        while self._next in self._unwritten:
            self._write(self._next)
            self._next += 1
        if self._is_time_to_log():
            self._terminal.say(Text(self._figures()))

    def _write(self, index: int) -> None:
        outcome, number = self._unwritten.pop(index), index + 1
        result = _result_of(outcome)
        pictures = self._save_pictures(number, result) if result else []
        data = {"number": number} | (result_data(result) | {"pictures": pictures} if result else {})
        if isinstance(outcome, Exception):
            error = error_data(outcome)
            self._terminal.result("", data | {"error": error})
            self._terminal.say(
                plain(f"Task {number} failed. {error['kind']}: {one_line(str(outcome))}", "red")
            )
        else:
            self._terminal.result(f"[{number}] " + str(outcome).replace("\n", "\n    "), data)
        if result:
            show_effects(self._terminal, [*result.files, *pictures], result.calls)

    def _save_pictures(self, number: int, result: Result) -> list[Path]:
        name, images = folder_name(number), [image for run in result.programs for image in run.images]
        in_run_dir = self._run_dir / name / "outputs" if self._run_dir else None
        return save_pictures(
            images, self._output_dir / name if self._output_dir else in_run_dir, result.files
        )

    def _figures(self) -> str:
        short = self._ended - self.done
        done = f"{self.done:,} of {counted(self._total, 'task')} done"
        return " · ".join(
            [done, *([f"{short:,} not finished"] if short else []), f"cost {dollars(self._usage.cost)}"]
        )

    def _draw(self) -> RenderableType:
        grid = Table.grid(padding=(0, 1))
        bar = ProgressBar(self._total, self._ended, width=16, complete_style="cyan", finished_style="green")
        grid.add_row(self._spinner, bar, Text(self._figures()))
        return grid


def _result_of(outcome: Result | Exception) -> Result | None:
    if isinstance(outcome, ModelError):
        return outcome.result if isinstance(outcome.result, Result) else None
    return outcome if isinstance(outcome, Result) else None
