"""The path of a call: validate, permit, recall, and on to its route. One round is one program or one reply."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from toolscript.dispatch.approvals import Approvals
from toolscript.dispatch.call import Call, Status
from toolscript.dispatch.faults import describe
from toolscript.dispatch.kept import key_of
from toolscript.dispatch.route import Route
from toolscript.dispatch.stride import Rows
from toolscript.dispatch.tally import LOGGED_PER_TOOL, QUICK, Calls, shorten
from toolscript.events import ToolCalled, ToolProgress

if TYPE_CHECKING:
    from toolscript.dispatch.dispatcher import Dispatcher

_SWEEP = 0.025
_PROGRESS = 0.2
_REPEAT = {"program": "await {}.again(...)", "direct": 'call {} with the extra argument "_again": true'}
_CHECK_FIRST = "Outcome unknown: it may or may not have happened. Check first; to run it anyway, {}."


class Round:
    """Every call that is started is delivered to its group exactly once, at the latest by `close`."""

    def __init__(self, dispatcher: "Dispatcher", caller: str) -> None:
        self.routes: dict[str, Route] = {}
        self.open: dict[Call, None] = {}
        self.calls = Calls()
        self.clean = True
        """Whether every call gave its caller a result."""
        self.linger: Callable[[], bool] | None = None
        self._dispatcher = dispatcher
        self._caller = caller
        self._journal = dispatcher.journal
        if self._journal is not None:
            self._journal.begin_round(caller)
        self._emit = dispatcher.emit
        self._each_call = getattr(dispatcher.emit, "each_call", False)
        self._approvals = Approvals(dispatcher.permissions, dispatcher.always, self._emit, self._decided)
        self._followers: dict[bytes, list[Call]] = {}
        self._cached: deque[Call] = deque()
        self._withdrawn_writes: dict[bytes | None, Call] = {}
        self._began = self._reported_at = perf_counter()
        self._reported: Counter[str] = Counter()
        self._sweeper: asyncio.TimerHandle | None = None
        self._held = False

    def route(self, name: str) -> Route:
        """The way to a tool. Raises `ToolError` if this caller was not offered it."""
        if name not in self.routes:
            route = self.routes[name] = self._dispatcher.route(name, self._caller, self._may_run, self.finish)
            route.keyed |= self._journal is not None and name in self._journal.replayed_tools
            route.lane.holds += self._held
            route.lane.linger = self.linger or route.lane.linger
            self._sweeper = self._sweeper or asyncio.get_running_loop().call_later(_SWEEP, self._sweep)
        return self.routes[name]

    def validate(self, call: Call, positional: Sequence[Any] = ()) -> None:
        """Replace the call's arguments with validated ones, or set its error."""
        route = call.route
        try:
            if self._journal is not None:
                call.given = self._journal.as_given(positional, call.arguments)
            call.arguments = (
                route.tool.bind(positional, call.arguments) if positional else route.validate(call.arguments)
            )
            if route.keyed:
                call.key = key_of(route.tool, call.arguments)
        except Exception as error:
            call.error = describe(error)

    def start(self, call: Call) -> None:
        route = call.route
        self.open[call] = None
        route.tally.submitted += 1
        if call.error is not None:
            self.finish(call, "failed", call.error)
        elif route.deny and any(rule.holds(call.arguments, on_error=True) for rule in route.deny):
            self.finish(call, "denied", "Denied by the user's permission rules. Don't work around them.")
        elif call.key is None and not route.asks:
            route.put(call)
        elif not self._recall(call):
            self._approvals.submit(call)

    def validate_together(self, route: Route, rows: list[Any]) -> Rows | None:
        """A map's rows, ready to go as one stride. None if any is invalid, or must be looked at by itself."""
        if not route.is_plain() or self._each_call or route.tally.ok < LOGGED_PER_TOOL:
            return None
        journal, given = self._journal, [b""] * len(rows)
        try:
            if journal is not None:
                given = [
                    journal.as_given((), r) if type(r) is dict else journal.as_given([r], {}) for r in rows
                ]
            return Rows(
                [route.validate(r) if type(r) is dict else route.tool.bind([r], {}) for r in rows], given
            )
        except Exception:  # `validate` finds the row, and reports it
            return None

    def finish_together(self, route: Route, rows: Rows, values: list[bytes]) -> None:
        """Count and record rows of a stride that succeeded, and whose encoded values the caller delivers."""
        route.tally.submitted += len(values)
        route.tally.ok += len(values)
        if self._journal is not None:
            self._journal.record_reads(route.tool.name, rows.given, values)

    def cancel(self, call: Call) -> None:
        """Withdraw a call. A write that has begun runs on, so that its outcome is known."""
        call.withdrawn = True
        self.clean = False
        if call.started and call.route.writes:
            self._withdrawn_writes[call.key] = call
        else:
            call.route.lane.abandon(call)
            self.finish(call, "cancelled", None)
            if not call.started:  # it stays in its queue, where nothing counts its weight any more
                call.arguments, call.given = {}, b""

    def finish(self, call: Call, status: Status, error: str | None) -> None:
        if call.status is not None:
            return
        if call.stride is not None:
            call.stride.unroll()
        call.status = status
        del self.open[call]
        if error is not None:
            call.error = f"{error.rstrip('.')}. {self._check_first(call)}" if status == "unknown" else error
        if self._journal is not None:
            self._journal.record(call)
        if call.key is not None:
            self._remember(call)
        call.group.deliver(call)
        tally = call.route.tally
        if call.duration > QUICK:
            tally.add_slow(call.duration)
        if call.status != "ok":
            self._count_other(call)
            return
        tally.ok += 1
        if tally.ok <= LOGGED_PER_TOOL or self._each_call:
            self._log(call, keep=tally.ok <= LOGGED_PER_TOOL)

    def hold(self, held: bool) -> None:
        """Begin no more calls for now, or go on again."""
        if held != self._held:
            self._held = held
            for route in self.routes.values():
                route.lane.hold() if held else route.lane.resume()
            while self._cached and not self._held:
                if (call := self._cached.popleft()).status is None:
                    self._recall(call)

    async def settle(self, patience: float) -> None:
        """Cancel all that is open, and wait up to `patience` seconds for the writes that have begun."""
        self.cancel_all()
        deadline = perf_counter() + patience
        while self.open and perf_counter() < deadline:
            await asyncio.sleep(0.002)

    def close(self) -> None:
        self.cancel_all()
        for call in list(self.open):
            call.route.lane.abandon(call)
            self.finish(call, "unknown", "Cut off while it ran")
        self._approvals.close()
        if self._sweeper is not None:
            self._sweeper.cancel()
        self._report()
        for name, route in self.routes.items():
            route.close()
            tally = route.tally
            self.clean = self.clean and not tally.failed
            if tally.calls:
                self.calls.counts[name] = tally.calls
                self.calls.dry_run += tally.others["dry_run"]
                self._emit(tally.totals(name))
            if tally.failed:
                self.calls.failures[name] = tally.failed
        self._dispatcher.calls.add(self.calls)

    def cancel_all(self) -> None:
        for call in reversed(list(self.open)):
            self.cancel(call)

    def _recall(self, call: Call) -> bool:
        """Answer the call without running it, if that is what it should get."""
        dispatcher, route, key = self._dispatcher, call.route, call.key
        if key is None:
            return False
        if route.writes and dispatcher.permissions.dry_run:
            call.value = {"dry_run": True, "tool": route.tool.name, "note": "Recorded, not run."}
            self.finish(call, "dry_run", None)
        elif call.group.again:
            return False
        elif route.tool.cache and key in dispatcher.cache:
            if self._held:
                self._cached.append(call)  # Each answer is another copy on its way.
            else:
                call.value = dispatcher.cache[key]
                self.finish(call, "reused", None)
        elif dispatcher.kept.reuse(call) if route.writes else self._journal and self._journal.recall(call):
            self.finish(call, "reused", None)
        elif route.tool.cache and key in self._followers:
            self._followers[key].append(call)
        elif not self._refuse_if_unknown(call):
            if route.tool.cache:
                self._followers[key] = [call]
            return False
        return True

    def _refuse_if_unknown(self, call: Call) -> bool:
        unknown = (
            call.key in self._dispatcher.kept.unknown or self._withdrawn_writes.get(call.key) in self.open
        )
        if unknown and not call.group.again:
            self.finish(call, "failed", f"Not run: an equal call was cut off. {self._check_first(call)}")
        return call.status is not None

    def _may_run(self, call: Call) -> bool:
        """The last step before a write begins."""
        if self._refuse_if_unknown(call):
            return False
        if call.route.writes and self._journal is not None and not self._journal.intend(call):
            self.finish(call, "failed", "Not run: the task's journal can't be written.")
        return call.status is None

    def _decided(self, call: Call, refusal: str | None) -> None:
        if refusal is None:
            call.route.put(call)
        else:
            self.finish(call, "denied", refusal)

    def _remember(self, call: Call) -> None:
        assert call.key is not None
        if self._withdrawn_writes.get(call.key) is call:
            del self._withdrawn_writes[call.key]
        if call.route.writes and call.status in ("ok", "unknown"):
            self._dispatcher.kept.record(call)
        if call.route.tool.cache and call.status in ("ok", "reused"):
            self._dispatcher.cache[call.key] = call.value
        if call.key in self._followers and self._followers[call.key][0] is call:
            for follower in self._followers.pop(call.key)[1:]:
                if call.error is not None:
                    self.finish(follower, "failed", call.error)
                elif follower.group.stopped:
                    self.finish(follower, "cancelled", None)
                elif follower.status is None and not self._recall(follower):
                    self._approvals.submit(follower)

    def _check_first(self, call: Call) -> str:
        return _CHECK_FIRST.format(_REPEAT[self._caller].format(call.route.alias))

    def _count_other(self, call: Call) -> None:
        tally, status = call.route.tally, str(call.status)
        if status == "cancelled" and not (call.started or call.tries):
            tally.never_began += 1
            return
        tally.others[status] += 1
        tally.first_error = tally.first_error or call.error
        if tally.others[status] <= LOGGED_PER_TOOL or self._each_call:
            self._log(call, keep=tally.others[status] <= LOGGED_PER_TOOL)

    def _log(self, call: Call, *, keep: bool) -> None:
        name, arguments = call.route.tool.name, shorten(call.arguments)
        event = ToolCalled(name, arguments, str(call.status), call.error, call.duration)
        if keep:
            self.calls.log.append(event)
        self._emit(event)

    def _sweep(self) -> None:
        self._sweeper = asyncio.get_running_loop().call_later(_SWEEP, self._sweep)
        now = perf_counter()
        for route in list(self.routes.values()):
            route.sweep(now)
        if now - self._reported_at > _PROGRESS:
            self._report()

    def _report(self) -> None:
        """Tell the journal and the listeners what has finished."""
        if self._journal is not None:
            self._journal.flush()
        self._reported_at = perf_counter()
        for name, route in self.routes.items():
            tally = route.tally
            total = max(tally.submitted, tally.expected)
            if tally.calls + total != self._reported[name]:
                self._reported[name] = tally.calls + total
                self._emit(
                    ToolProgress(name, tally.calls, tally.failed, total, self._reported_at - self._began)
                )
