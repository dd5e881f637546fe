"""Which tools count as writing, what an equal write gets, and when a write has failed or is unknown."""

import asyncio
import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import httpx2
import pytest

from toolscript import Agent, ModelError, Permissions, Sandbox, ToolError, run_program_task, tool
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.testing import HttpError, ScriptedModel, call, program
from toolscript.tools.catalog import Catalog

OPTIONS = {"backend": "local", "permissions": Permissions(allow="*")}
FAIL = "\n1 / 0"
GATHER_1000 = "(await asyncio.gather(*[insert('a', n) for n in range(1000)]))[-1]"
made = []
failing = set()


def act(*what):
    if what in failing:
        raise ToolError("Not now.")
    made.append(what)
    return len(made)


@tool(effect="write")
def insert(row: str, n: int = 0) -> int:
    return act("insert", row, n)


@tool(effect="write")
def clear() -> int:
    return act("clear")


@tool(effect="destructive")
def truncate(table: str) -> int:
    return act("truncate", table)


@tool(effect="write", idempotent=True)
def set_flag(name: str) -> int:
    return act("set_flag", name)


def notify(to: str):
    act("notify", to)


def price(sku: str) -> int:
    return act("price", sku)


def upload(path: Path) -> str:
    return path.read_text()


@pytest.fixture(scope="module")
def shared_box(backend, tmp_path_factory):
    tools, out = [insert, clear, truncate, set_flag, notify, price, upload], tmp_path_factory.mktemp("out")
    with Sandbox(tools, **OPTIONS | {"backend": backend}, output_dir=out) as box:
        yield box


@pytest.fixture
def box(shared_box):
    made.clear(), failing.clear(), shared_box.begin_task()
    return shared_box


def ending(box, code):
    """How the program's last call ends: "ran", "reused" or "AlreadyDone"."""
    *before, last = code.split("; ")
    return box.run(
        "\n".join(
            [*before, f"try: print('got', {last})\nexcept AlreadyDone as e: print('AlreadyDone', e.result)"]
        )
    ).stdout.strip()


@pytest.mark.parametrize(
    ("earlier", "code", "expected", "writes"),
    [
        ("await insert('a')" + FAIL, "await insert('a')", "got 1", 1),
        ("await price('a')" + FAIL, "await price('a')", "got 1", 1),
        ("await notify('a')" + FAIL, "await notify('a')", "got None", 1),
        ("await insert('a')", "await insert('a')", "AlreadyDone 1", 1),
        ("await notify('a')", "await notify('a')", "AlreadyDone None", 1),
        ("await price('a')", "await price('a')", "got 2", 2),
        ("await insert('a')", "await insert.again('a')", "got 2", 2),
        ("await insert.again('a')" + FAIL, "await insert.again('a')", "got 1", 1),
        ("await set_flag('a')" + FAIL, "await set_flag('a')", "got 2", 2),
        # In doubt, or not.
        ("await insert('a')" + FAIL, "await clear(); await insert('a')", "AlreadyDone 1", 2),
        ("await insert('a')" + FAIL, "await set_flag('x'); await insert('a')", "AlreadyDone 1", 2),
        ("await insert('a')" + FAIL, "await insert('b'); await insert('a')", "got 1", 2),
        ("await insert('a')" + FAIL, "await insert('a', 1); await insert('a')", "AlreadyDone 1", 2),
        ("await insert('a')" + FAIL, "await insert('b c'); await insert('a')", "AlreadyDone 1", 2),
        ("await insert('a'); await clear()" + FAIL, "await clear(); await insert('a')", "AlreadyDone 1", 2),
        ("await insert('a'); await truncate('t')" + FAIL, "await truncate('t'); await insert('a')", "AlreadyDone 1", 2),
        ("await insert('a'); await notify('b')" + FAIL, "await notify('b'); await insert('a')", "got 1", 2),
        ("await insert('a')" + FAIL, "await asyncio.gather(clear(), insert('a'))", "AlreadyDone 1", 2),
        ("await insert('a', 999)" + FAIL, GATHER_1000, "got 1", 1000),
        # A map that meets such a row runs none.
        ("await insert('b')", "await insert.map(['a', 'b', 'c'])", "AlreadyDone 1", 1),
        ("await insert('b')", "(await insert.map(['a', 'b', 'c'], True))[1].result", "got 1", 3),
    ],
)  # fmt: skip
def test_what_an_equal_write_gets(box, earlier, code, expected, writes):
    box.run(earlier)
    assert (ending(box, code), len(made)) == (expected, writes)


