"""A worker's channel to the driver.

Messages travel in order, as the items of the Ray task's stream. A driver can't be called, so its answers come
back through one actor.
"""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import ray
from ray.exceptions import RayError

from toolscript.batch.ray.pickling import Classes, dump_for_driver
from toolscript.errors import WorkerLost

STOP = -1
# Wait for a mailbox that Ray is restarting, or every task that begins meanwhile would fail.
PATIENTLY = {"max_task_retries": -1}


@dataclass(frozen=True, slots=True)
class Message:
    """A call of a method of the driver's `Service`. One with a `number` waits for an answer."""

    method: str
    arguments: tuple[Any, ...]
    number: int | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    value: Any = None
    error: Exception | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class Mailbox:
    """The actor. It holds each answer until its worker takes it, and nothing else."""

    def __init__(self) -> None:
        self._answers: dict[str, defaultdict[int, asyncio.Future[bytes | None]]] = {}

    async def open(self, channel: str) -> None:
        self._answers[channel] = defaultdict(asyncio.Future)

    async def put(self, channel: str, number: int, answer: bytes) -> None:
        if channel in self._answers and not (waiting := self._answers[channel][number]).done():
            waiting.set_result(answer)

    async def take(self, channel: str, number: int) -> bytes | None:
        """None once the channel is closed."""
        if (answers := self._answers.get(channel)) is None:
            return None
        answer = await answers[number]
        del answers[number]
        return answer

    async def close(self, channel: str) -> None:
        for answer in self._answers.pop(channel, {}).values():
            if not answer.done():
                answer.set_result(None)


class Channel:
    """For any thread of a worker."""

    def __init__(self, mailbox: Any, name: str, classes: Classes) -> None:
        self._classes = classes
        self._mailbox = mailbox
        self._name = name
        self._numbers = itertools.count()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()

    def tell(self, method: str, *arguments: Any) -> None:
        self._outbox.put(dump_for_driver(Message(method, arguments), self._classes))

    def ask(self, method: str, *arguments: Any) -> Any:
        """Block until the driver has answered. Raises what its method raised."""
        return _opened(ray.get(self._send(method, arguments)))

    async def aask(self, method: str, *arguments: Any) -> Any:
        """Cancelling this cancels the driver's method too."""
        number = next(self._numbers)
        try:
            return _opened(await self._send(method, arguments, number))
        except asyncio.CancelledError:
            self.tell("withdraw", number)
            raise

    async def wait_for_stop(self) -> None:
        with suppress(RayError):
            await self._mailbox.take.remote(self._name, STOP)

    def close(self) -> None:
        self._outbox.put(None)

    def stream(self) -> Iterator[list[bytes]]:
        """The messages until `close`. Those that wait together travel together."""
        while True:
            waiting = [self._outbox.get(), *(self._outbox.get() for _ in range(self._outbox.qsize()))]
            yield [message for message in waiting if message is not None]
            if None in waiting:
                return

    def _send(self, method: str, arguments: tuple[Any, ...], number: int | None = None) -> Any:
        number = next(self._numbers) if number is None else number
        self._outbox.put(dump_for_driver(Message(method, arguments, number), self._classes))
        return self._mailbox.take.options(**PATIENTLY).remote(self._name, number)


def connection_lost() -> WorkerLost:
    return WorkerLost(
        "The task's worker lost touch with the driver. With a run_dir, the same call resumes it."
    )


def _opened(answer: bytes | None) -> Any:
    if answer is None:
        raise connection_lost()
    return ray.cloudpickle.loads(answer).unwrap()
