"""The driver's end of one task's channel: each public method is something that a worker may ask for."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from toolscript.agent.ask_model import as_tool
from toolscript.agent.options import Budget
from toolscript.agent.result import Result
from toolscript.agent.runner import TaskSpec
from toolscript.batch.plan import Plan
from toolscript.batch.ray.driver_files import DriverFiles
from toolscript.batch.ray.limiter import acquire_slots
from toolscript.batch.ray.model_proxy import ModelProxy, Response
from toolscript.batch.ray.replica import Row
from toolscript.blocking import in_thread
from toolscript.dispatch.limiter import Limiter
from toolscript.dispatch.permissions import ApprovalRequest
from toolscript.errors import JournalError, ToolError
from toolscript.events import Event, Listener, ProgramStarted


class Service:
    """`outcome` is what the worker reported of the task. `fault` is the driver's own failure to keep its files."""

    def __init__(self, plan: Plan, task: TaskSpec, files: DriverFiles, emit: Listener) -> None:
        self.has_begun = False
        self.outcome: Result | Exception | None = None
        self.fault: Exception | None = None
        self._answering: dict[int, asyncio.Task[None]] = {}
        self.model_proxy = ModelProxy(plan.options, keep_alive=not task.is_blocking, emit=emit)
        self._plan = plan
        self._files = files
        self._emit = emit
        self._slots: Counter[str] = Counter()
        self._ask_model = as_tool(self.request)
        """Only its limits are used: the worker runs its own."""

    def close(self) -> None:
        """Free all that the worker holds or waits for, as it may have died."""
        for number in list(self._answering):
            self.withdraw(number)
        for tool, slots in self._slots.items():
            self.release(tool, slots)

    def note_answering(self, number: int, task: "asyncio.Task[None]") -> None:
        """Remember the task that answers a request, so that the request can be withdrawn."""
        self._answering[number] = task
        task.add_done_callback(lambda _: self._answering.pop(number))

    async def begin(self) -> None:
        self.has_begun = True

    def end(self, outcome: Result | Exception) -> None:
        self.outcome = outcome

    def withdraw(self, number: int) -> None:
        if number in self._answering:
            self._answering[number].cancel()

    def emit(self, event: Event) -> None:
        if isinstance(event, ProgramStarted):
            self._files.write_program(event.code)
        self._emit(self._files.event_here(event))

    async def request(self, body: bytes) -> Response:
        return await self.model_proxy.send(body)

    def spend(self, cost: float) -> None:
        assert isinstance(self._plan.options.max_cost, Budget)
        self._plan.options.max_cost.spend(cost)

    async def money_left(self) -> float:
        assert isinstance(self._plan.options.max_cost, Budget)
        return self._plan.options.max_cost.left()

    async def approve(self, requests: list[ApprovalRequest]) -> Any:
        assert self._plan.approver is not None
        return await self._plan.approver.ask(requests)

    async def acquire(self, tool: str, most: int) -> int:
        granted = await acquire_slots(self._limiter(tool), most)
        self._slots[tool] += granted
        return granted

    def release(self, tool: str, slots: int) -> None:
        self._slots[tool] -= slots
        for _ in range(slots):
            self._limiter(tool).release()

    async def admit(self, tool: str, is_retry: bool) -> float:
        return self._limiter(tool).admit(is_retry)

    def note_return(self, tool: str) -> None:
        self._limiter(tool).note_return()

    async def call(self, source: int, name: str, arguments: dict[str, Any]) -> Any:
        tool = next((tool for tool in self._plan.sources[source].tools() if tool.name == name), None)
        if tool is None:
            raise ToolError("Not run: its server no longer offers this tool.")
        call = partial(tool.function, **tool.validate(arguments))
        return await (call() if tool.is_async else in_thread(call))

    async def read(self, name: str, offset: int) -> Any:
        return await self._on_disk(self._files.read, name, offset)

    async def write(self, name: str, data: bytes, offset: int) -> None:
        await self._on_disk(self._files.write, name, data, offset)

    async def rows_after(self, last: int) -> Any:
        assert self._files.journal is not None
        return await self._on_disk(self._files.journal.rows_after, last)

    async def add_rows(self, rows: list[Row], sync: bool) -> None:
        journal = self._files.journal
        assert journal is not None
        await self._on_disk(lambda: journal.add_rows(rows, sync=sync))

    def _limiter(self, tool: str) -> Limiter:
        return self._plan.ledger.limiter(self._plan.catalog.tools.get(tool) or self._ask_model)

    async def _on_disk(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """After one fault nothing more is saved, or the journal would speak of files that are not here."""
        if self.fault is None:
            try:
                return await in_thread(action, *arguments)
            except (OSError, JournalError) as error:
                self.fault = error
        raise self.fault
