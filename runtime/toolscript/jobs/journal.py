"""The journal that a job keeps until it finishes, so that the same command repeats no write after a crash."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from toolscript.durable.journal import Journal
from toolscript.durable.run_dir import digest_of
from toolscript.durable.store import Store
from toolscript.errors import JournalError


class JobJournal:
    """An open, locked folder beside the job. Opening blocks.

    It raises `JournalError` if the job is running already, or if an unfinished run on other inputs made writes.
    The job's code may change in between, so that a fault in it can be mended.
    """

    def __init__(self, job: Path, inputs: Mapping[str, Path]) -> None:
        self.folder = job.with_name(f"{job.name}.journal")
        self.store = store = Store(self.folder)
        try:
            identity = {name: digest_of(path) for name, path in inputs.items()}
            self.is_resumed = self._has_writes()
            if self.is_resumed and store.values("inputs") != [identity]:
                raise JournalError(
                    f"An earlier run of {job.name}, on other files, made writes and didn't finish. Run it on those "
                    f"files again to finish it. Or check which writes it made, and delete {self.folder}."
                )
            if not self.is_resumed:
                store.remove("intent", "outcome", "reads", "reused", "ended")
            store.replace("inputs", identity)
        except BaseException:
            store.close()
            raise
        self.journal = Journal(store, reported_to=int(self.is_resumed))

    def close(self, *, finished: bool) -> bool:
        """Returns whether the journal stays: the job isn't finished, and has made writes or paid for answers."""
        try:
            is_needed = not finished and (self._has_writes() or bool(self.store.values("answers")))
        except JournalError:
            is_needed = True
        self.journal.close()
        self.store.close()
        if not is_needed:
            # Renamed first, since half a journal would count as a damaged one.
            shutil.rmtree(self.folder.rename(f"{self.folder}-{os.getpid()}"))
        return is_needed

    def _has_writes(self) -> bool:
        failed = {intent for intent, result in self.store.values("outcome") if not result}
        return any(number not in failed for number, _, _ in self.store.entries("intent"))
