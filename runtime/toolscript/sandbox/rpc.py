"""The host's side of a running program's requests: tool calls, `.map`, `search_tools`, `finish` and `show`.

Nothing in a request is trusted. Each is checked for its shape, handed to its tool's `Pipeline`, and answered once.
The messages are listed in `toolscript_guest.wire.frames`.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from time import perf_counter
from typing import Any

from toolscript.blocking import in_thread
from toolscript.dispatch.call import Call, CallGroup
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.dispatch.idempotency import Write
from toolscript.dispatch.pipeline import Caller, Pipeline
from toolscript.dispatch.retries import describe
from toolscript.errors import ToolError
from toolscript.limits import MB, Limits
from toolscript.sandbox.execution import ErrorKind
from toolscript.sandbox.intake import Backlog, FrameMemory
from toolscript.sandbox.link import Link, LinkBroken
from toolscript.sandbox.services import Services
from toolscript.tools.describe.memory_budget import validating
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import make_encoder

_WAITING_CALLS = 64 * MB  # of memory
_WAITING_RESULTS = 32 * MB
_HELD_MESSAGES = 4
_BEFORE_WEIGHING = 0.01
_MOST_OPEN_MAPS = 100_000
_MOST_OPEN_SEARCHES = 10_000
_ERROR_LENGTH = 600
_TIGHT_LOOP = 0.0002
_BATCH = 256
_PAUSED = "The program was stopped, as calls wait for the user's approval."
_RESULT = bytes([0x93, frames.RESULT])  # the start of a three-item message
_OWNER = attrgetter("owner")


class Clock:
    """A program's own time: all but the time that it spends waiting for the host."""

    def __init__(self) -> None:
        self.began = perf_counter()
        self.waiting = False
        self.last_stretch = 1.0
        """How long the program worked before it last began to wait."""
        self._own = 0.0
        self._since = self.began

    @property
    def own(self) -> float:
        return self._own + (0.0 if self.waiting else perf_counter() - self._since)

    def set_waiting(self, waiting: bool) -> None:
        if waiting != self.waiting:
            now = perf_counter()
            if waiting:
                self.last_stretch = now - self._since
                self._own += self.last_stretch
            self.waiting, self._since = waiting, now

    def charge(self, seconds: float) -> None:
        """Count time in which calls were open, but the program was busy and not waiting for them."""
        self._own += seconds


