"""The host's memory doesn't grow with what a sandbox sends, and honest programs don't pay for that."""

import asyncio
import socket
import struct
import sys
import time
import tracemalloc
from contextlib import contextmanager
from typing import Any

import msgpack
import pytest
from pydantic import BaseModel, create_model

from tests.sandbox.hostile import Hostile, framed
from toolscript import Limits, Permissions, Sandbox, tool
from toolscript_guest.wire import frames

MB = 2**20
HUGE = 200 * MB
Settings = create_model("Settings", **{f"field_{n}": (int, 0) for n in range(30)})


class Line(BaseModel):
    amount: int


async def take(x: Any) -> int:
    return len(x)


async def take_rows(x: list[dict]) -> int:
    return len(x)


async def take_settings(x: list[Settings]) -> int:
    return len(x)


async def take_either(x: list[Settings | dict]) -> int:
    return len(x)


async def take_line(x: Line) -> int:
    return x.amount


@contextmanager
def peak_under(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * MB
    finally:
        tracemalloc.stop()


def start_of(*items, length):
    return bytes([0x90 + length]) + b"".join(map(msgpack.packb, items))


def a_call(name):
    return start_of(frames.CALL, 1, name, length=6) + b"\x91"


def huge(head, byte, replies):
    """Sends one frame of `HUGE` bytes after its head, without having them all in memory."""

    def send(sock):
        sock.sendall(struct.pack(">IBI", 5 + len(head) + HUGE, 0xDD, 1) + head)
        piece = byte * MB
        for _ in range(HUGE // MB):
            sock.sendall(piece)
        sock.sendall(framed([frames.CALL, 2, "take", ["still here"], {}, False]))
        while msgpack.packb([frames.RESULT, 2, 10]) not in replies:
            replies.extend(sock.recv(65536))
        sock.sendall(framed([frames.ANSWER, {}, None]))

    return send


LIST, BYTES = b"\xdd" + HUGE.to_bytes(4), b"\xc6" + (HUGE - 2).to_bytes(4)


@pytest.mark.parametrize(
    ("head", "byte", "reply"),
    [
        (a_call("take") + LIST, b"\x90", b"of the host's memory (message_mb)"),
        (a_call("take"), b"\x91", b"nested more than 256 deep"),
        (a_call("take"), b"\xc1", b"malformed"),
        (a_call("take"), b"\x00", b"goes on past its end"),
        (a_call("take") + b"\xc6\xff\xff\xff\xff", b"\x00", b"shorter than it claims"),
        (a_call("not_offered") + BYTES, b"\x00", b"no tool named 'not_offered'"),
        (start_of(frames.MORE, 7, length=4) + b"\x91" + BYTES, b"\x00", b""),
    ],
    ids=["heavy", "deep", "malformed", "trailing", "short", "not offered", "forged id"],
)
def test_a_huge_request_is_refused_as_it_arrives_and_the_next_is_served(head, byte, reply):
    guest, replies = Hostile(), bytearray()
    guest.payload = huge(head, byte, replies)
    with Sandbox([take], backend=guest, limits=Limits(wall_timeout=30)) as box, peak_under(24):
        assert box.run("").error is None
    assert reply in replies


@pytest.mark.parametrize(
    "head",
    [b"", start_of(frames.ANSWER, length=3) + BYTES, start_of(99, 1, length=3) + LIST],
    ids=["no frame", "a report", "an unknown kind"],
)
def test_any_other_huge_message_ends_the_worker(head):
    guest = Hostile()
    guest.payload = huge(head, b"\x90", bytearray())
    with Sandbox([take], backend=guest) as box, peak_under(24):
        error = box.run("").error
    assert error.kind == "crashed" and "broke its link" in error.message


@pytest.mark.parametrize(
    "call",
    [
        "take([[]] * 5_000_000)",
        "take([set()] * 1_000_000)",
        "take_rows(pd.DataFrame({'a': np.zeros(3_000_000, 'int8')}))",
        "take_rows(pd.DataFrame({'a' * 100_000: range(10_000)}))",
        "take_rows(pd.DataFrame({'a': pd.Categorical(['a' * 100_000]).repeat(10_000)}))",
        "take_rows(pl.DataFrame({'a': pl.DataFrame({'b' * 100_000: range(10_000)}).to_struct()}))",
    ],
)
def test_a_small_message_that_would_unpack_to_gigabytes_is_a_tool_error(backend, call):
    with Sandbox([take, take_rows], backend=backend) as box:
        box.run(
            "import numpy as np, pandas as pd, polars as pl\nawait take_rows([pd.DataFrame(), pl.DataFrame()])"
        )
        with peak_under(24):
            message = box.run(f"await {call}").error.message
    assert "of the host's memory (message_mb). Send it in parts" in message


@pytest.mark.parametrize(
    "call",
    [
        "take_settings([{}] * 100_000)",
        "take_either([{}] * 100_000)",
        "take_line({str(n): 0 for n in range(100_000)})",
    ],
)
def test_what_validation_builds_is_paid_for(call):
    with Sandbox(
        [take_settings, take_either, take_line], backend="local", limits=Limits(message_mb=16)
    ) as box:
        with peak_under(48):
            assert "of the host's memory" in box.run(f"await {call}").error.message
        assert box.run("await take_settings([{}] * 10_000)").value == "10000"


@pytest.mark.parametrize(
    "code",
    [
        "await asyncio.gather(*(slow([[]] * 200_000) for _ in range(30)))",
        "await slow.map([{'x': [[]] * 200_000}] * 30)",
        # The light calls of a frame end at once, and must not take the heavy one's weight with them.
        "calls = [slow([[]] * 200_000) if n % 200 == 0 else take('') for n in range(6000)]\n"
        "await asyncio.gather(*calls)",
    ],
    ids=["gather", "map", "among light calls"],
)
def test_a_flood_of_calls_waits_in_the_sandbox(backend, code):
    objects = []

    @tool(concurrency=1)
    async def slow(x: Any) -> None:
        await asyncio.sleep(0.3 * (len(objects) < 3))
        objects.append(sys.getallocatedblocks())

    with Sandbox([slow, take], backend=backend) as box:
        before = sys.getallocatedblocks()
        assert box.run(f"import asyncio\n{code}").error is None
    assert len(objects) == 30 and max(objects) - before < 1_500_000


def test_rows_that_wait_for_a_write_have_a_limit_and_none_runs_past_it():
    written = []
    save = tool(lambda x: written.append(x), name="save", effect="write")
    options = {"limits": Limits(message_mb=1), "permissions": Permissions(allow=["save"])}
    with Sandbox([save], backend="local", **options) as box:
        error = box.run("await save.map([{'x': [[]] * 1000}] * 2000)").error
        assert (error.kind, written) == ("limit", []) and "Map them in parts" in error.message
        assert "row 1:" in box.run("await save.map([{'x': 1}, *[{'y': [[]] * 1000}] * 2000])").error.message
        assert written == []


def test_writes_are_not_kept_whole_after_they_ran():
    save = tool(lambda x: None, name="save", effect="write")
    with Sandbox([save], backend="local", permissions=Permissions(allow=["save"])) as box, peak_under(32):
        assert box.run("for n in range(10): await save(bytes([n]) * 8_000_000)").error is None


def test_calls_with_long_texts_still_run_together(backend):
    arrived = asyncio.Barrier(32)

    @tool(timeout=10)
    async def meet(text: str) -> None:
        await arrived.wait()

    with Sandbox([meet], backend=backend) as box:
        assert box.run("await meet.map([{'text': 'x' * 100_000}] * 64)").error is None


def test_many_writes_are_still_approved_in_one_question():
    asked = []
    save = tool(lambda text: None, name="save", effect="write")
    permissions = Permissions(approve=lambda requests: asked.append(len(requests)) or True)
    with Sandbox([save], backend="local", permissions=permissions) as box:
        assert box.run("await save.map([{'text': f'{n:500}'} for n in range(5000)])").error is None
    assert asked == [5000]


def test_a_large_call_holds_up_only_the_next_large_one(backend):
    released, running = asyncio.Event(), []

    @tool(timeout=10)
    async def wait(x: Any) -> int:
        running.append(1)
        await released.wait()
        await asyncio.sleep(0.5)
        count = len(running)
        running.pop()
        return count

    async def release() -> None:
        released.set()

    code = "rows = [{'n': 1000}] * 400_000\n(await asyncio.gather(wait(rows), release(), wait(rows), wait(rows)))"
    with Sandbox([wait, release], backend=backend) as box:
        assert box.run(code).value == "[1, None, 1, 1]"


@pytest.mark.parametrize(
    "value",
    ["['\\x01' * 200] * 30_000", "[bytes(6_000_000)]", "reduce(lambda v, _: frozenset([v]), range(30), 'a')"],
)
def test_a_writes_key_and_its_line_in_the_log_are_never_written_out_whole(value):
    """The frame, the value and its copy for a retry fit. Its repr would add 24 MB."""
    save = tool(lambda x: None, name="save", effect="write")
    with Sandbox([save], backend="local", permissions=Permissions(allow=["save"])) as box, peak_under(28):
        assert box.run(f"from functools import reduce\nawait save({value})").error is None


def test_cancelled_writes_are_not_kept_after_they_ran():
    @tool(effect="write")
    async def save(x: bytes) -> None:
        await asyncio.sleep(0.1)

    code = """
for n in range(8):
    call = asyncio.create_task(save(bytes([n]) * 4_000_000))
    await asyncio.sleep(0.06)
    call.cancel()
    await asyncio.sleep(0.1)
"""
    with Sandbox([save], backend="local", permissions=Permissions(allow=["save"])) as box, peak_under(20):
        assert box.run(code).calls.counts == {"save": 8}


def test_the_results_of_unfinished_maps_do_not_pile_up():
    async def fetch(n: int) -> str:
        return "x" * 200_000

    def send(sock):
        for n in range(1000):
            sock.sendall(framed([frames.MAP, n, "fetch", 2, False, False], [frames.MORE, n, [{"n": n}], {}]))
            if n % 100 == 0:
                time.sleep(0.02)
        time.sleep(0.5)
        sock.shutdown(socket.SHUT_RDWR)

    guest = Hostile()
    guest.payload = send
    with Sandbox([fetch], backend=guest, limits=Limits(timeout=1)) as box, peak_under(64):
        assert box.run("").calls.counts["fetch"] > 150


def test_cached_results_wait_for_room_like_any_other():
    fetch = tool(lambda n: "x" * 1_000_000, name="fetch", effect="read", cache=True)
    with Sandbox([fetch], backend="local") as box, peak_under(64):
        assert box.run("sum(map(len, await fetch.map([{'n': 1}] * 300)))").value == "300000000"
