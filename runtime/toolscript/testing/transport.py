"""How a scripted reply reaches the SDK: as server-sent events, through a client with no socket or over loopback."""

import json
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2

from toolscript.blocking import in_thread
from toolscript.testing.script import Block

if TYPE_CHECKING:
    import anthropic

CLIENT_DEFAULTS: dict[str, Any] = {"api_key": "scripted", "base_url": "http://scripted.invalid"}
PIECE_CHARACTERS = 64


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    content_type: str
    chunks: Iterable[bytes]

    @property
    def headers(self) -> dict[str, str]:
        return {"content-type": self.content_type, "retry-after-ms": "1"}


Respond = Callable[[str, bytes], Response]


def client(respond: Respond, options: dict[str, Any]) -> "anthropic.Anthropic":
    import anthropic

    def handle(request: httpx2.Request) -> httpx2.Response:
        response = respond(request.url.path, request.read())
        return httpx2.Response(response.status, headers=response.headers, content=_chunks(response))

    http_client = httpx2.Client(transport=httpx2.MockTransport(handle))
    return anthropic.Anthropic(http_client=http_client, **CLIENT_DEFAULTS | options)


def async_client(respond: Respond, options: dict[str, Any]) -> "anthropic.AsyncAnthropic":
    import anthropic

    async def chunks(response: Response) -> AsyncIterator[bytes]:
        for chunk in _chunks(response):
            yield chunk

    async def handle(request: httpx2.Request) -> httpx2.Response:
        # In a thread, so that a script may wait for something as a slow model would.
        response = await in_thread(respond, request.url.path, await request.aread())
        return httpx2.Response(response.status, headers=response.headers, content=chunks(response))

    http_client = httpx2.AsyncClient(transport=httpx2.MockTransport(handle))
    return anthropic.AsyncAnthropic(http_client=http_client, **CLIENT_DEFAULTS | options)


def _chunks(response: Response) -> Iterator[bytes]:
    try:
        yield from response.chunks
    except ConnectionResetError as error:
        raise httpx2.ReadError(str(error)) from error


@contextmanager
def serve(respond: Respond) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def do_POST(self) -> None:
            response = respond(urlsplit(self.path).path, self.rfile.read(int(self.headers["content-length"])))
            self.send_response(response.status)
            for name, value in (response.headers | {"transfer-encoding": "chunked"}).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in response.chunks:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

        def log_message(self, format: str, *arguments: Any) -> None:
            """Keep the test's output clean."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def event_stream(message: dict[str, Any], fault: str | None) -> Iterator[bytes]:
    """The stream of a message. Raises `ConnectionResetError` where the fault is "drop"."""
    for event in _events(message, fault):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
    if fault == "drop":
        raise ConnectionResetError("The script dropped the connection.")


def _events(message: dict[str, Any], fault: str | None) -> Iterator[Block]:
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "container")}
    usage = message["usage"]
    start = {**message, **dict.fromkeys(ending), "content": [], "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        is_last = index == len(message["content"]) - 1
        out_of_tokens = message["stop_reason"] == "max_tokens" and block["type"] == "tool_use"
        empty, deltas = _split(block, halved=is_last and (bool(fault) or out_of_tokens))
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if not (is_last and fault):
            yield {"type": "content_block_stop", "index": index}
    if fault == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    elif not fault:
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
        yield {"type": "message_stop"}


def _split(block: Block, halved: bool) -> tuple[Block, list[Block]]:
    """A block as it starts, and the deltas that fill it."""
    match block["type"]:
        case "text":
            pieces = _pieces(block["text"], halved)
            return block | {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]
        case "tool_use" | "server_tool_use":
            given = block["input"]
            pieces = _pieces(given if isinstance(given, str) else json.dumps(given), halved)
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
        case "thinking":
            return block | {"signature": ""}, [{"type": "signature_delta", "signature": block["signature"]}]
    return block, []


def _pieces(text: str, halved: bool) -> list[str]:
    text = text[: len(text) // 2] if halved else text
    return [text[start : start + PIECE_CHARACTERS] for start in range(0, len(text), PIECE_CHARACTERS)]
