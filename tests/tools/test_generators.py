import asyncio
import functools
import itertools
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import closing

import pytest

from tests.ready_tools.calling import caller
from toolscript import Sandbox, Tool, ToolError, tool
from toolscript.tools.catalog import Catalog


def list_squares(count: int, /) -> Iterator[int]:
    yield from (n * n for n in range(count))


async def list_words(count: int, /) -> AsyncIterator[str]:
    for n in range(count):
        await asyncio.sleep(0)
        yield f"w{n}"


def logged(function):
    return functools.wraps(function)(lambda *given, **named: function(*given, **named))


@pytest.mark.parametrize("wrap", [tool, logged, functools.partial])
def test_a_generator_returns_a_list_and_its_stub_says_so(wrap):
    tools = [wrap(list_squares), wrap(list_words)]
    stubs = Catalog(tools).stubs()
    assert "list_squares(count: int) -> list[int]" in stubs and "list_words(count: int) -> list[str]" in stubs
    with closing(caller(tools)) as call:
        assert [call("list_squares", count=3), call("list_words", count=2)] == [[0, 1, 4], ["w0", "w1"]]


def test_a_program_gets_the_list_also_from_map_and_from_a_raw_schema():
    def letters(word):
        yield from word

    raw = Tool(function=letters, input_schema={"type": "object", "properties": {"word": {"type": "string"}}})
    with Sandbox([list_squares, list_words, raw], backend="local") as box:
        run = box.run("await list_squares.map([0, 2]), await list_words(1), await letters('ab')")
    assert run.value == "([[], [0, 1]], ['w0'], ['a', 'b'])"


def test_a_generator_that_fails_gives_no_part_of_its_list():
    def list_rows():
        yield 1
        raise ToolError("The second page is missing.")

    with closing(caller([list_rows])) as call, pytest.raises(ToolError, match="second page"):
        call("list_rows")


@pytest.mark.parametrize(("timeout", "words"), [(30, "over 1,000,000 items"), (0.01, r"(?i)time")])
def test_an_endless_generator_is_stopped_and_closed(timeout, words):
    closed = threading.Event()

    @tool(timeout=timeout)
    def list_all():
        try:
            yield from itertools.count()
        finally:
            closed.set()

    with closing(caller([list_all])) as call, pytest.raises(ToolError, match=words):
        call("list_all")
    assert closed.wait(10)
