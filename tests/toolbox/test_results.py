import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field

from toolscript import Image
from toolscript.toolbox.image import content_blocks
from toolscript.toolbox.shapes import shape_of

PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}}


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
    assert content_blocks(["Look:", "", Image(b"png")]) == [{"type": "text", "text": "Look:"}, PICTURE]
    assert content_blocks({"chart": Image(b"png")}) == [
        {"type": "text", "text": '{"chart":"[picture 1]"}'},
        PICTURE,
    ]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (object(), "type object"),
        (Image(b"<svg/>", "image/svg+xml"), "only PNG"),
        ("a\ud800", r"a\ud800"),
        (Image(bytes(12) + b"IHDR" + (9000).to_bytes(4) * 2), "too large"),
    ],
    ids=["object", "svg", "surrogate", "tall"],
)
def test_what_the_api_would_refuse_becomes_text(value, words):
    assert words in content_blocks(value)[0]["text"]


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ([{"id": 1, "tags": ["a"]}, {"id": None}], "list[{'id': int | None, 'tags'?: list[str]}]"),
        ({"name": "Ada", "email": "ada@example.com"}, "{'name': str, 'email': str}"),
        ([{"sku": "a", "vendor": "b"}] * 2, "list[{'sku': str, 'vendor': str}]"),
        ({"alice": 100, "bob": 90.5}, "dict[str, int | float]"),
        ({"ada@example.com": 1, "b@example.com": "x"}, "dict[str, int | str]"),
        ({"e1": {"salary": 1, "grade": "a"}}, "dict[str, {'salary': int, 'grade': str}]"),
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


def test_a_shape_is_bounded():
    endless = {"id": 1}
    endless.update({f"next_{letter}": [endless] * 1000 for letter in "abcdefghijklmnopqrstuvwxyz"})
    assert 0 < len(shape_of(endless)) <= 600
