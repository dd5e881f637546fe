"""The workers that run one tool's calls: tasks for an async tool, and threads for a plain function.

A worker takes a slot from the limiter and runs calls back to back for a short turn. That costs a fraction of a
task, a semaphore and a timer for each call. One periodic `sweep` checks all timeouts.
"""

import asyncio
import contextvars
import logging
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import perf_counter
from types import CoroutineType
from typing import Any, Protocol

from toolscript.dispatch.call import Call
from toolscript.dispatch.limiter import START_UP, AnyLimiter
from toolscript.dispatch.retries import detach_from
from toolscript.errors import ToolError
from toolscript.tools.tool import Tool
from toolscript_guest.wire.frames import MOST_ROWS, SHARED_FRAME
from toolscript_guest.wire.values import make_encoder

logger = logging.getLogger("toolscript")

Encode = Callable[[Any], bytes]
Job = Callable[[], None]
Try = tuple[Call, int]

LEAST_PATIENCE = 5.0
"""Seconds that other calls wait, at the least, for one that has timed out and still holds its place."""
_TURN = 0.005
_QUICK = 0.0002
_BLOCKED = 0.01
_ASK_AGAIN = 1.0
_ALL_SLOTS_STUCK = "Not run: earlier calls of this tool timed out and have still not returned."


class Steps(Protocol):
    """What happens to a call around each try. Only `finish` is sure to be called on the event loop."""

    def before_write(self, call: Call) -> bool: ...
    def returned(self, call: Call, value: Any, seconds: float, encode: Encode) -> None: ...
    def raised(self, call: Call, error: BaseException, seconds: float) -> None: ...
    def not_run(self, call: Call, reason: str | None) -> None: ...
    def finish(self, calls: list[Call]) -> None: ...


