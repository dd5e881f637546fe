"""Packs this machine's Python as the root folder of an image, as a stream that touches no disk."""

import importlib.util
import marshal
import os
import struct
import sys
import tarfile
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from toolscript.backends.python_files import PythonFiles

ENVIRONMENT = ["ENV PATH=/usr/local/bin", "ENV LD_LIBRARY_PATH=/usr/local/lib"]

_STDLIB = f"usr/local/{sys.platlibdir}/{Path(os.__file__).parent.name}"
PACKAGES = "opt/toolscript/packages"
_LEFT_OUT = ("/__pycache__", "/.git", "/.env", "/pandas/tests", "/pyarrow/tests", "/pyarrow/include")
_PIECE = 1 << 20

File = tuple[str, bytes, int]
"""A name in the archive, the content, and the time of the last change."""


def python_archive(python: PythonFiles) -> Iterator[bytes]:
    roots = {"usr/local/bin/python3": python.interpreter}
    roots |= {f"{_STDLIB}/{name}": path for name, path in python.stdlib.items()}
    roots |= {f"{PACKAGES}/{name}": path for name, path in python.packages.items()}
    roots |= {os.path.join("/usr/local/lib", name)[1:]: path for name, path in python.libraries.items()}
    roots |= {str(path)[1:]: path for path in python.data}
    return archive(file for name, path in roots.items() for file in files_under(name, path))


def archive(files: Iterable[File]) -> Iterator[bytes]:
    """A tar in which all belongs to root, and all may read."""
    folders: set[Path] = {Path()}
    pending = bytearray()
    for name, data, changed in files:
        for folder in reversed(Path(name).parents):
            if folder not in folders:
                folders.add(folder)
                pending += _header(folder.as_posix(), tarfile.DIRTYPE, 0, 0)
        pending += _header(name, tarfile.REGTYPE, len(data), changed)
        pending += data
        pending += bytes(-len(data) % tarfile.BLOCKSIZE)
        if len(pending) >= _PIECE:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)


def _header(name: str, kind: bytes, size: int, changed: int) -> bytes:
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mtime = kind, size, changed
    info.mode = 0o1777 if name == "tmp" else 0o755  # The sandbox's own folder takes its mount point's mode.
    return info.tobuf()


def files_under(name: str, path: Path) -> Iterator[File]:
    """The host's file or folder `path`, with its bytecode, to be packed as `name`."""
    if f"/{name}".endswith(_LEFT_OUT):
        return
    if path.is_dir():
        for child in path.iterdir():
            if not (child.is_symlink() and child.is_dir()):  # It may lead in a circle.
                yield from files_under(f"{name}/{child.name}", child)
    elif path.is_file():
        data, changed = path.read_bytes(), int(path.stat().st_mtime)
        yield name, data, changed
        if name.endswith(".py") and (bytecode := _bytecode(name, path, data, changed)):
            yield _cache_name(name), bytecode, changed


def _bytecode(name: str, path: Path, source: bytes, changed: int) -> bytes | None:
    """The root is read-only, so a module without this would be compiled at every start."""
    header = importlib.util.MAGIC_NUMBER + struct.pack("<3I", 0, changed & 0xFFFFFFFF, len(source))
    cached = Path(_cache_name(str(path)))
    if cached.is_file() and (data := cached.read_bytes()).startswith(header):
        return data
    try:
        with warnings.catch_warnings(action="ignore"):
            return header + marshal.dumps(compile(source, f"/{name}", "exec", dont_inherit=True, optimize=0))
    except (SyntaxError, ValueError):
        return None


def _cache_name(source: str) -> str:
    folder, name = os.path.split(source.removesuffix(".py"))
    return f"{folder}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc"
