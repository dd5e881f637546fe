"""Keys that the API refuses go out under legal ones, and come back as they were."""

import pytest
from pydantic import BaseModel, Field

from tests.agent.shop import classic
from toolscript import Tool
from toolscript.testing import call

TEXT = {"type": "string"}


def record(*keys, **schema):
    return {"type": "object", "properties": dict.fromkeys(keys, TEXT), **schema}


def exchange(schema, given, **options):
    """The tool's definition as it was sent, and the arguments that its function got."""
    got = []
    find = Tool(name="find", input_schema=schema, function=lambda **named: got.append(named), **options)
    _, requests = classic([call("find", **given), "Done."], [find])
    assert got, requests[-1].last_result
    return requests[0].body["tools"][0], got[0]


def test_each_key_gets_a_telling_and_distinct_name():
    own = ["$top", "top", "DateSent<", "DateSent>=", "größe", "価格", "x" * 70, "x" * 71]
    legal = ["top_2", "top", "date_sent_lt", "date_sent_gte", "grosse", "key", "x" * 58, "x" * 58 + "_2"]
    sent, got = exchange(record(*own, required=["$top"]), dict(zip(legal, own, strict=True)))
    assert list(sent["input_schema"]["properties"]) == legal and sent["input_schema"]["required"] == ["top_2"]
    assert "価格" in sent["input_schema"]["properties"]["key"]["description"]
    assert got == dict(zip(own, own, strict=True))


def test_nested_keys_change_too_but_those_of_a_free_form_dict_are_data():
    properties = {
        "rows": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/row"}, {"type": "null"}]}},
        "by_name": {"type": "object", "additionalProperties": {"$ref": "#/$defs/row"}},
    }
    schema = {"type": "object", "properties": properties, "$defs": {"row": record("@id", required=["@id"])}}
    own = {"rows": [{"@id": "1"}, None], "by_name": {"id": {"@id": "2"}}}
    legal = {"rows": [{"id": "1"}, None], "by_name": {"id": {"id": "2"}}}
    sent, got = exchange(schema, legal, examples=[own])
    assert got == own and sent["input_examples"] == [legal]


@pytest.mark.parametrize("strict", [False, True])
def test_a_model_may_use_the_tools_own_key(strict):
    assert exchange(record("$top"), {"$top": "5"}, strict=strict)[1] == {"$top": "5"}


def test_an_output_type_may_have_such_keys():
    class Totals(BaseModel):
        amount: int = Field(alias="Total (€)")

    result, _ = classic([call("finish", total=5)], output_type=Totals)
    assert result.output.amount == 5


def test_an_older_drafts_keywords_are_translated_or_left_out():
    schema = record("$top", "skip", dependencies={"skip": ["$top"]}, additionalItems=False, prefixItems=0)
    sent, _ = exchange(schema, {"top": "5"})
    assert sent["input_schema"]["dependentRequired"] == {"skip": ["top"]}
