"""Input files, on their way into the sandbox. Originals are only ever read."""

import itertools
import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path, PurePosixPath

from toolscript.blocking import in_thread
from toolscript.errors import InputFileError
from toolscript.limits import MB, Limits
from toolscript.sandbox.worker import OrderFailed, Worker
from toolscript_guest.workspace import CHUNK, MOST_FILES

StrPath = str | os.PathLike[str]
Files = Iterable[StrPath] | StrPath


def check_inputs(files: Files) -> list[Path]:
    """The paths of the files and folders, each once. Raises `InputFileError` for one that can't be read."""
    given = [files] if isinstance(files, str | os.PathLike) else list(files)
    for item in given:
        if not isinstance(item, str | os.PathLike):
            raise InputFileError(f"files takes paths, not a {type(item).__name__}. Save it to a file first.")
    paths = list(dict.fromkeys(Path(os.path.abspath(os.path.expanduser(item))) for item in given))
    for path in paths:
        if not os.path.exists(path):
            raise InputFileError(f"The input file {path} does not exist. Check the path.")
        if not (path.is_file() or path.is_dir()) or not os.access(path, os.R_OK):
            raise InputFileError(f"The input {path} can't be read. Give a regular file that you may read.")
    return paths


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
