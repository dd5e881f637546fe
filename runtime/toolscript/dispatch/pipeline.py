"""The way of a call, from the caller's request to the tool and back. The methods of `Pipeline` are its steps:

    prepare       validate the arguments, and work out which calls are equal to this one
    start         apply the deny rules, and answer from the write log, the cache or the journal if that is right
    _approve      ask a person, if the tool writes and no rule allows the call
                  ... the call waits in its `WorkQueue` for a worker, a slot and the rate ...
    before_write  journal the intent
                  ... the tool runs ...
    returned      encode the result, and journal it
    raised        retry, or decide between "failed" and "unknown"
    finish        log it, count it, and deliver it to the caller

The caller is a program, whose requests `sandbox/rpc.py` reads from the link and answers. In classic mode it is
`Dispatcher.call_directly`. A *round* is all the calls of one program or, in classic mode, of one reply.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from toolscript.dispatch.approver import DECLINED, ApprovalQueue
from toolscript.dispatch.call import Call, CallGroup, Status
from toolscript.dispatch.idempotency import WriteLog
from toolscript.dispatch.limiter import AnyLimiter
from toolscript.dispatch.permissions import ApprovalRequest, Rule
from toolscript.dispatch.retries import classify, describe, reported_failure, retry_after, retry_delay
from toolscript.dispatch.stats import LOGGED_PER_TOOL, QUICK, ToolStats, shorten
from toolscript.dispatch.workers import (
    AsyncQueue,
    Encode,
    ThreadQueue,
    WorkQueue,
    WriteThread,
    WriteThreadQueue,
)
from toolscript.durable.journal import Journal, split_arguments
from toolscript.errors import JournalError, ToolError
from toolscript.events import Listener, ToolCalled
from toolscript.prompts import prompt
from toolscript.tools.describe.identity import DerivedArguments, call_key
from toolscript.tools.shapes import shape_of
from toolscript.tools.tool import Tool
from toolscript_guest.private import named_tuples_in
from toolscript_guest.wire.values import decode, explain, make_encoder

_encode = make_encoder()
_EMPTY_RESULTS = (_encode(None), _encode([]), _encode({}))  # These say too little about a tool's shape.
_RESULT_NOT_KEPT = _encode("This write was made, but its result could not be kept.")
_NO_JOURNAL = "Not run: the task's journal can't be written."
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_GROUP = attrgetter("group")


@dataclass(frozen=True, slots=True, kw_only=True)
class Caller:
    """Who makes a round's calls, and what it can take."""

    kind: Literal["program", "direct", "pending"]
    """The last stands for the calls that were put off before a pause."""
    largest_result: float = float("inf")
    present: Callable[[Any], Any] | None = None
    """For a caller that wants more than the encoded result: makes `Call.value`, before the next call starts."""
    linger: Callable[[], bool] = lambda: False
    """Waits a moment for the next call, if one is likely, and says whether anything came."""
    has_file: Callable[[Path], bool] = lambda path: False
    """Whether the path names a file of the caller's own, which the host doesn't have."""
    on_pause: Callable[[], None] = lambda: None
    """Stops the caller, since calls wait for an approval that will come later."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RoundState:
    """What the pipelines of one round share. `open` has the pipeline of each call that isn't finished."""

    caller: Caller
    open: dict[Call, "Pipeline"]
    writes: WriteLog
    cache: dict[bytes, Call]
    journal: Journal | None
    approvals: ApprovalQueue | None
    dry_run: bool
    write_thread: WriteThread
    emit: Listener
    log: list[ToolCalled]
    inspect: Callable[[str, Any], None] | None
    """Gets each result, with its tool's name, before the caller does."""


