"""The `run_dir` of an `Agent`: a lock, and a numbered `run_dir` for each task, with copies of its inputs."""

import shutil
from os import PathLike
from pathlib import Path

from toolscript.durable.run_dir import RunDir
from toolscript.durable.store import JOURNAL, Store
from toolscript.errors import JournalError, UsageError

TASKS = "tasks"
_INPUTS = "inputs"


class ConversationDir:
    """An open, locked conversation. All methods block."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.store = store = Store(folder)
        try:
            if store.values("identity") or store.values("batch"):
                raise JournalError(
                    f"The run_dir {store.folder} holds a task or a batch, not a conversation. Use a new run_dir."
                )
            if not store.values("conversation"):
                store.add("conversation", None)
        except BaseException:
            store.close()
            raise

    def open_last_task(self) -> RunDir | None:
        """The latest task that got as far as a snapshot."""
        for folder in reversed(task_folders(self.store.folder)):
            if (folder / JOURNAL).exists():
                run_dir = RunDir(folder, identity=None, within=self.store)
                if run_dir.snapshot is not None:
                    return run_dir
                run_dir.close()
        return None

    def add_task(self, inputs: list[Path]) -> Path:
        """Make the next task's folder. The inputs are copied, since an upload is soon gone."""
        for path in inputs:
            if self.store.folder.resolve().is_relative_to(path.resolve()):
                raise UsageError(
                    f"The input folder {path} holds the run_dir. Put the run_dir somewhere else."
                )
        numbers = [int(folder.name) for folder in task_folders(self.store.folder)]
        folder = self.store.folder / TASKS / f"{max(numbers, default=0) + 1:05}"
        try:
            folder.mkdir(0o700, parents=True)
            for number, path in enumerate(inputs):
                # The parent's name tells the model which of two files with one name is which.
                copy = folder / _INPUTS / f"{number:05}" / (path.parent.name or "_") / path.name
                copy.parent.mkdir(parents=True)
                if path.is_dir():
                    shutil.copytree(path, copy, symlinks=True, ignore=shutil.ignore_patterns(".*"))
                else:
                    shutil.copyfile(path, copy)
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise JournalError(
                f"The run_dir {self.store.folder} can't take the task's files: {error}"
            ) from error
        return folder

    def close(self) -> None:
        self.store.close()


def task_folders(conversation: Path) -> list[Path]:
    return sorted(folder for folder in conversation.glob(f"{TASKS}/*") if folder.name.isdigit())


def inputs_of(task_folder: Path) -> list[Path]:
    return sorted(task_folder.glob(f"{_INPUTS}/*/*/*"))
