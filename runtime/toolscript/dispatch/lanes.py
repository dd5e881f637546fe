"""Running one tool's calls. Workers drain a queue, which costs a fraction of a task and a timer per call."""

import asyncio
import contextvars
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import perf_counter
from types import CoroutineType
from typing import Any

from toolscript.dispatch.call import Call
from toolscript.dispatch.faults import reported_failure, retry_delay
from toolscript.dispatch.stride import Skipped
from toolscript.tools.tool import Tool

# One try of a call: the call, the number of tries before it, its permit, and when it began.
Job = tuple[Call, int, object, float]
Returned = Callable[[Job, Any, BaseException | None, float], None]

_TURN = 0.005
_QUICK = 0.0002


class Lane(ABC):
    """One tool's queue in one round. `returned` is told, on the loop, how each try ended."""

    def __init__(self, tool: Tool, returned: Returned) -> None:
        self.queue: deque[Call] = deque()
        self.running: dict[Hashable, Job] = {}
        self.width = tool.most_at_once
        self.holds = 0
        self.linger: Callable[[], bool] = lambda: False
        """Waits a moment for the caller's next call, if one is likely, and says whether anything came."""
        self._tool = tool
        self._returned = returned
        self._loop = asyncio.get_running_loop()
        self._awake = 0
        self._waking = False

    @abstractmethod
    def put(self, call: Call) -> None: ...

    @abstractmethod
    def wake(self) -> None:
        """Set one more worker going, if work waits and a slot is free."""

    @abstractmethod
    def abandon(self, call: Call) -> None:
        """Stop a running call, where that can be done."""

    def hold(self) -> None:
        self.holds += 1

    def resume(self) -> None:
        self.holds -= 1
        self.wake()

    def close(self) -> None:
        with suppress(IndexError):
            while call := self.queue.popleft():
                self._returned((call, call.tries, call.permit, 0.0), None, Skipped(), 0.0)

    def _begin(self, worker: Hashable, call: Call) -> Job:
        # `started` is set before `withdrawn` is read, and `Round.cancel` does the reverse, so a call that is
        # reported as never begun can't run on another thread.
        call.started, call.worker = perf_counter(), worker
        job = self.running[worker] = (call, call.tries, call.permit, call.started)
        return job

    def _judge(self, job: Job, value: Any, error: BaseException | None) -> BaseException | None:
        """Find a failure in what the tool gave. It stops its `.map` here, before the next row can begin."""
        call = job[0]
        if error is None and (error := reported_failure(value)) is None:
            return None
        if call.group.stops_on_failure and retry_delay(self._tool, error, job[1]) is None:
            call.group.stopped = True
        return error


class TaskLane(Lane):
    """For an async tool. A worker runs calls back to back; another starts only if it has to wait."""

    def put(self, call: Call) -> None:
        self.queue.append(call)
        if not self._waking:
            self.wake()

    def wake(self) -> None:
        if self.queue and not self._waking and not self.holds and self._awake < self.width:
            self._waking = True
            self._awake += 1
            self._loop.create_task(self._work())

    def abandon(self, call: Call) -> None:
        worker = call.worker
        if isinstance(worker, asyncio.Task) and worker in self.running and self.running[worker][0] is call:
            worker.cancel()

    async def _work(self) -> None:
        self._waking = False
        me, queue, function = asyncio.current_task(), self.queue, self._tool.function
        assert me is not None
        turn_ends = perf_counter() + _TURN
        while queue and not self.holds:
            call = queue.popleft()
            job = self._begin(me, call)
            if queue and not self._waking:
                self.wake()
            value = None
            error: BaseException | None = None
            try:
                if call.withdrawn or call.group.stopped:
                    raise Skipped
                value = await (call.stride.arun(function) if call.stride else function(**call.arguments))
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as caught:
                error = caught
            if error is not None or (isinstance(value, dict) and ("error" in value or "is_error" in value)):
                error = self._judge(job, value, error)
            now = perf_counter()
            del self.running[me]
            self._returned(job, value, error, now - job[3])
            if now > turn_ends or me.cancelling():
                break
            if not queue and not self._waking:
                self._waking = True  # this worker will take what comes
                self.linger()
                self._waking = False
        self._awake -= 1
        if queue:
            self.wake()


