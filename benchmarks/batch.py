"""What a batch costs, with a scripted model that answers at once: `python -m benchmarks.batch [PART ...]`.

The parts are sandbox, task, calls, memory and ray. The last starts two Ray nodes on loopback.
"""

import argparse
import gc
import json
import os
import signal
import statistics
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, chdir
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import psutil

from benchmarks.timing import spell
from tests.batch.cluster import two_nodes
from toolscript import Result, Sandbox, run_batch, run_program_task, tool
from toolscript.testing import Request, ScriptedModel, program

MB = 1024 * 1024
TIMED_MAP = """
import time
rows = [{"number": number} for number in range(100_000)]
began = time.perf_counter()
await %s.map(rows)
finish((time.perf_counter() - began) / len(rows))
"""


@tool(effect="read")
def square(number: int) -> int:
    return number * number


@tool(effect="read")
async def async_square(number: int) -> int:
    return number * number


def end_worker() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def scripted(backend: str) -> dict[str, Any]:
    """Options for a model that runs each task's text as a program, and answers with the summary."""

    def script(request: Request) -> Any:
        model.requests.clear()
        if "run_python" not in request.tool_names:
            return request.text
        return (
            request.last_result
            if request.results
            else program(request.body["messages"][0]["content"][0]["text"])
        )

    model = ScriptedModel(script)
    return {"client": model.client(), "backend": backend}


def small_tasks(count: int) -> list[str]:
    code = "open('sum.txt', 'w').write(str(sum(await square.map([{'number': n} for n in range(%d)]))))"
    return [code % number for number in range(1, count + 1)]


def cost_of(job: Callable[[], object], count: int) -> str:
    """Wall time and CPU time for each of `count` units. A container's CPU time is not seen from here."""
    before = os.times()
    job()
    after = os.times()
    cpu = sum(after[:4]) - sum(before[:4])
    return f"{spell((after.elapsed - before.elapsed) / count)} wall, {spell(cpu / count)} CPU"


def sandbox(backend: str, count: int) -> None:
    for name, code in (("bare", "1"), ("with pandas", "import pandas")):
        megabytes = []

        def start(code: str = code, megabytes: list[float] = megabytes) -> None:
            with ExitStack() as stack:
                for _ in range(8):
                    stack.enter_context(Sandbox(backend=backend)).run(code)
                children = psutil.Process().children(recursive=True)
                megabytes.append(sum(child.memory_full_info().pss for child in children) / MB / 8)

        print(f"one sandbox, {name}: {cost_of(start, 8)}, {megabytes[0]:.0f} MB (PSS, of 8 at once)")


def task(backend: str, count: int) -> None:
    tasks, options = small_tasks(count // 10), scripted(backend)
    run_program_task(tasks[0], [square], **options)
    for name, job in {
        "a loop of run_program_task": lambda: [run_program_task(text, [square], **options) for text in tasks],
        "run_batch": lambda: run_batch(tasks, [square], **options),
        "run_batch with a run_dir": lambda: run_batch(tasks, [square], run_dir="run", **options),
        "the same, finished": lambda: run_batch(tasks, [square], run_dir="run", **options),
    }.items():
        print(f"one task, {name}: {cost_of(job, len(tasks))}")


def calls(backend: str, count: int, executor: Any = "local") -> None:
    options = scripted(backend) | {"output_type": float}
    for function in (square, async_square):
        text, alone, batched = TIMED_MAP % function.__name__, [], []
        for _ in range(3):
            alone.append(run_program_task(text, [function], **options).output)
            batched += [
                done.output for done in results(run_batch([text], [function], executor=executor, **options))
            ]
        ours, peer = statistics.median(batched), statistics.median(alone)
        print(f"one row of {function.__name__}.map: {spell(ours)} in a {executor} batch, {spell(peer)} alone")


def memory(backend: str, count: int) -> None:
    options = scripted(backend) | {"mode": "classic", "system": "Be brief. " * 1000}
    run_batch(["Warm up."], [square], **options)
    for size in (5 * count, 50 * count):
        gc.collect()
        before, began = psutil.Process().memory_info().rss, perf_counter()
        kept = run_batch([f"Task {number}." for number in range(size)], [square], **options)
        grown = (psutil.Process().memory_info().rss - before) / MB
        print(
            f"{len(results(kept)):,} one-round classic tasks: {perf_counter() - began:.0f} s, {grown:.0f} MB more"
        )


def ray(backend: str, count: int) -> None:
    tasks, options, seen = small_tasks(count), scripted(backend), []
    with two_nodes():
        for executor in ("local", "ray"):
            began = perf_counter()
            done = results(run_batch(tasks, [square], executor=executor, **options))
            print(f"one task of {count}, {executor}: {spell((perf_counter() - began) / count)} wall")
            seen.append([(r.answer, r.stop_reason, r.calls.counts, r.files[0].read_text()) for r in done])
        same = sum(here == there for here, there in zip(*seen, strict=True))
        print(f"{same} of {count} tasks have the same answer, calls and file on both")
        tasks = tasks[: count // 10]
        tasks[len(tasks) // 2] = "await end_worker()"
        outcomes = run_batch(tasks, [square, end_worker], executor="ray", **options)
        print("with a worker killed midway:", json.dumps(Counter(type(each).__name__ for each in outcomes)))
        calls(backend, count, "ray")


def results(outcomes: list[Result | Exception]) -> list[Result]:
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return [outcome for outcome in outcomes if isinstance(outcome, Result)]


PARTS = {part.__name__: part for part in (sandbox, task, calls, memory, ray)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sandbox", "task", "calls"])
    parser.add_argument("--backend", default="local")
    parser.add_argument(
        "--tasks", type=int, default=200, help="the size of the batch on Ray; others scale with it"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, chdir(folder):
        for name in arguments.parts:
            PARTS[name](arguments.backend, arguments.tasks)
