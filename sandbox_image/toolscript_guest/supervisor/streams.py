"""A worker's link, where no socket can be mounted: the standard streams of a process that the engine starts.

The host runs this module in the container. It lends its streams to the supervisor, and then only keeps them open.
"""

import os
import signal
import socket
import time

_ADDRESS = "\0toolscript"
_WAIT_SECONDS = 60


def lend() -> None:
    """Echo one byte, so that the host knows of the start, and give the streams to the next `borrow`."""
    os.write(1, os.read(0, 1))
    with socket.socket(socket.AF_UNIX) as supervisor:
        while supervisor.connect_ex(_ADDRESS):
            time.sleep(0.002)
        socket.send_fds(supervisor, [b"."], [0, 1])
    signal.pause()  # It is killed with the worker, and the engine then ends the host's connection.


def borrow() -> tuple[int, int]:
    """The descriptors to read and to write. No program runs while this listens. Raises `OSError`."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(_WAIT_SECONDS)
        listener.bind(_ADDRESS)
        listener.listen()
        with listener.accept()[0] as lender:
            descriptors = socket.recv_fds(lender, 1, 2)[1]
    if len(descriptors) != 2:
        raise OSError("the worker's streams didn't arrive")
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors[0], descriptors[1]


if __name__ == "__main__":
    lend()
