"""The sandbox's working folder as the host knows it: what was put there, and what has changed since."""

from collections.abc import Mapping
from pathlib import Path

from toolscript.limits import Limits
from toolscript.sandbox.files import check_size, name_inputs, send_file
from toolscript.sandbox.outputs import Fetched, Outputs
from toolscript.sandbox.report import Report
from toolscript.sandbox.session import Session
from toolscript_guest.workspace import MOST_FILES


class Folder:
    """`inputs` has each input file under its name in the sandbox."""

    def __init__(self, outputs: Outputs, limits: Limits) -> None:
        self.outputs = outputs
        self.inputs: dict[str, Path] = {}
        self._limits = limits
        self._unsent: dict[str, Path] = {}
        self._saved: dict[str, Path] = {}
        self._seen: dict[str, tuple[int, int]] = {}
        self._enclosure = 1

    def add(self, paths: list[Path]) -> dict[str, Path]:
        """Name new inputs. They travel with the next `fill`."""
        added = name_inputs(paths, self.inputs, self._seen)
        check_size(self.inputs | added, self._limits)
        self.inputs |= added
        self._unsent |= added
        return added

    def restore(self, saved: dict[str, Path], unfinished: list[Path]) -> None:
        """Take up the outputs of an earlier run of the task. They travel with the next `fill`."""
        self.outputs.paths, self.outputs.unfinished = dict(saved), set(unfinished)
        self._saved |= saved
        self._unsent |= {name: path for name, path in saved.items() if path.exists()}

    async def fill(self, session: Session) -> None:
        """Send the files that the sandbox lacks, which is all of them if it had to be replaced."""
        if session.enclosures != self._enclosure:
            self._enclosure, self._seen = session.enclosures, {}
            there = {name: path for name, path in (self.inputs | self._saved).items() if path.exists()}
            self._unsent = there | self._unsent
        if not self._unsent:
            return
        for name, path in self._unsent.items():
            await send_file(session, name, path)
        listing = Report.of({"files": await session.order("list_files")}).files or {}
        self._seen |= {name: listing[name] for name in self._unsent if name in listing}
        self._unsent = {}

    async def fetch(
        self, session: Session, listing: Mapping[str, tuple[int, int]], *, failed: bool
    ) -> Fetched:
        """Bring out what is new or changed. A file that could not be saved is tried again the next time."""
        if len(listing) > MOST_FILES:
            return Fetched(
                problem=f"No file was saved: the folder has over {MOST_FILES:,}. Zip or delete some."
            )
        changed = [(name, mark[0]) for name, mark in sorted(listing.items()) if self._seen.get(name) != mark]
        fetched = await self.outputs.fetch(session, changed, failed=failed)
        self._saved |= fetched.saved
        self._seen = {name: mark for name, mark in self._seen.items() if name in listing}
        self._seen |= {name: listing[name] for name in (*fetched.saved, *fetched.refused)}
        return fetched