class WorkQueue(ABC):
    """One tool's calls in one round: those that wait, those that run, and those on their way back to the loop.

    `linger` waits a moment for the caller's next call, if one is likely, and says whether anything came.
    """

    def __init__(self, tool: Tool, limiter: AnyLimiter, steps: Steps, linger: Callable[[], bool]) -> None:
        self.waiting: deque[Call] = deque()
        self._running: dict[Try, object] = {}
        """The worker of each try. Whoever takes a try out of here decides how it ended."""
        self._ended: SimpleQueue[Call] = SimpleQueue()
        self._workers: set[object] = set()
        self._tool = tool
        self._width = tool.most_at_once
        self._limiter = limiter
        self._is_metered = limiter.is_metered
        self._steps = steps
        self._linger = linger
        self._loop = asyncio.get_running_loop()
        self._resume_at = 0.0
        self._asked_at = perf_counter()
        self._starting = self._finish_due = self._held = self._closed = False

    def submit(self, calls: Iterable[Call]) -> None:
        """Queue calls to be run."""
        self.waiting.extend(calls)
        if not self._starting:
            self._wake()

    def retry(self, call: Call, delay: float, *, whole_tool: bool) -> None:
        """Queue a call again after `delay`. With `whole_tool`, the calls behind it wait too."""
        if whole_tool:
            self._pause(delay)
            self.waiting.appendleft(call)
        else:
            self._soon(self._loop.call_later, delay, self.submit, [call])

    def hand_back(self, call: Call) -> None:
        """Pass a call that has ended to the loop. Any thread may."""
        self._ended.put(call)
        if not self._finish_due:
            self._finish_due = True
            self._soon(self._finish_in_its_turn)

    def finish_ended(self) -> None:
        """Finish the calls that have ended, in batches that are small enough to send."""
        ended = self._ended
        while not (ended.empty() or self._held):
            calls, size = [], 0
            for _ in range(min(ended.qsize(), MOST_ROWS)):
                calls.append(call := ended.get_nowait())
                if (size := size + len(call.data)) > SHARED_FRAME:
                    break
            self._steps.finish(calls)

    @property
    def has_workers_to_unwind(self) -> bool:
        """Whether a cancelled worker still needs the loop, to give back its slot."""
        return any(isinstance(worker, asyncio.Task) and worker.cancelling() for worker in list(self._workers))

    def hold(self, held: bool) -> None:
        """Start and finish no calls for now, or go on again."""
        self._held = held
        if not held:
            self._soon(self.finish_ended)
            self._wake()

    def abandon(self, call: Call) -> bool:
        """Give up a running try, and stop it if that can be done. Returns False if it has just ended."""
        if (worker := self._running.pop((call, call.tries), None)) is None:
            return False
        timeout = self._tool.timeout
        self._limiter.note_stall(call.started + timeout + max(timeout, LEAST_PATIENCE) - perf_counter())
        self._stop(worker, call.started + timeout)
        return True

    def sweep(self, now: float) -> None:
        """End the tries that are past their timeout, and the calls that would wait for ever."""
        timeout = self._tool.timeout
        for call, _ in list(self._running):
            if (started := call.started) and now - started > timeout and self.abandon(call):
                error = TimeoutError(f"no answer within the tool's timeout of {timeout:g} s")
                self._steps.raised(call, error, now - started)
        if self.waiting and self._limiter.is_stuck():
            self._refuse_waiting(_ALL_SLOTS_STUCK)
        if now > self._asked_at + _ASK_AGAIN:  # in case a wake-up was lost between two threads
            self._asked_at = now
            self._ask_again()
        self._wake()

    def close(self) -> None:
        self._closed, self._held = True, False
        self._refuse_waiting(None)
        self._limiter.leave(self._slot_is_free)
        self.finish_ended()

    @abstractmethod
    def _start_worker(self) -> None: ...

    @abstractmethod
    def _stop(self, worker: object, times_out_at: float) -> None: ...

    def _note_recovery(self) -> None:  # noqa: B027
        """On a worker whose try was given up, and has now returned."""

    def _wake(self) -> None:
        if not self._starting and len(self._workers) < self._width and self._has_work():
            self._starting = True
            self._start_worker()

    def _has_work(self) -> bool:
        return bool(self.waiting) and not self._held and perf_counter() >= self._resume_at

    def _begin_turn(self, worker: object) -> bool:
        """Take a slot. If none is free, no other worker is started until the limiter says that one is."""
        self._starting = False
        if not self._has_work():
            self._limiter.leave(self._slot_is_free)
            return False
        self._starting = True
        if not self._limiter.acquire(self._slot_is_free):
            if self._closed:  # just now, on the loop
                self._limiter.leave(self._slot_is_free)
            return False
        self._starting = False
        self._workers.add(worker)
        return True

    def _end_turn(self, worker: object) -> None:
        self._workers.discard(worker)
        self._limiter.release()

    def _slot_is_free(self) -> None:
        self._soon(self._ask_again)

    def _ask_again(self) -> None:
        self._starting = False
        self._wake()
        if not self._starting:
            self._limiter.leave(self._slot_is_free)

    def _take(self, worker: object, now: float) -> Try | None:
        """Begin the next call that may run now."""
        while not self._held and now >= self._resume_at:
            try:
                call = self.waiting.popleft()
            except IndexError:
                return None
            if not call.begin(now) or call.status is not None:
                self._steps.not_run(call, None)
            elif (not self._is_metered or self._admit(call)) and (
                call.write is None or self._steps.before_write(call)
            ):
                attempt = call, call.tries
                self._running[attempt] = worker
                return attempt
        return None

    def _admit(self, call: Call) -> bool:
        try:
            wait = self._limiter.admit(call.tries > 0)
        except Exception as error:
            self._steps.not_run(call, str(error) if isinstance(error, ToolError) else f"Not run: {error}")
            return False
        if wait:
            call.put_back()
            self.retry(call, wait, whole_tool=True)
        return not wait

    def _settle(self, attempt: Try, value: Any, error: BaseException | None, encode: Encode) -> float:
        """Pass on how a try ended, unless it was given up. Returns the time."""
        now, call = perf_counter(), attempt[0]
        seconds = now - call.started
        if self._is_metered and seconds < START_UP:
            self._limiter.note_return()
        if self._running.pop(attempt, None) is None:
            self._limiter.note_recovery()
            self._note_recovery()
        elif error is None:
            self._steps.returned(call, value, seconds, encode)
        else:
            self._steps.raised(call, error, seconds)
        return now

    def _pause(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, perf_counter() + seconds)
        self._soon(self._loop.call_later, seconds + 0.001, self._wake)

    def _refuse_waiting(self, reason: str | None) -> None:
        with suppress(IndexError):
            while True:
                self._steps.not_run(self.waiting.popleft(), reason)

    def _finish_in_its_turn(self) -> None:
        self._finish_due = False
        self.finish_ended()

    def _soon(self, callback: Callable[..., object], *arguments: Any) -> None:
        if asyncio._get_running_loop() is self._loop:
            self._loop.call_soon(callback, *arguments)
        else:
            with suppress(RuntimeError):  # The round, and then its loop, have closed.
                self._loop.call_soon_threadsafe(callback, *arguments)


