import pickle

import pytest

from tests.mcp.starting import LIBRARY, SHOP, shop_over_http
from tests.ready_tools.calling import caller
from tests.ready_tools.processes import ends
from toolscript import Image, MCPServer, Permissions, Sandbox, ToolError


@pytest.fixture(scope="module", params=["stdio", "http"])
def shop(request):
    if request.param == "stdio":
        with MCPServer(command=SHOP, env={"colour": "green"}, trusted=True) as server:
            yield server
    else:
        with shop_over_http() as url, MCPServer(url=url, headers={"colour": "green"}, trusted=True) as server:
            yield server


@pytest.fixture
def call(shop):
    call = caller([shop])
    yield call
    call.close()


def named(server):
    return {tool.name: tool for tool in server.tools()}


def test_results_are_plain_values(call):
    assert call("items", count=1) == [{"name": "item 0", "price": 1.5}]
    assert call("items", count=0) == []
    assert call("sample", kind="dict") == {"a": [1]}
    assert call("sample", kind="id") == "1e5"
    assert call("sample", kind="nothing") is None
    assert call("sample", kind="picture") == Image(b"png", "image/png")
    assert call("sample", kind="large") == "x" * 2_000_000


def test_the_server_gets_its_settings_and_no_others(call):
    assert call("setting", name="colour") == "green"
    assert call("setting", name="PYTEST_VERSION") is None


def test_effects_come_from_annotations(shop):
    tools = named(shop)
    assert [tools[name].effect for name in ("items", "order", "open_counter")] == [
        "read",
        "write",
        "destructive",
    ]


def test_a_program_sees_typed_stubs_and_catches_errors(shop):
    with Sandbox([shop], backend="local") as box:
        assert "items(count: int) -> list[Item]" in box.tool_definition["description"]
        run = box.run(
            "print(sum(map(len, await items.map([{'count': n} for n in range(50)]))))\n"
            "try:\n    await sold_out()\nexcept ToolError as error:\n    print(error)"
        )
    assert run.stdout.startswith("1225\n")
    assert "Sold out." in run.stdout


def test_a_changed_list_is_taken_up(shop):
    before = shop.tools()
    with Sandbox([shop], backend="local", permissions=Permissions(allow=["*"])) as box:
        box.run("await pid()")
        assert shop.tools() is before
        box.run("await open_counter()")
        while shop.tools() is before:  # Over HTTP, the notice and the result travel apart.
            box.run("await pid()")
        assert box.run("print(await counter())").stdout == "next, please\n"


def test_an_untrusted_read_asks(shop):
    copy = pickle.loads(pickle.dumps(shop))
    copy.trusted = False
    call = caller([copy], Permissions())
    with pytest.raises(ToolError, match="Denied"):
        call("pid")
    call.close()


def test_an_older_server_with_pages_odd_names_and_changes():
    with Sandbox([MCPServer(command=LIBRARY)], backend="local", permissions=Permissions(allow=["*"])) as box:
        run = box.run("await grow()\n(await from_(x_id=1, self='me'))['arguments']")
        assert run.value == "{'x-id': 1, 'self': 'me'}"
        assert (
            box.run("print((await list_books())['tool'], (await grown())['tool'])").stdout
            == "list-books grown\n"
        )


def test_a_value_that_json_lacks_fails_alone():
    call = caller([MCPServer(command=LIBRARY)])
    first = call("pid")["pid"]
    for arguments in ({"x-id": float("nan")}, {"self": "\ud800"}):
        with pytest.raises(ToolError, match="JSON"):
            call("from", **arguments)
    with pytest.raises(ToolError, match="says: Not here"):
        call("refuse")
    assert call("pid", _again=True)["pid"] == first
    call.close()


def test_two_servers_may_share_a_tool_name():
    call = caller([MCPServer(command=LIBRARY, name="town"), MCPServer(command=LIBRARY, name="school")])
    try:
        assert call("pid")["pid"] != call("school_pid")["pid"]
    finally:
        call.close()


def test_a_prefix_renames_the_tools():
    call = caller([MCPServer(command=LIBRARY, prefix="town_")])
    assert call("town_pid")["tool"] == "pid"
    call.close()


def test_a_shared_server_ends_with_its_last_user_and_can_start_again():
    server = MCPServer(command=LIBRARY)
    first, second = caller([server]), caller([server])
    pid = first("pid")["pid"]
    first.close()
    assert second("pid")["pid"] == pid
    second.close()
    assert ends(pid)
    third = caller([server])
    assert third("pid")["pid"] != pid
    third.close()
