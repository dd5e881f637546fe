"""What all the tasks of a batch have in common, checked and opened once."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from toolscript.agent.client import Client
from toolscript.agent.options import Options
from toolscript.agent.output import Output
from toolscript.agent.result import Result
from toolscript.agent.runner import TaskSpec
from toolscript.batch.ledger import Ledger
from toolscript.dispatch.approver import Approver
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.events import Listener
from toolscript.sandbox.files import StrPath
from toolscript.sandbox.sandbox import Sandbox
from toolscript.tools.catalog import Catalog, ToolSource, distinct
from toolscript.tools.tool import Tool


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """`options` has the batch's one client, budget and approver. `tools` are described already."""

    options: Options
    tools: list[Tool | dict[str, Any]]
    sources: list[ToolSource]
    catalog: Catalog
    ledger: Ledger
    approver: Approver | None
    needs_sandbox: bool
    """False where some task could fall back to classic mode."""


class Executor(Protocol):
    """Where tasks run."""

    async def run(self, spec: TaskSpec, on_event: Listener) -> Result: ...


@contextmanager
def open_plan(
    tasks: list[TaskSpec], tools: Iterable[Any], options: Options, run_dir: StrPath | None, executor: str
) -> Iterator[Plan]:
    """Raises what every task would raise. Blocks."""
    given = list(distinct(tools))
    catalog = Catalog(given, search=options.search)
    own: list[Tool | dict[str, Any]] = [*catalog.tools.values(), *catalog.server_tools]
    dispatcher = Dispatcher(catalog, options.permissions)
    Sandbox(dispatcher, limits=options.limits).close()
    for output_type in {id(task.output_type): task.output_type for task in tasks}.values():
        if output_type is not None:
            Output(output_type)
    with ExitStack() as opened:
        client = _shared_client(options.client, opened)
        opened.enter_context(closing(dispatcher)).open()
        identity = {
            "tools": {name: tool.effect for name, tool in catalog.tools.items()},
            "dry_run": dispatcher.permissions.dry_run,
            # Each executor has its own way to remember files that are outside the run_dir.
            "executor or output_dir": any(task.output_dir for task in tasks) and executor,
        }
        ledger = opened.enter_context(closing(Ledger(run_dir, tasks, identity)))
        rules = dispatcher.permissions
        approver = Approver(rules.approve) if rules.approve else None
        yield Plan(
            options=replace(
                options,
                client=client,
                max_cost=None if options.unpriced_model else ledger.budget(options.max_cost),
                permissions=rules.with_approver(approver.ask if approver else None),
            ),
            tools=own,
            sources=[each for each in given if not callable(each) and hasattr(each, "tools")],
            catalog=catalog,
            ledger=ledger,
            approver=approver,
            needs_sandbox=options.mode == "program" or all(task.files for task in tasks),
        )


def _shared_client(given: Any, opened: ExitStack) -> Any:
    import anthropic

    with closing(Client(given, beta=False)) as client:
        client.connect()
    return given or opened.enter_context(anthropic.Anthropic())
