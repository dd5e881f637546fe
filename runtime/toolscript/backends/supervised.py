"""The host's side of a supervisor, on any backend. Nothing that it sends is trusted or waited for long."""

import json
import math
import socket
import threading
from contextlib import suppress
from queue import Empty, Full, Queue, SimpleQueue
from typing import Protocol

from toolscript.backends.exits import LOST, explain_exit
from toolscript.backends.interface import Exit
from toolscript.errors import SandboxUnavailable
from toolscript.limits import Limits
from toolscript_guest.supervisor.control import Channel, Message, SocketChannel, start_thread
from toolscript_guest.supervisor.relay import Relay
from toolscript_guest.supervisor.settings import Settings

_START_SECONDS = 120
_STOP_SECONDS = 15
_MAX_REASON = 1000


class Supervisor(Protocol):
    """A running supervisor, as a backend hands it over."""

    channel: Channel

    def hang_up(self) -> None:
        """Shut the link, so that every read and write of the channel returns."""

    def destroy(self) -> str:
        """Remove all that is left, and return the supervisor's last words."""


def settings_for(limits: Limits, folder: str) -> Settings:
    memory, disk = int(limits.memory_mb * 2**20), int(limits.disk_mb * 2**20)
    return Settings(folder, memory, disk, math.ceil(limits.cpus), math.ceil(limits.threads))


class Supervised:
    """An `Enclosure`."""

    def __init__(self, supervisor: Supervisor, settings: Settings) -> None:
        self._supervisor = supervisor
        self._channel = supervisor.channel
        self._settings = settings
        self._commands: SimpleQueue[tuple[Message, bytes] | None] = SimpleQueue()
        self._replies: Queue[str | socket.socket | None] = Queue(2)
        self._expected: tuple[Message, ...] = ()
        self._relay: Relay | None = None
        self._has_worker = False
        self._last_words: str | None = None
        self._asking = threading.Lock()
        self._closing = threading.Lock()
        self._commands.put((Message.SETTINGS, json.dumps(settings._asdict()).encode()))
        self._threads = [start_thread(self._write), start_thread(self._read)]

    def start_worker(self) -> socket.socket:
        if self._has_worker:
            self.stop_worker()
        with self._asking:
            reply = self._ask(Message.START, (Message.STARTED, Message.FAILED), _START_SECONDS)
            if isinstance(reply, socket.socket):
                self._has_worker = True
                return reply
        reason = printable(reply or self._last_words or "its supervisor has gone")
        raise SandboxUnavailable(f"The sandbox could not start: {reason}. Run `toolscript doctor` for help.")

    def interrupt(self) -> None:
        self._commands.put((Message.INTERRUPT, b""))

    def wait_for_interrupts(self) -> None:
        with self._asking:
            self._ask(Message.ECHO, (Message.ECHO,), _STOP_SECONDS)

    def stop_worker(self) -> Exit:
        with self._asking:
            reply = self._ask(Message.STOP, (Message.STOPPED,), _STOP_SECONDS)
            self._has_worker = False
            relay, self._relay = self._relay, None
            if relay and not relay.close(_STOP_SECONDS):
                self.close()
        return explain_exit(reply, self._settings) if isinstance(reply, str) else LOST

    def close(self) -> None:
        with self._closing:
            if self._last_words is not None:
                return
            self._last_words = ""
            self._commands.put(None)
            self._supervisor.hang_up()
            for thread in self._threads:
                thread.join(_STOP_SECONDS)
            self._last_words = self._supervisor.destroy()

    def _ask(
        self, command: Message, replies: tuple[Message, ...], seconds: float
    ) -> str | socket.socket | None:
        """None if the supervisor didn't answer as it should, and was destroyed."""
        reply = None
        try:
            if self._last_words is None:
                self._expected = replies
                self._commands.put((command, b""))
                with suppress(Empty):
                    reply = self._replies.get(timeout=seconds)
            return reply
        finally:
            if reply is None:
                self.close()

    def _write(self) -> None:
        with suppress(OSError):
            while command := self._commands.get():
                self._channel.send(*command)

    def _read(self) -> None:
        with suppress(EOFError, OSError, ValueError, Full):
            while True:
                self._take(*self._channel.receive())
        self._supervisor.hang_up()
        if isinstance(self._channel, SocketChannel):
            self._channel.discard()
        if relay := self._relay:
            relay.close(_STOP_SECONDS)
        with suppress(Full):
            self._replies.put_nowait(None)

    def _take(self, message: Message, payload: bytes) -> None:
        if message in (Message.DATA, Message.CREDIT) and (relay := self._relay):
            relay.accept(message, payload)
            return
        if message not in self._expected:
            raise ValueError(f"{message.name} was not asked for")
        self._expected = ()
        if message is Message.STARTED:
            self._replies.put_nowait(self._worker_socket())
        else:
            self._replies.put_nowait(payload[:_MAX_REASON].decode(errors="replace"))

    def _worker_socket(self) -> socket.socket:
        if isinstance(self._channel, SocketChannel):
            worker = self._channel.take()
        else:
            worker, relayed = socket.socketpair()
            relayed.setblocking(True)
            self._relay = Relay(relayed, self._channel)
        worker.setblocking(True)
        return worker


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text.strip()[-_MAX_REASON:]).rstrip(".")
