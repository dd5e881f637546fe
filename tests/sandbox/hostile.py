"""A backend whose first worker answers a program with bytes of the test's choosing."""

import socket
import threading
from contextlib import suppress

import msgpack

from toolscript.backends import Exit
from toolscript_guest.wire import frames


def framed(*messages):
    return frames.frame([msgpack.packb(message, unicode_errors="surrogatepass") for message in messages])


class Hostile:
    name = "hostile"

    def __init__(self):
        self.payload = b""

    def importable(self, packages):
        return []

    def start(self, limits, packages, emit):
        return self

    def start_worker(self):
        ours, theirs = socket.socketpair()
        threading.Thread(target=self._serve, args=[ours], daemon=True).start()
        return theirs

    def interrupt(self):
        pass

    def wait_for_interrupts(self):
        pass

    def stop_worker(self):
        return Exit("stopped", "")

    def close(self):
        pass

    def _serve(self, sock):
        reader = frames.FrameReader()
        with sock, suppress(OSError):
            while data := sock.recv(65536):
                for body in reader.feed(memoryview(data)):
                    for message in msgpack.unpackb(body, strict_map_key=False):
                        if message[0] == frames.ORDER:
                            self._answer(sock, message[1])

    def _answer(self, sock, order):
        if order != "run":
            sock.sendall(framed([frames.ANSWER, b"stolen" if order == "read_file" else {}, None]))
        elif isinstance(self.payload, list):
            sock.sendall(framed(*self.payload))
        elif callable(self.payload):
            self.payload(sock)
        else:
            sock.sendall(self.payload)
            sock.shutdown(socket.SHUT_WR)
