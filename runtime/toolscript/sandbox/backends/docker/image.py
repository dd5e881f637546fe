"""Building the sandbox image from `Dockerfile.sandbox`, once, under a tag that is a hash of what goes in."""

import getpass
import hashlib
import io
import sys
import tarfile
import tempfile
import time
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from toolscript.errors import ImageBuildError
from toolscript.events import ImageBuildProgress, Listener
from toolscript.sandbox.backends.contents import GUEST
from toolscript.sandbox.backends.distributions import requirements
from toolscript.sandbox.backends.docker import engine, own_python

_DOCKERFILE = "Dockerfile.sandbox"
_FIX = (
    'Check the engine\'s free space (docker system df) and the base image, or use backend="local" on Linux.'
)
_KEEP_SECONDS = 24 * 3600


def ensure(api: Any, base: str | None, packages: tuple[str, ...], emit: Listener) -> str:
    """The image's tag. With no `base`, it stands on a copy of this machine's Python."""
    from filelock import FileLock

    arguments = {
        "BASE": base or f"toolscript-python:{own_python.fingerprint(packages)}",
        "PACKAGES": " ".join(requirements(packages)) if base else "",
    }
    with engine.failing_as(ImageBuildError, "The sandbox image could not be built", _FIX):
        tag = f"toolscript-sandbox:{_hash(_context(), arguments)}"
        if _exists(api, tag):
            return tag
        # A lock's file that another user made can't be opened, so each user has one.
        with FileLock(Path(tempfile.gettempdir(), f".toolscript-build-{_hash(_user())}")):
            if not _exists(api, tag):
                emit(ImageBuildProgress("Building the sandbox image. This happens once."))
                origin = _hash(sys.prefix, base, packages)
                if base is None and not _exists(api, arguments["BASE"]):
                    own_python.send(api, arguments["BASE"], packages, origin, emit)
                _build(api, tag, arguments, origin, emit)
                _remove_superseded(api, origin)
                emit(ImageBuildProgress(f"Built {tag}."))
    return tag


def _build(api: Any, tag: str, arguments: dict[str, str], origin: str, emit: Listener) -> None:
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for name, data in _context().items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    context.seek(0)
    needs_network = bool(arguments["PACKAGES"])
    output: deque[str] = deque(maxlen=8)
    for step in api.build(
        fileobj=context,
        custom_context=True,
        dockerfile=_DOCKERFILE,
        tag=tag,
        buildargs=arguments,
        labels={engine.LABEL: origin},
        network_mode=None if needs_network else "none",
        use_config_proxy=needs_network,
        forcerm=True,
        rm=True,
        decode=True,
    ):
        if "error" in step:
            raise ImageBuildError(
                "\n".join([f"The sandbox image could not be built: {step['error']}", *output, _FIX])
            )
        if line := step.get("stream", "").strip():
            output.append(line[-300:])
            if line.startswith(("Step ", "Collecting ")):
                emit(ImageBuildProgress(line[:60]))


@cache
def _context() -> dict[str, bytes]:
    # A wheel has the Dockerfile in the guest package, and a checkout has it at its root.
    dockerfile = next(path for folder in (GUEST, GUEST.parents[1]) if (path := folder / _DOCKERFILE).exists())
    sources = {
        f"sandbox_image/{path.relative_to(GUEST.parent).as_posix()}": path for path in GUEST.rglob("*.py")
    }
    return {name: path.read_bytes() for name, path in sorted({_DOCKERFILE: dockerfile, **sources}.items())}


def _exists(api: Any, tag: str) -> bool:
    from docker.errors import NotFound

    try:
        return bool(api.inspect_image(tag))
    except NotFound:
        return False


def _remove_superseded(api: Any, origin: str) -> None:
    """Earlier images of this same installation. The engine keeps any that a container or an image uses."""
    from docker.errors import APIError

    for found in api.images(filters={"label": f"{engine.LABEL}={origin}"}):
        if found["Created"] < time.time() - _KEEP_SECONDS:
            with suppress(APIError):
                api.remove_image(found["Id"])


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a bare user id, as in many containers
        return ""


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
