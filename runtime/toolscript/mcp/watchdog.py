"""Runs a command until it or the host ends, and then ends all that it started.

A server that hangs never sees its stdin close, and a host that is killed can't stop it. So this script
sits between them, as the leader of the server's process group. Usage: watchdog.py HOST_PID COMMAND...
"""

import os
import signal
import subprocess
import sys
import threading
import time

_CHECK_EVERY = 0.25
_GRACE = 1.0


def main(host: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Can't run {command[0]}: {error.strerror}. Install it, or give its full path.")
    # Only the server may hold the pipes, or the host wouldn't see it hang up.
    os.close(0)
    os.close(1)
    threading.Thread(target=_end_with_host, args=[host], daemon=True).start()
    try:
        if code := server.wait():
            print(f"It exited with code {code}.", file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


def _end_with_host(host: int) -> None:
    while os.getppid() == host:
        time.sleep(_CHECK_EVERY)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