class AsyncQueue(WorkQueue):
    """For an async tool. Another worker starts only when a call has to wait."""

    def __init__(self, tool: Tool, limiter: AnyLimiter, steps: Steps, linger: Callable[[], bool]) -> None:
        super().__init__(tool, limiter, steps, linger)
        self._encode = make_encoder()

    def _start_worker(self) -> None:
        self._loop.create_task(self._work())

    def _stop(self, worker: object, times_out_at: float) -> None:
        assert isinstance(worker, asyncio.Task)
        worker.cancel()

    async def _work(self) -> None:
        me = asyncio.current_task()
        assert me is not None
        if not self._begin_turn(me):
            return
        function, waiting, encode = self._tool.function, self.waiting, self._encode
        turn_ends = (now := perf_counter()) + _TURN
        try:
            while attempt := self._take(me, now):
                if not self._starting and waiting and self._width > 1:
                    self._wake()
                value = error = None
                try:
                    value = await function(**attempt[0].arguments)
                except (KeyboardInterrupt, GeneratorExit):
                    raise
                except BaseException as caught:
                    error = caught
                if error is not None:
                    detach_from(error, sys.exception())
                now = self._settle(attempt, value, error, encode)
                if now > turn_ends or me.cancelling():
                    break
                if not waiting:
                    self._answer_and_linger()
                    now = perf_counter()
        finally:
            self._end_turn(me)
        self.finish_ended()
        self._wake()

    def _answer_and_linger(self) -> None:
        self.finish_ended()
        if not self._starting:
            self._starting = True  # This worker will take what comes.
            self._linger()
            self._starting = False


class Threads:
    """Daemon threads that run jobs: a call that never returns can't keep the host from exiting."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._idle: deque[None] = deque()

    def submit(self, job: Job) -> None:
        """Run the job on an idle thread, or on a new one."""
        self._jobs.put(job)
        try:
            self._idle.pop()
        except IndexError:
            self._start_thread()

    def close(self) -> None:
        self._jobs.put(None)

    def _start_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._serve, args=[self._jobs], name=self._name, daemon=True)
        thread.start()
        return thread

    def _serve(self, jobs: SimpleQueue[Job | None]) -> None:
        while job := jobs.get():
            try:
                job()
            except Exception:
                logger.exception("A worker failed. This is a fault in toolscript.")
            job = None  # or it would keep a finished round alive
            self._note_idle()
        jobs.put(None)

    def _note_idle(self) -> None:
        self._idle.append(None)


class WriteThread(Threads):
    """The one thread of a sandbox's plain functions that write, so that they can share state with no lock."""

    def __init__(self) -> None:
        super().__init__("toolscript writes")
        self._thread: threading.Thread | None = None
        self._hung_from: float | None = None
        self._lock = threading.Lock()

    def submit(self, job: Job) -> None:
        """Run the job after those before it."""
        with self._lock:
            self._jobs.put(job)
            self._thread = self._thread or self._start_thread()

    def close(self) -> None:
        """End the thread after its jobs. A later job starts another."""
        with self._lock:
            super().close()
            self._jobs, self._thread, self._hung_from = SimpleQueue(), None, None

    def is_current(self) -> bool:
        """False on a thread that has been replaced, which must begin no more calls."""
        with self._lock:
            return self._thread is threading.current_thread()

    def note_stall(self, timed_out_at: float) -> None:
        """The call that has the thread was given up."""
        self._hung_from = timed_out_at + LEAST_PATIENCE

    def note_recovery(self) -> None:
        if self.is_current():
            self._hung_from = None

    def replace_if_hung(self) -> None:
        """Hand the waiting jobs to a new thread, if a call that was given up still hasn't returned."""
        with self._lock:
            if self._hung_from is None or perf_counter() < self._hung_from:
                return
            logger.warning(
                "A write hangs past its timeout. Other writes move to a new thread, without its state."
            )
            self._hung_from, old, self._jobs = None, self._jobs, SimpleQueue()
            with suppress(Empty):
                while True:
                    self._jobs.put(old.get_nowait())
            old.put(None)
            self._thread = self._start_thread()

    def _note_idle(self) -> None:
        """A job never makes it start a second thread."""


