from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.ready_tools.calling import caller
from toolscript import ToolError
from toolscript_tools import calculate, convert_time, current_time


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2 ** 100 + 1", str(2**100 + 1)),
        ("1.00000000000000000001 - 1", "1e-20"),
        ("-7 // 2", "-4"),
        ("-7 % 3", "2"),
        ("7 % -3", "-2"),
        ("round(2.675, 2)", "2.68"),
        (" max(sqrt(16), log(1000, 10), floor(pi)) * cos(0)", "4"),
    ],
)
def test_arithmetic_is_decimal(expression, value):
    assert calculate(expression) == Decimal(value)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", "divides by zero"),
        ("9 ** 9 ** 9 ** 9", "outside"),
        ("1e-900 * 1e-900", "outside"),
        ("sqrt(-1)", "no value"),
        ("log(0)", "no value"),
        ("2 ^ 3", r"\*\*"),
        ("1,000 + 1", "without separators"),
        ("open('x')", "Can't work out"),
        ("(1).real", "Can't work out"),
        ("'a' * 9", "Can't work out"),
        ("sqrt()", "not an arithmetic"),
        ("1 +", "not an arithmetic"),
        ("-" * 1999 + "1", "not an arithmetic"),
        ("1+" * 2000, "longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_expression_says_why(expression, message):
    with pytest.raises(ToolError, match=message):
        calculate(expression)


def test_the_current_time_is_now_in_the_zone():
    before = datetime.now(UTC).replace(microsecond=0)
    now = datetime.fromisoformat(current_time("Asia/Kolkata")["iso"])
    assert before <= now <= datetime.now(UTC)
    assert now.utcoffset() == timedelta(hours=5, minutes=30)


def test_a_time_is_converted_and_never_guessed():
    call = caller([convert_time])
    zones = {"from_timezone": "America/New_York", "to_timezone": "Asia/Tokyo"}
    assert call("convert_time", time="2026-07-01T20:00", **zones) == {
        "iso": "2026-07-02T09:00:00+09:00",
        "weekday": "Thursday",
        "timezone": "Asia/Tokyo",
    }
    for unclear in ("2026-03-08T02:30", "2026-11-01T01:30"):
        with pytest.raises(ToolError, match="clocks change"):
            call("convert_time", time=unclear, **zones)


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../zone", "Europe"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(ToolError, match="not a time zone"):
        current_time(zone)
