import json
import statistics

import pytest

from toolscript import Tool, ToolError, UsageError
from toolscript.tools.catalog import Catalog

DESCRIPTIONS = {
    "getWeatherForecast": "Temperature and rain for a city.",
    "send-email": "Send a message to someone's inbox.",
    "list_invoices": "List the bills of a customer.",
    "translate": "把文本翻译成英文",
}


def described(name, description, parameters=None):
    properties = {key: {"type": "string", "description": text} for key, text in (parameters or {}).items()}
    schema = {"type": "object", "properties": properties}
    return Tool(name=name, description=description, input_schema=schema, function=lambda **given: given)


def small(search="keyword"):
    return Catalog([described(*each) for each in DESCRIPTIONS.items()], search=search)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("forecasting the weather", ["getWeatherForecast"]),
        ("send_email", ["send-email"]),
        ("an invoice", ["list_invoices"]),
        ("翻译", ["translate"]),
        ("of the", []),
        ("", []),
    ],
)
def test_keyword_search(query, found):
    assert [each["tool"] for each in small().search(query)] == found


def test_a_result_says_what_to_call():
    [found] = small().search("send a message to a customer", limit=1)
    assert (found["tool"], found["name"]) == ("send-email", "send_email")
    assert found["stub"].startswith("async def send_email()")


def test_bad_searches_and_no_tools():
    assert Catalog([]).search("anything") == []
    with pytest.raises(ToolError, match="limit"):
        small().search("mail", limit=0)
    with pytest.raises(UsageError, match="hybrid"):
        small("semantic")


def test_past_the_budget_stubs_leave_the_prompt():
    catalog = Catalog([described(f"tool_{n}", f"Look up thing number {n}.") for n in range(1000)])
    assert (catalog.searched, small().searched) == (True, False)
    assert "search_tools" in catalog.stubs()
    assert "async def" not in catalog.stubs()
    assert (len(catalog.specs()), catalog.search("thing 731")[0]["tool"]) == (1000, "tool_731")


def test_hybrid_search_finds_by_meaning(public_data):
    """It downloads a model, so it runs only where the public data is at hand too."""
    pytest.importorskip("onnxruntime")
    assert small().search("will I need an umbrella") == []
    assert small("hybrid").search("will I need an umbrella")[0]["tool"] == "getWeatherForecast"


@pytest.mark.parametrize(("name", "least"), [("metatool", 0.62), ("seal-tools", 0.885)])
def test_public_catalogues_register_and_are_found(public_data, name, least):
    data = json.loads((public_data / "tool-search" / f"{name}.json").read_bytes())
    catalog = Catalog([described(**each) for each in data["tools"]])
    for each in data["tools"]:
        arguments = dict.fromkeys(each["parameters"], "x")
        assert catalog.tools[each["name"]].validate(arguments) == arguments

    def recall(query, gold):
        return len({found["tool"] for found in catalog.search(query)} & set(gold)) / len(set(gold))

    assert statistics.mean(recall(**each) for each in data["queries"]) >= least
