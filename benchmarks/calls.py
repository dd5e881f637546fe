"""Tool calls and results, beside Monty in the faster of its two modes. Tools only read, unless a row says otherwise."""

import asyncio
import os
import re
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import TypedDict

import docker
import pandas as pd
from pydantic_monty import AsyncMonty

from benchmarks.timing import HEADER, Row, race
from toolscript import Docker, Sandbox, Tool, tool


class Order(TypedDict):
    id: int
    customer: str
    region: str
    quantity: int
    price: float
    paid: bool


ORDERS = [
    Order(
        id=n,
        customer=f"customer {n * 7919 % 50_000}",
        region="NESW"[n % 4],
        quantity=n % 9,
        price=n % 400 / 4,
        paid=n % 3 > 0,
    )
    for n in range(200_000)
]
FRAME = pd.DataFrame(ORDERS)


@tool(effect="read")
async def double(n: int) -> int:
    """Double a number."""
    return 2 * n


@tool(effect="read")
def plain(n: int) -> int:
    """Double a number."""
    return 2 * n


async def post(n: int) -> int:
    """Double a number. With no declared effect, it may write."""
    return 2 * n


def post_plain(n: int) -> int:
    """Double a number. With no declared effect, it may write."""
    return 2 * n


@tool(effect="read")
async def orders() -> list[Order]:
    """Every order."""
    return ORDERS


@tool(effect="read")
async def frame() -> pd.DataFrame:
    """Every order."""
    return FRAME


READS: list[Tool] = [double, plain, orders, frame]
TOOLS = [*READS, post, post_plain]
ONE_BY_ONE = "total = 0\nfor n in range(3000):\n    total += {}(n=n)\ntotal"
GATHER = "import asyncio\nsum(await asyncio.gather(*[double(n=n) for n in range(10_000)]))"
MAP = "sum(await {}.map([{{'n': n % 10_000}} for n in range(100_000)])) // 10"
WRITES = "sum(await {}.map([{{'n': n}} for n in range(100_000)])) and 99_990_000"
DICTS = "sum(row['quantity'] * row['price'] for row in await orders())"
COLUMNS = "df = await frame()\nfloat((df['quantity'] * df['price']).sum())"

# The work, our program and its units, and Monty's program and its units.
WORK = [
    ("one by one, `async def`, a call", ONE_BY_ONE.format("await double"), 3000, None, 3000),
    ("one by one, `def`, a call", ONE_BY_ONE.format("await plain"), 3000, ONE_BY_ONE.format("plain"), 3000),
    ("`gather` of 10,000, a call", GATHER, 10_000, None, 10_000),
    ("`.map` of 100,000, `async def`, a call", MAP.format("double"), 100_000, GATHER, 10_000),
    ("`.map` of 100,000, `def`, a call", MAP.format("plain"), 100_000, GATHER, 10_000),
    ("`.map` that may write, `async def`, a call", WRITES.format("post"), 100_000, GATHER, 10_000),
    ("`.map` that may write, `def`, a call", WRITES.format("post_plain"), 100_000, GATHER, 10_000),
    ("200,000 × 6 dicts, totalled", DICTS, 1, None, 1),
    ("the same as a DataFrame", COLUMNS, 1, DICTS, 1),
]
ECHO = "import os\nwhile data := os.read(0, 99): os.write(1, data)"


async def run_program(box: Sandbox, code: str) -> str | None:
    box.begin_task()  # or a write would be matched with that of the last run
    run = await box.arun(code)
    assert run.error is None, run.summary
    return run.value


async def rows(backends: list[str], only: str = "") -> AsyncIterator[Row]:
    async with AsyncExitStack() as stack:
        boxes = {
            name: await stack.enter_async_context(
                Sandbox(TOOLS, backend=Docker(link="stdio") if name == "stdio" else name)
            )
            for name in backends
        }
        sessions = []
        for streaming in (False, True):
            monty = await stack.enter_async_context(AsyncMonty(stream_async_calls=streaming))
            sessions.append(
                await stack.enter_async_context(monty.checkout(limits={"max_suspensions": 10**9}))
            )
        lookup = {each.name: each.function for each in READS}
        for work, ours, units, theirs, their_units in WORK:
            if not re.search(only, work):
                continue
            jobs = {name: partial(run_program, box, ours) for name, box in boxes.items()}
            for mode, session in enumerate(sessions):
                jobs[f"monty {mode}"] = partial(session.feed_run, theirs or ours, external_lookup=lookup)
            seconds = await race(jobs)
            peer = min(seconds["monty 0"], seconds["monty 1"]) / their_units
            for name in boxes:
                yield Row(work, name, seconds[name] / units, "Monty", peer)


async def busy_rows(backends: list[str]) -> AsyncIterator[Row]:
    """The calls again, while a loop in another process keeps each core busy."""
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(os.cpu_count() or 1)]
    try:
        async for row in rows(backends, "one by one|gather|100,000, `async"):
            yield replace(row, work=f"busy: {row.work}")
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


async def echo_rows() -> AsyncIterator[Row]:
    """Calls over stdio beside its limit: a container that only echoes, on the same kind of attachment."""
    image, trips = Docker().build_image(), 3000
    container = docker.from_env().containers.create(
        image, ["python3", "-c", ECHO], stdin_open=True, network_mode="none", log_config={"type": "none"}
    )
    try:
        attached = container.attach_socket(params={"stdin": 1, "stdout": 1, "stream": 1})
        container.start()

        async def echo() -> None:
            for _ in range(trips):
                attached._sock.sendall(b"x" * 20)
                missing = 28  # with the engine's header
                while missing:
                    missing -= len(attached._sock.recv(missing))

        async with Sandbox(TOOLS, backend=Docker(link="stdio")) as box:
            jobs = {"ours": partial(run_program, box, WORK[0][1]), "echo": echo}
            seconds = await race(jobs, same_result=False)
        yield Row(WORK[0][0], "stdio", seconds["ours"] / trips, "a bare echo", seconds["echo"] / trips)
    finally:
        container.remove(force=True)


async def main(backends: str = "docker,local", only: str = "") -> None:
    print(HEADER)
    async for row in rows(backends.split(","), only):
        print(row.markdown(), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
