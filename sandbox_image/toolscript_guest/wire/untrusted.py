"""Decoding what a hostile sandbox may have written, in bounded time and memory."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from math import log10
from operator import eq
from time import thread_time
from typing import Any

from toolscript_guest.wire.budget import ENTRY, OBJECT, SLOT, TEXT, WIDEST_ROW, Budget
from toolscript_guest.wire.decoding import Decoder
from toolscript_guest.wire.extensions import Bytes, Container, Scalar, WireValueError
from toolscript_guest.wire.frames import SHARED_FRAME

MAX_LENGTH = 10_000_000
"""Items in one list, set or dict."""
MAX_DIGITS = 40_000
"""Of an int or a Decimal, written out in full: `int(Decimal("1e999999999"))` would stall the host."""
MAX_COLUMNS = 20_000
"""In all of a message's DataFrames."""
MAX_SECONDS = 20
SECONDS, SECONDS_PER_BYTE = 3, 1e-6
"""Processor time for one message, up to `MAX_SECONDS`."""
MAX_EQUAL_HASHES = 64
HASHING_SECONDS, HASHING_SECONDS_PER_KEY = 0.5, 2e-6
"""Processor time for filling sets and dicts."""

# The hashes of these are salted, so nobody can choose keys that collide.
SALTED = frozenset({str, bytes})
QUICK_TO_COMPARE = SALTED | {int, float, bool, date, type(None)}
STEPS_PER_CLOCK_READING = 1024
COLUMN_BYTES = 2048
COLLIDING = "The keys of a dict or set collide in its hash table. Send them as a list, or as text."


class UntrustedDecoder(Decoder):
    """Decodes one message that a `MessageScanner` has passed, and charges `budget` for what a scan can't see."""

    def __init__(self, size: int, budget: Budget) -> None:
        self.budget = budget
        self.deadline = thread_time() + min(MAX_SECONDS, SECONDS + SECONDS_PER_BYTE * size)
        self.hashing_left = HASHING_SECONDS
        self.steps = self.columns = self.open_tags = 0
        self.shared_keys: set[str] = set()

    def decode(self, data: Bytes) -> Any:
        lengths = {"max_array_len": MAX_LENGTH, "max_map_len": MAX_LENGTH}
        spent, read_row = self.budget.spent, self.read_row if len(data) > SHARED_FRAME else None
        try:
            value = self.unpack(data, strict_map_key=True, object_hook=read_row, **lengths)
        except (WireValueError, UnicodeError):
            raise
        except ValueError:
            # Probably a key that isn't text. Looking at every dict's keys is too slow to do at first.
            self.budget.spent = spent
            self.columns = self.open_tags = 0
            self.shared_keys.clear()
        else:
            return self.finished(value)
        return self.finished(
            self.unpack(data, strict_map_key=False, object_pairs_hook=self.read_map, **lengths)
        )

    def finished(self, value: Any) -> Any:
        if self.open_tags:
            raise ValueError("a container's tag is out of place")
        return value

    def check_clock(self) -> None:
        if thread_time() > self.deadline:
            raise WireValueError("A value takes too long to read. Send it in parts.")

    def read_extension(self, code: int, data: bytes) -> Any:
        self.steps += 1
        if not self.steps % STEPS_PER_CLOCK_READING:
            self.check_clock()
        if len(data) > MAX_DIGITS:
            raise too_many_digits()
        value = super().read_extension(code, data)
        if type(value) is Container:
            self.open_tags += 1
        elif code in (Scalar.INTEGER, Scalar.DECIMAL) and digits(value) > MAX_DIGITS:
            raise too_many_digits()
        return value

    def read_container(self, container: Container, items: list[Any]) -> Any:
        self.open_tags -= 1
        if container is Container.PANDAS or container is Container.POLARS:
            self.budget.spend(0, passing=bytes_in(items))  # Its columns are copies, and then the parts go.
        return super().read_container(container, items)

    def read_map(self, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        return self.read_row(super().read_map(pairs))

    def read_row(self, row: dict[Any, Any]) -> dict[Any, Any]:
        """Charge for the keys that this row shares with no other, since the scan assumed that all are shared."""
        if len(row) <= WIDEST_ROW and not self.shared_keys.issuperset(row):
            own = row.keys() - self.shared_keys
            texts = [key for key in own if type(key) is str]
            self.budget.spend(len(own) * (SLOT + TEXT) + len(texts) * OBJECT)
            self.shared_keys.update(texts)
        return row

    def admit_column(self) -> None:
        self.check_clock()
        self.budget.spend(COLUMN_BYTES)
        self.columns += 1
        if self.columns > MAX_COLUMNS:
            raise WireValueError(f"DataFrames sent together may have {MAX_COLUMNS:,} columns in all.")

    def admit_memory(self, kept: int, passing: int = 0) -> None:
        self.budget.spend(kept, passing)

    def admit_keys(self, keys: Sequence[Any]) -> None:
        harmless = QUICK_TO_COMPARE if len(keys) <= MAX_EQUAL_HASHES else SALTED
        if len(keys) < 2 or harmless.issuperset(map(type, keys)):
            return
        self.check_clock()
        self.budget.spend(0, passing=2 * ENTRY * len(keys))
        started = thread_time()
        hashes = sorted(map(hash, keys))
        self.hashing_left += 4 * (thread_time() - started)  # Long keys are slow without colliding.
        if any(map(eq, hashes, hashes[MAX_EQUAL_HASHES:])):
            raise WireValueError(COLLIDING)
        # Unequal hashes can also be chosen to share one probe sequence, which only a trial shows.
        self.time_insertion(keys, step=1 if any(map(eq, hashes, hashes[1:])) else 256)

    def time_insertion(self, keys: Sequence[Any], step: int) -> None:
        """Fill both kinds of table, as they probe differently, a few keys at a time against the clock."""
        as_set: set[Any] = set()
        as_dict: dict[Any, Any] = {}
        before = thread_time()
        for start in range(0, len(keys), step):
            some = keys[start : start + step]
            as_set.update(some)
            as_dict.update(zip(some, some, strict=True))
            now = thread_time()
            self.hashing_left += HASHING_SECONDS_PER_KEY * (len(some) + 4) - (now - before)
            before = now
            if self.hashing_left < 0 or now > self.deadline:
                raise WireValueError(COLLIDING)


def bytes_in(parts: list[Any]) -> int:
    """The bytes of the buffers among a DataFrame's parts."""
    return sum(
        len(part) if type(part) is bytes else bytes_in(part) if type(part) is list else 0 for part in parts
    )


def digits(number: int | Decimal) -> float:
    return number.bit_length() * log10(2) if isinstance(number, int) else abs(number.adjusted())


def too_many_digits() -> WireValueError:
    return WireValueError(f"A number has over {MAX_DIGITS:,} digits. Send it as text or bytes.")
