import asyncio
import base64
import re

import pytest
from anthropic import beta_async_tool, beta_tool
from anthropic.tools.computer import BetaAbstractComputerToolset20260801, BetaScreenshotResult
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from tests.agent.shop import picture
from toolscript import Tool, ToolDefinitionError, ToolError, tool
from toolscript.tools.catalog import Catalog
from toolscript.tools.content import content_blocks


def named(name, **options):
    return Tool(name=name, description="", input_schema={"type": "object"}, function=lambda: name, **options)


class Source:
    def __init__(self, name, *tools, fails=False):
        self.name, self.listed, self.fails, self.users = name, list(tools), fails, 0

    def open(self):
        if self.fails:
            raise OSError("no such server")
        self.users += 1

    def tools(self):
        return self.listed

    def close(self):
        self.users -= 1


def test_each_name_gets_its_own_alias():
    aliases = {
        "list-items": "list_items_2",
        "list_items": "list_items",
        "docs.find": "docs_find",
        "3d_view": "_3d_view",
        "import": "import_",
        "sum": "sum_",
        "finish": "finish_",
        "asyncio": "asyncio_",
        "ﬁnd": "find",
        "x" * 200: "x" * 200,
    }
    catalog = Catalog(map(named, aliases))
    assert {name: catalog.alias(name) for name in aliases} == aliases
    compile(catalog.stubs(), "stubs", "exec")
    for name in aliases:
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", catalog.api_tool(name)["name"])
        assert catalog.from_api_name(catalog.api_name(name)) == name


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([named("a"), named("a")], "Two tools are named 'a'"),
        (named("a"), "must be a list"),
        ([{"name": "a", "input_schema": {}}], "no function to run"),
        ([{"type": "bash_20250124", "name": "bash"}], "run on your side"),
    ],
)
def test_a_bad_list_is_refused(tools, words):
    with pytest.raises(ToolDefinitionError, match=words):
        Catalog(tools)


def test_a_server_tool_keeps_its_name():
    search = {"type": "web_search_20260318", "name": "web_search"}
    catalog = Catalog([named("web_search"), search])
    assert (catalog.server_tools, catalog.api_name("web_search")) == ([search], "web_search_2")


def test_callers_decide_who_is_told():
    catalog = Catalog(
        [named(f"by_{who}", callers=who) for who in ("program", "direct", "both")] + [named("by")]
    )
    assert [spec[0] for spec in catalog.specs()] == ["by_program", "by_both", "by"]
    assert "by_direct" not in catalog.stubs()
    assert [name for name, each in catalog.tools.items() if each.offered_directly] == ["by_direct", "by_both"]
    assert catalog.search("by_program", caller="direct") == []


def test_strict_and_examples_reach_the_api():
    @tool(strict=True, examples=[{"days": {1}}])
    def plan(days: set[int]): ...

    definition = Catalog([plan]).api_tool("plan")
    assert (definition["strict"], definition["input_examples"]) == (True, [{"days": [1]}])
    assert definition["input_schema"]["additionalProperties"] is False
    assert "uniqueItems" not in definition["input_schema"]["properties"]["days"]


def test_a_changed_list_changes_no_name():
    first, second = Source("town", named("a-b")), Source("school", named("a-b"))
    catalog = Catalog([first, second])
    catalog.open()
    specs = catalog.specs()
    assert not catalog.refresh()
    assert catalog.specs() is specs
    first.listed = [named("a_b")]
    assert catalog.refresh()
    assert [spec[:2] for spec in catalog.specs()] == [["a_b", "a_b_2"], ["school_a-b", "school_a_b"]]
    assert (catalog.listed_name("school_a-b"), catalog.from_api_name("a-b")) == ("a-b", None)
    catalog.close()
    catalog.close()
    assert (first.users, second.users) == (0, 0)


def test_a_source_that_fails_leaves_none_open():
    good = Source("good")
    with pytest.raises(OSError, match="no such server"):
        Catalog([good, Source("bad", fails=True)]).open()
    assert good.users == 0


def test_one_faulty_tool_of_a_source_is_left_out_with_a_warning(caplog):
    faulty = Tool(name="faulty", input_schema={"type": "str"}, function=print)
    catalog = Catalog([Source("server", faulty, named("sound"))])
    catalog.open()
    assert list(catalog.tools) == ["sound"]
    assert "faulty" in caplog.text


def test_the_sdks_function_tools():
    @beta_tool
    def double(n: int) -> str:
        """Double a number."""
        return str(2 * n)

    @beta_async_tool(name="cap", input_schema={"type": "object", "properties": {"n": {"maximum": 5}}})
    async def capped(n: int) -> str:
        return str(n)

    catalog = Catalog([tool(double, effect="read"), capped])
    assert "async def double(n: int) -> str:  # only reads" in catalog.stubs()
    assert catalog.tools["double"].function(n=2) == "4"
    assert catalog.tools["cap"].is_async
    assert asyncio.run(catalog.tools["cap"].function(n=5)) == "5"
    with pytest.raises(ToolError, match="maximum"):
        catalog.tools["cap"].validate({"n": 6})


def test_the_sdks_memory_tool(tmp_path):
    catalog = Catalog([BetaLocalFilesystemMemoryTool(base_path=str(tmp_path))])
    memory = catalog.tools["memory"]
    memory.function(**memory.validate({"command": "create", "path": "/memories/a.txt", "file_text": "hi"}))
    assert (tmp_path / "memories/a.txt").read_text() == "hi"
    assert (catalog.api_tool("memory")["type"], catalog.specs()) == ("memory_20250818", [])


def test_the_computer_toolset():
    data = base64.b64encode(picture(4, 4)).decode()

    class Screen(BetaAbstractComputerToolset20260801):
        def screenshot(self, context, input):
            return BetaScreenshotResult(data=data, media_type="image/png")

    definition = {"type": "computer_toolset_20260801"}
    own = Catalog([Tool(definition=definition, function=lambda action: action)])
    assert (own.api_tool("computer"), own.from_api_name("computer")) == (definition, "computer")
    blocks = content_blocks(Catalog([Screen()]).tools["computer"].function(action="screenshot"))
    assert blocks[0]["source"]["data"] == data
