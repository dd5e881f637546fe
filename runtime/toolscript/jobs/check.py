"""Whether a program may be saved as a task's job: it is run afresh, and must do what the task did."""

import filecmp
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_json

from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.errors import InputFileError
from toolscript.jobs.figures import Numbers, figures_from
from toolscript.jobs.file import Input, Job, Reading
from toolscript.jobs.inspector import Inspector, put_files
from toolscript.jobs.literals import LiteralCheck, is_about, names
from toolscript.jobs.record import CallRecord, Replay
from toolscript.sandbox.execution import Execution
from toolscript.sandbox.sandbox import Sandbox
from toolscript.tools.catalog import Catalog
from toolscript.tools.tool import Tool
from toolscript_guest.ask_model import TOOL_NAME as ASK_MODEL
from toolscript_guest.job_checks import is_same

_MOST_LISTED = 15
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf")
_FIXED_LAST_ROW = re.compile(r":\$?[A-Za-z]+\$?\d+$")

Reads = list[tuple[str, dict[str, Any]]]


class Refused(Exception):
    """The program can't be the job. The message is for the model, and holds no more data than a summary."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FinishedTask:
    """What a task was given and what it did. Files are under their names in the sandbox."""

    text: str
    system: str
    profile: str
    """What the model was told of the inputs."""
    inputs: Mapping[str, Path]
    catalog: Catalog
    calls: CallRecord
    programs: Sequence[Execution]
    answer: str
    files: Mapping[str, Path]
    output: Any
    validate_output: Callable[[Any], Any] | None
    """None if the task has no typed output."""
    row_model: str | None
    replay_ask_model: Callable[[Callable[[str], None]], Tool] | None
    """Makes an `ask_model` that only repeats the task's answers, given what to call when it has none."""


