import functools
import json
from datetime import date
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pytest

from toolscript import Tool, ToolDefinitionError, ToolError
from toolscript.tools.catalog import Catalog

TEXT = {"type": "string"}


def raw(properties=None, **schema):
    schema = {"type": "object", **schema} | ({} if properties is None else {"properties": properties})
    return Tool(name="raw", description="", input_schema=schema, function=lambda **keywords: keywords)


def test_the_function_sees_the_original_keys():
    keys = ["from", "class", "x-id", "x_id", "self", "name", "timeout"]
    made = raw(dict.fromkeys(keys, TEXT), required=["class"])
    given = {
        "from_": "a",
        "class_": "b",
        "x_id_2": "c",
        "x_id": "d",
        "self": "e",
        "name": "f",
        "timeout": "g",
    }
    assert made.validate(given) == dict(zip(keys, "abcdefg", strict=True))
    assert made.bind(["b"], {"from": "a"}) == made.bind([{"class": "b", "from": "a"}], {})
    with pytest.raises(ToolError, match="from is given twice"):
        made.validate({"class": "b", "from": "a", "from_": "a"})


@pytest.mark.parametrize(
    ("given", "received"),
    [
        (date(2025, 1, 31), "2025-01-31"),
        (Decimal("19.99"), 19.99),
        (Decimal(5), 5),
        (UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        ({10, 9}, [9, 10]),
        ({1: (2, 2**70)}, {"1": [2, 2**70]}),
        (pd.DataFrame({"a": ["x", None]}), [{"a": "x"}, {"a": None}]),
    ],
)
def test_the_function_gets_json_values(given, received):
    assert json.dumps(raw({"v": {}}).validate({"v": given})) == json.dumps({"v": received})


@pytest.mark.parametrize(
    "given", [b"\xff", float("nan"), Decimal("0.1234567890123456789012"), {1: 1, "1": 2}]
)
def test_what_json_would_lose_is_refused(given):
    with pytest.raises(ToolError, match=r"v\[0\] (is|has)"):
        raw({"v": {}}).validate({"v": [given]})


def test_a_whole_float_is_an_integer_and_valid_defaults_are_filled():
    made = raw({"n": {"type": "integer"}, "unit": TEXT | {"default": "kg"}, "note": TEXT | {"default": None}})
    assert json.dumps(made.interface.with_defaults(made.validate({"n": 3.0}))) == '{"n": 3, "unit": "kg"}'


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "from_ is missing"),
        ({"from": 1}, "from_ must be of type string (got 1)"),
        ({"from": "a", "sizee": 1}, "did you mean size?"),
        ({"from": "a", "size": "x" * 10_000}, "['S', 'M'] (got a str of 10,000 characters)"),
        ({"from": "a", "size": None}, "leave it out"),
        ({"from": "a", "tags": [1]}, "tags[0] must be of type string"),
    ],
)
def test_an_error_names_the_argument_and_the_fix(keywords, words):
    tags = {"anyOf": [{"type": "array", "items": TEXT}, {"type": "null"}]}
    with pytest.raises(ToolError) as refusal:
        raw({"from": TEXT, "size": {"enum": ["S", "M"]}, "tags": tags}, required=["from"]).validate(keywords)
    assert words in str(refusal.value)


def test_an_open_schema_takes_any_keyword():
    for made in (raw(), raw({"a": TEXT}, additionalProperties=True)):
        assert made.validate({"b": 1}) == {"b": 1}
        assert Catalog([made]).specs()[0][2] is None


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
@pytest.mark.parametrize("more", [{}, {"unevaluatedProperties": False}], ids=str)
def test_a_deep_argument_to_a_branching_schema_is_refused_in_time(keyword, more):
    node = {"$ref": "#/$defs/node"}
    forms = [{"type": "object", "properties": {"child": node, key: TEXT}} for key in "ab"]
    made = raw({"tree": node}, **{"$defs": {"node": {keyword: forms, **more}}})
    with pytest.raises(ToolError, match="tree"):
        made.validate({"tree": functools.reduce(lambda inner, _: {"child": inner}, range(60), 5)})


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=(a+)+$)", "(?=.*x)y"])
@pytest.mark.parametrize("length", [1000, 1_000_000])
def test_a_pattern_cannot_hang_the_host(pattern, length):
    with pytest.raises(ToolError, match="v "):
        raw({"v": TEXT | {"pattern": pattern}}).validate({"v": "a" * length + "!"})


