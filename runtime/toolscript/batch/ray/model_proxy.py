"""A worker's model requests, made by the driver's client: any client works, and no key leaves the driver."""

import json
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2

from toolscript.agent.ask_model import is_row_request
from toolscript.agent.client import Client
from toolscript.agent.options import Options
from toolscript.agent.reply import Reader
from toolscript.batch.ray.channel import Channel
from toolscript.events import Listener

_WIRE_EVENTS = ("message_", "content_block_")
# The SDK adds these to the stop events, from what came before.
_SNAPSHOTS = {"message_stop": {"message"}, "content_block_stop": {"content_block"}}
# What the SDK takes as keywords and keeps out of the body.
_NOT_IN_THE_BODY = ("betas", "extra_headers", "extra_query", "timeout")


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: str


def worker_client(channel: Channel) -> anthropic.AsyncAnthropic:
    """A real client that opens no connection. Retries are for the driver's."""

    async def handle(request: httpx2.Request) -> httpx2.Response:
        response = await channel.aask("request", await request.aread())
        kind = "text/event-stream" if response.status == 200 else "application/json"
        return httpx2.Response(response.status, headers={"content-type": kind}, content=response.body)

    http_client = httpx2.AsyncClient(transport=httpx2.MockTransport(handle))
    return anthropic.AsyncAnthropic(
        api_key="none", base_url="http://driver.invalid", http_client=http_client, max_retries=0
    )


class ModelProxy:
    """The driver's end, for one task. `failure` is the SDK's exception, if the last request had one."""

    def __init__(self, options: Options, *, keep_alive: bool, emit: Listener) -> None:
        given = options.model_options or {}
        self.failure: Exception | None = None
        self._keywords = {name: given[name] for name in _NOT_IN_THE_BODY if name in given}
        self._client = Client(options.client, beta="betas" in given)
        self._keep_alive = keep_alive
        self._client.connect()
        self._emit = emit

    async def send(self, body: bytes) -> Response:
        request = json.loads(body)
        del request["stream"]
        recorder, self.failure = _Recorder(), None
        emit: Listener = (lambda delta: None) if is_row_request(request) else self._emit
        try:
            await self._client.send(request | self._keywords, recorder, emit, keep_alive=self._keep_alive)
        except Exception as error:
            self.failure = error
            known = getattr(error, "body", None)
            fault = known if isinstance(known, dict) else {"type": "error", "error": {"message": str(error)}}
            if not recorder.opened:
                return Response(getattr(error, "status_code", 502), json.dumps(fault))
            recorder.frames.append(_frame("error", json.dumps(fault)))
        return Response(200, "".join(recorder.frames))


def for_worker(model_options: Any) -> dict[str, Any]:
    """Headers may hold credentials, so they stay with the driver, which adds them."""
    kept = {name: value for name, value in (model_options or {}).items() if name not in _NOT_IN_THE_BODY}
    return kept | ({"betas": []} if "betas" in (model_options or ()) else {})


class _Recorder(Reader):
    """Streams the reply's pieces to the driver's listener, and keeps the stream for the worker."""

    def __init__(self) -> None:
        super().__init__()
        self.frames: list[str] = []

    def take(self, event: Any, stream: Any, emit: Listener) -> None:
        if event.type.startswith(_WIRE_EVENTS):
            data = event.model_dump_json(
                exclude=_SNAPSHOTS.get(event.type), exclude_unset=True, by_alias=True, warnings=False
            )
            self.frames.append(_frame(event.type, data))
        super().take(event, stream, emit)


def _frame(name: str, data: str) -> str:
    return f"event: {name}\ndata: {data}\n\n"
