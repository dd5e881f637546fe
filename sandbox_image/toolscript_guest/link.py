"""The guest's end of the link. There is no reader thread: whoever waits for an answer reads."""

import os
import select
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn

from toolscript_guest.wire import frames
from toolscript_guest.wire.polling import Poller
from toolscript_guest.wire.recovery import decode_each
from toolscript_guest.wire.values import WireValueError, decode, make_encoder

_OUT_OF_MEMORY = frames.frame([make_encoder()([frames.ANSWER, None, MemoryError.__name__])])


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.encode = make_encoder()


class Link:
    """Any thread may send or read. `receive` gets each message, in order, on the thread that read it.

    `reading` and `writing` are descriptors: two pipes, or one socket twice.
    """

    def __init__(self, reading: int, writing: int, receive: Callable[[list[Any]], None]) -> None:
        os.set_blocking(reading, False)
        os.set_blocking(writing, False)
        self.descriptor = reading
        self._writing = writing
        self.thread = _PerThread()
        self.outbox: deque[bytes] = deque()
        self._receive = receive
        self._inbox: deque[list[Any]] = deque()
        self._frames = frames.FrameReader()
        self._space = memoryview(bytearray(256 * 1024))
        self._reading = threading.RLock()
        self._sending = threading.Lock()
        # Pipes lead to an engine, whose processes do better if the spin backs off.
        self._poller = Poller(reading, yields=reading == writing)
        self._either_way = select.poll()
        for descriptor in (reading, writing):
            self._either_way.register(descriptor, select.POLLIN | select.POLLOUT)

    def send(self, *message: Any) -> None:
        self.outbox.append(self.thread.encode(list(message)))
        self.flush()

    def flush(self) -> None:
        """Whoever is sending already takes the rest: a reader that waited for it could keep it from ending."""
        while self.outbox and self._sending.acquire(blocking=False):
            try:
                while self.outbox:
                    self._write(frames.frame(self._next_messages()))
            except MemoryError:
                self._give_up()
            finally:
                self._sending.release()

    def read(self, timeout: float = 0, until: Callable[[], object] | None = None) -> bool:
        """Hand out what has come, waiting up to `timeout` seconds. False if another thread is reading."""
        if not self._reading.acquire(blocking=False):
            return False
        try:
            if (until and until()) or (timeout and not self._poller.wait(timeout)):
                return True
            try:
                count = os.readv(self.descriptor, (self._space,))
            except BlockingIOError:
                return True
            except OSError:
                count = 0
            if not count:
                os._exit(0)  # the host has gone, and no code of the program should outlive it
            inbox = self._inbox
            for body in self._frames.feed(self._space[:count]):
                try:
                    inbox.extend(decode(body))
                except WireValueError:
                    inbox.extend(decode_each(body, decode))
            while inbox:
                self._receive(inbox.popleft())
            return True
        except MemoryError:
            self._give_up()
        finally:
            self._reading.release()

    def _give_up(self) -> NoReturn:
        """A message was lost for lack of memory, so whoever waits for it would wait for ever."""
        try:
            os.write(self._writing, _OUT_OF_MEMORY)
        finally:
            os._exit(1)

    def _next_messages(self) -> list[bytes]:
        outbox = self.outbox
        messages = [outbox.popleft()]
        size = len(messages[0])
        while outbox and (size := size + len(outbox[0])) < frames.SHARED_FRAME - 16:
            messages.append(outbox.popleft())
        return messages

    def _write(self, data: bytes | memoryview) -> None:
        while True:
            try:
                sent = os.write(self._writing, data)
            except BlockingIOError:
                # The host may be waiting for us to take its results before it takes more calls.
                self._either_way.poll(50)
                self.read()
                continue
            if sent == len(data):
                return
            data = memoryview(data)[sent:]
