import dataclasses
import os
import subprocess
import sys
import uuid
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from anthropic import beta_tool
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    RootModel,
    SecretStr,
    model_validator,
)

from toolscript import Tool, tool
from toolscript.tools.describe.identity import call_key


def taking(kind, default=..., **options):
    def save(value): ...

    save.__annotations__ = {"value": kind}
    save.__defaults__ = None if default is ... else (default,)
    return tool(save, **options)


def key(made, *positional, **keywords):
    return call_key(made, made.bind(positional, keywords))


@dataclasses.dataclass
class Line:
    sku: str
    count: int = 1
    id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)


class Order(BaseModel):
    lines: list[Line]
    tags: list[str] = Field(default_factory=list)
    parts: list["Order"] = []


@dataclasses.dataclass
class Stamped:
    text: str
    id: Any = dataclasses.field(init=False)

    def __post_init__(self):
        self.id = uuid.uuid4()


class FilledBefore(BaseModel):
    text: str
    id: uuid.UUID
    count: int = 1

    @model_validator(mode="before")
    @classmethod
    def fill(cls, data):
        data.setdefault("id", uuid.uuid4())
        return data


class Person(BaseModel):
    name: str
    surname: str = ""
    seen: datetime | None = None

    @model_validator(mode="after")
    def split(self):
        self.name, _, self.surname = self.name.partition(" ")
        self.seen = datetime.now()
        return self


class Cat(BaseModel):
    kind: Literal["cat"]
    line: Line = Field(alias="the-line")


class Dog(BaseModel):
    kind: Literal["dog"]


def build(text):
    return FilledBefore(text=text, id=uuid.uuid4())


ID, OTHER_ID = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
A, B = {"sku": "a"}, {"sku": "b"}
# A type, then groups of values: equal within a group, and different between groups.
GROUPS = [
    (Line, [A, A | {"count": "1"}], [B], [A | {"count": 2}], [A | {"id": ID}], [A | {"id": OTHER_ID}]),
    (Order, [{"lines": [A]}, {"tags": [], "lines": (A,)}], [{"lines": [A, A]}], [{"lines": [B]}]),
    (Order, [{"lines": [], "parts": [{"lines": [A]}]}], [{"lines": [], "parts": [{"lines": [B]}]}]),
    (dict[str, Line | None], [{"x": A}], [{"x": None}], [{"y": A}]),
    (RootModel[list[Line]], [[A], [A | {"count": 1}]], [[B]]),
    (Stamped, [{"text": "a"}], [{"text": "b"}]),
    (FilledBefore, [{"text": "a"}, {"text": "a", "count": 1}], [{"text": "b"}], [{"text": "a", "id": ID}]),
    (Person, [{"name": "Ada King"}], [{"name": "Ada Byron"}]),
    (Annotated[str, AfterValidator(build)], ["a"], ["b"]),
    (Annotated[str, PlainValidator(build)], ["a"], ["b"]),
    (Annotated[FilledBefore, BeforeValidator(build)], ["a"], ["b"]),
    (
        Annotated[Cat | Dog, Field(discriminator="kind")],
        [{"kind": "cat", "the-line": A}, {"kind": "cat", "line": A}],
        [{"kind": "cat", "line": B}],
        [{"kind": "dog"}],
    ),
    (date, ["2025-01-31", date(2025, 1, 31)], ["2025-02-01"]),
    (SecretStr, ["a"], ["b"]),
    (Path, ["a"], ["b"]),
    (
        Any,
        *([1, 1.0], [True], ["1"], [b"1"], [1.5], [None], [0, -0.0], [float("nan"), -float("nan")]),
        *([Decimal("1.50"), Decimal("1.5")], [10**5000], ["\ud800"], ["a" * 3_000_000], ["a" * 3_000_001]),
        *([[1, 2], (1.0, 2)], [[2, 1]], [[[1], 2]], [{1, 2}, frozenset({2, 1})], [["nan"]], [[]], [{}]),
        *([{"a": 1, 2: 3}, {2: 3.0, "a": 1}], [{"a": 3, 2: 1}], [["ab", "c"]], [["a", "bc"]]),
    ),
]


@pytest.mark.parametrize("case", GROUPS, ids=lambda case: str(case[0])[:40])
def test_calls_are_equal_when_they_were_given_the_same(case):
    kind, *groups = case
    made = taking(kind)
    fresh = lambda value: dict(value) if isinstance(value, dict) else value  # noqa: E731
    keys = [{key(made, value=fresh(value)) for value in group * 2} for group in groups]
    assert [len(each) for each in keys] == [1] * len(groups)
    assert len(set.union(*keys)) == len(groups)


def test_a_parameter_left_to_its_factory_makes_no_difference():
    made = taking(uuid.UUID, Field(default_factory=uuid.uuid4))
    assert key(made) == key(made) != key(made, ID) != key(made, OTHER_ID)
    assert made.validate({})["value"] != made.validate({})["value"]


@pytest.mark.parametrize("default", ["Hello", None, ["a"], (1, 2), {}])
def test_leaving_a_default_out_is_spelling_it_out(default):
    made = taking(Any, default)
    assert key(made) == key(made, value=default) != key(made, "other")


def test_a_default_that_the_tool_changes_makes_no_difference():
    made = taking(list, log := [])
    before = key(made)
    log.append("called")
    assert key(made) == before


def test_key_may_return_a_model():
    class Ticket(BaseModel):
        text: str
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    made = taking(Ticket, key=lambda arguments: arguments["value"])
    assert key(made, value={"text": "a"}) == key(made, value={"text": "a"}) != key(made, value={"text": "b"})


def test_tools_differ():
    assert key(taking(int, name="a"), 1) != key(taking(int, name="b"), 1)


def test_keys_are_the_same_in_another_process():
    code = """
from toolscript import tool
from toolscript.tools.describe.identity import call_key
made = tool(lambda tags, client=object(): None, name="save")
print(call_key(made, made.validate({"tags": {"a", "b", "c", "d"}})).hex())
"""
    run = lambda seed: subprocess.check_output(  # noqa: E731
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
    )
    assert run("1") == run("2")


SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "active": {"type": "boolean", "default": True}},
}


def test_a_schema_s_default_is_seen_by_keys_but_not_sent():
    made = Tool(name="update", input_schema=SCHEMA, function=lambda **fields: None)
    arguments = made.validate({"name": "Ada"})
    assert made.interface.with_defaults(arguments) == {"name": "Ada", "active": True}
    assert arguments == {"name": "Ada"}
    assert key(made, name="Ada") == key(made, active=True, name="Ada") != key(made, name="Ada", active=False)
    keyed = Tool(
        name="update", input_schema=SCHEMA, function=made.function, key=lambda given: given["active"]
    )
    assert key(keyed, name="Ada") == key(keyed, active=True)


def test_a_schema_s_default_is_sent_only_if_the_function_requires_it():
    def update(active: bool): ...

    def sent(function):
        return Tool(name="update", input_schema=SCHEMA, function=function).validate({})

    assert sent(update) == {"active": True}
    assert sent(lambda active=False: None) == {}
    assert tool(beta_tool(update, input_schema=SCHEMA)).validate({}) == {"active": True}
