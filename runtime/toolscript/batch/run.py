"""`run_batch`: many tasks with the same tools and options."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, Literal, TypeVar, Unpack

from toolscript.agent.options import AgentOptions, Options
from toolscript.agent.runner import TaskSpec
from toolscript.batch.local import open_local
from toolscript.batch.plan import Executor, Plan, open_plan
from toolscript.batch.scheduler import OnResult, Outcome, Scheduler
from toolscript.batch.tasks import Tasks, task_specs
from toolscript.blocking import in_thread, run_blocking
from toolscript.errors import UsageError, import_extra
from toolscript.sandbox.files import Files, StrPath

T = TypeVar("T")

_LEAVING_SECONDS = 3


def run_batch(
    tasks: Tasks,
    tools: Iterable[Any] = (),
    *,
    concurrency: int = 4,
    executor: Literal["local", "ray"] = "local",
    files: Files = (),
    output_dir: StrPath | None = None,
    output_type: Any = None,
    run_dir: StrPath | None = None,
    on_result: OnResult | None = None,
    **options: Unpack[AgentOptions],
) -> list[Outcome]:
    """Run tasks, `concurrency` at a time, and return in their order each one's `Result` or exception.

    A task is text, or a dict with `task` and any of `files`, `output_dir`, `output_type` and `run_dir`. The
    keywords of those names are for all tasks, and each task gets a numbered folder in the two folders.
    `on_result(index, outcome)`, sync or async, hears of each task as it ends. `options` are those of `Agent`;
    `max_cost`, and each tool's rate, concurrency and `max_calls`, hold for the whole batch.

    A fault that all tasks would meet is raised: `UsageError`, `SandboxUnavailable`, `ServerError`,
    `JournalError`, or `ModelError` for a refused key or model.
    """
    specs = task_specs(
        tasks, files=files, output_dir=output_dir, output_type=output_type, run_dir=run_dir, is_blocking=True
    )
    return run_blocking(_run(specs, tools, concurrency, executor, run_dir, on_result, options))


async def arun_batch(
    tasks: Tasks,
    tools: Iterable[Any] = (),
    *,
    concurrency: int = 4,
    executor: Literal["local", "ray"] = "local",
    files: Files = (),
    output_dir: StrPath | None = None,
    output_type: Any = None,
    run_dir: StrPath | None = None,
    on_result: OnResult | None = None,
    **options: Unpack[AgentOptions],
) -> list[Outcome]:
    """`run_batch` for async code. Cancelling it stops the tasks under way, and starts no more."""
    specs = task_specs(
        tasks, files=files, output_dir=output_dir, output_type=output_type, run_dir=run_dir, is_blocking=False
    )
    return await _run(specs, tools, concurrency, executor, run_dir, on_result, options)


async def _run(
    tasks: list[TaskSpec],
    tools: Iterable[Any],
    concurrency: int,
    executor: str,
    run_dir: StrPath | None,
    on_result: OnResult | None,
    keywords: AgentOptions,
) -> list[Outcome]:
    options = Options.from_keywords(keywords)
    if not isinstance(concurrency, int) or concurrency < 1:
        raise UsageError(f"concurrency must be a whole number over 0, not {concurrency!r}.")
    if executor not in ("local", "ray"):
        raise UsageError(f'executor must be "local" or "ray", not {executor!r}.')
    if on_result is not None and not callable(on_result):
        raise UsageError(f"on_result must be a function of an index and an outcome, not {on_result!r}.")
    if not tasks:
        return []
    async with _off_the_loop(_open(tasks, tools, options, run_dir, executor)) as (plan, opened):
        return await Scheduler(tasks, plan, opened, on_result).run(concurrency)


@contextmanager
def _open(
    tasks: list[TaskSpec], tools: Iterable[Any], options: Options, run_dir: StrPath | None, executor: str
) -> Iterator[tuple[Plan, Executor]]:
    with open_plan(tasks, tools, options, run_dir, executor) as plan, ExitStack() as opened:
        if executor == "local":
            yield plan, opened.enter_context(open_local(plan))
        else:
            import_extra("ray", "ray")
            from toolscript.batch.ray.driver import open_cluster

            yield plan, opened.enter_context(open_cluster(plan, tasks))


@asynccontextmanager
async def _off_the_loop(blocking: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave on threads. A cancellation doesn't wait for a long start, such as an image's build."""
    opened, settled = ExitStack(), threading.Event()

    def enter() -> T:
        try:
            return opened.enter_context(blocking)
        finally:
            settled.set()

    def leave() -> None:
        settled.wait()
        opened.close()

    try:
        yield await in_thread(enter)
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(in_thread(leave), None if settled.is_set() else _LEAVING_SECONDS)
