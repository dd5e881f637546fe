"""Reaching the Docker engine, and what it can do."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toolscript.errors import SandboxUnavailable

LABEL = "toolscript"

_LIMITS = ("MemoryLimit", "CpuCfsQuota", "PidsLimit")
_facts: dict[str, dict[str, Any]] = {}


def connect() -> Any:
    """The low-level client of the engine that the `docker` command would use. The caller closes it."""
    import docker

    try:
        api = docker.from_env(timeout=10).api
    except Exception as error:
        raise SandboxUnavailable(
            f"No Docker engine answers ({_innermost(error)}). Start Docker, or point DOCKER_HOST at its socket."
        ) from error
    api.timeout = 300  # an engine that answers may still be slow when the machine is busy
    return api


def facts(api: Any) -> dict[str, Any]:
    """`docker info`. Raises if the engine would silently drop a limit, as it does without cgroups."""
    address = os.environ.get("DOCKER_HOST", "") + api.base_url
    if address not in _facts:
        with failing_as(SandboxUnavailable, "The Docker engine can't be asked about itself"):
            _facts[address] = api.info()
    info = _facts[address]
    if info.get("OSType") != "linux":
        raise SandboxUnavailable("The Docker engine runs Windows containers. Switch it to Linux containers.")
    if missing := [name for name in _LIMITS if info.get(name) is False]:
        raise SandboxUnavailable(
            f"The Docker engine can't enforce {', '.join(missing)}. Give it the memory, cpu and pids cgroups."
        )
    return info


def is_local(api: Any) -> bool:
    return bool(api.base_url == "http+docker://localhost")


def shares_our_kernel(api: Any) -> bool:
    """False for Docker Desktop and the like, whose engine is in a virtual machine."""
    return is_local(api) and facts(api).get("KernelVersion") == platform.release()


@contextmanager
def failing_as(
    kind: type[SandboxUnavailable], what: str, fix: str = "Run: toolscript doctor"
) -> Iterator[None]:
    """Turn the faults of the engine and of the connection to it into one error."""
    from docker.errors import DockerException
    from urllib3.exceptions import HTTPError

    try:
        yield
    except (DockerException, HTTPError, OSError) as error:
        cause = getattr(error, "explanation", None) or _innermost(error)
        raise kind(f"{what}: {cause}. {fix}") from error


def _innermost(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return str(error) or type(error).__name__
