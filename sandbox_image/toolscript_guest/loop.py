"""The event loop of programs, and an `asyncio.run` that also works beside a top-level `await`."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from toolscript_guest.requests import Request

_gather = asyncio.gather


class Loop(asyncio.SelectorEventLoop):
    """The loop that runs one program after another."""

    def end_program(self) -> None:
        """Cancel the tasks and timers that a program left, so that none of it happens in the next."""
        state: Any = self  # asyncio has no public way to these
        tasks = asyncio.all_tasks(self)
        for task in tasks:
            task.cancel()
        with suppress(BaseException):
            if state._ready or state._stopping:  # A pending `stop` would end the next program's first turn.
                self.stop()
                self.run_forever()
            if tasks:
                self.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        for timer in state._scheduled:
            timer.cancel()


def gather(*awaitables: Any, return_exceptions: bool = False) -> "asyncio.Future[Any]":
    """`asyncio.gather`. A tool call in it becomes a plain future, at a third of the cost of a task."""
    if loop := asyncio._get_running_loop():
        futures: dict[int, Any] = {}
        for each in awaitables:
            if id(each) not in futures:
                futures[id(each)] = each.as_future(loop) if Request in type(each).__mro__ else each
        awaitables = tuple(map(futures.__getitem__, map(id, awaitables)))
    return _gather(*awaitables, return_exceptions=return_exceptions)


def install() -> None:
    """Give programs this module's `asyncio.run` and `asyncio.gather`."""
    vars(asyncio).update(run=run, gather=gather)


def run(main: Coroutine[Any, Any, Any], *, debug: bool | None = None, loop_factory: Any = None) -> Any:
    """`asyncio.run`. Inside a running loop, that loop pauses until this one is done."""

    async def call() -> Any:
        return await main

    with _outer_loop_paused(), asyncio.Runner(debug=debug, loop_factory=loop_factory or Loop) as runner:
        return runner.run(call() if isinstance(main, Request) else main)


@contextmanager
def _outer_loop_paused() -> Iterator[None]:
    outer = asyncio._get_running_loop()
    task = asyncio.current_task() if outer else None
    if outer and task:
        asyncio._leave_task(outer, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if outer and task:
            asyncio._enter_task(outer, task)
