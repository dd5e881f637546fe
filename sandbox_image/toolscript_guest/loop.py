"""The event loop of programs, and an `asyncio.run` that also works beside a top-level `await`."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from toolscript_guest.requests import Request


class Loop(asyncio.SelectorEventLoop):
    def create_task(self, coro: Any, **options: Any) -> Any:
        if not isinstance(coro, Request):
            return super().create_task(coro, **options)
        reply = coro.as_future(self)
        if options and options.get("name") is not None:
            reply.set_name(options["name"])
        return reply

    def end_program(self) -> None:
        """Cancel the tasks and timers that a program left, so that none of it happens in the next."""
        state: Any = self  # asyncio has no public way to these
        tasks = asyncio.all_tasks(self)
        for task in tasks:
            task.cancel()
        with suppress(BaseException):
            if state._ready or state._stopping:  # one turn uses up a `stop` that is on its way
                self.stop()
                self.run_forever()
            if tasks:
                self.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        for timer in state._scheduled:
            timer.cancel()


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
