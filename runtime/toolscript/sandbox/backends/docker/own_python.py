"""This machine's own Python as a base image: the allow-listed files, sent to the engine as a tar."""

import hashlib
import json
import os
import sys
import sysconfig
import tarfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from toolscript.errors import ImageBuildError
from toolscript.events import ImageBuildProgress, Listener
from toolscript.sandbox.backends.contents import contents, write_bytecode
from toolscript.sandbox.backends.distributions import wanted
from toolscript.sandbox.backends.docker import engine
from toolscript.sandbox.limits import MB

_PREFIX = "usr/local"
_PACKAGES = "opt/toolscript/packages"
_SETTINGS = [f"ENV PATH=/{_PREFIX}/bin", f"ENV LD_LIBRARY_PATH=/{_PREFIX}/lib"]
_LEFT_OUT = (".pth", ".opt-1.pyc", ".opt-2.pyc", "/direct_url.json", "/pandas/tests", "/.git", "/.env")
_PROGRESS_STEP = 100 * MB


@cache
def fingerprint(packages: tuple[str, ...]) -> str:
    """The same for equal installations. A record of files stands for their content, where there is one."""
    files = contents(packages)
    stamped = [files.interpreter, *files.libraries.values()]
    parts: list[object] = [sys.version, Path(__file__).read_bytes()]
    for distribution in wanted(packages):
        record = [line for line in distribution.record.splitlines() if not line.startswith("..")]
        parts += [distribution.name, distribution.version, record]
        if distribution.editable:
            tree = (file for path in distribution.paths.values() for _, file in _walk("", path))
            stamped += [file for file in tree if file.suffix != ".pyc"]
    parts += [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in stamped]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def send(api: Any, tag: str, packages: tuple[str, ...], origin: str, emit: Listener) -> None:
    write_bytecode()
    files = {name: file for root, path in _layout(packages).items() for name, file in _walk(root, path)}
    repository, _, version = tag.partition(":")
    changes = [*_SETTINGS, f"LABEL {engine.LABEL}={origin}"]
    answer = api.import_image_from_data(_tar(files, emit), repository, version, changes)
    for line in answer.splitlines():
        if error := json.loads(line).get("error"):
            raise ImageBuildError(f"The engine refused this Python's files: {error}. Check: docker system df")


def _layout(packages: tuple[str, ...]) -> dict[str, Path]:
    """Where each file or folder goes in the image."""
    files = contents(packages)
    stdlib = f"{_PREFIX}/{sys.platlibdir}/{Path(sysconfig.get_path('stdlib')).name}"
    layout = {f"{_PREFIX}/bin/python3": files.interpreter}
    layout |= {f"{stdlib}/{name}": path for name, path in files.stdlib.items()}
    layout |= {f"{_PACKAGES}/{name}": path for name, path in files.packages.items()}
    layout |= {f"{_PREFIX}/lib/{os.path.basename(name)}": path for name, path in files.libraries.items()}
    layout |= {os.path.normpath(name)[1:]: path for name, path in files.libraries.items() if name[0] == "/"}
    return layout | {str(path)[1:]: path for path in files.data}


def _walk(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """Links are followed, except those to a folder inside a tree, which may be a loop."""
    if f"/{name}".endswith(_LEFT_OUT):
        return
    if path.is_file():
        yield name, path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            if not (child.is_symlink() and child.is_dir()):
                yield from _walk(f"{name}/{child.name}", child)


def _tar(files: dict[str, Path], emit: Listener) -> Iterator[bytes]:
    """Streamed, with the files' own times, which their bytecode is checked against."""
    total, sent = sum(path.stat().st_size for path in files.values()), 0
    for folder in sorted({str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}):
        yield _header(folder, tarfile.DIRTYPE, 0, 0)
    for name, path in files.items():
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            yield _header(name, tarfile.REGTYPE, status.st_size, int(status.st_mtime))
            while data := file.read(4 * MB):
                yield data
        yield bytes(-status.st_size % tarfile.BLOCKSIZE)
        if sent // _PROGRESS_STEP != (sent := sent + status.st_size) // _PROGRESS_STEP:
            emit(ImageBuildProgress(f"Copying Python and its packages: {sent // MB} of {total // MB} MB"))
    yield bytes(2 * tarfile.BLOCKSIZE)


def _header(name: str, kind: bytes, size: int, changed: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.size, member.mtime, member.mode = kind, size, changed, 0o755
    return member.tobuf()
