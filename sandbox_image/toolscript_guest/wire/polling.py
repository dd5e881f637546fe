"""Waiting on a descriptor for a message that is expected at once."""

import os
import select
from time import perf_counter

_SPIN = 0.0005
_LONGEST_BACKOFF = 512
_BEFORE_YIELDING = 0.0001
_YIELDS_AGAIN_AFTER = 2.0


class Poller:
    """Spins for a moment before it sleeps, since waking a sleeping core costs as much as a whole call.

    After a spin that finds nothing, as with a slow tool or on a busy machine, it backs off exponentially. With
    `yields`, a long spin offers its core to other threads, as the one that answers may be waiting for it.
    """

    def __init__(self, descriptor: int, *, yields: bool = False) -> None:
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        self._poll = poll.poll
        self._backoff = self._skips_left = 0
        self._yields_from = 0.0 if yields else float("inf")

    def wait(self, seconds: float) -> bool:
        """Whether there is something to read, within this time."""
        poll = self._poll
        if self._skips_left:
            self._skips_left -= 1
            return bool(poll(seconds * 1000))
        if poll(0):  # On a shared core the answer is often there already, which says nothing for spinning.
            return True
        began = perf_counter()
        while not poll(0):
            if (now := perf_counter()) > began + _SPIN:
                self._backoff = self._skips_left = min(2 * self._backoff + 1, _LONGEST_BACKOFF)
                return bool(poll(seconds * 1000))
            if now > began + _BEFORE_YIELDING and now > self._yields_from:
                os.sched_yield()
                if perf_counter() > now + 2 * _SPIN:  # Other work took the core, and would again.
                    self._yields_from = now + _YIELDS_AGAIN_AFTER
        self._backoff = self._backoff * 3 // 4
        return True
