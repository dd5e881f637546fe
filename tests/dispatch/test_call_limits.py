import asyncio
import threading
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest

from toolscript import Permissions, Tool, ToolError, tool
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.tools.catalog import Catalog


def caller(function, is_async=False, **options):
    async def on_the_loop(n: int):
        return await asyncio.to_thread(function, n)

    def on_a_thread(n: int):
        return function(n)

    described = tool(name="t", **options)(on_the_loop if is_async else on_a_thread)
    dispatcher = Dispatcher(Catalog([described]), Permissions(allow="t"))
    return lambda numbers: asyncio.run(dispatcher.call_directly([("t", {"n": n}) for n in numbers]))


def failing(times, error):
    calls = []

    def function(n):
        calls.append((n, time.monotonic()))
        if len(calls) <= times:
            raise error
        return n

    return function, calls


class Busy(Exception):
    response = SimpleNamespace(status_code=429, headers={"retry-after": "0.3"})


@pytest.mark.parametrize(
    ("options", "error", "tries"),
    [
        ({}, ConnectionError(), 1),
        ({"retries": 1}, ConnectionRefusedError(), 2),
        ({"retries": 1}, ConnectionError(), 1),
        ({"effect": "read"}, ConnectionError(), 2),
        ({"effect": "read"}, ValueError(), 1),
        ({"effect": "read", "retries": 0}, TimeoutError(), 1),
        ({"effect": "write"}, ConnectionError(), 1),
        ({"effect": "write", "retries": 1}, ConnectionRefusedError(), 2),
        ({"effect": "write", "retries": 1}, TimeoutError(), 1),
        ({"effect": "write", "retries": 1}, ConnectionResetError(), 1),
        ({}, SystemExit(1), 1),
    ],
)
def test_what_is_retried(options, error, tries):
    function, calls = failing(1, error)
    (outcome,) = caller(function, **options)([1])
    assert (len(calls), outcome.error is None) == (tries, tries == 2)


@pytest.mark.parametrize("error", [Busy(), ToolError("wait", retry_after=0.3)])
def test_retry_after_is_obeyed_and_writes_stay_in_order(error):
    function, calls = failing(1, error)
    caller(function, effect="write", retries=1)([1, 2])
    assert [n for n, _ in calls] == [1, 1, 2]
    assert calls[1][1] - calls[0][1] >= 0.3


def test_rate_holds_in_every_window_across_rounds():
    function, calls = failing(0, None)
    call = caller(function, rate="10/s")
    call(range(7)), call(range(14))
    times = sorted(at for _, at in calls)
    assert len(times) == 21 and all(b - a >= 1 for a, b in zip(times, times[10:], strict=False))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_calls": 99}])
def test_concurrency_is_reached_and_not_passed(is_async, options):
    barrier, inside, most = threading.Barrier(3, timeout=20), [], []

    def function(n):
        inside.append(n), most.append(len(inside)), barrier.wait(), inside.remove(n)

    outcomes = caller(function, is_async, concurrency=3, **options)(range(12))
    assert max(most) == 3 and not any(outcome.error for outcome in outcomes)


def test_the_timeout_starts_when_a_call_leaves_the_queue():
    outcomes = caller(lambda n: time.sleep(0.1), concurrency=1, timeout=0.5)(range(8))
    assert not any(outcome.error for outcome in outcomes)


@pytest.mark.parametrize("options", [{}, {"effect": "write"}])
def test_a_call_that_timed_out_keeps_its_slot(options):
    order = []

    def function(n):
        time.sleep(n / 10)
        order.append(n)

    call = caller(function, concurrency=1, timeout=0.2, **options)
    assert "timeout" in call([6])[0].error
    assert call([0])[0].error is None
    assert order == [6, 0]


@pytest.mark.parametrize("options", [{}, {"effect": "write"}])
def test_calls_behind_one_that_never_returns_get_an_error(options, monkeypatch):
    monkeypatch.setattr("toolscript.dispatch.workers.LEAST_PATIENCE", 0.1)
    release = threading.Event()
    outcomes = caller(lambda n: release.wait(), concurrency=1, timeout=0.1, **options)([1, 2])
    release.set()
    assert "still not returned" in outcomes[1].error


def test_max_calls_holds_across_rounds():
    call = caller(lambda n: n, max_calls=3)
    outcomes = call([1, 2]) + call([3, 4])
    assert [outcome.value for outcome in outcomes] == [1, 2, 3, None]
    assert "max_calls" in outcomes[3].error


def test_cache_runs_equal_calls_once_and_forgets_failures():
    function, calls = failing(1, ValueError())
    call = caller(function, cache=True)
    assert all(outcome.error for outcome in call([1, 1]))
    assert [outcome.value for outcome in call([1, 2, 1]) + call([2])] == [1, 2, 1, 2]
    assert len(calls) == 3


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({"error": "no"}, "no"),
        ({"is_error": True, "content": "no"}, "no"),
        ({"error": 0.02, "estimate": 1}, None),
        ({"is_error": False}, None),
    ],
)
def test_a_failure_can_be_returned(result, error):
    assert caller(lambda n: result)([1])[0].error == error


def test_a_plain_function_may_return_a_coroutine():
    schema = {"type": "object", "properties": {}}
    wrapped = Tool(name="t", description="", input_schema=schema, function=lambda: asyncio.sleep(0, 5))
    assert asyncio.run(Dispatcher(Catalog([wrapped])).call_directly([("t", {})]))[0].value == 5


class Odd(Exception):
    headers = [("retry-after", "soon")]  # noqa: RUF012

    def __len__(self):
        return 0

    @property
    def status(self):
        raise RuntimeError


class Halt(BaseException):
    pass


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("error", [Odd(), Halt()])
def test_any_exception_is_the_calls_failure(error, is_async):
    function, _ = failing(9, error)
    assert caller(function, is_async, effect="read", timeout=5)([1])[0].error == type(error).__name__


def test_retry_after_may_be_a_timedelta():
    function, calls = failing(1, ToolError("busy", retry_after=timedelta(seconds=0.05)))
    assert caller(function, effect="read")([1])[0].value == 1
    assert calls[1][1] - calls[0][1] >= 0.05


def test_a_write_whose_gateway_timed_out_is_not_retried():
    error = Exception()
    error.status_code = 504
    function, calls = failing(1, error)
    assert "Outcome unknown" in caller(function, effect="write", retries=2)([1])[0].error
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("pg://me:a/b#c?d@db/x", "pg://***@db/x"),
        ("http://host:80/users/a@b.org", "http://host:80/users/a@b.org"),
    ],
)
def test_a_password_may_hold_any_character(url, shown):
    assert caller(failing(1, ValueError(url))[0])([1])[0].error == f"ValueError: {shown}"
