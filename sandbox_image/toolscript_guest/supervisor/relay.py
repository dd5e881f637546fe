"""Carries one worker's bytes over a control link that can't carry its socket. Both ends run one."""

import socket
import threading
from contextlib import suppress
from queue import SimpleQueue

from toolscript_guest.supervisor.channel import Channel, Message, start_thread

_CHUNK = 256 << 10
_CREDIT = 512 << 10
_WINDOW = 4 * _CREDIT
_OVERHEAD = 128  # Charged for each message, so that the window also bounds a flood of tiny ones.
_DONT_WAIT = getattr(socket, "MSG_DONTWAIT", 0)  # Windows has none.


class Relay:
    """Joins a socket to a channel.

    A side sends only as far as the other has given credit. So whoever reads the channel never has to wait
    for the socket, and an interrupt or a stop gets past any amount of unread data.
    """

    def __init__(self, end: socket.socket, channel: Channel) -> None:
        self._end = end
        self._channel = channel
        self._arrived: SimpleQueue[tuple[bytes, int] | None] = SimpleQueue()
        self._queued = self._delivered = 0
        self._changed = threading.Condition()
        self._may_send = self._may_arrive = _WINDOW
        self._closed = False
        self._threads = [start_thread(self._send), start_thread(self._deliver)]

    def accept(self, message: Message, payload: bytes) -> None:
        """Take DATA or CREDIT without waiting. Raises `ValueError` if the other side ignores the window."""
        with self._changed:
            if message is Message.CREDIT:
                self._may_send += _CREDIT
                self._changed.notify()
                return
            if self._may_arrive <= 0:
                raise ValueError("data was sent without credit")
            cost = len(payload) + _OVERHEAD
            self._may_arrive -= cost
            rest = payload
            if _DONT_WAIT and payload and not (self._queued or self._closed):
                with suppress(OSError):  # Waking the other thread would take longer than a small call.
                    rest = payload[self._end.send(payload, _DONT_WAIT) :]
                if not rest and self._delivered + cost < _CREDIT:
                    self._delivered += cost
                    return
            self._queued += 1
        self._arrived.put((rest, cost) if payload else None)

    def close(self, timeout: float | None = None) -> bool:
        """Drop what is under way. True once nothing more of this worker's can reach the channel."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._arrived.put(None)
        with suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join(timeout)
        self._end.close()
        return not any(thread.is_alive() for thread in self._threads)

    def _send(self) -> None:
        with suppress(OSError):
            while data := self._read():
                self._channel.send(Message.DATA, data)
                with self._changed:
                    self._may_send -= len(data) + _OVERHEAD
                    self._changed.wait_for(lambda: self._may_send > 0 or self._closed)
            self._channel.send(Message.DATA)

    def _read(self) -> bytes:
        try:
            return b"" if self._closed else self._end.recv(_CHUNK)
        except ConnectionError:
            return b""

    def _deliver(self) -> None:
        with suppress(OSError):
            while arrived := self._arrived.get():
                data, cost = arrived
                if data:
                    self._end.sendall(data)
                with self._changed:
                    self._queued -= 1
                    credits, self._delivered = divmod(self._delivered + cost, _CREDIT)
                    self._may_arrive += credits * _CREDIT
                for _ in range(credits):
                    self._channel.send(Message.CREDIT)
            self._end.shutdown(socket.SHUT_WR)
