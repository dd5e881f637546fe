"""A task's folder on a worker: filled from the driver, and sent back to it as it changes."""

import itertools
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from toolscript.batch.ray.channel import Channel
from toolscript.batch.ray.driver_files import CHUNK, INPUTS, OUTPUTS, WORKER_FOLDER
from toolscript.batch.ray.replica import Replica


class WorkerFiles:
    """The folder is also the worker's `run_dir`, if the task has one. The methods block."""

    def __init__(self, folder: Path, channel: Channel) -> None:
        self.folder = folder
        self._channel = channel
        self._journal: Replica | None = None
        self._last_row = 0
        self._sent: dict[Path, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def fetch_files(self, names: list[str]) -> list[Path]:
        """Returns the inputs, as the files and folders that they were given as."""
        for name in names:
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                while file.write(self._channel.ask("read", name, file.tell())) == CHUNK:
                    pass
            self._sent[path] = _version(path)
        tops = dict.fromkeys(name.split("/")[1] for name in names if name.startswith(INPUTS))
        return [self.folder / INPUTS / top for top in tops]

    def fetch_journal(self) -> None:
        with closing(Replica(self.folder)) as journal:
            while rows := self._channel.ask("rows_after", self._last_row):
                journal.add_rows(rows)
                self._last_row = rows[-1][0]
        self._journal = Replica(self.folder, read_only=True)

    def send_files(self) -> None:
        """Those that the driver lacks. A hidden one is still on its way out of the sandbox."""
        for path in sorted((self.folder / OUTPUTS).rglob("[!.]*")):
            if not path.is_file() or self._sent.get(path) == _version(path):
                continue
            self._sent[path] = _version(path)
            name = path.relative_to(self.folder).as_posix()
            with path.open("rb") as file:
                for offset in itertools.count(0, CHUNK):
                    self._channel.ask("write", name, data := file.read(CHUNK), offset)
                    if len(data) < CHUNK:
                        break

    def send_journal(self, *, sync: bool = False) -> None:
        """Returns once the driver has committed all that the task has recorded."""
        with self._lock:
            while self._journal is not None and (rows := self._journal.rows_after(self._last_row)):
                self._channel.ask("add_rows", rows, sync)
                self._last_row = rows[-1][0]

    def close(self) -> None:
        if self._journal is not None:
            self._journal.close()


@contextmanager
def open_worker_files(channel: Channel) -> Iterator[WorkerFiles]:
    """The folder is locked while in use, so that a later task can tell and remove that of a killed worker."""
    temporary = Path(tempfile.gettempdir()).resolve()
    for left in filter(Path.is_dir, temporary.glob(f"{WORKER_FOLDER}*")):
        with suppress(OSError), _locked(left):
            shutil.rmtree(left)
    folder = temporary / f"{WORKER_FOLDER}{secrets.token_hex(8)}"
    with _locked(folder):
        folder.mkdir(0o700)
        try:
            with closing(WorkerFiles(folder, channel)) as files:
                yield files
        finally:
            shutil.rmtree(folder)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises `OSError` if it is in use. The lock is a file beside it, since Windows can't remove an open one."""
    path = folder.with_suffix(".lock")
    lock = FileLock(path, timeout=0, mode=0o600, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()
