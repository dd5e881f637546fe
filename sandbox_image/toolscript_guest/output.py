"""What programs print. It goes to files, so that it survives a crash and never shares the link."""

import io
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

SENT_BYTES = 512 * 1024
"""The host gets this much from each end of a stream."""

_KEPT_FILES = 3
_ECHOED_IN_FULL = 1000


class Stream:
    """`sys.stdout` or `sys.stderr`, with its descriptor, for libraries that write there themselves."""

    def __init__(self, name: str, descriptor: int) -> None:
        self.echo: Callable[[str], None] | None = None
        self.file_limit = 64 * 1024 * 1024
        self._name = name
        self._descriptor = descriptor
        self._path = os.path.join(tempfile.gettempdir(), f".{name}")
        self._kept: deque[str] = deque()
        self._file = self._open()
        self._text: io.TextIOWrapper | None = None
        self._reset()

    def begin(self) -> None:
        """Undo whatever an earlier program did to the stream."""
        os.ftruncate(self._file, 0)
        self._reset()
        os.dup2(self._file, self._descriptor)
        if self._text is None or not _is_usable(self._text):
            raw = _Raw(self.write, self._descriptor, self._name)
            self._text = io.TextIOWrapper(raw, "utf-8", "backslashreplace", "\n", line_buffering=True)
            vars(self._text)["mode"] = "w"
        setattr(sys, self._name, self._text)
        setattr(sys, f"__{self._name}__", self._text)

    def write(self, data: bytes) -> None:
        if self.echo is not None and self._is_time_to_echo():
            self.echo(data[:2000].decode(errors="replace"))
        if not self._overflow:
            try:
                count = os.write(self._file, data[: max(self.file_limit - self._written, 0)])
            except OSError:  # the disk is full, and the program may be about to say so
                count = 0
            self._written += count
            data = data[count:]
        if data:
            self._overflow += len(data)
            self._tail += data[-SENT_BYTES:]
            if len(self._tail) > 2 * SENT_BYTES:
                del self._tail[:-SENT_BYTES]

    def collect(self, keep_over: int) -> list[Any]:
        """Head, tail, total size and, past `keep_over` bytes, the path of a file with the rest."""
        for text in (self._text, getattr(sys, self._name, None)):  # the program may have wrapped ours
            with suppress(Exception):
                text.flush()  # type: ignore[union-attr]
        size = os.fstat(self._file).st_size
        total = size + self._overflow
        if not total:
            return [b"", b"", 0, None]
        head = os.pread(self._file, SENT_BYTES, 0)
        tail = os.pread(self._file, SENT_BYTES, max(len(head), size - SENT_BYTES)) + self._tail
        return [head, bytes(tail[-SENT_BYTES:]), total, self._keep() if size > keep_over else None]

    def _keep(self) -> str | None:
        try:
            descriptor, path = tempfile.mkstemp(".txt", f"{self._name}-")
            os.close(descriptor)
            os.replace(self._path, path)
            self._file, old = self._open(), self._file
        except OSError:
            return None
        os.close(old)
        self._kept.append(path)
        if len(self._kept) > _KEPT_FILES:
            with suppress(OSError):
                os.unlink(self._kept.popleft())
        return path

    def _open(self) -> int:
        return os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)

    def _reset(self) -> None:
        self._written = self._overflow = self._echoed = 0
        self._echoed_at = 0.0
        self._tail = bytearray()

    def _is_time_to_echo(self) -> bool:
        self._echoed += 1
        if self._echoed > _ECHOED_IN_FULL and time.monotonic() - self._echoed_at < 0.2:
            return False
        self._echoed_at = time.monotonic()
        return True


class _Raw(io.RawIOBase):
    def __init__(self, write: Callable[[bytes], None], descriptor: int, name: str) -> None:
        self.name = f"<{name}>"
        self._write = write
        self._descriptor = descriptor

    def close(self) -> None:
        """A wrapper that a program made closes this when it is collected, and later programs need it."""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        self._write(bytes(data))
        return len(data)


def _is_usable(text: io.TextIOWrapper) -> bool:
    try:
        return not text.closed
    except ValueError:  # detached
        return False
