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


class Relay:
    """Joins a socket to a channel.

    A side sends only as far as the other has given credit. So whoever reads the channel never has to wait
    for the socket, and an interrupt or a stop gets past any amount of unread data.
    """

    def __init__(self, end: socket.socket, channel: Channel) -> None:
        self._end = end
        self._channel = channel
        self._arrived: SimpleQueue[bytes] = SimpleQueue()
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
            self._may_arrive -= len(payload) + _OVERHEAD
        self._arrived.put(payload)

    def close(self, timeout: float | None = None) -> bool:
        """Drop what is under way. True once nothing more of this worker's can reach the channel."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._arrived.put(b"")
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
        delivered = 0
        with suppress(OSError):
            while data := self._arrived.get():
                self._end.sendall(data)
                delivered += len(data) + _OVERHEAD
                while delivered >= _CREDIT:
                    delivered -= _CREDIT
                    with self._changed:
                        self._may_arrive += _CREDIT
                    self._channel.send(Message.CREDIT)
            self._end.shutdown(socket.SHUT_WR)
