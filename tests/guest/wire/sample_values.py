"""Values and DataFrames of every kind that crosses."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from toolscript_guest.wire.budget import Budget
from toolscript_guest.wire.values import decode_untrusted

PARIS = ZoneInfo("Europe/Paris")
ZONES = [None, UTC, PARIS, ZoneInfo("America/St_Johns"), timezone(timedelta(hours=-3, seconds=7))]


def random_scalar(rng):
    moment = datetime(1900, 1, 1) + timedelta(microseconds=rng.getrandbits(52))
    moment = moment.replace(tzinfo=rng.choice(ZONES), fold=rng.randrange(2))
    return rng.choice(
        [
            rng.choice(
                [None, True, False, float("inf"), float("nan"), -0.0, Decimal("NaN"), Decimal("-0.00")]
            ),
            rng.choice([-1, 1]) * 2 ** rng.choice([0, 7, 31, 63, 64, 70, 900]) + rng.randint(-1, 1),
            rng.uniform(-1e9, 1e9),
            complex(rng.random(), rng.random()),
            "".join(rng.choices("a é漢😀\0\ud800", k=rng.choice([0, 3, 40, 300]))),
            rng.randbytes(rng.choice([0, 5, 300])),
            Decimal(rng.getrandbits(80)).scaleb(rng.randint(-40, 40)),
            UUID(int=rng.getrandbits(128)),
            moment,
            moment.date(),
            moment.timetz(),
            timedelta(days=rng.randint(-(10**8), 10**8), microseconds=rng.getrandbits(36)),
        ]
    )


def random_key(rng, depth=2):
    if depth and rng.random() < 0.3:
        return rng.choice([tuple, frozenset])(random_key(rng, depth - 1) for _ in range(rng.randrange(3)))
    return random_scalar(rng)


def random_value(rng, depth=3):
    kind, size = rng.choice([None, list, tuple, dict, set]), range(rng.randrange(5))
    if kind is None or not depth:
        return random_key(rng)
    if kind is dict:
        return {random_key(rng): random_value(rng, depth - 1) for _ in size}
    return kind(random_key(rng) if kind is set else random_value(rng, depth - 1) for _ in size)


def pandas_columns():
    days = pd.to_datetime(["2026-03-29 00:30:00.000000001", None, "2026-10-25 01:30:00.5"])
    text = ["é漢", None, ""]
    return {
        **{name: np.array([1, 0, 3], name) for name in ("bool", "int8", "uint64", "float32", "complex128")},
        **{name: pd.array([1, None, 0], name) for name in ("Int64", "UInt8", "Float64", "boolean")},
        **{name: pd.array(text, name) for name in ("str", "string", "category")},
        **{f"zoned {zone}": days.tz_localize(UTC).tz_convert(zone) for zone in ZONES[:4]},
        "offset": days.tz_localize(timezone(timedelta(hours=5, minutes=30))),
        "seconds": days.as_unit("s"),
        "durations": days - days[0],
        "floats": [1.5, np.nan, -np.inf],
        "mixed": pd.Series([Decimal("1.10"), (1, "a"), {"k": [date(2026, 1, 2)]}], dtype=object),
        "text as objects": pd.Series(text, dtype=object),
        "dates as objects": pd.Series([datetime(2026, 1, 2)] * 3, dtype=object),
        "pairs": pd.Series([[1, 2], [3, 4], [5, 6]], dtype=object),
        "ordered": pd.Categorical([3, None, 1], categories=[3, 2, 1], ordered=True),
        "bins": pd.cut([1, 5, 99], [0, 2, 10]),
        "months": days.to_period("M"),
        "quarters": days.to_period("Q-MAR"),
        "arrow ints": pd.array([2**62 + 1, None, 0], "int64[pyarrow]"),
        "arrow bools": pd.array([True, None, False], "bool[pyarrow]"),
        "arrow text": pd.array(text, pd.ArrowDtype(pa.string())),
        "arrow dates": pd.array([date(2026, 1, 2), None, date.min], pd.ArrowDtype(pa.date32())),
        "arrow times": pd.array(days, pd.ArrowDtype(pa.timestamp("ns"))),
    }


def pandas_indexes():
    return [
        pd.RangeIndex(10, 4, -2, name="n"),
        pd.Index(["a", "a", None], name=("x", 1)),
        pd.Index([(1, 2), (3, 4), 5], tupleize_cols=False),
        pd.date_range("2026-01-31", periods=3, freq="ME", tz=PARIS),
        pd.period_range("2026-01", periods=3, freq="W"),
        pd.CategoricalIndex(["b", "a", "b"]),
        pd.interval_range(0, 3),
        pd.MultiIndex.from_arrays([["a", None, "b"], [1, 2, 2]], names=["k", None]),
    ]


def polars_frame():
    moments = pl.Series([datetime(2026, 10, 25, 1, 30), None, datetime(1900, 1, 1)])
    numbers = (pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Boolean, pl.Decimal(20, 3), pl.Duration("ms"))
    return pl.DataFrame(
        {
            **{str(kind): pl.Series([1, None, 0]).cast(kind) for kind in numbers},
            **{
                str(kind): pl.Series(["é", None, ""], dtype=kind)
                for kind in (pl.String, pl.Categorical, pl.Enum(["", "unused", "é"]))
            },
            "floats": [1.5, float("nan"), None],
            "full": [1, 2, 3],
            "bytes": [b"\xff", None, b""],
            "nulls": [None, None, None],
            "naive": moments,
            "zoned": moments.dt.cast_time_unit("ns").dt.convert_time_zone("Europe/Paris"),
            "dates": [date.min, None, date.max],
            "times": [time.min, None, time.max],
            "lists": [[[1, None], [], None], None, []],
            "arrays": pl.Series([[1, 2], None, [3, None]], dtype=pl.Array(pl.Int16, 2)),
            "grids": pl.Series([[[1], [2]], None, [None, [3]]], dtype=pl.Array(pl.Int8, (2, 1))),
            "structs": [{"a": 1, "b": ["x"]}, None, {"a": None, "b": None}],
            "lists of structs": [[{"a": date(2026, 1, 2)}], [], [None]],
        }
    )


def on_the_host(data, megabytes=512):
    return decode_untrusted(data, Budget(megabytes * 2**20))
