"""Answers the system calls that neither Landlock nor a filter can judge. See seccomp_unotify(2).

A thread may start while there is room for it. A file's mode and times may change if it is the worker's
own; `shutil.copy` and XlsxWriter need that. Under the first version of Landlock, a file may be moved if both
folders are the worker's own. The broker makes such a change itself, on a file or folder that it holds open, so
the worker gains nothing by swapping a path after the check.
"""

import errno
import fcntl
import os
import select
import stat
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from ctypes import c_int

from toolscript_guest.lock.syscalls import call, machine, syscall

_RECEIVE, _ANSWER = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_CONTINUE = 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_PATH_MAX, _TWO_TIMES = 4096, 32
_NOREPLACE_OR_EXCHANGE = 0b11


class Broker:
    """Serves the worker `pid`, whose own files are under `writable`, on the seccomp descriptor `listener`."""

    def __init__(self, listener: int, pid: int, writable: Sequence[str], threads: int) -> None:
        self._listener = listener
        self._process = f"/proc/{pid}"
        self._writable = tuple(f"{folder}/" for folder in writable)
        self._threads = threads
        self._names = {number: name for name, number in machine()[1].items()}
        self._ended = syscall("pidfd_open", pid, 0)  # conda's Python has no `os.pidfd_open`

    def serve(self) -> None:
        """Return when the worker has ended. Once the listener is closed, all brokered calls fail."""
        try:
            while self._ended not in select.select([self._listener, self._ended], [], [])[0]:
                with suppress(FileNotFoundError):  # A signal has taken the caller out of its call.
                    self._answer_one()
        finally:
            os.close(self._listener)
            os.close(self._ended)

    def _answer_one(self) -> None:
        request = fcntl.ioctl(self._listener, _RECEIVE, bytes(_REQUEST.size))
        identity, _, _, number, _, _, *arguments = _REQUEST.unpack(request)
        failure = flags = 0
        try:
            flags = self._perform(self._names[number], arguments)
        except OSError as error:
            failure = error.errno or errno.EPERM
        except OverflowError:
            failure = errno.EFAULT
        fcntl.ioctl(self._listener, _ANSWER, _RESPONSE.pack(identity, 0, -failure, flags))

    def _perform(self, name: str, arguments: list[int]) -> int:
        first, second, third, fourth, fifth = arguments[:5]
        match name:
            case "clone":
                if len(os.listdir(f"{self._process}/task")) >= self._threads:
                    raise OSError(errno.EAGAIN, "too many threads")
                return _CONTINUE
            case "chmod":
                self._change_mode(self._open(_AT_FDCWD, first), mode=second)
            case "fchmod":
                self._change_mode(self._open(first, 0), mode=second)
            case "fchmodat":
                self._change_mode(self._open(first, second), mode=third)
            case "utimensat":
                times = self._read(third, _TWO_TIMES).ljust(_TWO_TIMES, b"\0") if third else None
                self._change_times(self._open(first, second, follow=not fourth & _AT_SYMLINK_NOFOLLOW), times)
            case "rename":
                self._move((_AT_FDCWD, first), (_AT_FDCWD, second), flags=0)
            case "renameat" | "renameat2":
                self._move((first, second), (third, fourth), flags=c_int(fifth).value * (name == "renameat2"))
        return 0

    def _open(self, folder: int, path_address: int, *, follow: bool = True) -> int:
        """Find a file as the worker would, and hold it if it is one of the worker's own."""
        return self._hold(self._path(folder, path_address), follow=follow or not path_address)

    def _path(self, folder: int, path_address: int) -> bytes:
        folder = c_int(folder).value
        start = os.fsencode(f"{self._process}/cwd" if folder == _AT_FDCWD else f"{self._process}/fd/{folder}")
        if not path_address:
            return start
        return os.path.join(start, self._read(path_address, _PATH_MAX).partition(b"\0")[0])

    def _hold(self, path: bytes, *, follow: bool = True) -> int:
        target = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        try:
            if not f"{os.readlink(f'/proc/self/fd/{target}')}/".startswith(self._writable):
                raise OSError(errno.EPERM, "not the worker's file")
        except OSError:
            os.close(target)
            raise
        return target

    def _read(self, address: int, size: int) -> bytes:
        with open(f"{self._process}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)

    def _move(self, *ends: tuple[int, int], flags: int) -> None:
        """Each of the two `ends` is a folder's descriptor and the address of a path."""
        if flags & ~_NOREPLACE_OR_EXCHANGE:
            raise OSError(errno.EINVAL, "not a plain move")
        arguments: list[int | bytes] = []
        with ExitStack() as held:
            for end in ends:
                parent, name = os.path.split(self._path(*end).rstrip(b"/"))
                held.callback(os.close, folder := self._hold(parent))
                arguments += [folder, name]
            syscall("renameat2", *arguments, flags)

    def _change_mode(self, target: int, mode: int) -> None:
        try:
            # The supervisor must be able to measure every folder.
            kept = 0o500 if stat.S_ISDIR(os.fstat(target).st_mode) else 0
            os.chmod(f"/proc/self/fd/{target}", mode & 0o777 | kept)
        finally:
            os.close(target)

    def _change_times(self, target: int, times: bytes | None) -> None:
        try:
            call("utimensat", _AT_FDCWD, f"/proc/self/fd/{target}".encode(), times, 0)
        finally:
            os.close(target)
