"""Where programs run. There is no backend without a lock."""

import logging
from functools import cache

from toolscript.backends.interface import Backend, Enclosure, Exit
from toolscript.errors import SandboxUnavailable, UsageError

__all__ = ["Backend", "Enclosure", "Exit", "choose_backend"]


def choose_backend(backend: str | Backend) -> Backend:
    """The backend that a `backend=` option means. Naming one never gives another."""
    from toolscript.backends.docker import Docker
    from toolscript.backends.local import Local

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
        raise UsageError(f"backend must be 'auto', 'docker', 'local' or Docker(...), not {backend!r}.")
    return backend


def _local_instead(no_docker: SandboxUnavailable) -> Backend:
    try:
        local = choose_backend("local")
    except SandboxUnavailable as no_local:
        raise SandboxUnavailable(f"No sandbox can be started. {no_docker} {no_local}") from no_docker
    _say_local()
    return local


@cache
def _say_local() -> None:
    logging.getLogger("toolscript").warning("No Docker engine answers, so programs run on the local backend.")
