"""What a worker needs for every task of a batch, and its stand-ins for what stays on the driver."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from toolscript.agent.options import Budget, Options
from toolscript.agent.runner import TaskSpec
from toolscript.batch.plan import Plan
from toolscript.batch.ray.channel import Channel
from toolscript.batch.ray.model_proxy import for_worker, worker_client
from toolscript.batch.ray.pickling import Classes, description_of, pack, unpack
from toolscript.dispatch.permissions import ApprovalRequest, Permissions
from toolscript.errors import UsageError
from toolscript.sandbox.pool import Pool
from toolscript.tools.tool import Tool


@dataclass(frozen=True, slots=True)
class Bundle:
    """`options` has no client, budget, approver or listener. A source is its name and its tools' descriptions."""

    tools: list[Any]
    sources: list[tuple[str, list[dict[str, Any]]]]
    options: Options
    output_types: dict[int, Any]
    has_approver: bool
    has_budget: bool

    def tools_on(self, channel: Channel) -> list[Any]:
        sources = (_RemoteSource(channel, place, *source) for place, source in enumerate(self.sources))
        return [*self.tools, *sources]

    def options_on(self, channel: Channel) -> Options:
        async def approve(requests: list[ApprovalRequest]) -> Any:
            return await channel.aask("approve", requests)

        rules = self.options.permissions or Permissions()
        return replace(
            self.options,
            client=worker_client(channel),
            max_cost=_RemoteBudget(channel) if self.has_budget else None,
            permissions=rules.with_approver(approve if self.has_approver else None),
        )


def pack_bundle(plan: Plan, tasks: list[TaskSpec]) -> tuple[bytes, Classes]:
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
    bundle = Bundle(plan.tools, sources, options, types, bool(rules.approve), bool(plan.options.max_cost))
    named = {f"The tool {tool.name!r}": tool for tool in plan.tools if isinstance(tool, Tool)}
    return pack(bundle, named | {"A permission rule": options.permissions, "An output_type": types})


@lru_cache(maxsize=1)
def unpack_bundle(batch: str, packed: bytes) -> tuple[Bundle, Classes]:
    """Once for each worker and batch, so that a tool's state and validators last from task to task."""
    try:
        return unpack(packed)
    except Exception as error:
        raise UsageError(
            f"A Ray worker can't load the tools: {error!r}. Install the same packages on every node."
        ) from None


class _RemoteBudget(Budget):
    def __init__(self, channel: Channel) -> None:
        super().__init__(float("inf"))
        self._channel = channel

    def spend(self, cost: float) -> None:
        self._channel.tell("spend", cost)

    def left(self) -> float:
        return float(self._channel.ask("money_left"))


class _RemoteSource:
    """The tools of a source, such as an MCP server, that is open on the driver."""

    def __init__(self, channel: Channel, place: int, name: str, descriptions: list[dict[str, Any]]) -> None:
        def forwarded(description: dict[str, Any]) -> Tool:
            async def call(**arguments: Any) -> Any:
                return await channel.aask("call", place, description["name"], arguments)

            return Tool(function=call, **description)

        self.name = name
        self._tools = list(map(forwarded, descriptions))

    def open(self) -> None: ...

    def tools(self) -> list[Tool]:
        return self._tools

    def close(self) -> None: ...
