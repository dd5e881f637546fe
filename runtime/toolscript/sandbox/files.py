"""Input files, on their way into the sandbox. Originals are only ever read."""

import io
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path, PosixPath, PurePosixPath, WindowsPath
from typing import IO, Any

from toolscript.blocking import in_thread
from toolscript.errors import InputFileError
from toolscript.limits import MB, Limits
from toolscript.sandbox.worker import OrderFailed, Worker
from toolscript_guest.workspace import CHUNK, MOST_FILES

StrPath = str | os.PathLike[str]
Files = Iterable[StrPath] | StrPath | Mapping[str, bytes | IO[bytes]]


class _TemporaryFile(PosixPath if os.name == "posix" else WindowsPath):  # type: ignore[misc]
    """The path of an input that was given in memory. Its file lasts as long as this object."""


def check_inputs(files: Files) -> list[Path]:
    """The paths of the files and folders, each once. Raises `InputFileError` for one that can't be read."""
    if isinstance(files, Mapping):
        return [_write_to_disk(name, content) for name, content in files.items()]
    given = [files] if isinstance(files, str | os.PathLike) else list(files)
    for item in given:
        if not isinstance(item, str | os.PathLike):
            raise InputFileError(
                f"files takes paths, not a {type(item).__name__}. Give data in memory a name: {{'a.csv': data}}."
            )
    paths = list(dict.fromkeys(map(_absolute, given)))
    for path in paths:
        if not os.path.exists(path):
            raise InputFileError(f"The input file {path} does not exist. Check the path.")
        if not (path.is_file() or path.is_dir()) or not os.access(path, os.R_OK):
            raise InputFileError(f"The input {path} can't be read. Give a regular file that you may read.")
    return paths


def _absolute(path: StrPath) -> Path:
    return path if isinstance(path, _TemporaryFile) else Path(os.path.abspath(os.path.expanduser(path)))


def _write_to_disk(name: object, content: Any) -> Path:
    if not isinstance(name, str) or name in ("", ".", "..") or any(each in name for each in "/\\\0"):
        raise InputFileError(f"A file from memory needs a plain name, such as 'a.csv', not {name!r:.80}.")
    is_bytes = isinstance(content, bytes | bytearray | memoryview)
    if not is_bytes and not (hasattr(content, "read") and isinstance(content.read(0), bytes)):
        raise InputFileError(
            f"{name} must be bytes or a file opened with 'rb', not {type(content).__name__}."
        )
    if not is_bytes and getattr(content, "seekable", bool)():
        content.seek(0)  # The same call may be made again, to resume a task.
    folder = tempfile.mkdtemp(prefix="toolscript-input-")
    path: Path = _TemporaryFile(folder, name)
    weakref.finalize(path, _remove_own, folder, os.getpid())
    try:
        with path.open("wb") as file:
            shutil.copyfileobj(io.BytesIO(content) if is_bytes else content, file)
    except OSError as error:
        raise InputFileError(f"{name} could not be stored: {error.strerror}.") from error
    return path


def _remove_own(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)


def name_inputs(paths: list[Path], named: dict[str, Path], taken: Container[str]) -> dict[str, Path]:
    """Each file under its name in the sandbox. A name in use by another file gets a number."""
    known = {path: name for name, path in named.items()}
    inputs: dict[str, Path] = {}
    for wanted, path in itertools.chain.from_iterable(map(_files_of, paths)):
        free = (name for name in numbered(wanted) if not (name in inputs or name in named or name in taken))
        inputs[known.get(path) or next(free)] = path
    return inputs


def check_size(inputs: dict[str, Path], limits: Limits) -> None:
    if len(inputs) > MOST_FILES // 2:
        raise InputFileError(
            f"One sandbox takes {MOST_FILES // 2:,} input files. Split the job with run_batch."
        )
    size = sum(path.stat().st_size for path in inputs.values() if path.exists())
    if size > limits.disk_mb * MB:
        raise InputFileError(
            f"The input files take {size / MB:,.0f} MB, and the sandbox's disk has {limits.disk_mb:,} MB. "
            "Raise Limits.disk_mb."
        )


async def send_file(worker: Worker, name: str, path: Path) -> None:
    """Copy one file in, a chunk at a time."""
    try:
        with path.open("rb") as file:
            offset = 0
            while (data := await in_thread(file.read, CHUNK)) or not offset:
                await worker.order("write_file", name, offset, data)
                offset += CHUNK
    except (OSError, OrderFailed) as error:
        raise InputFileError(f"{path} could not be copied into the sandbox: {error}") from error


def numbered(name: str) -> Iterator[str]:
    """`a.csv`, `a-2.csv`, `a-3.csv` and so on."""
    yield name
    path = PurePosixPath(name)
    for number in itertools.count(2):
        yield str(path.with_stem(f"{path.stem}-{number}"))


def _files_of(path: Path) -> Iterator[tuple[str, Path]]:
    """A file, or a folder's files, without the hidden ones (`.env`, `.git`) and links, which may lead out."""
    if not path.is_dir():
        yield path.name, path
        return
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if file.is_file() and not file.is_symlink():
                yield file.relative_to(path.parent).as_posix(), file
