"""The host survives any bytes from the guest, and runs nothing that it shouldn't."""

import random
import struct
from pathlib import Path

import pytest

from tests.sandbox.hostile import Hostile, framed
from toolscript import Sandbox, tool
from toolscript_guest.wire import frames
from toolscript_guest.wire.values import make_encoder

DONE = [frames.ANSWER, {}, None]


@pytest.fixture
def attack():
    ran = []

    @tool(effect="read")
    def look(n: int) -> int:
        assert type(n) is int
        return n

    @tool(effect="write")
    def pay(n: int) -> None:
        ran.append("pay")

    @tool(callers="direct")
    def private(n: int) -> None:
        ran.append("private")

    guest = Hostile()
    with Sandbox([look, pay, private], backend=guest, output_dir="deep/out") as box:

        def attack(payload):
            guest.payload = payload
            return box.run("")

        yield attack
    assert ran == []


@pytest.mark.parametrize(
    "payload",
    [
        b"\xff" * 64,
        struct.pack(">I", 5) + b"\xdd\xff\xff\xff\xff",
        struct.pack(">I", 100_000) + b"\x91" * 100_000,
        framed(),
        framed(None),
        framed([]),
        framed([frames.CALL, [], "look", [], {}, False]),
        framed([frames.CALL, 1, ["look"], [], {}, False]),
        framed(*[[frames.CALL, 1, "look", [], {"n": 1}, False]] * 2),
        framed([frames.MAP, 1, "look", -5, False, False]),
        framed([frames.MAP, 1, "look", 1, False, False], [frames.MORE, 1, [1, 2], {}]),
        framed([frames.ORDER, "run", []]),
        framed([frames.ANSWER]),
        framed([frames.ANSWER, {"stdout": 5}, None]),
        frames.frame([make_encoder()([frames.ANSWER, {"unawaited": 10**5000}, None])]),
        frames.frame([make_encoder()([frames.ANSWER, {"stdout": [b"", b"", 10**5000, None]}, None])]),
        framed([frames.ANSWER, {"error": ["timeout", "", ""]}, None]),
    ],
    ids=range(17),
)
def test_a_malformed_message_ends_the_worker(attack, payload):
    run = attack(payload)
    assert run.error.kind == "crashed" and "broke its link" in run.error.message
    assert attack([DONE]).error is None


def test_tools_that_were_not_offered_do_not_run(attack):
    calls = [[frames.CALL, n, name, [], {"n": 1}, True] for n, name in enumerate(["pay", "private", "exec"])]
    run = attack([*calls, [frames.CANCEL, 99], [frames.MORE, 7, [1], {}], DONE])
    assert run.calls.failures == {"pay": 1}


def test_forged_file_names_bring_nothing_out(attack, tmp_path):
    names = [
        "../x",
        "a/../../x",
        str(tmp_path / "x"),
        "",
        ".",
        "a//b",
        "a\\..\\x",
        "a\0",
        "\ud800",
        "n" * 300,
    ]
    assert attack([[frames.ANSWER, {"files": {name: [6, 1] for name in names}}, None]]).files == []
    assert attack([[frames.ANSWER, {"files": {"huge": [2**60, 1]}}, None]]).error.kind == "limit"
    assert [path for path in Path().rglob("*") if path.is_file()] == []


def test_mutated_conversations(attack):
    rng = random.Random(7)
    honest = framed(
        [frames.CALL, 1, "look", [1], {}, False],
        [frames.CALL, 2, "pay", [], {"n": 2}, False],
        [frames.MAP, 3, "look", 2, True, False],
        [frames.MORE, 3, [{"n": 1}, {"n": 2}], {}],
        [frames.SEARCH, 4, "look", 5],
        [frames.FINISH, 5, {"a": 1}],
        [frames.SHOW, 6, b"\x89PNG"],
        [frames.PRINTED, "a"],
        [frames.CANCEL, 3],
        [frames.ANSWER, {"stdout": [b"a", b"", 1, None], "notes": ["n"], "value": "1"}, None],
    )
    kinds = set()
    for _ in range(300):
        payload = bytearray(honest)
        for _ in range(rng.randint(0, 3)):
            payload[rng.randrange(len(payload))] = rng.randrange(256)
        run = attack(bytes(payload))
        kinds.add(run.error and run.error.kind)
        assert run.summary.encode()
    assert {None, "crashed"} <= kinds


def test_a_file_cannot_be_fed_a_few_bytes_at_a_time(attack):
    run = attack([[frames.ANSWER, {"files": {"slow": [2**30, 1]}}, None]])
    assert "changed while it was read" in run.error.message
