"""Asking a person about all the calls that wait, at once."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple

from toolscript.blocking import start_thread
from toolscript.dispatch.call import Call
from toolscript.dispatch.permissions import ApprovalRequest
from toolscript.dispatch.retries import describe
from toolscript.events import ApprovalDecided, ApprovalRequested, Listener

logger = logging.getLogger("toolscript")

Answer = bool | Literal["always"]

_QUIET = 0.02
_LONGEST_GATHERING = 50
_DECLINED = "Denied. The user declined this call. Don't try it again or work around it."


class Approver:
    """Puts one question at a time to an `approve` function, and remembers "always".

    `ask` is such a function itself. That is how the tasks of a batch, here or on Ray, share one person.
    """

    def __init__(self, approve: Callable[[list[ApprovalRequest]], Any]) -> None:
        self._approve = approve
        self._always: set[str] = set()
        self._turn = asyncio.Lock()
        self._open_question: Future[Any] | None = None

    def always_allows(self, tool: str) -> bool:
        return tool in self._always

    async def ask(self, requests: list[ApprovalRequest]) -> list[Answer]:
        """One answer for each request. Raises what `approve` raises."""
        async with self._turn:
            if self._open_question is not None:  # A plain function goes on asking after its task has left.
                await asyncio.wait([asyncio.wrap_future(self._open_question)])
            settled = [request.tool in self._always for request in requests]
            asked = [request for request, is_settled in zip(requests, settled, strict=True) if not is_settled]
            answers = await self._answers(asked) if asked else []
        for request, answer in zip(asked, answers, strict=True):
            if answer == "always" and request.effect != "destructive":
                self._always.add(request.tool)
        remaining = iter(answers)
        return ["always" if is_settled else next(remaining) for is_settled in settled]

    async def _answers(self, requests: list[ApprovalRequest]) -> list[Answer]:
        if inspect.iscoroutinefunction(self._approve):
            answer = self._approve(list(requests))
        else:
            self._open_question = start_thread(self._approve, list(requests))
            try:
                answer = await asyncio.wrap_future(self._open_question)
            finally:
                self._open_question = None if self._open_question.done() else self._open_question
        if inspect.isawaitable(answer):
            answer = await answer
        answers = answer if isinstance(answer, list | tuple) else [answer] * len(requests)
        if len(answers) != len(requests):
            raise ValueError(f"it gave {len(answers)} answers for {len(requests)} calls")
        return ["always" if isinstance(each, str) and each == "always" else each is True for each in answers]


class _Waiting(NamedTuple):
    call: Call
    request: ApprovalRequest | None
    decided: Callable[[Call, str | None], None]


class ApprovalQueue:
    """The calls of one round that wait for a decision."""

    def __init__(self, approver: Approver, emit: Listener) -> None:
        self.approver = approver
        self._emit = emit
        self._waiting: list[_Waiting] = []
        self._asking: asyncio.Task[None] | None = None

    @property
    def is_asking(self) -> bool:
        return self._asking is not None

    def add(
        self, call: Call, request: ApprovalRequest | None, decided: Callable[[Call, str | None], None]
    ) -> None:
        """`decided` gets the call, in its turn, with any refusal. One with no request only keeps its place."""
        self._waiting.append(_Waiting(call, request, decided))
        self._asking = self._asking or asyncio.create_task(self._ask_until_none_wait())

    def close(self) -> None:
        if self._asking is not None:
            self._asking.cancel()

    async def _ask_until_none_wait(self) -> None:
        while self._waiting:
            await self._let_calls_arrive()
            waiting, self._waiting = [each for each in self._waiting if each.call.status is None], []
            asked = {
                call: request
                for call, request, _ in waiting
                if request and not self.approver.always_allows(request.tool)
            }
            refusals = (
                dict(zip(asked, await self._refusals(list(asked.values())), strict=True)) if asked else {}
            )
            for call, _, decided in waiting:
                if call.status is None:
                    decided(call, refusals.get(call))
        self._asking = None

    async def _let_calls_arrive(self) -> None:
        for _ in range(_LONGEST_GATHERING):
            count = len(self._waiting)
            await asyncio.sleep(_QUIET)
            if len(self._waiting) == count:
                return

    async def _refusals(self, requests: list[ApprovalRequest]) -> list[str | None]:
        self._emit(ApprovalRequested(dict(Counter(request.tool for request in requests))))
        refusals: list[str | None]
        try:
            refusals = [None if answer else _DECLINED for answer in await self.approver.ask(requests)]
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if self._asking is not None and self._asking.cancelling():
                raise
            logger.exception("The approve function failed, so the waiting calls are denied.")
            refusals = [f"Denied: the approver failed ({describe(error)})."] * len(requests)
        approved = refusals.count(None)
        self._emit(ApprovalDecided(approved, len(requests) - approved))
        return refusals
