"""HTTP GET, for listed hosts only."""

import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from typing_extensions import TypedDict

from toolscript import Tool, ToolError, UsageError, tool

if TYPE_CHECKING:
    import httpx2

MAX_REDIRECTS = 10
MAX_BYTES = 20_000_000
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Page(TypedDict):
    url: str
    content_type: str
    body: Any


@dataclass(frozen=True)
class _Host:
    schemes: tuple[str, ...]
    name: str
    port: int | None
    headers: Mapping[str, str] = field(repr=False)

    def covers(self, url: "httpx2.URL") -> bool:
        if url.scheme not in self.schemes:
            return False
        name, usual = url.raw_host.decode(), _DEFAULT_PORTS[url.scheme]
        named = name.endswith(self.name[1:]) if self.name.startswith("*.") else name == self.name
        return named and (url.port or usual) == (self.port or usual)


def http_tool(hosts: Iterable[str] | Mapping[str, Mapping[str, str]], *, timeout: float = 30) -> Tool:
    """Return the tool `http_get`, which reaches only `hosts`, also through redirects.

    A host is "example.com", "*.example.com" or "http://localhost:8000". In a mapping each host has its
    headers, which go to no other host, and over plain HTTP only if the host is written with "http://".
    """
    headers = hosts if isinstance(hosts, Mapping) else {}
    names = [hosts] if isinstance(hosts, str) else list(hosts)
    if not names:
        raise UsageError("http_tool needs at least one host, such as http_tool(['api.example.com']).")
    allowed = {name: _parse_host(name, headers.get(name, {})) for name in names}

    async def http_get(url: str, params: dict[str, str | int | float | bool] | None = None) -> Page:
        import httpx2

        try:
            async with httpx2.AsyncClient(verify=_certificates(), timeout=timeout) as client:
                target = httpx2.URL(url)
                return await _fetch(client, target.copy_merge_params(params) if params else target, allowed)
        except (httpx2.InvalidURL, httpx2.DecodingError) as error:
            raise ToolError(f"The request failed: {error}") from None
        except httpx2.TransportError as error:
            raise ConnectionError(f"The request failed: {type(error).__name__} {error}") from None

    http_get.__doc__ = (
        f"GET a URL on one of these hosts: {', '.join(names)}. `params` are added to its query. "
        "`body` is parsed JSON, text or bytes, by content type. An error status raises."
    )
    return tool(effect="read", timeout=timeout)(http_get)


def _parse_host(text: str, headers: Mapping[str, str]) -> _Host:
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        name, port = (parts.hostname or "").encode("idna").decode(), parts.port
        extra = parts.path.strip("/") or parts.query or parts.username or "*" in name.removeprefix("*.")
        if not name or extra or parts.scheme not in ("", *_DEFAULT_PORTS):
            raise ValueError
    except ValueError:
        raise UsageError(
            f"{text!r} is not a host. Write 'example.com', '*.example.com' or 'http://localhost:8000'."
        ) from None
    schemes = (parts.scheme,) if parts.scheme else ("https",) if headers else ("http", "https")
    return _Host(schemes, name, port, headers)


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than most requests."""
    import httpx2

    return httpx2.create_ssl_context()


async def _fetch(client: "httpx2.AsyncClient", url: "httpx2.URL", allowed: Mapping[str, _Host]) -> Page:
    for redirects in range(MAX_REDIRECTS + 1):
        host = next((host for host in allowed.values() if host.covers(url)), None)
        if host is None:
            raise ToolError(
                f"{'A redirect to ' if redirects else ''}{url.scheme}://{url.netloc.decode()} is not allowed. "
                f"Give a full URL on one of: {', '.join(allowed)}."
            )
        async with client.stream("GET", url, headers=host.headers) as response:
            if response.next_request is None:
                return await _page(response)
            url = response.next_request.url
    raise ToolError(f"The URL redirects more than {MAX_REDIRECTS} times.")


async def _page(response: "httpx2.Response") -> Page:
    import httpx2

    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_BYTES:
            raise ToolError(f"The response is over {MAX_BYTES:,} bytes. Ask for less at a time.")
    content_type = response.headers.get("content-type", "")
    whole = httpx2.Response(200, headers={"content-type": content_type}, content=bytes(content))
    if not response.is_success:
        message = f"HTTP {response.status_code} {response.reason_phrase}: {whole.text[:300]}"
        raise ToolError(message, retry_after=_retry_after(response))
    kind = content_type.partition(";")[0].strip().lower()
    return Page(url=str(response.url), content_type=kind, body=_body(whole, kind))


def _body(response: "httpx2.Response", kind: str) -> Any:
    if kind.endswith(("/json", "+json")):
        try:
            return response.json() if response.content else None
        except ValueError as error:
            raise ToolError(f"The response claims to be JSON, but isn't: {error}") from None
    is_text = kind.startswith("text/") or kind.endswith(("xml", "ndjson")) or response.charset_encoding
    return response.text if is_text else response.content


def _retry_after(response: "httpx2.Response") -> float | None:
    if response.status_code not in (408, 429, 502, 503, 504):
        return None
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else 1.0