class ThreadQueue(WorkQueue):
    """For a plain function, on threads of its own."""

    def __init__(
        self,
        tool: Tool,
        limiter: AnyLimiter,
        steps: Steps,
        linger: Callable[[], bool],
        threads: Threads | None = None,
    ) -> None:
        super().__init__(tool, limiter, steps, linger)
        self._threads = threads or Threads(f"toolscript {tool.name}")
        self._context = contextvars.copy_context()
        self._encoders: deque[Encode] = deque()
        self._is_quick = False
        """While calls are quick, one thread is fastest: more would only fight over the interpreter."""

    def sweep(self, now: float) -> None:
        if any(now - call.started > _BLOCKED for call, _ in list(self._running)):
            self._is_quick = False
        super().sweep(now)

    def close(self) -> None:
        super().close()
        self._close_threads()

    def _close_threads(self) -> None:
        self._threads.close()

    def _wake(self) -> None:
        if not (self._is_quick and self._workers):
            super()._wake()

    def _start_worker(self) -> None:
        self._threads.submit(partial(self._context.copy().run, self._work))

    def _stop(self, worker: object, times_out_at: float) -> None:
        """A thread can't be stopped: it keeps its slot until the function returns."""

    def _work(self, most: float = float("inf")) -> None:
        """Run up to `most` calls, a turn at a time."""
        me = threading.get_ident()
        try:
            encode = self._encoders.pop()
        except IndexError:
            encode = make_encoder()
        while most > 0 and self._begin_turn(me):
            try:
                most -= self._run_for_a_turn(me, encode, most)
            finally:
                self._end_turn(me)
        self._encoders.append(encode)

    def _run_for_a_turn(self, me: int, encode: Encode, most: float) -> int:
        function, waiting, count = self._tool.function, self.waiting, 0
        turn_ends = (now := perf_counter()) + _TURN
        while count < most and now < turn_ends and (attempt := self._take(me, now)):
            if not self._is_quick and waiting and not self._starting:
                self._wake()
            value = error = None
            try:
                value = function(**attempt[0].arguments)
                if type(value) is CoroutineType:
                    value = asyncio.run_coroutine_threadsafe(value, self._loop).result()
            except BaseException as caught:
                error = caught
            began, now = now, self._settle(attempt, value, error, encode)
            self._is_quick = now - began < _QUICK
            count += 1
        return count

    def _finish_in_its_turn(self) -> None:
        """While quick calls come one by one, wait for each here: that saves two turns of the loop for each."""
        self.finish_ended()
        turn_ends = perf_counter() + _TURN
        with suppress(Empty):
            while self._is_quick and perf_counter() < turn_ends and self._linger() and self._is_busy():
                self._steps.finish([self._ended.get(timeout=_QUICK)])
        super()._finish_in_its_turn()

    def _is_busy(self) -> bool:
        return bool(self.waiting or self._workers) or not self._ended.empty()


class WriteThreadQueue(ThreadQueue):
    """For a plain function on the `WriteThread`. Calls of different tools run in the order of asking."""

    def __init__(
        self, tool: Tool, limiter: AnyLimiter, steps: Steps, linger: Callable[[], bool], thread: WriteThread
    ) -> None:
        super().__init__(tool, limiter, steps, linger, thread)
        self._thread = thread

    def submit(self, calls: Iterable[Call]) -> None:
        calls = list(calls)
        self.waiting.extend(calls)
        self._starting = True
        self._thread.submit(partial(self._context.copy().run, self._work, len(calls)))

    def sweep(self, now: float) -> None:
        super().sweep(now)
        if self.waiting:
            self._thread.replace_if_hung()

    def _stop(self, worker: object, times_out_at: float) -> None:
        self._thread.note_stall(times_out_at)

    def _note_recovery(self) -> None:
        self._thread.note_recovery()

    def _begin_turn(self, worker: object) -> bool:
        return self._thread.is_current() and super()._begin_turn(worker)

    def _close_threads(self) -> None:
        """The thread outlasts the round."""
