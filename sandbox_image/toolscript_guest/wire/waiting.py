"""Waiting for a message that is expected at once."""

import select
import socket
from time import perf_counter

_SPIN = 0.0005
_LONGEST_REST = 512


class Watcher:
    """Spins for a moment before it sleeps, since waking a sleeping core costs as much as a whole call.

    A spin that finds nothing, as with a slow tool or on a busy machine, is tried ever more seldom.
    """

    def __init__(self, sock: socket.socket) -> None:
        poll = select.poll()
        poll.register(sock, select.POLLIN)
        self._poll = poll.poll
        self._rest = self._resting = 0

    def wait(self, seconds: float) -> bool:
        """Whether there is something to read, within this time."""
        poll = self._poll
        if self._resting:
            self._resting -= 1
            return bool(poll(seconds * 1000))
        if poll(0):  # On a shared core the answer is often there already, which says nothing for spinning.
            return True
        give_up = perf_counter() + _SPIN
        while not poll(0):
            if perf_counter() > give_up:
                self._rest = self._resting = min(2 * self._rest + 1, _LONGEST_REST)
                return bool(poll(seconds * 1000))
        self._rest = self._rest * 3 // 4
        return True
