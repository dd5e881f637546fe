"""Whatever the sandbox sends, the host gets a value or a WireValueError."""

import random
import struct
import tracemalloc
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from uuid import UUID

import msgpack
import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.guest.wire.sample_values import (
    on_the_host,
    pandas_columns,
    pandas_indexes,
    polars_frame,
    random_value,
)
from toolscript_guest.wire import budget as wire_budget
from toolscript_guest.wire import untrusted
from toolscript_guest.wire.extensions import HEADS, Container, Scalar
from toolscript_guest.wire.values import WireValueError, make_encoder

encode = make_encoder()
TUPLE, SET, _, PANDAS, POLARS = (HEADS[container] for container in Container)


def array_of(count, item=b""):
    return struct.pack(">BI", 0xDD, count) + item * count


def map_of(keys):
    return struct.pack(">BI", 0xDF, len(keys)) + b"".join(encode(key) + b"\xc0" for key in keys)


def buffer(values, dtype="int64"):
    return [dtype, np.array(values, dtype).tobytes()]


def rows(count):
    return ["range", None, 0, count, 1]


def one_column(column, count=1):
    return encode([PANDAS, rows(count), rows(1), [column]])


def one_polars_column(*column):
    return encode([POLARS, ["a", column]])


NUMBER = ["plain", buffer([1])]
MALFORMED = {
    "nothing": b"",
    "an unused code": b"\xc1",
    "trailing bytes": b"\x01\x02",
    "text that is not UTF-8": b"\xa1\xff",
    "a claim of 4 GB of bytes": b"\xc6\xff\xff\xff\xff",
    "a claim of 4 billion items": array_of(2**32 - 1),
    "nested claims": array_of(500_000) * 200 + b"\xc0" * 500_000,
    "deep lists": b"\x91" * 100_000 + b"\xc0",
    "deep tuples": (b"\x92" + encode(TUPLE)) * 5_000 + b"\xc0",
    "an unknown extension": encode(msgpack.ExtType(99, b"")),
    "a tag out of place": encode([1, TUPLE]),
    "a tag alone": encode(SET),
    "a set as a key": map_of([{1}]),
    "a huge exponent": encode(Decimal("1e999999999")),
    "a tiny exponent": encode(Decimal("1e-999999999")),
    "a huge int": encode(1 << 200_000),
    "a path as a zone": encode(Scalar.DATETIME.holding(b"2026-01-01T00:00:00 0 ../../etc/passwd")),
    "rows with no columns": encode([PANDAS, rows(10**12), rows(0), []]),
    "more rows than cells": one_column(NUMBER, 10**12),
    "more names than columns": encode([PANDAS, rows(1), rows(10**12), [NUMBER]]),
    "pointers": one_column(["plain", ["object", b"\x41" * 8]]),
    "a huge dtype": one_column(["plain", ["(999999999,)int64", b""]]),
    "a method as a column": one_column(["__init__", None]),
    "a file as a zone": one_column(["zoned", buffer([1], "datetime64[s]"), "dateutil//etc/passwd"]),
    "offsets past the text": one_column(["utf8", b"a", buffer([0, 2**40]), buffer([0], "bool"), True]),
    "offsets that turn back": one_column(["utf8", b"a", buffer([0, 9, 1]), buffer([0, 0], "bool"), True], 2),
    "a cut character": one_column(["utf8", "é".encode(), buffer([0, 1, 2]), buffer([0, 0], "bool"), True], 2),
    "a short mask": one_column(["masked", buffer([1]), buffer([], "bool")]),
    "a code with no category": one_column(["categorical", NUMBER, buffer([5]), False]),
    "repeated categories": one_column(["categorical", ["plain", buffer([1, 1])], buffer([0]), False]),
    "a code with no level": encode([PANDAS, ["levels", [None], [[NUMBER, buffer([-7])]]], rows(0), []]),
    "a polars date out of range": one_polars_column(None, "times", buffer([2**31 - 1]), "Date", None, None),
    "a huge polars array": one_polars_column(None, "lists", [None, "nothing"], buffer([0]), 2**40),
    "deep polars lists": one_polars_column(
        *reduce(lambda items, _: [None, "lists", items, buffer([0]), None], range(200), [None, "nothing"])
    ),
    "blank polars arrays": one_polars_column(
        buffer([1] * 10_000, "bool"), "lists", [None, "numbers", buffer([])], buffer([0]), 100_000
    ),
}


