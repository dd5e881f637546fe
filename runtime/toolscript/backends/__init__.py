"""Where programs run: the `Docker` and `Local` backends, and the interface for writing another.

A `Backend` starts an `Environment` for each sandbox, and that runs one worker process at a time.
"""

from toolscript.backends.auto import Auto
from toolscript.backends.docker import Docker
from toolscript.backends.interface import Backend, Environment, Exit, worker_arguments
from toolscript.backends.local import Local
from toolscript.errors import UsageError

__all__ = ["Backend", "Docker", "Environment", "Exit", "Local", "choose_backend", "worker_arguments"]


def choose_backend(backend: str | Backend) -> Backend:
    """Return the backend that a `backend=` option names. Only "auto" falls back from Docker to local.

    Raises `SandboxUnavailable` if it can't run on this machine, and `UsageError` for an unknown name.
    """
    if backend == "local":
        return Local()
    if backend == "auto":
        return Auto()
    if backend == "docker":
        backend = Docker()
    if isinstance(backend, Docker):
        backend.check()
    if not isinstance(backend, Backend):
        raise UsageError(
            f"backend must be 'auto', 'docker', 'local', Docker(...) or a Backend, not {backend!r}."
        )
    return backend
