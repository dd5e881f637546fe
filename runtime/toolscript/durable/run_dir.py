"""One task's `run_dir`: what the task was, its latest snapshot, its programs and events, and its journal of calls."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from toolscript.durable.journal import Journal
from toolscript.durable.store import Store
from toolscript.errors import JournalError
from toolscript.events import Event, Listener, ProgramStarted


class RunDir:
    """An open, locked `run_dir`. `snapshot` is the task's last saved state, or None if the task is new.

    Opening blocks. It raises `JournalError` if the folder was made with another `identity`. `within` is the store of
    the conversation that the task belongs to, if it does.
    """

    def __init__(
        self, folder: str | PathLike[str], identity: dict[str, Any] | None, within: Store | None = None
    ) -> None:
        self.store = store = Store(folder)
        try:
            self.identity = self._stored_identity(identity)
            saved_at, _, snapshot = [(0, "", None), *store.entries("state")][-1]
        except BaseException:
            store.close()
            raise
        self.top_store = within or store
        """That of the folder which the user named."""
        self.version = store.folder, saved_at
        """It changes with each snapshot."""
        self.snapshot: dict[str, Any] | None = snapshot
        self.programs_saved: int = snapshot["programs"] if snapshot else 0
        self.outputs = store.folder / "outputs"
        self.journal = Journal(store, saved_at)

    def save(self, snapshot: dict[str, Any], new_programs: Sequence[Any]) -> None:
        """Commit the task's state. Raises `JournalError` if this, or anything since the last time, failed."""
        for program in new_programs:
            self.store.add("program", [self.programs_saved, program])
            self.programs_saved += 1
        self.version = (
            self.store.folder,
            self.store.replace("state", snapshot | {"programs": self.programs_saved}),
        )
        self.journal.note_history_saved()

    def programs(self) -> list[dict[str, Any]]:
        """The fields of each finished program's `Execution`."""
        programs = dict(self.store.values("program"))
        return [programs[number] for number in range(self.programs_saved)]

    def event_recorder(self, kept: list[Event], to_dict: Callable[[Event], dict[str, Any]]) -> Listener:
        """A listener that stores each program's code, and the events that are added to `kept` from now on."""
        saved, programs = len(kept), sum(isinstance(event, ProgramStarted) for event in kept)

        def record(event: Event) -> None:
            nonlocal saved, programs
            with suppress(JournalError):  # The store remembers it, and the next `save` ends the task with it.
                for new in kept[saved:]:
                    saved += 1
                    self.store.add("event", to_dict(new))
                if isinstance(event, ProgramStarted):
                    programs += 1
                    self.store.write_program(programs, event.code)

        return record

    def relative(self, path: Path) -> Path:
        """A path as it is stored: relative if it is inside the folder, so that the folder can be moved."""
        folder, path = self.top_store.folder, Path(path)
        return path.relative_to(folder) if path.is_relative_to(folder) else path

    def absolute(self, stored: str | Path) -> Path:
        return self.top_store.folder / stored

    def close(self) -> None:
        self.journal.close()
        self.store.close()

    def _stored_identity(self, identity: dict[str, Any] | None) -> dict[str, Any] | None:
        if self.store.values("conversation"):
            raise JournalError(
                f"The run_dir {self.store.folder} holds a conversation. Give it to Agent(run_dir=...)."
            )
        if not (stored := self.store.values("identity")):
            if identity is not None:
                self.store.add("identity", identity, sync=True)
            return identity
        for part, now in (identity or {}).items():
            if (was := stored[0][part]) != now:
                names = [n for n in was | now if was.get(n) != now.get(n)] if isinstance(now, dict) else []
                raise JournalError(
                    f"The run_dir {self.store.folder} was made with different {part}"
                    f"{': ' + ', '.join(names[:5]) if names else f' ({was!r:.100})'}. "
                    "Make the same call to resume it, or use a new run_dir."
                )
        return dict(stored[0])


def digest_of(path: Path) -> str:
    """What stands for an input file in an identity."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
