"""The Docker backend."""

from toolscript.sandbox.backends.docker.backend import Docker

__all__ = ["Docker"]
