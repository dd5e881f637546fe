"""The standard streams of a process in a container, which the engine sends as frames on one connection."""

import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from toolscript.backends.docker.engine import Api, faults
from toolscript.backends.forks import keep_from_forks, no_fork
from toolscript_guest.supervisor.channel import start_thread

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_KEPT_ERRORS = 2000
_PIECE = 1 << 18


class Attachment(socket.socket):
    """A socket that writes to stdin. Receiving gives stdout, and the end of stderr is kept in `errors`.

    `connect` makes the client's request, and returns its stream.
    """

    def __init__(self, api: Api, connect: Callable[[], Any]) -> None:
        with no_fork:
            super().__init__(fileno=_as_socket(api, connect()).detach())
            keep_from_forks(self).setblocking(True)
        self.errors = self._header = b""
        self._source = self._left = 0

    def recv_into(self, space: Any, size: int = 0, flags: int = 0) -> int:
        while count := super().recv_into(space, size, flags):
            if output := self._output_in(bytes(space[:count])):
                space[: len(output)] = output
                return len(output)
            if not self.getblocking():
                raise BlockingIOError
        return 0

    def recv(self, size: int, flags: int = 0) -> bytes:
        if flags & socket.MSG_PEEK:  # It shows only whether the stream has ended.
            return super().recv(size, flags)
        space = bytearray(size)
        return bytes(space[: self.recv_into(space)])

    def _output_in(self, data: bytes) -> bytes:
        """A read may end anywhere in a frame."""
        data, at, pieces = self._header + data, 0, []
        while len(data) - at >= (1 if self._left else _HEADER.size):
            if not self._left:
                self._source, self._left = _HEADER.unpack_from(data, at)
                at += _HEADER.size
            piece = data[at : at + self._left]
            at += len(piece)
            self._left -= len(piece)
            if self._source == _STDOUT:
                pieces.append(piece)
            else:
                self.errors = (self.errors + piece)[-_KEPT_ERRORS:]
        self._header = data[at:]
        return b"".join(pieces)


def _as_socket(api: Api, stream: Any) -> socket.socket:
    """An event loop can't wait on TLS, SSH or a named pipe, so threads carry those to a socket."""
    connection = getattr(
        stream, "_sock", stream
    )  # Over a plain socket, the client gives a read-only wrapper.
    if type(connection) is socket.socket:
        plain = connection.dup()
        _close(stream, connection)
        return plain
    connection.settimeout(None)
    near, far = socket.socketpair()
    if sys.platform == "win32":  # The pair is TCP there, which would hold small messages back.
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    is_pipe = api.base_url == "http+docker://localnpipe"
    remote = _NamedPipe(connection) if is_pipe else keep_from_forks(connection)
    keep_from_forks(far).setblocking(True)

    def carry_both_ways() -> None:
        with far:
            sending = start_thread(_carry, far, remote)
            _carry(remote, far)
            sending.join()
        _close(stream, connection)

    start_thread(carry_both_ways)
    return near


def _carry(source: Any, target: Any) -> None:
    with suppress(OSError, ValueError):
        while data := source.recv(_PIECE):
            target.sendall(data)
    for end in (source, target):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _close(stream: Any, connection: Any) -> None:
    stream._response.close()
    stream.close()
    connection.close()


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
