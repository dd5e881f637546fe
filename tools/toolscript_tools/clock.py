"""The time, in any zone."""

from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from typing_extensions import TypedDict

from toolscript import ToolError, tool


class Moment(TypedDict):
    iso: str
    weekday: str
    timezone: str


@tool(effect="read")
def current_time(timezone: str | None = None) -> Moment:
    """Return the date and time now.

    Args:
        timezone: An IANA name such as Europe/Paris. The default is the user's own zone.
    """
    return _moment(datetime.now().astimezone(_zone(timezone) if timezone else None))


@tool(effect="read")
def convert_time(time: datetime, from_timezone: str, to_timezone: str) -> Moment:
    """Return what a date and time in one IANA zone is in another. An offset in `time` wins over its zone."""
    if time.tzinfo is None:
        time = time.replace(tzinfo=_zone(from_timezone))
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise ToolError(
                f"The clocks change in {from_timezone} then, so {time:%Y-%m-%d %H:%M} is skipped or "
                "comes twice. Add the UTC offset that you mean."
            )
    return _moment(time.astimezone(_zone(to_timezone)))


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ToolError(f"{name!r} is not a time zone. Use an IANA name such as Asia/Tokyo.") from None


def _moment(time: datetime) -> Moment:
    return Moment(iso=time.isoformat(timespec="seconds"), weekday=f"{time:%A}", timezone=str(time.tzinfo))
