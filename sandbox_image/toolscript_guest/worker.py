"""The process that runs programs. It takes the host's orders one at a time, and answers each."""

import gc
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from toolscript_guest import library_defaults
from toolscript_guest.limit_check import limits_checked_after
from toolscript_guest.notes import collecting_notes, take_notes
from toolscript_guest.output import Stream
from toolscript_guest.private import scan_files
from toolscript_guest.requests import Exchange
from toolscript_guest.runner import Runner
from toolscript_guest.wire import frames
from toolscript_guest.workspace import Workspace

_IDLE_BEFORE_PRELOAD = 0.15
_SHARE_FOR_CALCULATING = 0.5


def serve(reading: int, writing: int) -> None:
    """Work for the host on these descriptors until it closes the link, which ends the process."""
    signal.signal(signal.SIGINT, lambda *_: None)
    library_defaults.install()
    gc.set_threshold(
        5000
    )  # Programs build many rows at once. Collecting less often saves a tenth of a `gather`.
    with collecting_notes():
        Worker(reading, writing).serve()


class Worker:
    """Its public methods, after `serve`, are the orders."""

    def __init__(self, reading: int, writing: int) -> None:
        self._orders: deque[list[Any]] = deque()
        self._exchange = Exchange(reading, writing, self._orders.append)
        self._runner = Runner(self._exchange)
        self._workspace = Workspace()
        self._streams = [Stream("stdout", 1), Stream("stderr", 2)]
        self._keep_over = 0
        self._policy = True
        self._timeout = 0.0
        self.write_file = self._workspace.write
        self.read_file = self._workspace.read
        self.list_files = self._workspace.listing
        self.set_literals = self._runner.set_literals
        self.set_tools = self._runner.namespace.set_tools
        sys.argv = ["program"]
        sys.path.append(self._workspace.folder)
        sys.dont_write_bytecode = True

    def serve(self) -> None:
        link, orders = self._exchange.link, self._orders
        while True:
            while not orders:
                link.read(60, orders.__len__)
            kind, *order = orders.popleft()
            if kind == frames.PRELOAD:
                link.read(_IDLE_BEFORE_PRELOAD, orders.__len__)
                if not orders:
                    self.preload()
                continue
            try:
                link.send(frames.ANSWER, getattr(self, order[0])(*order[1]), None)
            except Exception as error:
                link.send(frames.ANSWER, None, f"{type(error).__name__}: {error}")

    def configure(
        self, message_limit: int, output_limit: int, keep_over: int, policy: bool, timeout: float
    ) -> None:
        self._timeout = timeout
        self._exchange.message_limit = message_limit
        self._keep_over = keep_over
        self._policy = policy
        for stream in self._streams:
            stream.file_limit = output_limit

    def preload(self) -> None:
        """Import pandas while the model is still thinking."""
        with suppress(Exception):
            from toolscript_guest.tables import read_table  # noqa: F401

            __import__("pandas")

    def profile(self, names: list[str]) -> str:
        from toolscript_guest.tables.profile import profile_files

        self._workspace.enter()
        try:
            return profile_files(names)
        finally:
            take_notes()

    def scan_files(self, files: list[str], names: list[str]) -> list[Any]:
        self._workspace.enter()
        try:
            return scan_files(files, names)
        finally:
            take_notes()

    def run(self, source: str, echo: bool) -> dict[str, Any]:
        self._workspace.enter()
        for stream in self._streams:
            stream.begin()
        self._streams[0].echo = self._echo if echo else None
        began = time.process_time()
        with limits_checked_after():
            value, error = self._runner.run(source, self._policy)
        self._streams[0].echo = None
        if self._runner.must_restart():
            return {"must_restart": True}
        # Calculating counts toward the program's time limit, and must end before the host would stop it.
        seconds_left = (self._timeout - (time.process_time() - began)) * _SHARE_FOR_CALCULATING
        return {
            **self.collect(seconds_left),
            "value": value,
            "error": error,
            "unawaited": self._exchange.unawaited,
        }

    def collect(self, seconds: float = 0) -> dict[str, Any]:
        """What the last program left, even if it was another worker's. `seconds` are for calculating workbooks."""
        stdout, stderr = (stream.collect(self._keep_over) for stream in self._streams)
        return {
            "stdout": stdout,
            "stderr": stderr,
            "files": self._workspace.outputs(seconds),
            "notes": take_notes(),
        }

    def _echo(self, text: str) -> None:
        if self._exchange.running:
            self._exchange.link.send(frames.PRINTED, text)
