"""A container's standard streams, which the engine sends as frames on one connection."""

import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from toolscript.backends.docker.engine import Api, faults
from toolscript.backends.forks import keep_from_forks, no_fork
from toolscript_guest.supervisor.channel import read_exactly

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_KEPT_ERRORS = 2000
_PIECE = 1 << 16


class Attachment:
    """`read` gives stdout, and `socket.sendall` writes to stdin. The end of stderr is kept in `errors`."""

    def __init__(self, api: Api, container: str) -> None:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        with no_fork:
            self._stream = api.attach_socket(container, streams)
            # Over a unix socket or plain TCP, the client gives a read-only wrapper.
            self._connection = getattr(self._stream, "_sock", self._stream)
            is_pipe = api.base_url == "http+docker://localnpipe"
            self.socket: Any = _NamedPipe(self._connection) if is_pipe else keep_from_forks(self._connection)
        self._connection.settimeout(None)
        self.errors = b""
        self._source = self._left = 0

    def read(self, size: int) -> bytes:
        while True:
            while not self._left:
                self._source, self._left = _HEADER.unpack(read_exactly(self.socket.recv, _HEADER.size))
            data: bytes = self.socket.recv(min(self._left, size if self._source == _STDOUT else _PIECE))
            self._left -= len(data)
            if self._source == _STDOUT or not data:
                return data
            self.errors = (self.errors + data)[-_KEPT_ERRORS:]

    def disconnect(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._stream._response.close()
        self._stream.close()
        self._connection.close()


class _NamedPipe:
    """The client's connection on Windows, made to read and fail as a socket does."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe

    def recv(self, size: int) -> bytes:
        # The pipe's own `recv` is not overlapped, so it may be woken by another thread's write.
        space = bytearray(size)
        with _as_connection_error():
            return bytes(space[: self._pipe.recv_into(space)])

    def sendall(self, data: bytes) -> None:
        with _as_connection_error():
            while data:
                data = data[self._pipe.send(data) :]

    def shutdown(self, how: int) -> None:
        with _as_connection_error():
            self._pipe.close()


@contextmanager
def _as_connection_error() -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (*faults(), RuntimeError)  # A closed pipe raises the last.
    try:
        yield
    except failures as error:
        raise ConnectionError(str(error)) from error
