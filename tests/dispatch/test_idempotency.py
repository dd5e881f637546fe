import asyncio
import random
import time
import uuid

import pytest
from pydantic import BaseModel, Field

from toolscript import Permissions, Sandbox, tool
from toolscript.dispatch.dispatcher import Dispatcher
from toolscript.tools.catalog import Catalog

sent = []
broken = set()


@tool(effect="write")
def send(n: int, extra: dict | None = None) -> str:
    if n in broken:
        raise ConnectionRefusedError("down")
    sent.append(n)
    return f"receipt {len(sent)}"


@tool(effect="write", timeout=0.1, retries=3)
def slow(n: int) -> None:
    sent.append(n)
    time.sleep(0.3)


@tool(effect="write", key=lambda arguments: arguments["n"])
async def mail(n: int, text: str, seconds: float = 0) -> None:
    await asyncio.sleep(seconds)
    sent.append(n)


@tool(effect="write", concurrency=2, key=lambda arguments: arguments["n"])
async def twin(n: int, seconds: float) -> None:
    await asyncio.sleep(abs(seconds))
    if seconds < 0:
        raise ConnectionResetError


class Order(BaseModel):
    n: int
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    tags: list[str] = Field(default_factory=list)


@tool(effect="write")
def place(order: Order) -> None:
    sent.append(order.id)


dispatcher = Dispatcher(Catalog([send, slow, mail, twin, place]), Permissions(allow="*"))


@pytest.fixture(scope="module")
def shared_box():
    with Sandbox(dispatcher, backend="local") as box:
        yield box


@pytest.fixture
def box(shared_box):
    sent.clear(), broken.clear(), dispatcher.reset()
    return shared_box


WAYS = [
    "for n in {}: await send(n)",
    "for n in {}:\n try: await send(n=n)\n except ToolError: pass",
    "await asyncio.gather(*[send(n) for n in {}])",
    "await asyncio.gather(*[send(n) for n in {}], return_exceptions=True)",
    "await send.map({})",
    "[send.sync(str(n), None) for n in {}]",
]


@pytest.mark.parametrize("way", WAYS)
def test_23_writes_happen_once(box, way):
    broken.add(16)
    assert "Kept: " in box.run(way.format("range(23)")).summary
    broken.clear()
    run = box.run("for n in reversed(range(23)): await send(n)")
    assert sorted(sent) == list(range(23))
    assert "NOT repeated" in run.summary and "Kept" not in run.summary
    assert "AlreadyDone" in box.run("await send(0)").summary
    box.run("await send.again(0)")
    assert len(sent) == 24


@pytest.mark.parametrize("seed", range(15))
def test_any_run_of_attempts_makes_each_write_once(box, seed):
    rng = random.Random(seed)
    wanted = [rng.randrange(12) for _ in range(20)]
    for _ in range(rng.randint(1, 4)):
        broken.update(rng.sample(range(12), rng.randint(0, 2)))
        box.run(rng.choice(WAYS).format(rng.sample(wanted, rng.randint(1, 20))) + "\n1/0")
        broken.clear()
        box.run("print('looking around')")
    assert box.run(rng.choice(WAYS).format(wanted)).error is None
    assert sorted(sent) == sorted(wanted)


def test_a_saved_result_comes_back_and_again_overrides(box):
    box.run("await send(1, {'a': 1, 'b': 2.0}); 1/0")
    run = box.run("print(await send(1, {'b': 2, 'a': 1}), await send.again(1, {'a': 1, 'b': 2}))")
    assert run.stdout == "receipt 1 receipt 2\n"


def test_key_says_which_calls_are_equal(box):
    box.run("await mail(1, 'Hello'); 1/0")
    box.run("await mail(1, 'Hello!')")
    assert sent == [1]


def test_kept_writes_hold_for_direct_calls(box):
    box.run("await send(1); 1/0")
    outcomes = asyncio.run(dispatcher.call_directly([("send", {"n": 1}), ("send", {"n": 2})]))
    assert sent == [1, 2]
    assert outcomes[0].value == "receipt 1" and "already made" in outcomes[0].note
    assert "send: 2 made" in dispatcher.writes.describe()


def test_a_write_that_timed_out_waits_for_again(box):
    run = box.run("await asyncio.gather(slow(1), slow(1), return_exceptions=True)")
    assert "outcome unknown" in run.summary
    assert "slow.again" in box.run("await slow(1)").error.message
    assert sent == [1]
    box.run("await slow.again(1)")
    assert sent == [1, 1]


def test_a_write_that_the_program_gave_up_on_finishes_and_is_kept(box):
    box.run("try: await asyncio.wait_for(mail(1, '', 0.3), 0.1)\nexcept TimeoutError: pass")
    box.run("await mail(1, '')")
    assert sent == [1]


@pytest.mark.parametrize(("pause", "second"), [(0, "Outcome unknown"), (0.6, "NOT repeated")])
def test_a_write_that_the_program_gave_up_on_is_not_made_again_by_its_own_retry(box, pause, second):
    code = f"try: await asyncio.wait_for(mail(1, '', 0.4), 0.1)\nexcept TimeoutError: await asyncio.sleep({pause})"
    assert second in box.run(f"{code}\nawait mail(1, '')").summary
    assert box.run("await mail(1, '')").error is None
    assert sent == [1]


def test_one_of_two_equal_writes_does_not_settle_the_other(box):
    box.run("await asyncio.gather(twin(1, -0.05), twin(1, 0.1), return_exceptions=True)")
    assert "twin.again" in box.run("await twin(1, 0); await twin(1, 0)").error.message


@pytest.mark.parametrize(
    ("first", "second"),
    [("place({'n': 1})", "place({'n': 1, 'tags': []})"), ("send(1, {'a': 10**5000})",) * 2],
)
def test_calls_with_made_up_ids_or_huge_numbers_are_equal(box, first, second):
    box.run(f"await {first}; 1/0")
    assert box.run(f"await {second}").error is None
    assert len(sent) == 1
