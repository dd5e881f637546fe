import io
import json
import random
from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from pydantic import BaseModel, Field

from tests.agent.shop import picture
from toolscript import Image
from toolscript.tools.content import content_blocks
from toolscript.tools.shapes import shape_of

PNG = picture(4, 4)
PICTURE = {
    "type": "image",
    "source": {"type": "base64", "media_type": "image/png", "data": b64encode(PNG).decode()},
}


class Bill(BaseModel):
    due: date = Field(alias="dueOn")


@dataclass
class Pair:
    left: int
    right: int


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ("", ""),
        (None, None),
        (["a", "b"], ["a", "b"]),
        ({1: Decimal("0.10"), (2, 3): {2, 1}}, {"1": "0.10", "[2, 3]": [1, 2]}),
        ([Bill(dueOn=date(2025, 1, 31)), Pair(1, 2)], [{"due": "2025-01-31"}, {"left": 1, "right": 2}]),
        (np.int64(3), 3),
        (b"\xff", {"base64": "/w=="}),
        (pd.DataFrame({"a": ["x"], "n": [2]}).groupby("a").sum(), [{"a": "x", "n": 2}]),
    ],
)
def test_a_result_becomes_json_text(value, data):
    [block] = content_blocks(value)
    assert json.loads(block["text"]) == data


def test_pictures_become_image_blocks():
    assert content_blocks(["Look:", "", Image(PNG, "image/jpeg")]) == [
        {"type": "text", "text": "Look:"},
        PICTURE,
    ]
    assert content_blocks({"chart": Image(PNG)}) == [
        {"type": "text", "text": '{"chart":"[picture 1]"}'},
        PICTURE,
    ]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (object(), "type object"),
        (Image(b"<svg/>", "image/svg+xml"), "not a PNG"),
        (Image(picture(99, 99)[:60]), "damaged"),
        ([PICTURE | {"source": PICTURE["source"] | {"data": "é="}}], "damaged"),
        ("a\ud800", r"a\ud800"),
        ([PICTURE | {"source": PICTURE["source"] | {"data": "a"}}], "damaged"),
    ],
    ids=["object", "svg", "cut", "empty", "surrogate", "not base64"],
)
def test_what_the_api_would_refuse_becomes_text(value, words):
    assert words in content_blocks(value)[0]["text"]


@pytest.mark.parametrize(
    ("size", "kind", "shown"),
    [((9000, 90), "PNG", (2000, 20)), ((30, 3000), "JPEG", (20, 2000)), ((2000, 2000), "PNG", (2000, 2000))],
)
def test_a_large_picture_is_made_smaller_and_says_so(size, kind, shown):
    data = io.BytesIO()
    PIL.Image.frombytes("RGB", size, random.Random(0).randbytes(3 * size[0] * size[1])).save(data, kind)
    note, block = content_blocks(Image(data.getvalue()))
    assert f"{size[0]}x{size[1]}" in note["text"] and len(block["source"]["data"]) < 5_000_000
    sent = PIL.Image.open(io.BytesIO(b64decode(block["source"]["data"])))
    assert (sent.size, sent.get_format_mimetype()) == (shown, block["source"]["media_type"])


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ([{"id": 1, "tags": ["a"]}, {"id": None}], "list[{'id': int | None, 'tags'?: list[str]}]"),
        ({"name": "Ada", "email": "ada@example.com"}, "{'name': str, 'email': str}"),
        ([{"sku": "a", "vendor": "b"}] * 2, "list[{'sku': str, 'vendor': str}]"),
        ({"alice": 100, "bob": 90.5}, "dict[str, int | float]"),
        ({"ada@example.com": 1, "b@example.com": "x"}, "dict[str, int | str]"),
        ({"e1": {"salary": 1, "grade": "a"}}, "dict[str, {'salary': int, 'grade': str}]"),
        ({"id": 1, "name": "Ada", "hometown": "Leeds"}, "{'id': int, 'name': str, 'hometown': str}"),
        ([{"city": "a", "rainfall_mm": 1.5}] * 2, "list[{'city': str, 'rainfall_mm': float}]"),
        ({"ada": 1, "total": 1, "currency": "EUR"}, "{'total': int, 'currency': str, other str keys: int}"),
        ([{"isin": "a", "bid": 1.5}], "list[{'isin': str, 'bid': float}]"),
        ({"wombat_id": 1, "burrow_count": 2}, "{'wombat_id': int, 'burrow_count': int}"),
        ({7: (date.min, 1)}, "dict[int, tuple[date, int]]"),
        (Pair(1, 2), "{'left': int, 'right': int}"),
        (pd.DataFrame({"amount": [1.5]}), "pd.DataFrame['amount': float64]"),
        (
            pd.DataFrame({"who": ["Ada"], "n": [1]}).pivot(columns="who", values="n"),
            "pd.DataFrame[1 columns]",
        ),
    ],
)
def test_a_shape_holds_field_names_and_no_data(value, shape):
    assert shape_of(value) == shape


@pytest.mark.parametrize(
    "value",
    [
        {"alice": 100, "bob": "on leave"},
        {"alice": 100, "total": 100},
        {"alice": 100, "max": 90},
        {"alice": {"salary": 1}, "bob": [2], "count": 2},
        {"Alice Page": 1, "Bob Day": "x"},
        {"alice_page": 1, "bob_smith": 2},
        {"alice_total": 1, "bob_total": 2},
        [{"alice": 1, "bob": 2}] * 3,
        [{"month": "May", "alice": 1, "bob": None}] * 3,
        [{"id": 1, "alice": 5}, {"id": 2, "bob": "x"}],
        [{"Date": "x", "Alice": "early", "Bob": "late"}] * 3,
        {"q1": {"alice": 1, "bob": "x"}, "q2": {"alice": 2, "bob": "y"}},
        pd.DataFrame({"month": ["May"], "alice": [1], "bob": [2.5]}),
        pd.DataFrame({"Alice": ["x"], "Bob": ["y"]}),
    ],
    ids=str,
)
def test_a_shape_hides_keys_that_are_data(value):
    assert not any(name in shape_of(value).lower() for name in ("alice", "bob", "max"))


def test_a_shape_is_bounded():
    endless = {"id": 1}
    endless.update({f"next_{letter}": [endless] * 1000 for letter in "abcdefghijklmnopqrstuvwxyz"})
    assert 0 < len(shape_of(endless)) <= 600