def test_a_programs_own_retry_loop_repeats_nothing(box):
    box.run("await insert('a')")
    failing.add(("insert", "c", 0))
    retried = "for _ in range(3):\n    try: await {}\n    except ToolError: pass"
    box.run(retried.format("insert('a')"))
    box.run(retried.format("insert.map(['b', 'c'])"))
    assert made == [("insert", "a", 0), ("insert", "b", 0)]


def test_the_retry_of_a_failed_write_puts_the_others_in_no_doubt(box):
    failing.add(("insert", "a", 1))
    box.run("for n in range(3):\n    try: await insert('a', n)\n    except ToolError: pass")
    failing.clear()
    box.run("for n in range(3): await insert('a', n)" + FAIL)
    assert box.run("for n in range(3): await insert('a', n)").error is None
    assert [n for _, _, n in made] == [0, 2, 1]


def test_again_settles_a_doubt_for_good(box):
    box.run("await price('a')" + FAIL)
    assert ending(box, "await notify('x'); await price('a')") == "AlreadyDone 1"
    box.run("await price.again('a')")
    assert "1 equal to an earlier program's" in box.run("await price('a')").summary


def test_a_sandbox_forgets_a_clean_programs_writes_after_20_programs(box):
    box.run("await insert('clean')"), box.run("await insert('attempt')" + FAIL)
    for _ in range(18):
        box.run("")
    assert ending(box, "await insert('clean')") == "AlreadyDone 1"
    assert [ending(box, f"await insert({row!r})") for row in ("attempt", "clean")] == ["got 2", "got 3"]


def test_a_path_that_names_the_programs_own_file_is_refused(box):
    Path("report.csv").write_text("the host's"), Path("other.csv").write_text("other")
    box.run("open('report.csv', 'w').write('mine')")
    for code in (
        "upload('report.csv')",
        "upload(path='./report.csv')",
        "upload.map(['other.csv', 'report.csv'])",
    ):
        assert "is a file in the sandbox" in box.run(f"await {code}").error.message
    assert box.run("await upload.again('other.csv')").value == "'other'"


def test_a_path_that_names_an_unchanged_input_is_the_users_file():
    Path("in.csv").write_text("given")
    with Sandbox([upload], backend="local", files=["in.csv"]) as box:
        assert box.run("await upload('in.csv')").value == "'given'"
        assert box.run("open('in.csv', 'a').write('!'); await upload('in.csv')").error


@pytest.mark.parametrize("name", ["get_x", "listOrders", "crm.search", "is_open", "HasRole", "count"])
def test_names_that_only_read(name):
    assert not tool(price, name=name).may_write


@pytest.mark.parametrize(
    "name", ["get_or_create", "findAndReplace", "countersign", "get.send", "find_replace", "issue", "1"]
)
def test_names_that_may_write(name):
    assert tool(price, name=name).may_write and not tool(price, name=name, cache=True).may_write


class Status(Exception):
    def __init__(self, status_code):
        self.status_code = status_code


def throw(error, cause=None, context=None):
    def action(port):
        error.__cause__, error.__context__ = cause, context
        raise error

    return action


def silent_server(port):
    with socket.create_server(("127.0.0.1", 0)) as server:
        httpx2.post(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=0.05, trust_env=False)


