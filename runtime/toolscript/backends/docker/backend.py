"""The Docker backend: one container for each sandbox."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from toolscript.backends.distributions import notable_modules
from toolscript.backends.docker.container import FOLDER, Container, NoImage
from toolscript.backends.docker.engine import Engine, connect, inspect_engine
from toolscript.backends.docker.image import Recipe, choose_base, ensure_image, make_recipe
from toolscript.backends.interface import Environment
from toolscript.backends.supervisor import SupervisedEnvironment, settings_for
from toolscript.errors import SandboxUnavailable, UsageError
from toolscript.events import Listener
from toolscript.limits import Limits


def _ignore(_: object) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Docker:
    """Runs each sandbox in a container. Pass one as `backend=` to choose how containers are made.

    Attributes:
        runtime: Another container runtime that the engine knows, such as gVisor's "runsc".
        base: An image with Python and pip. By default, this machine's own Python if the engine can run it.
        link: How the host talks to the container. "socket" mounts a unix socket, which is faster. "stdio"
            works with every engine. "auto" uses the socket where it can.
    """

    runtime: str | None = None
    base: str | None = None
    link: Literal["auto", "socket", "stdio"] = "auto"
    name: str = field(default="docker", init=False, repr=False)
    enforces: ClassVar[str] = (
        "No network, a read-only root, a non-root user, no capabilities, no host folders or variables; "
        "the kernel limits memory, CPU, processes and disk."
    )

    def __post_init__(self) -> None:
        if self.link not in ("auto", "socket", "stdio"):
            raise UsageError(f"link must be 'auto', 'socket' or 'stdio', not {self.link!r}.")

    def check(self) -> None:
        """Raise `SandboxUnavailable` unless an engine answers that can hold the limits."""
        with connect() as api:
            inspect_engine(api)

    def importable(self, packages: Sequence[str]) -> list[str]:
        return notable_modules(packages)

    def build_image(self, packages: Sequence[str] = (), emit: Listener = _ignore) -> str:
        """Build the image unless it is there, and return its tag."""
        with connect() as api:
            recipe = make_recipe(choose_base(self.base, inspect_engine(api).is_local), packages)
            ensure_image(api, recipe, emit)
        return recipe.tag

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Environment:
        with connect() as api:
            engine = inspect_engine(api)
            recipe = make_recipe(choose_base(self.base, engine.is_local), packages)
            container = None
            with suppress(NoImage):
                container = self._run(engine, recipe, limits)
            if container is None:
                ensure_image(api, recipe, emit)
                container = self._run(engine, recipe, limits)
        return SupervisedEnvironment(container, settings_for(limits, FOLDER))

    def _run(self, engine: Engine, recipe: Recipe, limits: Limits) -> Container:
        if self.link == "auto" and engine.is_local and not self.runtime:
            try:
                return Container(engine, recipe.tag, limits, self.runtime, mount=True)
            except NoImage:
                raise
            except SandboxUnavailable:
                pass  # The engine may not see this process's files, or a security module may forbid the socket.
        return Container(engine, recipe.tag, limits, self.runtime, mount=self.link == "socket")
