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

Answer = bool | Literal["always", "later"]

_QUIET = 0.02
_LONGEST_GATHERING = 50
_ANSWERS = (True, False, "always", "later")
DECLINED = "Denied. The user declined this call. Don't try it again or work around it."
_NO_RUN_DIR = 'Denied: the approver answered "later", and only a task with a run_dir can wait.'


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
        if odd := [each for each in answers if not _is_an_answer(each)]:
            logger.warning(
                'approve answered %.80r, which denies. It should be True, False, "always" or "later".', odd[0]
            )
        return [each if _is_an_answer(each) else False for each in answers]


def _is_an_answer(value: Any) -> bool:
    return isinstance(value, bool | str) and value in _ANSWERS


class _Waiting(NamedTuple):
    call: Call
    request: ApprovalRequest | None
    decided: Callable[[Call, str | None], None]


Pause = Callable[[list[tuple[Call, ApprovalRequest]]], None]


class ApprovalQueue:
    """The calls of one round that wait for a decision.

    Where the task can wait, `pause` gets the calls that were put off, once the approved ones have ended. They
    stay open, and no more are asked about.
    """

    def __init__(
        self, approver: Approver, emit: Listener, pause: Pause | None, *, puts_off_on_failure: bool
    ) -> None:
        self.approver = approver
        self._emit = emit
        self._pause = pause
        self._puts_off_on_failure = puts_off_on_failure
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
            verdicts = (
                dict(zip(asked, await self._verdicts(list(asked.values())), strict=True)) if asked else {}
            )
            if await self._hand_out(waiting, asked, verdicts):
                return
        self._asking = None

    async def _hand_out(
        self, waiting: list[_Waiting], asked: dict[Call, ApprovalRequest], verdicts: dict[Call, str | None]
    ) -> bool:
        """Pass on the verdicts, and return whether the task has paused."""
        held: list[_Waiting] = []
        for each in waiting:
            # A write that needs no approval may well build on an earlier one that was put off.
            if verdicts.get(each.call) == "later" or (held and each.call not in asked):
                held.append(each)
            elif each.call.status is None:
                each.decided(each.call, verdicts.get(each.call))
        if not held or self._pause is None:
            return False
        for call in {each.call for each in waiting} - {each.call for each in held}:
            while call.status is None:
                await asyncio.sleep(_QUIET)
        if put_off := [(call, asked[call]) for call, _, _ in held if call in asked and call.status is None]:
            self._pause(put_off)
            return True
        self._waiting[:0] = held  # The program no longer waits for those that were put off.
        return False

    async def _let_calls_arrive(self) -> None:
        for _ in range(_LONGEST_GATHERING):
            count = len(self._waiting)
            await asyncio.sleep(_QUIET)
            if len(self._waiting) == count:
                return

    async def _verdicts(self, requests: list[ApprovalRequest]) -> list[str | None]:
        """For each request: None if it may run, "later", or the reason why it is denied."""
        self._emit(ApprovalRequested(dict(Counter(request.tool for request in requests))))
        later = "later" if self._pause else _NO_RUN_DIR
        verdicts: list[str | None]
        try:
            answers = await self.approver.ask(requests)
            verdicts = [later if answer == "later" else None if answer else DECLINED for answer in answers]
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if self._asking is not None and self._asking.cancelling():
                raise
            logger.exception("The approve function failed, so the waiting calls are not run.")
            denial = f"Denied: the approver failed ({describe(error)})."
            verdicts = [later if self._puts_off_on_failure else denial] * len(requests)
        approved = verdicts.count(None)
        self._emit(ApprovalDecided(approved, len(requests) - approved - verdicts.count("later")))
        return verdicts
