"""Opens and closes sandboxes in a process of its own, and prints what stayed: `leftovers.py BACKEND COUNT`."""

import gc
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from toolscript import Sandbox


def add(a: int) -> int:
    return a + 1


def use_one(backend):
    with Sandbox([add], backend=backend) as box:
        return box.run("await add(1); import socket; socket.gethostname()").value


def held():
    me = psutil.Process()
    return {
        "threads": threading.active_count(),
        "descriptors": me.num_fds(),
        "processes": me.children(recursive=True),
        "folders": [name for name in os.listdir(tempfile.gettempdir()) if name.startswith("toolscript")],
    }


if __name__ == "__main__":
    gc.disable()
    before = held()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use_one, [sys.argv[1]] * int(sys.argv[2])))
    deadline = time.monotonic() + 5
    while held() != before and time.monotonic() < deadline:
        time.sleep(0.05)
    print({name: now for name, now in held().items() if now != before[name]})
