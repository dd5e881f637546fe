import asyncio
import enum
import functools
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict, Unpack

import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, ConfigDict, Field

from toolscript import Tool, ToolDefinitionError, ToolError, tool
from toolscript.tools.catalog import Catalog


class Colour(enum.Enum):
    RED = "red"


class Line(BaseModel):
    sku: str
    count: int = 1


class Exact(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    colour: Colour


class User(BaseModel):
    user_id: int = Field(alias="userId")


class Open(BaseModel, extra="allow"):
    sku: str


@dataclass
class Point:
    x: float
    y: float = 0


class Filter(TypedDict):
    field: str
    limit: NotRequired[int]


class Left(BaseModel):
    child: "Left | Right | None" = None


class Right(BaseModel):
    child: "Left | Right | None" = None


def taking(annotation):
    def take(value):
        return value

    take.__annotations__ = {"value": annotation}
    return tool(take)


def call(made, /, *positional, **keywords):
    result = made.function(**made.bind(positional, keywords))
    return asyncio.run(result) if made.is_async else result


@pytest.mark.parametrize(
    ("annotation", "given", "received"),
    [
        (int, 3.0, 3),
        (int, 2**70, 2**70),
        (float, Decimal("19.99"), 19.99),
        (date, "2025-01-31", date(2025, 1, 31)),
        (date, datetime(2025, 1, 31), date(2025, 1, 31)),
        (Decimal, "0.10", Decimal("0.10")),
        (bytes, b"\xff", b"\xff"),
        (set[int], [1, 2], {1, 2}),
        (frozenset[str], {"a"}, frozenset("a")),
        (tuple[int, str], [1, "a"], (1, "a")),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (int | str, "007", "007"),
        (int | float, 1.0, 1.0),
        (Path, "a/b", Path("a/b")),
        (Colour, "red", Colour.RED),
        (Line, {"sku": "a"}, Line(sku="a")),
        (Open, {"sku": "a", "more": 1}, Open(sku="a", more=1)),
        (Exact, {"day": "2025-01-31", "colour": "red"}, Exact(day=date(2025, 1, 31), colour=Colour.RED)),
        (Point, {"x": 1}, Point(1.0)),
        (User, {"user_id": 1}, User(userId=1)),
        (Iterable[int], ["1"], [1]),
        (Filter, {"field": "a"}, {"field": "a"}),
        (list["Line"], pd.DataFrame({"sku": ["a"]}), [Line(sku="a")]),
        ("list[Point]", [{"x": 2}], [Point(2.0)]),
        (Left, {"child": {"child": {}}}, Left(child=Left(child=Left()))),
    ],
)
def test_python_and_json_values_reach_the_declared_type(annotation, given, received):
    value = call(taking(annotation), value=given)
    assert (value, type(value)) == (received, type(received))


@pytest.mark.parametrize(
    ("annotation", "given"),
    [
        (int, 1.5),
        (int, True),
        (int, 1e18),
        (float, 2**53 + 1),
        (float, Decimal("0.12345678901234567890123")),
        (str, 7),
        (datetime, 20250131),
        (datetime, "20250131"),
        (date, datetime(2025, 1, 31, 9)),
        (list[str], pd.DataFrame({"name": ["a"]})),
        (dict[int, str], {"1": "a", 1: "b"}),
        (Line, {"sku": "a", "cuont": 5}),
        (Line, {"sku": "a", "count": True}),
        (Point, {"x": 1, "z": 5}),
        (Filter, {"field": "a", "limt": 5}),
        (Annotated[int, Field(gt=0)], 0),
    ],
)
def test_nothing_is_lost_in_silence(annotation, given):
    with pytest.raises(ToolError, match="Bad arguments: value"):
        call(taking(annotation), value=given)


def nested(depth):
    return functools.reduce(lambda inner, _: {"child": inner}, range(depth), 5)


@pytest.mark.parametrize(
    ("annotation", "given"),
    [
        (int, Decimal("1e999999999")),
        (float, 1 << 100_000),
        (Left, nested(100)),
        (set[int], [n * (2**61 - 1) for n in range(50_000)]),
        (list[int], ["x"] * 500_000),
        (Literal["a"], "x" * 1_000_000),
        (dict[str, int], {"x" * 1_000_000: "y"}),
        (pd.DataFrame, [{str(n): 1} for n in range(20_000)]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_hostile_argument_gets_a_short_refusal(annotation, given):
    with pytest.raises(ToolError) as refusal:
        call(taking(annotation), value=given)
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_table_may_come_as_rows_or_as_either_library(kind):
    rows = [{"id": 2**60 + 1}, {"id": None}]
    for given in (rows, pl.DataFrame(rows)):
        table = call(taking(kind), given)
        assert isinstance(table, kind)
        assert table["id"][0] == 2**60 + 1


def order(customer: str, lines: list[Line], rush: bool = False):
    return customer, lines, rush


@pytest.mark.parametrize(
    ("positional", "keywords", "words"),
    [
        (["a"], {}, "lines is missing"),
        (["a", []], {"rsuh": True}, "did you mean rush?"),
        (["a", [{"sku": 1}]], {}, "lines[0]['sku'] should be a valid string (got 1)"),
        (["a", []], {"customer": "b"}, "customer is given both"),
        (["a", [], True, 1], {}, "it takes customer, lines, rush"),
        ([{"customer": "a"}], {}, "lines is missing"),
    ],
)
def test_an_error_names_the_argument_and_the_fix(positional, keywords, words):
    with pytest.raises(ToolError) as refusal:
        tool(order).bind(positional, keywords)
    assert words in str(refusal.value)


def test_one_dict_holds_the_keywords_unless_it_can_be_the_first_argument():
    assert call(tool(order), {"customer": "a", "lines": []}) == ("a", [], False)
    assert call(taking(Line), {"sku": "a"}) == call(taking(Line), {"value": {"sku": "a"}}) == Line(sku="a")
    assert call(taking(dict), {"value": {}}) == {"value": {}}


def test_positional_only_and_other_keywords():
    @tool
    async def add(first: int, /, second: int = 1, **others: float):
        return first, second, others

    assert call(add, 1, third="2.5") == (1, 1, {"third": 2.5})
    assert Catalog([add]).specs() == [["add", "add", None, False]]


def test_unpacked_keywords_are_parameters():
    @tool
    def find(**keywords: Unpack[Filter]):
        return keywords

    assert call(find, field="a") == {"field": "a"}
    assert find.input_schema["required"] == ["field"]


def test_awkward_parameter_names_and_defaults():
    shared = []

    @tool
    def awkward(self: int, model_config: int, _id: int, log: list = shared, n: int = None):  # noqa: RUF013
        log.append((self, model_config, _id, n))

    call(awkward, self=1, model_config=2, _id=3, n=None)
    assert shared == [(1, 2, 3, None)]


def test_a_field_gives_a_default_and_another_name():
    @tool
    def send(sender: str = Field(alias="from"), tries: int = Field(3, gt=0)):
        return sender, tries

    assert call(send, from_="a") == call(send, **{"from": "a"}) == call(send, "a") == ("a", 3)


def test_what_a_partial_fixes_is_neither_shown_nor_settable():
    def fetch(account: str, path: str, token: str = "", **others):
        """Fetch a page."""
        return account, path, token

    made = tool(functools.partial(fetch, "acme", token="s3cret"))
    catalog = Catalog([made])
    assert call(made, "/a") == ("acme", "/a", "s3cret")
    assert "s3cret" not in catalog.stubs() + str(catalog.api_tool("fetch"))
    assert made.description == "Fetch a page."
    with pytest.raises(ToolError, match="no argument 'token'"):
        call(made, "/a", token="mine")


class Account:
    def __init__(self, balance):
        self.balance = balance

    @tool(effect="write")
    def deposit(self, amount: int) -> int:
        self.balance += amount
        return self.balance

    @tool
    @classmethod
    def bank(cls) -> str:
        return cls.__name__

    async def __call__(self, times: "int") -> int:
        """Multiply the balance."""
        return self.balance * times


def test_methods_and_callable_objects():
    first, second = Account(1), Account(100)
    assert (call(first.deposit, 1), call(second.deposit, 1), first.deposit(5)) == (2, 101, 7)
    assert (first.deposit.effect, first.deposit.most_at_once) == ("write", 1)
    assert call(Account.bank) == "Account"
    assert (call(tool(first), 2), tool(first).description) == (14, "Multiply the balance.")


def test_a_used_tool_can_be_pickled():
    made = tool(order, rate="5/10s")
    call(made, "a", [])
    again = pickle.loads(pickle.dumps(made))
    assert (call(again, "b", []), again.rate_window) == (("b", [], False), (5, 10.0))


@pytest.mark.parametrize(
    "docstring",
    [
        "Find.\n\nArgs:\n    value (int): The id,\n        in full.\n\nCaveat:\n    Slow.",
        "Find.\n\nCaveat:\n    Slow.\n\n:param value: The id,\n    in full.",
        "Find.\n\nCaveat:\n    Slow.\n\nParameters\n----------\nvalue : int\n    The id,\n    in full.",
    ],
)
def test_a_docstring_is_shared_out_with_nothing_lost(docstring):
    def find(value: int): ...

    find.__doc__ = docstring
    assert tool(find).description == "Find.\n\nCaveat:\n    Slow."
    assert tool(find).input_schema["properties"]["value"]["description"].split() == [
        "The",
        "id,",
        "in",
        "full.",
    ]


def variadic(*numbers: int): ...


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (taking(asyncio.Lock), "'take'.*parameter 'value'.*functools.partial"),
        (taking("Unknown"), "parameter 'value' can't be found"),
        (variadic, r"\*numbers"),
        (Account, "is a class"),
        (Account.deposit, "no instance"),
        (lambda: 1, "has no name"),
        (42, "not a tool"),
        (tool(order, examples=[{"customer": 1}]), "example 1"),
        (tool(taking(dict).function, strict=True), "can't be strict"),
        (tool(taking(Left).function, strict=True), "recursive"),
    ],
)
def test_a_tool_that_cannot_be_described_says_why(given, words):
    with pytest.raises(ToolDefinitionError, match=words):
        Catalog([given])


@pytest.mark.parametrize(
    "options",
    [
        {"effect": "delete"},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"retries": -1},
        {"rate": "fast"},
        {"rate": "0/s"},
        {"rate": "5/ms"},
        {"concurrency": 0},
        {"cache": True, "effect": "write"},
        {"key": "id"},
        {"callers": "model"},
        {"examples": {"customer": "a"}},
    ],
    ids=str,
)
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(ToolDefinitionError, match=f"'order' has {next(iter(options))}="):
        Tool(function=order, **options)
