"""Fixed costs: importing, starting a sandbox, running a trivial program, and plain computation."""

import asyncio
import statistics
import subprocess
import sys
from collections.abc import AsyncIterator
from functools import partial
from time import perf_counter

from jupyter_client.manager import start_new_kernel
from pydantic_monty import AsyncMonty

from benchmarks.calls import run_program
from benchmarks.timing import HEADER, Row, race
from toolscript import Docker, Pool, Sandbox

LOOP = """
def work():
    total = 0
    for n in range(5_000_000):
        total += n * n % 7
    return total
"""


async def command(*words: str) -> str:
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


async def imports() -> AsyncIterator[Row]:
    python = partial(command, sys.executable, "-c")
    jobs = {
        "anthropic": partial(python, "import anthropic"),
        "`import toolscript`": partial(python, "import toolscript"),
        "`toolscript --help`": partial(python, "from toolscript.cli import main; main()", "--help"),
    }
    seconds = await race(jobs, same_result=False)
    for work in ("`import toolscript`", "`toolscript --help`"):
        yield Row(work, "", seconds[work], "`import anthropic`", seconds["anthropic"])


async def running(backend: str) -> AsyncIterator[Row]:
    async def plain_cpython() -> object:
        names: dict[str, object] = {}
        exec(LOOP, names)
        return eval("work()", names)

    manager, kernel = start_new_kernel()

    async def jupyter() -> str:
        outputs: list[dict] = []
        kernel.execute_interactive("1 + 1", output_hook=outputs.append)
        return next(o["content"]["data"]["text/plain"] for o in outputs if o["msg_type"] == "execute_result")

    try:
        async with Sandbox(backend=backend) as box:
            seconds = await race({"ours": partial(run_program, box, f"{LOOP}work()"), "peer": plain_cpython})
            yield Row("a CPU-bound loop", backend, seconds["ours"], "CPython", seconds["peer"])
            jobs = {"ours": partial(run_program, box, "1 + 1"), "peer": jupyter}
            seconds = await race({name: partial(_repeated, job) for name, job in jobs.items()})
            yield Row("a trivial program", backend, seconds["ours"] / 100, "Jupyter", seconds["peer"] / 100)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


async def cold(backend: str) -> AsyncIterator[Row]:
    ours, bare, monty = [], [], []
    tag = Docker().build_image() if backend == "docker" else None
    for _ in range(9):
        ours.append(await _first_result(backend))
        began = perf_counter()
        async with AsyncMonty() as pool, pool.checkout() as session:
            assert await session.feed_run("1 + 1") == 2
            monty.append(perf_counter() - began)
        if tag is not None:
            began = perf_counter()
            lean = ["--rm", "--pull=never", "--network=none", "--entrypoint=python3"]
            assert await command("docker", "run", *lean, tag, "-c", "print(1 + 1)") == "2"
            bare.append(perf_counter() - began)
    work = "a cold sandbox, to its first result"
    if bare:
        yield Row(work, backend, statistics.median(ours), "`docker run`", statistics.median(bare))
    yield Row(work, backend, statistics.median(ours), "Monty", statistics.median(monty))


async def warm(backend: str) -> AsyncIterator[Row]:
    seconds = []
    with Pool(1, backend=backend) as pool:
        for _ in range(7):
            pool.wait()
            seconds.append(await _first_result(pool, "import pandas\n1 + 1"))
    yield Row(
        "from a warm pool, pandas imported", backend, statistics.median(seconds), "(a fixed time)", 0.01
    )


async def rows(backends: list[str]) -> AsyncIterator[Row]:
    for measure in (running, cold, warm):
        for backend in backends:
            async for row in measure(backend):
                yield row
    async for row in imports():
        yield row


async def _first_result(backend: str | Pool, code: str = "1 + 1") -> float:
    began = perf_counter()
    async with Sandbox(backend=backend) as box:
        assert await run_program(box, code) == "2"
        return perf_counter() - began


async def _repeated(job) -> object:
    return [await job() for _ in range(100)][-1]


async def main(backends: str = "docker,local") -> None:
    print(HEADER)
    async for row in rows(backends.split(",")):
        print(row.markdown(), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
