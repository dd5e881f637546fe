"""What a tool is inside a program: `await tool()`, `.map`, `.sync` and `.again`."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

from toolscript_guest.requests import AlreadyDone, Exchange, Request, ToolError
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import ENCODE_ERRORS, explain, table_rows

_CHUNKS_AHEAD = 4
_CHUNK_BYTES = frames.SHARED_FRAME // 2


class ToolFacts(NamedTuple):
    """`name` is the tool's name on the host, and `alias` its name in programs."""

    name: str
    alias: str
    writes: bool
    takes_paths: bool


class Stub:
    """An async function that runs on the host."""

    # So that `inspect.iscoroutinefunction` and `asyncio.iscoroutinefunction` say yes.
    async def _signature(*positional: Any, **keywords: Any) -> Any: ...

    __code__ = _signature.__code__
    __defaults__ = __kwdefaults__ = None

    def __init__(self, exchange: Exchange, tool: ToolFacts, again: bool = False) -> None:
        self.__name__ = self.__qualname__ = tool.alias
        self._exchange = exchange
        self._tool = tool
        self._name = tool.name
        self._call = _CallWithPaths if tool.takes_paths else _Call
        self._again = again

    def __call__(self, /, *positional: Any, **keywords: Any) -> Request:
        message = [frames.CALL, 0, self._name, list(positional), keywords, self._again]
        return self._call(self._exchange, self.__name__, message)

    def sync(self, /, *positional: Any, **keywords: Any) -> Any:
        """Call without `await`: for `df.apply`, sort keys and threads."""
        return self(*positional, **keywords).block()

    def map(self, rows: Any, return_exceptions: bool = False, *more: Any, **keywords: Any) -> Request:
        """One call for each dict or DataFrame row. The results come in the same order."""
        if more or keywords or not isinstance(return_exceptions, int | None):
            raise TypeError(f"{self.__name__}.map takes one list. Give each call's arguments as a dict.")
        listed = _as_rows(rows)
        message = [frames.MAP, 0, self._name, len(listed), bool(return_exceptions), self._again]
        return _Map(self._exchange, f"{self.__name__}.map", message, listed, self._tool)

    @property
    def again(self) -> "Stub":
        """The same tool, really run even if an equal write was already made."""
        return Stub(self._exchange, self._tool, again=True)

    def __deepcopy__(self, memo: object) -> "Stub":
        return self

    def __repr__(self) -> str:
        return f"<tool {self.__name__}>"


class _Call(Request):
    def queue(self) -> None:
        link = self.exchange.link
        data = encode_within(self.exchange, self.message)
        if isinstance(data, str):
            # The host is told even so: it counts the failure, and keeps the program's writes.
            data = link.thread.encode([*self.message[:3], [], data, False])
        link.outbox.append(data)


class _CallWithPaths(_Call):
    def queue(self) -> None:
        _name_own_files(self.exchange, self.message[3:5])
        super().queue()


class _Map(Request):
    """Rows travel in chunks, a few ahead of the results. A tool that writes gets them all, to validate."""

    def __init__(
        self, exchange: Exchange, name: str, message: list[Any], rows: list[Any], tool: ToolFacts
    ) -> None:
        super().__init__(exchange, name, message)
        self._rows = rows
        self._results: list[Any] = [None] * len(rows)
        self._ahead = len(rows) if tool.writes else frames.MOST_ROWS * _CHUNKS_AHEAD
        self._takes_paths = tool.takes_paths
        self._chunk = 16
        self._sent = 0
        self._answered = 0

    def queue(self) -> None:
        super().queue()
        self._queue_rows()

    def take_rows(self, numbers: list[int], values: list[Any], errors: dict[int, str]) -> None:
        results = self._results
        for number, value in zip(numbers, values, strict=True):
            results[number] = value
        with_values = set(numbers) if errors else set()
        for number, error in errors.items():
            results[number] = (
                AlreadyDone(error, results[number]) if number in with_values else ToolError(error)
            )
        self._answered += len(numbers) + len(errors.keys() - with_values)
        self._queue_rows()
        self.exchange.link.flush()

    def settle(self, value: Any, error: ToolError | None) -> None:
        super().settle(self._results, error)

    def _queue_rows(self) -> None:
        link = self.exchange.link
        while self._sent < len(self._rows) and self._sent - self._answered < self._ahead:
            rows = self._rows[self._sent : self._sent + self._chunk]
            data = encode_within(self.exchange, [frames.MORE, self.id, rows, {}])
            # A large row travels alone, so that the host never refuses it for its neighbours' weight.
            if len(rows) > 1 and (isinstance(data, str) or len(data) > frames.SHARED_FRAME):
                self._chunk = len(rows) // 2
                continue
            if isinstance(data, str):
                data = link.thread.encode([frames.MORE, self.id, [None], {0: data}])
            self._sent += len(rows)
            self._chunk = max(1, min(frames.MOST_ROWS, 4 * len(rows), len(rows) * _CHUNK_BYTES // len(data)))
            if self._takes_paths:
                _name_own_files(self.exchange, rows)
            link.outbox.append(data)


def _name_own_files(exchange: Exchange, arguments: Any) -> None:
    """Tell the host which arguments name files here. Its tool would open another file of that name, or none."""
    files = {}
    for name in _texts(arguments, depth=8):
        with suppress(OSError, ValueError):
            status = os.stat(name)
            # The host has folders such as "." and "/tmp" too, and the program means those.
            if os.path.isfile(name) or (os.path.relpath(name)[0] != "." and os.listdir(name)):
                files[PurePath(name).as_posix()] = [status.st_size, status.st_ctime_ns]
    exchange.link.outbox.append(exchange.link.thread.encode([frames.FILES, files]))


def _texts(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str | PurePath):
        yield str(value)
    elif depth:
        for item in _items(vars(value) if hasattr(value, "__dataclass_fields__") else value):
            yield from _texts(item, depth - 1)


def encode_within(exchange: Exchange, message: list[Any]) -> bytes | str:
    """The encoded message, or the reason why it can't be sent."""
    try:
        data = exchange.link.thread.encode(message)
    except ENCODE_ERRORS as error:
        waits = any(inspect.isawaitable(item) for part in message for item in _items(part))
        return explain(error) + (" An argument was not awaited." if waits else "")
    if len(data) > exchange.message_limit:
        return f"{len(data):,} bytes is over the limit of {exchange.message_limit:,} (message_mb). Send less."
    return data


def _items(part: Any) -> Iterable[Any]:
    return part.values() if isinstance(part, dict) else part if isinstance(part, list | tuple | set) else ()


def _as_rows(rows: Any) -> list[Any]:
    if hasattr(rows, "columns"):
        return table_rows(rows)
    if isinstance(rows, Mapping | str | bytes):
        raise ToolError(f".map takes a list of dicts or a DataFrame, not one {type(rows).__name__}.")
    return list(rows)