class Rpc:
    """Serves one program. `stop` is called with the reason when the program must be stopped.

    `is_users_file` says whether a name in the working folder is also the host's name for the same content.
    """

    def __init__(
        self,
        link: Link,
        dispatcher: Dispatcher,
        services: Services,
        limits: Limits,
        stop: Callable[[ErrorKind, str], None],
        is_users_file: Callable[[str, Any], bool],
    ) -> None:
        self.clock = Clock()
        self.encode = make_encoder()
        self._message_limit = int(limits.message_mb * MB)
        self.round = dispatcher.begin_round(
            Caller(
                kind="program",
                largest_result=self._message_limit,
                linger=self._linger,
                has_file=self._has_file,
                on_pause=partial(stop, "paused", _PAUSED),
            )
        )
        self._backlog = Backlog()
        self._link = link
        self._services = services
        self._max_calls = self._calls_left = limits.max_calls
        self._over_limit = partial(stop, "limit")
        self._is_users_file = is_users_file
        self._named_files: dict[str, Any] = {}
        self._calls: dict[int, Call] = {}
        self._maps: dict[int, _Map] = {}
        self._groups: dict[tuple[str, bool], tuple[Pipeline, CallGroup]] = {}
        self._prepared: list[Call] = []
        self._prepared_for: Pipeline | None = None
        self._last_id = -1
        self._searches: deque[tuple[int, str, int]] = deque()
        self._replies: list[bytes] = []
        self._reply_bytes = 0
        self._flush_due = self._weighing_due = self._large_arrives = False
        self._throttled = self._pinged = self._closed = False
        link.set_hooks(on_drained=self._throttle, is_wanted=self._expect_large)

    def close(self) -> None:
        """Take no more requests, and answer none."""
        self._closed = True
        self._link.set_reading(True)

    # Requests

    def receive(self, messages: list[Any], memory: FrameMemory) -> None:
        """Take the messages of one frame. Raises `LinkBroken` for one that no honest guest sends."""
        self._large_arrives, validating.budget = False, memory
        try:
            for message in messages:
                if self._closed:
                    self._services.listen(message)
                elif message[0] == frames.CALL:
                    self._call(message, memory)
                else:
                    self._start_prepared()
                    self._other(message, memory)
            self._start_prepared()
        finally:
            validating.budget = None
        self._backlog.add(memory)
        self._note_waiting()
        if self._throttled or self._backlog.bytes > _WAITING_CALLS:
            self._throttle()

    def _call(self, message: list[Any], memory: FrameMemory) -> None:
        _, number, name, positional, keywords, again = message
        if type(number) is not int or type(positional) is not list or number in self._calls:
            raise LinkBroken("a malformed call, or an id that is in use")
        if not self._spend(1):
            return
        try:
            pipeline, group = self._groups.get((name, again)) or self._new_group(name, again is True)
        except ToolError as error:
            self._fail(number, str(error))
            return
        if pipeline is not self._prepared_for or number != self._last_id + 1:
            self._start_prepared()
            self._prepared_for = pipeline
        self._note_id(number)
        memory.add_calls(1)
        if type(keywords) is dict:
            call = pipeline.prepare(positional, keywords, group, number, memory)
        elif type(keywords) is str:
            call = _unsendable(keywords, group, number, memory)
        else:
            raise LinkBroken("a call with malformed arguments")
        self._calls[number] = call
        self._prepared.append(call)

    def _new_group(self, name: str, again: bool) -> tuple[Pipeline, CallGroup]:
        pipeline = self.round.pipeline(name)
        self._groups[name, again] = pipeline, CallGroup(partial(self._deliver, pipeline), again=again)
        return self._groups[name, again]

    def _note_id(self, number: int) -> None:
        """The guest skips an id whenever it has read an answer. So consecutive ids are requests made together."""
        if number != self._last_id + 1:
            self.round.note_results_heard()
        self._last_id = number

    def _start_prepared(self) -> None:
        if self._prepared and self._prepared_for and not self._closed:
            calls, self._prepared = self._prepared, []
            self._prepared_for.start(calls)

    def _other(self, message: list[Any], memory: FrameMemory) -> None:
        match message:
            case [frames.MAP, int(number), str(name), int(rows), bool(keep_going), bool(again)] if rows >= 0:
                self._begin_map(number, name, rows, keep_going, again)
            case [frames.MORE, int(number), list(rows), dict(unsendable)] if (
                0 < len(rows) <= frames.MOST_ROWS
            ):
                if number in self._maps:
                    self._maps[number].add(rows, unsendable, memory)
            case [frames.CANCEL, int(number)]:
                if number in self._calls:
                    self.round.cancel([self._calls[number]])
                elif number in self._maps:
                    self._maps[number].cancel()
            case [frames.FILES, dict(files)]:
                self._named_files = files
            case [frames.FAILED, int(number), str(problem)]:  # a request that could not be read
                self._fail(number, problem[:_ERROR_LENGTH])
            case [frames.PONG]:
                self._pinged = False
            case [frames.PRINTED, *_]:
                self._services.listen(message)
            case [frames.SEARCH, int(number), str(query), int(limit)]:
                self._search_soon(number, query[:2000], min(max(limit, 1), 50))
            case [frames.FINISH, int(number), value]:
                self._answer(number, partial(self._services.finish, value))
            case [frames.SHOW, int(number), bytes(image)]:
                self._answer(number, partial(self._services.show, image))
            case _:
                raise LinkBroken("a message of no known form")

    def _begin_map(self, number: int, name: str, rows: int, keep_going: bool, again: bool) -> None:
        if number in self._maps:
            raise LinkBroken("an id that is in use")
        if len(self._maps) >= _MOST_OPEN_MAPS:
            self._over_limit(
                f"More than {_MOST_OPEN_MAPS:,} .map calls were open at once. Use one for all rows."
            )
        elif self._spend(rows):
            self._note_id(number)
            try:
                pipeline = self.round.pipeline(name)
            except ToolError as error:
                self._fail(number, str(error))
            else:
                self._maps[number] = _Map(self, number, pipeline, rows, keep_going=keep_going, again=again)
                self._maps[number].end_if_done()

    def end_map(self, number: int, unsent_rows: int) -> None:
        del self._maps[number]
        self._calls_left += unsent_rows

    def _spend(self, calls: int) -> bool:
        self._calls_left -= calls
        if self._calls_left < 0:
            self._over_limit(f"The program asked for more than {self._max_calls:,} tool calls (max_calls).")
        return self._calls_left >= 0

    def _has_file(self, path: Path) -> bool:
        """The guest names the files of its own that the request mentions, with their sizes and times."""
        mark = self._named_files.get(path.as_posix())
        return mark is not None and not self._is_users_file(path.as_posix(), mark)

    def _answer(self, number: int, service: Callable[[], Any]) -> None:
        try:
            self.reply(self.encode([frames.RESULT, number, service()]))
        except ToolError as error:
            self._fail(number, str(error))

    def _search_soon(self, number: int, query: str, limit: int) -> None:
        if len(self._searches) >= _MOST_OPEN_SEARCHES:
            self._over_limit(f"More than {_MOST_OPEN_SEARCHES:,} searches were open at once.")
            return
        self._searches.append((number, query, limit))
        if len(self._searches) == 1:
            self._searcher = asyncio.create_task(self._search())

    async def _search(self) -> None:
        """One search at a time, off the loop: the first builds the index, which may load a model."""
        while self._searches and not self._closed:
            number, query, limit = self._searches[0]
            try:
                answer = [frames.RESULT, number, await in_thread(self._services.search, query, limit)]
            except Exception as error:
                answer = [frames.FAILED, number, f"search_tools: {describe(error)}"]
            self._searches.popleft()
            self.reply(self.encode(answer))

    # Answers

    def _deliver(self, pipeline: Pipeline, calls: list[Call]) -> None:
        encode, replies = self.encode, []
        for call in calls:
            del self._calls[call.tag]
            if call.error is not None:
                replies.append(self.failure(call.tag, f"{pipeline.alias}: {call.error}", call))
            elif call.data:
                replies.append(_RESULT + encode(call.tag) + call.data)
        self.release(calls)
        self.reply(*replies)

    def failure(self, number: int, message: str, call: Call) -> bytes:
        """The message that fails a request. With a saved result after it, the guest raises `AlreadyDone`."""
        saved = [call.data] if call.status == "already_done" else []
        return frames.array([*map(self.encode, (frames.FAILED, number, message)), *saved])

    def release(self, calls: list[Call]) -> None:
        """These calls have ended, so their frames' memory may be free."""
        if len(calls) == 1:
            self._backlog.release(calls[0].owner, 1)
        else:
            for memory, members in groupby(calls, _OWNER):
                self._backlog.release(memory, len(list(members)))

    def reply(self, *messages: bytes) -> None:
        """Send messages: at once if nothing else is open, else with those of this turn of the loop."""
        if self._closed:
            return
        self._replies += messages
        self._reply_bytes += sum(map(len, messages))
        if not self.round.open or len(self._replies) >= _BATCH or self._reply_bytes > frames.SHARED_FRAME:
            self._flush()
        elif not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _fail(self, number: int, message: str) -> None:
        self.reply(self.encode([frames.FAILED, number, message]))

    def _flush(self) -> None:
        self._flush_due = False
        if self._replies and not self._closed:
            replies, self._replies, self._reply_bytes = self._replies, [], 0
            self._link.send(replies)
            self._note_waiting()
            if self._throttled or self._link.unsent_bytes > _WAITING_RESULTS:
                self._throttle()

    # The program's time

    def check_on_program(self, seconds: float) -> None:
        """While calls are open, a program that waits answers a ping at once. One that doesn't is busy."""
        self._throttle()
        self._note_waiting()
        if not self.clock.waiting or (self._throttled and self._link.unsent_bytes <= _WAITING_RESULTS):
            return
        if self._pinged:
            self.clock.charge(seconds)
        else:
            self._pinged = True
            self.reply(self.encode([frames.PING]))
            self._flush()  # or a tool that blocks this loop would hold it up, at the program's cost

    def _note_waiting(self) -> None:
        self.clock.set_waiting(bool(self.round.open or self._searches))

    def _linger(self) -> bool:
        """A program that calls in a tight loop has its next call here sooner than the loop could turn."""
        is_tight = self.clock.last_stretch < _TIGHT_LOOP
        return (
            is_tight and not (self.round.open or self._closed or self._throttled) and self._link.read_soon()
        )

    # The host's memory

    def _expect_large(self, request: list[Any]) -> bool:
        """A large request begins to arrive. Returns whether it is worth reading."""
        self._large_arrives = not self._closed and self._is_wanted(request)
        self._throttle()
        return self._large_arrives

    def _is_wanted(self, request: list[Any]) -> bool:
        match request:
            case [frames.CALL, int(number), str(name), *_] if number not in self._calls:
                with suppress(ToolError):
                    return bool(self.round.pipeline(name))
            case [frames.MORE, int(number), *_]:
                return number in self._maps
            case [frames.FAILED, int(), _]:  # stands in for `finish`
                return True
        return False

    def _throttle(self) -> None:
        """Keep the host's memory flat: read no calls while many wait, and run none while results wait."""
        backlog, clogged = self._backlog, self._link.unsent_bytes > _WAITING_RESULTS
        if backlog.bytes > _WAITING_CALLS and not self.round.open:
            # Rows for a tool that writes wait for the last of them, so reading has to go on.
            backlog.weigh()
            if backlog.bytes > max(_HELD_MESSAGES * self._message_limit, _WAITING_CALLS):
                self._over_limit("The rows of one .map are too large (message_mb). Map them in parts.")
        # Large calls hold up the link only from the next large one on. Until then, cancels get through.
        in_the_way = backlog.bytes if self._large_arrives else backlog.bytes - backlog.large_bytes
        full = in_the_way > _WAITING_CALLS and bool(self.round.open)
        if full and backlog.has_estimates and not self._weighing_due:
            self._weighing_due = True
            asyncio.get_running_loop().call_later(_BEFORE_WEIGHING, self._weigh)
        self._throttled = not self._closed and (clogged or full)
        self.round.hold(clogged and not self._closed)
        self._link.set_reading(not self._throttled)

    def _weigh(self) -> None:
        """Quick calls have made room by now. Slow ones may be lighter than they were estimated."""
        self._weighing_due = False
        if self._throttled and not self._closed:
            self._backlog.weigh()
            self._throttle()


