"""Reaches the Docker engine."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolscript.errors import SandboxUnavailable

Api = Any
"""`docker.APIClient`. The package is imported on first use, as that takes longer than a local start."""

_FIX = "Start Docker, or set DOCKER_HOST. Run `toolscript doctor` for help."


def open_api() -> Api:
    import docker

    try:
        return docker.from_env().api
    except (docker.errors.DockerException, OSError) as error:
        raise SandboxUnavailable(f"No Docker engine answers ({error}). {_FIX}") from error


@contextmanager
def connect() -> Iterator[Api]:
    """A client of its own, so that no descriptor outlives its use."""
    with open_api() as api, as_unavailable():
        yield api


@contextmanager
def as_unavailable() -> Iterator[None]:
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        raise SandboxUnavailable(f"The Docker engine failed: {explanation(error)}") from error


def explanation(error: Exception) -> str:
    return str(getattr(error, "explanation", None) or error)


def is_local(api: Api) -> bool:
    """Whether containers run on this machine's own kernel. Docker Desktop's don't."""
    version = api.version()
    if version.get("Os") != "linux":
        raise SandboxUnavailable("The Docker engine doesn't run Linux containers. Switch it to those.")
    return bool(api.base_url == "http+docker://localhost" and version["KernelVersion"] == platform.release())
