"""Where programs run: the `Docker` and `Local` backends, and the interface for writing another.

A `Backend` starts an `Environment` for each sandbox, and that runs one worker process at a time.
"""

import logging
from functools import cache

from toolscript.backends.docker import Docker
from toolscript.backends.interface import Backend, Environment, Exit, worker_arguments
from toolscript.backends.local import Local
from toolscript.errors import SandboxUnavailable, UsageError

__all__ = ["Backend", "Docker", "Environment", "Exit", "Local", "choose_backend", "worker_arguments"]


def choose_backend(backend: str | Backend) -> Backend:
    """Return the backend that a `backend=` option names. Only "auto" falls back from Docker to local.

    Raises `SandboxUnavailable` if it can't run on this machine, and `UsageError` for an unknown name.
    """
    if backend == "local":
        return Local()
    if backend == "auto":
        try:
            return choose_backend("docker")
        except SandboxUnavailable as no_docker:
            return _local_instead(no_docker)
    if backend == "docker":
        backend = Docker()
    if isinstance(backend, Docker):
        backend.check()
    if not isinstance(backend, Backend):
        raise UsageError(
            f"backend must be 'auto', 'docker', 'local', Docker(...) or a Backend, not {backend!r}."
        )
    return backend


def _local_instead(no_docker: SandboxUnavailable) -> Backend:
    try:
        local = choose_backend("local")
    except SandboxUnavailable as no_local:
        raise SandboxUnavailable(f"No sandbox can be started. {no_docker} {no_local}") from no_docker
    _warn_of_local()
    return local


@cache
def _warn_of_local() -> None:
    logging.getLogger("toolscript").warning("No Docker engine answers, so programs run on the local backend.")
