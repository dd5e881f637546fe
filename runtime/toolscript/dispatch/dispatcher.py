"""The one way to a tool, for programs, classic mode and MCP alike. It holds what outlasts a round."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from toolscript.dispatch.call import Call, Group, Outcome
from toolscript.dispatch.kept import KeptWrites
from toolscript.dispatch.lanes import Lane
from toolscript.dispatch.lease import Lease
from toolscript.dispatch.permissions import Permissions
from toolscript.dispatch.quota import Permits, Quota, Shared
from toolscript.dispatch.round import Round
from toolscript.dispatch.route import Finish, Route
from toolscript.dispatch.tally import Calls
from toolscript.durable.journal import Journal
from toolscript.errors import ToolError, UsageError
from toolscript.events import Listener
from toolscript.tools.catalog import Catalog
from toolscript.tools.tool import Tool

_WRONG_CALLER = {
    "program": "can't be called from a program: call it directly.",
    "direct": "can only be called from a program.",
}
_NOTES = {
    "reused": 'An equal call was already made: this is its saved result. To repeat it, add "_again": true.',
    "dry_run": "Dry run: this write was recorded and not run.",
}


class Dispatcher:
    """A task's tools with their permissions, quotas, kept writes, cache and counts."""

    def __init__(
        self,
        catalog: Catalog,
        permissions: Permissions | None = None,
        emit: Listener | None = None,
        *,
        shared: Shared | None = None,
    ) -> None:
        if not isinstance(permissions, Permissions | None):
            raise UsageError(f"permissions must be a Permissions(...), not {type(permissions).__name__}.")
        self.catalog = catalog
        self.permissions = permissions or Permissions()
        self.emit: Listener = emit or (lambda event: None)
        self.always: set[str] = set()
        self._shared = shared
        self._quotas: dict[str, Quota] = {}
        self._leases: dict[str, Lease] = {}
        self._stragglers: defaultdict[str, list[Lane]] = defaultdict(list)
        self.begin_task()

    def open(self) -> None:
        """Connect the tools' servers, and check the permissions against the tools."""
        self.catalog.open()
        try:
            self.permissions.check(self.catalog)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for lease in self._leases.values():
            lease.close()
        self.catalog.close()

    def begin_task(self) -> None:
        self.kept = KeptWrites()
        self.cache: dict[bytes, Any] = {}
        self.calls = Calls()
        self.journal: Journal | None = None
        for quota in self._quotas.values():
            quota.used = 0

    def keep_journal(self, journal: Journal) -> None:
        """Record this task's calls, and go on from those that are recorded. Blocks."""
        journal.load(self.catalog, self.kept)
        self.journal = journal
        for name, count in journal.made.items():
            if name in self.catalog.tools and (quota := self._own_quota(self.catalog.tools[name])):
                quota.used += count

    def end_round(self, *, clean: bool) -> None:
        """A round that isn't `clean` is an attempt, whose writes are not to be repeated."""
        self.kept.end_round(clean=clean)
        if self.journal is not None:
            self.journal.end_round(clean=clean)

    def writes_made(self) -> str:
        return self.kept.describe()

    def route(self, name: str, caller: str, may_run: Callable[[Call], bool], finish: Finish) -> Route:
        """A round's way to one tool. Raises `ToolError` if the tool was not offered to this caller."""
        tool = self.catalog.tools.get(name)
        if tool is None:
            raise ToolError(f"There is no tool named {name[:100]!r}.")
        if tool.callers not in (caller, "both"):
            raise ToolError(f"{name} {_WRONG_CALLER[caller]}")
        alias, permits = self.catalog.alias(name), self._permits(tool)
        rules = self.permissions.rules_for(name, self.catalog)
        if tool.writes and self._shared is not None and self.journal is not None:
            may_run = partial(_may_write, self._shared, may_run, finish)
        return Route(tool, alias, rules, permits, self._stragglers[name], may_run, finish)

    async def call_directly(
        self, calls: list[tuple[str, dict[str, Any]]], each: Callable[[int, Outcome], object] | None = None
    ) -> list[Outcome]:
        """Run the calls of one reply. `each` hears of every call, even if this is cancelled."""
        outcomes: dict[int, Outcome] = {}
        all_done = asyncio.Event()

        def tell(index: int, outcome: Outcome) -> None:
            outcomes[index] = outcome
            if each is not None:
                each(index, outcome)
            if len(outcomes) == len(calls):
                all_done.set()

        calling = Round(self, "direct")
        try:
            for index, (name, given) in enumerate(calls):
                group = Group(lambda call: tell(call.tag, _outcome(call)), again=given.get("_again") is True)
                arguments = {key: value for key, value in given.items() if key != "_again"}
                try:
                    call = Call(calling.route(name), arguments, group, index)
                except ToolError as error:
                    tell(index, Outcome(error=str(error)))
                else:
                    calling.validate(call)
                    calling.start(call)
            if calls:
                await all_done.wait()
        except asyncio.CancelledError:
            await calling.settle(1.0)
            raise
        finally:
            calling.close()
            # The model sees the result of each direct call, so it repeats one only on purpose.
            self.end_round(clean=True)
        return [outcomes[index] for index in range(len(calls))]

    def _permits(self, tool: Tool) -> Permits | None:
        if self._shared is None:
            return self._own_quota(tool)
        if tool.rate_window:
            return self._shared.permits(tool)
        if tool.name not in self._leases:
            self._leases[tool.name] = Lease(self._shared.permits(tool))
        return self._leases[tool.name]

    def _own_quota(self, tool: Tool) -> Quota | None:
        """The tool's quota, or None where its lane alone can hold its limits, which is ten times faster."""
        if not (tool.writes or tool.rate_window or tool.max_calls is not None):
            return None
        if tool.name not in self._quotas:
            self._quotas[tool.name] = Quota(tool)
        return self._quotas[tool.name]


def _may_write(shared: Shared, may_run: Callable[[Call], bool], finish: Finish, call: Call) -> bool:
    """`may_run` records the write's intent, which must outlive this machine before the write begins."""
    if may_run(call):
        try:
            shared.secure_journal()
        except ToolError as error:
            finish(call, "failed", str(error))
    return call.status is None


def _outcome(call: Call) -> Outcome:
    if call.status == "cancelled":
        return Outcome(error="Cancelled while it ran." if call.started else "Cancelled before it ran.")
    return Outcome(
        call.value, call.error, _NOTES.get(str(call.status)) if not call.route.tool.cache else None
    )
