"""Builds a sandbox image once, and removes the oldest."""

import io
import re
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from toolscript.backends.contents import contents
from toolscript.backends.docker.archive import ENVIRONMENT, archive, python_archive
from toolscript.backends.docker.engine import Api, explanation, faults
from toolscript.backends.docker.recipe import BASES, IMAGES, Recipe
from toolscript.errors import ImageBuildError
from toolscript.events import ImageBuildProgress, Listener

_KEPT_BASES, _KEPT_FOR_EACH_BASE = 4, 3
_REPORT_EVERY = 100 << 20
_building = threading.Lock()


def ensure_image(api: Api, recipe: Recipe, emit: Listener) -> None:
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
    for place, (base_hash, group) in enumerate(images.items()):
        stale += group[_KEPT_FOR_EACH_BASE:] if place < _KEPT_BASES else group + bases.get(base_hash, [])
    return stale


def _tags_newest_first(api: Api) -> list[str]:
    images = sorted(api.images(IMAGES) + api.images(BASES), key=lambda image: -image["Created"])
    tags = [tag for image in images for tag in image["RepoTags"] or []]
    return [tag for tag in tags if tag.partition(":")[0] in (IMAGES, BASES)]


@contextmanager
def _one_build_at_a_time() -> Iterator[None]:
    """Other processes lock this same module, so there is no lock file to place, share or leave behind."""
    with _building, open(__file__, "rb") as file:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks; two builds do no harm.
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _import_python(api: Api, recipe: Recipe, emit: Listener) -> None:
    def with_progress() -> Iterator[bytes]:
        sent = 0
        for piece in python_archive(contents(recipe.packages)):
            if (sent + len(piece)) // _REPORT_EVERY > sent // _REPORT_EVERY:
                emit(ImageBuildProgress(f"Copying this machine's Python: {(sent + len(piece)) >> 20} MB"))
            sent += len(piece)
            yield piece

    repository, tag = recipe.base.split(":")
    reply = api.import_image(with_progress(), repository, tag, changes=ENVIRONMENT, stream_src=True)
    if not api.images(recipe.base, quiet=True):
        raise _failure(recipe, reply)


def _build(api: Api, recipe: Recipe, emit: Listener) -> None:
    context = b"".join(archive((name, data, 0) for name, data in recipe.context.items()))
    arguments = {"BASE": recipe.base, "REQUIREMENTS": " ".join(recipe.requirements)}
    log: deque[str] = deque(maxlen=6)
    layers: list[str] = []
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
            layers += re.findall(r"^---> ([0-9a-f]{12})$", line)
            if line.startswith(("Step", "Collecting")):
                emit(ImageBuildProgress(line[:80]))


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
        else "Check that the engine has 2 GB of disk free, or use backend='local'."
    )
    return ImageBuildError(f"The sandbox image could not be built:\n{reason}\n{fix}")
