"""The Docker backend: one container for each sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from toolscript.backends.distributions import notable_modules
from toolscript.backends.docker.container import FOLDER, Container, NoImage, NoSocket
from toolscript.backends.docker.engine import connect, inspect_engine
from toolscript.backends.docker.image import Recipe, choose_base, ensure_image, make_recipe
from toolscript.backends.interface import Environment
from toolscript.backends.supervisor import SupervisedEnvironment, settings_for
from toolscript.errors import UsageError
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
        with connect() as api:
            base = choose_base(self.base, inspect_engine(api))
        return notable_modules(packages, must_be_installed=base is None)

    def build_image(self, packages: Sequence[str] = (), emit: Listener = _ignore) -> str:
        """Build the image unless it is there, and return its tag."""
        with connect() as api:
            recipe = make_recipe(choose_base(self.base, inspect_engine(api)), packages)
            ensure_image(api, recipe, emit)
        return recipe.tag

    def start(self, limits: Limits, packages: Sequence[str], emit: Listener) -> Environment:
        with connect() as api:
            is_local = inspect_engine(api)
            recipe = make_recipe(choose_base(self.base, is_local), packages)
            mount = self.link == "socket" or (self.link == "auto" and not self.runtime and is_local)
            try:
                container = self._run(recipe, limits, mount)
            except NoImage:
                ensure_image(api, recipe, emit)
                container = self._run(recipe, limits, mount)
        return SupervisedEnvironment(container, settings_for(limits, FOLDER))

    def _run(self, recipe: Recipe, limits: Limits, mount: bool) -> Container:
        try:
            return Container(recipe.tag, limits, self.runtime, mount)
        except NoSocket:
            # The engine may not see this process's files, or a security module may forbid the socket.
            if self.link == "socket":
                raise
            return Container(recipe.tag, limits, self.runtime, mount=False)
