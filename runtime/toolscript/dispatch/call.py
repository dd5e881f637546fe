"""One tool call, and the group of calls that it is delivered with."""

from collections.abc import Callable
from typing import Any, Literal

from toolscript.dispatch.idempotency import Write

Status = Literal["ok", "failed", "denied", "reused", "already_done", "dry_run", "cancelled", "unknown"]

_STOPS_A_GROUP = ("failed", "unknown", "already_done")


class CallGroup:
    """Calls of one tool that are delivered to one place, such as the rows of a `.map`.

    `again` marks calls that are meant to repeat an earlier one. With `stops_on_failure`, the first failure keeps
    the calls behind it from starting. A denial doesn't, as a person may have approved the others. `request_id` is
    that of a call which was put off before a pause, and is now asked about again.
    """

    __slots__ = ("again", "deliver", "request_id", "stopped", "stops_on_failure")

    def __init__(
        self,
        deliver: Callable[[list["Call"]], None],
        *,
        again: bool = False,
        stops_on_failure: bool = False,
        request_id: str | None = None,
    ) -> None:
        self.deliver = deliver
        self.again = again
        self.stops_on_failure = stops_on_failure
        self.request_id = request_id
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True


class Call:
    """A call's arguments, its progress and its result.

    `tag` and `owner` are for whoever made the call. `status` is None until the call has ended. Then `data` has
    the encoded result, or `error` says why there is none. An "already_done" call has both.
    """

    __slots__ = (
        *("arguments", "group", "owner", "tag"),
        *("given", "key", "write"),
        *("intent", "may_have_run", "started", "tries", "withdrawn"),
        *("data", "duration", "error", "status", "value"),
    )

    def __init__(self, arguments: dict[str, Any], group: CallGroup, tag: int, owner: Any = None) -> None:
        self.arguments = arguments
        self.group = group
        self.tag = tag
        self.owner = owner
        self.given = self.key = self.data = b""
        self.write: Write | None = None
        self.intent = self.tries = 0
        self.started = self.duration = 0.0
        self.withdrawn = self.may_have_run = False
        self.status: Status | None = None
        self.error: str | None = None
        self.value: Any = None

    def identify(self, given: bytes, key: bytes) -> None:
        """Set the arguments as the journal stores them, and the key that equal calls share."""
        self.given, self.key = given, key

    def log_as(self, write: Write) -> None:
        self.write = write

    def note_intent(self, number: int) -> None:
        """Remember the journal's entry that announced this write."""
        self.intent = number

    def begin(self, now: float) -> bool:
        """Mark a try as running. Returns False if the call is no longer wanted.

        This sets `started` and then reads `withdrawn`, and `withdraw` does the reverse. So a call that is
        reported as never started can't be running on another thread.
        """
        self.started = now
        return not (self.withdrawn or self.group.stopped)

    def withdraw(self) -> bool:
        """Mark the call as no longer wanted. Returns whether a try is running."""
        self.withdrawn = True
        return bool(self.started)

    def put_back(self) -> None:
        """Undo `begin`, for a try that didn't reach the tool."""
        self.started = 0.0

    def retry(self, *, may_have_run: bool) -> None:
        self.started = 0.0
        self.tries += 1
        self.may_have_run |= may_have_run

    def replace_arguments(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments

    def succeed(self, data: bytes, duration: float, value: Any = None) -> None:
        """End with the result of a try. `value` is the result as a direct caller wants it."""
        self.data, self.duration, self.value, self.status = data, duration, value, "ok"

    def end(self, status: Status, error: str | None = None, data: bytes = b"", duration: float = 0) -> bool:
        """End in any other way. Returns False if the call had ended already."""
        if self.status is not None:
            return False
        self.status, self.error, self.data, self.duration = status, error, data, duration
        if self.group.stops_on_failure and status in _STOPS_A_GROUP:
            self.group.stop()
        return True

    def drop_arguments(self) -> None:
        """Free the memory of a cancelled call, which may stay in a queue for a while."""
        self.arguments, self.given = {}, b""
