"""What a tool's failure means: whether the write may have happened, whether to try again, and what to say."""

import random
import re
import socket
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, Literal

from toolscript.errors import ToolError
from toolscript.tools.tool import Tool

Fault = Literal["cut_off", "server_error", "not_connected", "refused", "other"]
"""After the first two, the other side may have acted. After the next two, it is known that it hasn't."""

_MESSAGE_LENGTH = 600
_DEFAULT_RETRIES = 2
_LONGEST_WAIT = 120.0
_TIMEOUT_STATUSES = (408, 504)
_TOO_MANY_REQUESTS = 429
_PASSING_SERVER_ERRORS = (500, 502, 503, 529)
_MOST_LINKED_ERRORS = 100
_URL_LOGIN = re.compile(r"(?<=://)([^\s/:]*:(?!\d+/)\S*|[^\s/]*)@")
_URL_QUERY = re.compile(r"(://[^\s?#]*|(?<!\w)/[^\s?#]*)[?#][^\s'\"]*=[^\s'\"]*")


def _types(packages: str, names: str) -> set[str]:
    return {f"{package}.{name}" for package in packages.split() for name in names.split()}


# Network clients share no base class. Their types are listed by package, so that none has to be imported.
_HTTPX = "httpx httpx2 httpcore httpcore2"
_NOT_CONNECTED = {
    *("builtins.ConnectionRefusedError", "socket.gaierror", "ssl.SSLCertVerificationError"),
    *_types(_HTTPX, "ConnectError ConnectTimeout PoolTimeout"),
    *_types("requests", "ConnectTimeout"),
    *_types("urllib3", "NewConnectionError ConnectTimeoutError"),
    *_types("aiohttp", "ClientConnectorError ConnectionTimeoutError"),
    *_types("botocore", "ConnectTimeoutError EndpointConnectionError"),
}
_CUT_OFF = {
    *_types("builtins", "TimeoutError ConnectionResetError ConnectionAbortedError BrokenPipeError"),
    *(
        "asyncio.CancelledError",
        "asyncio.IncompleteReadError",
        "ssl.SSLEOFError",
        "subprocess.TimeoutExpired",
    ),
    *("http.IncompleteRead", "http.BadStatusLine", "smtplib.SMTPServerDisconnected", "redis.TimeoutError"),
    *_types(_HTTPX, "TimeoutException NetworkError RemoteProtocolError"),
    *_types("requests", "Timeout ChunkedEncodingError"),
    *_types("urllib3", "TimeoutError ProtocolError"),
    *_types("aiohttp", "ServerConnectionError ClientPayloadError"),
    *_types("botocore", "ReadTimeoutError ConnectionClosedError"),
}
# These don't say when the connection failed. Unless their cause does, it may have been after the request.
_CONNECTION_FAILED = {
    *_types("builtins requests redis botocore", "ConnectionError"),
    *_types("anthropic openai stripe", "APIConnectionError"),
    *("aiohttp.ClientConnectionError",),
}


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
    error = result.get("error") if len(result) == 1 else None
    return None if error is None or error is False else ToolError(str(error))


def classify(error: BaseException) -> Fault:
    """Judge an exception by the types and status codes in its chain.

    A timeout, a 5xx or a broken connection counts wherever it stands. A refusal counts only as the exception or
    its cause: in a mere context, it was handled, and the tool went on.
    """
    everything = list(_chain(error, contexts=True))
    causes = list(_chain(error, contexts=False))
    connecting = [each for each in everything if _was_not_connected(each)]
    # Under a client's own error for a failed connection is the timeout or cancellation of its socket.
    explained = {
        id(inner)
        for each in connecting
        if type(each).__module__ not in ("builtins", "socket")
        for inner in _chain(each, contexts=True)
        if type(inner).__module__.partition(".")[0] in ("builtins", "asyncio")
    } | set(map(id, connecting))
    statuses = [status for status in map(_status, everything) if status]
    if any(_is_a(each, _CUT_OFF) and id(each) not in explained for each in everything):
        return "cut_off"
    if any(status in _TIMEOUT_STATUSES for status in statuses):
        return "cut_off"
    if any(status >= 500 for status in statuses):
        return "server_error"
    if any(map(_was_not_connected, causes)):
        return "not_connected"
    if not connecting and any(_is_a(each, _CONNECTION_FAILED) for each in everything):
        return "cut_off"
    is_refusal = (isinstance(each, ToolError) or 400 <= (_status(each) or 0) < 500 for each in causes)
    return "refused" if any(is_refusal) else "other"


