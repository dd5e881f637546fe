"""Connecting to a Docker or Podman engine, and turning its errors into `SandboxUnavailable`."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from toolscript.backends.supervisor import SEE_DOCTOR
from toolscript.errors import SandboxUnavailable

Api = Any
"""`docker.APIClient`. The package is imported on first use, as that takes longer than a local start."""

_ANSWER_SECONDS = 10
_WORK_SECONDS = 600  # An engine that answers may still be slow, when it unpacks an image on a busy machine.
_LIMITS = {"MemoryLimit": "memory", "CpuCfsQuota": "cpu", "PidsLimit": "pids"}
_CGROUPS_FIX = (
    "It needs the memory, cpu and pids cgroups. A rootless engine gets them only from cgroups v2, with "
    "`Delegate=cpu memory pids` in systemd's user@.service."
)


@dataclass(frozen=True, slots=True)
class Engine:
    """What sets one engine apart from another."""

    is_local: bool
    """Whether containers share this machine's kernel and sockets, as Docker Desktop's don't."""
    is_podman: bool
    default_runtime: str


def open_api() -> Api:
    """A client of the engine that the `docker` command would use. The caller closes it."""
    import docker

    try:
        api = docker.from_env(timeout=_ANSWER_SECONDS).api
    except Exception as error:
        fix = (
            "Give this user access to its socket, as a member of the `docker` group, or use a rootless engine."
            if isinstance(_first_cause(error), PermissionError)
            else "Start Docker, or point DOCKER_HOST at its socket. For Podman's, see `podman system service`."
        )
        raise SandboxUnavailable(f"No Docker engine answers ({explanation(error)}). {fix}") from error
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
        reason = explanation(error)
        fix = _CGROUPS_FIX if "cgroup" in reason else SEE_DOCTOR
        raise SandboxUnavailable(f"The Docker engine failed: {reason}. {fix}") from error


def faults() -> tuple[type[Exception], ...]:
    """What the engine, and the connection to it, can raise."""
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError

    everywhere = DockerException, HTTPError, OSError
    if sys.platform == "win32":
        import pywintypes

        return (*everywhere, pywintypes.error)  # A named pipe's errors are not `OSError`s.
    return everywhere


def explanation(error: BaseException) -> str:
    """The engine's own words, or else the first cause, without the client's wrappers."""
    cause = _first_cause(error)
    return str(getattr(cause, "explanation", None) or cause)


def _first_cause(error: BaseException) -> BaseException:
    while not getattr(error, "explanation", None) and (inner := error.__cause__ or error.__context__):
        error = inner
    return error


def inspect_engine(api: Api) -> Engine:
    """Raises `SandboxUnavailable` for an engine that is known to drop a limit, as one without cgroups does."""
    info = api.info()
    if info.get("OSType") != "linux":
        raise SandboxUnavailable("The Docker engine runs Windows containers. Switch it to Linux containers.")
    is_podman = "BuildahVersion" in info
    if is_podman:  # Its flags are false on cgroups v2, where limits hold, and true where they are ignored.
        missing = [*_LIMITS.values()] if info.get("Rootless") and info.get("CgroupVersion") == "1" else []
    else:
        missing = [controller for flag, controller in _LIMITS.items() if info.get(flag) is False]
    if missing:
        raise cannot_limit(missing)
    is_local = api.base_url == "http+docker://localhost" and info["KernelVersion"] == platform.release()
    return Engine(is_local, is_podman, info.get("DefaultRuntime") or "")


def cannot_limit(controllers: list[str]) -> SandboxUnavailable:
    """The error for an engine that lacks these cgroup controllers."""
    return SandboxUnavailable(
        f"The Docker engine can't limit a container's {', '.join(controllers)}. {_CGROUPS_FIX}"
    )
