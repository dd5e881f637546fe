"""A server that answers as its spec says, right or wrong. As a script it serves stdio; `over_http` serves a URL.

`pages` maps each cursor, with "first" for none, to a page of tools. `result` answers every call; without it, a
call gets its own arguments back.
"""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def respond(spec, request):
    method, params = request["method"], request.get("params", {})
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "bent", "version": "1"},
            "instructions": spec.get("instructions"),
            **spec.get("handshake", {}),
        },
        "tools/list": spec["pages"].get(params.get("cursor", "first")),
        "tools/call": spec.get("result") or {"structuredContent": params.get("arguments"), "content": []},
    }
    found = results.get(method)
    outcome = {"result": found} if found else {"error": {"code": -32601, "message": "No such thing"}}
    return {"jsonrpc": "2.0", "id": request["id"], **outcome}


@contextmanager
def over_http(spec):
    """Yield the state: `url`, the `calls` that ran, and the `session`, `token` and `refusal` that it goes by."""
    state = SimpleNamespace(calls=[], session="one", token=None, refusal=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            is_call = request["method"] == "tools/call"
            if state.token and self.headers["authorization"] != f"Bearer {state.token}":
                return self.answer(401)
            if request["method"] != "initialize" and self.headers["mcp-session-id"] != state.session:
                return self.answer(400)
            if is_call and state.refusal:
                return self.answer(state.refusal)
            state.calls += [request["params"]["arguments"]] if is_call else []
            return self.answer(200, respond(spec, request)) if "id" in request else self.answer(202)

        def answer(self, status, message=None):
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("mcp-session-id", state.session)
            self.end_headers()
            self.wfile.write(json.dumps(message).encode() if message else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/mcp"
        try:
            yield state
        finally:
            server.shutdown()


if __name__ == "__main__":
    spec = json.loads(sys.argv[1])
    for number, request in enumerate(map(json.loads, sys.stdin)):
        if spec.get("wants_initialize") and number == 0 and request["method"] != "initialize":
            sys.exit(1)
        if "id" in request:
            print(json.dumps(respond(spec, request)), flush=True)
