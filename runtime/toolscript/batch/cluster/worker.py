"""The two functions that Ray runs on a worker."""

import asyncio
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from toolscript import events as ev
from toolscript.agent.result import Result
from toolscript.agent.runner import Assignment
from toolscript.batch.cluster.home import OUTPUTS
from toolscript.batch.cluster.kit import Kit, Permits, unpack_kit
from toolscript.batch.cluster.line import Line, lost_touch
from toolscript.batch.cluster.scratch import Scratch, open_scratch
from toolscript.batch.local import Local, with_pool
from toolscript.blocking import run_blocking
from toolscript.errors import ToolError, ToolscriptError
from toolscript.tools.catalog import Catalog
from toolscript.tools.tool import Tool

# The driver emits these itself: it reads the model's stream, and has the result with its own paths.
_NOT_SENT = (ev.TextDelta, ev.ProgramDelta, ev.TaskFinished)
_SAVE_POINTS = (ev.RequestStarted, ev.ProgramStarted, ev.ToolProgress, ev.ApprovalRequested)


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """One task. `line` is its name at the mailbox, and `output_type` a key of the kit's."""

    batch: str
    line: str
    text: str
    files: list[str]
    output_type: int
    is_durable: bool
    each_call: bool


def probe(batch: str, packed: bytes, needs_sandbox: bool) -> ToolscriptError | None:
    """Try what every task will need, and return what is wrong."""
    try:
        kit, _ = unpack_kit(batch, packed)
        Catalog(kit.tools)
        with with_pool(kit.options, needs_sandbox=needs_sandbox):
            return None
    except ToolscriptError as error:
        return error


def work(order: Order, packed: bytes, mailbox: Any) -> Iterator[list[bytes]]:
    """Run one task on a thread, and stream its messages. The last has its outcome."""
    kit, classes = unpack_kit(order.batch, packed)
    line = Line(mailbox, order.line, classes)

    def run() -> None:
        try:
            line.tell("end", _outcome(order, kit, line))
        except BaseException as error:
            line.tell("end", ToolscriptError(f"The task's outcome could not leave its worker: {error!r}"))
        finally:
            line.hang_up()

    threading.Thread(target=run, name="toolscript task", daemon=True).start()
    yield from line.stream()


def _outcome(order: Order, kit: Kit, line: Line) -> Result | Exception:
    try:
        line.ask("begin")
        with open_scratch(line) as scratch:
            return run_blocking(_Visit(order, kit, line, scratch).run())
    except ToolscriptError as error:
        return error
    except Exception as error:
        error.add_note(f"On a Ray worker:\n{traceback.format_exc()}")
        return error


class _Visit:
    """One task's stay on a worker. It is the task's listener, and what its dispatcher shares."""

    def __init__(self, order: Order, kit: Kit, line: Line, scratch: Scratch) -> None:
        self.each_call = order.each_call
        self._order = order
        self._kit = kit
        self._line = line
        self._scratch = scratch

    async def run(self) -> Result:
        order, scratch = self._order, self._scratch
        files = scratch.fetch_files(order.files)
        if order.is_durable:
            scratch.fetch_journal()
        assignment = Assignment(
            text=order.text,
            files=files,
            output_dir=scratch.folder / OUTPUTS,
            output_type=self._kit.output_types[order.output_type],
            run_dir=scratch.folder if order.is_durable else None,
        )
        here = Local(self._kit.tools_on(self._line), self._kit.options_on(self._line), self)
        running = asyncio.create_task(here.run(assignment, self))
        asyncio.create_task(self._line.wait_for_stop()).add_done_callback(lambda _: running.cancel())
        try:
            return await running
        except asyncio.CancelledError:
            raise lost_touch() from None
        finally:
            scratch.send_files()
            scratch.send_journal()

    def permits(self, tool: Tool) -> Permits:
        return Permits(self._line, tool.name)

    def secure_journal(self) -> None:
        try:
            self._scratch.send_journal(sync=True)
        except Exception as error:
            raise ToolError("Not run: the task's journal can't be written.") from error

    def __call__(self, event: ev.Event) -> None:
        if isinstance(event, ev.ProgramFinished):
            self._scratch.send_files()
        elif isinstance(event, _SAVE_POINTS):
            self._scratch.send_journal()
        if not isinstance(event, _NOT_SENT):
            self._line.tell("emit", event)
