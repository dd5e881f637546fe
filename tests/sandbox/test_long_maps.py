"""Each row of a long `.map` over an instant tool has its own outcome."""

import asyncio
import random
import threading
import time
from collections import Counter

import pytest

from toolscript import Sandbox, tool

ROWS = 30_000
faults = {}
ran = []
total = [0]


def act(n):
    ran.append(n)
    fault = faults.get(n)
    if fault == "raise":
        raise ValueError(n)
    if fault == "flaky":
        del faults[n]
        raise ConnectionError
    return {"returned": {"error": "no"}, "opaque": object(), "near miss": {"error": 0, "n": n}}.get(fault, n)


PAUSES = {"slow": 0.01, "hang": 1.5}


@tool(effect="read", timeout=0.5, retries=1)
def plain(n: int) -> object:
    if pause := PAUSES.get(faults.get(n)):
        time.sleep(pause)
    return None if pause == PAUSES["hang"] else act(n)  # it would be counted in a later test


@tool(effect="read", timeout=0.5, retries=1)
async def awaited(n: int) -> object:
    if pause := PAUSES.get(faults.get(n)):
        await asyncio.sleep(pause)
    return act(n)


@tool(effect="read")
async def running_total(n: int) -> dict[str, list[int]]:
    total[0] += n
    return {"total": total}


@pytest.fixture(scope="module")
def shared_box():
    with Sandbox([plain, awaited, running_total], backend="local") as box:
        yield box


@pytest.fixture
def box(shared_box):
    faults.clear(), ran.clear()
    return shared_box


@pytest.mark.parametrize("name", ["plain", "awaited"])
@pytest.mark.parametrize("seed", range(2))
def test_each_row_gets_its_own_outcome(box, name, seed):
    rng = random.Random(seed)
    kinds = ["raise", "flaky", "returned", "opaque", "near miss", "slow"] * 2 + ["hang"] * (name == "awaited")
    faults.update(zip([ROWS - 1, *rng.sample(range(6000, ROWS - 1), len(kinds) - 1)], kinds, strict=True))
    of = lambda *wanted: {n for n, kind in faults.items() if kind in wanted}  # noqa: E731
    bad_row = rng.randrange(6000, ROWS)
    failing, twice, never = (
        of("raise", "returned", "opaque", "hang") | {bad_row},
        of("flaky"),
        of("hang") | {bad_row},
    )
    run = box.run(f"""
results = await {name}.map([{{'n': 'x' if n == {bad_row} else n}} for n in range({ROWS})], return_exceptions=True)
print([n for n, result in enumerate(results) if result not in (n, {{'error': 0, 'n': n}})])
print([n for n, result in enumerate(results) if isinstance(result, ToolError)])
""")
    assert run.stdout == f"{sorted(failing)}\n" * 2
    assert Counter(ran) == Counter([*(n for n in range(ROWS) if n not in never), *twice])
    assert (run.calls.counts, run.calls.failures) == ({name: ROWS}, {name: len(failing)})


def test_a_row_that_hangs_in_a_thread_fails_alone(box):
    faults[20_500] = "hang"
    run = box.run(f"[n for n, r in enumerate(await plain.map(range({ROWS}), True)) if r != n]")
    assert run.value == "[20500]"
    assert Counter(n for n in ran if n != 20_500) == Counter(set(range(ROWS)) - {20_500})


@pytest.mark.parametrize("name", ["plain", "awaited"])
def test_the_first_failure_stops_the_rest(box, name):
    faults[12_345] = "raise"
    run = box.run(f"await {name}.map(range({ROWS}))")
    assert "row 12345: ValueError" in run.error.message
    assert run.calls.total == len(ran) == len(set(ran)) < 17_000
    assert f"{ROWS - len(ran):,} more never started" in run.summary


def test_a_result_that_cannot_be_sent_stops_the_rest(box):
    faults[12_345] = "opaque"
    run = box.run(f"await awaited.map(range({ROWS}))")
    assert "row 12345: The tool ran" in run.error.message
    assert run.calls.total == len(ran) == 12_346


def test_a_later_row_cannot_change_a_result(box):
    run = box.run(f"len({{row['total'][0] for row in await running_total.map([1] * {ROWS})}})")
    assert run.value == str(ROWS)


def test_rows_keep_their_order_past_a_stall(box):
    class Stalling(dict):
        def get(self, n):
            time.sleep(0.003) if n == 9999 else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "faults", Stalling())
        box.run(f"len(await awaited.map(range({ROWS})))")
    assert ran == list(range(ROWS))


def test_a_cancelled_map_stops(box):
    faults[10_000] = "hang"
    run = box.run(
        "try: await asyncio.wait_for(awaited.map(range(900_000)), 0.3)\nexcept TimeoutError: print('late')"
    )
    assert run.stdout == "late\n" and len(ran) == len(set(ran)) < 900_000


def test_rows_behind_a_slow_one_do_not_wait_for_it(box):
    last_has_run = threading.Event()

    class Waiting(dict):
        def get(self, n):
            last_has_run.set() if n == ROWS - 1 else None
            return "raise" if n == ROWS - 2 and not last_has_run.wait(0.45) else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "faults", Waiting())
        assert box.run(f"await plain.map(range({ROWS})) == list(range({ROWS}))").value == "True"
