"""Tool calls and results, beside Monty in the faster of its two modes. Tools only read, unless a row says otherwise."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from functools import partial
from typing import TypedDict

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

# The work, our program and its units, Monty's program and its units, and the goal.
WORK = [
    ("one by one, `async def`, a call", ONE_BY_ONE.format("await double"), 3000, None, 3000, 0.3),
    (
        "one by one, `def`, a call",
        ONE_BY_ONE.format("await plain"),
        3000,
        ONE_BY_ONE.format("plain"),
        3000,
        1.0,
    ),
    ("`gather` of 10,000, a call", GATHER, 10_000, None, 10_000, 0.5),
    ("`.map` of 100,000, `async def`, a call", MAP.format("double"), 100_000, GATHER, 10_000, 0.25),
    ("`.map` of 100,000, `def`, a call", MAP.format("plain"), 100_000, GATHER, 10_000, 0.25),
    (
        "`.map` of 100,000 that may write, `async def`, a call",
        WRITES.format("post"),
        100_000,
        GATHER,
        10_000,
        0.5,
    ),
    (
        "`.map` of 100,000 that may write, `def`, a call",
        WRITES.format("post_plain"),
        100_000,
        GATHER,
        10_000,
        0.5,
    ),
    ("200,000 × 6 dicts, totalled", DICTS, 1, None, 1, 0.25),
    ("the same as a DataFrame", COLUMNS, 1, DICTS, 1, 0.05),
]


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
        for work, ours, units, theirs, their_units, goal in WORK:
            if only not in work:
                continue
            jobs = {name: partial(run_program, box, ours) for name, box in boxes.items()}
            for mode, session in enumerate(sessions):
                jobs[f"monty {mode}"] = partial(session.feed_run, theirs or ours, external_lookup=lookup)
            seconds = await race(jobs)
            peer = min(seconds["monty 0"], seconds["monty 1"]) / their_units
            for name in boxes:
                yield Row(work, name, seconds[name] / units, "Monty", peer, None if name == "stdio" else goal)


async def main(backends: str = "docker,local", only: str = "") -> None:
    print(HEADER)
    async for row in rows(backends.split(","), only):
        print(row.markdown(), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