class _Map:
    """One `.map`. Rows come in chunks, and their results go back as they finish.

    A declared write's rows are held until the last has come, so that one bad row keeps all from running.
    """

    def __init__(
        self, rpc: Rpc, number: int, pipeline: Pipeline, rows: int, *, keep_going: bool, again: bool
    ) -> None:
        self._rpc = rpc
        self._number = number
        self._pipeline = pipeline
        self._rows = rows
        self._keep_going = keep_going
        self._group = CallGroup(self._deliver, again=again, stops_on_failure=not keep_going)
        self._received = self._open = self._succeeded = self._denied = 0
        self._held: list[Call] = []
        self._writes: list[Write] = []
        self._failure: Call | None = None
        self._ended = False
        pipeline.stats.expect(rows)

    def add(self, rows: list[Any], unsendable: dict[Any, Any], memory: FrameMemory) -> None:
        if self._received + len(rows) > self._rows:
            raise LinkBroken("more rows than the map announced")
        if self._group.stopped:
            return
        memory.add_calls(len(rows))
        prepare, group = self._pipeline.prepare, self._group
        for tag, row in enumerate(rows, self._received):
            if type(row) is dict:
                self._held.append(prepare((), row, group, tag, memory))
            elif unsendable and type(problem := unsendable.get(tag - self._received)) is str:
                self._held.append(_unsendable(problem, group, tag, memory))
            else:
                self._held.append(prepare((row,), {}, group, tag, memory))
        self._received += len(rows)
        if not self._pipeline.tool.writes or self._received == self._rows or group.stopped:
            calls, self._held = self._held, []
            self._open += len(calls)
            self._pipeline.start(calls)

    def cancel(self) -> None:
        self._group.stop()
        self._rpc.round.cancel(call for call in self._rpc.round.open if call.group is self._group)
        self.end_if_done()

    def _deliver(self, calls: list[Call]) -> None:
        self._open -= len(calls)
        self._rpc.release(calls)
        self._writes += [call.write for call in calls if call.write] if self._pipeline.tool.may_write else ()
        answered = [call for call in calls if call.data and call.error is None]
        self._succeeded += len(answered)
        errors = {}
        if len(answered) < len(calls):
            failed = [call for call in calls if call.error is not None]
            if self._keep_going:
                errors = {call.tag: f"{self._pipeline.alias}: {call.error}" for call in failed}
                answered += [call for call in failed if call.status == "already_done"]
            elif failed:
                self._failure = self._failure or failed[0]
                self._denied += sum(call.status == "denied" for call in failed)
        if (answered or errors) and self._failure is None:
            encode, values = self._rpc.encode, frames.array([call.data for call in answered])
            tags = encode([call.tag for call in answered])
            self._rpc.reply(
                frames.array([encode(frames.ROWS), encode(self._number), tags, values, encode(errors)])
            )
        self.end_if_done()

    def end_if_done(self) -> None:
        if self._open or self._ended or not (self._group.stopped or self._received == self._rows):
            return
        self._ended = True
        rpc, failure, unsent = self._rpc, self._failure, self._rows - self._received
        rpc.end_map(self._number, unsent)
        rpc.release(self._held)
        self._pipeline.stats.add_never_started(unsent + len(self._held))
        if failure is not None or self._group.stopped:
            rpc.round.note_results_lost(self._writes)
        if failure is None:
            rpc.reply(rpc.encode([frames.RESULT, self._number, None]))
            return
        denied = f", and {self._denied:,} were denied" if self._denied > 1 else ""
        message = (
            f"{self._pipeline.alias}.map, row {failure.tag}: {failure.error} ({self._succeeded:,} of "
            f"{self._rows:,} rows succeeded{denied}. "
            "With return_exceptions=True, each row gets its result or error.)"
        )
        rpc.reply(rpc.failure(self._number, message, failure))


def _unsendable(problem: str, group: CallGroup, tag: int, memory: FrameMemory) -> Call:
    """A call whose arguments the guest couldn't encode. It counts as failed, like any other bad call."""
    call = Call({}, group, tag, memory)
    call.end("failed", problem[:_ERROR_LENGTH])
    return call
