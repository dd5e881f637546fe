import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import pytest

from toolscript import ModelError, run_program_task


@pytest.mark.parametrize("kind", [anthropic.Anthropic, anthropic.AsyncAnthropic])
def test_a_stream_of_pings_is_given_up_after_the_clients_timeout(kind):
    stop = threading.Event()

    class Pings(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            with suppress(OSError):
                while not stop.wait(0.02):
                    self.wfile.write(b'event: ping\ndata: {"type": "ping"}\n\n')

    with ThreadingHTTPServer(("127.0.0.1", 0), Pings) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = kind(base_url=f"http://127.0.0.1:{server.server_port}", api_key="any", timeout=0.7)
        try:
            with pytest.raises(ModelError, match="nothing but pings"):
                run_program_task("Go.", mode="classic", client=client)
        finally:
            stop.set()
            server.shutdown()
