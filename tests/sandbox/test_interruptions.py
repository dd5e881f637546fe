"""Cancellations, deaths and callers that get in each other's way."""

import asyncio
import random
import threading
import time

import pytest

from tests.sandbox.hostile import Hostile
from tests.sandbox.sample_tools import TOOLS, printed
from toolscript import Limits, Sandbox
from toolscript.events import ImageBuildProgress
from toolscript_guest.supervisor.channel import Channel, Message

LOOPS = [
    "while True: await echo(1)",
    "while True: add.sync(1)",
    "while True: await asyncio.gather(*map(echo, range(300)))",
    "while True: await add.map(range(3000))",
    "while True: asyncio.run(echo(1))",
    "while True: print('x' * 50)",
]


@pytest.fixture(scope="module")
def box():
    with Sandbox(TOOLS, backend="local") as box:
        yield box


async def cancel_after(box, code, seconds):
    """At every turn of the loop, as anyio does."""
    running = asyncio.create_task(box.arun(code))
    await asyncio.sleep(seconds)
    while running.cancel():
        await asyncio.sleep(0.001)
    assert running.cancelled()


def test_random_interrupts_keep_variables(box):
    rng = random.Random(3)
    box.run("kept = 1")
    for code in LOOPS * 4:
        asyncio.run(cancel_after(box, code, rng.random() * 0.03))
        assert printed(box, "print(kept, await add(1))") == "1 2"


def test_a_program_that_ignores_its_cancellation_is_killed_and_leaves_no_output(box):
    code = "print('old')\nwhile True:\n try: __import__('time').sleep(1)\n except BaseException: pass"
    asyncio.run(cancel_after(box, code, 0.3))
    run = box.run("print('new')")
    assert run.stdout == "new\n" and "variables were lost" in run.summary
    assert box.run("print('new')").summary == "new"


def test_an_interrupt_lets_an_import_finish(box):
    box.run(
        "open('/'.join([__import__('tempfile').gettempdir(), 'slow.py']), 'w').write('import time; time.sleep(0.5)')"
    )
    code = "import sys, tempfile; sys.path.append(tempfile.gettempdir())\nimport slow\nwhile True: pass"
    asyncio.run(cancel_after(box, code, 0.2))
    assert printed(box, "print('slow' in sys.modules)") == "True"


def test_a_program_runs_though_python_died_since_the_last(box):
    box.run("import os, threading; end = threading.Timer(0.1, os._exit, [1]); end.daemon = True; end.start()")
    deadline = time.monotonic() + 30
    while not box._worker.link.has_ended() and time.monotonic() < deadline:
        time.sleep(0.01)
    run = box.run("print('ran')")
    assert (run.error, run.stdout) == (None, "ran\n") and "variables were lost" in run.summary


def test_programs_run_in_the_order_of_asking(box):
    async def ask():
        await asyncio.gather(*[box.arun(f"order.append(await late({n}, 0.003))") for n in range(12)])

    box.run("order = []")
    asyncio.run(ask())
    assert box.run("order").value == str(list(range(12)))


def test_a_tool_cannot_use_the_sandbox_that_waits_for_it():
    def plain() -> None:
        box.run("1")

    async def blocking() -> None:
        box.run("1")

    async def awaiting() -> None:
        await box.arun("1")

    def another() -> str:
        with Sandbox(backend="local") as own:
            return own.run("1").value

    with Sandbox([plain, blocking, awaiting, another], backend="local") as box:
        for name in ("plain", "blocking", "awaiting"):
            assert "Give it its own" in box.run(f"await {name}()").error.message
        assert box.run("await another()").value == "'1'"


def test_a_tool_that_blocks_the_loop_is_not_the_programs_own_time():
    async def blocks(n: int) -> None:
        time.sleep(0.11)

    with Sandbox([blocks], backend="local", limits=Limits(timeout=0.45)) as box:
        assert box.run("await blocks.map(range(20))").error is None


def test_a_result_that_does_not_fit_in_memory_is_not_waited_for(box):
    shrink = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (50_000_000, resource.getrlimit(resource.RLIMIT_DATA)[1]))
"""
    assert box.run(f"await late(1, 0.01){shrink}await blob(50_000_000)").error.kind == "memory"
    assert printed(box, "print(await add(1))") == "2"


def test_a_cancelled_programs_file_is_flagged(box):
    box.begin_task(output_dir="out")
    asyncio.run(cancel_after(box, "open('half.txt', 'w').write('a')\nwhile True: pass", 0.3))
    assert box.run("1").files == []
    assert [path.name for path in box.unfinished_files] == ["half.txt"]


def test_closing_does_not_wait_for_an_image():
    building, built, closed = (threading.Event() for _ in range(3))

    class Building(Hostile):
        def start(self, limits, packages, emit):
            emit(ImageBuildProgress("Copying"))
            building.set()
            assert built.wait(30)
            return self

        def close(self):
            closed.set()

    box = Sandbox(backend=Building())
    box.prepare()
    building.wait()
    box.close()
    built.set()
    assert closed.wait(30)


def test_an_interrupt_that_is_slow_to_arrive_does_not_hit_the_next_program(backend, monkeypatch):
    send = Channel.send

    def send_late(channel, message, payload=b""):
        time.sleep(0.5 * (message is Message.INTERRUPT))
        send(channel, message, payload)

    monkeypatch.setattr(Channel, "send", send_late)
    with Sandbox(TOOLS, backend=backend, limits=Limits(max_calls=1)) as box:
        assert (
            box.run("kept = 1; asyncio.gather(echo(1), echo(2)); await asyncio.sleep(0.05)").error.kind
            == "limit"
        )
        assert printed(box, "import time; time.sleep(0.8); print(kept)") == "1"
