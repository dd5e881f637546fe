"""`backend="auto"`: Docker, or the local backend where Docker can't run a sandbox."""

import logging
from collections.abc import Sequence
from functools import cache

from toolscript.backends.docker import Docker
from toolscript.backends.interface import Backend, Environment, StartedEnvironment
from toolscript.backends.local import Local
from toolscript.errors import SandboxUnavailable
from toolscript.events import Listener
from toolscript.limits import Limits


class Auto:
    """Tries Docker first. It keeps to the backend on which its first sandbox started.

    Raises `SandboxUnavailable`, with the reasons of both, if neither can run here.
    """

    def __init__(self) -> None:
        self._backend: Backend = (docker := Docker())
        self._no_docker: SandboxUnavailable | None = None
        self._has_started = False
        try:
            docker.check()
        except SandboxUnavailable as error:
            self._fall_back(error)

    @property
    def name(self) -> str:
        return self._backend.name

    def importable(self, packages: Sequence[str]) -> list[str]:
        return self._backend.importable(packages)

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Environment:
        backend = self._backend
        if self._has_started:
            return backend.start(limits, packages, emit)
        try:
            environment = StartedEnvironment(backend.start(limits, packages, emit))
        except SandboxUnavailable as error:
            if not isinstance(backend, Docker):
                raise self._neither(error) from error
            self._fall_back(error)
            return self.start(limits, packages, emit)
        self._has_started = True
        if not isinstance(backend, Docker):
            _warn_once(f"Programs run on the local backend. {self._no_docker}")
        return environment

    def _fall_back(self, no_docker: SandboxUnavailable) -> None:
        self._no_docker = no_docker
        try:
            self._backend = Local()
        except SandboxUnavailable as no_local:
            raise self._neither(no_local) from no_docker

    def _neither(self, no_local: SandboxUnavailable) -> SandboxUnavailable:
        assert self._no_docker is not None
        return type(self._no_docker)(f"No sandbox can be started. {self._no_docker} {no_local}")


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("toolscript").warning(message)