class JobCheck:
    """Checks programs against one task. `settings` are the keywords for each fresh `Sandbox`."""

    def __init__(self, task: FinishedTask, settings: dict[str, Any]) -> None:
        self._task = task
        self._settings = settings
        instructions = f"{task.text}\n{task.system}"
        self._figures = figures_from(task.answer, "\n".join(map(_printed, task.programs)), instructions)
        history = [(run.code, run.summary) for run in task.programs]
        self._literals = LiteralCheck(instructions, task.inputs, task.profile, history, self._figures)

    @property
    def has_anything_to_compare(self) -> bool:
        task = self._task
        has_values = any(not name.lower().endswith(_PICTURES) for name in task.files)
        return bool(self._figures or has_values or task.calls.writes or task.validate_output)

    async def job_for(self, code: str) -> Job:
        """The job that this program makes. Raises `Refused` if it can't be one."""
        try:
            literals = self._literals.of(code)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise Refused(f"It is not valid Python: {error}.") from None
        _refuse_copies(literals.copied)
        with TemporaryDirectory(prefix="toolscript-job-") as folder:
            try:
                run, files, reads, blank_keys = await self._try(code, Path(folder))
                async with Sandbox(output_dir=folder, **self._settings) as sandbox:
                    inspector = Inspector(sandbox)
                    await self._compare_files(files, inspector)
                    inputs = [
                        await self._describe(name, code, reads, inspector) for name in self._task.inputs
                    ]
                    await self._check_periods(literals.periods, inputs, inspector)
            except InputFileError as error:
                raise Refused(str(error)) from None
        task, packages = self._task, self._settings["packages"]
        return Job(
            task=task.text,
            code=code,
            inputs=inputs,
            tools=[name for name in run.calls.counts if name in task.catalog.tools],
            packages=[packages] if isinstance(packages, str) else list(packages),
            periods=literals.periods,
            blank_keys=blank_keys,
            row_model=task.row_model if re.search(rf"\b{ASK_MODEL}\b", code) else None,
        )

    async def _try(self, code: str, folder: Path) -> tuple[Execution, dict[str, Path], Reads, list[str]]:
        """Run the program, and compare all but its files."""
        task, replay = self._task, Replay(self._task.calls)
        dispatcher = Dispatcher(task.catalog)  # It runs nothing, and the catalog stays open for its agent.
        dispatcher.use_pipelines(replay.pipeline)
        if task.replay_ask_model:
            dispatcher.add_builtin(task.replay_ask_model(replay.note_missing))
        async with Sandbox(dispatcher, output_dir=folder, **self._settings) as sandbox:
            inspector = Inspector(sandbox)
            await inspector.watch_reads()
            put_files(sandbox, dict(task.inputs))
            sandbox.begin_task(output_dir=folder, finish=task.validate_output)
            run = await sandbox.arun(code)
            if missing := replay.missing_calls():
                raise Refused(f"{missing} Use the same arguments as before.")
            if run.error is not None:
                raise Refused(f"It failed in a fresh sandbox.\n{run.summary}")
            if problem := replay.other_writes() or self._other_results(run):
                raise Refused(problem)
            files = sandbox.saved_files
            sandbox.begin_task(output_dir=folder)
            return run, files, await inspector.watched_reads(), await inspector.blank_keys()

    def _other_results(self, run: Execution) -> str | None:
        task, printed = self._task, Numbers(_printed(run))
        if task.validate_output and not (
            run.finished and is_same(_as_data(task.output), _as_data(run.output))
        ):
            return "It must give finish() the same output as the task did."
        if lacking := [figure.text for figure in self._figures if figure not in printed]:
            return (
                f"It didn't print these figures of your answer: {'; '.join(lacking[:_MOST_LISTED])}. "
                f"Its summary:\n{run.summary}"
            )
        return None

    async def _compare_files(self, files: dict[str, Path], inspector: Inspector) -> None:
        """A file may have another name, since the task's may hold a period."""
        renamed = [name for name in files if name not in self._task.files]
        for name, expected in sorted(self._task.files.items()):
            suffix = PurePosixPath(name).suffix
            twin = name if name in files else next((n for n in renamed if n.endswith(suffix)), None)
            if twin is None:
                raise Refused(f"It didn't write {name}, which the task delivered.")
            renamed = [other for other in renamed if other != twin]
            is_copy = filecmp.cmp(expected, files[twin], shallow=False)
            if not is_copy and (place := await inspector.first_difference(expected, files[twin])):
                raise Refused(
                    f"Its {twin} differs from the {name} that the task delivered, first at {place[:80]}."
                )

    async def _describe(self, name: str, code: str, reads: Reads, inspector: Inspector) -> Input:
        path, watched = self._task.inputs[name], [options for read, options in reads if read == name]
        for options in watched:
            if _FIXED_LAST_ROW.search(str(options.get("range"))):
                raise Refused(
                    f"It reads {name} only to a fixed last row, and a later file may be longer. "
                    'Leave the last row out, as in range="B4:F".'
                )
        readings = []
        for options in watched or await inspector.plain_reads(path):
            if isinstance(reading := await inspector.read(path, options), Reading):
                cells = await inspector.cells_in(self._task.answer, path, options)
                _refuse_copies(self._literals.copied_names(code, cells))
                readings.append(_what_bears_on(code, reading))
        return Input(name, bool(watched), readings)

    async def _check_periods(self, periods: list[str], inputs: list[Input], inspector: Inspector) -> None:
        """A task may name the very month of its files. The next files will be another month's."""
        for each in inputs if periods else ():
            for reading in each.readings:
                for year, month in await inspector.single_months(
                    self._task.inputs[each.name], reading.options
                ):
                    if fixed := [period for period in periods if is_about(period, year, month)]:
                        raise Refused(
                            f"It holds {', '.join(fixed)}, the month of {each.name}, and a later file will be "
                            "another month's. Take the period from the data."
                        )


def _refuse_copies(copied: list[str]) -> None:
    if copied:
        raise Refused(
            "It holds figures, names, dates or periods that later files won't share. Compute them from the inputs: "
            f"{'; '.join(copied[:_MOST_LISTED])}."
        )


def _what_bears_on(code: str, reading: Reading) -> Reading:
    """Keep the categories and sizes of only those columns that the program depends on."""
    categories = {
        column: values
        for column, values in reading.categories.items()
        if names(code, column) and any(names(code, value) for value in values)
    }
    sizes = {column: size for column, size in reading.sizes.items() if names(code, column)}
    return replace(reading, categories=categories, sizes=sizes)


def _printed(run: Execution) -> str:
    return f"{run.stdout}\n{run.value or ''}"


def _as_data(output: Any) -> Any:
    return json.loads(to_json(output, bytes_mode="base64", fallback=repr))
