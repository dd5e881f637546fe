"""What goes into an image, and the tag that names it. Cheap enough to work out at every start."""

import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from toolscript.backends import distributions
from toolscript.backends.contents import GUEST, can_be_copied

IMAGES, BASES = "toolscript-sandbox", "toolscript-python"
DEFAULT_BASE = "python:3.13-slim"

_PACKING_CODE = (Path(__file__).with_name("archive.py"), Path(__file__).parents[1] / "contents.py")


@dataclass(frozen=True, slots=True)
class Recipe:
    """With no `requirements` for pip, `base` is to be made from this machine's Python."""

    tag: str
    base: str
    packages: tuple[str, ...]
    requirements: tuple[str, ...]
    context: dict[str, bytes]


def choose_base(base: str | None, engine_is_local: bool) -> str | None:
    """None stands for this machine's Python."""
    return base or (None if engine_is_local and can_be_copied() else DEFAULT_BASE)


def make_recipe(base: str | None, packages: Sequence[str]) -> Recipe:
    """`base` is as `choose_base` gives it."""
    requirements: tuple[str, ...] = ()
    if base:
        requirements = _requirements(packages)
        base_hash = _hash(part.encode() for part in (base, *requirements))
    else:
        base_hash = _hash(part.encode() for part in _this_python(tuple(packages)))
        base = f"{BASES}:{base_hash}"
    context = _context()
    guest_hash = _hash(part for name, data in context.items() for part in (name.encode(), data))
    return Recipe(f"{IMAGES}:{base_hash}-{guest_hash}", base, tuple(packages), requirements, context)


def _requirements(packages: Sequence[str]) -> tuple[str, ...]:
    """Our own at this machine's versions, so that both ends of the link agree; the user's as given."""
    theirs = [distributions.parse_requirement(package) for package in packages]
    ours = [*distributions.REQUIRED, *filter(distributions.is_installed, distributions.OPTIONAL)]
    named = {package.name.lower() for package in theirs}
    pinned = [f"{name}=={metadata.version(name)}" for name in ours if name.lower() not in named]
    return (*pinned, *(str(package).replace(" ", "") for package in theirs))


def _this_python(packages: tuple[str, ...]) -> Iterable[str]:
    yield sys.version
    yield _stamp(Path(sys.executable).resolve())
    yield from (path.read_text("utf-8") for path in _PACKING_CODE)
    for distribution in distributions.wanted(packages):
        yield from (distribution.name, distribution.version, distribution.record)
        if distribution.editable:
            yield from (_stamp(file) for path in distribution.paths.values() for file in _sources(path))


def _context() -> dict[str, bytes]:
    """The files of the build, laid out as in a checkout."""
    packaged = GUEST / "Dockerfile.sandbox"
    dockerfile = packaged if packaged.exists() else GUEST.parents[1] / packaged.name
    files = {
        f"sandbox_image/{path.relative_to(GUEST.parent).as_posix()}": path.read_bytes()
        for path in _sources(GUEST)
        if path != packaged
    }
    return {"Dockerfile": dockerfile.read_bytes(), **files}


def _sources(root: Path) -> list[Path]:
    files = [root] if root.is_file() else []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(files)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{path} {status.st_size} {status.st_mtime_ns}"


def _hash(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]
