"""The host's end of the link. It is tied to an event loop only while someone listens."""

import asyncio
import select
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from toolscript.blocking import in_thread
from toolscript.sandbox.intake import FrameMemory, Intake
from toolscript_guest.wire import frames
from toolscript_guest.wire.extensions import WireValueError
from toolscript_guest.wire.polling import Poller

Receive = Callable[[list[Any], FrameMemory], None]


class LinkBroken(Exception):
    """The worker has gone, or has said something that no honest worker says. An empty message means gone."""


class Link:
    """Frames to and from one worker."""

    def __init__(self, sock: socket.socket, message_limit: int) -> None:
        sock.setblocking(False)
        self.unsent_bytes = 0
        self.set_hooks()
        self._socket = sock
        self._closing = False
        self._watcher = Poller(sock.fileno()) if hasattr(select, "poll") else None
        self._intake = Intake(message_limit, lambda request: self._is_wanted(request))
        self._space = memoryview(bytearray(frames.SHARED_FRAME))
        self._unsent: deque[memoryview] = deque()
        self._listener: tuple[Receive, Callable[[LinkBroken], None]] | None = None
        self._stop_reading: Callable[[], object] | None = None
        self._stop_writing: Callable[[], object] | None = None

    def set_hooks(
        self,
        on_drained: Callable[[], None] = lambda: None,
        is_wanted: Callable[[list[Any]], bool] = lambda request: False,
    ) -> None:
        """`on_drained` hears when all is sent. `is_wanted` gets a large request's kind, id and tool before the rest."""
        self._on_drained, self._is_wanted = on_drained, is_wanted

    def listen(self, receive: Receive, broken: Callable[[LinkBroken], None]) -> None:
        """Hand each frame's messages, and their memory, to `receive`."""
        self._listener = (receive, broken)
        self.set_reading(True)
        self._write()

    def stop_listening(self) -> None:
        self._listener = None
        self.set_hooks()
        self.set_reading(False)
        self._set_writing(False)
        if self._closing:
            self._socket.close()

    def set_reading(self, reading: bool) -> None:
        if reading and self._stop_reading is None and self._listener is not None:
            self._stop_reading = _watch(self._socket, self._read, writing=False)
        elif not reading and self._stop_reading is not None:
            self._stop_reading()
            self._stop_reading = None

    def send(self, messages: list[bytes]) -> None:
        data = frames.frame(messages)
        self._unsent.append(memoryview(data))
        self.unsent_bytes += len(data)
        if self._stop_writing is None:
            self._write()

    def read_soon(self) -> bool:
        """Block for up to a millisecond, and read if anything comes."""
        if self._watcher is None or self._listener is None or not self._watcher.wait(0.001):
            return False
        self._read()
        return True

    def has_ended(self) -> bool:
        try:
            return not self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def close(self) -> None:
        """From any thread. A loop that is listening sees the link end, and closes the socket itself."""
        self._closing = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if self._listener is None:
            self._socket.close()

    def _read(self) -> None:
        try:
            count = self._socket.recv_into(self._space)
        except BlockingIOError:
            return
        except OSError:
            count = 0
        try:
            if not count:
                raise LinkBroken
            for messages, memory in self._intake.feed(self._space[:count]):
                if type(messages) is not list:
                    raise LinkBroken("a frame that is not a list of messages")
                if self._listener is not None:
                    self._listener[0](messages, memory)
        except LinkBroken as error:
            self._break(error)
        except WireValueError as error:
            self._break(LinkBroken(str(error).rstrip(".")))
        except Exception as error:
            self._break(LinkBroken(f"{type(error).__name__}: {str(error)[:200]}"))

    def _write(self) -> None:
        unsent = self._unsent
        while unsent:
            try:
                sent = self._socket.send(unsent[0])
            except BlockingIOError:
                self._set_writing(self._listener is not None)
                return
            except OSError:  # The worker has gone. The reader finds that, after its last words.
                sent = len(unsent[0])
            self.unsent_bytes -= sent
            if sent == len(unsent[0]):
                unsent.popleft()
            else:
                unsent[0] = unsent[0][sent:]
        if self._stop_writing is not None:
            self._set_writing(False)
            self._on_drained()

    def _set_writing(self, writing: bool) -> None:
        if writing and self._stop_writing is None:
            self._stop_writing = _watch(self._socket, self._write, writing=True)
        elif not writing and self._stop_writing is not None:
            self._stop_writing()
            self._stop_writing = None

    def _break(self, error: LinkBroken) -> None:
        listener = self._listener
        self.stop_listening()
        if listener is not None:
            listener[1](error)


def _watch(sock: socket.socket, ready: Callable[[], None], *, writing: bool) -> Callable[[], object]:
    """Call `ready` whenever the socket is. Returns the function that stops it."""
    loop, descriptor = asyncio.get_running_loop(), sock.fileno()
    add, remove = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)
    try:
        add(descriptor, ready)
    except NotImplementedError:  # the default loop on Windows

        async def poll() -> None:
            while True:
                await in_thread(select.select, [sock] * (not writing), [sock] * writing, [], 0.1)
                ready()

        return loop.create_task(poll()).cancel
    return lambda: remove(descriptor)
