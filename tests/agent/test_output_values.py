"""What a program may hand to `finish`."""

import typing
from dataclasses import dataclass
from datetime import date

import pandas as pd
import pytest
from pydantic import BaseModel

from toolscript import ToolError
from toolscript.agent.output import Output


class Line(BaseModel):
    day: date
    note: str | None = None


@dataclass
class Ledger:
    lines: list[Line]


class Total(typing.TypedDict):
    cents: int


def test_a_table_counts_as_rows_at_any_depth():
    table = pd.DataFrame({"day": pd.to_datetime(["2025-01-31"] * 2), "note": ["x", None]})
    ledger = Output(Ledger).validate({"lines": table})
    assert ledger == Ledger([Line(day=date(2025, 1, 31), note=note) for note in ("x", None)])


def test_a_key_that_is_no_misspelling_is_dropped():
    assert Output(list[Total]).validate([{"cents": 5, "source": "bank"}]) == [{"cents": 5}]


@pytest.mark.parametrize(
    ("output_type", "value", "words"),
    [
        (Line, {"day": "2025-01-31", "notes": "secret"}, "notes: Extra"),
        (Line, {"day": 86_400}, "day: .* ISO text"),
        (Total, {"cents": True}, "cents: .* a number"),
        (int | list[float], [2**70 + 1], "; 0: .* more digits"),
    ],
)
def test_a_value_that_would_be_misread_is_refused(output_type, value, words):
    with pytest.raises(ToolError, match=words) as caught:
        Output(output_type).validate(value)
    assert "secret" not in str(caught.value)
