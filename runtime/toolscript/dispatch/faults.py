"""What a tool's failure means: its text for the model, and whether to try again."""

import random
import re
import time
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from toolscript.errors import ToolError
from toolscript.tools.tool import Tool

_MESSAGE_LENGTH = 600
_READ_RETRIES = 2
_LONGEST_WAIT = 120.0
_GATEWAY_TIMEOUT = 504
_URL_LOGIN = re.compile(r"(?<=://)([^\s/:]*:(?!\d+/)\S*|[^\s/]*)@")
_URL_QUERY = re.compile(r"(://[^\s?#]*|(?<!\w)/[^\s?#]*)[?#][^\s'\"]*=[^\s'\"]*")
# HTTP and database clients share no base class, so their faults are known by name.
_CUT_OFF = re.compile(r"Timeout|ConnectionReset|ConnectionAborted|Disconnected|ProtocolError|ReadError")
_NEVER_SENT = re.compile(r"ConnectTimeout|PoolTimeout")
_NO_CONNECTION = re.compile(r"Connect(ion|or)?Error")


def describe(error: BaseException) -> str:
    """The exception's type and a bounded message, without the logins and queries of URLs."""
    try:
        text = str(error)[: 4 * _MESSAGE_LENGTH]
    except Exception:
        text = ""
    text = _URL_QUERY.sub(r"\1?***", _URL_LOGIN.sub("***@", text))
    if len(text) > _MESSAGE_LENGTH:
        text = text[:_MESSAGE_LENGTH] + "…"
    if isinstance(error, ToolError) and text:
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def reported_failure(result: dict[Any, Any]) -> ToolError | None:
    """The failure that a tool returned instead of raising, if this is one."""
    if result.get("is_error") is True:
        rest = {key: value for key, value in result.items() if key != "is_error"}
        return ToolError(
            str(next(iter(rest.values())) if len(rest) == 1 else rest or "It reported an error.")
        )
    if len(result) == 1 and result.get("error") is not None:
        return ToolError(str(result["error"]))
    return None


def was_cut_off(error: BaseException) -> bool:
    """Whether the other side may have acted although no answer came."""
    names = _class_names(error)
    return _status(error) == _GATEWAY_TIMEOUT or bool(
        _CUT_OFF.search(names) and not _NEVER_SENT.search(names)
    )


def retry_delay(tool: Tool, error: BaseException, tries: int) -> float | None:
    """Seconds to wait before the next try, or None if there is to be none."""
    retries = tool.retries if tool.retries is not None else _READ_RETRIES * (tool.effect == "read")
    if tries >= retries or (tool.writes and was_cut_off(error)):
        return None
    if (asked := retry_after(error)) is not None:
        return asked if asked <= _LONGEST_WAIT else None
    if not _is_passing(error):
        return None
    return float(min(0.25 * 2**tries, 8.0) * random.uniform(0.5, 1.0))


def retry_after(error: BaseException) -> float | None:
    """The wait that the exception, or the HTTP response on it, asks for."""
    asked = _attribute(error, "retry_after")
    with suppress(Exception):  # the headers and the value may be of any type
        if asked is None and (headers := _attribute(error, "headers")) is not None:
            asked = headers.get("Retry-After") or headers.get("retry-after")
        if isinstance(asked, timedelta):
            asked = asked.total_seconds()
        elif isinstance(asked, str) and ":" in asked:
            asked = parsedate_to_datetime(asked).timestamp() - time.time()
        return None if asked is None else max(0.0, float(asked))
    return None


def _is_passing(error: BaseException) -> bool:
    if _status(error) in (408, 429, 500, 502, 503, 504, 529):
        return True
    names = _class_names(error)
    return bool(_CUT_OFF.search(names) or _NO_CONNECTION.search(names))


def _status(error: BaseException) -> int | None:
    statuses = (_attribute(error, name) for name in ("status_code", "status"))
    return next((status for status in statuses if isinstance(status, int)), None)


def _attribute(error: BaseException, name: str) -> Any:
    """Of the exception, or else of the HTTP response on it. A property of either may raise anything."""
    with suppress(Exception):
        value = getattr(error, name, None)
        return getattr(getattr(error, "response", None), name, None) if value is None else value
    return None


def _class_names(error: BaseException) -> str:
    """The names of the error's classes, and of those of the errors that it wraps."""
    wrapped = [error, error.__cause__, _attribute(error, "reason"), *error.args[:1]]
    errors = [item for item in wrapped if isinstance(item, BaseException)]
    return " ".join(kind.__name__ for item in errors for kind in type(item).__mro__)
