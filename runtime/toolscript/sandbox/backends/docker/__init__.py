"""The Docker backend: a locked container for each sandbox."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from toolscript.errors import SandboxUnavailable, UsageError
from toolscript.events import Listener
from toolscript.sandbox.backends.contents import can_be_copied
from toolscript.sandbox.backends.distributions import notable_modules
from toolscript.sandbox.backends.docker import engine, image
from toolscript.sandbox.backends.docker.container import FOLDER, Container
from toolscript.sandbox.backends.interface import Enclosure
from toolscript.sandbox.backends.supervised import Supervised, settings_for
from toolscript.sandbox.limits import Limits

_DEFAULT_BASE = "python:3.13-slim"


@dataclass(frozen=True, slots=True, kw_only=True)
class Docker:
    """Options of the Docker backend, to pass as `backend=`."""

    runtime: str | None = None
    """Another container runtime, such as gVisor's "runsc"."""
    base: str | None = None
    """An image with Python and pip to build on, in place of a copy of this machine's Python."""
    link: Literal["auto", "socket", "stdio"] = "auto"
    """A mounted unix socket is faster. Attached stdio also works with Docker Desktop and remote engines."""

    name: ClassVar[str] = "docker"
    enforces: ClassVar[str] = (
        "No network, a read-only root, a non-root user, no capabilities, no host folders or variables; "
        "the kernel limits memory, CPU, processes and disk."
    )

    def __post_init__(self) -> None:
        if self.link not in ("auto", "socket", "stdio"):
            raise UsageError(f'link must be "auto", "socket" or "stdio", not {self.link!r}.')

    def check(self) -> None:
        """Raise `SandboxUnavailable` unless an engine answers that can lock a sandbox."""
        with closing(engine.connect()) as api:
            engine.facts(api)

    def build_image(self, packages: Sequence[str] = (), emit: Listener = lambda event: None) -> str:
        """The image's tag. It is built if the engine lacks it. Raises `ImageBuildError`."""
        with closing(engine.connect()) as api:
            return image.ensure(api, self._base(api), tuple(packages), emit)

    def importable(self, packages: Sequence[str]) -> list[str]:
        return notable_modules(packages, must_be_installed=self.base is None and can_be_copied())

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Enclosure:
        settings = settings_for(limits, FOLDER)
        with closing(engine.connect()) as api:
            tag = image.ensure(api, self._base(api), tuple(packages), emit)
            may_mount = self.link == "auto" and self.runtime is None and engine.shares_our_kernel(api)
        if may_mount or self.link == "socket":
            try:
                return Supervised(Container(tag, settings, limits.cpus, self.runtime, mount=True), settings)
            except SandboxUnavailable as error:
                if not may_mount:
                    raise
                logging.getLogger("toolscript").info(
                    "The engine can't mount our socket, so stdio it is: %s", error
                )
        return Supervised(Container(tag, settings, limits.cpus, self.runtime, mount=False), settings)

    def _base(self, api: Any) -> str | None:
        """None means this machine's own Python."""
        return self.base or (None if can_be_copied() and engine.is_local(api) else _DEFAULT_BASE)
