"""The files of this machine's Python that a sandbox gets: copied into the image, or allowed by Landlock."""

import mimetypes
import os
import re
import subprocess
import sys
import sysconfig
import zoneinfo
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import toolscript_guest
from toolscript.backends.distributions import wanted
from toolscript.errors import SandboxUnavailable
from toolscript.events import ImageBuildProgress, Listener

GUEST = Path(toolscript_guest.__file__).resolve().parent

_NOT_STDLIB = re.compile(
    r"(site|dist)-packages|config-.*|sitecustomize\.py|test|idlelib|ensurepip|tkinter|turtledemo|lib-dynload"
)
_UNWANTED_EXTENSIONS = ("_tkinter*", "_test*", "_xxtest*", "xx*")
_DATA = (*zoneinfo.TZPATH, *mimetypes.knownfiles)
_LOADED_LATE = "libgcc_s.so.1"  # The C library opens it when a thread is made to exit.
_PRELOADS_PER_RUN = 500
_COMPILED_AHEAD = (
    *("toolscript_guest.worker", "pandas", "openpyxl", "xlsxwriter", "chardet", "xlrd"),
    *("polars", "duckdb", "pyarrow", "matplotlib"),
)


@dataclass(frozen=True, slots=True)
class PythonFiles:
    """Each mapping goes from a name in the sandbox to a file or folder of the host."""

    interpreter: Path
    stdlib: dict[str, Path]
    packages: dict[str, Path]
    libraries: dict[str, Path]
    """By the name that the loader asks for. The loader's own name is an absolute path."""
    data: list[Path]


def can_be_copied() -> bool:
    """Whether this Python's shared libraries can be listed, which takes the GNU C library."""
    if sys.platform != "linux":
        return False
    try:
        return bool(os.confstr("CS_GNU_LIBC_VERSION"))
    except (OSError, ValueError):
        return False


@cache
def python_files(packages: tuple[str, ...]) -> PythonFiles:
    interpreter = Path(sys.executable).resolve()
    distributions = wanted(packages)
    stdlib = _stdlib()
    installed = {name: path for distribution in distributions for name, path in distribution.paths.items()}
    extensions = [path for name, path in stdlib.items() if name.endswith(".so")]
    extensions += [path for distribution in distributions for path in distribution.extensions]
    own = tuple(f"{path.resolve()}/" for path in installed.values())
    libraries = {
        name: path for name, path in _linked(interpreter, extensions) if not f"{path}/".startswith(own)
    }
    return PythonFiles(
        interpreter, stdlib, installed, libraries, [Path(p) for p in _DATA if os.path.exists(p)]
    )


def write_bytecode(emit: Listener) -> None:
    """A sandbox can't write bytecode, and some installers leave none: each import would take five times longer."""
    specs = filter(None, map(find_spec, _COMPILED_AHEAD))
    missing = [s.name for s in specs if s.origin and s.cached and _can_cache(s.origin, s.cached)]
    if missing:
        emit(ImageBuildProgress("Compiling the sandbox's packages. This happens once."))
        script = (
            f"import compileall; compileall.compile_dir({str(GUEST)!r}, quiet=2); import {', '.join(missing)}"
        )
        subprocess.run([sys.executable, "-I", "-c", script], capture_output=True, check=False)


def _can_cache(source: str, bytecode: str) -> bool:
    return not os.path.exists(bytecode) and os.access(os.path.dirname(source), os.W_OK)


def loader_environment() -> dict[str, str]:
    """Some builds of Python can't start without this."""
    return {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}


def _stdlib() -> dict[str, Path]:
    folder = Path(sysconfig.get_path("stdlib"))
    paths = {path.name: path for path in folder.iterdir() if not _NOT_STDLIB.fullmatch(path.name)}
    for extensions in (Path(entry) for entry in sys.path if entry.endswith("lib-dynload")):
        for path in extensions.glob("*.so"):
            if not any(fnmatch(path.name, pattern) for pattern in _UNWANTED_EXTENSIONS):
                paths[f"lib-dynload/{path.name}"] = path
    return paths


def _linked(interpreter: Path, extensions: list[Path]) -> Iterator[tuple[str, Path]]:
    """Ask the loader about hundreds of files in one run, which takes a hundredth of `ldd`'s time."""
    # The loader splits its list at spaces, so names are relative to a folder whose own path may have some.
    groups = defaultdict(list)
    for path in extensions:
        cut = max((i for i, part in enumerate(path.parent.parts) if re.search("[ :]", part)), default=0) + 1
        groups[Path(*path.parts[:cut])].append(f"./{Path(*path.parts[cut:])}")
    for folder, names in groups.items():
        remaining = iter(names)
        while batch := list(islice(remaining, _PRELOADS_PER_RUN)):
            for name, found in _trace(interpreter, folder, [_LOADED_LATE, *batch]):
                if name or found.startswith("/"):
                    yield name or found, (folder / found).resolve()


def _trace(interpreter: Path, folder: Path, preloads: list[str]) -> list[tuple[str, str]]:
    variables = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": " ".join(preloads), **loader_environment()}
    run = subprocess.run([interpreter, "-V"], env=variables, cwd=folder, capture_output=True, check=False)
    if run.returncode:
        raise SandboxUnavailable(f"This Python's libraries can't be listed: {os.fsdecode(run.stderr)[-500:]}")
    return re.findall(r"^\t(?:(\S+) => )?(.+) \(0x\w+\)$", os.fsdecode(run.stdout), re.MULTILINE)