class ThreadLane(Lane):
    """For a plain function. Threads are daemons, so one that never returns can't keep the host alive."""

    def __init__(self, tool: Tool, returned: Returned) -> None:
        super().__init__(tool, returned)
        # While calls are quick, one thread is fastest: more would only fight over the interpreter.
        self._quick = False
        self._asleep = 0
        self._alarm: SimpleQueue[bool] = SimpleQueue()
        self._lock = threading.Lock()
        self._results: SimpleQueue[tuple[Job, Any, BaseException | None, float]] = SimpleQueue()
        self._loop_knows = False
        self._closed = False
        self._context = contextvars.copy_context()

    def put(self, call: Call) -> None:
        self.queue.append(call)
        if not self._waking and not (self._quick and self._awake):
            self.wake()

    def wake(self) -> None:
        with self._lock:
            if not self.queue or self._waking or self.holds or self._awake >= self.width:
                return
            self._waking = True
            self._awake += 1
            if self._asleep:
                self._asleep -= 1
                self._alarm.put(True)
                return
        name = f"toolscript {self._tool.name}"
        threading.Thread(target=self._context.copy().run, args=[self._work], name=name, daemon=True).start()

    def abandon(self, call: Call) -> None:
        """A thread can't be stopped: it keeps its slot until the function returns."""

    def suspect_blocking(self) -> None:
        """Stop counting on one thread: a call of a quick tool has not come back."""
        self._quick = False

    def close(self) -> None:
        self._closed = True
        self._alarm.put(False)
        super().close()
        self._collect()

    def _work(self) -> None:
        while True:
            self._waking = False
            self._drain()
            with self._lock:
                self._awake -= 1
                if self.queue and not self.holds:
                    self._awake += 1
                    continue
                self._asleep += 1
            if not self._alarm.get():
                self._alarm.put(False)
                return

    def _drain(self) -> None:
        me, queue, function = threading.get_ident(), self.queue, self._tool.function
        while queue and not self.holds:
            try:
                call = queue.popleft()
            except IndexError:
                return
            stride = call.stride
            job = self._begin(me, call)
            if not self._quick and queue and not self._waking:
                self.wake()
            value = None
            error: BaseException | None = None
            try:
                if call.withdrawn or call.group.stopped:
                    raise Skipped
                value = stride.run(function) if stride else function(**call.arguments)
                if type(value) is CoroutineType:
                    value = asyncio.run_coroutine_threadsafe(value, self._loop).result()
            except BaseException as caught:
                error = caught
            if error is not None or (isinstance(value, dict) and ("error" in value or "is_error" in value)):
                error = self._judge(job, value, error)
            seconds = perf_counter() - job[3]
            self._quick = seconds < (_TURN if stride else _QUICK)
            del self.running[me]
            self._results.put((job, value, error, seconds))
            if self._closed:
                self._collect()
            elif not self._loop_knows:
                self._loop_knows = True
                with suppress(RuntimeError):  # the round, and then its loop, closed just now
                    self._loop.call_soon_threadsafe(self._collect_and_linger)

    def _collect_and_linger(self) -> None:
        """While quick calls come one by one, wait for each here: it saves two turns of the loop for each."""
        self._collect()
        self._loop_knows = True
        turn_ends = perf_counter() + _TURN
        with suppress(Empty):
            while (
                self._quick and perf_counter() < turn_ends and self.linger() and (self.queue or self._awake)
            ):
                self._returned(*self._results.get(timeout=_QUICK))
        self._collect()

    def _collect(self) -> None:
        self._loop_knows = False
        with suppress(Empty):
            while True:
                self._returned(*self._results.get_nowait())
