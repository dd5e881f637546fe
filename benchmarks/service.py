"""What a service pays for: the write log's memory, slow reads, private values and paused conversations."""

import asyncio
import gc
import tempfile
import threading
import time
from pathlib import Path

import psutil

from toolscript import Agent, Permissions, Sandbox, tool
from toolscript.agent.privacy import Redactor
from toolscript.testing import ScriptedModel, program


def megabytes() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / 2**20


def write_log() -> str:
    async def post(n: int) -> int:
        return n

    with Sandbox([post], backend="local") as box:
        box.run("await post(-1)")
        before = megabytes()
        assert box.run("len(await post.map(range(1_000_000)))").value == "1000000"
        logged = megabytes() - before
        assert box.run("await post(-2)").error is None
        return f"1,000,000 logged calls: {logged:.0f} MB, and {megabytes() - before:.0f} MB once a later program writes"


def slow_reads() -> str:
    def get_x(n: int) -> int:
        time.sleep(0.03)
        return n

    with Sandbox([get_x], backend="local") as box:
        run = box.run("len(await get_x.map(range(10_000)))")
    assert run.value == "10000"
    return f"10,000 calls of an undeclared 30 ms `get_x`: {run.duration:.2f} s (32 at a time take 9.38 s at best)"


def private_values() -> str:
    redactor, emails = Redactor(), [f"person.{n * 7919}@example{n % 97}.com" for n in range(1_000_000)]
    before, began = megabytes(), time.process_time()
    redactor.learn({"email": emails}, [], "a table")
    learning, memory = time.process_time() - began, megabytes() - before
    summary = "\n".join(f"{n:<4} {email}  {n * 13.5:>9}  paid" for n, email in enumerate(emails[::7000]))
    began = time.process_time()
    hidden = redactor.hide(summary)
    hiding = time.process_time() - began
    assert "@" not in hidden
    return (
        f"1,000,000 private values: {learning:.1f} s and {memory:.0f} MB to learn; "
        f"a summary of {len(summary):,} characters takes {hiding * 1000:.1f} ms more"
    )


async def paused_conversations(count: int = 200) -> str:
    pay = tool(lambda amount: None, name="pay", effect="write")
    options = {
        "client": ScriptedModel(lambda request: program("await pay(1)")).async_client(),
        "permissions": Permissions(approve=lambda requests: "later"),
        "backend": "local",
    }
    process, at_once = psutil.Process(), asyncio.Semaphore(4)
    await asyncio.to_thread(int)  # The loop keeps the thread that the SDK's first request would start.
    threads, children = threading.active_count(), len(process.children(recursive=True))

    async def pause(agent: Agent) -> None:
        async with at_once:
            assert (await agent.arun("Pay.")).stop_reason == "paused"

    with tempfile.TemporaryDirectory() as folder:
        agents = [Agent([pay], run_dir=Path(folder, str(n)), **options) for n in range(count)]
        await asyncio.gather(*map(pause, agents))
        await asyncio.sleep(0.5)
        held = len(process.children(recursive=True)) - children, threading.active_count() - threads
        for agent in agents:
            await agent.aclose()
    return f"{count} paused conversations, with their agents open: {held[0]} processes and {held[1]} threads"


if __name__ == "__main__":
    for line in (write_log, slow_reads, private_values, lambda: asyncio.run(paused_conversations())):
        print(f"- {line()}", flush=True)