def test_a_pattern_may_look_ahead():
    made = raw({"v": TEXT | {"pattern": r"^(?=.*\d)"}})
    assert made.validate({"v": "a1"}) == {"v": "a1"}
    with pytest.raises(ToolError, match="v doesn't match its pattern"):
        made.validate({"v": "ab"})


def test_unique_items_are_checked_in_time():
    made = raw({"v": {"uniqueItems": True}})
    close_together = [2**70 + n for n in range(20_000)]
    assert made.validate({"v": close_together}) == {"v": close_together}
    with pytest.raises(ToolError, match="v must not repeat an item"):
        made.validate({"v": [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]})


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(TEXT))
    with pytest.raises(ToolDefinitionError, match="within the schema"):
        Catalog([raw({"v": {"$ref": (tmp_path / "other.json").as_uri()}})])


@pytest.mark.parametrize(
    ("made", "words"),
    [(raw({"v": {"type": "str"}}), "properties/v/type"), (raw(type="array"), '"type": "object"')],
)
def test_a_bad_schema_says_where(made, words):
    with pytest.raises(ToolDefinitionError, match=words):
        Catalog([made])


def test_the_api_gets_one_object_with_standard_keywords():
    pair = {"type": "array", "items": [TEXT, TEXT], "x-order": 1}
    forms = [
        {"properties": {key: {"$ref": "#/definitions/pair"}}, "required": [key]} for key in ("a", "x-order")
    ]
    made = raw(oneOf=forms, definitions={"pair": pair})
    assert Catalog([made]).api_tool("raw")["input_schema"] == {
        "type": "object",
        "properties": {"a": {"$ref": "#/$defs/pair"}, "x-order": {"$ref": "#/$defs/pair"}},
        "required": [],
        "$defs": {"pair": {"type": "array", "prefixItems": [TEXT, TEXT], "items": True}},
    }
    with pytest.raises(ToolError, match="none of the forms"):
        made.validate({"a": ["1", "2"], "x_order": ["1", "2"]})


@pytest.mark.parametrize(
    "schema", [TEXT, TEXT | {"enum": ["ada"]}, {"allOf": [{"$ref": "#/$defs/name"}]}, {"const": "ada"}]
)
def test_nullable_takes_none_and_still_checks_other_values(schema):
    tool = raw({"owner": schema | {"nullable": True}}, **{"$defs": {"name": TEXT}})
    assert [tool.validate({"owner": value}) for value in (None, "ada")] == [{"owner": None}, {"owner": "ada"}]
    assert "None" in Catalog([tool]).stubs() and "null" in json.dumps(Catalog([tool]).api_tool("raw"))
    with pytest.raises(ToolError):
        tool.validate({"owner": 5})


LEVELS = TEXT | {
    "oneOf": [{"const": "P1", "description": "Wakes someone"}, {"enum": ["P2"], "title": "Waits"}]
}


@pytest.mark.parametrize("schema", [LEVELS, {"$ref": "#/$defs/level"}, {"type": "array", "items": LEVELS}])
def test_a_stub_says_what_each_choice_means(schema):
    stub = Catalog(
        [raw({"level": schema | {"description": "How bad."}}, **{"$defs": {"level": LEVELS}})]
    ).stubs()
    assert "Literal['P1', 'P2']" in stub and "level: How bad. ('P1': Wakes someone, 'P2': Waits)" in stub


def test_a_stub_gives_the_key_where_a_name_has_lost_part_of_it():
    stub = Catalog([raw(dict.fromkeys(["Sent<", "Sent>", "x-id", "from"], TEXT))]).stubs()
    assert "Sent_: Stands for 'Sent<'." in stub and "Sent_2: Stands for 'Sent>'." in stub
    assert stub.count("Stands for") == 2
