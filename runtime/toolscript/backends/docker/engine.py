"""Connecting to the Docker engine, and turning its errors into `SandboxUnavailable`."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolscript.errors import SandboxUnavailable

Api = Any
"""`docker.APIClient`. The package is imported on first use, as that takes longer than a local start."""

_ANSWER_SECONDS = 10
_WORK_SECONDS = 600  # An engine that answers may still be slow, when it unpacks an image on a busy machine.
_LIMITS = ("MemoryLimit", "CpuCfsQuota", "PidsLimit")


def open_api() -> Api:
    """A client of the engine that the `docker` command would use. The caller closes it."""
    import docker

    try:
        api = docker.from_env(timeout=_ANSWER_SECONDS).api
    except Exception as error:
        raise SandboxUnavailable(
            f"No Docker engine answers ({explanation(error)}). Start Docker, or point DOCKER_HOST at its socket."
        ) from error
    api.timeout = _WORK_SECONDS
    return api


@contextmanager
def connect() -> Iterator[Api]:
    """A client of its own, so that no descriptor outlives its use."""
    with open_api() as api, as_unavailable():
        yield api


@contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except faults() as error:
        raise SandboxUnavailable(
            f"The Docker engine failed: {explanation(error)}. Run `toolscript doctor` for help."
        ) from error


def faults() -> tuple[type[Exception], ...]:
    """What the engine, and the connection to it, can raise."""
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError

    return DockerException, HTTPError, OSError


def explanation(error: BaseException) -> str:
    """The engine's own words, or else the first cause, without the client's wrappers."""
    while not getattr(error, "explanation", None) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(getattr(error, "explanation", None) or error)


def inspect_engine(api: Api) -> bool:
    """Whether containers share this machine's kernel and sockets, as Docker Desktop's don't.

    Raises `SandboxUnavailable` for an engine that would silently drop a limit, as one without cgroups does.
    """
    info = api.info()
    if info.get("OSType") != "linux":
        raise SandboxUnavailable("The Docker engine runs Windows containers. Switch it to Linux containers.")
    if missing := [name for name in _LIMITS if info.get(name) is False]:
        raise SandboxUnavailable(
            f"The Docker engine can't enforce {', '.join(missing)}. Give it the memory, cpu and pids cgroups."
        )
    return bool(api.base_url == "http+docker://localhost" and info["KernelVersion"] == platform.release())
