import ast
import enum
import random
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest
from pydantic import BaseModel, Field

from toolscript import Image, Tool, tool
from toolscript.tools.catalog import Catalog

TEXT = {"type": "string"}


class Status(enum.Enum):
    OPEN = "open"
    PAID = "paid"


@dataclass
class Vendor:
    name: str


class Expense(BaseModel):
    expense_id: int = Field(alias="expenseId")
    amount: Decimal = Field(description="In euros.")
    status: Status = Status.OPEN
    vendor: Vendor | None


def raw(schema, name="raw", description="", **options):
    return Tool(
        name=name, description=description, input_schema=schema, function=lambda **given: given, **options
    )


def stubs(*tools):
    text = Catalog(tools).stubs()
    compile(text, "stubs", "exec")
    return text


def test_a_stub_says_what_really_arrives():
    @tool(effect="read", examples=[{"since": "2025-01-31"}])
    def get_expenses(since: date, *, limit: int = 10) -> list[Expense]:
        """Return expense lines.

        Args:
            since: The first day.
        """

    assert stubs(get_expenses) == (
        "class Vendor(TypedDict):\n"
        "    name: str\n\n"
        "class Expense(TypedDict):\n"
        "    expense_id: int\n"
        "    amount: Decimal  # In euros.\n"
        "    status: Literal['open', 'paid']\n"
        "    vendor: Vendor | None\n\n"
        "async def get_expenses(since: date, *, limit: int = 10) -> list[Expense]:  # only reads\n"
        '    """Return expense lines.\n'
        "    since: The first day.\n"
        '    Example: await get_expenses(since=\'2025-01-31\')"""'
    )


@pytest.mark.parametrize(
    ("annotation", "text", "declared"),
    [
        (dict[int, set[str]], "dict[int, set[str]]", True),
        (tuple[bytes, Decimal], "tuple[bytes, Decimal]", True),
        (list[str | Image], "list[str | Image]", True),
        (None, "None", True),
        (pd.DataFrame, "pd.DataFrame", False),
        (list[dict], "list[dict[str, Any]]", False),
        ("OnlyForTypeCheckers", "Any", False),
    ],
)
def test_return_types(annotation, text, declared):
    def get(): ...

    get.__annotations__ = {"return": annotation}
    assert stubs(get) == f"async def get() -> {text}: ..."
    assert tool(get).declares_shape is declared


def test_references_recursion_and_unions_show_their_fields():
    node = {"properties": {"x-id": TEXT, "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}
    either = {"anyOf": [TEXT, {"type": "integer", "minimum": 1}]}
    schema = {"properties": {"id": either, "tree": {"$ref": "#/$defs/Node"}}, "required": ["tree"]}
    assert stubs(raw(schema | {"$defs": {"Node": node}}, effect="write")) == (
        "Node = TypedDict('Node', {\n"
        "    'x-id': NotRequired[str],\n"
        "    'children': NotRequired[list[Node]],\n"
        "})\n\n"
        "async def raw(tree: Node, id: str | int = ...) -> Any:  # writes\n"
        '    """id: (minimum 1)"""'
    )
    assert stubs(raw({"type": "object"})) == "async def raw(**keywords: Any) -> Any: ..."


def test_a_class_is_written_once_and_two_with_one_name_stay_apart():
    def with_item(name, key):
        return raw({"properties": {"item": {"title": "Item", "properties": {key: TEXT}}}}, name)

    text = stubs(with_item("first", "a"), with_item("second", "a"), with_item("third", "b"))
    assert text.count("class ") == 2
    assert "second(item: Item = ...)" in text
    assert "third(item: Item2 = ...)" in text


def test_a_class_that_goes_in_and_comes_out_is_written_once():
    def save(vendor: Vendor) -> Vendor: ...

    assert stubs(save).endswith("str\n\nasync def save(vendor: Vendor) -> Vendor: ...")


def random_text(rng):
    pieces = [
        '"',
        '"""',
        "\\",
        "\n",
        "\r",
        "\0",
        "\u2028",
        "#",
        " ",
        "a",
        "é",
        "ﬁ",
        "3",
        "-",
        "__",
        "None",
        "class",
    ]
    return "".join(rng.choices(pieces, k=rng.randint(1, 4)))


def random_schema(rng, depth):
    def below():
        return random_schema(rng, depth - 1)

    forms = [lambda: TEXT, lambda: {"$ref": "#"}, lambda: {"enum": [random_text(rng), None]}]
    if depth:
        forms += [
            lambda: {"type": "array", "items": below()},
            lambda: {rng.choice(["anyOf", "allOf"]): [below(), below()]},
            lambda: {"properties": {random_text(rng): below() for _ in range(3)}, "title": random_text(rng)},
        ]
    return rng.choice(forms)() | {"description": random_text(rng), "default": random_text(rng)}


@pytest.mark.parametrize("seed", range(100))
def test_any_names_and_text_make_one_function_that_compiles(seed):
    rng = random.Random(seed)
    properties = {random_text(rng): random_schema(rng, 3) for _ in range(4)}
    schema = {"properties": properties, "required": rng.sample(list(properties), 1)}
    made = raw(schema, f"t {seed}", random_text(rng) + "\ud800" * (seed % 2))
    *classes, function = ast.parse(stubs(made)).body
    assert all(isinstance(each, ast.ClassDef | ast.Assign) for each in classes)
    assert len(function.body) == 1
    assert [each.arg for each in function.args.args] == [each.alias for each in made.interface.parameters]
