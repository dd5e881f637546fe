"""The servers that these tests start."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

SHOP = [sys.executable, str(Path(__file__).with_name("shop.py"))]
LIBRARY = [sys.executable, str(Path(__file__).with_name("library.py"))]


@contextmanager
def shop_over_http(port=0):
    """Yield the URL. The socket listens before the server starts, so nobody has to wait for it."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        process = subprocess.Popen([*SHOP, str(listener.fileno())], pass_fds=[listener.fileno()])
    try:
        yield url
    finally:
        process.kill()
        process.wait()
