"""One person, asked by many tasks."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from toolscript.blocking import in_thread
from toolscript.dispatch.permissions import ApprovalRequest


class Approver:
    """Puts one question at a time to the user's `approve`. "always" holds for every task."""

    def __init__(self, approve: Callable[[list[ApprovalRequest]], Any]) -> None:
        self._approve = approve
        self._always: set[str] = set()
        self._turn = asyncio.Lock()
        self._thread: asyncio.Future[Any] | None = None

    async def approve(self, requests: list[ApprovalRequest]) -> list[Any]:
        async with self._turn:
            if self._thread is not None:  # A plain function's question stays open after its task has left.
                await asyncio.wait([self._thread])
            asked = [request for request in requests if not self._is_settled(request)]
            answers = dict(zip(map(id, asked), await self._ask(asked), strict=True)) if asked else {}
            for request in asked:
                if isinstance(answer := answers[id(request)], str) and answer == "always":
                    self._always.add(request.tool)
            return [answers.get(id(request), "always") for request in requests]

    def _is_settled(self, request: ApprovalRequest) -> bool:
        return request.tool in self._always and request.effect != "destructive"

    async def _ask(self, requests: list[ApprovalRequest]) -> list[Any]:
        if inspect.iscoroutinefunction(self._approve):
            answer = self._approve(list(requests))
        else:
            self._thread = asyncio.ensure_future(in_thread(self._approve, list(requests)))
            answer = await asyncio.shield(self._thread)
        if inspect.isawaitable(answer):
            answer = await answer
        return list(answer) if isinstance(answer, list | tuple) else [answer] * len(requests)