@pytest.mark.parametrize(
    ("action", "declared", "undeclared"),
    [
        (throw(TimeoutError()), "unknown", "unknown"),
        (throw(ConnectionError()), "unknown", "unknown"),
        (throw(Status(408)), "unknown", "unknown"),
        (throw(Status(502)), "unknown", "unknown"),
        (throw(ToolError("no"), context=Status(500)), "unknown", "unknown"),
        (throw(ExceptionGroup("", [ConnectionResetError()])), "unknown", "unknown"),
        (throw(httpx2.ConnectError(""), context=httpx2.ReadTimeout("")), "unknown", "unknown"),
        (silent_server, "unknown", "unknown"),
        (throw(KeyError()), "unknown", "failed"),
        (throw(KeyError(), context=Status(404)), "unknown", "failed"),
        (throw(KeyError(), cause=Status(404)), "failed", "failed"),
        (throw(type("TimeoutTooLong", (ToolError,), {})()), "failed", "failed"),
        (throw(httpx2.ConnectTimeout(""), cause=TimeoutError()), "failed", "failed"),
        (lambda port: httpx2.post(f"http://127.0.0.1:{port}", trust_env=False), "failed", "failed"),
        (lambda port: build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}"), "failed", "failed"),
        (lambda port: {"error": "no"}, "failed", "failed"),
        (lambda port: {"error": False}, "ok", "ok"),
    ],
)  # fmt: skip
def test_failed_or_unknown(action, declared, undeclared):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for effect, expected in (("write", declared), (None, undeclared)):
            dispatcher = Dispatcher(
                Catalog([tool(action, name="post", effect=effect)]), Permissions(allow="*")
            )
            asyncio.run(dispatcher.call_directly([("post", {"port": refusing.getsockname()[1]})]))
            assert dispatcher.calls.log[0].outcome == expected


@pytest.mark.parametrize(
    ("errors", "options", "outcome"),
    [
        ([Status(429)], {}, "ok"),
        ([Status(429)], {"retries": 0}, "failed"),
        ([Status(503)], {"retries": 1}, "ok"),
        ([Status(503), Status(409)], {"retries": 1}, "unknown"),
        ([TimeoutError()], {"idempotent": True}, "ok"),
    ],
)
def test_what_a_write_retries(errors, options, outcome):
    errors = list(errors)
    post = tool(lambda: throw(errors.pop(0))(0) if errors else 1, name="post", effect="write", **options)
    dispatcher = Dispatcher(Catalog([post]), Permissions(allow="*"))
    asyncio.run(dispatcher.call_directly([("post", {})]))
    assert dispatcher.calls.log[0].outcome == outcome


def test_plain_writes_share_one_thread_and_each_result_is_as_it_was():
    local, committed = threading.local(), []

    def add_row(row: int) -> list[int]:
        vars(local).setdefault("rows", []).append(row)
        return local.rows

    def commit() -> None:
        committed.extend(local.rows)

    with Sandbox([add_row, commit], **OPTIONS) as box:
        code = "list(map(len, await add_row.map(range(2000)))) == list(range(1, 2001))"
        assert box.run(code + FAIL).error and box.run(code).value == "True"
        box.run("await asyncio.gather(add_row(2000), commit(), add_row(2001))")
    assert committed == list(range(2001))


def test_a_hung_write_blocks_the_others_only_for_a_while(monkeypatch):
    monkeypatch.setattr("toolscript.dispatch.workers.LEAST_PATIENCE", 0.1)
    release = threading.Event()
    hang = tool(lambda: release.wait(30), name="hang", timeout=0.1)
    with Sandbox([hang, price], **OPTIONS) as box:
        assert "Outcome unknown" in box.run("await hang()").summary
        assert box.run("await asyncio.wait_for(price('a'), 20)").error is None
    release.set()


def test_a_long_wait_in_line_is_logged_once(monkeypatch, caplog):
    monkeypatch.setattr("toolscript.dispatch.dispatcher._LONG_WAIT_IN_LINE", 0.05)
    with (
        caplog.at_level(logging.WARNING),
        Sandbox([tool(lambda n: time.sleep(0.02), name="slow")], **OPTIONS) as box,
    ):
        box.run("await slow.map(range(10))"), box.run("await slow.map(range(10, 20))")
    assert caplog.text.count('effect="read"') == 1


def test_a_limit_that_the_user_set_holds_across_dispatchers_and_copies_of_a_method():
    class Client:
        times, inside, most = [], [], []

        @tool(effect="read", rate="6/0.3s", concurrency=2)
        def quote(self, n: int) -> None:
            self.times.append(time.monotonic()), self.inside.append(n), self.most.append(len(self.inside))
            time.sleep(0.01), self.inside.pop()

    client = Client()

    def run(_):
        asyncio.run(
            Dispatcher(Catalog([client.quote])).call_directly([("quote", {"n": n}) for n in range(4)])
        )

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run, range(6)))
    times = sorted(client.times)
    assert len(times) == 24 and max(client.most) <= 2
    assert all(later - first >= 0.3 for first, later in zip(times, times[6:], strict=False))


ALL = program("await insert.map(['a', 'b'], return_exceptions=True)")


