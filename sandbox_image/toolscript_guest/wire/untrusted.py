"""Decoding what a hostile sandbox may have written, in bounded time and memory."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from math import log10
from operator import eq
from time import thread_time
from typing import Any

from .decoding import Bytes, Decoder
from .outline import check_outline
from .tags import Container, Scalar, WireValueError

MAX_LENGTH = 10_000_000
"""Items in one list, set or dict."""
MAX_DIGITS = 40_000
"""Of an int or a Decimal, written out in full: `int(Decimal("1e999999999"))` would stall the host."""
MAX_COLUMNS = 20_000
"""In all of a message's DataFrames."""
MAX_LABELS = 2_000_000
"""Categories, values of an index's levels, and rows that have no columns, in all of a message's DataFrames."""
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
COLLIDING = "The keys of a dict or set collide in its hash table. Send them as a list, or as text."


class WaryDecoder(Decoder):
    """Decodes one message."""

    def __init__(self, size: int) -> None:
        self.deadline = thread_time() + min(MAX_SECONDS, SECONDS + SECONDS_PER_BYTE * size)
        self.hashing_left = HASHING_SECONDS
        self.steps = self.columns = self.labels = self.open_heads = 0

    def decode(self, data: Bytes) -> Any:
        check_outline(data)
        lengths = {"max_array_len": MAX_LENGTH, "max_map_len": MAX_LENGTH}
        try:
            value = self.unpack(data, strict_map_key=True, **lengths)
        except WireValueError:
            raise
        except ValueError:
            # Probably a key that isn't text. Looking at every dict's keys is too slow to do at first.
            self.columns = self.labels = self.open_heads = 0
        else:
            return self.finished(value)
        return self.finished(
            self.unpack(data, strict_map_key=False, object_pairs_hook=self.read_map, **lengths)
        )

    def finished(self, value: Any) -> Any:
        if self.open_heads:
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
            self.open_heads += 1
        elif code in (Scalar.INTEGER, Scalar.DECIMAL) and digits(value) > MAX_DIGITS:
            raise too_many_digits()
        return value

    def read_container(self, container: Container, items: list[Any]) -> Any:
        self.open_heads -= 1
        return super().read_container(container, items)

    def admit_column(self) -> None:
        self.check_clock()
        self.columns += 1
        if self.columns > MAX_COLUMNS:
            raise WireValueError(f"DataFrames sent together may have {MAX_COLUMNS:,} columns in all.")

    def admit_labels(self, count: int) -> None:
        self.labels += count
        if self.labels > MAX_LABELS:
            raise WireValueError(f"DataFrames sent together may have {MAX_LABELS:,} distinct labels in all.")

    def admit_keys(self, keys: Sequence[Any]) -> None:
        harmless = QUICK_TO_COMPARE if len(keys) <= MAX_EQUAL_HASHES else SALTED
        if len(keys) < 2 or harmless.issuperset(map(type, keys)):
            return
        self.check_clock()
        started = thread_time()
        hashes = sorted(map(hash, keys))
        self.hashing_left += 4 * (thread_time() - started)  # Long keys are slow without colliding.
        if any(map(eq, hashes, hashes[MAX_EQUAL_HASHES:])):
            raise WireValueError(COLLIDING)
        # Unequal hashes can also be chosen to share one probe sequence, which only a trial shows.
        self.rehearse(keys, step=1 if any(map(eq, hashes, hashes[1:])) else 256)

    def rehearse(self, keys: Sequence[Any], step: int) -> None:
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


def digits(number: int | Decimal) -> float:
    return number.bit_length() * log10(2) if isinstance(number, int) else abs(number.adjusted())


def too_many_digits() -> WireValueError:
    return WireValueError(f"A number has over {MAX_DIGITS:,} digits. Send it as text or bytes.")
