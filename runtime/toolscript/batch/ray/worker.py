"""The two functions that Ray runs on a worker."""

import asyncio
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from toolscript import events as ev
from toolscript.agent.result import Result
from toolscript.agent.runner import TaskSpec
from toolscript.batch.local import LocalExecutor, with_pool
from toolscript.batch.ray.bundle import Bundle, unpack_bundle
from toolscript.batch.ray.channel import Channel, connection_lost
from toolscript.batch.ray.driver_files import OUTPUTS
from toolscript.batch.ray.limiter import RemoteLimiter
from toolscript.batch.ray.worker_files import WorkerFiles, open_worker_files
from toolscript.blocking import run_blocking
from toolscript.errors import ToolscriptError
from toolscript.tools.catalog import Catalog
from toolscript.tools.tool import Tool

# The driver emits these itself: it reads the model's stream, and has the result with its own paths.
_NOT_SENT = (ev.TextDelta, ev.ProgramDelta, ev.TaskFinished)
_SAVE_POINTS = (ev.RequestStarted, ev.ProgramStarted, ev.ToolProgress, ev.ApprovalRequested)


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """One task. `channel` is its name at the mailbox, and `output_type` a key of the bundle's."""

    batch: str
    channel: str
    text: str
    files: list[str]
    output_type: int
    is_durable: bool
    each_call: bool


def probe(batch: str, packed: bytes, needs_sandbox: bool) -> ToolscriptError | None:
    """Try what every task will need, and return what is wrong."""
    try:
        bundle, _ = unpack_bundle(batch, packed)
        Catalog(bundle.tools)
        with with_pool(bundle.options, needs_sandbox=needs_sandbox):
            return None
    except ToolscriptError as error:
        return error


def work(job: Job, packed: bytes, mailbox: Any) -> Iterator[list[bytes]]:
    """Run one task on a thread, and stream its messages. The last has its outcome."""
    bundle, classes = unpack_bundle(job.batch, packed)
    channel = Channel(mailbox, job.channel, classes)

    def run() -> None:
        try:
            channel.tell("end", _outcome(job, bundle, channel))
        except BaseException as error:
            channel.tell("end", ToolscriptError(f"The task's outcome could not leave its worker: {error!r}"))
        finally:
            channel.close()

    threading.Thread(target=run, name="toolscript task", daemon=True).start()
    yield from channel.stream()


def _outcome(job: Job, bundle: Bundle, channel: Channel) -> Result | Exception:
    try:
        channel.ask("begin")
        with open_worker_files(channel) as files:
            return run_blocking(_RemoteTask(job, bundle, channel, files).run())
    except ToolscriptError as error:
        return error
    except Exception as error:
        error.add_note(f"On a Ray worker:\n{traceback.format_exc()}")
        return error


class _RemoteTask:
    """One task on a worker. It is the task's listener, and stands for the batch to its dispatcher."""

    def __init__(self, job: Job, bundle: Bundle, channel: Channel, files: WorkerFiles) -> None:
        self.each_call = job.each_call
        self._job = job
        self._bundle = bundle
        self._channel = channel
        self._files = files

    async def run(self) -> Result:
        job, files = self._job, self._files
        inputs = files.fetch_files(job.files)
        if job.is_durable:
            files.fetch_journal()
        spec = TaskSpec(
            text=job.text,
            files=inputs,
            output_dir=files.folder / OUTPUTS,
            output_type=self._bundle.output_types[job.output_type],
            run_dir=files.folder if job.is_durable else None,
        )
        here = LocalExecutor(
            self._bundle.tools_on(self._channel), self._bundle.options_on(self._channel), self
        )
        running = asyncio.create_task(here.run(spec, self))
        asyncio.create_task(self._channel.wait_for_stop()).add_done_callback(lambda _: running.cancel())
        try:
            return await running
        except asyncio.CancelledError:
            raise connection_lost() from None
        finally:
            files.send_files()
            files.send_journal()

    def limiter(self, tool: Tool) -> RemoteLimiter:
        return RemoteLimiter(self._channel, tool)

    def secure_journal(self) -> None:
        self._files.send_journal(sync=True)

    def __call__(self, event: ev.Event) -> None:
        if isinstance(event, ev.ProgramFinished):
            self._files.send_files()
        elif isinstance(event, _SAVE_POINTS):
            self._files.send_journal()
        if not isinstance(event, _NOT_SENT):
            self._channel.tell("emit", event)
