"""The Docker backend."""

from toolscript.backends.docker.backend import Docker

__all__ = ["Docker"]
