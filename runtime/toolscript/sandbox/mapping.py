"""The host's side of one `.map`: rows come in chunks, and results go back in chunks."""

from typing import TYPE_CHECKING, Any

from toolscript.dispatch.call import Call, Group
from toolscript.dispatch.route import Route
from toolscript.dispatch.stride import Rows, Stride
from toolscript.limits import MB
from toolscript.sandbox.backlog import CALL_BYTES, Parcel
from toolscript.sandbox.link import LinkBroken
from toolscript_guest.wire import frames

if TYPE_CHECKING:
    from toolscript.sandbox.switchboard import Switchboard

_CHUNK_ROWS = 1000
_GATHERED = 8 * MB
"""Past this many bytes in the unfinished chunks of all maps, each result is sent by itself."""
# After this many rows in a row, each within these seconds and bytes, the rest go in strides.
_INSTANT_ROWS, _INSTANT, _SMALL = 50, 0.00002, 4096


class Mapping:
    """A denied row fails the map at its end, but doesn't stop the rows that a person has approved."""

    def __init__(
        self, board: "Switchboard", number: int, route: Route, rows: int, *, keep_going: bool, again: bool
    ) -> None:
        self._board = board
        self._number = number
        self._route = route
        self._rows = rows
        self._keep_going = keep_going
        self._group = Group(self._deliver, again=again, stops_on_failure=not keep_going)
        self._received = self._open = self._succeeded = self._instant = self._bytes = 0
        self._held: list[Call] = []
        self._failure: Call | None = None
        self._ended = False
        self._clear_chunk()
        route.tally.expected = max(route.tally.expected, route.tally.submitted) + rows

    def add(self, rows: list[Any], unsendable: dict[Any, Any], parcel: Parcel) -> None:
        if self._received + len(rows) > self._rows:
            raise LinkBroken("more rows than the map announced")
        if self._group.stopped:
            return
        first, doomed = self._received, False
        parcel.spent += CALL_BYTES * len(rows)
        self._received += len(rows)
        is_instant = self._instant >= _INSTANT_ROWS and not unsendable
        if is_instant and (valid := self._board.round.validate_together(self._route, rows)):
            self._open += len(rows)
            self._start_rows(first, valid, parcel, stride=True)
            return
        route, group, validate = self._route, self._group, self._board.round.validate
        parcel.calls += len(rows)
        for place, row in enumerate(rows):
            call = Call(route, row, group, first + place, parcel)
            if type(row) is dict:
                validate(call)
            else:
                call.arguments = {}
                validate(call, [row])
                if type(problem := unsendable.get(place)) is str:
                    call.error = problem[:600]
            self._held.append(call)
            doomed = doomed or call.error is not None
        if not route.writes or self._received == self._rows or (doomed and not self._keep_going):
            self._start_held()

    def cancel(self) -> None:
        self._group.stopped = True
        for call in [call for call in self._board.round.open if call.group is self._group]:
            self._board.round.cancel(call)
        self.end_if_done()

    def end_if_done(self) -> None:
        if self._open or self._ended or not (self._group.stopped or self._received == self._rows):
            return
        self._ended = True
        board, failure = self._board, self._failure
        board.end_map(self._number, unused=self._rows - self._received)
        self._route.tally.never_began += self._rows - self._received + len(self._held)
        while self._held:
            board.backlog.release(self._held.pop().parcel)
        if failure is None:
            self._send_chunk()
            board.reply(board.encode([frames.RESULT, self._number, None]))
            return
        self._clear_chunk()
        message = (
            f"{self._route.alias}.map, row {failure.tag}: {failure.error} ({self._succeeded:,} of "
            f"{self._rows:,} rows succeeded. With return_exceptions=True, each row gets its result or error.)"
        )
        board.reply(board.encode([frames.FAILED, self._number, message]))

    def _start_held(self) -> None:
        calls, self._held = self._held, []
        if self._route.writes and not self._keep_going:
            # One bad row keeps all from running.
            calls.sort(key=lambda call: call.error is None)
        self._open += len(calls)
        calling, group = self._board.round, self._group
        for call in calls:
            if group.stopped:
                self._open -= 1
                self._board.backlog.release(call.parcel)
                self._route.tally.never_began += 1
            else:
                calling.start(call)
        self.end_if_done()

    def _start_rows(self, first: int, rows: Rows, parcel: Parcel, *, stride: bool) -> int:
        """Start rows that are valid, and already counted as open. Returns the number of calls that it took."""
        count, large = 1 if stride else len(rows.arguments), min(_SMALL, self._board.message_limit)
        parcel.calls += count
        for place in range(count):
            call = Call(self._route, rows.arguments[place], self._group, first + place, parcel)
            call.given = rows.given[place]
            call.stride = Stride(call, rows, large, self._unrolled) if stride else None
            self._board.round.start(call)
        return count

    def _unrolled(self, call: Call, done: Rows, values: list[bytes], rest: Rows) -> None:
        """A stride has ended at `call`'s row, which is delivered as any other."""
        self._deliver_together(call.tag - len(values), done, values)
        if self._group.stopped or self._board.closed:
            self._group.stopped = True
            self._open -= len(rest.arguments)
            self._route.tally.never_began += len(rest.arguments)
        elif rest.arguments:
            started = self._start_rows(call.tag + 1, rest, call.parcel, stride=len(values) >= _INSTANT_ROWS)
            self._route.lane.queue.rotate(started)  # ahead of later rows

    def _deliver_together(self, first: int, rows: Rows, values: list[bytes]) -> None:
        self._board.round.finish_together(self._route, rows, values)
        self._route.tally.result_bytes += len(data := frames.array(values))
        self._open -= len(values)
        self._succeeded += len(values)
        self._send(list(range(first, first + len(values))), data, {})

    def _deliver(self, call: Call) -> None:
        board = self._board
        self._open -= 1
        board.backlog.release(call.parcel)
        if (data := board.encode_result(call)) is not None:
            self._succeeded += 1
            self._numbers.append(call.tag)
            self._values.append(data)
            self._gather(len(data))
            self._instant = self._instant + 1 if call.duration < _INSTANT and len(data) < _SMALL else 0
        elif call.error is not None:
            self._instant = 0
            self._errors[call.tag] = f"{self._route.alias}: {call.error}"
            self._gather(len(call.error))
            if not self._keep_going:
                self._failure = self._failure or call
                self._group.stopped |= call.status != "denied"
        if not self._open:
            self.end_if_done()
        is_full = len(self._values) + len(self._errors) >= _CHUNK_ROWS or self._bytes > frames.SHARED_FRAME
        if is_full or (self._bytes and board.gathered_bytes > _GATHERED):
            self._send_chunk()

    def _gather(self, size: int) -> None:
        self._bytes += size
        self._board.gathered_bytes += size

    def _send_chunk(self) -> None:
        chunk = self._numbers, frames.array(self._values), self._errors
        self._clear_chunk()
        self._send(*chunk)

    def _send(self, numbers: list[int], values: bytes, errors: dict[int, str]) -> None:
        encode = self._board.encode
        parts = [encode(frames.ROWS), encode(self._number), encode(numbers), values, encode(errors)]
        self._board.reply(frames.array(parts))

    def _clear_chunk(self) -> None:
        self._numbers: list[int] = []
        self._values: list[bytes] = []
        self._errors: dict[int, str] = {}
        self._gather(-self._bytes)
