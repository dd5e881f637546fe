"""The ways to a scripted model: SDK clients with no socket, and a loopback server."""

import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import httpx2

from toolscript.blocking import in_thread

if TYPE_CHECKING:
    import anthropic

CLIENT_DEFAULTS: dict[str, Any] = {"api_key": "scripted", "base_url": "http://scripted.invalid"}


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
