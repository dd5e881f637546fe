import gc
import random
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from fractions import Fraction
from pathlib import PurePosixPath

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pydantic
import pytest

from tests.guest.wire.sample_values import PARIS, on_the_host, random_value
from toolscript_guest.wire.values import ENCODE_ERRORS, decode, explain, make_encoder

encode = make_encoder()
either_end = pytest.mark.parametrize("read", [decode, on_the_host])


def exactly(value):
    """Equal only for the same types and values: also NaN, -0.0, a Decimal's places, a zone and a fold."""
    if isinstance(value, dict):
        return dict, [exactly(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(exactly(item)) for item in value)
    return type(value), repr(value)


@either_end
@pytest.mark.parametrize("seed", range(4))
def test_random_values_cross_as_themselves(seed, read):
    rng = random.Random(seed)
    for _ in range(250):
        value = random_value(rng)
        assert exactly(read(bytearray(encode(value)))) == exactly(value)


@dataclass(frozen=True, slots=True)
class Point:
    x: int
    y: Decimal


class Order(pydantic.BaseModel, extra="allow"):
    order_id: int = pydantic.Field(alias="orderId")
    at: Point
    token: str = pydantic.Field("private", exclude=True)


class Name(str):
    def __str__(self):
        return "not the value"


PLAIN_KINDS = [
    (Counter("aab"), {"a": 2, "b": 1}),
    (defaultdict(list, a=[1]), {"a": [1]}),
    (OrderedDict(b=1, a=2), {"b": 1, "a": 2}),
    (namedtuple("Pair", "a b")(1, 2), (1, 2)),
    ({Name("k"): Name("v")}, {"k": "v"}),
    (type("Id", (int,), {})(2**70), 2**70),
    (Enum("Day", {"FIRST": date(2026, 1, 1)}).FIRST, date(2026, 1, 1)),
    ([IntEnum("Level", "LOW").LOW, StrEnum("Colour", "RED").RED], [1, "red"]),
    (PurePosixPath("a/b.csv"), "a/b.csv"),
    ([range(2), {1: 2}.keys(), {1: 2}.values(), {1: 2}.items()], [[0, 1], [1], [2], [(1, 2)]]),
    (bytearray(b"a"), b"a"),
    (Point(1, Decimal("2.0")), {"x": 1, "y": Decimal("2.0")}),
    (
        Order(orderId=7, at=Point(1, Decimal(2)), more=1),
        {"order_id": 7, "at": {"x": 1, "y": Decimal(2)}, "more": 1},
    ),
    (pydantic.RootModel[list[int]]([1]), [1]),
    (pydantic.HttpUrl("https://example.com/a"), "https://example.com/a"),
    ({Point(1, Decimal(2))}, [{"x": 1, "y": Decimal(2)}]),
    ({Point(1, Decimal(2)): "a"}, {(1, Decimal(2)): "a"}),
    ([np.int8(1), np.uint64(2**64 - 1), np.float64(0.5), np.longdouble(2)], [1, 2**64 - 1, 0.5, 2.0]),
    ([np.True_, np.str_("a"), np.array(3), np.eye(2, dtype=int)], [True, "a", 3, [[1, 0], [0, 1]]]),
    (np.array(["2026-01-02", "NaT"], "M8[ns]"), [datetime(2026, 1, 2), None]),
    ([np.datetime64("2026-01-02"), np.timedelta64(10**9, "ns")], [date(2026, 1, 2), timedelta(seconds=1)]),
    ([pd.NA, pd.NaT, pd.Timedelta("-1.5s")], [None, None, timedelta(seconds=-1.5)]),
    (pd.Timestamp("2026-01-02 03:04", tz="Europe/Paris"), datetime(2026, 1, 2, 3, 4, tzinfo=PARIS)),
    (pd.Timestamp("2026-01-02", tz="UTC"), datetime(2026, 1, 2, tzinfo=UTC)),
    (datetime(2026, 7, 1, tzinfo=dateutil.tz.gettz("Europe/Paris")), datetime(2026, 7, 1, tzinfo=PARIS)),
    (
        [pd.Series([1, None], dtype="Int64"), pd.Index(["a"]), pl.Series([1, None])],
        [[1, None], ["a"], [1, None]],
    ),
    (pd.Series(["a", "a"]).unique(), ["a"]),
    (pd.Period("2026-03"), "2026-03"),
]


@either_end
@pytest.mark.parametrize(("sent", "arrives"), PLAIN_KINDS)
def test_other_kinds_arrive_as_their_plain_kind(sent, arrives, read):
    assert exactly(read(encode(sent))) == exactly(arrives)


def contains_itself():
    loop = []
    loop.append((loop,))
    return loop


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (object(), "type object"),
        ({"a": [Fraction(1, 2)]}, "fractions.Fraction"),
        ((n for n in ()), "generator"),
        (Point, "type type"),
        (pydantic.SecretStr("private"), "SecretStr"),
        (Point.__new__(Point), "Point"),
        (range(10**30), "range"),
        (contains_itself(), "contains itself"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_an_error_that_names_it(value, named):
    with pytest.raises(ENCODE_ERRORS) as raised:
        encode([1, value])
    assert named in explain(raised.value)
    assert decode(encode("next")) == "next"


@either_end
def test_encoded_values_can_be_joined(read):
    assert read(b"\x92" + encode((1,)) + encode({2})) == [(1,), {2}]


@either_end
def test_the_collector_is_left_as_it_was(read):
    data = encode([[]] * 100_000)
    read(data)
    assert gc.isenabled()
    gc.disable()
    try:
        read(data)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_plain_values_load_no_table_library():
    program = (
        "import sys; from toolscript_guest.wire.values import *;"
        "from toolscript_guest.wire.budget import Budget;"
        "decode_untrusted(make_encoder()([(1,), {2}, range(3), 1j]), Budget(10**6));"
        "print({'numpy', 'pandas', 'polars', 'pyarrow', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
