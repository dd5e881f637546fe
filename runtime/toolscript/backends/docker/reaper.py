"""Cleans up after a host that dies while a container starts. It runs as a script of its own.

Once a supervisor has its channel, it exits when the host does, and the engine removes the container. Before
that, nothing else would remove a container that was created and never started, or the socket's folder.
"""

import os
import sys

_RETRY_SECONDS = 10  # Seconds for which the engine may still be acting on the dead host's last request.


def clean_up(container: str, folder: str) -> None:
    import shutil
    import time

    import docker

    shutil.rmtree(folder, ignore_errors=True)
    api = docker.from_env().api
    deadline = time.monotonic() + _RETRY_SECONDS
    while time.monotonic() < deadline:
        try:
            api.remove_container(container, force=True, v=True)
        except docker.errors.APIError:
            time.sleep(0.2)
        else:
            return


if __name__ == "__main__":
    os.read(0, 1)  # Returns when the host has gone. A host that lives kills this process instead.
    sys.path[:] = sys.argv[3:]
    clean_up(sys.argv[1], sys.argv[2])
