from collections.abc import Mapping

import pytest

from tests.sandbox.sample_tools import leak, printed
from toolscript import Sandbox, Tool, tool


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print(await add(1, b=2), await add({'a': 1, 'b': 5}), await add(4))", "3 6 5"),
        ("print(await asyncio.gather(add(1), echo('x')))", "[2, 'x']"),
        ("print(await add.map([{'a': 1}, {'a': 2, 'b': 2}]), await add.map([]))", "[2, 4] []"),
        ("print(await add.map(range(3)))", "[1, 2, 3]"),
        ("print(await add.map({'a': n} for n in range(9000)) == list(range(1, 9001)))", "True"),
        ("print(sorted([3, 1, 2], key=lambda n: -add.sync(n)))", "[3, 2, 1]"),
        ("async def main(): return await add(1)\nprint(await add(5), asyncio.run(main()))", "6 2"),
        ("def go(): return asyncio.run(add(1))\nprint(go(), await add(2), go())", "2 3 2"),
        ("print(asyncio.new_event_loop().run_until_complete(late(1, 0.02)))", "1"),
        (
            "async with asyncio.TaskGroup() as g:\n t = g.create_task(add(1), name='n')\nprint(t.result())",
            "2",
        ),
        ("print([await f for f in asyncio.as_completed([late(1, 0.1), late(2, 0)])])", "[2, 1]"),
        ("print(await asyncio.gather(asyncio.to_thread(add.sync, 1), late(5, 0.05)))", "[2, 5]"),
        ("t = asyncio.create_task(add(1))\nprint(add.sync(7), await t)", "8 2"),
        ("import inspect\nprint(inspect.iscoroutinefunction(add), inspect.isawaitable(add(1)))", "True True"),
    ],
)
def test_ways_to_call(box, code, expected):
    assert printed(box, code) == expected


def test_dataframes_map_and_apply(box):
    code = """
import pandas as pd
df = pd.DataFrame({'value': [1.5, None]})
def over(limit): return df.query('value > @limit')
print(await echo.map(df), pd.Series([1, 2]).apply(add.sync).tolist(), len(over(1)))
"""
    assert printed(box, code) == "[1.5, None] [2, 3] 1"


def test_duckdb_sees_local_frames(box):
    code = """
import duckdb, pandas as pd
def total(**options):
    rows = pd.DataFrame({'n': [1, 2]})
    return duckdb.sql('select sum(n) from rows', **options).fetchall()
print(total(alias='t'))
"""
    assert printed(box, code) == "[(3,)]"


def test_every_caller_gets_its_own_answer(box):
    code = """
import os
from concurrent.futures import ThreadPoolExecutor
os.write(1, b'raw ')
*values, big = await asyncio.gather(*[late(n, (n * 7 % 10) / 1000) for n in range(1000)], blob(10_000_000))
with ThreadPoolExecutor(8) as pool:
    threaded = list(pool.map(echo.sync, range(500)))
print(values == list(range(1000)), len(big), threaded == list(range(500)))
"""
    assert printed(box, code) == "raw True 10000000 True"


def test_large_arguments_and_results_at_once_do_not_deadlock(box):
    code = (
        "big = b'x' * 4_000_000\nprint(sum(map(len, await asyncio.gather(*[echo(big) for _ in range(30)]))))"
    )
    assert printed(box, code) == "120000000"


def test_blocking_calls_overlap(box):
    import threading

    from toolscript import Sandbox

    barrier = threading.Barrier(8, timeout=20)

    @tool(effect="read")
    def meet(wait: bool) -> int:
        return barrier.wait() if wait else 0

    with Sandbox([meet], backend=box.backend) as other:
        code = "await meet.map([False] * 50)\nprint(sorted(await meet.map([True] * 8)))"
        assert printed(other, code) == str(list(range(8)))


def test_caught_failures_are_still_counted(box):
    run = box.run("""
async def safe(n):
    try:
        return await half(n)
    except ToolError as error:
        return str(error)
print(await asyncio.gather(safe(2), safe(3)))
""")
    assert run.stdout == "[1, 'half: ValueError: 3 is odd']\n"
    assert (run.calls.counts, run.calls.failures) == ({"half": 2}, {"half": 1})
    assert "half: 2 calls, 1 failed" in run.summary


def test_map_returns_exceptions_in_place(box):
    code = (
        "print([type(r).__name__ for r in await half.map([2, 3, 'x', object(), 4], return_exceptions=True)])"
    )
    assert printed(box, code) == "['int', 'ToolError', 'ToolError', 'ToolError', 'int']"


def test_first_failure_stops_a_map(box):
    run = box.run("await half.map([2, 3] + [2] * 50_000)")
    assert "half.map, row 1: ValueError: 3 is odd" in run.error.message
    assert run.calls.total < 5000


@pytest.mark.parametrize("call", ["opaque()", "echo(object())"])
def test_a_value_that_cannot_cross_is_a_catchable_error(box, call):
    run = box.run(f"try:\n await {call}\nexcept ToolError as error:\n print(error)")
    assert "object" in run.stdout
    assert sum(run.calls.failures.values()) == 1


def test_credentials_in_a_url_stay_on_the_host(box):
    summary = box.run("await leak()").summary
    assert "ConnectionError" in summary and "db.example" in summary
    assert "hunter2" not in summary and "sk-123" not in summary


def test_wait_for_cancels_the_call(box):
    run = box.run("try:\n await asyncio.wait_for(late(1, 25), 0.05)\nexcept TimeoutError:\n print('late')")
    assert run.stdout == "late\n"
    assert run.calls.log[0].outcome == "cancelled"


def test_a_deadline_holds_over_quick_calls(box):
    code = """
try:
    async with asyncio.timeout(0.05):
        while True: await echo(1)
except TimeoutError: print('ended')
"""
    assert printed(box, code) == "ended"


@pytest.mark.parametrize(
    "call", ["await echo(10**50_000)", "await echo.map([10**50_000])", "finish(10**50_000)"]
)
def test_a_value_that_the_host_will_not_read_fails_only_its_call(box, call):
    run = box.run(
        f"other = asyncio.create_task(add(1))\ntry: {call}\nexcept ToolError as e: print(e, await other)"
    )
    assert "digits" in run.stdout and run.stdout.endswith(" 2\n")


def test_a_stopped_map_accounts_for_every_row(box):
    run = box.run("await half.map([1] * 50_000)")
    assert f"{50_000 - run.calls.total:,} more never started" in run.summary


def test_credentials_stay_on_the_host_when_a_result_fails_as_it_is_read():
    class Rows(Mapping):
        __getitem__ = __len__ = None

        def __iter__(self):
            leak()

    with Sandbox([Tool(name="rows", function=lambda: Rows())], backend="local") as box:
        summary = box.run("await rows()").summary
    assert "db.example" in summary and "hunter2" not in summary


@pytest.mark.parametrize(
    "code", ["add.map([1, 2], [5, 7])", "add.map([1], [5], [6])", "add.map([1, 2], b=5)"]
)
def test_a_map_over_several_lists_is_refused(box, code):
    run = box.run(f"await {code}")
    assert "as a dict" in run.error.message and run.calls.total == 0


def test_create_task_gives_a_real_task(box):
    code = (
        "tasks = [asyncio.create_task(late(n, 0.01)) for n in range(3)]\n"
        "await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})\n"
        "print([task.result() for task in tasks], await asyncio.gather(*[add(1)] * 2))"
    )
    assert printed(box, code) == "[0, 1, 2] [2, 2]"
