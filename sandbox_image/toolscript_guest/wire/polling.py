"""Waiting on a socket for a message that is expected at once."""

import select
import socket
from time import perf_counter

_SPIN = 0.0005
_LONGEST_BACKOFF = 512


class Poller:
    """Spins for a moment before it sleeps, since waking a sleeping core costs as much as a whole call.

    After a spin that finds nothing, as with a slow tool or on a busy machine, it backs off exponentially.
    """

    def __init__(self, sock: socket.socket) -> None:
        poll = select.poll()
        poll.register(sock, select.POLLIN)
        self._poll = poll.poll
        self._backoff = self._skips_left = 0

    def wait(self, seconds: float) -> bool:
        """Whether there is something to read, within this time."""
        poll = self._poll
        if self._skips_left:
            self._skips_left -= 1
            return bool(poll(seconds * 1000))
        if poll(0):  # On a shared core the answer is often there already, which says nothing for spinning.
            return True
        give_up = perf_counter() + _SPIN
        while not poll(0):
            if perf_counter() > give_up:
                self._backoff = self._skips_left = min(2 * self._backoff + 1, _LONGEST_BACKOFF)
                return bool(poll(seconds * 1000))
        self._backoff = self._backoff * 3 // 4
        return True
