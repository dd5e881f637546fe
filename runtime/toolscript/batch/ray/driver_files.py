"""A task's files and journal on the driver, which workers read and write a piece at a time."""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from toolscript.agent.result import Result
from toolscript.agent.runner import TaskSpec
from toolscript.batch.ray.replica import Replica
from toolscript.durable.store import PROGRAMS
from toolscript.errors import JournalError
from toolscript.events import Event, ProgramFinished, TaskFinished, TaskStarted
from toolscript.limits import Limits
from toolscript.sandbox.files import check_inputs, check_size, name_inputs
from toolscript.sandbox.outputs import Outputs, claim, make_parent

CHUNK = 4 * 1024 * 1024
INPUTS, OUTPUTS, WORKER_FOLDER = "inputs", "outputs", "toolscript-ray-"

_NAMES = "outputs.json"
_IN_A_WORKERS_FOLDER = re.compile(rf"^.*?/{WORKER_FOLDER}\w+/")
AnEvent = TypeVar("AnEvent", bound=Event)


class DriverFiles:
    """A worker knows a file as `inputs/NAME` or `outputs/NAME`, inside its own folder. The methods block."""

    def __init__(self, task: TaskSpec, limits: Limits) -> None:
        self._inputs = check_inputs(task.files)
        inputs = name_inputs(self._inputs, {}, ())
        check_size(inputs, limits)
        self._folder = Outputs(task.output_dir or Path(task.run_dir or "", OUTPUTS), limits).folder
        self.journal = Replica(task.run_dir) if task.run_dir else None
        self._names = self.journal.folder / _NAMES if self.journal and task.output_dir else None
        self._paths = {f"{INPUTS}/{name}": path for name, path in inputs.items()} | self._earlier_outputs()
        self._partial = self._folder / f".toolscript-{secrets.token_hex(6)}"

    def listing(self) -> list[str]:
        """The files that a worker starts with."""
        return [name for name, path in self._paths.items() if path.exists()]

    def read(self, name: str, offset: int) -> bytes:
        with self._paths[name].open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK)

    def write(self, name: str, data: bytes, offset: int) -> None:
        """A piece shorter than `CHUNK` ends the file, which only then takes its place."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._partial.open("ab" if offset else "wb") as file:
            file.write(data)
        if len(data) < CHUNK:
            self._partial.replace(self._paths.get(name) or self._claim(name))

    def write_program(self, code: str) -> None:
        if self.journal is not None:
            with suppress(JournalError):  # The journal remembers it, and takes no more entries.
                self.journal.write_program(len(list(self.journal.folder.glob(f"{PROGRAMS}/*.py"))) + 1, code)

    def event_here(self, event: AnEvent) -> AnEvent:
        """The event, with this machine's paths for the worker's."""
        if isinstance(event, TaskStarted):
            return replace(event, files=list(map(str, self._inputs)))
        if isinstance(event, ProgramFinished | TaskFinished):
            return replace(event, files=list(map(str, self._here(event.files))))
        return event

    def result_here(self, result: Result) -> Result:
        return replace(
            result,
            files=self._here(result.files),
            unfinished_files=self._here(result.unfinished_files),
            programs=[replace(run, files=self._here(run.files)) for run in result.programs],
            events=list(map(self.event_here, result.events)),
        )

    def close(self) -> None:
        with suppress(OSError):
            self._partial.unlink()
        if self.journal is not None:
            self.journal.close()

    def _here(self, paths: Iterable[str | Path]) -> list[Path]:
        """A stored event may have the paths of an earlier worker, whose folder had another name."""
        return [
            self._paths.get(_IN_A_WORKERS_FOLDER.sub("", str(path), count=1), Path(path)) for path in paths
        ]

    def _earlier_outputs(self) -> dict[str, Path]:
        if self._names is not None:
            stored = json.loads(self._names.read_bytes()) if self._names.exists() else {}
            return {name: Path(path) for name, path in stored.items()}
        saved = (path for path in self._folder.rglob("[!.]*") if path.is_file()) if self.journal else ()
        return {f"{OUTPUTS}/{path.relative_to(self._folder).as_posix()}": path for path in saved}

    def _claim(self, name: str) -> Path:
        wanted = name.removeprefix(f"{OUTPUTS}/")
        make_parent(self._folder, wanted)
        path = self._paths[name] = claim(self._folder, wanted)
        if self._names is not None:
            outputs = {name: str(path) for name, path in self._paths.items() if name.startswith(OUTPUTS)}
            (new := self._names.with_suffix(".new")).write_text(json.dumps(outputs), encoding="ascii")
            new.replace(self._names)
        return path
