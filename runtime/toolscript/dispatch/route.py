"""One tool's calls in one round, from their queue to their result: limit, call, time out, retry."""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Any

from toolscript.dispatch.call import Call, Status
from toolscript.dispatch.faults import describe, retry_after, retry_delay, was_cut_off
from toolscript.dispatch.gate import Gate
from toolscript.dispatch.lanes import Job, Lane, TaskLane, ThreadLane
from toolscript.dispatch.permissions import Rule
from toolscript.dispatch.quota import Permits, all_slots_stuck, patience
from toolscript.dispatch.stride import Skipped
from toolscript.dispatch.tally import Tally
from toolscript.tools.tool import Tool

Finish = Callable[[Call, Status, str | None], None]


class Route:
    """`may_run` has the last word before a gated call begins, and `finish` gets every call's end.

    `stragglers` are the tool's lanes of earlier rounds, whose calls may still hold slots.
    """

    def __init__(
        self,
        tool: Tool,
        alias: str,
        rules: tuple[list[Rule], list[Rule]],
        permits: Permits | None,
        stragglers: list[Lane],
        may_run: Callable[[Call], bool],
        finish: Finish,
    ) -> None:
        self.tool = tool
        self.alias = alias
        self.validate = tool.validate
        self.writes = tool.writes
        self.keyed = self.writes or tool.cache
        self.asks = self.writes or not tool.trusted
        self.allow, self.deny = rules
        self.tally = Tally()
        self.shape: str | None = "" if tool.declares_shape else None
        """That of its results, once it is learned. Empty where the stub has it."""
        self.lane = (TaskLane if tool.is_async else ThreadLane)(tool, self._returned)
        self._gate = Gate(permits, self._admitted) if permits else None
        self.put = self._gate.put if self._gate else self.lane.put
        self._stragglers = stragglers
        self._may_run = may_run
        self._finish = finish
        self._count_slots()

    def is_plain(self) -> bool:
        """Whether a valid call goes straight to the lane, in no promised order."""
        return not (self.deny or self.asks or self.keyed or self._gate or self.tool.most_at_once == 1)

    def sweep(self, now: float) -> None:
        """End the calls that are past their timeout. One sweep for all is cheaper than a timer for each."""
        tool, lane = self.tool, self.lane
        for job in list(lane.running.values()):
            call, tries, _, started = job
            if call.stride is not None and now - started > 0.01:
                call.stride.unroll()  # so that the rows on either side of a slow one needn't wait for it
            if isinstance(lane, ThreadLane) and now - started > 0.01:
                lane.suspect_blocking()
            if now - started > tool.timeout and call.status is None and call.tries == tries:
                lane.abandon(call)
                call.duration = now - started
                self._failed(call, TimeoutError(f"no answer within the tool's timeout of {tool.timeout:g} s"))
        self._count_slots()
        self._refuse_if_stuck(now)
        lane.wake()

    def close(self) -> None:
        if self._gate:
            self._gate.close()
        self.lane.close()
        if self.lane.running:
            self._stragglers.append(self.lane)

    def _admitted(self, call: Call, error: Exception | None) -> None:
        if error is not None:
            self._refuse(call, error)
        elif call.permit is None:
            self._finish(call, "cancelled", None)
        elif self._may_run(call):
            self.lane.put(call)
        elif self._gate:
            self._gate.permits.release(call.permit)

    def _returned(self, job: Job, value: Any, error: BaseException | None, seconds: float) -> None:
        call, tries, permit, _ = job
        if call.status is None and call.tries == tries:
            call.duration = seconds
            if error is None:
                call.value = value
                self._finish(call, "ok", None)
            elif isinstance(error, Skipped):
                call.started = 0.0
                self._finish(call, "cancelled", None)
            else:
                self._failed(call, error)
        if permit is not None and self._gate:
            self._gate.permits.release(permit)

    def _failed(self, call: Call, error: BaseException) -> None:
        delay = None if call.withdrawn else retry_delay(self.tool, error, call.tries)
        if delay is not None:
            self._retry(call, delay, whole_tool=retry_after(error) is not None)
            return
        self.tally.errors += 1
        unknown = self.writes and (was_cut_off(error) or isinstance(error, asyncio.CancelledError))
        self._finish(call, "unknown" if unknown else "failed", describe(error))

    def _retry(self, call: Call, delay: float, *, whole_tool: bool) -> None:
        if call.stride is not None:
            call.stride.unroll()
        call.tries += 1
        call.started, call.permit = 0.0, None
        loop = asyncio.get_running_loop()
        if self._gate and (whole_tool or self.writes):
            call.not_before = perf_counter() + delay
            self._gate.put(call)
        elif whole_tool:
            self.lane.hold()
            self.lane.queue.appendleft(call)
            loop.call_later(delay, self.lane.resume)
        else:
            loop.call_later(delay, lambda: call.status is None and self.put(call))

    def _count_slots(self) -> None:
        self._stragglers[:] = [lane for lane in self._stragglers if lane.running]
        self.lane.width = self.tool.most_at_once - sum(len(lane.running) for lane in self._stragglers)

    def _refuse_if_stuck(self, now: float) -> None:
        starts = [job[3] for lane in (self.lane, *self._stragglers) for job in list(lane.running.values())]
        if len(starts) >= self.tool.most_at_once and now - max(starts) > patience(self.tool.timeout):
            for call in list(self.lane.queue):
                call.withdrawn = True
                if not call.started:
                    self._refuse(call, all_slots_stuck())

    def _refuse(self, call: Call, error: Exception) -> None:
        self._finish(call, "failed", describe(error))
