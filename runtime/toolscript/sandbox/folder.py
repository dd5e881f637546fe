"""The sandbox's working folder as the host knows it: what was put there, and what has changed since."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolscript.limits import Limits
from toolscript.sandbox.files import StrPath, check_size, name_inputs, send_file
from toolscript.sandbox.outputs import Fetched, Outputs, database_of
from toolscript.sandbox.report import Report
from toolscript.sandbox.worker import Worker
from toolscript_guest.workspace import MOST_FILES

Mark = tuple[int, int]
"""A file's size and time of change in the sandbox."""


class WorkingFolder:
    """`inputs` has each input file under its name in the sandbox, and `outputs` is where changed files go."""

    def __init__(self, output_dir: StrPath | None, limits: Limits) -> None:
        self.inputs: dict[str, Path] = {}
        self._limits = limits
        self._unsent: dict[str, Path] = {}
        self._saved: dict[str, Path] = {}
        """The outputs of this task and of earlier ones."""
        self._seen: dict[str, Mark] = {}
        self._environment = 1
        self.deliver_to(output_dir)

    def deliver_to(self, output_dir: StrPath | None) -> None:
        """Begin a task. Raises `UsageError` for a folder that can't be written."""
        self.outputs = Outputs(output_dir, self._limits)
        self.problem: str | None = None
        """Why the last `fetch` left a file behind, if it did."""

    def add(self, paths: list[Path]) -> dict[str, Path]:
        """Name new inputs. They travel with the next `fill`."""
        added = name_inputs(paths, self.inputs, self._seen)
        check_size(self.inputs | added, self._limits)
        self.inputs |= added
        self._unsent |= added
        return added

    def sources(self) -> dict[str, Path]:
        """Where the host has each file of the folder."""
        return self.inputs | self._saved

    def restore_earlier(self, files: dict[str, Path]) -> None:
        """Take up, under their old names, the files that earlier tasks left."""
        missing = {name: path for name, path in files.items() if name not in self.sources() and path.exists()}
        self.inputs |= missing
        self._unsent |= missing

    def restore_outputs(self, saved: dict[str, Path], unfinished: list[Path]) -> None:
        """Take up the outputs of an earlier run of the task."""
        self.outputs.restore(saved, unfinished)
        self._saved |= saved
        self._unsent |= {name: path for name, path in saved.items() if path.exists()}

    def is_users_file(self, name: str, mark: Any) -> bool:
        """Whether this is an unchanged input, which the host's current folder has under the same name."""
        is_unchanged = (
            name in self.inputs and name not in self._saved and mark == list(self._seen.get(name, ()))
        )
        return is_unchanged and Path(name).resolve() == self.inputs[name].resolve()

    async def fill(self, worker: Worker) -> None:
        """Send the files that the sandbox lacks, which is all of them if its environment was replaced."""
        if worker.environments != self._environment:
            self._environment, self._seen = worker.environments, {}
            self._unsent = {
                name: path for name, path in self.sources().items() if path.exists()
            } | self._unsent
        if not self._unsent:
            return
        for name, path in self._unsent.items():
            await send_file(worker, name, path)
        listing = Report.of({"files": await worker.order("list_files")}).files or {}
        self._seen |= {name: listing[name] for name in self._unsent if name in listing}
        self._unsent = {}

    async def fetch(self, worker: Worker, listing: Mapping[str, Mark], *, failed: bool) -> Fetched:
        """Bring out what is new or changed. A file that could not be saved is tried again the next time."""
        if len(listing) > MOST_FILES:
            self.problem = f"No file was saved: the folder has over {MOST_FILES:,}. Zip or delete some."
            return Fetched(problem=self.problem)
        changed = {name for name, mark in listing.items() if self._seen.get(name) != mark}
        # A database's log is of no use without it.
        databases = filter(None, map(database_of, list(changed)))
        changed |= {name for name in databases if name in listing and name not in self.outputs.paths}
        fetched = await self.outputs.fetch(
            worker, [(name, listing[name][0]) for name in sorted(changed)], failed=failed
        )
        await self.outputs.remove_stale_logs(listing)
        self._saved = {name: path for name, path in self._saved.items() if name in listing} | fetched.saved
        self._seen = {name: mark for name, mark in self._seen.items() if name in listing}
        self._seen |= {name: listing[name] for name in (*fetched.saved, *fetched.refused)}
        self.problem = fetched.problem
        return fetched
