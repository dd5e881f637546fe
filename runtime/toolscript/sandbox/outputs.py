"""Files on their way out of the sandbox. Their names, number and sizes come from the guest, so each is checked."""

import os
import re
import secrets
import time
from collections.abc import AsyncIterator, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from toolscript.blocking import in_thread
from toolscript.errors import UsageError
from toolscript.limits import MB, Limits
from toolscript.sandbox.files import numbered
from toolscript.sandbox.link import LinkBroken
from toolscript.sandbox.worker import OrderFailed, Worker
from toolscript_guest.workspace import CHUNK, MOST_FILES

_WINDOWS = r'|[<>:"|?*]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)' if os.name == "nt" else ""
# A leading dot covers `..`, and also `.ssh/` and `.git/` when the output folder is a home or a checkout.
_UNSAFE_NAME = re.compile(r"(^|/)(\.|/|$)|[\\\x00-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]" + _WINDOWS, re.I)
_DATABASE_LOG = re.compile(r"(.+)(-wal|-shm|-journal|\.wal)")
_NAME_BYTES = 240
_DEPTH = 16


@dataclass(slots=True)
class Fetched:
    """What came out after one program: names in the sandbox with their paths here, and what didn't."""

    saved: dict[str, Path] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    problem: str | None = None


class Outputs:
    """One task's output folder. `paths` has each saved file under its name in the sandbox."""

    def __init__(self, folder: str | os.PathLike[str] | None, limits: Limits) -> None:
        self.paths: dict[str, Path] = {}
        self.unfinished: set[Path] = set()
        self.folder = Path(os.path.abspath(os.path.expanduser(folder or _new_folder())))
        self._size_limit = limits.disk_mb * MB
        if folder:
            _check_writable(self.folder)

    async def fetch(self, worker: Worker, changed: Iterable[tuple[str, int]], *, failed: bool) -> Fetched:
        """Bring out the files with these names and sizes. `failed` is about the program that wrote them."""
        fetched, room = Fetched(), self._size_limit
        for name, size in changed:
            if not _is_safe(name):
                fetched.refused.append(name)
                continue
            room -= size
            if room < 0 or (name not in self.paths and len(self.paths) >= MOST_FILES):
                limit = f"{MOST_FILES:,} files and {self._size_limit // MB:,} MB (disk_mb)"
                fetched.problem = f"{name} and any later files were not saved: the limit is {limit}."
                break
            try:
                path = fetched.saved[name] = await self._save(worker, name, size)
            except (OSError, OrderFailed) as error:
                fetched.problem = f"{name} could not be saved: {getattr(error, 'strerror', None) or error}."
            else:
                (self.unfinished.add if failed else self.unfinished.discard)(path)
        return fetched

    async def remove_stale_logs(self, listing: Container[str]) -> None:
        """Remove the copy of each database log that is gone from the sandbox, or it would undo later changes."""
        for name in [name for name in self.paths if name not in listing and database_of(name) in self.paths]:
            self.unfinished.discard(path := self.paths.pop(name))
            with suppress(OSError):
                await in_thread(path.unlink)

    def restore(self, paths: dict[str, Path], unfinished: list[Path]) -> None:
        """Take up the files of an earlier run of the task."""
        self.paths, self.unfinished = dict(paths), set(unfinished)

    async def _save(self, worker: Worker, name: str, size: int) -> Path:
        """The disk may be slow, so it is only touched on threads."""
        draft = await in_thread(make_parent, self.folder, name) / f".toolscript-{secrets.token_hex(6)}"
        try:
            async for piece in read_file(worker, name, size):
                await in_thread(_append, draft, piece)
            return await in_thread(self._put_in_place, draft, name)
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise

    def _put_in_place(self, draft: Path, name: str) -> Path:
        _append(draft, b"")
        beside = None
        if (database := database_of(name)) and database in self.paths:
            # A log is found by its database's name, which may have been given a number here.
            beside = Path(f"{self.paths[database]}{name.removeprefix(database)}")
        path = self.paths.get(name) or beside or claim(self.folder, name)
        draft.replace(path)
        self.paths[name] = path
        return path


def database_of(name: str) -> str | None:
    """The name of the SQLite or DuckDB database that a file of this name would be the log of."""
    found = _DATABASE_LOG.fullmatch(name)
    return found[1] if found else None


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)


def make_parent(folder: Path, name: str) -> Path:
    """Make the folder that the file `name` goes in. Raises `OSError` if that would be outside `folder`."""
    parent = (folder / name).parent
    if not parent.resolve().is_relative_to(folder.resolve()):
        raise OSError("its folder is a link that leads out of the output folder")
    parent.mkdir(parents=True, exist_ok=True)
    return parent


def claim(folder: Path, name: str) -> Path:
    """Take the first name that no file has, safely also against another process."""
    for candidate in numbered(name):
        with suppress(FileExistsError):
            (folder / candidate).touch(exist_ok=False)
            break
    return folder / candidate


async def read_file(worker: Worker, name: str, size: int) -> AsyncIterator[bytes]:
    """The pieces of a file in the sandbox, `size` bytes in all."""
    for offset in range(0, size, CHUNK):
        data, wanted = await worker.order("read_file", name, offset), min(CHUNK, size - offset)
        if type(data) is not bytes:
            raise LinkBroken("a piece of a file that is not bytes")
        if len(data) < wanted:
            raise OSError("it changed while it was read")
        yield data[:wanted]


def _check_writable(folder: Path) -> None:
    """By trying it: permissions say nothing of a read-only disk, nor to root."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        with TemporaryDirectory(prefix=".toolscript-", dir=nearest) as trial:
            Path(trial, folder.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(
            f"output_dir can't be used ({reason}, in {nearest}). Give a folder that you may write to."
        ) from None


def _is_safe(name: str) -> bool:
    if len(name) > _DEPTH * _NAME_BYTES or _UNSAFE_NAME.search(name):
        return False
    parts = name.split("/")
    return len(parts) <= _DEPTH and all(len(part.encode()) <= _NAME_BYTES for part in parts)


def _new_folder() -> Path:
    return Path("toolscript-output", f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")
