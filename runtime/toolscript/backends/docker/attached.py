"""A container's standard streams, which the engine sends as frames on one connection."""

import socket
import struct
from contextlib import suppress

from toolscript.backends.docker.engine import Api
from toolscript_guest.supervisor.control import read_exactly

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_KEPT_ERRORS = 2000
_PIECE = 1 << 16


class Attached:
    """Reads give stdout. The end of stderr is kept in `errors`."""

    def __init__(self, api: Api, container: str) -> None:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._stream = api.attach_socket(container, streams)
        # Over a unix socket or plain TCP, the client gives a read-only wrapper.
        self.socket = getattr(self._stream, "_sock", self._stream)
        self.socket.settimeout(None)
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

    def hang_up(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._stream._response.close()
        self._stream.close()
        self.socket.close()
