"""The SDK's client, sync or async, behind one coroutine."""

import asyncio
import inspect
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from toolscript.agent.reply import Reader
from toolscript.agent.request import with_mark_on_last_block
from toolscript.blocking import in_thread
from toolscript.errors import UsageError
from toolscript.events import Event, Listener

_KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_NO_KEY = (
    "No Anthropic API key was found. Set ANTHROPIC_API_KEY (make a key at https://platform.claude.com), "
    "or pass client=anthropic.Anthropic(api_key=...) or a cloud client."
)


class Client:
    """The user's client, or one made from the environment. That one is sync, and so tied to no event loop."""

    def __init__(self, given: Any, *, beta: bool) -> None:
        self.loop_is_ours = False
        """True under the blocking calls, whose loop closes with the agent while the user's client lives on."""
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
                self._marks_blocks = _lacks_automatic_caching(client)
                self._messages = (client.beta if self._beta else client).messages

    def close(self) -> None:
        if self._own is not None:
            self._own.close()

    async def send(self, request: dict[str, Any], reader: Reader, emit: Listener) -> None:
        """Make one request, and give `reader` its events. Raises what the SDK raises."""
        keywords = self._as_keywords(with_mark_on_last_block(request) if self._marks_blocks else request)
        if not self._is_async:
            await _read_in_thread(partial(self._messages.stream, **keywords), reader, emit)
            return
        if self.loop_is_ours:
            # A connection that stayed in the client's pool would fail its next request, on another loop.
            keywords["extra_headers"] = {"connection": "close", **keywords.get("extra_headers", {})}
        async with self._messages.stream(**keywords) as stream:
            reader.opened = True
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


async def _read_in_thread(open_stream: Callable[[], Any], reader: Reader, emit: Listener) -> None:
    loop, abandoned = asyncio.get_running_loop(), threading.Event()

    def deliver(event: Event) -> None:
        if not abandoned.is_set():
            emit(event)

    def read() -> None:
        with open_stream() as stream:
            reader.opened = True
            for event in stream:
                if abandoned.is_set():
                    return
                reader.take(event, stream, lambda delta: loop.call_soon_threadsafe(deliver, delta))

    try:
        await in_thread(read)
        await asyncio.sleep(
            0
        )  # A thread that ended before it was awaited still has its deltas in the loop's queue.
    finally:
        abandoned.set()
