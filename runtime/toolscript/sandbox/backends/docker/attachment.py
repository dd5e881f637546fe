"""A container's attached stdio, with its output split back into stdout and stderr."""

import socket
import struct
from contextlib import suppress
from typing import Any

from toolscript_guest.supervisor.control import read_exactly

_HEADER = struct.Struct(">B3xI")
_STDOUT = 1
_LAST_WORDS = 2000


class Attachment:
    """Made before the container starts, so that nothing it says is missed."""

    def __init__(self, api: Any, container: str) -> None:
        self._wrapper = api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        # Over a unix socket or plain TCP, docker returns a read-only file around the socket.
        self.socket = getattr(self._wrapper, "_sock", self._wrapper)
        self.socket.settimeout(None)
        self._stderr = b""
        self._stream = self._left = 0

    def read(self, size: int) -> bytes:
        """Some of stdout. Raises `EOFError` when the container has ended."""
        while True:
            while not self._left:
                self._stream, self._left = _HEADER.unpack(read_exactly(self.socket.recv, _HEADER.size))
            if not (
                data := self.socket.recv(min(self._left, size if self._stream == _STDOUT else _LAST_WORDS))
            ):
                raise EOFError
            self._left -= len(data)
            if self._stream == _STDOUT:
                return bytes(data)
            self._stderr = (self._stderr + data)[-_LAST_WORDS:]

    def hang_up(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> str:
        """Returns the end of stderr."""
        with suppress(EOFError, OSError):
            self.socket.settimeout(1)
            self.read(1)
        with suppress(OSError):
            self._wrapper._response.close()
            self._wrapper.close()
            self.socket.close()
        return self._stderr.decode(errors="replace")
