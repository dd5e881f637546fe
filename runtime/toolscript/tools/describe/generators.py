"""A generator function as a tool: a call runs it to its end, and returns a list of what it yielded."""

import time
from collections.abc import Callable
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from toolscript.tools.describe import callables

MOST_ITEMS = 1_000_000


def collecting(function: Callable[..., Any], declared: Any, timeout: float) -> Callable[..., Any]:
    """`function`, made to return a list. `declared` is the generator function that it calls."""
    return partial(_collect_async if callables.is_async(declared) else _collect, function, timeout)


def _collect(function: Callable[..., Any], timeout: float, /, **keywords: Any) -> list[Any]:
    items, deadline = [], time.monotonic() + timeout
    with closing(_each(function(**keywords))) as generator:
        for item in generator:
            items.append(item)
            _check(len(items), deadline)
    return items


def _each(items: Any) -> Any:
    """A generator that can be closed, whatever iterable a decorator has returned."""
    yield from items


async def _collect_async(function: Callable[..., Any], timeout: float, /, **keywords: Any) -> list[Any]:
    items, deadline = [], time.monotonic() + timeout
    async with aclosing(function(**keywords)) as generator:
        async for item in generator:
            items.append(item)
            _check(len(items), deadline)
    return items


def _check(count: int, deadline: float) -> None:
    """Nothing else can stop an endless generator in a thread, or one that never awaits."""
    if count > MOST_ITEMS:
        raise OverflowError(f"The tool yielded over {MOST_ITEMS:,} items, and was stopped. Ask for fewer.")
    if time.monotonic() > deadline:
        raise TimeoutError(f"The tool was still yielding at its timeout, after {count:,} items.")