class Pipeline:
    """One tool's calls in one round. Each call that is started is delivered to its group exactly once.

    `alias` is the tool's name for the caller, and `rules` its allow and deny rules.
    """

    def __init__(
        self,
        tool: Tool,
        alias: str,
        rules: tuple[list[Rule], list[Rule]],
        limiter: AnyLimiter,
        state: RoundState,
    ) -> None:
        self.tool = tool
        self.alias = alias
        self.stats = ToolStats(tool.name)
        self.shape: str | None = "" if tool.declares_shape else None
        """The shape of the results, once it is learned. Empty if the stub has it."""
        self.waited = 0.0
        """Seconds that calls have run while others waited behind them."""
        self.all_writes_made = True
        self._state = state
        self._validate = tool.validate
        self._encode = make_encoder()
        self._writes, self._journal, self._present = state.writes, state.journal, state.caller.present
        self._largest_result = state.caller.largest_result
        self._allow, self._deny = rules
        self._may_write = (
            tool.may_write
        )  # Also true of most tools with no declared effect, which run unasked.
        self._needs_permission = tool.writes or not tool.trusted
        self._is_replayed = self._journal is not None and self._journal.has_reads_of(tool.name)
        self._needs_key = (
            self._may_write
            or tool.cache
            or self._is_replayed
            or bool(self._needs_permission and self._journal)
        )
        self._takes_paths = tool.interface.takes_paths
        self._needs_more_than_validation = self._needs_key or self._takes_paths or self._journal is not None
        self._logs_each_call = getattr(state.emit, "each_call", False)
        self._followers: dict[bytes, list[Call]] = {}
        """For a cached tool: the call that runs for each key, then the equal ones that wait for it."""
        self._queue = self._new_queue(limiter)

    def _new_queue(self, limiter: AnyLimiter) -> WorkQueue:
        tool, linger = self.tool, self._state.caller.linger
        if tool.is_async:
            return AsyncQueue(tool, limiter, self, linger)
        if self._may_write and tool.concurrency is None:
            return WriteThreadQueue(tool, limiter, self, linger, self._state.write_thread)
        return ThreadQueue(tool, limiter, self, linger)

    # On the event loop, on the way in

    def prepare(
        self, positional: Sequence[Any], keywords: dict[str, Any], group: CallGroup, tag: int, owner: Any
    ) -> Call:
        """Make a call with validated arguments, or one that has failed. `tag` and `owner` are the caller's own."""
        tool, journal = self.tool, self._journal
        try:
            given = journal.encode_arguments(positional, keywords) if journal else b""
            arguments = tool.bind(positional, keywords) if positional else self._validate(keywords)
            call = Call(arguments, group, tag, owner)
            if self._needs_more_than_validation:
                if self._takes_paths:
                    self._refuse_callers_files(call.arguments)
                if self._may_write and not given and not _SCALARS.issuperset(map(type, arguments.values())):
                    given = self._as_given(positional, keywords)
                call.identify(given, call_key(tool, call.arguments) if self._needs_key else b"")
        except Exception as error:
            call = Call(keywords, group, tag, owner)
            call.end("failed", _NO_JOURNAL if isinstance(error, JournalError) else describe(error))
        return call

    def _as_given(self, positional: Sequence[Any], keywords: dict[str, Any]) -> bytes:
        """The tool may change its arguments, and a retry must send what was asked for."""
        return self._encode([list(positional), keywords] if positional else keywords)

    def _fresh_arguments(self, call: Call) -> dict[str, Any]:
        """For a retry."""
        if not call.given or (isinstance(call.arguments, DerivedArguments) and call.may_have_run):
            return (
                call.arguments
            )  # A new id from a default factory would keep the service from seeing a repeat.
        positional, keywords = split_arguments(decode(call.given))
        return self.tool.bind(positional, keywords) if positional else self._validate(keywords)

    def _refuse_callers_files(self, arguments: dict[str, Any]) -> None:
        for path in self.tool.interface.paths_in(arguments):
            if self._state.caller.has_file(path):
                raise ToolError(prompt("path_in_sandbox", path=repr(str(path)[:100])))

    def start(self, calls: list[Call]) -> None:
        """Send prepared calls on their way. All are looked at before any runs."""
        open_calls, is_simple = self._state.open, not (self._deny or self._needs_key)
        self.stats.add_submitted(len(calls))
        to_run = []
        for call in calls:
            open_calls[call] = self
            if call.status is not None:
                self._queue.hand_back(call)
            elif is_simple or self._must_run(call):
                to_run.append(call)
        if to_run:
            self._approve(to_run)
        if len(to_run) < len(calls):
            self._queue.finish_ended()

    def _must_run(self, call: Call) -> bool:
        """End a call that is denied or has its answer already."""
        if call.group.stopped:
            self._end(call, "cancelled")
        elif self._deny and self._holds(self._deny, call, on_error=True):
            self._end(call, "denied", "Denied by the user's permission rules. Don't work around them.")
        elif self._may_write:
            self._match_write(call)
        elif call.key and not call.group.again:
            return self._must_read(call)
        return call.status is None

    def _match_write(self, call: Call) -> None:
        if self._state.dry_run:
            note = {"dry_run": True, "tool": self.tool.name, "note": "Recorded, not run."}
            self._end(call, "dry_run", data=make_encoder()(note))
            return
        write = self._writes.new_write(self.tool, call.key, call.arguments, call.group.again)
        # A call that was put off has been matched before.
        match = None if call.group.request_id else self._writes.match(write, self.tool)
        if match is None or match.verdict == "run_again":
            call.log_as(write)
            if self._writes.blocks(write):
                self._end(call, "failed", self._blocked())
            elif match:
                self.stats.add_repeated()
        elif match.verdict == "reuse":
            call.log_as(match.write)
            if self._journal is not None:
                self._journal.record_reuse(call.key)
            self._end(call, "reused", data=match.write.saved_result())
        else:
            message = prompt(f"already_{match.verdict}", again=self._how_to_repeat())
            self._end(call, "already_done", message, match.write.saved_result())

    def _must_read(self, call: Call) -> bool:
        if cached := self._state.cache.get(call.key):
            self._end(call, "reused", data=cached.data)
        elif self._is_replayed and self._journal and (data := self._journal.replay(call.key)):
            self._end(call, "reused", data=data)
        elif self.tool.cache:
            self._followers.setdefault(call.key, []).append(call)
            return len(self._followers[call.key]) == 1
        return call.status is None

    def _approve(self, calls: list[Call]) -> None:
        approvals = self._state.approvals
        keeps_order = (
            approvals is not None and (self._needs_permission or self._may_write) and approvals.is_asking
        )
        if not keeps_order and not self._needs_permission:
            self._queue.submit(calls)
            return
        allowed = []
        for call in calls:
            request = self._request_for(call)
            if self._journal and self._journal.was_denied(call.key) and not call.group.request_id:
                self._decided(call, DECLINED)
            elif approvals and (request or approvals.is_asking):
                approvals.add(call, request, self._decided)
            elif request:
                self._decided(call, self._nobody_to_ask())
            else:
                allowed.append(call)
        if allowed:
            self._queue.submit(allowed)

    def _request_for(self, call: Call) -> ApprovalRequest | None:
        tool, approvals = self.tool, self._state.approvals
        if not self._needs_permission or self._holds(self._allow, call, on_error=False):
            return None
        if self._journal and self._journal.was_approved(call.key):
            return None
        if approvals and approvals.approver.always_allows(tool.name):
            return None
        request = ApprovalRequest(tool.name, dict(tool.interface.with_defaults(call.arguments)), tool.effect)
        return replace(request, id=call.group.request_id) if call.group.request_id else request

    def _decided(self, call: Call, refusal: str | None) -> None:
        if refusal is None:
            self._queue.submit([call])
            return
        if refusal == DECLINED and self._journal:
            self._journal.note_denial(self.tool.name, call.key, call.given)
        self._end(call, "denied", refusal)

    # On a worker, which may be another thread

    def before_write(self, call: Call) -> bool:
        """The last word before a write runs. An equal one may have been cut off while this one waited."""
        assert call.write is not None
        if self._writes.blocks(call.write):
            self._end(call, "failed", self._blocked())
        elif self._journal is not None and not call.intent:
            try:
                again, request_id = call.group.again, call.group.request_id
                call.note_intent(
                    self._journal.record_intent(self.tool, call.key, call.given, again, request_id)
                )
            except Exception:
                self._end(call, "failed", _NO_JOURNAL)
        return call.status is None

    def returned(self, call: Call, value: Any, seconds: float, encode: Encode) -> None:
        """Encode the result now, since the next call may change the object."""
        presented = None
        try:
            if isinstance(value, dict) and (failure := reported_failure(value)):
                self.raised(call, failure, seconds)
                return
            presented = None if self._present is None else [self._present(value)]
            if self._state.inspect:  # A named tuple loses its names on the way.
                self._state.inspect(self.tool.name, named_tuples_in(value))
            data = encode(value)
            problem = None if len(data) <= self._largest_result else self._too_large(data)
        except Exception as error:  # It may be one of the result's own methods that raised.
            problem = describe(ToolError(explain(error)))
        if problem is not None:
            data = _RESULT_NOT_KEPT if self._may_write else b""
        if call.intent and self._journal:
            self._journal.record_outcome(call.intent, data)
        if presented is not None:
            call.succeed(data, seconds, presented)
        elif problem is not None:
            call.end("failed", f"The tool ran, but its result can't be sent here. {problem}", data, seconds)
        else:
            call.succeed(data, seconds)
            if self.shape is None and data not in _EMPTY_RESULTS:
                self.shape = shape_of(value)
        self._queue.hand_back(call)

    def raised(self, call: Call, error: BaseException, seconds: float) -> None:
        fault = classify(error)
        may_have_run = self._may_write and (
            fault in ("cut_off", "server_error")
            or (fault == "other" and self._writes.counts_as_declared(self.tool))
        )
        delay = None if call.withdrawn else retry_delay(self.tool, error, fault, call.tries)
        if delay is not None:
            call.retry(may_have_run=may_have_run)
            with suppress(Exception):
                call.replace_arguments(self._fresh_arguments(call))
            # Writes keep their order through a retry.
            self._queue.retry(call, delay, whole_tool=self._may_write or retry_after(error) is not None)
        else:
            self._end(call, "unknown" if may_have_run else "failed", describe(error), seconds=seconds)

    def not_run(self, call: Call, reason: str | None) -> None:
        call.put_back()
        self._end(call, "failed" if reason else "cancelled", reason)

    def _end(
        self, call: Call, status: Status, error: str | None = None, data: bytes = b"", seconds: float = 0
    ) -> None:
        """End a call in any way but with a result of its own."""
        if status == "unknown" or call.may_have_run:
            status, error = "unknown", f"{(error or 'Cut off').rstrip('.')}. {self._check_first()}"
        if not call.end(status, error, data, seconds):
            return
        if status == "unknown" and call.write and not self.tool.idempotent:
            self._writes.mark_unknown(call.write)  # now, as the next call may be an equal one
        elif status != "unknown" and call.intent and self._journal:
            self._journal.record_outcome(call.intent, None)
        self._queue.hand_back(call)

    # On the event loop, on the way out

    def finish(self, calls: list[Call]) -> None:
        """Record and deliver calls that have ended."""
        open_calls = self._state.open
        record = (
            self._record_write
            if self._may_write
            else self._record_read
            if self._needs_more_than_validation
            else None
        )
        room_in_log = len(calls) if self._logs_each_call else LOGGED_PER_TOOL - self.stats.outcomes["ok"]
        finished, successes, size = [], 0, 0
        for call in calls:
            if open_calls.pop(call, None) is None:
                continue
            finished.append(call)
            if call.status == "ok":
                successes += 1
                size += len(call.data)
                if successes <= room_in_log:
                    self._log(call, self.stats.outcomes["ok"] + successes)
            else:
                self._count_other(call)
            if call.duration > QUICK:
                self.stats.add_slow(call.duration)
                self.waited += call.duration if self._queue.waiting else 0
            if record is not None:
                record(call)
        self.stats.add_successes(successes, size)
        if inspect := self._state.inspect:
            for call in filter(attrgetter("data"), finished):
                inspect(self.tool.name, decode(call.data))
        if len(finished) == 1:
            finished[0].group.deliver(finished)
        else:
            for group, members in groupby(finished, _GROUP):
                group.deliver(list(members))

    def _record_read(self, call: Call) -> None:
        if call.status == "ok" and call.data and self._journal:
            self._journal.record_read(self.tool.name, call.given, call.data)
            if call.group.request_id:
                self._journal.offer_for_replay(self.tool.name, call.key, call.data)
        if self.tool.cache:
            self._record_in_cache(call)

    def _record_write(self, call: Call) -> None:
        write, status = call.write, call.status
        if call.withdrawn or status not in ("ok", "reused", "already_done", "dry_run"):
            self.all_writes_made = False
        if write is None:
            return
        if status == "unknown":
            self._writes.record_unknown(write, self.tool)
        elif not call.data:
            self._writes.record_not_made(write)
        elif status != "reused":
            self._writes.record_made(write, call.data, self.tool)
        if call.withdrawn:
            self._writes.offer_again([write])

    def _record_in_cache(self, call: Call) -> None:
        if call.status in ("ok", "reused") and call.data:
            self._state.cache.setdefault(call.key, call)
            if call.status == "ok":
                self._state.cache[call.key] = call
        if self._followers.get(call.key, [None])[0] is not call:
            return
        for follower in self._followers.pop(call.key)[1:]:
            if call.error is not None:
                self._end(follower, "failed", call.error)
            elif follower.status is None and self._must_run(follower):
                self._approve([follower])

    def _count_other(self, call: Call) -> None:
        status = str(call.status)
        if status == "cancelled" and not (call.started or call.tries):
            self.stats.add_never_started(1)
            return
        self.stats.add_other(status, call.error, tool_raised=bool(call.duration))
        if self.stats.outcomes[status] <= LOGGED_PER_TOOL or self._logs_each_call:
            self._log(call, self.stats.outcomes[status])

    def _log(self, call: Call, number: int) -> None:
        event = ToolCalled(
            self.tool.name, shorten(call.arguments), str(call.status), call.error, call.duration
        )
        if number <= LOGGED_PER_TOOL:
            self._state.log.append(event)
        self._state.emit(event)

    # On the event loop, at any time

    def cancel(self, call: Call) -> None:
        """Withdraw a call. A write that has begun runs on, so that its outcome is known."""
        is_running = call.withdraw()
        if call.status is not None:
            return
        if not is_running:
            self._end(call, "cancelled")
            call.drop_arguments()
        elif call.write is None:
            if self._queue.abandon(call):
                self._end(call, "cancelled")
        elif not self.tool.idempotent:
            self._writes.mark_abandoned(call.write)

    def hold(self, held: bool) -> None:
        self._queue.hold(held)

    @property
    def has_workers_to_unwind(self) -> bool:
        return self._queue.has_workers_to_unwind

    def sweep(self, now: float) -> None:
        self._queue.sweep(now)

    def close(self, calls: Iterable[Call]) -> None:
        """Finish the calls that are still open. They have been withdrawn, so only writes can be running."""
        calls = list(calls)
        for call in calls:
            if call.status is None and call.started:
                self._queue.abandon(call)
                if call.write is not None:
                    self._end(call, "unknown", "Cut off while it ran")
        self._queue.close()
        for call in calls:
            self._end(call, "cancelled")
        self.finish(calls)

    # Rules and messages

    def _holds(self, rules: list[Rule], call: Call, *, on_error: bool) -> bool:
        arguments = self.tool.interface.with_defaults(call.arguments)
        return any(rule.holds(arguments, on_error=on_error) for rule in rules)

    def _nobody_to_ask(self) -> str:
        name = self.tool.name
        trust = "" if self.tool.writes else ' Marking its server "trusted" lets all its reading tools run.'
        return (
            "Denied: this tool needs the user's permission, and nobody can be asked. The user can give "
            f"it with Permissions(allow=[{name!r}]), Permissions(approve=...) or --allow {name}.{trust}"
        )

    def _too_large(self, data: bytes) -> str:
        return f"{len(data):,} bytes is over the limit of {self._largest_result:,} (message_mb)."

    def _blocked(self) -> str:
        return f"Not run: an equal call ended without a clear answer. {self._check_first()}"

    def _check_first(self) -> str:
        return prompt("outcome_unknown", again=self._how_to_repeat())

    def _how_to_repeat(self) -> str:
        if self._state.caller.kind != "direct":
            return f"await {self.alias}.again(...), or .again.map(rows) for many"
        return f'call {self.alias} with the extra argument "_again": true'
