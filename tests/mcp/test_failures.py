import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from tests.mcp.starting import LIBRARY, SHOP, shop_over_http
from tests.ready_tools.calling import caller
from tests.ready_tools.processes import ends
from toolscript import MCPServer, Permissions, Sandbox, ServerError, ToolError
from toolscript.mcp import connection


def test_a_write_cut_off_by_death_is_never_sent_again(tmp_path):
    shop = MCPServer(command=SHOP, cwd=tmp_path)
    with Sandbox([shop], backend="local", permissions=Permissions(allow=["*"])) as box:
        first, second = (box.run("await order('ledger', then='die')") for _ in range(2))
        assert "'shop' died" in first.summary
        assert "unknown" in second.error.message.lower()
        assert (tmp_path / "ledger").read_text() == "x"
        assert box.run("print(await die_once('marker'))").stdout == "alive\n"


def test_a_hung_server_times_out_and_is_replaced(tmp_path):
    with closing(caller([MCPServer(command=SHOP, timeout=2)])) as call:
        pid = call("pid")
        with pytest.raises(ToolError, match="no answer in 2 s"):
            call("order", ledger="ledger", then="hang")
        assert call("order", ledger="ledger") == "ordered"
        assert ends(pid)
    assert (tmp_path / "ledger").read_text() == "xx"


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_server_lost_while_idle_is_replaced_before_a_write_is_sent(monkeypatch, fate):
    monkeypatch.setattr(connection, "CHECK_AFTER_IDLE", 0)
    with closing(caller([MCPServer(command=LIBRARY, timeout=1)])) as call:
        pid = call("pid")["pid"]
        os.kill(pid, fate)
        assert call("pid", _again=True)["pid"] != pid


def test_a_write_to_a_web_server_that_is_down_is_known_not_to_have_run(tmp_path):
    with shop_over_http() as url:
        call = caller([MCPServer(url=url)])
        with pytest.raises(ToolError, match=r"(?i)unknown"):
            call("order", ledger="ledger", then="die")
    with pytest.raises(ToolError, match="not sent"):
        call("order", ledger="ledger")
    with shop_over_http(urlsplit(url).port), closing(call):
        assert call("order", ledger="ledger") == "ordered"
    assert (tmp_path / "ledger").read_text() == "xx"


def test_a_garbled_answer_leaves_the_outcome_unknown():
    with (
        closing(caller([MCPServer(command=LIBRARY)])) as call,
        pytest.raises(ToolError, match=r"(?i)unknown"),
    ):
        call("garble")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": ["./no-such-server"]}, "Can't run ./no-such-server"),
        (
            {"command": [sys.executable, "-c", "exit('TOKEN is missing')"]},
            "TOKEN is missing\nIt exited with code 1",
        ),
        ({"command": ["sleep", "600"], "start_timeout": 0.5}, r"no answer in 0\.5 s"),
        ({"command": LIBRARY, "cwd": "missing"}, "missing"),
    ],
)
def test_a_server_that_cannot_start_says_why(options, message):
    with pytest.raises(ServerError, match=message):
        MCPServer(**options).open()


def test_a_refused_login_shows_the_status_and_no_secret():
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusing) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        server = MCPServer(
            url=f"http://127.0.0.1:{site.server_port}/?key=hunter2", headers={"Key": "hunter2"}
        )
        with pytest.raises(ServerError, match="HTTP 401") as raised:
            server.open()
        site.shutdown()
    assert "hunter2" not in f"{raised.value} {server!r}"


def test_a_hung_server_ends_when_its_host_is_killed():
    host = f"""
import asyncio, sys, toolscript
server = toolscript.MCPServer(command={LIBRARY!r})
server.open()
print(asyncio.run(server.tools()[0]())["pid"], flush=True)
sys.stdin.read()
"""
    with subprocess.Popen(
        [sys.executable, "-c", host], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        pid = int(process.stdout.readline())
        os.kill(pid, signal.SIGSTOP)
        process.kill()
        assert ends(pid)


@pytest.mark.parametrize("trusted", [True, False])
def test_only_a_trusted_server_s_idempotent_hint_counts(trusted):
    with MCPServer(command=SHOP, trusted=trusted) as shop:
        assert [each.name for each in shop.tools() if each.idempotent] == ["set_sign"] * trusted


def test_a_call_that_was_not_sent_carries_no_sign_of_a_timeout():
    with MCPServer(command=SHOP, start_timeout=60) as shop:
        tools = {each.name: each for each in shop.tools()}
        shop._connection._start_timeout = 0.01
        os.kill(pid := asyncio.run(tools["pid"]()), signal.SIGKILL)
        assert ends(pid)
        time.sleep(0.3)
        with pytest.raises(ConnectionRefusedError, match="not sent") as raised:
            asyncio.run(tools["order"](ledger="ledger"))
    assert raised.value.__context__ is raised.value.__cause__ is None


@pytest.mark.parametrize("status", [401, 429, 502])
def test_an_http_error_keeps_its_status(status):
    with shop_over_http() as url, MCPServer(url=url, headers={"refuse-calls": str(status)}) as shop:
        [order] = (each for each in shop.tools() if each.name == "order")
        with pytest.raises(Exception, match=f"HTTP {status}") as raised:
            asyncio.run(order(ledger="ledger"))
    assert (raised.value.status_code, raised.value.retry_after) == (status, "0")


def test_a_forked_child_leaves_the_connection_alone():
    host = f"""
import asyncio, os, sys, toolscript
with toolscript.MCPServer(command={SHOP!r}) as server:
    before = asyncio.run(server.tools()[0]())
    if (child := os.fork()) == 0:
        sys.exit()
    os.waitpid(child, 0)
    print(asyncio.run(server.tools()[0]()) == before)
"""
    assert subprocess.check_output([sys.executable, "-c", host], timeout=60) == b"True\n"