def detach_from(error: BaseException, handled: BaseException | None) -> None:
    """Remove from the chain an exception that the user was handling when they started the task."""
    for each in list(_chain(error, contexts=True)):
        if handled is not None and each.__context__ is handled:
            each.__context__ = None


def retry_delay(tool: Tool, error: BaseException, fault: Fault, tries: int) -> float | None:
    """Seconds to wait before the next try, or None if there is to be none."""
    statuses = set(map(_status, _chain(error, contexts=False)))
    is_throttled = fault == "refused" and _TOO_MANY_REQUESTS in statuses
    by_default = tool.effect == "read" or tool.idempotent or is_throttled
    retries = _DEFAULT_RETRIES * by_default if tool.retries is None else tool.retries
    if tries >= retries or (fault == "cut_off" and tool.may_write and not tool.idempotent):
        return None
    if (asked := retry_after(error)) is not None:
        return asked if asked <= _LONGEST_WAIT else None
    if fault in ("cut_off", "not_connected") or is_throttled or statuses.intersection(_PASSING_SERVER_ERRORS):
        return float(min(0.25 * 2**tries, 8.0) * random.uniform(0.5, 1.0))
    return None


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


def _chain(error: BaseException, *, contexts: bool) -> Iterator[BaseException]:
    """The exception and those that it wraps. With `contexts`, also those that were being handled, or are grouped."""
    found = [error]
    for each in found:
        yield each
        linked = [each.__cause__, _attribute(each, "reason"), *each.args[:2]]
        if contexts:
            linked += [each.__context__, *(each.exceptions if isinstance(each, BaseExceptionGroup) else ())]
        for other in linked:
            is_new = len(found) < _MOST_LINKED_ERRORS and not any(other is known for known in found)
            if is_new and isinstance(other, BaseException):
                found.append(other)


def _is_a(error: BaseException, types: set[str]) -> bool:
    return any(
        f"{kind.__module__.partition('.')[0]}.{kind.__name__}" in types for kind in type(error).__mro__
    )


def _was_not_connected(error: BaseException) -> bool:
    """The standard library's connect timeout is a plain `TimeoutError`, so it is known by where it was raised."""
    frames = traceback.walk_tb(error.__traceback__)
    return _is_a(error, _NOT_CONNECTED) or any(
        f.f_code is socket.create_connection.__code__ for f, _ in frames
    )


def _status(error: BaseException) -> int | None:
    statuses = [
        _attribute(error, "status_code"),
        _attribute(error, "status"),
        _attribute(error, "http_status"),
    ]
    if isinstance(code := _attribute(error, "code"), HTTPStatus):  # Google's clients
        statuses.append(code)
    if isinstance(response := _attribute(error, "response"), dict):  # boto3
        with suppress(LookupError, TypeError):
            statuses.append(response["ResponseMetadata"]["HTTPStatusCode"])
    return next((status for status in statuses if isinstance(status, int) and 100 <= status < 600), None)


def _attribute(error: BaseException, name: str) -> Any:
    """Of the exception, or else of the HTTP response on it. A property of either may raise anything."""
    with suppress(Exception):
        value = getattr(error, name, None)
        return getattr(getattr(error, "response", None), name, None) if value is None else value
    return None
