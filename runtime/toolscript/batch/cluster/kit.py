"""What a worker needs for every task of a batch, and its stand-ins for what stays on the driver."""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from toolscript.agent.budget import Budget
from toolscript.agent.options import Options
from toolscript.agent.runner import Assignment
from toolscript.batch.cluster.line import Line
from toolscript.batch.cluster.packing import Classes, description_of, pack, unpack
from toolscript.batch.cluster.relay import for_worker, worker_client
from toolscript.batch.plan import Plan
from toolscript.dispatch.permissions import ApprovalRequest, Permissions
from toolscript.errors import UsageError
from toolscript.sandbox.pool import Pool
from toolscript.tools.tool import Tool

_PERMIT_NUMBERS = itertools.count()


@dataclass(frozen=True, slots=True)
class Kit:
    """`options` has no client, budget, approver or listener. A source is its name and its tools' descriptions."""

    tools: list[Any]
    sources: list[tuple[str, list[dict[str, Any]]]]
    options: Options
    output_types: dict[int, Any]
    has_approver: bool
    has_budget: bool

    def tools_on(self, line: Line) -> list[Any]:
        sources = (_Source(line, place, *source) for place, source in enumerate(self.sources))
        return [*self.tools, *sources]

    def options_on(self, line: Line) -> Options:
        async def approve(requests: list[ApprovalRequest]) -> Any:
            return await line.aask("approve", requests)

        rules = self.options.permissions or Permissions()
        return replace(
            self.options,
            client=worker_client(line),
            max_cost=_Budget(line) if self.has_budget else None,
            permissions=rules.with_approver(approve if self.has_approver else None),
        )


def pack_kit(plan: Plan, tasks: list[Assignment]) -> tuple[bytes, Classes]:
    """Raises `UsageError`, which names what can't travel."""
    if isinstance(plan.options.backend, Pool):
        raise UsageError("A Pool's sandboxes are on this machine. On Ray, name a backend for the workers.")
    rules = plan.options.permissions or Permissions()
    options = replace(
        plan.options,
        client=None,
        max_cost=None,
        on_event=None,
        permissions=rules.with_approver(None),
        model_options=for_worker(plan.options.model_options),
    )
    sources = [(source.name, list(map(description_of, source.tools()))) for source in plan.sources]
    types = {id(task.output_type): task.output_type for task in tasks}
    kit = Kit(plan.tools, sources, options, types, bool(rules.approve), bool(plan.options.max_cost))
    named = {f"The tool {tool.name!r}": tool for tool in plan.tools if isinstance(tool, Tool)}
    return pack(kit, named | {"A permission rule": options.permissions, "An output_type": types})


@lru_cache(maxsize=1)
def unpack_kit(batch: str, packed: bytes) -> tuple[Kit, Classes]:
    """Once for each worker and batch, so that a tool's state and validators last from task to task."""
    try:
        return unpack(packed)
    except Exception as error:
        raise UsageError(
            f"A Ray worker can't load the tools: {error!r}. Install the same packages on every node."
        ) from None


class Permits:
    """A tool's quota on the driver."""

    def __init__(self, line: Line, name: str) -> None:
        self._line = line
        self._name = name

    async def count(self) -> None:
        await self._line.aask("count", self._name)

    async def acquire(self) -> int:
        return (await self.acquire_several(1))[0]

    async def acquire_several(self, most: int) -> list[int]:
        """The worker names the permits, so that it can return those that were granted as it left."""
        names = [next(_PERMIT_NUMBERS) for _ in range(most)]
        try:
            return names[: await self._line.aask("acquire", self._name, names)]
        except BaseException:
            for name in names:
                self.release(name)
            raise

    def release(self, permit: int) -> None:
        self._line.tell("release", permit)


class _Budget(Budget):
    def __init__(self, line: Line) -> None:
        super().__init__(float("inf"))
        self._line = line

    def spend(self, cost: float) -> None:
        self._line.tell("spend", cost)

    def used_up(self) -> bool:
        return bool(self._line.ask("used_up"))


class _Source:
    """The tools of a source, such as an MCP server, that is open on the driver."""

    def __init__(self, line: Line, place: int, name: str, descriptions: list[dict[str, Any]]) -> None:
        def forwarded(description: dict[str, Any]) -> Tool:
            async def call(**arguments: Any) -> Any:
                return await line.aask("call", place, description["name"], arguments)

            return Tool(function=call, **description)

        self.name = name
        self._tools = list(map(forwarded, descriptions))

    def open(self) -> None: ...

    def tools(self) -> list[Tool]:
        return self._tools

    def close(self) -> None: ...
