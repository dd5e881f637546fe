"""The SDK's client, sync or async, behind one coroutine."""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from toolscript.agent.reply import Reader
from toolscript.blocking import in_thread, start_thread
from toolscript.errors import UsageError
from toolscript.events import Event, Listener

_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_LONGEST_SILENCE = 600
_NO_KEY = (
    "No Anthropic API key was found. Set ANTHROPIC_API_KEY (make a key at https://platform.claude.com), "
    "or pass client=anthropic.Anthropic(api_key=...) or a cloud client."
)


class Client:
    """The user's client, or one made from the environment. That one is sync, and so tied to no event loop."""

    def __init__(self, given: Any, *, beta: bool) -> None:
        self.retries = True
        """False once connected to a client that was given `max_retries=0`."""
        self._timeout: Any = None
        self._given = given
        self._beta = beta
        self._own: Any = None
        self._messages: Any = None
        self._is_async = self._marks_blocks = False
        self._lock = threading.Lock()

    def check_key(self) -> None:
        """Raise `UsageError` if there is no key. One in the environment spares the SDK's slow import."""
        if self._given is not None or not any(map(os.environ.get, _KEY_VARIABLES)):
            self.connect()

    def connect(self) -> None:
        """Import the SDK and make the client. Blocking and idempotent."""
        with self._lock:
            if self._messages is None:
                client = self._given or self._from_environment()
                if _lacks_key(client):
                    raise UsageError(_NO_KEY)
                self._is_async = inspect.iscoroutinefunction(client.close)
                self._timeout, self.retries = client.timeout, client.max_retries > 0
                self._marks_blocks = _lacks_automatic_caching(client)
                self._messages = (client.beta if self._beta else client).messages

    def close(self) -> None:
        if self._own is not None:
            self._own.close()

    async def send(
        self, request: dict[str, Any], reader: Reader, emit: Listener, *, keep_alive: bool
    ) -> None:
        """Make one request, and give `reader` its events. Raises what the SDK raises, or `TimeoutError`.

        Under the blocking calls `keep_alive` is false: their loop closes while the user's client lives on, and a
        connection that stayed in its pool would fail on the next loop.
        """
        keywords = self._as_keywords(_with_mark_on_last_block(request) if self._marks_blocks else request)
        timeout = keywords.get("timeout", self._timeout)
        async with _silence_limit(reader, getattr(timeout, "read", timeout)):
            if not self._is_async:
                await _read_in_thread(partial(self._messages.stream, **keywords), reader, emit)
                return
            if not keep_alive:
                keywords["extra_headers"] = {"connection": "close", **keywords.get("extra_headers", {})}
            async with self._messages.stream(**keywords) as stream:
                reader.open()
                async for event in stream:
                    reader.take(event, stream, emit)

    def _as_keywords(self, request: dict[str, Any]) -> dict[str, Any]:
        """A parameter that is newer than the SDK still reaches the API."""
        known = inspect.signature(self._messages.stream).parameters
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            return dict(request)  # Something has wrapped the method, as tracing libraries do.
        keywords = {key: value for key, value in request.items() if key in known}
        if newer := {key: value for key, value in request.items() if key not in known}:
            keywords["extra_body"] = newer | keywords.get("extra_body", {})
        return keywords

    def _from_environment(self) -> Any:
        import anthropic

        self.close()
        try:
            self._own = anthropic.Anthropic()
        except anthropic.CredentialsError as error:
            raise UsageError(f"{_NO_KEY} ({error})") from error
        return self._own


def _lacks_key(client: Any) -> bool:
    import anthropic

    # Cloud clients find their credentials when they sign a request.
    if type(client) not in (anthropic.Anthropic, anthropic.AsyncAnthropic) or client.credentials:
        return False
    return not {"authorization", "x-api-key"} & {name.lower() for name in client.default_headers}


def _lacks_automatic_caching(client: Any) -> bool:
    # By name, as importing these classes takes time that others needn't spend.
    return any(cloud in kind.__name__ for kind in type(client).__mro__ for cloud in ("Bedrock", "Vertex"))


def _with_mark_on_last_block(request: dict[str, Any]) -> dict[str, Any]:
    """The same caching for Bedrock and Vertex, which refuse `cache_control` at the top of a request."""
    if "cache_control" not in request:
        return request
    request = dict(request)
    *earlier, last = request["messages"]
    request["messages"] = [*earlier, with_mark(last, {"cache_control": request.pop("cache_control")})]
    return request


def with_mark(message: dict[str, Any], mark: dict[str, Any]) -> dict[str, Any]:
    """A copy of the message, with a cache mark on its last block."""
    *blocks, last = message["content"]
    return message | {"content": [*blocks, last | mark]}


@asynccontextmanager
async def _silence_limit(reader: Reader, seconds: Any) -> AsyncIterator[None]:
    """Give up an open stream that has no event for this long. Pings get past the client's own timeout."""
    if not isinstance(seconds, int | float):
        seconds = _LONGEST_SILENCE
    loop = asyncio.get_running_loop()

    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        left = reader.heard_at + seconds - time.monotonic() if reader.opened else seconds
        if left > 0:
            timer = loop.call_later(left, check)
        else:
            deadline.reschedule(0)

    timer = loop.call_later(seconds, check)
    try:
        async with asyncio.timeout(None) as deadline:
            yield
    except TimeoutError as error:
        raise TimeoutError(f"the stream sent nothing but pings for {seconds:g} s") from error
    finally:
        timer.cancel()


async def _read_in_thread(open_stream: Callable[[], Any], reader: Reader, emit: Listener) -> None:
    loop, abandoned = asyncio.get_running_loop(), threading.Event()
    streams: list[Any] = []

    def deliver(event: Event) -> None:
        if not abandoned.is_set():
            emit(event)

    def read() -> None:
        with open_stream() as stream:
            streams.append(stream)
            reader.open()
            for event in stream:
                if abandoned.is_set():
                    return
                reader.take(event, stream, lambda delta: loop.call_soon_threadsafe(deliver, delta))

    try:
        await in_thread(read)
        # A thread that ended before it was awaited still has deltas in the loop's queue.
        await asyncio.sleep(0)
    except asyncio.CancelledError:
        for stream in streams:  # The thread may be waiting for an event that never comes.
            start_thread(stream.close)
        raise
    finally:
        abandoned.set()
