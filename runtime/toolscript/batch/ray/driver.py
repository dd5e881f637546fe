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
from toolscript.agent.runner import TaskSpec
from toolscript.batch.plan import Executor, Plan
from toolscript.batch.ray.bundle import pack_bundle
from toolscript.batch.ray.channel import PATIENTLY, STOP, Answer, Mailbox, Message
from toolscript.batch.ray.driver_files import DriverFiles
from toolscript.batch.ray.pickling import Classes, load_from_worker
from toolscript.batch.ray.service import Service
from toolscript.batch.ray.worker import Job, probe, work
from toolscript.blocking import in_thread
from toolscript.dispatch.retries import describe
from toolscript.errors import ModelError, OutputError, ToolError, UsageError, WorkerLost
from toolscript.events import Listener, TaskFinished
from toolscript.limits import Limits

# With no retries, Ray neither repeats a task whose worker died nor runs it again to rebuild a lost value.
_ONCE = {"max_retries": 0, "num_cpus": 1}
_STOP_SECONDS = 10
_WAITING_AT_THE_MAILBOX = 100_000


@contextmanager
def open_cluster(plan: Plan, tasks: list[TaskSpec]) -> Iterator[Executor]:
    """Blocks until one worker has loaded the tools and started a sandbox."""
    packed, classes = pack_bundle(plan, tasks)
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

    async def run(self, spec: TaskSpec, on_event: Listener) -> Result:
        with closing(await in_thread(DriverFiles, spec, self._plan.options.limits or Limits())) as files:
            job = Job(
                batch=self._batch,
                channel=secrets.token_hex(8),
                text=spec.text,
                files=await in_thread(files.listing),
                output_type=id(spec.output_type),
                is_durable=files.journal is not None,
                each_call=getattr(on_event, "each_call", False),
            )
            with closing(Service(self._plan, spec, files, on_event)) as service:
                try:
                    await self._run_job(job, service)
                except RayTaskError as error:  # This node could not even load the task.
                    raise error.cause from None
                except RayError as error:
                    raise _lost(error, spec) from error
                return self._conclude(spec, service, files, on_event)

    def close(self) -> None:
        ray.kill(self._mailbox)

    async def _run_job(self, job: Job, service: Service) -> None:
        await self._mailbox.open.options(**PATIENTLY).remote(job.channel)
        stream = self._work.remote(job, self._packed, self._mailbox)
        serving = asyncio.create_task(self._serve(stream, job.channel, service))
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            if service.has_begun:  # Let it record how its last writes ended.
                self._mailbox.put.remote(job.channel, STOP, b"")
                await asyncio.wait([serving], timeout=_STOP_SECONDS)
            raise
        finally:
            self._mailbox.close.remote(job.channel)
            if service.outcome is None:
                serving.cancel()
                ray.cancel(stream, force=True)

    async def _serve(self, stream: Any, channel: str, service: Service) -> None:
        async for item in stream:
            for data in await item:
                message = load_from_worker(data, self._classes)
                if message.number is None:
                    getattr(service, message.method)(*message.arguments)
                else:
                    service.note_answering(
                        message.number, asyncio.create_task(self._answer(message, channel, service))
                    )

    async def _answer(self, message: Message, channel: str, service: Service) -> None:
        assert message.number is not None
        try:
            answer = ray.cloudpickle.dumps(Answer(await getattr(service, message.method)(*message.arguments)))
        except Exception as error:
            answer = _failure(error)
        self._mailbox.put.remote(channel, message.number, answer)
        if service.fault is not None:
            self._mailbox.put.remote(channel, STOP, b"")

    def _conclude(self, task: TaskSpec, service: Service, files: DriverFiles, emit: Listener) -> Result:
        outcome = service.fault or service.outcome
        result = outcome.result if isinstance(outcome, ModelError | OutputError) else outcome
        if isinstance(result, Result):
            result = files.result_here(result)
            finished = next(event for event in reversed(result.events) if isinstance(event, TaskFinished))
            emit(replace(finished, result=result))
        if isinstance(outcome, ModelError):
            cause = service.model_proxy.failure
            outcome = model_error(cause, self._plan.options.model) if cause else outcome
            outcome.result = result
            raise outcome from cause
        if isinstance(outcome, OutputError):
            outcome.result = result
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


def _lost(error: RayError, task: TaskSpec) -> WorkerLost:
    advice = (
        "Run the batch again to resume it: its writes will not be repeated."
        if task.run_dir
        else "It may have made writes. With a run_dir, such a task can be resumed."
    )
    return WorkerLost(f"Ray lost this task's worker ({type(error).__name__}). {advice}")
