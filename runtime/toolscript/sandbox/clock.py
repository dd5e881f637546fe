"""A program's own time: all but the time that it spends waiting for the host."""

from time import perf_counter


class Clock:
    def __init__(self) -> None:
        self.began = perf_counter()
        self.waiting = False
        self.last_stretch = 1.0
        """How long the program worked before it last began to wait."""
        self._own = 0.0
        self._since = self.began

    @property
    def own(self) -> float:
        return self._own + (0.0 if self.waiting else perf_counter() - self._since)

    def set_waiting(self, waiting: bool) -> None:
        if waiting != self.waiting:
            now = perf_counter()
            if waiting:
                self.last_stretch = now - self._since
                self._own += self.last_stretch
            self.waiting, self._since = waiting, now

    def charge(self, seconds: float) -> None:
        """Count time in which calls were open, but the program was busy and not waiting for them."""
        self._own += seconds
