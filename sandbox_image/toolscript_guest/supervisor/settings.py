"""What the host tells the supervisor."""

from typing import NamedTuple


class Settings(NamedTuple):
    """Sizes are in bytes. A worker locks itself when `links` is given; else the container is the lock."""

    folder: str
    memory: int
    disk: int
    cpus: int
    threads: int
    links: dict[str, str] | None = None
    """All that a locked worker may import: a name under `library`, and the host's file or folder."""
    readable: tuple[str, ...] = ()
    """What else it may read: shared libraries and data."""

    @property
    def work(self) -> str:
        return f"{self.folder}/work"

    @property
    def scratch(self) -> str:
        return f"{self.folder}/scratch"

    @property
    def library(self) -> str:
        return f"{self.folder}/library"
