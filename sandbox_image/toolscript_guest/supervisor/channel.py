"""The control channel between the host and the supervisor: its messages and settings. Both ends use this."""

import os
import socket
import struct
import threading
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

_HEADER = struct.Struct("!BI")
MAX_PAYLOAD = 1 << 20


class Settings(NamedTuple):
    """Sizes are in bytes. A worker locks itself when `links` is given; else the container is the lock."""

    folder: str
    memory: int
    disk: int
    cpus: int
    threads: int
    links: dict[str, str] | None = None
    """All that a locked worker may import: a name under `library`, and the host's file or folder."""
    readable: tuple[str, ...] = ()
    """What else it may read: shared libraries and data."""

    @property
    def entries(self) -> int:
        """How many files and folders a container may hold: one for each block of `disk`, and a few more."""
        return self.disk // 4096 + 16

    @property
    def work(self) -> str:
        return f"{self.folder}/work"

    @property
    def scratch(self) -> str:
        return f"{self.folder}/scratch"

    @property
    def library(self) -> str:
        return f"{self.folder}/library"


class Message(IntEnum):
    SETTINGS = 1  # Once, first: `Settings` as JSON.
    START = 2  # Answered by STARTED, or by FAILED with the reason.
    STARTED = 3
    FAILED = 4
    INTERRUPT = 5
    STOP = 6  # Answered by STOPPED, with the name of a cause and, after a space, its detail.
    STOPPED = 7
    ECHO = 8  # Answered by itself, once all before it is done.


class Channel:
    """Messages over any byte stream. Many threads may send, and one receives."""

    def __init__(self, read: Callable[[int], bytes], write_all: Callable[[bytes], object]) -> None:
        self._read = read
        self._write_all = write_all
        self._sending = threading.Lock()

    def send(self, message: Message, payload: bytes = b"") -> None:
        with self._sending:
            self._write_all(_HEADER.pack(message, len(payload)) + payload)

    def receive(self) -> tuple[Message, bytes]:
        """Raises `EOFError` when the link has closed, and `ValueError` for what is no message."""
        number, size = _HEADER.unpack(read_exactly(self._read, _HEADER.size))
        if size > MAX_PAYLOAD:
            raise ValueError(f"a control message of {size} bytes")
        return Message(number), read_exactly(self._read, size)


class SocketChannel(Channel):
    """A channel over a unix socket. It also carries each worker's socket to the host."""

    def __init__(self, link: socket.socket) -> None:
        super().__init__(self._read_with_descriptor, link.sendall)
        self._link = link
        self._handed: int | None = None

    def hand_over(self, worker: socket.socket) -> None:
        """Send STARTED, with the socket."""
        with self._sending:
            socket.send_fds(self._link, [_HEADER.pack(Message.STARTED, 0)], [worker.fileno()])

    def take(self) -> socket.socket:
        """The socket that came with STARTED. Raises `OSError` or `ValueError` if none did."""
        if self._handed is None:
            raise ValueError("no socket came with the message")
        worker = socket.socket(fileno=self._handed)
        self._handed = None
        return worker

    def discard(self) -> None:
        """Close a descriptor that came and wasn't taken."""
        if self._handed is not None:
            os.close(self._handed)
            self._handed = None

    def _read_with_descriptor(self, size: int) -> bytes:
        data, descriptors, _, _ = socket.recv_fds(self._link, size, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            self.discard()
            self._handed = descriptor
        return data


def read_exactly(read: Callable[[int], bytes], size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (piece := read(size - len(data))):
            raise EOFError
        data += piece
    return bytes(data)


def start_thread(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True, name="toolscript-link")
    thread.start()
    return thread
