"""One tool call, on its way through the dispatcher."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from toolscript.dispatch.route import Route
    from toolscript.dispatch.stride import Stride

Status = Literal["ok", "failed", "denied", "reused", "dry_run", "cancelled", "unknown"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a direct call gave: a value or an error, and perhaps a note for the model."""

    value: Any = None
    error: str | None = None
    note: str | None = None


class Group:
    """Calls that report to one place, such as the rows of one `.map`."""

    __slots__ = ("again", "deliver", "stopped", "stops_on_failure")

    def __init__(
        self, deliver: Callable[["Call"], None], *, again: bool = False, stops_on_failure: bool = False
    ) -> None:
        self.deliver = deliver
        self.again = again
        self.stops_on_failure = stops_on_failure
        self.stopped = False


class Call:
    """A call's arguments, progress and result. `tag` and `parcel` are the caller's own."""

    __slots__ = (
        *("arguments", "given", "group", "key", "parcel", "route", "stride", "tag"),
        *("counted", "not_before", "permit", "started", "tries", "withdrawn", "worker"),
        *("duration", "error", "status", "value"),
    )

    def __init__(
        self, route: "Route", arguments: dict[str, Any], group: Group, tag: int, parcel: Any = None
    ) -> None:
        self.route = route
        self.arguments = arguments
        self.group = group
        self.tag = tag
        self.parcel = parcel
        self.stride: Stride | None = None
        self.given = b""
        self.key: bytes | None = None
        self.permit: object = None
        self.worker: object = None
        self.tries = 0
        self.not_before = self.started = self.duration = 0.0
        self.counted = self.withdrawn = False
        self.status: Status | None = None
        self.value: Any = None
        self.error: str | None = None
