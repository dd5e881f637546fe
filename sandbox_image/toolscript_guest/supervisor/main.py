"""The supervisor's main loop: handle the host's commands until the channel closes, then clean up."""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from toolscript_guest.supervisor import streams
from toolscript_guest.supervisor.channel import Channel, Message, Settings, SocketChannel
from toolscript_guest.supervisor.isolation import Isolation
from toolscript_guest.supervisor.process import WorkerProcess


def supervise(link: str) -> NoReturn:
    """Serve the host at `link` until it disconnects, then exit the process."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(EOFError, ConnectionError):
        channel = _connect(link)
        isolation = _isolation_for(Settings(**json.loads(channel.receive()[1])))
        supervisor = Supervisor(channel, isolation)
        try:
            isolation.prepare()
            while True:
                supervisor.handle(channel.receive()[0])
        finally:
            supervisor.stop_worker()
            isolation.remove()
    os._exit(0)


class Supervisor:
    """Carries out the host's commands. It runs one worker at a time."""

    def __init__(self, channel: Channel, isolation: Isolation) -> None:
        self._channel = channel
        self._isolation = isolation
        self._worker: WorkerProcess | None = None

    def handle(self, message: Message) -> None:
        if message is Message.START:
            try:
                self._start_worker()
            except OSError as error:
                self._channel.send(Message.FAILED, str(error).encode(errors="replace"))
        elif message is Message.STOP:
            self._channel.send(Message.STOPPED, self.stop_worker().encode())
        elif message is Message.INTERRUPT and self._worker:
            self._worker.interrupt()
        elif message is Message.ECHO:
            self._channel.send(Message.ECHO)

    def stop_worker(self) -> str:
        worker, self._worker = self._worker, None
        return worker.stop() if worker else "stopped"

    def _start_worker(self) -> None:
        if isinstance(self._channel, SocketChannel):
            hosts, workers = socket.socketpair()
            with hosts:
                self._worker = WorkerProcess(self._isolation, (workers.detach(),) * 2)
                self._channel.hand_over(hosts)
        else:
            self._worker = WorkerProcess(self._isolation, streams.borrow())
            self._channel.send(Message.STARTED)


def _connect(link: str) -> Channel:
    if link == "stdio":
        return Channel(lambda size: os.read(0, size), _write_stdout)
    if link.isdigit():
        return SocketChannel(socket.socket(fileno=int(link)))
    host = socket.socket(socket.AF_UNIX)
    host.connect(link)
    return SocketChannel(host)


def _write_stdout(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _isolation_for(settings: Settings) -> Isolation:
    if settings.links is None:
        from toolscript_guest.supervisor.container import ContainerIsolation

        return ContainerIsolation(settings)
    from toolscript_guest.supervisor.local import LocalIsolation

    return LocalIsolation(settings)
