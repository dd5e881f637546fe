"""Asking a person about all the calls that wait, at once."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

from toolscript.blocking import in_thread
from toolscript.dispatch.call import Call
from toolscript.dispatch.faults import describe
from toolscript.dispatch.permissions import ApprovalRequest, Permissions
from toolscript.events import ApprovalDecided, ApprovalRequested, Listener

logger = logging.getLogger("toolscript")

_QUIET = 0.02
_DECLINED = "The user declined this call. Don't try it again or work around it."


class Approvals:
    """The calls of one round that wait for a decision. `decided` gets each, in order, with any refusal."""

    def __init__(
        self,
        permissions: Permissions,
        always: set[str],
        emit: Listener,
        decided: Callable[[Call, str | None], None],
    ) -> None:
        self._permissions = permissions
        self._always = always
        self._emit = emit
        self._decided = decided
        self._waiting: list[Call] = []
        self._asking: asyncio.Task[None] | None = None

    def submit(self, call: Call) -> None:
        if self._must_ask(call) and self._permissions.approve is None:
            name = call.route.tool.name
            trust = (
                "" if call.route.writes else ' Marking its server "trusted" lets all its reading tools run.'
            )
            self._decided(
                call,
                "Denied: this tool needs the user's permission, and nobody can be asked. The user can give "
                f"it with Permissions(allow=[{name!r}]), Permissions(approve=...) or --allow {name}.{trust}",
            )
        elif self._asking is not None or self._must_ask(call):
            # An allowed call queues too while a question is open, so that writes keep their order.
            self._waiting.append(call)
            self._asking = self._asking or asyncio.create_task(self._ask_until_none_wait())
        else:
            self._decided(call, None)

    def close(self) -> None:
        if self._asking is not None:
            self._asking.cancel()

    def _must_ask(self, call: Call) -> bool:
        route = call.route
        if not route.asks or route.tool.name in self._always:
            return False
        return not any(rule.holds(call.arguments, on_error=False) for rule in route.allow)

    async def _ask_until_none_wait(self) -> None:
        while self._waiting:
            await self._let_calls_arrive()
            calls, self._waiting = [call for call in self._waiting if call.status is None], []
            asked = [call for call in calls if self._must_ask(call)]
            refusals = dict(zip(asked, await self._ask(asked), strict=True)) if asked else {}
            for call in calls:
                if call.status is None:
                    self._decided(call, refusals.get(call))
        self._asking = None

    async def _let_calls_arrive(self) -> None:
        for _ in range(50):
            count = len(self._waiting)
            await asyncio.sleep(_QUIET)
            if len(self._waiting) == count:
                return

    async def _ask(self, calls: list[Call]) -> list[str | None]:
        tools = [call.route.tool for call in calls]
        self._emit(ApprovalRequested(dict(Counter(tool.name for tool in tools))))
        try:
            answers = await self._answers(calls)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if self._asking is not None and self._asking.cancelling():
                raise
            logger.exception("The approve function failed, so the waiting calls are denied.")
            answers, refusal = [False] * len(calls), f"Denied: the approver failed ({describe(error)})."
        else:
            refusal = f"Denied. {_DECLINED}"
        refusals: list[str | None] = []
        for tool, answer in zip(tools, answers, strict=True):
            always = isinstance(answer, str) and answer == "always"
            if always and tool.effect != "destructive":
                self._always.add(tool.name)
            refusals.append(None if always or answer is True else refusal)
        approved = refusals.count(None)
        self._emit(ApprovalDecided(approved, len(calls) - approved))
        return refusals

    async def _answers(self, calls: list[Call]) -> list[Any]:
        approve = self._permissions.approve
        assert approve is not None
        requests = [ApprovalRequest(c.route.tool.name, dict(c.arguments), c.route.tool.effect) for c in calls]
        answer: Any = (
            approve(requests) if inspect.iscoroutinefunction(approve) else await in_thread(approve, requests)
        )
        if inspect.isawaitable(answer):
            answer = await answer
        if not isinstance(answer, list | tuple):
            return [answer] * len(calls)
        if len(answer) != len(calls):
            raise ValueError(f"it gave {len(answer)} answers for {len(calls)} calls")
        return list(answer)
