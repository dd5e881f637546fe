"""Handing a batch's tasks to Ray, and serving each until it ends."""

import asyncio
import os
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from toolscript.agent.api_errors import model_error
from toolscript.agent.result import Result
from toolscript.agent.runner import Assignment
from toolscript.batch.cluster.desk import Desk
from toolscript.batch.cluster.home import Home
from toolscript.batch.cluster.kit import pack_kit
from toolscript.batch.cluster.line import PATIENTLY, STOP, Answer, Mailbox, Message
from toolscript.batch.cluster.packing import Classes, load_from_worker
from toolscript.batch.cluster.worker import Order, probe, work
from toolscript.batch.plan import Executor, Plan
from toolscript.blocking import in_thread
from toolscript.dispatch.faults import describe
from toolscript.errors import ModelError, ToolError, UsageError, WorkerLost
from toolscript.events import Listener, TaskFinished
from toolscript.limits import Limits

# With no retries, Ray neither repeats a task whose worker died nor runs it again to rebuild a lost value.
_ONCE = {"max_retries": 0, "num_cpus": 1}
_STOP_SECONDS = 10
_WAITING_AT_THE_MAILBOX = 100_000


@contextmanager
def open_cluster(plan: Plan, tasks: list[Assignment]) -> Iterator[Executor]:
    """Blocks until one worker has loaded the tools and started a sandbox."""
    packed, classes = pack_kit(plan, tasks)
    with _connected(), closing(_Cluster(plan, packed, classes)) as cluster:
        cluster.probe()
        yield cluster


@contextmanager
def _connected() -> Iterator[None]:
    """Never starts a cluster: that opens ports, which is for the user to decide."""
    if ray.is_initialized():
        yield
        return
    try:
        ray.init(address=os.environ.get("RAY_ADDRESS", "auto"))
    except ConnectionError as error:
        raise UsageError(
            'executor="ray" found no cluster. Call ray.init() first, set RAY_ADDRESS, or run: ray start --head'
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


class _Cluster:
    def __init__(self, plan: Plan, packed: bytes, classes: Classes) -> None:
        self._classes = classes
        self._plan = plan
        self._batch = secrets.token_hex(8)
        self._packed = ray.put(packed)
        self._work = ray.remote(work).options(scheduling_strategy="SPREAD", **_ONCE)
        # Beside the driver, so that no other node's death takes it.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        settings = {
            "num_cpus": 0,
            "max_restarts": -1,
            "max_concurrency": _WAITING_AT_THE_MAILBOX,
        }
        self._mailbox = ray.remote(Mailbox).options(scheduling_strategy=here, **settings).remote()

    def probe(self) -> None:
        probing = (
            ray.remote(probe).options(**_ONCE).remote(self._batch, self._packed, self._plan.needs_sandbox)
        )
        try:
            fault = ray.get(probing)
        except RayError as error:
            raise UsageError(
                f"A Ray worker can't run toolscript. Install this version of it on every node. ({error})"
            ) from error
        if fault is not None:
            raise fault

    async def run(self, assignment: Assignment, on_event: Listener) -> Result:
        with closing(await in_thread(Home, assignment, self._plan.options.limits or Limits())) as home:
            order = Order(
                batch=self._batch,
                line=secrets.token_hex(8),
                text=assignment.text,
                files=await in_thread(home.listing),
                output_type=id(assignment.output_type),
                is_durable=home.journal is not None,
                each_call=getattr(on_event, "each_call", False),
            )
            with closing(Desk(self._plan, assignment, home, on_event)) as desk:
                try:
                    await self._see_through(order, desk)
                except RayTaskError as error:  # This node could not even load the task.
                    raise error.cause from None
                except RayError as error:
                    raise _lost(error, assignment) from error
                return self._conclude(assignment, desk, home, on_event)

    def close(self) -> None:
        ray.kill(self._mailbox)

    async def _see_through(self, order: Order, desk: Desk) -> None:
        await self._mailbox.open.options(**PATIENTLY).remote(order.line)
        stream = self._work.remote(order, self._packed, self._mailbox)
        serving = asyncio.create_task(self._serve(stream, order.line, desk))
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            if desk.has_begun:  # Let it record how its last writes ended.
                self._mailbox.put.remote(order.line, STOP, b"")
                await asyncio.wait([serving], timeout=_STOP_SECONDS)
            raise
        finally:
            self._mailbox.close.remote(order.line)
            if desk.outcome is None:
                serving.cancel()
                ray.cancel(stream, force=True)

    async def _serve(self, stream: Any, line: str, desk: Desk) -> None:
        async for item in stream:
            for data in await item:
                message = load_from_worker(data, self._classes)
                if message.number is None:
                    getattr(desk, message.method)(*message.arguments)
                else:
                    desk.answering[message.number] = asyncio.create_task(self._answer(message, line, desk))

    async def _answer(self, message: Message, line: str, desk: Desk) -> None:
        assert message.number is not None
        try:
            answer = ray.cloudpickle.dumps(Answer(await getattr(desk, message.method)(*message.arguments)))
        except Exception as error:
            answer = _failure(error)
        finally:
            del desk.answering[message.number]
        self._mailbox.put.remote(line, message.number, answer)
        if desk.fault is not None:
            self._mailbox.put.remote(line, STOP, b"")

    def _conclude(self, task: Assignment, desk: Desk, home: Home, emit: Listener) -> Result:
        outcome = desk.fault or desk.outcome
        result = outcome.result if isinstance(outcome, ModelError) else outcome
        if isinstance(result, Result):
            result = home.result_here(result)
            finished = next(event for event in reversed(result.events) if isinstance(event, TaskFinished))
            emit(replace(finished, result=result))
        if isinstance(outcome, ModelError):
            cause = desk.relay.failure
            outcome = model_error(cause, self._plan.options.model) if cause else outcome
            outcome.result = result
            raise outcome from cause
        if isinstance(outcome, RayError):
            raise _lost(outcome, task) from outcome
        if isinstance(outcome, Exception):
            raise outcome
        assert isinstance(result, Result)
        return result


def _failure(error: Exception) -> bytes:
    """The error itself where it can be rebuilt, as its type decides about retries."""
    with suppress(Exception):
        ray.cloudpickle.loads(answer := ray.cloudpickle.dumps(Answer(error=error)))
        return bytes(answer)
    return bytes(ray.cloudpickle.dumps(Answer(error=ToolError(describe(error)))))


def _lost(error: RayError, task: Assignment) -> WorkerLost:
    advice = (
        "Run the batch again to resume it: its writes will not be repeated."
        if task.run_dir
        else "It may have made writes. With a run_dir, such a task can be resumed."
    )
    return WorkerLost(f"Ray lost this task's worker ({type(error).__name__}). {advice}")
