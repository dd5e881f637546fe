"""What the host counts for a message is what building it takes."""

import random
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.guest.wire.sample_values import on_the_host, random_value
from toolscript_guest.wire import frames
from toolscript_guest.wire.budget import DENSEST, Budget, MessageScanner
from toolscript_guest.wire.extensions import HEADS, Container
from toolscript_guest.wire.values import WireValueError, decode_untrusted, make_encoder

encode = make_encoder()

ITEMS = {
    "nothing": lambda n: None,
    "negative numbers": lambda n: -20,
    "floats": lambda n: n / 3,
    "large numbers": lambda n: 2**63 + n,
    "short texts": lambda n: "ab",
    "texts": lambda n: f"customer {n}",
    "long texts": lambda n: "x" * 300,
    "texts with an emoji": lambda n: "x" * 200 + "😀",
    "long texts with an emoji": lambda n: "x" * 300 + "😀",
    "Japanese": lambda n: "請求書の番号",
    "bytes": lambda n: b"ab",
    "dates": lambda n: date(2026, 1, 1),
    "moments": lambda n: datetime(2026, 1, 1, tzinfo=UTC),
    "decimals": lambda n: Decimal(n),
    "ids": lambda n: UUID(int=n),
    "empty lists": lambda n: [],
    "lists in lists": lambda n: [[[[]]]],
    "empty dicts": lambda n: {},
    "dicts in dicts": lambda n: {"": {"": {"": {}}}},
    "empty sets": lambda n: set(),
    "sets": lambda n: {1, 2, 3, 4, 5},
    "pairs": lambda n: (n, n),
    "rows": lambda n: {"id": n, "name": f"name {n}", "amount": n / 3, "paid": True},
    "wide rows": lambda n: {f"column {k}": n for k in range(20)},
    "rows that share no keys": lambda n: {f"{n} {k}": "ab" for k in range(6)},
    "rows keyed by bytes": lambda n: {b"%d " % k: "ab" for k in range(6)},
    "rows keyed by numbers": lambda n: dict.fromkeys(range(6), "ab"),
}


def spent_and_peak(data):
    """The lower of two peaks, as one may include the growth of Python's table of interned keys."""
    peaks = []
    for _ in range(2):
        budget = Budget(2**40)
        MessageScanner(len(data), budget).scan(memoryview(data))
        tracemalloc.start()
        try:
            decode_untrusted(data, budget, is_weighed=True)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return budget.spent, min(peaks)


@pytest.mark.parametrize("name", ITEMS)
def test_the_weight_is_near_the_memory_taken(name):
    count = 1 + 300_000 // len(encode(ITEMS[name](0)))
    data = encode([ITEMS[name](n) for n in range(count)])
    spent, peak = spent_and_peak(data)
    assert 0.85 * peak < spent < 2.5 * peak
    assert peak < DENSEST * len(data)


@pytest.mark.parametrize(
    "make",
    [
        lambda: b"x" * 2_000_000,
        lambda: "x" * 2_000_000,
        lambda: "x" * 2_000_000 + "😀",
        lambda: {f"key {n}": n for n in range(50_000)},
        lambda: {f"key {n}" for n in range(50_000)},
    ],
    ids=["bytes", "text", "wide text", "dict", "set"],
)
def test_one_large_value_is_weighed_too(make):
    spent, peak = spent_and_peak(encode(make()))
    assert 0.6 * peak < spent < 2.5 * peak


@pytest.mark.parametrize("name", ITEMS)
def test_too_much_is_refused_before_it_is_built(name):
    item = encode(ITEMS[name](0))
    count = 20_000_000 // len(item)
    data = b"\xdd" + count.to_bytes(4) + item * count
    tracemalloc.start()
    try:
        with pytest.raises(WireValueError, match="over 16 MB of the host's memory"):
            on_the_host(data, megabytes=16)
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [
        lambda: pl.DataFrame({"a": pl.Series([None] * 2_000_000, dtype=pl.Float64)}),
        lambda: pl.DataFrame({"a": pl.Series([[]] * 400_000, dtype=pl.List(pl.Int8))}),
        lambda: pd.DataFrame({"a": pd.Categorical(np.arange(200_000))}),
        lambda: dict.fromkeys(range(80_000)),
    ],
    ids=["blanks", "lists", "categories", "numbers as keys"],
)
def test_what_the_outline_cannot_show_is_paid_for_too(make):
    data = encode(make())
    MessageScanner(len(data), Budget(16 * 2**20)).scan(memoryview(data))
    with pytest.raises(WireValueError, match="host's memory"):
        on_the_host(data, megabytes=16)
    assert len(on_the_host(data)) == len(make())


def test_no_value_hides_what_comes_after_it_however_it_arrives():
    rng = random.Random(1)
    large = [b"x" * 140_000, "é" * 140_000, "x" * 300, Decimal("1" * 300)]
    for value in [*large, *(random_value(rng, 2) for _ in range(100))]:
        weights = []
        for data in (encode([value, []]), encode([value, [[]] * 1_000])):
            budget, arrived = Budget(2**30), 0
            outline = MessageScanner(len(data), budget)
            while arrived < len(data):
                arrived += rng.choice([1, 2, 3, 500, 50_000])
                outline.scan(memoryview(data)[:arrived])
            weights.append(budget.spent)
        assert weights[1] - weights[0] == pytest.approx(80_000, rel=0.2)


def test_a_million_rows_fit_the_default():
    row = {"id": 123_456, "name": "Ada", "team": "Sales", "amount": 12.5, "paid": True, "note": None}
    arrived = on_the_host(frames.array([encode(row)] * 1_000_000))
    assert (len(arrived), arrived[-1]) == (1_000_000, row)


def test_a_forged_column_earns_nothing_back():
    """More cells than blanks would pay for the other messages of its frame."""
    column = [["bool", b""], "numbers", ["int8", bytes(200_000)]]
    budget = Budget(2**30)
    with pytest.raises(WireValueError):
        decode_untrusted(encode([HEADS[Container.POLARS], ["a", column]]), budget)
    assert budget.spent >= 0
