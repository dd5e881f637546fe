"""The driver's end of one task's line: each public method is something that a worker may ask for."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from toolscript.agent.budget import Budget
from toolscript.agent.result import Result
from toolscript.agent.runner import Assignment
from toolscript.batch.cluster.home import Home
from toolscript.batch.cluster.relay import Relay, Response
from toolscript.batch.cluster.replica import Row
from toolscript.batch.plan import Plan
from toolscript.blocking import in_thread
from toolscript.dispatch.permissions import ApprovalRequest
from toolscript.dispatch.quota import Quota
from toolscript.errors import JournalError, ToolError
from toolscript.events import Event, Listener, ProgramStarted


class Desk:
    """`outcome` is the worker's word on the task. `fault` is the driver's own failure to keep its files."""

    def __init__(self, plan: Plan, task: Assignment, home: Home, emit: Listener) -> None:
        self.has_begun = False
        self.outcome: Result | Exception | None = None
        self.fault: Exception | None = None
        self.answering: dict[int, asyncio.Task[None]] = {}
        self.relay = Relay(plan.options, loop_is_ours=task.is_blocking, emit=emit)
        self._plan = plan
        self._home = home
        self._emit = emit
        self._permits: dict[int, tuple[Quota, int]] = {}

    def close(self) -> None:
        """Free all that the worker holds or waits for, as it may have died."""
        for number in list(self.answering):
            self.withdraw(number)
        for permit in list(self._permits):
            self.release(permit)

    async def begin(self) -> None:
        self.has_begun = True

    def end(self, outcome: Result | Exception) -> None:
        self.outcome = outcome

    def withdraw(self, number: int) -> None:
        if number in self.answering:
            self.answering[number].cancel()

    def emit(self, event: Event) -> None:
        if isinstance(event, ProgramStarted):
            self._home.write_program(event.code)
        self._emit(self._home.event_here(event))

    async def request(self, body: bytes) -> Response:
        return await self.relay.send(body)

    def spend(self, cost: float) -> None:
        assert isinstance(self._plan.options.max_cost, Budget)
        self._plan.options.max_cost.spend(cost)

    async def used_up(self) -> bool:
        assert isinstance(self._plan.options.max_cost, Budget)
        return self._plan.options.max_cost.used_up()

    async def approve(self, requests: list[ApprovalRequest]) -> Any:
        assert self._plan.approver is not None
        return await self._plan.approver.approve(requests)

    async def count(self, tool: str) -> None:
        await self._quota(tool).count()

    async def acquire(self, tool: str, names: list[int]) -> int:
        quota = self._quota(tool)
        granted = await quota.acquire_several(len(names))
        self._permits |= {name: (quota, permit) for name, permit in zip(names, granted, strict=False)}
        return len(granted)

    def release(self, permit: int) -> None:
        if permit in self._permits:
            quota, held = self._permits.pop(permit)
            quota.release(held)

    async def call(self, source: int, name: str, arguments: dict[str, Any]) -> Any:
        tool = next((tool for tool in self._plan.sources[source].tools() if tool.name == name), None)
        if tool is None:
            raise ToolError("Not run: its server no longer offers this tool.")
        call = partial(tool.function, **tool.validate(arguments))
        return await (call() if tool.is_async else in_thread(call))

    async def read(self, name: str, offset: int) -> Any:
        return await self._on_disk(self._home.read, name, offset)

    async def write(self, name: str, data: bytes, offset: int) -> None:
        await self._on_disk(self._home.write, name, data, offset)

    async def rows_after(self, last: int) -> Any:
        assert self._home.journal is not None
        return await self._on_disk(self._home.journal.rows_after, last)

    async def add_rows(self, rows: list[Row], sync: bool) -> None:
        journal = self._home.journal
        assert journal is not None
        await self._on_disk(lambda: journal.add_rows(rows, sync=sync))

    def _quota(self, tool: str) -> Quota:
        return self._plan.ledger.permits(self._plan.catalog.tools[tool])

    async def _on_disk(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """After one fault nothing more is saved, or the journal would speak of files that are not here."""
        if self.fault is None:
            try:
                return await in_thread(action, *arguments)
            except (OSError, JournalError) as error:
                self.fault = error
        raise self.fault
