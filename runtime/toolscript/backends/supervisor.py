"""The host's client of the supervisor in a sandbox. Nothing that it sends is trusted, or waited for long."""

import json
import math
import os
import re
import socket
import threading
from contextlib import suppress
from queue import Empty, Full, Queue, SimpleQueue
from typing import Protocol

from toolscript.backends.forks import keep_from_forks
from toolscript.backends.interface import Exit
from toolscript.errors import SandboxUnavailable
from toolscript.limits import Limits
from toolscript_guest.supervisor.channel import Channel, Message, Settings, SocketChannel, start_thread

_START_SECONDS = 120
_STOP_SECONDS = 15
_MAX_REASON = 1000
SEE_DOCTOR = "Run `toolscript doctor` for help."
LOST = Exit("crashed", "The sandbox stopped answering and was destroyed.")
# Linux's numbers, whatever the host is.
_SIGNALS = {"4": "SIGILL", "6": "SIGABRT", "7": "SIGBUS", "8": "SIGFPE", "9": "SIGKILL", "11": "SIGSEGV"}


class SupervisorHandle(Protocol):
    """A running supervisor process, and the channel to it."""

    channel: Channel

    def attach(self) -> socket.socket | None:
        """The link for the next worker, or None if the channel will bring it. Raises `OSError`."""

    def disconnect(self) -> None:
        """Shut the channel down, so that every read and write of it returns."""

    def destroy(self) -> str:
        """Remove the process and its files, and return the end of its stderr."""


def settings_for(limits: Limits, folder: str) -> Settings:
    memory, disk = int(limits.memory_mb * 2**20), int(limits.disk_mb * 2**20)
    return Settings(folder, memory, disk, math.ceil(limits.cpus), math.ceil(limits.threads))


class SupervisedEnvironment:
    """The `Environment` of both built-in backends: each method is a command to the supervisor."""

    def __init__(self, supervisor: SupervisorHandle, settings: Settings) -> None:
        self._owner = os.getpid()
        self._supervisor = supervisor
        self._channel = supervisor.channel
        self._settings = settings
        self._commands: SimpleQueue[tuple[Message, bytes] | None] = SimpleQueue()
        self._replies: Queue[str | socket.socket | None] = Queue(2)
        self._expected: tuple[Message, ...] = ()
        self._attached: socket.socket | None = None
        self._has_worker = False
        self._stderr: str | None = None
        self._asking = threading.Lock()
        self._closing = threading.Lock()
        self._commands.put((Message.SETTINGS, json.dumps(settings._asdict()).encode()))
        self._threads = [start_thread(self._write), start_thread(self._read)]

    def start_worker(self) -> socket.socket:
        if self._is_inherited:
            raise SandboxUnavailable("This sandbox belongs to the process that this one was forked from.")
        if self._has_worker:
            self.stop_worker()
        with self._asking:
            try:
                self._attached = self._supervisor.attach()
            except OSError as error:
                self.close()
                reply: str | socket.socket | None = self._stderr or str(error)
            else:
                reply = self._ask(Message.START, (Message.STARTED, Message.FAILED), _START_SECONDS)
            if isinstance(reply, socket.socket):
                self._has_worker = True
                return reply
            if self._attached:
                self._attached.close()
        reason = printable(reply or self._stderr or "its supervisor has gone")
        raise SandboxUnavailable(f"The sandbox could not start: {reason}. {SEE_DOCTOR}")

    def interrupt(self) -> None:
        self._commands.put((Message.INTERRUPT, b""))

    def wait_for_interrupts(self) -> None:
        if self._is_inherited:
            return
        with self._asking:
            self._ask(Message.ECHO, (Message.ECHO,), _STOP_SECONDS)

    def stop_worker(self) -> Exit:
        if self._is_inherited:
            return LOST
        with self._asking:
            reply = self._ask(Message.STOP, (Message.STOPPED,), _STOP_SECONDS)
            self._has_worker = False
        return explain_exit(reply, self._settings) if isinstance(reply, str) else LOST

    def close(self) -> None:
        if self._is_inherited:
            return
        with self._closing:
            if self._stderr is not None:
                return
            self._stderr = ""
            self._commands.put(None)
            self._supervisor.disconnect()
            for thread in self._threads:
                thread.join(_STOP_SECONDS)
            self._stderr = self._supervisor.destroy()

    @property
    def _is_inherited(self) -> bool:
        """Whether this is a forked child's copy, which must leave the parent's sandbox alone."""
        return os.getpid() != self._owner

    def _ask(
        self, command: Message, replies: tuple[Message, ...], seconds: float
    ) -> str | socket.socket | None:
        """Send a command and return the reply. Without one in time, close the environment and return None."""
        reply = None
        try:
            if self._stderr is None:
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
        self._supervisor.disconnect()
        if isinstance(self._channel, SocketChannel):
            self._channel.discard()
        with suppress(Full):
            self._replies.put_nowait(None)

    def _take(self, message: Message, payload: bytes) -> None:
        if message not in self._expected:
            raise ValueError(f"{message.name} was not asked for")
        self._expected = ()
        if message is Message.STARTED:
            self._replies.put_nowait(self._worker_socket())
        else:
            self._replies.put_nowait(payload[:_MAX_REASON].decode(errors="replace"))

    def _worker_socket(self) -> socket.socket:
        worker = (
            keep_from_forks(self._channel.take())
            if isinstance(self._channel, SocketChannel)
            else self._attached
        )
        assert worker is not None
        worker.setblocking(True)
        return worker


def printable(text: str) -> str:
    """The end of untrusted text, as one line with no control codes."""
    return "".join(c if c.isprintable() else " " for c in text.strip()[-_MAX_REASON:]).rstrip(".")


def explain_exit(cause: str, settings: Settings) -> Exit:
    """The text for the model about a worker's end. The supervisor's `cause` only selects it."""
    if cause == "stopped":
        return Exit("stopped", "The program was stopped.")
    if cause == "memory":
        return Exit(
            "memory",
            f"The program went over the memory limit of {settings.memory >> 20} MB and was killed. "
            "Work in smaller pieces, or load fewer columns.",
        )
    if cause == "disk":
        return Exit(
            "limit",
            f"The program went over the disk limit of {settings.disk >> 20} MB and was killed. "
            "The newest files were removed until the rest fit. Write less, or delete files as you go.",
        )
    if found := re.fullmatch(r"signal ([0-9]{1,2})", cause):
        return Exit("crashed", f"The interpreter was killed by {_SIGNALS.get(found[1], found[0])}.")
    if found := re.fullmatch(r"exit ([0-9]{1,3})", cause):
        return Exit("crashed", f"The interpreter exited with status {found[1]}.")
    return Exit("crashed", "The interpreter ended for no known reason.")
