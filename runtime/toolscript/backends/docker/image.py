"""The sandbox image: what goes into it, its tag, building it once, and removing old ones."""

import hashlib
import io
import json
import os
import re
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from itertools import chain
from pathlib import Path

from packaging.version import Version

from toolscript.backends.distributions import Distribution, wanted
from toolscript.backends.docker import install
from toolscript.backends.docker.archive import (
    ENVIRONMENT,
    PACKAGES,
    File,
    archive,
    files_under,
    python_archive,
)
from toolscript.backends.docker.engine import Api, explanation, faults
from toolscript.backends.forks import keep_from_forks
from toolscript.backends.python_files import GUEST, can_be_copied, python_files
from toolscript.errors import ImageBuildError, UsageError
from toolscript.events import ImageBuildProgress, Listener

IMAGES, BASES = "toolscript-sandbox", "toolscript-python"
DEFAULT_BASE = "python:3.13-slim"

_PACKING_CODE = (Path(__file__).with_name("archive.py"), Path(__file__).parents[1] / "python_files.py")
_ENGINES_PREFIX = re.compile(r"^(docker\.io/library|localhost)/")  # Podman's, on the name of a local image.
_KEPT_BASES, _KEPT_FOR_EACH_BASE = 4, 3
_REPORT_EVERY = 100 << 20
_ADD_PACKAGES = f"""
USER 0
COPY added /
RUN ["python3", "-I", "/opt/toolscript/install.py", "/opt/toolscript/compiled.json", "/{PACKAGES}"]
USER 65534:65534
"""
_building = threading.Lock()


@dataclass(frozen=True, slots=True)
class Recipe:
    """How to build one image. With no `requirements` for pip, `base` is made from this machine's Python."""

    tag: str
    base: str
    packages: tuple[str, ...]
    requirements: tuple[str, ...]
    context: dict[str, bytes]
    added: tuple[Distribution, ...] = ()
    """What `packages` adds to a base that isn't made from this machine's Python."""


def choose_base(base: str | None, engine_is_local: bool) -> str | None:
    """The base image to use, or None for one made from this machine's Python."""
    return base or (None if engine_is_local and can_be_copied() else DEFAULT_BASE)


def make_recipe(base: str | None, packages: Sequence[str]) -> Recipe:
    """The recipe for a `base` from `choose_base`. It is cheap enough to work out at every start."""
    requirements: tuple[str, ...] = ()
    added: tuple[Distribution, ...] = ()
    context = _context()
    if base:
        ours = {distribution.name: _pinned(distribution) for distribution in wanted(())}
        requirements = tuple(ours.values())
        added = tuple(each for each in wanted(tuple(packages)) if each.name not in ours)
        base_hash = _hash(part.encode() for part in (base, *requirements, *_stamps(added)))
    else:
        base_hash = _hash(part.encode() for part in _this_python(tuple(packages)))
        base = f"{BASES}:{base_hash}"
    if added:
        context["Dockerfile"] += _ADD_PACKAGES.encode()
        context["added/opt/toolscript/install.py"] = Path(install.__file__).read_bytes()
    guest_hash = _hash(part for name, data in context.items() for part in (name.encode(), data))
    return Recipe(f"{IMAGES}:{base_hash}-{guest_hash}", base, tuple(packages), requirements, context, added)


def _pinned(distribution: Distribution) -> str:
    return f"{distribution.name}=={Version(distribution.version).public}"


def _added_files(added: Sequence[Distribution]) -> Iterator[File]:
    """A package of pure Python is copied from this machine. A compiled one is listed for `install.py`."""
    compiled = {}
    for distribution in added:
        if not distribution.is_compiled:
            for name, path in distribution.paths.items():
                yield from files_under(f"added/{PACKAGES}/{name}", path)
            continue
        installed = metadata.distribution(distribution.name)
        if installed.read_text("direct_url.json") and "conda" not in (installed.read_text("INSTALLER") or ""):
            raise UsageError(
                f"{distribution.name} is compiled for this machine and came from no package index, so the sandbox "
                "can't have it. Install it in an image, and pass that as Docker(base=...) in place of packages=."
            )
        compiled[_pinned(distribution)] = install.fingerprint(installed)
    if added:
        yield "added/opt/toolscript/compiled.json", json.dumps(compiled).encode(), 0


def _this_python(packages: tuple[str, ...]) -> Iterable[str]:
    """Text that changes whenever an image of this machine's Python would."""
    yield sys.version
    yield _stamp(Path(sys.executable).resolve())
    yield from (path.read_text("utf-8") for path in _PACKING_CODE)
    yield from _stamps(wanted(packages))


def _stamps(distributions: Iterable[Distribution]) -> Iterator[str]:
    for distribution in distributions:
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