def refusal_and_peak(data):
    on_the_host(encode([0] * 300_000))  # compiles the patterns
    tracemalloc.start()
    try:
        with pytest.raises(WireValueError) as raised:
            on_the_host(data)
        return str(raised.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_message_is_refused_in_little_memory(name):
    message, peak = refusal_and_peak(MALFORMED[name])
    assert len(message) < 300
    assert peak < 5_000_000


def test_the_forged_frames_differ_from_sound_ones_only_in_their_fault():
    assert on_the_host(one_column(["categorical", NUMBER, buffer([0]), False]))[0].tolist() == [1]
    assert on_the_host(one_polars_column(None, "times", buffer([1]), "Date", None, None)).shape == (1, 1)


def test_the_depth_limit_is_exact():
    assert on_the_host(b"\x91" * wire_budget.MAX_DEPTH + b"\xc0")
    with pytest.raises(WireValueError, match="nested more than 256"):
        on_the_host(b"\x91" * (wire_budget.MAX_DEPTH + 1) + b"\xc0")


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr(untrusted, "MAX_COLUMNS", 50)
    with pytest.raises(WireValueError, match="50 columns"):
        on_the_host(encode([pd.DataFrame({"a": [1]})] * 50))


def test_a_message_has_a_deadline(monkeypatch):
    monkeypatch.setattr(untrusted, "MAX_SECONDS", 0)
    with pytest.raises(WireValueError, match="Send it in parts"):
        on_the_host(encode([Decimal(1)] * 100_000))


EQUAL_HASHES = [n * (2**61 - 1) for n in range(20_000)]


@pytest.mark.parametrize("kind", [int, Decimal, lambda n: UUID(int=n), lambda n: (n, "a")])
def test_keys_with_equal_hashes_are_refused(kind):
    keys = [kind(n) for n in EQUAL_HASHES]
    for data in (
        map_of(keys),
        encode([SET, *keys]),
        one_column(["categorical", ["objects", keys], buffer([0]), 0]),
    ):
        with pytest.raises(WireValueError, match="collide"):
            on_the_host(data)


def test_keys_that_share_a_probe_sequence_are_refused():
    """No two hashes are equal, but each later key has to walk the long run that the first ones fill."""
    size, run = 2**18, [0]
    while len(run) < 110_000:
        run.append((5 * run[-1] + 1) % size)
    filled = set(run)

    def joins_the_run(key):
        slot = key % size
        while key and slot in filled:
            key >>= 5
            slot = (5 * slot + key + 1) % size
        return slot in filled

    late = [key for key in range(size, 2_000_000) if joins_the_run(key)]
    with pytest.raises(WireValueError, match="collide"):
        on_the_host(map_of(run + late[:60_000]))


def test_large_honest_keys_pass():
    for keys in (range(200_000), [(a, b) for a in range(-150, 150) for b in range(-150, 150)]):
        value = [dict.fromkeys(keys), set(keys), {2**n for n in range(2_000)}]
        assert on_the_host(encode(value)) == value


def sound_messages(rng):
    frames = [pd.DataFrame({"a": column}) for column in pandas_columns().values()]
    frames += [pd.DataFrame(index=index) for index in pandas_indexes()]
    frames += [pl.DataFrame(column) for column in polars_frame()]
    return [encode(value) for value in (*frames, *(random_value(rng) for _ in range(40)))]


def with_bytes_changed(rng, data):
    start = rng.randrange(len(data))
    return (
        data[:start]
        + rng.randbytes(rng.choice([0, 1, 1, 1, 4]))
        + data[start + rng.choice([0, 1, 1, 1, 4]) :]
    )


def parts_of(tree):
    if type(tree) is list:
        for place, part in enumerate(tree):
            yield tree, place
            yield from parts_of(part)


def with_a_part_swapped(rng, data, donor):
    """Still valid msgpack, so that the change reaches the DataFrame readers."""
    tree, other = (msgpack.unpackb(b"\x91" + each, raw=False, strict_map_key=False) for each in (data, donor))
    (parent, place), (source, origin) = rng.choice(list(parts_of(tree))), rng.choice(list(parts_of(other)))
    parent[place] = rng.choice([source[origin]] * 8 + [None, -1, 2**62, b"", [], "", {}, 1.5])
    return msgpack.packb(tree[0])


@pytest.mark.parametrize("seed", range(3))
def test_changed_messages_raise_nothing_else(seed):
    rng = random.Random(seed)
    sound, refused = sound_messages(rng), 0
    frames = sound[:-40]
    for _ in range(1_000):
        swapped = with_a_part_swapped(rng, rng.choice(frames), rng.choice(frames))
        for data in (with_bytes_changed(rng, rng.choice(sound)), swapped):
            refused += 1
            with suppress(WireValueError):
                on_the_host(data)
                refused -= 1
    assert 1_000 < refused < 2_000
