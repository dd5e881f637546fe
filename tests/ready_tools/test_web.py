import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest

from tests.ready_tools.calling import caller
from toolscript import ToolError, UsageError
from toolscript_tools import http_tool, web


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers)
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        match url.path:
            case "/go":
                self.reply(302, b"", Location=query.get("to", "/go"))
            case "/busy" if len(self.server.seen) == 1:
                self.reply(429, b"", **{"Retry-After": "0"})
            case "/missing":
                self.reply(404, b"no such page")
            case "/latin":
                self.reply(200, b"caf\xe9", **{"Content-Type": "text/plain; charset=latin-1"})
            case "/zipped":
                self.reply(200, gzip.compress(b"\xff" * int(query["size"])), **{"Content-Encoding": "gzip"})
            case _:
                self.reply(200, json.dumps(query).encode(), **{"Content-Type": "application/json"})

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def run_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


site = pytest.fixture(run_site, name="site")
other = pytest.fixture(run_site, name="other")


def test_the_body_is_json_text_or_bytes(site):
    call = caller([http_tool([site.url])])
    page = call("http_get", url=f"{site.url}/?a=1", params={"b": "x&y=z"})
    assert (page["content_type"], page["body"]) == ("application/json", {"a": "1", "b": "x&y=z"})
    assert call("http_get", url=f"{site.url}/latin")["body"] == "café"
    assert call("http_get", url=f"{site.url}/zipped?size=2")["body"] == b"\xff\xff"


def test_an_unlisted_host_is_never_reached(site, other):
    call = caller([http_tool([site.url])])
    login = site.url.removeprefix("http://")
    for url in [other.url, f"{site.url}/go?to={other.url}", other.url.replace("//", f"//{login}@"), login]:
        with pytest.raises(ToolError, match="not allowed"):
            call("http_get", url=url)
    assert other.seen == []


def test_headers_stay_with_their_host(site, other):
    call = caller([http_tool({site.url: {"X-Key": "secret"}, other.url: {}})])
    assert call("http_get", url=f"{site.url}/go?to={other.url}/end")["url"] == f"{other.url}/end"
    assert (site.seen[0]["X-Key"], other.seen[0]["X-Key"]) == ("secret", None)


def test_headers_need_https_unless_http_is_named(site):
    call = caller([http_tool({site.url.removeprefix("http://"): {"X-Key": "secret"}})])
    with pytest.raises(ToolError, match="not allowed"):
        call("http_get", url=site.url)


@pytest.mark.parametrize(
    ("host", "url", "covered"),
    [
        ("Example.test", "https://EXAMPLE.test:443/a", True),
        ("example.test", "https://example.test:8443/", False),
        ("example.test", "https://example.test.other.test/", False),
        ("example.test", "ftp://example.test/", False),
        ("*.example.test", "https://a.b.example.test/", True),
        ("*.example.test", "https://badexample.test/", False),
        ("bücher.test", "https://bücher.test/", True),
    ],
)
def test_what_a_host_covers(host, url, covered):
    assert web._parse_host(host, {}).covers(httpx2.URL(url)) is covered


@pytest.mark.parametrize("hosts", [[], ["*"], ["example.test/api"], ["file:///etc"], ["a:b"], [""]])
def test_a_bad_host_is_refused(hosts):
    with pytest.raises(UsageError, match="host"):
        http_tool(hosts)


def test_a_busy_server_is_asked_again(site):
    assert caller([http_tool([site.url])])("http_get", url=f"{site.url}/busy")["body"] == {}
    assert len(site.seen) == 2


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/missing", "404.*no such page"),
        ("/go", "redirects more"),
        ("/zipped?size=21000000", "over 20,000,000"),
    ],
)
def test_a_failure_raises(site, path, message):
    with pytest.raises(ToolError, match=message):
        caller([http_tool([site.url])])("http_get", url=site.url + path)