@pytest.mark.parametrize(
    ("first_task", "writes"),
    [
        ([program("await insert('a')"), HttpError(400)], 2),
        ([program("await insert('a')" + FAIL), "It failed. Go on?"], 2),
        ([program("await insert('a')"), "Done."], 3),
    ],
)
@pytest.mark.parametrize("new_process", [False, True])
def test_what_passes_to_the_agents_next_task(first_task, writes, new_process):
    made.clear(), failing.clear()
    client = ScriptedModel([*first_task, *[HttpError(400)] * new_process, ALL, "Done."]).client()
    with Agent([insert], client=client, **OPTIONS) as agent:
        for text, run_dir in (("First.", None), ("Go on.", "run")):
            with suppress(ModelError):
                agent.run(text, run_dir=run_dir)
    if new_process:
        run_program_task("Go on.", [insert], client=client, run_dir="run", **OPTIONS)
    assert len(made) == writes


def test_already_done_does_not_count_toward_fallback_and_names_again_in_classic_mode():
    made.clear(), failing.clear()
    script = [
        program("await insert('a')"),
        *(program(f"await insert('a')  # {n}") for n in range(3)),
        "Done.",
    ]
    assert (
        run_program_task("Go.", [insert], client=ScriptedModel(script).client(), **OPTIONS).mode == "program"
    )
    model = ScriptedModel([call("insert", row="a")] * 2 + ["Done."])
    run_program_task("Go.", [insert], mode="classic", client=model.client(), **OPTIONS)
    assert model.requests[-1].results[1].is_error and "_again" in model.requests[-1].last_result
    assert len(made) == 2


def test_a_doubt_outlasts_the_end_of_the_task():
    made.clear(), failing.clear()
    script = [program("await insert('a')" + FAIL), program("await clear()"), HttpError(400)]
    client = ScriptedModel([*script, program("await insert('a')"), "Done."]).client()
    with Agent([insert, clear], client=client, **OPTIONS) as agent:
        with suppress(ModelError):
            agent.run("First.")
        assert "AlreadyDone" in agent.run("Go on.").programs[0].summary


def directly(function, *calls, **options):
    dispatcher = Dispatcher(Catalog([tool(function, name="post", **options)]), Permissions(allow="*"))
    return asyncio.run(dispatcher.call_directly([("post", arguments) for arguments in calls]))


def test_a_retry_sends_the_arguments_as_they_were_given():
    seen = []

    def upsert(record: dict) -> None:
        seen.append(record.pop("id", None))
        if len(seen) == 1:
            raise Status(429)

    directly(upsert, {"record": {"id": 7}})
    assert seen == [7, 7]


def test_a_result_whose_own_methods_raise_fails_alone():
    class Odd(dict):
        def get(self, *_):
            raise RuntimeError

    first, second = directly(lambda n: Odd() if n else n, {"n": 1}, {"n": 0})
    assert "can't be sent" in first.error and second.value == 0


def test_an_exception_that_the_user_is_handling_says_nothing_of_a_write():
    async def refuse() -> None:
        raise ToolError("No.")

    try:
        raise TimeoutError
    except TimeoutError:
        assert directly(refuse, {})[0].error == "No."


def test_a_write_that_times_out_and_returns_leaves_the_others_on_its_thread(monkeypatch):
    monkeypatch.setattr("toolscript.dispatch.workers.LEAST_PATIENCE", 1)
    threads = set()

    def put(n: int) -> None:
        threads.add(threading.get_ident())
        time.sleep(0.4 if n == 0 else 0.05)

    with Sandbox([tool(put, timeout=0.3), tool(put, name="other")], **OPTIONS) as box:
        box.run("await asyncio.gather(put.map(range(30), return_exceptions=True), other.map([1, 2]))")
    assert len(threads) == 1


def test_a_cancelled_call_gives_back_its_slot_before_its_sandbox_rests():
    @tool(effect="read", concurrency=1)
    async def look(seconds: float) -> float:
        try:
            return await asyncio.sleep(seconds, seconds)
        finally:
            await asyncio.sleep(0.05)

    with Sandbox([look], **OPTIONS) as first, Sandbox([look], **OPTIONS) as second:
        first.run("await asyncio.wait_for(look(30), 0.2)")
        assert second.run("await asyncio.wait_for(look(0), 10)").value == "0.0"
