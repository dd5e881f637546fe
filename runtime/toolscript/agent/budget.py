"""Money that one task, or several, may spend."""

import threading


class Budget:
    """US dollars. As `max_cost` it is shared by all the tasks that get it; a number holds for each task."""

    def __init__(self, limit: float, spent: float = 0) -> None:
        self.limit = limit
        self.spent = spent
        self._lock = threading.Lock()

    def spend(self, cost: float) -> None:
        with self._lock:
            self.spent += cost

    def used_up(self) -> bool:
        return self.spent >= self.limit
