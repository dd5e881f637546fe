"""A running program's requests: checked, handed to the dispatcher, and answered. Nothing in them is trusted."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from toolscript.blocking import in_thread
from toolscript.dispatch.call import Call, Group
from toolscript.dispatch.faults import describe
from toolscript.dispatch.round import Round
from toolscript.errors import ToolError
from toolscript.limits import MB, Limits
from toolscript.sandbox.backlog import CALL_BYTES, Backlog, Parcel
from toolscript.sandbox.clock import Clock
from toolscript.sandbox.link import Link, LinkBroken
from toolscript.sandbox.mapping import Mapping
from toolscript.sandbox.services import Services
from toolscript.tools.describe.memory_budget import validating
from toolscript.tools.shapes import shape_of
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import ENCODE_ERRORS, explain, make_encoder

_WAITING_CALLS = 64 * MB  # of memory
_WAITING_RESULTS = 32 * MB
_HELD_MESSAGES = 4
_BEFORE_WEIGHING = 0.01
_MOST_OPEN_MAPS = 100_000
_MOST_OPEN_SEARCHES = 10_000
_TIGHT_LOOP = 0.0002
_BATCH = 256
_EMPTY = tuple(map(make_encoder(), (None, [], {})))  # these say too little of a tool's shape
_RESULT = bytes([0x93, frames.RESULT])  # the start of a three-item message


class Switchboard:
    """`over_limit` is called with the reason when the program must be stopped."""

    def __init__(
        self,
        link: Link,
        calling: Round,
        services: Services,
        limits: Limits,
        over_limit: Callable[[str], None],
    ) -> None:
        self.clock = Clock()
        self.encode = make_encoder()
        self.round = calling
        self.backlog = Backlog()
        self.gathered_bytes = 0
        self._link = link
        self._services = services
        self._max_calls = self._calls_left = limits.max_calls
        self.message_limit = int(limits.message_mb * MB)
        self._over_limit = over_limit
        self._calls: dict[int, Call] = {}
        self._maps: dict[int, Mapping] = {}
        self._groups = (Group(self._deliver), Group(self._deliver, again=True))
        self._searches: deque[tuple[int, str, int]] = deque()
        self._replies: list[bytes] = []
        self._reply_bytes = 0
        self._flush_due = self._weighing_due = self._large_arrives = False
        self._throttled = self._pinged = self.closed = False
        link.on_drained, link.is_wanted = self._throttle, self._expect
        calling.linger = self._linger

    def receive(self, messages: list[Any], parcel: Parcel) -> None:
        self._large_arrives, validating.budget = False, parcel
        try:
            for message in messages:
                if self.closed:
                    self._services.listen(message)
                elif message[0] == frames.CALL:
                    self._call(message, parcel)
                else:
                    self._other(message, parcel)
        finally:
            validating.budget = None
        self.backlog.add(parcel)
        self.clock.set_waiting(bool(self.round.open or self._searches))
        if self._throttled or self.backlog.bytes > _WAITING_CALLS:
            self._throttle()

    def check_on_program(self, seconds: float) -> None:
        """While calls are open, a program that waits answers a ping at once. One that doesn't is busy."""
        self._throttle()
        self.clock.set_waiting(bool(self.round.open or self._searches))
        if not self.clock.waiting or (self._throttled and self._link.unsent_bytes <= _WAITING_RESULTS):
            return
        if self._pinged:
            self.clock.charge(seconds)
        else:
            self._pinged = True
            self.reply(self.encode([frames.PING]))
            self._flush()  # else a tool that blocks this loop would hold it up, at the program's cost

    def close(self) -> None:
        """Take no more calls, and answer none."""
        self.closed = True
        self._link.set_reading(True)

    def encode_result(self, call: Call) -> bytes | None:
        """The call's value as it will travel, or None if the call has failed, perhaps only now."""
        if call.error is not None or call.status == "cancelled":
            return None
        route = call.route
        try:
            data = self.encode(call.value)
        except ENCODE_ERRORS as error:
            problem = describe(ToolError(explain(error)))  # it may quote an exception of the tool's
        else:
            if len(data) <= self.message_limit:
                if route.shape is None and data not in _EMPTY and call.status == "ok":
                    route.shape = shape_of(call.value)
                route.tally.result_bytes += len(data)
                call.value = None
                return data
            problem = f"{len(data):,} bytes is over the limit of {self.message_limit:,} (message_mb)."
        call.status, call.error = "failed", f"The tool ran, but its result can't be sent here. {problem}"
        return None

    def reply(self, data: bytes) -> None:
        """Send a message: at once if nothing else is open, else with those of this turn of the loop."""
        if self.closed:
            return
        self._replies.append(data)
        self._reply_bytes += len(data)
        if not self.round.open or len(self._replies) >= _BATCH or self._reply_bytes > frames.SHARED_FRAME:
            self._flush()
        elif not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def end_map(self, number: int, unused: int) -> None:
        del self._maps[number]
        self._calls_left += unused

    def _expect(self, request: list[Any]) -> bool:
        """A large request begins to arrive. Returns whether it is worth reading."""
        self._large_arrives = self._is_wanted(request)
        self._throttle()
        return self._large_arrives

    def _is_wanted(self, request: list[Any]) -> bool:
        match request:
            case [frames.CALL, int(number), str(name), *_] if not self.closed and number not in self._calls:
                with suppress(ToolError):
                    return bool(self.round.route(name))
            case [frames.MORE, int(number), *_]:
                return not self.closed and number in self._maps
            case [frames.FAILED, int(), _]:  # stands in for `finish`
                return not self.closed
        return False

    def _call(self, message: list[Any], parcel: Parcel) -> None:
        _, number, name, positional, keywords, again = message
        if type(number) is not int or type(positional) is not list or number in self._calls:
            raise LinkBroken("a malformed call, or an id that is in use")
        if not self._spend(1):
            return
        calling = self.round
        try:
            route = calling.routes.get(name) or calling.route(name)
        except ToolError as error:
            self.reply(self.encode([frames.FAILED, number, str(error)]))
            return
        call = self._calls[number] = Call(route, keywords, self._groups[again is True], number, parcel)
        parcel.calls += 1
        parcel.spent += CALL_BYTES
        if type(keywords) is dict:
            calling.validate(call, positional)
        elif type(keywords) is str:
            call.arguments, call.error = {}, keywords[:600]
        else:
            raise LinkBroken("a call with malformed arguments")
        calling.start(call)

    def _deliver(self, call: Call) -> None:
        del self._calls[call.tag]
        self.backlog.release(call.parcel)
        if (data := self.encode_result(call)) is not None:
            self.reply(_RESULT + self.encode(call.tag) + data)
        elif call.error is not None:
            self.reply(self.encode([frames.FAILED, call.tag, f"{call.route.alias}: {call.error}"]))

    def _other(self, message: list[Any], parcel: Parcel) -> None:
        match message:
            case [frames.MAP, int(number), str(name), int(rows), bool(keep_going), bool(again)] if rows >= 0:
                self._map(number, name, rows, keep_going, again)
            case [frames.MORE, int(number), list(rows), dict(unsendable)] if (
                0 < len(rows) <= frames.MOST_ROWS
            ):
                if number in self._maps:
                    self._maps[number].add(rows, unsendable, parcel)
            case [frames.CANCEL, int(number)]:
                if number in self._calls:
                    self.round.cancel(self._calls[number])
                elif number in self._maps:
                    self._maps[number].cancel()
            case [frames.FAILED, int(number), str(problem)]:  # a request that could not be read
                self.reply(self.encode([frames.FAILED, number, problem[:600]]))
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

    def _map(self, number: int, name: str, rows: int, keep_going: bool, again: bool) -> None:
        if number in self._maps:
            raise LinkBroken("an id that is in use")
        if len(self._maps) >= _MOST_OPEN_MAPS:
            self._over_limit(
                f"More than {_MOST_OPEN_MAPS:,} .map calls were open at once. Use one for all rows."
            )
        elif self._spend(rows):
            try:
                route = self.round.route(name)
            except ToolError as error:
                self.reply(self.encode([frames.FAILED, number, str(error)]))
            else:
                self._maps[number] = Mapping(self, number, route, rows, keep_going=keep_going, again=again)
                self._maps[number].end_if_done()

    def _answer(self, number: int, service: Callable[[], Any]) -> None:
        try:
            self.reply(self.encode([frames.RESULT, number, service()]))
        except ToolError as error:
            self.reply(self.encode([frames.FAILED, number, str(error)]))

    def _search_soon(self, number: int, query: str, limit: int) -> None:
        if len(self._searches) >= _MOST_OPEN_SEARCHES:
            self._over_limit(f"More than {_MOST_OPEN_SEARCHES:,} searches were open at once.")
            return
        self._searches.append((number, query, limit))
        if len(self._searches) == 1:
            self._searcher = asyncio.create_task(self._search())

    async def _search(self) -> None:
        """One search at a time, off the loop: the first builds the index, which may load a model."""
        while self._searches and not self.closed:
            number, query, limit = self._searches[0]
            try:
                answer = [frames.RESULT, number, await in_thread(self._services.search, query, limit)]
            except Exception as error:
                answer = [frames.FAILED, number, f"search_tools: {describe(error)}"]
            self._searches.popleft()
            self.reply(self.encode(answer))

    def _linger(self) -> bool:
        """A program that calls in a tight loop has its next call here sooner than the loop could turn."""
        tight = self.clock.last_stretch < _TIGHT_LOOP
        return tight and not (self.round.open or self.closed or self._throttled) and self._link.read_soon()

    def _spend(self, calls: int) -> bool:
        self._calls_left -= calls
        if self._calls_left < 0:
            self._over_limit(f"The program asked for more than {self._max_calls:,} tool calls (max_calls).")
        return self._calls_left >= 0

    def _flush(self) -> None:
        self._flush_due = False
        if self._replies and not self.closed:
            replies, self._replies, self._reply_bytes = self._replies, [], 0
            self._link.send(replies)
            self.clock.set_waiting(bool(self.round.open or self._searches))
            if self._throttled or self._link.unsent_bytes > _WAITING_RESULTS:
                self._throttle()

    def _throttle(self) -> None:
        """Keep the host's memory flat: read no calls while many wait, and run none while results wait."""
        backlog, clogged = self.backlog, self._link.unsent_bytes > _WAITING_RESULTS
        if backlog.bytes > _WAITING_CALLS and not self.round.open:
            # Rows for a tool that writes wait for the last of them, so reading has to go on.
            backlog.weigh()
            if backlog.bytes > max(_HELD_MESSAGES * self.message_limit, _WAITING_CALLS):
                self._over_limit("The rows of one .map are too large (message_mb). Map them in parts.")
        # Large calls hold up the link only from the next large one on. Until then, cancels get through.
        in_the_way = backlog.bytes if self._large_arrives else backlog.bytes - backlog.large_bytes
        full = in_the_way > _WAITING_CALLS and bool(self.round.open)
        if full and backlog.unweighed and not self._weighing_due:
            self._weighing_due = True
            asyncio.get_running_loop().call_later(_BEFORE_WEIGHING, self._weigh)
        self._throttled = not self.closed and (clogged or full)
        self.round.hold(clogged)
        self._link.set_reading(not self._throttled)

    def _weigh(self) -> None:
        """Quick calls have made room by now. Slow ones may be lighter than they were counted."""
        self._weighing_due = False
        if self._throttled and not self.closed:
            self.backlog.weigh()
            self._throttle()
