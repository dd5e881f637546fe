"""Running a batch's tasks in this process."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from toolscript.agent.options import Options
from toolscript.agent.result import Result
from toolscript.agent.runner import Runner, TaskSpec
from toolscript.batch.plan import Executor, Plan
from toolscript.blocking import in_thread
from toolscript.dispatch.dispatcher import Batch
from toolscript.errors import SandboxUnavailable
from toolscript.events import Listener
from toolscript.sandbox.pool import Pool


class LocalExecutor:
    """Gives each task a new conversation and a new sandbox."""

    def __init__(self, tools: list[Any], options: Options, batch: Batch) -> None:
        self._tools = tools
        self._options = options
        self._batch = batch

    async def run(self, spec: TaskSpec, on_event: Listener) -> Result:
        runner = Runner(self._tools, self._options, self._batch)
        try:
            return await runner.run(spec, on_event)
        finally:
            await in_thread(runner.close)


@contextmanager
def open_local(plan: Plan) -> Iterator[Executor]:
    """Blocks until a first sandbox is ready."""
    with with_pool(plan.options, needs_sandbox=plan.needs_sandbox) as options:
        yield LocalExecutor([*plan.tools, *plan.sources], options, plan.ledger)


@contextmanager
def with_pool(options: Options, *, needs_sandbox: bool) -> Iterator[Options]:
    """The options, with a pool as their backend. Raises `SandboxUnavailable` unless tasks can do without."""
    with ExitStack() as opened:
        if options.mode != "classic":
            try:
                pool = options.backend if isinstance(options.backend, Pool) else _new_pool(options, opened)
                pool.wait()
                options = replace(options, backend=pool)
            except SandboxUnavailable:
                if needs_sandbox:
                    raise
        yield options


def _new_pool(options: Options, opened: ExitStack) -> Pool:
    # One thread fills a pool, so a larger one would only delay the first task and waste more at the end.
    packages = [options.packages] if isinstance(options.packages, str) else options.packages
    return opened.enter_context(Pool(1, backend=options.backend, limits=options.limits, packages=packages))