def ensure_image(api: Api, recipe: Recipe, emit: Listener) -> None:
    """Build the image unless the engine has it. Raises `ImageBuildError`."""
    with _one_build_at_a_time():
        if api.images(recipe.tag, quiet=True):
            return
        emit(ImageBuildProgress(f"Building the sandbox image {recipe.tag}. This happens once."))
        try:
            if not recipe.requirements and not api.images(recipe.base, quiet=True):
                _import_python(api, recipe, emit)
            _build(api, recipe, emit)
        except faults() as error:
            raise _failure(recipe, explanation(error)) from error
        for tag in stale_tags(_tags_newest_first(api)):
            with suppress(*faults()):  # A container is using it.
                api.remove_image(tag)
                emit(ImageBuildProgress(f"Removed the old image {tag}."))
        emit(ImageBuildProgress("The sandbox image is ready."))


def stale_tags(newest_first: list[str]) -> list[str]:
    """All but the latest few, as a machine may have several environments that are each still in use."""
    images: dict[str, list[str]] = defaultdict(list)
    bases = {}
    for tag in newest_first:
        repository, _, hashes = tag.partition(":")
        group = images[hashes.partition("-")[0]]
        if repository == BASES:
            bases[hashes] = [tag]
        else:
            group.append(tag)
    stale = []
    for age, (base_hash, group) in enumerate(images.items()):
        stale += group[_KEPT_FOR_EACH_BASE:] if age < _KEPT_BASES else group + bases.get(base_hash, [])
    return stale


def _tags_newest_first(api: Api) -> list[str]:
    images = sorted(api.images(IMAGES) + api.images(BASES), key=lambda image: -image["Created"])
    tags = [_ENGINES_PREFIX.sub("", tag) for image in images for tag in image["RepoTags"] or []]
    return [tag for tag in tags if tag.partition(":")[0] in (IMAGES, BASES)]


@contextmanager
def _one_build_at_a_time() -> Iterator[None]:
    """A lock across threads and processes. It is taken on this module's file, so none is left behind."""
    if sys.platform == "win32":
        with _building:
            yield
        return
    import fcntl

    with keep_from_forks(open(__file__, "rb")) as file:
        with suppress(OSError):  # Some network file systems have no locks; two builds do no harm.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _import_python(api: Api, recipe: Recipe, emit: Listener) -> None:
    def with_progress() -> Iterator[bytes]:
        sent = 0
        for piece in python_archive(python_files(recipe.packages)):
            if (sent + len(piece)) // _REPORT_EVERY > sent // _REPORT_EVERY:
                emit(ImageBuildProgress(f"Copying this machine's Python: {(sent + len(piece)) >> 20} MB"))
            sent += len(piece)
            yield piece

    # The tag goes as a part of the name, since Podman ignores one that is given apart.
    reply = api.import_image(with_progress(), recipe.base, changes=ENVIRONMENT, stream_src=True)
    if not api.images(recipe.base, quiet=True):
        raise _failure(recipe, reply)


def _build(api: Api, recipe: Recipe, emit: Listener) -> None:
    files = ((name, data, 0) for name, data in recipe.context.items())
    context = b"".join(archive(chain(files, _added_files(recipe.added))))
    arguments = {"BASE": recipe.base, "REQUIREMENTS": " ".join(recipe.requirements)}
    log: deque[str] = deque(maxlen=6)
    layers: list[str] = []
    _keep_only_credentials_for(api, recipe)
    for entry in api.build(
        fileobj=io.BytesIO(context),
        custom_context=True,
        tag=recipe.tag,
        buildargs=arguments,
        network_mode=None if recipe.requirements else "none",
        use_config_proxy=bool(recipe.requirements),
        rm=True,
        forcerm=True,
        decode=True,
    ):
        if "error" in entry:
            _remove_layers(api, layers[1:])  # The first is the base.
            raise _failure(recipe, "\n".join([*log, entry["error"][-100:]]))
        if line := entry.get("stream", "").strip()[-300:]:
            log.append(line)
            layers += re.findall(r"^-?--> ([0-9a-f]{11,12})$", line)
            if line.startswith(("Step", "STEP", "Collecting")):
                emit(ImageBuildProgress(line[:80]))


def _keep_only_credentials_for(api: Api, recipe: Recipe) -> None:
    """A build would ask every credential helper for every registry, and fail if one of them is missing."""
    from docker import auth

    registry, credentials = auth.resolve_repository_name(recipe.base)[0], None
    if recipe.requirements:  # Else the base was made here.
        with suppress(*faults(), ValueError):  # A public base needs none, and a private one is then refused.
            credentials = api._auth_configs.resolve_authconfig(registry)
    api._auth_configs = auth.AuthConfig({"auths": {registry: credentials or {}}})


def _remove_layers(api: Api, layers: list[str]) -> None:
    """What a failed build leaves has no tag, and would keep its base on the disk for good."""
    with suppress(*faults()):  # Another image is built on this layer, and so on all before it.
        for layer in reversed(layers):
            if api.inspect_image(layer)["RepoTags"]:
                return
            api.remove_image(layer, noprune=True)


def _failure(recipe: Recipe, reason: str) -> ImageBuildError:
    fix = (
        f"The base {recipe.base} needs Python 3.11 or later as `python3`, pip, libstdc++ and a package index."
        if recipe.requirements
        else "Check that the engine can run containers and has 2 GB of disk free, or use backend='local'."
    )
    return ImageBuildError(f"The sandbox image could not be built:\n{reason}\n{fix}")
