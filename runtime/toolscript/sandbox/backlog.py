"""The host's memory that a program's waiting calls hold."""

from contextlib import suppress

from toolscript_guest.wire.budget import DENSEST, Budget, MessageScanner
from toolscript_guest.wire.extensions import WireValueError

CALL_BYTES = 320
"""The host's own record of one call."""


class Parcel(Budget):
    """One frame's values. They count until its last call has ended, as any one call may have them all."""

    __slots__ = ("calls", "is_large", "unweighed", "weight")

    def __init__(self, limit: int, unweighed: bytearray | None = None) -> None:
        self.limit = limit
        self.spent = self.calls = self.weight = 0
        self.is_large = unweighed is None
        self.unweighed = unweighed


class Backlog:
    """Weighing a small frame takes as long as reading it, so until `weigh` each counts as the worst it could be."""

    def __init__(self) -> None:
        self.bytes = self.large_bytes = 0
        self.unweighed: set[Parcel] = set()

    def add(self, parcel: Parcel) -> None:
        """Count a parcel whose calls have been started, unless they have all ended already."""
        if not parcel.calls:
            parcel.unweighed = None
            return
        parcel.weight = parcel.spent
        if parcel.unweighed is not None:
            parcel.weight += DENSEST * len(parcel.unweighed)
            self.unweighed.add(parcel)
        self.bytes += parcel.weight
        self.large_bytes += parcel.weight * parcel.is_large

    def release(self, parcel: Parcel) -> None:
        """One of the parcel's calls has ended."""
        parcel.calls -= 1
        if not parcel.calls and parcel.weight:
            self.bytes -= parcel.weight
            self.large_bytes -= parcel.weight * parcel.is_large
            self.unweighed.discard(parcel)
            parcel.unweighed = None

    def weigh(self) -> None:
        while self.unweighed:
            parcel = self.unweighed.pop()
            body, parcel.unweighed = parcel.unweighed, None
            assert body is not None
            budget = Budget(2 * DENSEST * len(body))
            with suppress(WireValueError):  # A frame that was salvaged keeps its first weight.
                MessageScanner(len(body), budget).scan(memoryview(body))
                saved = DENSEST * len(body) - budget.spent
                parcel.weight -= saved
                self.bytes -= saved
