import random
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest

from tests.guest.wire.sample_values import on_the_host, pandas_columns, pandas_indexes, polars_frame
from toolscript_guest.wire.values import WireValueError, decode, make_encoder, table_rows

encode = make_encoder()
either_end = pytest.mark.parametrize("read", [decode, on_the_host])


def assert_crosses(frame, read):
    arrived = read(encode(frame))
    pd.testing.assert_frame_equal(
        arrived, frame, check_exact=True, check_index_type=True, check_column_type=True
    )


@pytest.mark.parametrize("name", pandas_columns())
def test_a_pandas_column_keeps_its_dtype(name):
    frame = pd.DataFrame({name: pandas_columns()[name]})
    for part in (frame, frame[1:], frame[::-2], frame[:0], pd.concat([frame, frame])):
        assert_crosses(part, on_the_host)


@either_end
@pytest.mark.parametrize("index", pandas_indexes(), ids=lambda index: type(index).__name__)
def test_an_index_crosses_on_either_axis(index, read):
    assert_crosses(pd.DataFrame(np.eye(3), index=index, columns=index), read)
    assert_crosses(pd.DataFrame(index=index), read)


@either_end
def test_random_frames_cross(read):
    rng, whole = random.Random(1), pd.DataFrame(pandas_columns())
    for _ in range(25):
        frame = whole.set_axis(rng.choice(pandas_indexes()))
        rows, columns = rng.choices(range(3), k=rng.randrange(9)), rng.choices(range(whole.shape[1]), k=5)
        assert_crosses(frame.iloc[rows, columns], read)
    assert_crosses(pd.DataFrame(), read)


def test_a_frame_that_arrives_can_be_changed():
    frame = decode(encode(pd.DataFrame(pandas_columns())))
    frame.iloc[0] = frame.iloc[2]
    assert frame["int8"].tolist() == [3, 0, 3]


def test_a_slice_sends_only_its_own_text():
    assert b"private" not in encode(pd.DataFrame({"note": ["private", "public", "private"]})[1:2])


def test_unusual_storage_keeps_its_values():
    frame = pd.DataFrame(
        {
            "sparse": pd.arrays.SparseArray([0, 7]),
            "big endian": np.array([1, 2], ">i4"),
            "surrogate": pd.array(["\ud800", "a"], "string[python]"),
        }
    )
    assert on_the_host(encode(frame)).to_dict("list") == {
        "sparse": [0, 7],
        "big endian": [1, 2],
        "surrogate": ["\ud800", "a"],
    }


def test_a_cell_that_cannot_cross_is_named():
    with pytest.raises(WireValueError, match="type object"):
        encode(pd.DataFrame({"a": [object()]}))


WITHOUT_POLARS = """
import sys
sys.modules["polars"] = None
from toolscript_guest.wire.values import decode_untrusted, make_encoder
from toolscript_guest.wire.budget import Budget
sys.stdout.buffer.write(make_encoder()(decode_untrusted(sys.stdin.buffer.read(), Budget(10**8))))
"""


def test_missing_polars_names_the_extra():
    echo = subprocess.run(
        [sys.executable, "-c", WITHOUT_POLARS], input=encode(polars_frame()), capture_output=True
    )
    assert b"WireValueError: A polars DataFrame needs polars at both ends" in echo.stderr


@pytest.mark.parametrize("name", polars_frame().columns)
def test_a_polars_column_keeps_its_dtype(name):
    frame = polars_frame().select(name)
    for part in (frame, frame[1:], frame[1:2], frame[:0], pl.concat([frame, frame], rechunk=False)):
        polars.testing.assert_frame_equal(on_the_host(encode(part)), part, check_exact=True)


def test_polars_frames_cross_inside_other_values():
    objects = pl.DataFrame({"a": pl.Series([{1}, None], dtype=pl.Object)})
    whole, empty, mixed = decode(encode({1: (polars_frame(), pl.DataFrame(), objects)}))[1]
    polars.testing.assert_frame_equal(whole, polars_frame())
    assert empty.shape == (0, 0)
    assert mixed["a"].to_list() == [{1}, None]


@pytest.mark.parametrize("library", [pd, pl])
def test_rows_hold_python_values_and_none_for_blanks(library):
    first = {
        "float": 1.5,
        "text": "a",
        "moment": datetime(2026, 1, 2, 3),
        "day": date(2026, 1, 2),
        "span": timedelta(1),
        "money": Decimal("1.10"),
        "list": [1, 2],
    }
    frame = library.DataFrame(
        [{**first, "id": 2**60 + 1}, {**dict.fromkeys(first), "float": np.nan, "id": 2}]
    )
    assert repr(table_rows(frame)) == repr([{**first, "id": 2**60 + 1}, {**dict.fromkeys(first), "id": 2}])


def test_rows_unwrap_numpy_scalars_in_object_columns():
    frame = pd.DataFrame({"a": pd.Series([np.int64(1), pd.NA, np.float32(0.5)], dtype=object)})
    assert repr(table_rows(frame)) == "[{'a': 1}, {'a': None}, {'a': 0.5}]"


def test_rows_lose_no_column_to_a_repeated_name():
    with pytest.raises(WireValueError, match="Two columns are named 'a'"):
        table_rows(pd.DataFrame([[1, 2]], columns=["a", "a"]))
