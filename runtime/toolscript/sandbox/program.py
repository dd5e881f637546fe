"""Running one program: serve its calls, hold it to its limits, interrupt it, and kill it if need be."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any

from toolscript.blocking import to_its_end
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.stats import Calls
from toolscript.limits import Limits
from toolscript.sandbox.execution import ErrorKind, ProgramError
from toolscript.sandbox.link import LinkBroken
from toolscript.sandbox.report import Report
from toolscript.sandbox.rpc import Rpc
from toolscript.sandbox.services import Services
from toolscript.sandbox.worker import OrderFailed, Worker

_TICK = 0.1
_GRACE = 2.0
_WRITE_GRACE = 0.5


class Program:
    """One program's run. Afterwards `error` says how it ended, and `report` is None if the worker was lost."""

    def __init__(
        self,
        worker: Worker,
        dispatcher: Dispatcher,
        services: Services,
        limits: Limits,
        is_users_file: Callable[[str, Any], bool],
    ) -> None:
        assert worker.link is not None
        self._rpc = Rpc(worker.link, dispatcher, services, limits, self._stop, is_users_file)
        self.round = self._rpc.round
        self.calls = Calls()
        self.report: Report | None = None
        self.error: ProgramError | None = None
        self._worker = worker
        self._limits = limits
        self._worker_was_stopped = False
        self._stopped_at: float | None = None

    async def run(self, code: str, *, echo: bool) -> None:
        """If this is cancelled, the program is stopped first, and the writes that have begun are waited for."""
        loop = asyncio.get_running_loop()
        self._order = loop.create_task(
            self._worker.order("run", code, echo, timeout=None, receive=self._rpc.receive)
        )
        self._timer = loop.call_later(_TICK, self._tick)
        try:
            await self._wait_for_end()
            is_over_a_limit = self._stopped_at and self.error and self.error.kind != "paused"
            await self.round.settle(_WRITE_GRACE if is_over_a_limit else self._limits.wall_timeout)
        except asyncio.CancelledError:
            await to_its_end(self._cancel())
            raise
        finally:
            self._timer.cancel()
            self._order.cancel()
            self._rpc.close()
            self.calls = self.round.close()

    async def _cancel(self) -> None:
        self._stop("exception", "The program was cancelled.")
        await self._wait_for_end()
        await self.round.settle()

    async def _wait_for_end(self) -> None:
        if not self._order.done():
            await asyncio.wait([self._order])
        self._timer.cancel()
        self._rpc.close()
        self.round.cancel()
        fault = ""
        with suppress(asyncio.CancelledError):  # the order, after the grace
            try:
                report = Report.of(self._order.result())
                self.report = None if report.must_restart else report
            except (LinkBroken, OrderFailed) as error:
                fault = str(error)
        if self.report is not None:
            self._take_error(self.report)
            if self._stopped_at is not None:
                await self._worker.wait_for_interrupts()
        elif not self._worker_was_stopped:
            self._worker_was_stopped = True
            await self._stop_worker(fault)

    def _take_error(self, report: Report) -> None:
        if report.error is not None and self.error is None:
            self.error = ProgramError(*report.error)
        elif report.error is not None and self.error is not None:
            where = report.error[2].removesuffix("KeyboardInterrupt").rstrip()
            self.error = ProgramError(self.error.kind, self.error.message, where)

    async def _stop_worker(self, fault: str) -> None:
        exit = await self._worker.stop()
        if self.error is not None:
            return
        if exit.kind in ("memory", "limit"):
            self.error = ProgramError(exit.kind, exit.message)
        elif fault.startswith(MemoryError.__name__):
            self.error = ProgramError(
                "memory", "Python ran out of memory (memory_mb). Work in smaller parts."
            )
        elif fault:
            self.error = ProgramError("crashed", f"The sandbox broke its link to the host: {fault}.")
        else:
            self.error = ProgramError("crashed", exit.message or "The Python process ended.")

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_TICK, self._tick)
        limits, clock, now = self._limits, self._rpc.clock, perf_counter()
        if self._stopped_at is not None:
            self._order.cancel() if now - self._stopped_at >= _GRACE else self._worker.interrupt()
            return
        self._rpc.check_on_program(_TICK)
        if clock.own > limits.timeout:
            self._stop(
                "timeout", f"The program was stopped at its time limit of {limits.timeout:g} s (timeout)."
            )
        elif now - clock.began > limits.wall_timeout:
            seconds = f"{limits.wall_timeout:g} s"
            self._stop("timeout", f"The program was stopped after {seconds}, waits included (wall_timeout).")

    def _stop(self, kind: ErrorKind, message: str) -> None:
        if self._stopped_at is None:
            self._stopped_at = perf_counter()
            self.error = ProgramError(kind, message)
            self._rpc.close()
            self.round.cancel()
            self._worker.interrupt()
